"""Scored items as int64 keys, which sort by falling score and then by item."""

from typing import NamedTuple

import numpy as np

from fastx8._kernels.runtime import inline, kernel
from fastx8._kernels.runtime.vectors import at, lane, reinterpret, splat

_ITEM_BITS = 31
# Sorts after every real key, and marks an empty place in a list.
NO_KEY = 2**63 - 1


@inline
def _flip(bits: int) -> int:
    """Between a float32's bits and an unsigned number that falls as the float rises."""
    return bits if bits >> 31 else bits ^ 0x7FFFFFFF


@inline
def make_key(score: np.float32, item: int) -> int:
    # Adding zero turns -0.0 into 0.0, with which it must tie.
    bits = lane(reinterpret(splat(score, 1) + 0, np.int32), 0) & 0xFFFFFFFF
    return _flip(bits) << _ITEM_BITS | item


@inline
def key_item(key: int) -> int:
    return key & (1 << _ITEM_BITS) - 1


@inline
def key_score(key: int) -> np.float32:
    return lane(reinterpret(splat(np.int32(_flip(key >> _ITEM_BITS)), 1), np.float32), 0)


@inline
def move_best_first(keys: np.ndarray, n: int) -> None:
    """Quickselect: put the n best of distinct keys first, with the worst of them at n - 1."""
    low, high = 0, keys.size - 1
    while low < high:
        # The middle key is a fair pivot for the runs, sorted or not, that callers bring.
        middle = (low + high) // 2
        pivot, keys[middle] = keys[middle], keys[high]
        split = low
        for place in range(low, high):
            key = at(keys, place)
            keys[np.uint64(place)] = at(keys, split)
            keys[np.uint64(split)] = key
            split += key < pivot
        keys[high] = keys[split]
        keys[split] = pivot
        if split >= n - 1:
            high = split - 1
        if split <= n - 1:
            low = split + 1


class Listed(NamedTuple):
    """Lists as flat columns, user by user and best first."""

    users: np.ndarray  # positions among those who asked
    items: np.ndarray
    ranks: np.ndarray
    scores: np.ndarray


@kernel()
def _unpack(keys: np.ndarray) -> tuple:
    size = 0
    for key in keys.flat:
        size += key != NO_KEY
    users, scores = np.empty(size, np.int64), np.empty(size, np.float64)
    items, ranks = np.empty(size, np.int32), np.empty(size, np.int32)
    size = 0
    for user in range(len(keys)):
        for place, key in enumerate(keys[user]):
            if key != NO_KEY:
                users[size], ranks[size] = user, place + 1
                items[size], scores[size] = key_item(key), key_score(key)
                size += 1
    return users, items, ranks, scores


def listed(keys: np.ndarray) -> Listed:
    """From a row of keys for each user, which it sorts."""
    keys.sort()
    return Listed(*_unpack(keys))
