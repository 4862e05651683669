"""Candidates for a list, each an int64 that sorts by falling score and then by item order."""

import numpy as np

from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.vectors import at, lane, reinterpret, splat

_ITEM_BITS = 31
_SHORT = 32
_LONG = 96
RADIX_PLACES = 4 * 256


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
def _insertion_sort(keys: np.ndarray) -> None:
    for last in range(1, keys.size):
        key, place = keys[last], last
        while place and at(keys, place - 1) > key:
            keys[np.uint64(place)] = at(keys, place - 1)
            place -= 1
        keys[np.uint64(place)] = key


@inline
def _deal(keys: np.ndarray, shift: int, places: np.ndarray, dealt: np.ndarray) -> None:
    """Copy the keys in the order of one byte, whose values' counts are in `places`."""
    start = 0
    for digit in range(256):
        places[digit], start = start, start + places[digit]
    for key in keys:
        byte = np.uint64(key >> shift & 255)
        dealt[places[byte]] = key
        places[byte] += np.uint32(1)


@inline
def _radix_sort(keys: np.ndarray, shift: int, spare: np.ndarray, places: np.ndarray) -> None:
    """Sort by the 32 bits from `shift` up."""
    for digit in range(RADIX_PLACES):
        places[digit] = 0
    for key in keys:
        for byte in range(4):
            places[np.uint64(256 * byte + (key >> shift + 8 * byte & 255))] += np.uint32(1)
    source, target = keys, spare[: keys.size]
    for byte in range(4):
        _deal(source, shift + 8 * byte, places[256 * byte :], target)
        source, target = target, source


@inline
def sort_keys(keys: np.ndarray, spare: np.ndarray, places: np.ndarray) -> None:
    """`spare` is at least as long as `keys`, and `places` is `RADIX_PLACES` uint32."""
    if keys.size > _LONG:
        _radix_sort(keys, _ITEM_BITS, spare, places)
        # Equal scores go by item. Short runs of them are left to the insertion sort.
        first = 0
        for last in range(1, keys.size + 1):
            if last == keys.size or (at(keys, first) ^ at(keys, last)) >> _ITEM_BITS:
                if last - first > _LONG:
                    _radix_sort(keys[first:last], 0, spare, places)
                first = last
    _insertion_sort(keys)
