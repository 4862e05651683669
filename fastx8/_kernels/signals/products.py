"""The product of sparse rows' Gram matrix with a dense float32 matrix."""

import numpy as np

from fastx8._kernels.arrays import aligned_zeros, read_only
from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.runtime import claim, helper, kernel, new_queue, prange, thread_count
from fastx8._kernels.runtime.vectors import at, fma, load, prefetch_span, splat, store

# Columns that one task takes. So few of a large matrix stay in the cache.
_PANEL = 32
_AHEAD = 16


@helper
def _gram_tasks(
    queue: np.ndarray, rows: tuple, matrix: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    offsets, items, values = rows
    n_items, n_columns = matrix.shape
    panel, sums = scratch[0], scratch[1]
    for task in claim(queue, -(-n_columns // _PANEL)):
        first = task * _PANEL
        width = min(_PANEL, n_columns - first)
        for item in range(n_items):
            for column in range(width):
                panel[np.uint64(item * _PANEL + column)] = at(
                    matrix, item * n_columns + first + column
                )
            store(sums, item * _PANEL, splat(np.float32(0), _PANEL))
        for row in range(offsets.size - 1):
            product = splat(np.float32(0), _PANEL)
            for entry in range(offsets[row], offsets[row + 1]):
                upcoming = at(items, min(entry + _AHEAD, items.size - 1)) * _PANEL
                prefetch_span(panel, upcoming, _PANEL)
                prefetch_span(sums, upcoming, _PANEL)
                place = at(items, entry) * _PANEL
                product = fma(load(panel, place, _PANEL), at(values, entry), product)
            for entry in range(offsets[row], offsets[row + 1]):
                place = at(items, entry) * _PANEL
                store(sums, place, fma(product, at(values, entry), load(sums, place, _PANEL)))
        for item in range(n_items):
            target = out[item, first:]
            for column in range(width):
                target[column] = at(sums, item * _PANEL + column)


@kernel(lambda queue, rows, matrix, *_: rows[1].size * matrix.shape[1] // 8)
def _gram(
    queue: np.ndarray, rows: tuple, matrix: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    for worker in prange(len(scratch)):
        _gram_tasks(queue, rows, matrix, scratch[worker], out)


def gram_times(rows: SparseRows, matrix: np.ndarray) -> np.ndarray:
    """RᵀR @ matrix for the sparse rows R, without forming RᵀR or R @ matrix."""
    out = np.empty(matrix.shape, np.float32)
    n_workers = min(thread_count(), -(-matrix.shape[1] // _PANEL))
    # NumPy asks for huge pages, which Numba does not, and these tables are read at random.
    scratch = aligned_zeros(n_workers, 2, len(matrix) * _PANEL)
    _gram(new_queue(), rows[:], read_only(np.ascontiguousarray(matrix)), scratch, out)
    return out
