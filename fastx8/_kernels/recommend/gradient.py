"""The textbook's cost and gradient in float64, over observed ratings alone.

Where one side's factors outgrow the cache, they are cut into panels, and the other side's gradient
is summed one panel at a time.
"""

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.ratings.grouping import SparseRows, group, offsets_from, transpose
from fastx8._kernels.runtime import claim, helper, inline, kernel, prange, static, thread_count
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
_LEAST_PANEL = 2048
# A visit to a row has a fixed cost, so on average it must find this many ratings in the panel.
_LEAST_RUN = 128
# A row costs as much as this many ratings, and a task is worth starting for this many.
_ROW_COST, _LEAST_TASK = 16, 4000
_MOST_TASKS = 512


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
    base: np.ndarray,
    far: bool,
    errors: np.ndarray,
    out: np.ndarray,
    k: int,
) -> float:
    """Write `keep` times `base` plus `step` times the gradient; return the rows' cost."""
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
                if far:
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
        store(out, row * k, fma(even + odd, step, load(base, row * k, k) * keep))
    # Each error is met from both sides, so each side adds half of its cost.
    return (total(squares) + squared_errors) / 4 + reg * squared_factors / 2


@helper
def _panel_tasks(
    queue: np.ndarray,
    panel: int,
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
        own, other, out = factors[side], factors[1 - side], outs[side]
        n_panels = (offsets[side].size - 1) // len(own)
        if panel < n_panels:
            costs[task] += _rows_gradient(
                first,
                last,
                offsets[side][panel * len(own) :],
                partners[side],
                values[side],
                own,
                other,
                (0.0, 1.0, weights[2]) if panel else weights,
                out if panel else own,
                other.size > _CACHED_VALUES * n_panels,
                errors,
                out,
                k,
            )


@kernel(lambda n_workers, *_: 10**6 * (n_workers - 1))
def _gradient(
    n_workers: int,
    queues: np.ndarray,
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
    for panel in range(len(queues)):
        queue = queues[panel]
        for _ in prange(n_workers):
            _panel_tasks(
                queue, panel, tasks, offsets, partners, values, factors, weights, outs, costs, k
            )


def _in_panels(rows: SparseRows, n_partners: int) -> SparseRows:
    """Row `panel * n_rows + r` holds row r's ratings with the partners in that panel."""
    n_rows = rows.offsets.size - 1
    n_panels = min(n_partners // _LEAST_PANEL, rows.values.size // (_LEAST_RUN * n_rows))
    if n_panels < 2:
        return rows
    keys = rows.partners // -(-n_partners // n_panels) * n_rows + rows.owners()
    return group(keys, np.arange(n_panels * n_rows), rows.partners, rows.values)


def _split_rows(counts: np.ndarray) -> np.ndarray:
    """(n_tasks, 2): ranges of rows of about equal work, the heaviest first.

    They depend on the data alone, so sums taken task by task are the same on any thread count.
    """
    work = offsets_from(counts + _ROW_COST)
    n_tasks = min(max(work[-1] // _LEAST_TASK, 1), _MOST_TASKS)
    cuts = np.unique(work.searchsorted(np.linspace(0, work[-1], n_tasks + 1)))
    return np.column_stack([cuts[:-1], cuts[1:]])[np.argsort(-np.diff(work[cuts]), kind="stable")]


class Objective:
    """The cost on one set of ratings, with its work split once."""

    def __init__(self, by_user: SparseRows, n_items: int) -> None:
        n_users = by_user.offsets.size - 1
        sides = _in_panels(transpose(by_user, n_items), n_users), _in_panels(by_user, n_items)
        counts = sides[0].counts().reshape(-1, n_items), sides[1].counts().reshape(-1, n_users)
        ranges = [_split_rows(c.sum(axis=0) // len(c)) for c in counts]
        self._rows, self._n_panels = tuple(zip(*sides, strict=True)), max(map(len, counts))
        self._tasks = np.concatenate(
            [np.insert(r, 0, side, axis=1) for side, r in enumerate(ranges)]
        )

    def evaluate(
        self, items: np.ndarray, users: np.ndarray, reg: float, learning_rate: float | None = None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The cost here, and both gradients or, given a rate, both sets of factors a step on."""
        weights = (reg, 0.0, 1.0) if learning_rate is None else (reg, 1.0, -learning_rate)
        outs, costs = (np.empty(items.shape), np.empty(users.shape)), np.zeros(len(self._tasks))
        queues = np.zeros((self._n_panels, 1), np.int64)
        plan = min(thread_count(), costs.size - 1), queues, self._tasks, *self._rows
        factors = read_only(items), read_only(users)
        _gradient(*plan, factors, weights, outs, costs, static(items.shape[1]))
        return sum(costs.tolist()), *outs
