"""Cholesky solves of as many systems as a register has lanes, one system in each lane.

Entry (i, j) of all the systems is the vector at flat position (i * width + j) * LANES32. A single
small system leaves most of a register idle and waits on every pivot; side by side they do not.
"""

from typing import Any

import numpy as np

from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.tiles import load_tile, repeat, store_tile
from fastx8._kernels.runtime.vectors import LANES32, less_product, load, splat, sqrt, store, where

# Rows are factorised four at a time, so the storage needs this many beyond the last.
SPARE_ROWS = 4
# A pivot below this share of its diagonal entry is float32 rounding.
LEAST_PIVOT = 1e-5


@inline
def _less(tile: Any, others: Any, factor: Any) -> Any:
    return (
        less_product(tile[0], others[0], factor),
        less_product(tile[1], others[1], factor),
        less_product(tile[2], others[2], factor),
        less_product(tile[3], others[3], factor),
    )


@inline
def _times(tile: Any, factor: Any) -> Any:
    return tile[0] * factor, tile[1] * factor, tile[2] * factor, tile[3] * factor


@inline
def _inverse_root(pivot: Any, diagonal: Any) -> Any:
    least = diagonal * LEAST_PIVOT + 1e-30
    return 1 / sqrt(where(pivot < least, least, pivot))


@inline
def factorise(systems: np.ndarray, width: int, size: int, inverse_pivots: np.ndarray) -> None:
    """Overwrite the lower triangle with L. Row `size`, the right-hand side b, becomes L⁻¹b."""
    stride = width * LANES32
    zero = splat(np.float32(0), LANES32)
    like = repeat(zero, 4)
    for j in range(0, size, 2):
        first_scale = second_scale = coupling = zero
        for i in range(j, size + 1, 4):
            corner = i * stride + j * LANES32
            first = load_tile(systems, corner, stride, like)
            second = load_tile(systems, corner + LANES32, stride, like)
            for p in range(j):
                done = load_tile(systems, i * stride + p * LANES32, stride, like)
                first = _less(first, done, load(systems, j * stride + p * LANES32, LANES32))
                second = _less(second, done, load(systems, (j + 1) * stride + p * LANES32, LANES32))
            if i == j:
                first_scale = _inverse_root(first[0], load(systems, corner, LANES32))
                coupling = first[1] * first_scale
                diagonal = load(systems, corner + stride + LANES32, LANES32)
                second_scale = _inverse_root(second[1] - coupling * coupling, diagonal)
                store(inverse_pivots, j * LANES32, first_scale)
                store(inverse_pivots, (j + 1) * LANES32, second_scale)
            first = _times(first, first_scale)
            second = _times(_less(second, first, coupling), second_scale)
            store_tile(systems, corner, stride, first)
            store_tile(systems, corner + LANES32, stride, second)


@inline
def back_substitute(
    systems: np.ndarray,
    width: int,
    size: int,
    inverse_pivots: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> None:
    """Overwrite two vectors y with L⁻ᵀy."""
    for i in range(size - 1, -1, -1):
        scale = load(inverse_pivots, i * LANES32, LANES32)
        a = load(first, i * LANES32, LANES32) * scale
        b = load(second, i * LANES32, LANES32) * scale
        store(first, i * LANES32, a)
        store(second, i * LANES32, b)
        for p in range(i):
            entry = load(systems, (i * width + p) * LANES32, LANES32)
            store(first, p * LANES32, less_product(load(first, p * LANES32, LANES32), entry, a))
            store(second, p * LANES32, less_product(load(second, p * LANES32, LANES32), entry, b))
