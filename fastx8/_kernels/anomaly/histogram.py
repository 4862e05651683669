"""A histogram of distances on a fixed logarithmic grid, so that parts add up to the whole."""

import numpy as np

from fastx8._kernels.runtime import kernel

# A bin is a value of 1 + distance, rounded up to 12 bits after the point: its float's top bits.
_DROPPED_BITS = 40
_FARTHEST = 2.0**200
_FIRST_BIN = int(np.float64(1).view(np.int64)) >> _DROPPED_BITS


def histogram(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The upper edges and the counts of the bins in use, ascending. Infinities are left out."""
    values = np.add(distances, 1.0, dtype=np.float64)
    counts = np.zeros(max(_bin_of(values.max(initial=1.0)), 0) + 2)
    _count_bins(values, values.view(np.int64), counts)
    used = np.flatnonzero(counts != 0)
    return ((used + _FIRST_BIN) << _DROPPED_BITS).view(np.float64) - 1, counts[used]


def _bin_of(value: float) -> int:
    return (int(np.fmin(value, _FARTHEST).view(np.int64)) >> _DROPPED_BITS) - _FIRST_BIN


@kernel()
def _count_bins(values: np.ndarray, raw: np.ndarray, counts: np.ndarray) -> None:
    for index in range(len(values)):
        if values[index] < np.inf:
            position = ((raw[index] + (1 << _DROPPED_BITS) - 1) >> _DROPPED_BITS) - _FIRST_BIN
            counts[np.uint64(min(max(position, 0), len(counts) - 1))] += 1.0
