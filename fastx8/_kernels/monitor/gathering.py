"""Reading a caller's array in place, with one compiled kernel for every layout and float type."""

from typing import Any

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.groups import GROUP
from fastx8._kernels.runtime.vectors import convert, load_strided, prefetch

_NO_DOUBLES, _NO_SINGLES = (read_only(np.empty(0, dtype)) for dtype in (np.float64, np.float32))


def as_flat(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, int, int, int]:
    """X's memory as float64 or as float32, the steps of a row and of a column, and its width."""
    if X.dtype not in (np.float32, np.float64):
        X = X.astype(np.float64)
    if not X.flags.aligned or any(stride < 0 or stride % X.itemsize for stride in X.strides):
        X = X.copy()
    down, across = (stride // X.itemsize for stride in X.strides)
    size = (len(X) - 1) * down + (X.shape[1] - 1) * across + 1 if X.size else 0
    flat = np.lib.stride_tricks.as_strided(X, (size,), (X.itemsize,), writeable=False)
    doubles, singles = (flat, _NO_SINGLES) if X.dtype == np.float64 else (_NO_DOUBLES, flat)
    return doubles, singles, down, across, X.shape[1]


@inline
def read_group(X: tuple, row: int, first: int) -> Any:
    """A row's readings from column `first` on, and NaN past the last. `X` is from `as_flat`."""
    doubles, singles, down, across, width = X
    start, count = row * down + first * across, width - first
    if len(doubles):
        return load_strided(doubles, start, across, count, GROUP)
    return convert(load_strided(singles, start, across, count, GROUP), np.float64)


@inline
def prefetch_row(X: tuple, row: int) -> None:
    """A frame keeps each column apart, and that is more streams than a CPU follows by itself."""
    doubles, singles, down, across, width = X
    if across > 1:
        for j in range(width):
            if len(doubles):
                prefetch(doubles, row * down + j * across)
            else:
                prefetch(singles, row * down + j * across)
