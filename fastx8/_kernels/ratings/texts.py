"""Numbering strings by their bytes, which takes half the time of a dictionary of the objects."""

import numpy as np

from fastx8._kernels.ratings.hashing import GOLDEN, factorize
from fastx8._kernels.runtime import inline, kernel
from fastx8._kernels.runtime.vectors import at, bits, lane, load, reinterpret, trailing_zeros

_WORD = 8
# Joining visits each string several times, so a batch must stay in the cache.
_BATCH = 4096


@inline
def _word_at(text: np.ndarray, position: int) -> tuple[np.uint64, int]:
    """Up to a word of the bytes before the next zero, and how many they are."""
    letters = load(text, position, _WORD)
    word, zeros = lane(reinterpret(letters, np.uint64), 0), bits(letters == 0)
    if zeros == 0:
        return word, _WORD
    length = trailing_zeros(zeros)
    return word & ((np.uint64(1) << np.uint64(8 * length)) - np.uint64(1)), length


@kernel()
def _hash_texts(text: np.ndarray, starts: np.ndarray, keys: np.ndarray) -> int:
    """Find and hash each zero-terminated string. Returns the position after the last.

    A string shorter than a word is its own key, and a longer one's key is negative.
    """
    position = 0
    for index in range(keys.size):
        starts[index] = position
        key, length = _word_at(text, position)
        while length == _WORD:
            position += _WORD
            word, length = _word_at(text, position)
            key = (key ^ key >> np.uint64(32)) * GOLDEN
            key = (key ^ key >> np.uint64(29)) * GOLDEN + word | np.uint64(1 << 63)
        keys[index] = np.int64(key)
        position += length + 1
    return position


@kernel()
def _find_firsts(
    text: np.ndarray, starts: np.ndarray, keys: np.ndarray, codes: np.ndarray, firsts: np.ndarray
) -> bool:
    """Find where each code first appears. Returns whether equal codes are all equal strings."""
    n_seen = 0
    for index in range(codes.size):
        if codes[index] == n_seen:
            firsts[n_seen] = index
            n_seen += 1
        elif keys[index] < 0:
            first, offset, length = at(starts, at(firsts, codes[index])), 0, _WORD
            while length == _WORD:
                word, length = _word_at(text, starts[index] + offset)
                if word != _word_at(text, first + offset)[0]:
                    return False
                offset += _WORD
    return True


def factorize_texts(strings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each string's int32 code, and the distinct strings. Any other object is a TypeError."""
    batches = [
        "\0".join(strings[start : start + _BATCH].tolist()).encode("utf-8", "surrogatepass")
        for start in range(0, strings.size, _BATCH)
    ]
    text = np.frombuffer(b"\0".join([*batches, bytes(_WORD)]), np.uint8)
    starts, keys = np.empty(strings.size, np.int64), np.empty(strings.size, np.int64)
    if _hash_texts(text, starts, keys) == text.size - _WORD:
        codes, distinct = factorize(keys)
        firsts = np.empty(distinct.size, np.int64)
        if _find_firsts(text, starts, keys, codes, firsts):
            return codes, strings[firsts]
    # A string holds a zero byte of its own, or two share a hash.
    distinct, codes = np.unique(strings, return_inverse=True)
    return codes.astype(np.int32), distinct
