"""The float32 table that holds one side of a model, users or items, and the split of its work.

With k factors, a row is k factors, a bias at column k, a gain at column k + 1, and zeros up to a
whole number of registers. The gain is the square root of the weight of that row's ratings.
"""

import math

import numpy as np

from fastx8._kernels.runtime import kernel
from fastx8._kernels.runtime.vectors import LANES32, LANES64, convert, fma, load, store

# CPUs fetch cache lines in pairs.
_ALIGNMENT_FLOATS = 32
_LEAST_TASK_WORK = 100_000
_MOST_TASKS = 512


def padded(n_columns: int) -> int:
    return -(-n_columns // LANES32) * LANES32


def table_width(n_factors: int) -> int:
    return padded(n_factors + 2)


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + _ALIGNMENT_FLOATS, np.float32)
    start = -(spare.ctypes.data // spare.itemsize) % _ALIGNMENT_FLOATS
    return spare[start : start + size].reshape(shape)


def aligned_copy(table: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(*table.shape)
    copy[:] = table
    return copy


def new_table(n_rows: int, n_factors: int) -> np.ndarray:
    table = aligned_zeros(n_rows, table_width(n_factors))
    table[:, n_factors + 1] = 1
    return table


@kernel()
def column_moments(table: np.ndarray, moments: np.ndarray) -> None:
    """Add each column's sum to `moments[0]` and its sum of squares to `moments[1]`, in float64."""
    width = table.shape[1]
    for row in range(len(table)):
        for column in range(0, width, LANES64):
            x = convert(load(table, row * width + column, LANES64), np.float64)
            store(moments, column, load(moments, column, LANES64) + x)
            store(moments, width + column, fma(x, x, load(moments, width + column, LANES64)))


def split_rows(offsets: np.ndarray, entry_work: int, row_work: int) -> np.ndarray:
    """(n_tasks, 2): ranges of rows of about equal work, the heaviest first.

    They depend on the data alone, so sums taken task by task are the same on any thread count.
    """
    n_rows = offsets.size - 1
    # Rows are solved a register's lanes at a time.
    edges = np.minimum(np.arange(0, n_rows + LANES32, LANES32), n_rows)
    work = offsets[edges] * float(entry_work) + edges * float(row_work)
    n_tasks = int(min(max(work[-1] // _LEAST_TASK_WORK, 1), _MOST_TASKS))
    cuts = np.unique(np.searchsorted(work, np.linspace(0, work[-1], n_tasks + 1)))
    heaviest_first = np.argsort(-np.diff(work[cuts]), kind="stable")
    return np.column_stack([edges[cuts[:-1]], edges[cuts[1:]]])[heaviest_first]
