"""The loop over sweeps: progress, validation, early stopping and callbacks."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastx8._base.progress import steps_with_progress
from fastx8.inputs.ids import IdIndex
from fastx8.inputs.ratings import Ratings
from fastx8.recommend.factors import Factorisation
from fastx8.recommend.model import Model, codes_of
from fastx8.recommend.relevance import RelevanceSolver, grade
from fastx8.recommend.settings import Settings
from fastx8.recommend.solvers import SOLVERS
from fastx8.recommend.solvers.base import Solver
from fastx8.recommend.training_set import TrainingSet


class Sweep(NamedTuple):
    """What a callback gets after each sweep. `number` counts from 1."""

    number: int
    n_iter: int
    cost: float
    validation_rmse: float | None


Callback = Callable[[Sweep], object]


def _diverged(solver: Solver) -> ValueError:
    rate = getattr(solver, "learning_rate", None)
    remedy = "raise reg" if rate is None else f"pass a learning_rate well below {rate:.3g}"
    return ValueError(f"training diverged by sweep {solver.sweeps_done}; {remedy}")


def _run(
    solver: Solver,
    title: str,
    progress: bool | None,
    validate: Callable[[Factorisation], float] | None = None,
    callback: Callback | None = None,
) -> tuple[Factorisation, list[float], list[float]]:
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
        if answer is True or answer is np.True_:  # not any truth: a file's `write` returns a count
            break
        if validate and index - best_sweep == solver.patience:
            break
    result = best or solver.result()
    if not result.is_sound():
        raise _diverged(solver)
    return result, costs, rmses


def train(
    data: TrainingSet,
    indexes: tuple[IdIndex, IdIndex],
    settings: Settings,
    validation: Ratings | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
) -> Model:
    """Fit the rating model and, if the settings rank by it, the relevance model."""
    validate = None
    if validation is not None:
        users, items = codes_of(validation, indexes)

        def validate(candidate: Factorisation) -> float:
            errors = candidate.predict(data.scale, users, items) - validation.values
            return math.sqrt(np.mean(errors**2))

    rating, costs, rmses = _run(
        SOLVERS[settings.solver](data, settings), "Training", progress, validate, callback
    )
    relevance = None
    if settings.rank_by == "relevance":
        data.regrade(grade)
        own_defaults = settings._replace(n_factors=None, n_iter=None)
        relevance = _run(RelevanceSolver(data, own_defaults), "Learning relevance", progress)[0]
    return Model(
        settings.solver,
        indexes,
        data.counts,
        data.scale,
        rating,
        relevance,
        np.array(costs),
        np.array(rmses),
    )
