"""A histogram of distances on a fixed logarithmic grid, so that parts add up to the whole."""

import numpy as np

from fastx8._kernels.runtime import inline, kernel
from fastx8._kernels.runtime.vectors import lane, reinterpret, splat

# A bin is a value of 1 + distance, rounded up to 12 bits after the point.
_DROPPED_BITS = 40
_FARTHEST = 2.0**200


@inline
def _bin_of(distance: float) -> int:
    raw = lane(reinterpret(splat(1 + min(max(distance, 0.0), _FARTHEST), 1), np.int64), 0)
    return (raw + (1 << _DROPPED_BITS) - 1) >> _DROPPED_BITS


@kernel()
def tally(distances: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The upper edges and weights of the bins in use, ascending. Infinities are left out.

    Empty `weights` means 1 each. An edge falls in its own bin, so results can be tallied again.
    """
    lowest, highest = _bin_of(0.0), _bin_of(0.0)
    for distance in distances:
        highest = max(highest, _bin_of(distance) if distance < np.inf else 0)
    dense = np.zeros(highest - lowest + 1)
    for index, distance in enumerate(distances):
        if distance < np.inf:
            dense[_bin_of(distance) - lowest] += weights[index] if len(weights) else 1.0
    edges, used = np.empty(min(len(dense), len(distances))), 0
    for index in range(len(dense)):
        if dense[index] > 0:
            raw = splat((index + lowest) << _DROPPED_BITS, 1)
            edges[used], dense[used] = lane(reinterpret(raw, np.float64), 0) - 1, dense[index]
            used += 1
    return edges[:used], dense[:used]
