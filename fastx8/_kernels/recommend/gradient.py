"""The textbook's cost and gradient in float64, one side at a time, over observed ratings alone."""

import numpy as np

from fastx8._kernels.ratings.grouping import Rows
from fastx8._kernels.runtime import claim, helper, kernel, new_queue, prange, static
from fastx8._kernels.runtime.vectors import at, fma, load, splat, store, total


@helper
def _gradient_tasks(
    queue: np.ndarray,
    tasks: np.ndarray,
    offsets: np.ndarray,
    partners: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    reg: float,
    keep: float,
    step: float,
    out: np.ndarray,
    costs: np.ndarray,
    k: int,
) -> None:
    for task in claim(queue, len(tasks)):
        squared_errors = squared_factors = 0.0
        for row in range(tasks[task, 0], tasks[task, 1]):
            x = load(own, row * k, k)
            # Two running sums halve the wait for the previous rating's result.
            even, odd = x * reg, splat(0.0, k)
            entry, stop = offsets[row], offsets[row + 1]
            while entry + 1 < stop:
                first = load(other, at(partners, entry) * k, k)
                second = load(other, at(partners, entry + 1) * k, k)
                first_error = total(x * first) - at(values, entry)
                second_error = total(x * second) - at(values, entry + 1)
                even, odd = fma(first, first_error, even), fma(second, second_error, odd)
                squared_errors += first_error * first_error + second_error * second_error
                entry += 2
            if entry < stop:
                first = load(other, at(partners, entry) * k, k)
                first_error = total(x * first) - at(values, entry)
                even = fma(first, first_error, even)
                squared_errors += first_error * first_error
            squared_factors += total(x * x)
            store(out, row * k, fma(even + odd, step, x * keep))
        # Both sides see every error, so each claims half.
        costs[task] = squared_errors / 4 + reg * squared_factors / 2


@kernel(lambda queue, tasks, *_: 10**6 * (len(tasks) - 1))
def _gradient(
    queue: np.ndarray,
    tasks: np.ndarray,
    offsets: np.ndarray,
    partners: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    reg: float,
    keep: float,
    step: float,
    out: np.ndarray,
    costs: np.ndarray,
    k: int,
) -> None:
    for _ in prange(len(tasks)):
        _gradient_tasks(
            queue, tasks, offsets, partners, values, own, other, reg, keep, step, out, costs, k
        )


def side_gradient(
    rows: Rows,
    tasks: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    reg: float,
    learning_rate: float | None,
) -> tuple[float, np.ndarray]:
    """This side's share of the cost, and its gradient or, given a rate, its factors a step on."""
    keep, step = (0.0, 1.0) if learning_rate is None else (1.0, -learning_rate)
    out, costs = np.empty(own.shape), np.empty(len(tasks))
    _gradient(
        new_queue(), tasks, *rows, own, other, reg, keep, step, out, costs, static(own.shape[1])
    )
    return sum(costs.tolist()), out
