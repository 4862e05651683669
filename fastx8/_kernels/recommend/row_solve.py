"""The row solve: each row's factors and bias, given the other side's.

With G and g the row's normal equations, P its prior precision and w its weight, the row's posterior
is normal with precision A = wG + P and mean A⁻¹(wg + P · prior mean). Least squares takes
that mean; Gibbs sampling takes a draw as well.
"""

from typing import NamedTuple

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.recommend.cholesky import SPARE_ROWS, back_substitute, factorise
from fastx8._kernels.recommend.gram import staged_ratings, sum_gram
from fastx8._kernels.recommend.noise import lane_numbers, normals, scramble
from fastx8._kernels.recommend.tables import Embeddings, copy_floats, pack, scratch
from fastx8._kernels.runtime import claim, helper, inline, kernel, new_queue, prange, thread_count
from fastx8._kernels.runtime.tiles import load_tile, repeat, store_tile, transpose
from fastx8._kernels.runtime.vectors import LANES32, at, lane, load, load_first, splat, store

_LEAST_TASK_WORK = 100_000
_MOST_TASKS = 512
_NO_ROWS = np.zeros((0, 0), np.float32)


class RowPrior(NamedTuple):
    """The priors of n rows with k factors, in float32. None stands for zeros."""

    means: np.ndarray | None  # (n, k + 1)
    precision: np.ndarray  # (k + 1,)
    strengths: np.ndarray  # (n,): each row's multiple of `precision`
    rating_weights: np.ndarray  # (n,): the weight of each row's ratings


@inline
def _to_lanes(
    vectors: np.ndarray, first: int, count: int, rows: np.ndarray, out: np.ndarray
) -> None:
    """Copy `count` vectors, one into each lane."""
    size, width = vectors.shape[1], rows.size // LANES32
    like = repeat(splat(np.float32(0), LANES32), LANES32)
    for n in range(count):
        copy_floats(vectors, (first + n) * size, rows, n * width, size)
    for column in range(0, width, LANES32):
        store_tile(out, column * LANES32, LANES32, transpose(load_tile(rows, column, width, like)))


@inline
def _from_lanes(
    lanes: np.ndarray, rows: np.ndarray, vectors: np.ndarray, first: int, count: int
) -> None:
    size, width = vectors.shape[1], rows.size // LANES32
    like = repeat(splat(np.float32(0), LANES32), LANES32)
    for column in range(0, width, LANES32):
        tile = transpose(load_tile(lanes, column * LANES32, LANES32, like))
        store_tile(rows, column, width, tile)
    for n in range(count):
        copy_floats(rows, n * width, vectors, (first + n) * size, size)


@inline
def _first_row(offsets: np.ndarray, row_cost: int, task: int, n_tasks: int) -> int:
    """Where a task starts, so that all have equal work. A row costs `row_cost` ratings more."""
    low, high = 0, offsets.size - 1
    goal = (offsets[high] + high * row_cost) * task // n_tasks
    while low < high:
        middle = (low + high) // 2
        if offsets[middle] + middle * row_cost < goal:
            low = middle + 1
        else:
            high = middle
    return min(-(-low // LANES32) * LANES32, offsets.size - 1)


@inline
def _interleave(
    grams: np.ndarray, weights: np.ndarray, width: int, k: int, systems: np.ndarray
) -> None:
    """Put each row's weighted Gram matrix in its own lane."""
    like = repeat(splat(np.float32(0), LANES32), LANES32)
    for i in range(k + 2):
        for column in range(0, i + 1, LANES32):
            place = i * width + column
            tile = transpose(load_tile(grams, place, grams.size // LANES32, like))
            for j in range(LANES32):
                store(systems, (place + j) * LANES32, tile[j] * weights)


@helper
def _solve_tasks(
    queue: np.ndarray,
    n_tasks: int,
    ratings: tuple,
    table: np.ndarray,
    prior: tuple,
    seed: int,
    results: tuple,
) -> None:
    offsets, partners, values = ratings
    prior_means, precision, strengths, rating_weights = prior
    means, draws, errors = results
    width, size, k = table.shape[1], precision.size, precision.size - 1
    # The extra register keeps the rows' matrices out of one another's cache sets.
    gram_stride = width * width + LANES32
    grams = scratch(LANES32 * gram_stride)
    systems = scratch((k + 2 + SPARE_ROWS) * width * LANES32)
    staged = scratch(min(staged_ratings(width), partners.size + 1) * width)
    small = scratch(5 * width * LANES32).reshape(5, width * LANES32)
    rows, centre, pivots, mean, draw = small[0], small[1], small[2], small[3], small[4]
    targets = size * width * LANES32

    for task in claim(queue, n_tasks):
        last = _first_row(offsets, width // 2, task + 1, n_tasks)
        for first in range(_first_row(offsets, width // 2, task, n_tasks), last, LANES32):
            count = min(LANES32, last - first)
            for n in range(count):
                start, stop = offsets[first + n], offsets[first + n + 1]
                sum_gram(partners, values, start, stop, table, k, staged, grams, n * gram_stride)
            weights = load_first(rating_weights, first, count, LANES32)
            _interleave(grams, weights, width, k, systems)
            # The weighted squared error of a solution x follows from the factorisation:
            # wΣt² + |z|² - |y|² + xᵀP(2μ - x), where y = L⁻¹b and Lᵀx = y + z.
            error = load(systems, targets + size * LANES32, LANES32)

            if prior_means.size:
                _to_lanes(prior_means, first, count, rows, centre)
            strength = load_first(strengths, first, count, LANES32)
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
            _from_lanes(mean, rows, means, first, count)
            if draws.size:
                _from_lanes(draw, rows, draws, first, count)


@kernel(lambda n_workers, *_: 10**6 * (n_workers - 1))
def _solve(
    n_workers: int,
    queue: np.ndarray,
    n_tasks: int,
    ratings: tuple,
    table: np.ndarray,
    prior: tuple,
    seed: int,
    results: tuple,
) -> None:
    for _ in prange(n_workers):
        _solve_tasks(queue, n_tasks, ratings, table, prior, seed, results)


def solve_rows(
    rows: SparseRows,
    partners: Embeddings,
    prior: RowPrior,
    means: np.ndarray,
    draws: np.ndarray | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Write each row's posterior mean to `means`, and a draw to `draws` if given.

    Row r draws from the stream `seed + r`. Returns each row's sum of squared errors, weighted by
    its partners, at the draw or else the mean.
    """
    table, prior_means = pack(partners), _NO_ROWS if prior.means is None else prior.means
    width, arrays = table.shape[1], tuple(map(read_only, (prior_means, *prior[1:])))
    errors = np.empty(len(means), np.float32)
    results = means, _NO_ROWS if draws is None else draws, errors
    work = (rows.values.size + len(means) * width // 2) * width**2 // 16
    n_tasks = max(min(work // _LEAST_TASK_WORK, _MOST_TASKS, len(means)), 1)
    n_workers = min(thread_count(), n_tasks)
    _solve(n_workers, new_queue(), n_tasks, rows[:], table, arrays, seed, results)
    return errors
