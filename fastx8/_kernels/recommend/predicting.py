"""Predicted ratings for pairs of a user and an item."""

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.runtime import helper, inline, kernel, prange
from fastx8._kernels.runtime.vectors import LANES32, at, fma, load, load_first, prefetch, total

_BLOCK = 4096
_AHEAD = 8


@inline
def _dot(users: np.ndarray, u: int, items: np.ndarray, v: int, k: int) -> np.float32:
    """The dot product of k factors from each flat position."""
    last, rest = k - k % LANES32, k % LANES32
    sums = load_first(users, u + last, rest, LANES32) * load_first(items, v + last, rest, LANES32)
    for j in range(0, last, LANES32):
        sums = fma(load(users, u + j, LANES32), load(items, v + j, LANES32), sums)
    return total(sums)


@helper
def _predict_block(arrays: tuple, scale: tuple, out: np.ndarray, block: int) -> None:
    users, items, user_codes, item_codes = arrays
    mean, deviation, low, high = scale
    size, k = users.shape[1], users.shape[1] - 1
    for n in range(block * _BLOCK, min((block + 1) * _BLOCK, out.size)):
        upcoming = min(n + _AHEAD, out.size - 1)
        for line in range(0, k + 16, 16):
            prefetch(users, at(user_codes, upcoming) * size + min(line, k))
            prefetch(items, at(item_codes, upcoming) * size + min(line, k))
        user, item = at(user_codes, n), at(item_codes, n)
        u = (user if user >= 0 else len(users) - 1) * size
        v = (item if item >= 0 else len(items) - 1) * size
        score = np.float64(_dot(users, u, items, v, k)) + at(users, u + k) + at(items, v + k)
        out[n] = min(max(mean + deviation * score, low), high)


@kernel(lambda arrays, scale, out: (8 + arrays[0].shape[1] // 8) * out.size)
def _predict(arrays: tuple, scale: tuple, out: np.ndarray) -> None:
    for block in prange(-(-out.size // _BLOCK)):
        _predict_block(arrays, scale, out, block)


def predict_pairs(
    users: np.ndarray,
    items: np.ndarray,
    user_codes: np.ndarray,
    item_codes: np.ndarray,
    scale: tuple[float, float, float, float] = (0.0, 1.0, -np.inf, np.inf),
) -> np.ndarray:
    """The scores of the `Embeddings.vectors` at these int32 codes, where -1 is the last row.

    `scale` is (mean, deviation, low, high): scores are scaled, shifted and then clipped.
    """
    out = np.empty(user_codes.size)
    _predict(tuple(map(read_only, (users, items, user_codes, item_codes))), scale[:], out)
    return out
