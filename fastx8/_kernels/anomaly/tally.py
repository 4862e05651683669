"""A histogram of distances on a fixed logarithmic grid, so that parts add up to the whole."""

import numpy as np

from fastx8._kernels.runtime import inline, kernel
from fastx8._kernels.runtime.vectors import LANES64, at, lane, load_first, reinterpret, splat, where

# A bin is a value of 1 + distance, rounded up to 12 bits after the point.
_DROPPED_BITS = 40
_FARTHEST = 2.0**200
_STEP = 2 * LANES64


@inline
def _bin_of(distance: float) -> int:
    raw = lane(reinterpret(splat(1 + min(max(distance, 0.0), _FARTHEST), 1), np.int64), 0)
    return (raw + (1 << _DROPPED_BITS) - 1) >> _DROPPED_BITS


@inline
def _farthest(distances: np.ndarray) -> float:
    most, farthest = splat(0.0, _STEP), 0.0
    for first in range(0, len(distances), _STEP):
        values = load_first(distances, first, len(distances) - first, _STEP)
        most = where(values > most, where(values < np.inf, values, most), most)
    for side in range(_STEP):
        farthest = max(farthest, lane(most, side))
    return farthest


@kernel()
def tally(distances: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The upper edges and weights of the bins in use, ascending. Infinities are left out.

    Empty `weights` means 1 each. An edge falls in its own bin, so results can be tallied again.
    """
    lowest = _bin_of(0.0)
    dense = np.zeros(_bin_of(_farthest(distances)) - lowest + 1)
    for index in range(len(distances)):
        distance = at(distances, index)
        if distance < np.inf:
            dense[np.uint64(_bin_of(distance) - lowest)] += weights[index] if len(weights) else 1.0
    edges, used = np.empty(min(len(dense), len(distances))), 0
    for index in range(len(dense)):
        if dense[index] > 0:
            raw = splat((index + lowest) << _DROPPED_BITS, 1)
            edges[used], dense[used] = lane(reinterpret(raw, np.float64), 0) - 1, dense[index]
            used += 1
    return edges[:used], dense[:used]
