"""Candidates for a list, each an int64 that sorts by falling score and then by item order."""

import numpy as np

from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.vectors import at, lane, reinterpret, splat

_ITEM_BITS = 31
_SHORT = 32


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
def crowd(n: int) -> int:
    """How many candidates for a list of n may gather before they are sorted and cut back.

    A short list takes each newcomer in at once. A long one is cheaper to sort now and then.
    """
    return n if n <= _SHORT else 2 * n


@inline
def _insertion_sort(keys: np.ndarray, count: int) -> None:
    for last in range(1, count):
        key, place = keys[last], last
        while place and at(keys, place - 1) > key:
            keys[np.uint64(place)] = at(keys, place - 1)
            place -= 1
        keys[np.uint64(place)] = key


@inline
def _radix_sort(keys: np.ndarray, count: int, spare: np.ndarray, places: np.ndarray) -> None:
    differing = 0
    for n in range(count):
        differing |= keys[n] ^ keys[0]
    for shift in range(0, 64, 8):
        if not differing >> shift & 255:
            continue
        for digit in range(257):
            places[digit] = 0
        for n in range(count):
            spare[n] = keys[n]
            places[(keys[n] >> shift & 255) + 1] += 1
        for digit in range(256):
            places[digit + 1] += places[digit]
        for n in range(count):
            digit = spare[n] >> shift & 255
            keys[places[digit]] = spare[n]
            places[digit] += 1


@inline
def sort_keys(keys: np.ndarray, count: int, spare: np.ndarray, places: np.ndarray) -> None:
    """Sort the first `count`. `spare` is as long as `keys`, and `places` is 257 uint32."""
    if count <= 3 * _SHORT:
        _insertion_sort(keys, count)
    else:
        _radix_sort(keys, count, spare, places)
