"""Stochastic gradient descent over a grid of rating blocks (Gemulla et al. 2011).

Users and items are each cut into bands. The blocks on one diagonal of the grid share no user and no
item, so threads take them in any order and the result is always the same.
"""

from typing import NamedTuple

import numpy as np

from fastx8._kernels.arrays import aligned_zeros
from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.recommend.tables import Embeddings, padded
from fastx8._kernels.runtime import claim, helper, inline, kernel, prange, static
from fastx8._kernels.runtime.vectors import (
    LANES32,
    at,
    fma,
    load,
    prefetch,
    products,
    splat,
    store,
    total,
)

# A block is sorted by user. Walking several parts of it in turn keeps one update from waiting for
# the previous one to the same user, and still reads the users' factors in order.
_STRANDS = 4
_AHEAD = 3
# In standard deviations. One wild rating must not throw its user's factors out of range.
_LARGEST_ERROR = np.float32(4)
_BIAS_PACE = np.float32(0.5)


class Grid(NamedTuple):
    """Block (a, b) is entries `starts[a, b]` to `starts[a, b + 1]` of the three columns."""

    starts: np.ndarray
    users: np.ndarray
    items: np.ndarray
    values: np.ndarray


@helper
def _fill_band(
    by_user: tuple, user_edges: np.ndarray, item_bands: np.ndarray, grid: tuple, user_band: int
) -> None:
    offsets, partners, ratings = by_user
    starts, (users, items, values) = grid[0][user_band], grid[1:]
    first, last = user_edges[user_band], user_edges[user_band + 1]
    for entry in range(offsets[first], offsets[last]):
        starts[at(item_bands, at(partners, entry)) + 1] += 1
    starts[0] = offsets[first]
    cursors = np.empty(starts.size - 1, np.uint64)
    for band in range(cursors.size):
        cursors[band] = starts[band]
        starts[band + 1] += starts[band]
    for user in range(first, last):
        for entry in range(offsets[user], offsets[user + 1]):
            band = at(item_bands, at(partners, entry))
            place = cursors[band]
            cursors[band] += np.uint64(1)
            users[place], items[place] = user, at(partners, entry)
            values[place] = at(ratings, entry)


