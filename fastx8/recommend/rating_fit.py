"""Fitting the rating model: a solver's sweeps, and then the rows for unseen users and items."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fastx8.inputs import Ratings
from fastx8.recommend.cold_items import by_feature, fit_cold_items
from fastx8.recommend.factors import ITEMS, USERS, Factorisation
from fastx8.recommend.merging import codes_of
from fastx8.recommend.rating_model import RatingModel
from fastx8.recommend.settings import FitSettings
from fastx8.recommend.solvers import SOLVERS
from fastx8.recommend.solvers.base import Solver
from fastx8.recommend.solvers.bayes import GibbsSampler
from fastx8.recommend.solvers.sweeps import Callback, run_sweeps
from fastx8.recommend.training_set import TrainingSet
from fastx8.recommend.unseen import fill_typical_rows, likeness, unseen_shifts, unseen_variance

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def fit_rating_model(
    data: TrainingSet,
    settings: FitSettings,
    validation: Ratings | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    item_features: "csr_array | None" = None,
) -> RatingModel:
    """`item_features` has a row for each item. Only the solver "bayes" learns from them."""
    counts, sides = data.counts, (USERS, ITEMS)
    sums = data.weighted_sums(*(likeness(counts[side], side) for side in sides))

    def finished(model: Factorisation) -> RatingModel:
        shifts = tuple(np.zeros(own.size + 1, np.float32) for own in counts)
        # In the textbook's method an unseen user has no factors, and gets each item's mean.
        if settings.solver != "gd":
            fill_typical_rows(model, counts)
            shifts = tuple(unseen_shifts(model, sums[side], data.scale, side) for side in sides)
        return RatingModel(settings.solver, data.scale, model, counts, shifts)

    validate = None
    if validation is not None:
        codes = codes_of(validation, data.indexes)

        def validate(candidate: Factorisation) -> float:
            errors = finished(candidate).predict(*codes) - validation.values
            return math.sqrt(np.mean(errors**2))

    if item_features is not None and item_features.nnz and settings.solver == "bayes":
        solver: Solver = GibbsSampler(data, settings, by_feature(item_features))
    else:
        solver, item_features = SOLVERS[settings.solver](data, settings), None
    model, costs, rmses = run_sweeps(solver, "Training", progress, validate, callback)
    del solver  # its memory serves what follows
    fitted = replace(finished(model), cost_history=costs, validation_history=rmses)
    if settings.solver == "bayes":
        fitted.unseen_variances[:] = [unseen_variance(model, counts, side) for side in sides]
    if item_features is not None:
        fitted = replace(fitted, cold_items=fit_cold_items(model, data, item_features))
    return fitted
