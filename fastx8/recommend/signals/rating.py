"""The predicted rating. The rating model is fitted and updated by itself, so this is no family."""

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.recommend.predicting import predict_pairs
from fastx8._kernels.recommend.tables import Embeddings
from fastx8.recommend.factors import ITEMS
from fastx8.recommend.rating_model import RatingModel
from fastx8.recommend.scale import Scale
from fastx8.recommend.signals.base import ItemFactors, Signal
from fastx8.recommend.signals.history import History
from fastx8.recommend.unseen import posterior_variances

PRIORS = {"rating": 0.15}

_MOST_LEVERAGE = 0.8


def item_factors(items: Embeddings) -> ItemFactors:
    """The last row of `items`, which stands for unknown ones, is left out."""
    return ItemFactors(items.vectors[:-1], np.ones(len(items.vectors) - 1, np.float32))


def scale_of(model: RatingModel | None) -> Scale | None:
    return None if model is None else model.scale


def signals_of(model: RatingModel | None) -> dict[str, Signal]:
    return {} if model is None else {"rating": item_factors(model.items)}


def in_trial(model: RatingModel, past: History, future: History) -> tuple[np.ndarray, SparseRows]:
    """Stand in for a model that has not seen the ratings `future`, without fitting one.

    Returns the users' vectors from their `past` alone, and for each future rating how much it has
    raised its own prediction through the item's vector. That is its leverage times its residual, as
    in leave-one-out regression.
    """
    values, cuts = model.scale.standardise(past.values), past.offsets[1:-1]
    rows = zip(np.split(past.items, cuts), np.split(values, cuts), strict=True)
    users = np.vstack([model.fold_in(*row).vectors for row in rows])
    predicted = predict_pairs(users, model.items.vectors, future.rows.owners(), future.items)
    residuals = model.scale.standardise(future.values) - predicted
    with np.errstate(divide="ignore", invalid="ignore"):  # a solver may have no penalty
        variances = posterior_variances(model.factorisation, model.counts, ITEMS)
    leverages = np.fmin(variances * model.factorisation.noise_precision, _MOST_LEVERAGE)[
        future.items
    ]
    return users, future.rows.with_values(residuals * leverages / (1 - leverages))
