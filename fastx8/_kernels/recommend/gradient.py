"""The textbook's cost and gradient in float64, over observed ratings alone."""

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.ratings.grouping import Rows
from fastx8._kernels.recommend.tables import split_rows
from fastx8._kernels.runtime import (
    claim,
    helper,
    inline,
    kernel,
    new_queue,
    prange,
    static,
    thread_count,
)
from fastx8._kernels.runtime.tiles import row_totals
from fastx8._kernels.runtime.vectors import (
    at,
    convert,
    fma,
    load,
    prefetch,
    products,
    splat,
    store,
    total,
)

_BATCH = 128
# Factors beyond this many outgrow the nearer caches; for fewer, a prefetch only costs time.
_CACHED_VALUES = 2**17
_AHEAD = 32


@inline
def _fetch_ahead(table: np.ndarray, rows: np.ndarray, first: int, k: int) -> None:
    for n in range(4):
        place = at(rows, min(first + _AHEAD + n, rows.size - 1)) * k
        for line in range(0, k + 7, 8):
            prefetch(table, place + min(line, k - 1))


@inline
def _four_rows(table: np.ndarray, rows: np.ndarray, first: int, k: int) -> tuple:
    return (
        load(table, at(rows, first) * k, k),
        load(table, at(rows, first + 1) * k, k),
        load(table, at(rows, first + 2) * k, k),
        load(table, at(rows, first + 3) * k, k),
    )


@inline
def _rows_gradient(
    first: int,
    last: int,
    offsets: np.ndarray,
    partners: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    weights: tuple[float, float, float],
    errors: np.ndarray,
    out: np.ndarray,
    k: int,
) -> float:
    """Write `keep` times the factors plus `step` times their gradient; return the rows' cost."""
    reg, keep, step = weights
    squares, squared_errors, squared_factors = splat(0.0, 4), 0.0, 0.0
    for row in range(first, last):
        x = load(own, row * k, k)
        start, stop = offsets[row], offsets[row + 1]
        # Four errors at a time, then their use: each loop's steps are independent and overlap.
        even, odd = x * reg, splat(0.0, k)
        while stop - start >= 4:
            count = min(stop - start, _BATCH) & ~3
            n = 0
            while n < count:
                if other.size > _CACHED_VALUES:
                    _fetch_ahead(other, partners, start + n, k)
                a, b, c, d = _four_rows(other, partners, start + n, k)
                four = row_totals(
                    (products(x, a, 4), products(x, b, 4), products(x, c, 4), products(x, d, 4))
                )
                four -= convert(load(values, start + n, 4), np.float64)
                squares = fma(four, four, squares)
                store(errors, n, four)
                n += 4
            n = 0
            while n < count:
                a, b, c, d = _four_rows(other, partners, start + n, k)
                even, odd = fma(a, at(errors, n), even), fma(b, at(errors, n + 1), odd)
                even, odd = fma(c, at(errors, n + 2), even), fma(d, at(errors, n + 3), odd)
                n += 4
            start += count
        for entry in range(start, stop):
            a = load(other, at(partners, entry) * k, k)
            error = total(products(x, a, 4)) - at(values, entry)
            even, squared_errors = fma(a, error, even), squared_errors + error * error
        squared_factors += total(products(x, x, 4))
        store(out, row * k, fma(even + odd, step, x * keep))
    # Both sides see every error, so each claims half.
    return (total(squares) + squared_errors) / 4 + reg * squared_factors / 2


@helper
def _gradient_tasks(
    queue: np.ndarray,
    tasks: np.ndarray,
    offsets: tuple,
    partners: tuple,
    values: tuple,
    factors: tuple,
    weights: tuple[float, float, float],
    outs: tuple,
    costs: np.ndarray,
    k: int,
) -> None:
    errors = np.empty(_BATCH)
    for task in claim(queue, len(tasks)):
        side, first, last = tasks[task, 0], tasks[task, 1], tasks[task, 2]
        own, other = factors[side], factors[1 - side]
        costs[task] = _rows_gradient(
            first,
            last,
            offsets[side],
            partners[side],
            values[side],
            own,
            other,
            weights,
            errors,
            outs[side],
            k,
        )


@kernel(lambda n_workers, *_: 10**6 * (n_workers - 1))
def _gradient(
    n_workers: int,
    queue: np.ndarray,
    tasks: np.ndarray,
    offsets: tuple,
    partners: tuple,
    values: tuple,
    factors: tuple,
    weights: tuple[float, float, float],
    outs: tuple,
    costs: np.ndarray,
    k: int,
) -> None:
    for _ in prange(n_workers):
        _gradient_tasks(queue, tasks, offsets, partners, values, factors, weights, outs, costs, k)


class Objective:
    """The cost on one set of ratings, with its work split once."""

    def __init__(self, by_item: Rows, by_user: Rows) -> None:
        self._rows = tuple(zip(by_item, by_user, strict=True))
        ranges = [split_rows(rows.offsets, 24, 400) for rows in (by_item, by_user)]
        self._tasks = np.concatenate(
            [np.insert(r, 0, side, axis=1) for side, r in enumerate(ranges)]
        )

    def evaluate(
        self, items: np.ndarray, users: np.ndarray, reg: float, learning_rate: float | None = None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The cost here, and both gradients or, given a rate, both sets of factors a step on."""
        weights = (reg, 0.0, 1.0) if learning_rate is None else (reg, 1.0, -learning_rate)
        outs, costs = (np.empty(items.shape), np.empty(users.shape)), np.empty(len(self._tasks))
        plan = min(thread_count(), costs.size - 1), new_queue(), self._tasks
        factors = read_only(items), read_only(users)
        _gradient(*plan, *self._rows, factors, weights, outs, costs, static(items.shape[1]))
        return sum(costs.tolist()), *outs
