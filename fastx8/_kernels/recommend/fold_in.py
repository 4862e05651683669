"""The row solve for one row alone, vectorised along the matrix instead of across rows."""

from typing import Any

import numpy as np

from fastx8._kernels.recommend.cholesky import LEAST_PIVOT
from fastx8._kernels.recommend.gram import staged_ratings, sum_gram
from fastx8._kernels.runtime import inline, kernel
from fastx8._kernels.runtime.vectors import LANES32, at, fma, less_product, load, splat, store


@inline
def _less_row(sums: Any, upper: np.ndarray, row: int, j: int, column: int) -> Any:
    start = row * upper.shape[1]
    return less_product(sums, load(upper, start + column, LANES32), at(upper, start + j))


@inline
def _solve_one(upper: np.ndarray, size: int, solution: np.ndarray) -> None:
    """Solve the system in the upper triangle, whose right-hand side is column `size`."""
    width = upper.shape[1]
    for j in range(size):
        least = upper[j, j] * np.float32(LEAST_PIVOT) + np.float32(1e-30)
        columns = range(j - j % LANES32, width, LANES32)
        for column in columns:
            # Two sums, so that each step need not wait for the one before.
            even, odd = load(upper, j * width + column, LANES32), splat(np.float32(0), LANES32)
            for p in range(0, j - 1, 2):
                even = _less_row(even, upper, p, j, column)
                odd = _less_row(odd, upper, p + 1, j, column)
            if j % 2:
                even = _less_row(even, upper, j - 1, j, column)
            store(upper, j * width + column, even + odd)
        solution[j] = scale = np.float32(1) / np.sqrt(max(upper[j, j], least))
        for column in columns:
            store(upper, j * width + column, load(upper, j * width + column, LANES32) * scale)
    for j in range(size - 1, -1, -1):
        rest = at(upper, j * width + size)
        for i in range(j + 1, size):
            rest -= at(upper, j * width + i) * at(solution, i)
        solution[j] *= rest


@kernel()
def fold_in(
    partners: np.ndarray,
    values: np.ndarray,
    partner_table: np.ndarray,
    k: int,
    weight: float,
    centre: np.ndarray,
    precision: np.ndarray,
    growth: float,
    link: np.ndarray,
    shared: np.ndarray,
    solution: np.ndarray,
) -> None:
    """Write the posterior mean of a row with these ratings, under a side's prior, to `solution`."""
    width, count = partner_table.shape[1], partners.size
    staged = np.empty(min(staged_ratings(width), count + 1) * width, np.float32)
    gram, upper = np.zeros((width, width), np.float32), np.zeros((k + 1, width), np.float32)
    sum_gram(partners, values, 0, count, partner_table, k, staged, gram, 0)
    for j in range(width):
        solution[j] = centre[j]
    if link.size:
        for partner in partners:
            for j in range(0, width, LANES32):
                pull = load(link, partner * width + j, LANES32)
                store(solution, j, fma(pull, 1 / np.sqrt(count), load(solution, j, LANES32)))
    for i in range(k + 2):
        for j in range(min(i, k) + 1):
            upper[j, i] = np.float32(weight) * at(gram, i * width + j)
            if shared.size:
                upper[j, i] += at(shared, i * width + j)
    for j in range(k + 1):
        strength = precision[j] * (1 + growth * count)
        upper[j, j] += strength
        upper[j, k + 1] += strength * solution[j]
    _solve_one(upper, k + 1, solution)
