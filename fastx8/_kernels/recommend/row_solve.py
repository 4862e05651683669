"""The row solve: each row's factors and bias, given the other side's table.

With G and g the row's normal equations, P = diag(precision) times the row's prior weight, and w its
own weight, the row's posterior is normal with precision A = wG + P + shared and mean
A⁻¹(wg + P · prior mean). ALS and fold-in take that mean; Gibbs sampling takes a draw as well.
"""

from typing import NamedTuple

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.recommend.cholesky import SPARE_ROWS, back_substitute, factorise
from fastx8._kernels.recommend.gram import staged_ratings, sum_gram
from fastx8._kernels.recommend.noise import lane_numbers, normals, scramble
from fastx8._kernels.recommend.tables import split_rows, table_width
from fastx8._kernels.runtime import claim, helper, inline, kernel, new_queue, prange, thread_count
from fastx8._kernels.runtime.tiles import add_outer, load_tile, repeat, store_tile, transpose
from fastx8._kernels.runtime.vectors import LANES32, at, lane, load, load_first, splat, store


class RowPrior(NamedTuple):
    """All float32. With W the table's width: (n, W), (W,), (n,), (n,) and (W, W).

    `means` and `shared` may have no rows, for zeros.
    """

    means: np.ndarray
    precision: np.ndarray
    prior_weights: np.ndarray
    rating_weights: np.ndarray
    shared: np.ndarray


