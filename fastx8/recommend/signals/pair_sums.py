"""Sparse sums over pairs of items, which add up across blocks of users."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.signals.pairs import pair_sums, strongest

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A block that is one of several keeps this many times more partners than are wanted in the end,
# since its own strongest are not quite everyone's. With many entries an item, they nearly are.
_MARGIN, _MARGIN_OF_LARGE, _MANY_ENTRIES = 4, 1.5, 64


def to_scipy(rows: SparseRows, n_columns: int) -> "csr_array":
    from scipy.sparse import csr_array

    shape = rows.offsets.size - 1, n_columns
    # SciPy would widen the partners to the offsets' type.
    offsets = rows.offsets.astype(np.int32) if rows.offsets[-1] < 2**30 else rows.offsets
    return csr_array((rows.values, rows.partners, offsets), shape, copy=True)


def from_scipy(matrix: "csr_array") -> SparseRows:
    offsets, partners = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    return SparseRows.of(offsets, partners, matrix.data.astype(np.float32, copy=False))


@dataclass(frozen=True)
class PairSums:
    """Each item's `room` partners with the highest sum times their `worth`."""

    rows: SparseRows
    worth: np.ndarray
    room: int

    @classmethod
    def of(
        cls,
        block: SparseRows,
        counts: np.ndarray,
        worth: np.ndarray,
        keep: int,
        taper: np.ndarray | None = None,
    ) -> "PairSums":
        """One block's `pair_sums`. `counts` are the items' users in all blocks."""
        room, share = keep, block.partners.size / counts.sum()
        if share < 1:
            is_large = block.partners.size > _MANY_ENTRIES * counts.size
            room = int(keep * (_MARGIN_OF_LARGE if is_large else _MARGIN))
        return cls(pair_sums(block, worth, room, taper, share), worth, room)

    def __add__(self, other: "PairSums") -> "PairSums":
        total = to_scipy(self.rows, self.worth.size) + to_scipy(other.rows, self.worth.size)
        room = max(self.room, other.room)
        return PairSums(strongest(from_scipy(total), self.worth, room), self.worth, room)

    def strongest(self, keep: int) -> SparseRows:
        return strongest(self.rows, self.worth, keep)
