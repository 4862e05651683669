"""Copying rows out of a caller's array, so that the replay is compiled for one kind of array."""

import numpy as np

from fastx8._kernels.runtime import inline, kernel, prange
from fastx8._kernels.runtime.vectors import at

_TILE = 32


def as_flat(X: np.ndarray) -> tuple[np.ndarray, int, int, int]:
    """A float array of any layout as its memory, the steps of a row and a column, and its width."""
    if X.dtype not in (np.float32, np.float64):
        X = X.astype(np.float64)
    if not X.flags.aligned or any(stride < 0 or stride % X.itemsize for stride in X.strides):
        X = X.copy()
    down, across = (stride // X.itemsize for stride in X.strides)
    size = (len(X) - 1) * down + (X.shape[1] - 1) * across + 1 if X.size else 0
    flat = np.lib.stride_tricks.as_strided(X, (size,), (X.itemsize,), writeable=False)
    return flat, down, across, X.shape[1]


@inline
def _copy_tile(X: tuple, order: np.ndarray, out: np.ndarray, first: int) -> None:
    flat, down, across, width = X
    for j in range(width):
        for row in range(first, min(first + _TILE, len(order))):
            out[row, j] = at(flat, order[row] * down + j * across)


@kernel(work=lambda X, order, out: out.size)
def gather(X: tuple, order: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = X[order]`, for an `X` from `as_flat`."""
    for tile in prange((len(order) + _TILE - 1) // _TILE):
        _copy_tile(X, order, out, tile * _TILE)