@helper
def _scratch(size: int) -> np.ndarray:
    spare = np.zeros(size + 16, np.float32)
    start = (16 - np.int64(spare.ctypes.data) // 4 % 16) % 16
    return spare[start : start + size]


@inline
def _to_lanes(table: np.ndarray, first: int, count: int, rows: np.ndarray, out: np.ndarray) -> None:
    """Copy `count` rows of a table, one into each lane."""
    width = table.shape[1]
    like = repeat(splat(np.float32(0), LANES32), LANES32)
    for place in range(0, count * width, LANES32):
        store(rows, place, load(table, first * width + place, LANES32))
    for column in range(0, width, LANES32):
        store_tile(out, column * LANES32, LANES32, transpose(load_tile(rows, column, width, like)))


@inline
def _from_lanes(
    lanes: np.ndarray, rows: np.ndarray, table: np.ndarray, first: int, count: int
) -> None:
    width = table.shape[1]
    like = repeat(splat(np.float32(0), LANES32), LANES32)
    for column in range(0, width, LANES32):
        tile = transpose(load_tile(lanes, column * LANES32, LANES32, like))
        store_tile(rows, column, width, tile)
    for place in range(0, count * width, LANES32):
        store(table, first * width + place, load(rows, place, LANES32))


@inline
def _interleave(
    grams: np.ndarray, weights: np.ndarray, shared: np.ndarray, k: int, systems: np.ndarray
) -> None:
    """Put each row's weighted Gram matrix, plus the shared matrix, in its own lane."""
    width = shared.shape[1]
    one = splat(np.float32(1), LANES32)
    like = repeat(one, LANES32)
    for i in range(k + 2):
        for column in range(0, i + 1, LANES32):
            place = i * width + column
            tile = transpose(load_tile(grams, place, grams.size // LANES32, like))
            for j in range(LANES32):
                store(systems, (place + j) * LANES32, tile[j] * weights)
            if shared.size:
                tile = load_tile(systems, place * LANES32, LANES32, like)
                store_tile(
                    systems, place * LANES32, LANES32, add_outer(tile, shared, place, 1, one)
                )


@helper
def _solve_tasks(
    queue: np.ndarray,
    tasks: np.ndarray,
    offsets: np.ndarray,
    partners: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
    k: int,
    prior_means: np.ndarray,
    precision: np.ndarray,
    prior_weights: np.ndarray,
    rating_weights: np.ndarray,
    shared: np.ndarray,
    seed: int,
    means: np.ndarray,
    draws: np.ndarray,
    errors: np.ndarray,
) -> None:
    width, size = table.shape[1], k + 1
    # The extra register keeps the rows' matrices out of one another's cache sets.
    gram_stride = width * width + LANES32
    grams = _scratch(LANES32 * gram_stride)
    systems = _scratch((k + 2 + SPARE_ROWS) * width * LANES32)
    staged = _scratch(min(staged_ratings(width), partners.size + 1) * width)
    small = _scratch(5 * width * LANES32).reshape(5, width * LANES32)
    rows, centre, pivots, mean, draw = small[0], small[1], small[2], small[3], small[4]
    targets = size * width * LANES32

    for task in claim(queue, len(tasks)):
        for first in range(tasks[task, 0], tasks[task, 1], LANES32):
            count = min(LANES32, tasks[task, 1] - first)
            for n in range(count):
                start, stop = offsets[first + n], offsets[first + n + 1]
                sum_gram(partners, values, start, stop, table, k, staged, grams, n * gram_stride)
            weights = load_first(rating_weights, first, count, LANES32)
            _interleave(grams, weights, shared, k, systems)
            # The weighted squared error of a solution x follows from the factorisation:
            # wΣt² + |z|² - |y|² + xᵀP(2μ - x), where y = L⁻¹b and Lᵀx = y + z.
            error = load(systems, targets + size * LANES32, LANES32)

            if prior_means.size:
                _to_lanes(prior_means, first, count, rows, centre)
            strength = load_first(prior_weights, first, count, LANES32)
            for j in range(size):
                pull = strength * at(precision, j)
                diagonal, target = (j * width + j) * LANES32, targets + j * LANES32
                store(systems, diagonal, load(systems, diagonal, LANES32) + pull)
                pull *= load(centre, j * LANES32, LANES32)
                store(systems, target, load(systems, target, LANES32) + pull)
            factorise(systems, width, size, pivots)

            keys = scramble(lane_numbers(LANES32) + (seed + first))
            for j in range(size):
                y = load(systems, targets + j * LANES32, LANES32)
                z = normals(keys, j) if draws.size else splat(np.float32(0), LANES32)
                error += z * z - y * y
                store(mean, j * LANES32, y)
                store(draw, j * LANES32, y + z)
            back_substitute(systems, width, size, pivots, mean, draw)
            for j in range(size):
                x, prior_mean = load(draw, j * LANES32, LANES32), load(centre, j * LANES32, LANES32)
                error += strength * at(precision, j) * x * (2 * prior_mean - x)

            error /= weights
            for n in range(count):
                errors[first + n] = max(lane(error, n), np.float32(0))
            store(mean, size * LANES32, splat(np.float32(1), LANES32))
            _from_lanes(mean, rows, means, first, count)
            if draws.size:
                _from_lanes(draw, rows, draws, first, count)


@kernel(lambda n_workers, queue, tasks, *_: 10**6 * (len(tasks) - 1))
def _solve(
    n_workers: int,
    queue: np.ndarray,
    tasks: np.ndarray,
    offsets: np.ndarray,
    partners: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
    k: int,
    prior_means: np.ndarray,
    precision: np.ndarray,
    prior_weights: np.ndarray,
    rating_weights: np.ndarray,
    shared: np.ndarray,
    seed: int,
    means: np.ndarray,
    draws: np.ndarray,
    errors: np.ndarray,
) -> None:
    for _ in prange(n_workers):
        _solve_tasks(
            queue,
            tasks,
            offsets,
            partners,
            values,
            table,
            k,
            prior_means,
            precision,
            prior_weights,
            rating_weights,
            shared,
            seed,
            means,
            draws,
            errors,
        )


def plan_tasks(rows: SparseRows, n_factors: int) -> np.ndarray:
    width = table_width(n_factors)
    return split_rows(rows.offsets, width**2 // 16, width**3 // 32)


NO_DRAWS = np.empty((0, 0), np.float32)


def solve_rows(
    rows: SparseRows,
    tasks: np.ndarray,
    table: np.ndarray,
    n_factors: int,
    prior: RowPrior,
    means: np.ndarray,
    draws: np.ndarray = NO_DRAWS,
    seed: int = 0,
) -> np.ndarray:
    """Write each row's posterior mean to `means`, and a draw to `draws` if given.

    Row r draws from the stream `seed + r`. Returns each row's sum of squared errors, weighted by
    its partners, at the draw or else the mean; a shared matrix counts as part of that sum.
    """
    errors = np.empty(len(means), np.float32)
    n_workers = min(thread_count(), len(tasks))
    _solve(
        n_workers, new_queue(), tasks, *rows, table, n_factors, *prior, seed, means, draws, errors
    )
    return errors