@kernel(lambda by_user, *_: by_user[1].size // 20)
def _fill(by_user: tuple, user_edges: np.ndarray, item_bands: np.ndarray, grid: tuple) -> None:
    for band in prange(user_edges.size - 1):
        _fill_band(by_user, user_edges, item_bands, grid, band)


def build_grid(by_user: SparseRows, item_counts: np.ndarray, n_bands: int) -> Grid:
    """Cut float32 ratings into n_bands × n_bands blocks; each band holds as many ratings."""
    size = by_user.values.size
    user_edges = np.searchsorted(by_user.offsets, np.arange(n_bands + 1) * size // n_bands)
    midpoints = np.cumsum(item_counts) - (item_counts + 1) // 2
    item_bands = np.minimum(midpoints * n_bands // size, n_bands - 1).astype(np.uint8)
    columns = (np.empty(size, dtype) for dtype in (np.int32, np.int32, np.float32))
    grid = Grid(np.zeros((n_bands, n_bands + 1), np.int64), *columns)
    _fill(by_user[:], user_edges, item_bands, grid[:])
    return grid


@inline
def _move_bias(extras: np.ndarray, row: int, push: np.float32, rate: np.float32) -> np.float32:
    """Step a row's bias, and return the share of its factors that their penalty leaves."""
    bias = at(extras, 4 * row)
    step = push - rate * at(extras, 4 * row + 2) * bias
    store(extras, 4 * row, splat(bias + _BIAS_PACE * step, 1))
    return np.float32(1) - rate * at(extras, 4 * row + 1)


@helper
def _run_diagonal(
    queue: np.ndarray,
    shift: int,
    grid: tuple,
    tables: tuple,
    rate: np.float32,
    errors: np.ndarray,
    width: int,
) -> None:
    starts, users, items, values = grid
    user_factors, item_factors, user_extras, item_extras = tables
    n_bands, misses = len(starts), np.empty(_STRANDS, np.float32)
    for band in claim(queue, n_bands):
        item_band = (band + shift) % n_bands
        start, stop = starts[band, item_band], starts[band, item_band + 1]
        strand = (stop - start + _STRANDS - 1) // _STRANDS
        squared = 0.0
        for first in range(start, start + strand):
            # All the strands' errors come before any update, so that their latencies overlap.
            for n in range(_STRANDS):
                entry = min(first + n * strand, stop - 1)
                user, item = at(users, entry), at(items, entry)
                upcoming = min(entry + _AHEAD, stop - 1)
                for line in range(0, width, 16):
                    prefetch(user_factors, at(users, upcoming) * width + line)
                    prefetch(item_factors, at(items, upcoming) * width + line)
                u = load(user_factors, user * width, width)
                guess = total(products(u, load(item_factors, item * width, width), LANES32))
                biases = at(user_extras, 4 * user) + at(item_extras, 4 * item)
                misses[n] = at(values, entry) - biases - guess
            for n in range(_STRANDS):
                entry = first + n * strand
                if entry >= stop:
                    break
                user, item = at(users, entry), at(items, entry)
                squared += misses[n] * misses[n]
                push = rate * min(max(misses[n], -_LARGEST_ERROR), _LARGEST_ERROR)
                user_keep = _move_bias(user_extras, user, push, rate)
                item_keep = _move_bias(item_extras, item, push, rate)
                for column in range(0, width, LANES32):
                    u = load(user_factors, user * width + column, LANES32)
                    v = load(item_factors, item * width + column, LANES32)
                    store(user_factors, user * width + column, fma(v, push, u * user_keep))
                    store(item_factors, item * width + column, fma(u, push, v * item_keep))
        errors[band] += squared


@kernel(lambda queues, shifts, grid, *_: grid[1].size * (shifts.size - 1))
def _run_epoch(
    queues: np.ndarray,
    shifts: np.ndarray,
    grid: tuple,
    tables: tuple,
    rate: np.float32,
    errors: np.ndarray,
    width: int,
) -> None:
    for shift in shifts:
        queue = queues[shift]
        for _ in prange(shifts.size):
            _run_diagonal(queue, shift, grid, tables, rate, errors, width)


class SgdTable:
    """The users or the items during descent, with their penalties for each rating."""

    def __init__(
        self, factors: np.ndarray, factor_penalties: np.ndarray, bias_penalties: np.ndarray
    ) -> None:
        n_rows, self.n_factors = factors.shape
        self.factors = aligned_zeros(n_rows, padded(self.n_factors))
        self.factors[:, : self.n_factors] = factors
        # The bias, the two penalties and one float of padding share a cache line.
        self.extras = aligned_zeros(n_rows, 4)
        self.extras[:, 1], self.extras[:, 2] = factor_penalties, bias_penalties

    def embeddings(self) -> Embeddings:
        """A copy, with one more row of zeros."""
        rows = Embeddings.zeros(len(self.factors) + 1, self.n_factors)
        rows.factors[:-1], rows.biases[:-1] = self.factors[:, : self.n_factors], self.extras[:, 0]
        return rows


def run_epoch(
    grid: Grid, shifts: np.ndarray, users: SgdTable, items: SgdTable, rate: float
) -> float:
    """Visit the diagonals in the order `shifts`, and return the sum of the squared errors met."""
    queues, errors = np.zeros((shifts.size, 1), np.int64), np.zeros(shifts.size)
    tables = users.factors, items.factors, users.extras, items.extras
    width = static(users.factors.shape[1])
    _run_epoch(queues, shifts, grid[:], tables, np.float32(rate), errors, width)
    return float(errors.sum())
