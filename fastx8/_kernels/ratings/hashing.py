"""A hash table from integer ids to their positions.

The table is an array of positions into the distinct ids, -1 where empty, with linear probing.
"""

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.runtime import helper, inline, kernel, prange
from fastx8._kernels.runtime.vectors import at

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = _FIRST_CAPACITY = 16_384


@inline
def _slot(table: np.ndarray, distinct: np.ndarray, key: int) -> int:
    """Where `key` is, or would go."""
    # The product's top bits spread a run of consecutive ids almost without collisions.
    mixed = (np.uint64(key) * GOLDEN) >> np.uint64(32)
    slot = int(np.int64((mixed * np.uint64(table.size)) >> np.uint64(32)))
    while at(table, slot) >= 0 and at(distinct, at(table, slot)) != key:
        slot = (slot + 1) & (table.size - 1)
    return slot


@kernel()
def build_table(distinct: np.ndarray, capacity: int) -> np.ndarray:
    """A table of the int64 `distinct`, at most half full with `capacity` ids."""
    size = 4
    while size < 2 * capacity:
        size *= 2
    table = np.empty(size, np.int32)
    for slot in range(size):
        table[slot] = -1
    for position in range(distinct.size):
        table[_slot(table, distinct, distinct[position])] = position
    return table


@kernel()
def _number_until_full(
    keys: np.ndarray, done: int, codes: np.ndarray, distinct: np.ndarray, n_distinct: int
) -> tuple[int, int]:
    table = build_table(distinct[:n_distinct], distinct.size)
    for position in range(done, keys.size):
        slot = _slot(table, distinct, at(keys, position))
        if at(table, slot) < 0:
            if n_distinct == distinct.size:
                return position, n_distinct
            table[slot] = n_distinct
            distinct[n_distinct] = keys[position]
            n_distinct += 1
        codes[np.uint64(position)] = at(table, slot)
    return keys.size, n_distinct


def factorize(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number integers in order of first appearance: each one's code, and the distinct ones."""
    keys, codes = read_only(keys), np.empty(keys.size, np.int32)
    distinct, done, n_distinct = np.empty(min(keys.size, _FIRST_CAPACITY), np.int64), 0, 0
    while True:
        done, n_distinct = _number_until_full(keys, done, codes, distinct, n_distinct)
        if done == keys.size:
            return codes, distinct[:n_distinct]
        distinct = np.pad(distinct, (0, min(3 * n_distinct, keys.size - done)))


@helper
def _look_up_block(
    table: np.ndarray, distinct: np.ndarray, keys: np.ndarray, codes: np.ndarray
) -> None:
    for position in range(keys.size):
        codes[position] = at(table, _slot(table, distinct, keys[position]))


@kernel(lambda table, distinct, keys, codes: 5 * keys.size)
def look_up(table: np.ndarray, distinct: np.ndarray, keys: np.ndarray, codes: np.ndarray) -> None:
    """Write each key's position among `distinct` to `codes`, or -1."""
    for block in prange(-(-keys.size // _BLOCK)):
        start, stop = block * _BLOCK, (block + 1) * _BLOCK
        _look_up_block(table, distinct, keys[start:stop], codes[start:stop])
