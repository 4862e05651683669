"""Stochastic gradient descent over a grid of rating blocks.

Users and items are each cut into bands. The blocks on one diagonal of the grid share no user and no
item, so threads take them in any order and the result is always the same.
"""

from typing import NamedTuple

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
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
    offsets: np.ndarray,
    partners: np.ndarray,
    ratings: np.ndarray,
    first: int,
    last: int,
    item_bands: np.ndarray,
    starts: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
) -> None:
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
            users[place], items[place], values[place] = (
                user,
                at(partners, entry),
                at(ratings, entry),
            )


@kernel(lambda offsets, partners, *_: partners.size // 20)
def _fill(
    offsets: np.ndarray,
    partners: np.ndarray,
    ratings: np.ndarray,
    user_edges: np.ndarray,
    item_bands: np.ndarray,
    starts: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
) -> None:
    for band in prange(len(starts)):
        first, last = user_edges[band], user_edges[band + 1]
        _fill_band(
            offsets, partners, ratings, first, last, item_bands, starts[band], users, items, values
        )


def build_grid(by_user: SparseRows, item_counts: np.ndarray, n_bands: int) -> Grid:
    """Cut float32 ratings into n_bands × n_bands blocks; each band holds as many ratings."""
    size = by_user.values.size
    user_edges = np.searchsorted(by_user.offsets, np.arange(n_bands + 1) * size // n_bands)
    midpoints = np.cumsum(item_counts) - (item_counts + 1) // 2
    item_bands = np.minimum(midpoints * n_bands // size, n_bands - 1).astype(np.uint8)
    columns = (np.empty(size, dtype) for dtype in (np.int32, np.int32, np.float32))
    grid = Grid(np.zeros((n_bands, n_bands + 1), np.int64), *columns)
    _fill(*by_user, user_edges, item_bands, *grid)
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
    starts: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    user_factors: np.ndarray,
    item_factors: np.ndarray,
    user_extras: np.ndarray,
    item_extras: np.ndarray,
    rate: np.float32,
    errors: np.ndarray,
    width: int,
) -> None:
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


@kernel(lambda queues, shifts, starts, users, *_: users.size * (len(starts) - 1))
def _run_epoch(
    queues: np.ndarray,
    shifts: np.ndarray,
    starts: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    user_factors: np.ndarray,
    item_factors: np.ndarray,
    user_extras: np.ndarray,
    item_extras: np.ndarray,
    rate: np.float32,
    errors: np.ndarray,
    width: int,
) -> None:
    for shift in shifts:
        queue = queues[shift]
        for _ in prange(len(starts)):
            _run_diagonal(
                queue,
                shift,
                starts,
                users,
                items,
                values,
                user_factors,
                item_factors,
                user_extras,
                item_extras,
                rate,
                errors,
                width,
            )


def run_epoch(
    grid: Grid,
    shifts: np.ndarray,
    factors: tuple[np.ndarray, ...],
    extras: tuple[np.ndarray, ...],
    rate: float,
) -> float:
    """Visit the diagonals in the order `shifts`, and return the sum of the squared errors met.

    Both pairs are (users, items). A row of `extras` is the bias, the penalty per rating on the
    factors, that on the bias, and one float of padding.
    """
    queues, errors = np.zeros((shifts.size, 1), np.int64), np.zeros(shifts.size)
    width = static(factors[0].shape[1])
    _run_epoch(queues, shifts, *grid, *factors, *extras, np.float32(rate), errors, width)
    return float(errors.sum())
