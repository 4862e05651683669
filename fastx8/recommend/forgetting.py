"""Removing users, items and single entries from a model, without a full fit."""

import numpy as np

from fastx8._base.checks import read_only
from fastx8._kernels.ratings.grouping import count_keys, offsets_from
from fastx8.inputs import IdIndex
from fastx8.recommend.factors import ITEMS, USERS
from fastx8.recommend.model import Model, factor_signals
from fastx8.recommend.rating_update import forgotten_rating_model
from fastx8.recommend.relevance import Relevance
from fastx8.recommend.signals.history import grade
from fastx8.recommend.signals.rating import scale_of


def forgotten(
    model: Model, users: np.ndarray, items: np.ndarray, pairs: tuple[np.ndarray, np.ndarray]
) -> Model:
    """The model without these users, items and pairs, given as codes, of which -1 is ignored.

    A user or an item that loses its last entry goes too, unless it has features.
    """
    model.require_whole()
    old, n_items = model.history, np.int64(len(model.indexes[ITEMS]))
    owners, is_known = old.rows.owners(), (pairs[USERS] >= 0) & (pairs[ITEMS] >= 0)
    is_named = np.isin(owners, pairs[USERS])
    keys = owners[is_named] * n_items + old.items[is_named]
    is_named[is_named] = np.isin(keys, (pairs[USERS] * n_items + pairs[ITEMS])[is_known])
    history = old.where(~(is_named | np.isin(owners, users) | np.isin(old.items, items)))
    if not history.items.size:
        raise ValueError("that would forget everything; a model needs at least one rating or event")

    left = np.diff(history.offsets), count_keys(history.items, int(n_items))
    stays = [(now > 0) | (before == 0) for now, before in zip(left, model.counts, strict=True)]
    if model.descriptions is not None:
        stays[ITEMS] |= model.descriptions.is_described()
    stays[USERS][users[users >= 0]], stays[ITEMS][items[items >= 0]] = False, False
    sources = [np.flatnonzero(mask).astype(np.int32) for mask in stays]
    counts = tuple(read_only(now[kept]) for now, kept in zip(left, sources, strict=True))
    indexes = tuple(
        IdIndex(i.ids[kept], i.role) for i, kept in zip(model.indexes, sources, strict=True)
    )
    new_codes = np.cumsum(stays[ITEMS], dtype=np.int32) - 1
    history = history._replace(offsets=offsets_from(counts[USERS]), items=new_codes[history.items])

    rating = relevance = None
    if model.rating is not None:
        changed = np.flatnonzero(np.isin(sources[USERS], owners[is_named]))
        rating = forgotten_rating_model(
            model.rating, sources, counts, changed, history.rows.take(changed)
        )
        if model.relevance is not None:
            relevance = Relevance(model.relevance.factorisation.renumbered(sources), counts[ITEMS])
            for user in changed.tolist():
                _, own, values, _ = history.between(user, user + 1)
                row = relevance.fold_in(own, grade(values, rating.scale))
                relevance.factorisation.sides[USERS].vectors[user] = row.vectors
    ranking = model.ranking.renumbered(sources[ITEMS], factor_signals(rating, relevance))
    ranking = ranking.refreshed(history, scale_of(rating), sources[ITEMS][:0])
    descriptions = model.descriptions and model.descriptions.renumbered(sources[ITEMS])
    parts = rating, ranking, relevance, descriptions
    return Model(indexes, counts, model.id_columns, history, True, *parts)
