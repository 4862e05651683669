"""Fitting all the parts of a model."""

from fastx8.inputs import Ratings
from fastx8.recommend.model import Model
from fastx8.recommend.rating_fit import fit_rating_model
from fastx8.recommend.relevance import fit_relevance
from fastx8.recommend.settings import FitSettings
from fastx8.recommend.solvers.sweeps import Callback
from fastx8.recommend.training_set import TrainingSet


def train(
    data: TrainingSet,
    settings: FitSettings,
    validation: Ratings | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
) -> Model:
    """Fit the rating model and, if the settings rank by it, the relevance model."""
    rating, relevance = fit_rating_model(data, settings, validation, callback, progress), None
    if settings.rank_by == "relevance":
        relevance = fit_relevance(data, settings, progress)
    return Model(data.indexes, data.counts, data.id_columns, data.ratings, rating, relevance)
