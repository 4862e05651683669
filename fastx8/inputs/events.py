"""Events: clicks, purchases and plays, which have no stars and may repeat."""

from typing import Any

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8.inputs.by_user import ByUser, sort_entries, sort_matrix
from fastx8.inputs.columns import Column, Columns, frame_columns
from fastx8.inputs.ids import encode
from fastx8.inputs.interactions import Interactions, find_roles, read_interactions
from fastx8.inputs.rating_values import MAX_MAGNITUDE, as_values
from fastx8.inputs.times import holds_times


class Events(ByUser):
    """Who picked what, sorted by user and then by item. Build it with a `from_` method.

    Every event is kept, so that a split by time can part two of one pair. A model adds them up.

    Attributes
    ----------
    users, items, counts : ndarray of shape (n_events,)
    timestamps : ndarray of shape (n_events,) or None
        The caller's own numbers, or datetime64.
    user_ids, item_ids : ndarray
        The distinct ids, sorted.
    n_skipped : int
        How many rows were no events: those with a blank id, or with a count of zero or less.

    Examples
    --------
    >>> events = Events.from_arrays(["ann", "bo", "ann"], [7, 7, 7], counts=[2, 1, 3])
    >>> len(events), events.merged().counts.tolist()
    (3, [5.0, 1.0])
    """

    noun = "events"

    @classmethod
    def from_arrays(
        cls, users: Any, items: Any, timestamps: Any = None, counts: Any = None
    ) -> "Events":
        """Build events from columns of equal length.

        Parameters
        ----------
        users, items : array-like of shape (n,)
            Ids: all integers or all strings.
        timestamps : array-like of shape (n,), optional
            Numbers, or dates in any usual spelling. Only their order matters.
        counts : array-like of shape (n,), optional
            How many times each event happened; 1 by default. None may be negative.

        Returns
        -------
        Events
        """
        keys = encode(users, "users"), encode(items, "items")
        counts = None if counts is None else as_counts(counts)
        return cls.from_interactions(Interactions(*keys, counts, timestamps, 0, None))

    @classmethod
    def from_frame(
        cls,
        df: Any,
        user: Column | None = None,
        item: Column | None = None,
        timestamp: Column | None = None,
        count: Column | None = None,
    ) -> "Events":
        """Build events from a table with one a row.

        Logs hold rows that are no events, such as those of anonymous visitors and returned goods.
        Rows with a blank id or count, or a count of zero or less, are skipped and counted.

        Parameters
        ----------
        df : pandas, Polars or Arrow table
        user, item, timestamp, count : str or int, optional
            Columns by name or position. Left out, they are found by their usual names.
            `timestamp=False` and `count=False` ignore those columns.

        Returns
        -------
        Events
        """
        columns = frame_columns(df)
        at = find_event_roles(columns, user, item, timestamp, count)
        return cls.from_interactions(read_interactions(columns, at, skip_blank=True))

    @classmethod
    def from_matrix(cls, Y: Any, rows: str = "items", first_id: int = 0) -> "Events":
        """Build events from a matrix of counts, in which zero is no event.

        Parameters
        ----------
        Y : array or SciPy sparse matrix
        rows : {"items", "users"}
            What its rows are. The default is that of `Ratings.from_matrix`.
        first_id : int
            Ids are positions, counted from this.

        Returns
        -------
        Events
        """
        missing = None if hasattr(Y, "tocoo") else 0
        users, items, by_user = sort_matrix(Y, rows, None, missing, first_id, "counts", cls.noun)
        counts = as_counts(by_user.values)
        if not counts.any():
            raise ValueError("got no events; at least one is needed")
        return cls(users, items, by_user.with_values(counts).where(counts > 0))

    @classmethod
    def from_interactions(cls, rows: Interactions) -> "Events":
        """Build events from what `read_interactions` gave.

        Parameters
        ----------
        rows : Interactions

        Returns
        -------
        Events
        """
        rows.check_not_all_skipped(cls.noun)
        counts = np.ones(rows.users.codes.size, np.float32) if rows.values is None else rows.values
        counts = as_values(counts, "counts").astype(np.float32, copy=False)
        users, items, by_user, times = sort_entries(
            rows.users, rows.items, counts, rows.timestamps, "counts", cls.noun
        )
        events = cls(users, items, by_user, times, id_columns=rows.id_columns)
        if by_user.values.min() <= 0:
            if by_user.values.max() <= 0:
                raise ValueError("got no events: no count is above zero")
            events = events.subset(by_user.values > 0)
        events.n_skipped = rows.n_skipped + counts.size - len(events)
        return events

    @property
    def counts(self) -> np.ndarray:
        """How many times each event happened, as float32."""
        return self.by_user.values

    def merged(self) -> "Events":
        """Add up the repeats.

        Returns
        -------
        Events
            One for each user and item, with the sum of their counts and the latest of their times.
        """
        by_user, times = merge_repeats(self.by_user, self.timestamps)
        indexes = self.user_index, self.item_index
        return Events(
            *indexes, by_user, times, id_columns=self.id_columns, n_skipped=self.n_skipped
        )


def as_counts(counts: Any) -> np.ndarray:
    """Finite float32 counts, none of them negative."""
    values = as_values(counts, "counts").astype(np.float32, copy=False)
    if values.min(initial=0) < 0:
        row = int(values.argmin())
        raise ValueError(f"counts must not be negative; found {values[row]:g} at position {row}")
    return values


def merge_repeats(
    rows: SparseRows, times: np.ndarray | None
) -> tuple[SparseRows, np.ndarray | None]:
    """Sorted rows with each run of one partner as one entry: its counts' sum and latest time."""
    is_repeat = np.zeros(rows.partners.size + 1, bool)
    np.equal(rows.partners[:-1], rows.partners[1:], out=is_repeat[1:-1])
    is_repeat[rows.offsets] = False
    repeats = np.flatnonzero(is_repeat)
    if not repeats.size:
        return rows, times
    # Only the repeats are gathered, as they are usually few. Each is added to one of `firsts`.
    is_first, firsts = ~is_repeat[:-1], repeats - np.arange(1, repeats.size + 1)
    counts = rows.values[is_first]
    starts = np.flatnonzero(np.diff(firsts, prepend=-1))
    firsts = firsts[starts]
    added = np.add.reduceat(rows.values[repeats], starts, dtype=float)
    counts[firsts] = (counts[firsts] + added).clip(max=MAX_MAGNITUDE)
    if times is not None:
        latest, times = np.maximum.reduceat(times[repeats], starts), times[is_first]
        times[firsts] = np.maximum(times[firsts], latest)
    offsets = rows.offsets - repeats.searchsorted(rows.offsets)
    return SparseRows.of(offsets, rows.partners[is_first], counts), times


def find_event_roles(
    columns: Columns,
    user: Column | None = None,
    item: Column | None = None,
    timestamp: Column | None = None,
    count: Column | None = None,
) -> dict[str, int]:
    """`find_roles` for events. With no header, the values tell the times from the counts."""
    given = {"user": user, "item": item, "timestamp": timestamp, "count": count}
    at = find_roles(columns, given, optional=("timestamp", "count"))
    if columns.names is not None or timestamp is not None or "timestamp" not in at:
        return at
    if holds_times(columns, at["timestamp"]):
        return at
    if count is None and "count" in at and holds_times(columns, at["count"]):
        return at | {"timestamp": at["count"], "count": at["timestamp"]}
    position = at["timestamp"]
    raise columns.error(
        f"column {position + 1} has no name, and could hold counts or steps in time; pass "
        f"timestamp={position} or count={position}"
    )
