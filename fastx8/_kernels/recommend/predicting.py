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


@inline(exact=True)
def predict_pair(
    users: np.ndarray, items: np.ndarray, k: int, scale: np.ndarray, user: int, item: int
) -> float:
    """`scale` is (mean, deviation, lowest, highest). The code -1 stands for a table's last row."""
    u = (user if user >= 0 else len(users) - 1) * users.shape[1]
    v = (item if item >= 0 else len(items) - 1) * items.shape[1]
    products = splat(np.float32(0), LANES32)
    for j in range(0, k, LANES32):
        products = fma(
            load_first(users, u + j, k - j, LANES32), load(items, v + j, LANES32), products
        )
    score = np.float64(total(products)) + at(users, u + k) + at(items, v + k)
    return min(max(scale[0] + scale[1] * score, scale[2]), scale[3])


@helper(exact=True)
def _predict_block(
    users: np.ndarray,
    items: np.ndarray,
    k: int,
    scale: np.ndarray,
    user_codes: np.ndarray,
    item_codes: np.ndarray,
    out: np.ndarray,
) -> None:
    for n in range(out.size):
        upcoming = min(n + _AHEAD, out.size - 1)
        for line in range(0, k + 1, 16):
            prefetch(users, at(user_codes, upcoming) * users.shape[1] + line)
            prefetch(items, at(item_codes, upcoming) * items.shape[1] + line)
        out[n] = predict_pair(users, items, k, scale, user_codes[n], item_codes[n])


@kernel(lambda *args: 10 * args[-1].size, exact=True)
def predict_pairs(
    users: np.ndarray,
    items: np.ndarray,
    k: int,
    scale: np.ndarray,
    user_codes: np.ndarray,
    item_codes: np.ndarray,
    out: np.ndarray,
) -> None:
    for block in prange(-(-out.size // _BLOCK)):
        a, b = block * _BLOCK, (block + 1) * _BLOCK
        _predict_block(users, items, k, scale, user_codes[a:b], item_codes[a:b], out[a:b])
