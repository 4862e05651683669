"""A min-heap of the best items so far, each an int64 that sorts by score and then by item order."""

import numpy as np

from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.vectors import lane, reinterpret, splat

EMPTY = np.iinfo(np.int64).min
_LOW_HALF = 0xFFFFFFFF


@inline
def _flip(bits: int) -> int:
    """Between a float32's bits and an int32 that sorts as the float does. Its own inverse."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


@inline
def make_key(score: np.float32, item: int) -> int:
    # Adding zero turns -0.0 into 0.0, with which it must tie.
    bits = lane(reinterpret(splat(score, 1) + 0, np.int32), 0)
    return _flip(bits) << 32 | (_LOW_HALF - item)


@inline
def key_item(key: int) -> int:
    return _LOW_HALF - (key & _LOW_HALF)


@inline
def key_score(key: int) -> np.float32:
    if key == EMPTY:
        return np.float32(-np.inf)
    return lane(reinterpret(splat(np.int32(_flip(key >> 32)), 1), np.float32), 0)


@inline
def replace_worst(heap: np.ndarray, size: int, key: int) -> None:
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += heap[min(child + 1, size - 1)] < heap[child]
        if key <= heap[child]:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = key


@inline
def sort_best_first(heap: np.ndarray) -> None:
    for size in range(heap.size - 1, 0, -1):
        key, heap[size] = heap[size], heap[0]
        replace_worst(heap, size, key)
