"""A hash table from integer ids to their positions.

The table is an array of positions into the distinct ids, -1 where empty, with linear probing.
"""

import numpy as np

from fastx8._kernels.runtime import helper, inline, kernel, prange
from fastx8._kernels.runtime.vectors import at

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = 16_384


@inline
def _slot(table: np.ndarray, distinct: np.ndarray, key: int) -> int:
    """Where `key` is, or would go."""
    # The product's top bits spread a run of consecutive ids almost without collisions.
    mixed = (np.uint64(key) * _GOLDEN) >> np.uint64(32)
    slot = int(np.int64((mixed * np.uint64(table.size)) >> np.uint64(32)))
    while at(table, slot) >= 0 and at(distinct, at(table, slot)) != key:
        slot = (slot + 1) & (table.size - 1)
    return slot


@kernel()
def fill_table(table: np.ndarray, distinct: np.ndarray) -> None:
    for position in range(distinct.size):
        table[_slot(table, distinct, distinct[position])] = position


def build_table(distinct: np.ndarray, capacity: int) -> np.ndarray:
    """A table of the int64 `distinct`, at most half full with `capacity` ids."""
    table = np.full(2 << max(capacity - 1, 1).bit_length(), -1, np.int32)
    fill_table(table, distinct)
    return table


@kernel()
def _number_until_full(
    keys: np.ndarray, codes: np.ndarray, table: np.ndarray, distinct: np.ndarray, n_distinct: int
) -> tuple[int, int]:
    for position in range(keys.size):
        slot = _slot(table, distinct, keys[position])
        if at(table, slot) < 0:
            if n_distinct == distinct.size:
                return position, n_distinct
            table[slot] = n_distinct
            distinct[n_distinct] = keys[position]
            n_distinct += 1
        codes[position] = at(table, slot)
    return keys.size, n_distinct


def factorize(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number integers in order of first appearance: each one's code, and the distinct ones."""
    codes = np.empty(keys.size, np.int32)
    distinct, done, n_distinct = np.empty(0, np.int64), 0, 0
    while done < keys.size:
        capacity = min(max(4 * n_distinct, 16_384), keys.size)
        table = build_table(distinct, capacity)
        distinct = np.concatenate([distinct, np.empty(capacity - n_distinct, np.int64)])
        advanced, n_distinct = _number_until_full(
            keys[done:], codes[done:], table, distinct, n_distinct
        )
        done += advanced
    return codes, distinct[:n_distinct]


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
