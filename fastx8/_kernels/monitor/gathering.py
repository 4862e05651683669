"""Reading one row of a caller's array in place."""

from typing import Any

import numpy as np

from fastx8._kernels.anomaly.chunks import Chunk
from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.groups import GROUP
from fastx8._kernels.runtime.vectors import convert, load_strided, prefetch


@inline
def read_group(X: Chunk, row: int, first: int) -> Any:
    """A row's readings from column `first` on, and NaN past the last."""
    doubles, singles, _, width, down, across = X
    start, count = row * down + first * across, width - first
    if len(doubles):
        return load_strided(doubles, start, across, count, GROUP)
    return convert(load_strided(singles, start, across, count, GROUP), np.float64)


@inline
def prefetch_row(X: Chunk, row: int) -> None:
    """A frame keeps each column apart, and that is more streams than a CPU follows by itself."""
    doubles, singles, _, width, down, across = X
    if across > 1:
        for j in range(width):
            if len(doubles):
                prefetch(doubles, row * down + j * across)
            else:
                prefetch(singles, row * down + j * across)
