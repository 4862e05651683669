"""What ratings and events share: entries sorted by user and item, under the caller's own ids."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._base.checks import check_choice, check_integer, read_only
from fastx8._kernels.ratings.grouping import SparseRows, count_keys, group, offsets_from
from fastx8.inputs.ids import MAX_IDS, IdIndex, Keys
from fastx8.inputs.rating_values import as_codes, as_values, matrix_entries
from fastx8.inputs.times import as_timestamps

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class ByUser:
    """The base of `Ratings` and `Events`. It is validated once, and never changes."""

    noun: ClassVar[str]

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

    def __len__(self) -> int:
        return self.by_user.values.size

    def __repr__(self) -> str:
        sizes = f"{len(self):,} by {self.n_users:,} users of {self.n_items:,} items"
        return f"<{type(self).__name__}: {sizes}>"

    def __reduce__(self) -> tuple:
        parts = self.user_index, self.item_index, self.by_user, self.timestamps
        return type(self), (*parts, self.n_replaced, self.id_columns, self.n_skipped)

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
        """Each entry's user, as a position in `user_ids`."""
        return self.by_user.owners()

    @property
    def item_codes(self) -> np.ndarray:
        """Each entry's item, as a position in `item_ids`."""
        return self.by_user.partners

    @property
    def users(self) -> np.ndarray:
        """Each entry's user."""
        return np.repeat(self.user_ids, self.user_counts)

    @property
    def items(self) -> np.ndarray:
        """Each entry's item."""
        return self.item_ids[self.item_codes]

    @property
    def pairs(self) -> np.ndarray:
        """(n, 2): each rating's user and item, as `Recommender.predict` takes them."""
        return np.column_stack([self.users, self.items])

    @cached_property
    def user_counts(self) -> np.ndarray:
        """The number of entries by each of `user_ids`."""
        return read_only(self.by_user.counts())

    @cached_property
    def item_counts(self) -> np.ndarray:
        """The number of entries of each of `item_ids`."""
        return read_only(count_keys(self.item_codes, self.n_items))

    def to_sparse(self) -> "csr_array":
        """Copy the entries into a matrix of users × items.

        Returns
        -------
        scipy.sparse.csr_array
            A rating of zero is a stored entry. So is each repeat of an event; SciPy adds them up.
        """
        from scipy.sparse import csr_array

        offsets, items, values = self.by_user
        return csr_array((values, items, offsets), (self.n_users, self.n_items), copy=True)

    def subset(self, mask: Any) -> Self:
        """Keep some of the entries. Users and items left without any are dropped.

        Parameters
        ----------
        mask : array-like of bool of shape (len(self),)

        Returns
        -------
        Ratings or Events
        """
        keep = np.asarray(mask)
        if keep.dtype != bool or keep.shape != (len(self),):
            raise ValueError(
                f"mask must be {len(self)} booleans; got dtype {keep.dtype} and shape {keep.shape}"
            )
        if not keep.any():
            raise ValueError(f"mask keeps no {self.noun}; at least one is needed")
        rows = self.by_user.where(keep)
        counts, rated = rows.counts(), count_keys(rows.partners, self.n_items) > 0
        renumbered = np.cumsum(rated, dtype=np.int32) - 1
        return type(self)(
            IdIndex(self.user_ids[counts > 0], "user"),
            IdIndex(self.item_ids[rated], "item"),
            SparseRows(offsets_from(counts[counts > 0]), renumbered[rows.partners], rows.values),
            None if self.timestamps is None else self.timestamps[keep],
            id_columns=self.id_columns,
        )


def sort_entries(
    users: Keys, items: Keys, values: np.ndarray, timestamps: Any, name: str, noun: str
) -> tuple[IdIndex, IdIndex, SparseRows, np.ndarray | None]:
    """Check the columns, and sort them by user and item. Entries of one pair keep their order.

    Errors call the values `name`, and the entries `noun`.
    """
    user_codes, item_codes = np.asarray(users.codes), np.asarray(items.codes)
    lengths = {"users": user_codes.size, "items": item_codes.size, name: values.size}
    if timestamps is not None:
        timestamps = as_timestamps(timestamps)
        lengths["timestamps"] = timestamps.size
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the columns must have one length; got {lengths}")
    if not values.size:
        raise ValueError(f"got no {noun}; at least one is needed")
    user_index, user_order = IdIndex.sorting(users.ids, "user")
    item_index, item_order = IdIndex.sorting(items.ids, "item")
    user_codes = as_codes(user_codes, len(user_index), "user_codes")
    item_codes = as_codes(item_codes, len(item_index), "item_codes")

    # Two stable counting sorts, by item and then by user. With times, they move positions.
    positions = np.int32 if values.size < 2**31 else np.int64
    rows = group(
        item_codes,
        item_order,
        user_codes,
        values if timestamps is None else np.arange(values.size, dtype=positions),
    )
    rows = group(rows.partners, user_order, rows.owners(), rows.values)
    if timestamps is not None:
        rows, timestamps = rows.with_values(values[rows.values]), timestamps[rows.values]
    return user_index, item_index, rows, timestamps


def sort_matrix(
    Y: Any, rows: str, mask: Any, missing: float | None, first_id: int, name: str, noun: str
) -> tuple[IdIndex, IdIndex, SparseRows]:
    """`sort_entries` for a matrix, with the arguments of `Ratings.from_matrix`."""
    check_choice("rows", rows, ("items", "users"))
    first_id = check_integer("first_id", first_id, 0, MAX_IDS)
    users, items, values, shape = matrix_entries(Y, mask, missing, transposed=rows == "items")
    if not values.size:
        raise ValueError(f"got no {noun}; at least one is needed")
    user_ids, item_ids = (np.arange(first_id, first_id + size) for size in shape)
    offsets = users.searchsorted(np.arange(shape[0] + 1))
    by_user = SparseRows(offsets, items.astype(np.int32), as_values(values, name))
    return IdIndex(user_ids, "user"), IdIndex(item_ids, "item"), by_user
