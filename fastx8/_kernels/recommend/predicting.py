"""Predicted ratings for pairs of table rows."""

import numpy as np

from fastx8._kernels.runtime import helper, inline, kernel, prange
from fastx8._kernels.runtime.vectors import (
    LANES32,
    at,
    fma,
    load,
    load_first,
    prefetch,
    splat,
    total,
)

_BLOCK = 4096
_AHEAD = 8


@inline
def _dot(users: np.ndarray, u: int, items: np.ndarray, v: int, k: int) -> np.float32:
    """The product of k factors from each flat position, in two sums that overlap in time."""
    last = k - k % LANES32
    even = load_first(users, u + last, k - last, LANES32) * load(items, v + last, LANES32)
    odd = splat(np.float32(0), LANES32)
    for j in range(0, last, LANES32):
        even, odd = odd, fma(load(users, u + j, LANES32), load(items, v + j, LANES32), even)
    return total(even + odd)


@helper
def _predict_block(
    users: np.ndarray,
    items: np.ndarray,
    k: int,
    scale: tuple[float, float, float, float],
    user_codes: np.ndarray,
    item_codes: np.ndarray,
    out: np.ndarray,
) -> None:
    width = users.shape[1]
    mean, deviation, low, high = scale
    for n in range(out.size):
        upcoming = min(n + _AHEAD, out.size - 1)
        for line in range(0, k + 1, 16):
            prefetch(users, at(user_codes, upcoming) * width + line)
            prefetch(items, at(item_codes, upcoming) * width + line)
        u = (user_codes[n] if user_codes[n] >= 0 else len(users) - 1) * width
        v = (item_codes[n] if item_codes[n] >= 0 else len(items) - 1) * width
        score = np.float64(_dot(users, u, items, v, k)) + at(users, u + k) + at(items, v + k)
        out[n] = min(max(mean + deviation * score, low), high)


@kernel(lambda users, items, k, *rest: (8 + k // 8) * rest[-1].size)
def predict_pairs(
    users: np.ndarray,
    items: np.ndarray,
    k: int,
    mean: float,
    deviation: float,
    low: float,
    high: float,
    user_codes: np.ndarray,
    item_codes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write ratings clipped to `low` and `high`. The code -1 stands for a table's last row."""
    for block in prange(-(-out.size // _BLOCK)):
        a, b, scale = block * _BLOCK, (block + 1) * _BLOCK, (mean, deviation, low, high)
        _predict_block(users, items, k, scale, user_codes[a:b], item_codes[a:b], out[a:b])
