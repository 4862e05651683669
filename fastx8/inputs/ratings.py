"""Ratings: validated once, immutable, under the caller's own ids."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastx8._base.checks import check_choice, check_integer, read_only
from fastx8._kernels.ratings.grouping import SparseRows, count_keys, group, offsets_from
from fastx8.inputs.columns import Column, as_columns
from fastx8.inputs.ids import MAX_IDS, IdIndex, encode
from fastx8.inputs.interactions import Interactions, find_roles, read_interactions
from fastx8.inputs.rating_values import as_codes, as_values, matrix_entries
from fastx8.inputs.times import as_timestamps

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Ratings:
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

    def __init__(
        self,
        user_index: IdIndex,
        item_index: IdIndex,
        by_user: SparseRows,
        timestamps: np.ndarray | None = None,
        n_replaced: int = 0,
        id_columns: list | None = None,
        n_skipped: int = 0,
    ) -> None:
        self.user_index, self.item_index = user_index, item_index
        self.by_user = SparseRows.of(*by_user)
        self.timestamps = None if timestamps is None else read_only(timestamps)
        self.n_replaced, self.n_skipped = n_replaced, n_skipped
        self.id_columns = id_columns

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
        user_codes, item_codes = np.asarray(user_codes), np.asarray(item_codes)
        lengths = {"users": user_codes.size, "items": item_codes.size, "values": values.size}
        if timestamps is not None:
            timestamps = as_timestamps(timestamps)
            lengths["timestamps"] = timestamps.size
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the columns must have one length; got {lengths}")
        if not values.size:
            raise ValueError("got no ratings; at least one is needed")
        user_index, user_order = IdIndex.sorting(user_ids, "user")
        item_index, item_order = IdIndex.sorting(item_ids, "item")
        user_codes = as_codes(user_codes, len(user_index), "user_codes")
        item_codes = as_codes(item_codes, len(item_index), "item_codes")

        carried = values if timestamps is None else np.arange(values.size)
        rows = group(item_codes, item_order, user_codes, carried)
        rows = group(rows.partners, user_order, rows.owners(), rows.values)
        rows = _latest_only(rows, timestamps)
        if timestamps is not None:
            rows, timestamps = rows.with_values(values[rows.values]), timestamps[rows.values]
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
        check_choice("rows", rows, ("items", "users"))
        first_id = check_integer("first_id", first_id, 0, MAX_IDS)
        users, items, values, shape = matrix_entries(Y, mask, missing, transposed=rows == "items")
        if not values.size:
            raise ValueError("got no ratings; at least one is needed")
        user_ids, item_ids = (np.arange(first_id, first_id + size) for size in shape)
        offsets = users.searchsorted(np.arange(shape[0] + 1))
        by_user = SparseRows(offsets, items.astype(np.int32), as_values(values))
        return cls(IdIndex(user_ids, "user"), IdIndex(item_ids, "item"), by_user)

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
        columns = as_columns(df)
        if columns is None:
            raise TypeError(f"df must be a pandas, Polars or Arrow table; got {type(df).__name__}")
        given = {"user": user, "item": item, "rating": rating, "timestamp": timestamp}
        at = find_roles(columns, given)
        return cls.from_interactions(read_interactions(columns, at, skip_blank, missing))

    @classmethod
    def from_interactions(cls, rows: Interactions) -> "Ratings":
        """Build ratings from what `read_interactions` gave."""
        (users, user_ids), (items, item_ids) = rows.users, rows.items
        ratings = cls.from_codes(
            users, items, rows.values, rows.timestamps, user_ids=user_ids, item_ids=item_ids
        )
        ratings.n_skipped, ratings.id_columns = rows.n_skipped, rows.id_columns
        return ratings

    def __len__(self) -> int:
        return self.by_user.values.size

    def __repr__(self) -> str:
        return f"<Ratings: {len(self):,} by {self.n_users:,} users of {self.n_items:,} items>"

    def __reduce__(self) -> tuple:
        parts = self.user_index, self.item_index, self.by_user, self.timestamps
        return Ratings, (*parts, self.n_replaced, self.id_columns, self.n_skipped)

    @property
    def n_users(self) -> int:
        return len(self.user_index)

    @property
    def n_items(self) -> int:
        return len(self.item_index)

    @property
    def user_ids(self) -> np.ndarray:
        """The distinct users, sorted."""
        return self.user_index.ids

    @property
    def item_ids(self) -> np.ndarray:
        """The distinct items, sorted."""
        return self.item_index.ids

    @property
    def user_codes(self) -> np.ndarray:
        """Each rating's user, as a position in `user_ids`."""
        return self.by_user.owners()

    @property
    def item_codes(self) -> np.ndarray:
        """Each rating's item, as a position in `item_ids`."""
        return self.by_user.partners

    @property
    def users(self) -> np.ndarray:
        """Each rating's user."""
        return np.repeat(self.user_ids, self.user_counts)

    @property
    def items(self) -> np.ndarray:
        """Each rating's item."""
        return self.item_ids[self.item_codes]

    @property
    def values(self) -> np.ndarray:
        """The ratings: float32 if that holds them exactly, else float64."""
        return self.by_user.values

    @property
    def pairs(self) -> np.ndarray:
        """(n, 2): each rating's user and item, as `Recommender.predict` takes them."""
        return np.column_stack([self.users, self.items])

    @cached_property
    def user_counts(self) -> np.ndarray:
        """The number of ratings by each of `user_ids`."""
        return read_only(self.by_user.counts())

    @cached_property
    def item_counts(self) -> np.ndarray:
        """The number of ratings of each of `item_ids`."""
        return read_only(count_keys(self.item_codes, self.n_items))

    def to_sparse(self) -> "csr_array":
        """A SciPy CSR array of users × items. A rating of zero is a stored entry."""
        from scipy.sparse import csr_array

        offsets, items, values = self.by_user
        return csr_array((values, items, offsets), (self.n_users, self.n_items), copy=True)

    def subset(self, mask: Any) -> "Ratings":
        """The ratings where `mask` is true. Users and items left without any are dropped."""
        keep = np.asarray(mask)
        if keep.dtype != bool or keep.shape != (len(self),):
            raise ValueError(
                f"mask must be {len(self)} booleans; got dtype {keep.dtype} and shape {keep.shape}"
            )
        if not keep.any():
            raise ValueError("mask keeps no ratings; at least one is needed")
        rows = self.by_user.where(keep)
        counts, rated = rows.counts(), count_keys(rows.partners, self.n_items) > 0
        renumbered = np.cumsum(rated, dtype=np.int32) - 1
        return Ratings(
            IdIndex(self.user_ids[counts > 0], "user"),
            IdIndex(self.item_ids[rated], "item"),
            SparseRows(offsets_from(counts[counts > 0]), renumbered[rows.partners], rows.values),
            None if self.timestamps is None else self.timestamps[keep],
            id_columns=self.id_columns,
        )


def check_ratings(ratings: Any, name: str = "ratings") -> Ratings:
    if not isinstance(ratings, Ratings):
        raise TypeError(
            f"{name} must be a Ratings, as from Ratings.from_frame(df) or "
            f"Ratings.from_matrix(Y, mask=R); got {type(ratings).__name__}"
        )
    return ratings


def _latest_only(rows: SparseRows, timestamps: np.ndarray | None) -> SparseRows:
    """Keep the last of each run of one pair. With timestamps, `rows.values` index them."""
    last = np.ones(rows.partners.size, bool)
    np.not_equal(rows.partners[:-1], rows.partners[1:], out=last[:-1])
    last[rows.offsets[1:] - 1] = True
    if last.all():
        return rows
    if timestamps is not None:
        contested = np.flatnonzero(~(last & np.roll(last, 1)))
        pair = np.cumsum(last[contested]) - last[contested]
        sources = rows.values.copy()
        by_time = np.lexsort((timestamps[sources[contested]], pair))
        sources[contested] = sources[contested[by_time]]
        rows = rows.with_values(sources)
    return rows.where(last)
