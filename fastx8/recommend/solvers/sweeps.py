"""The loop over sweeps: progress, validation, early stopping and callbacks."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastx8._base.progress import steps_with_progress
from fastx8.recommend.factors import Factorisation
from fastx8.recommend.solvers.base import Solver


class Sweep(NamedTuple):
    """What a callback gets after each sweep.

    Attributes
    ----------
    number : int
        The sweep just done, counted from 1.
    n_iter : int
        The number of sweeps planned.
    cost : float
        As in `Recommender.cost_history_`.
    validation_rmse : float or None
        The error on the validation ratings, if there are any.
    """

    number: int
    n_iter: int
    cost: float
    validation_rmse: float | None


Callback = Callable[[Sweep], object]


def _diverged(solver: Solver) -> ValueError:
    rate = solver.learning_rate
    remedy = "raise reg" if rate is None else f"pass a learning_rate well below {rate:.3g}"
    return ValueError(f"training diverged by sweep {solver.sweeps_done}; {remedy}")


def run_sweeps(
    solver: Solver,
    title: str,
    progress: bool | None,
    validate: Callable[[Factorisation], float] | None = None,
    callback: Callback | None = None,
) -> tuple[Factorisation, np.ndarray, np.ndarray]:
    """The solver's result, and each sweep's cost and validation RMSE."""
    costs: list[float] = []
    rmses: list[float] = []
    best, best_sweep = None, 0
    for index in steps_with_progress(solver.n_iter, title, progress):
        costs.append(float(solver.sweep()))
        solver.sweeps_done += 1
        if not math.isfinite(costs[-1]):
            raise _diverged(solver)
        if validate:
            candidate = solver.result()
            rmses.append(validate(candidate))
            if best is None or solver.patience is None or rmses[-1] < rmses[best_sweep]:
                best, best_sweep = candidate, index
        sweep = Sweep(index + 1, solver.n_iter, costs[-1], rmses[-1] if validate else None)
        answer = callback(sweep) if callback else None
        # Only True stops training: a callback such as a file's `write` returns a count.
        if answer is True or answer is np.True_:
            break
        if validate and index - best_sweep == solver.patience:
            break
    result = best or solver.result()
    if not result.is_sound():
        raise _diverged(solver)
    return result, np.array(costs), np.array(rmses)
