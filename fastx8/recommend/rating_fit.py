"""Fitting the rating model: a solver's sweeps, and then the rows for unseen users and items."""

import math
from dataclasses import replace

import numpy as np

from fastx8.inputs import Ratings
from fastx8.recommend.factors import ITEMS, USERS, Factorisation
from fastx8.recommend.merging import codes_of
from fastx8.recommend.rating_model import RatingModel
from fastx8.recommend.settings import FitSettings
from fastx8.recommend.solvers import SOLVERS
from fastx8.recommend.solvers.sweeps import Callback, run_sweeps
from fastx8.recommend.training_set import TrainingSet
from fastx8.recommend.unseen import fill_typical_rows, likeness, unseen_shifts, unseen_variance


def fit_rating_model(
    data: TrainingSet,
    settings: FitSettings,
    validation: Ratings | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
) -> RatingModel:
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

    model, costs, rmses = run_sweeps(
        SOLVERS[settings.solver](data, settings), "Training", progress, validate, callback
    )
    fitted = replace(finished(model), cost_history=costs, validation_history=rmses)
    if settings.solver == "bayes":
        fitted.unseen_variances[:] = [unseen_variance(model, counts, side) for side in sides]
    return fitted
