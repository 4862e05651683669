"""Ratings: validated once, immutable, under the caller's own ids."""

from typing import Any

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8.inputs.by_user import ByUser, sort_entries, sort_matrix
from fastx8.inputs.columns import Column, frame_columns
from fastx8.inputs.ids import Keys, encode
from fastx8.inputs.interactions import Interactions, find_roles, read_interactions
from fastx8.inputs.rating_values import as_values


class Ratings(ByUser):
    """At most one rating for each user and item, sorted by user and then by item.

    Build it with a `from_` method. Of two ratings for one pair the later counts, by timestamp if
    there is one and else by position.

    Attributes
    ----------
    timestamps : ndarray of shape (n_ratings,) or None
        The caller's own numbers, or datetime64.
    n_replaced : int
        How many of the given ratings gave way to a later one for the same pair.
    n_skipped : int
        How many rows were no ratings, by `missing` or `skip_blank`.
    user_index, item_index : IdIndex
        The position of each id.
    by_user : SparseRows
        A row of item codes and values for each user.
    id_columns : list of str or None
        The names of the user and item columns that the ratings came from.

    Examples
    --------
    >>> ratings = Ratings.from_arrays(["ann", "bo", "ann"], [7, 7, 7], [2, 4, 5])
    >>> len(ratings), ratings.n_replaced, ratings.values.tolist()
    (2, 1, [5.0, 4.0])
    """

    noun = "ratings"

    @classmethod
    def from_arrays(cls, users: Any, items: Any, values: Any, timestamps: Any = None) -> "Ratings":
        """Build ratings from columns of equal length.

        Parameters
        ----------
        users, items : array-like of shape (n,)
            Ids: all integers or all strings.
        values : array-like of shape (n,)
        timestamps : array-like of shape (n,), optional
            Numbers, or dates in any usual spelling.

        Returns
        -------
        Ratings
        """
        user_codes, user_ids = encode(users, "users")
        item_codes, item_ids = encode(items, "items")
        return cls.from_codes(
            user_codes, item_codes, values, timestamps, user_ids=user_ids, item_ids=item_ids
        )

    @classmethod
    def from_codes(
        cls,
        user_codes: Any,
        item_codes: Any,
        values: Any,
        timestamps: Any = None,
        *,
        user_ids: Any,
        item_ids: Any,
    ) -> "Ratings":
        """Build ratings from columns of positions into distinct ids.

        Parameters
        ----------
        user_codes, item_codes : array-like of int of shape (n,)
        values, timestamps
            As for `from_arrays`.
        user_ids, item_ids : array-like
            The distinct ids that the codes index, in any order.

        Returns
        -------
        Ratings
        """
        values = as_values(values)
        users, items = Keys(user_codes, user_ids), Keys(item_codes, item_ids)
        user_index, item_index, rows, timestamps = sort_entries(
            users, items, values, timestamps, "values", cls.noun
        )
        rows, timestamps = _latest_only(rows, timestamps)
        return cls(user_index, item_index, rows, timestamps, values.size - rows.values.size)

    @classmethod
    def from_matrix(
        cls,
        Y: Any,
        rows: str = "items",
        mask: Any = None,
        missing: float | None = None,
        first_id: int = 0,
    ) -> "Ratings":
        """Build ratings from a matrix.

        Parameters
        ----------
        Y : array or SciPy sparse matrix
            A sparse matrix's ratings are its stored entries, and repeated ones add up.
        rows : {"items", "users"}
        mask : array of the shape of `Y`, optional
            True where a dense matrix has a rating. Left out, all but NaN and `missing` are.
        missing : float, optional
            The value that means "not rated".
        first_id : int
            Ids are positions, counted from this.

        Returns
        -------
        Ratings
        """
        return cls(*sort_matrix(Y, rows, mask, missing, first_id, "values", cls.noun))

    @classmethod
    def from_frame(
        cls,
        df: Any,
        user: Column | None = None,
        item: Column | None = None,
        rating: Column | None = None,
        timestamp: Column | None = None,
        *,
        missing: float | None = None,
        skip_blank: bool = False,
    ) -> "Ratings":
        """Build ratings from a table with one a row.

        Parameters
        ----------
        df : pandas, Polars or Arrow table
        user, item, rating, timestamp : str or int, optional
            Columns by name or position. Left out, they are found by their usual names.
            `timestamp=False` ignores any times.
        missing : float, optional
            Skip the rows whose rating is this value, or blank.
        skip_blank : bool
            Skip the rows with a blank user, item or rating, instead of refusing them.

        Returns
        -------
        Ratings
        """
        columns = frame_columns(df)
        given = {"user": user, "item": item, "rating": rating, "timestamp": timestamp}
        at = find_roles(columns, given)
        return cls.from_interactions(read_interactions(columns, at, skip_blank, missing))

    @classmethod
    def from_interactions(cls, rows: Interactions) -> "Ratings":
        """Build ratings from what `read_interactions` gave.

        Parameters
        ----------
        rows : Interactions

        Returns
        -------
        Ratings
        """
        rows.check_not_all_skipped(cls.noun)
        (users, user_ids), (items, item_ids) = rows.users, rows.items
        ratings = cls.from_codes(
            users, items, rows.values, rows.timestamps, user_ids=user_ids, item_ids=item_ids
        )
        ratings.n_skipped, ratings.id_columns = rows.n_skipped, rows.id_columns
        return ratings

    @property
    def values(self) -> np.ndarray:
        """The ratings: float32 if that holds them exactly, else float64."""
        return self.by_user.values


def check_ratings(ratings: Any, name: str = "ratings") -> Ratings:
    if not isinstance(ratings, Ratings):
        raise TypeError(
            f"{name} must be a Ratings, as from Ratings.from_frame(df) or "
            f"Ratings.from_matrix(Y, mask=R); got {type(ratings).__name__}"
        )
    return ratings


def _latest_only(
    rows: SparseRows, timestamps: np.ndarray | None
) -> tuple[SparseRows, np.ndarray | None]:
    """Keep the latest of each run of one pair, or else the last."""
    last = np.ones(rows.partners.size, bool)
    np.not_equal(rows.partners[:-1], rows.partners[1:], out=last[:-1])
    last[rows.offsets[1:] - 1] = True
    if last.all():
        return rows, timestamps
    if timestamps is None:
        return rows.where(last), None
    # Only the entries of pairs that repeat are sorted by time.
    contested = np.flatnonzero(~(last & np.roll(last, 1)))
    ends = last[contested]
    by_time = np.lexsort((timestamps[contested], np.cumsum(ends) - ends))
    last[contested] = False
    last[contested[by_time[ends]]] = True
    return rows.where(last), timestamps[last]
