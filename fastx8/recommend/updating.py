"""Taking new ratings, events and item features into a model, without a full fit."""

from dataclasses import replace

import numpy as np

from fastx8._base.checks import read_only
from fastx8.inputs import Events, ItemFeatures, Ratings
from fastx8.recommend.factors import ITEMS, USERS
from fastx8.recommend.merging import merge_histories
from fastx8.recommend.model import Model, factor_signals
from fastx8.recommend.rating_update import updated_rating_model
from fastx8.recommend.signals.features import suggested_vectors
from fastx8.recommend.signals.history import History
from fastx8.recommend.signals.rating import scale_of


def with_entries(model: Model, new: Ratings | Events) -> Model:
    """A new model that also knows these ratings or events."""
    model.check_kind(new)
    merge = merge_histories(model.data(), new.merged() if isinstance(new, Events) else new)
    descriptions, rating, relevance = model.descriptions, None, None
    if descriptions is not None:
        descriptions = descriptions.renumbered(merge.sources[ITEMS])
    if model.rating is not None:
        matrix = None if descriptions is None else descriptions.matrix()
        rating = updated_rating_model(model.rating, merge, matrix)
        relevance = model.relevance and model.relevance.updated(merge, rating.scale)
    history = History(*merge.by_user, merge.times)
    ranking = model.ranking.renumbered(merge.sources[ITEMS], factor_signals(rating, relevance))
    ranking = ranking.refreshed(history, scale_of(rating), np.unique(history.items[merge.entries]))
    parts = rating, ranking, relevance, descriptions
    return Model(merge.indexes, merge.counts, model.id_columns, history, True, *parts)


def with_features(model: Model, features: ItemFeatures) -> Model:
    """A new model in which these items, new or not, have these features."""
    if model.descriptions is None:
        raise ValueError("this model was fitted without item features; pass item_features= to fit")
    index = model.indexes[ITEMS].union(features.index)
    sources = model.indexes[ITEMS].find(index.ids)
    descriptions = model.descriptions.updated(sources, features, index)
    counts = model.counts[USERS], read_only(np.append(model.counts[ITEMS], 0)[sources])
    items = np.flatnonzero(sources >= 0).astype(np.int32)[model.history.items]
    rating = model.rating
    if rating is not None:
        rating = rating.renumbered([np.arange(counts[USERS].size), sources], counts)
        if rating.cold_items:
            rating.cold_items.place(rating.factorisation, counts[ITEMS], descriptions.matrix())
    signals = factor_signals(rating, None)
    if "features" in model.ranking.signals:
        signals |= descriptions.signals()
    ranking = model.ranking.renumbered(sources, signals)
    suggested = suggested_vectors(ranking.signals, ranking.in_fit, counts[ITEMS])
    return replace(
        model,
        indexes=(model.indexes[USERS], index),
        counts=counts,
        history=model.history._replace(items=items),
        rating=rating,
        ranking=replace(ranking, signals={**ranking.signals, **suggested}),
        descriptions=descriptions,
    )
