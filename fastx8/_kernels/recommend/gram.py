"""One row's normal equations, summed over its ratings in register tiles.

Each rating gives the vector (partner's k factors, 1, rating - partner's bias), times the root of
the partner's noise weight. The lower triangle of their Gram matrix holds the equations, the
right-hand side (row k + 1) and the sum of squared targets (its last entry).
"""

import numpy as np

from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.tiles import add_outer, repeat
from fastx8._kernels.runtime.vectors import LANES32, at, fma, load, prefetch, splat, store

_TWO, _THREE = 2 * LANES32, 3 * LANES32
_AHEAD = 12
_STAGED_FLOATS = 4096  # half of a level-1 cache


@inline
def staged_ratings(width: int) -> int:
    """How many ratings' vectors are staged at a time."""
    return max(_STAGED_FLOATS // width, 32)


@inline
def _stage(
    partners: np.ndarray,
    values: np.ndarray,
    start: int,
    count: int,
    table: np.ndarray,
    k: int,
    staged: np.ndarray,
) -> None:
    width = table.shape[1]
    for n in range(count):
        upcoming = at(partners, min(start + n + _AHEAD, partners.size - 1)) * width
        source = at(partners, start + n) * width
        root = at(table, source + k + 1)
        for column in range(0, width, LANES32):
            prefetch(table, upcoming + column)
            store(staged, n * width + column, load(table, source + column, LANES32) * root)
        target = (at(values, start + n) - at(table, source + k)) * root
        store(staged, n * width + k, splat(root, 1))
        store(staged, n * width + k + 1, splat(target, 1))


@inline
def _add_tile(
    staged: np.ndarray,
    end: int,
    width: int,
    row: int,
    column: int,
    rows: int,
    lanes: int,
    keep: np.float32,
    grams: np.ndarray,
    corner: int,
) -> None:
    tile = repeat(splat(np.float32(0), lanes), rows)
    first = 0
    while first < end:
        tile = add_outer(tile, staged, first + row, 1, load(staged, first + column, lanes))
        first += width
    for n in range(rows):
        place = corner + (row + n) * width + column
        store(grams, place, fma(load(grams, place, lanes), keep, tile[n]))


@inline
def sum_gram(
    partners: np.ndarray,
    values: np.ndarray,
    start: int,
    stop: int,
    table: np.ndarray,
    k: int,
    staged: np.ndarray,
    grams: np.ndarray,
    corner: int,
) -> None:
    """Write the Gram matrix of ratings `start` to `stop` at flat position `corner` of `grams`."""
    width = table.shape[1]
    capacity = staged.size // width
    keep = np.float32(0)
    while True:
        count = min(capacity, stop - start)
        _stage(partners, values, start, count, table, k, staged)
        end = count * width
        _add_tile(staged, end, width, 0, 0, LANES32, LANES32, keep, grams, corner)
        for row in range(LANES32, k + 2, 4):
            # Tiles of two or three registers a row keep both FMA units busy.
            column, left = 0, row // LANES32 + 1
            while left:
                if left == 2 or left == 4:
                    _add_tile(staged, end, width, row, column, 4, _TWO, keep, grams, corner)
                    column, left = column + _TWO, left - 2
                else:
                    _add_tile(staged, end, width, row, column, 4, _THREE, keep, grams, corner)
                    column, left = column + _THREE, left - 3
        start, keep = start + count, np.float32(1)
        if start == stop:
            return
