"""Fitting all the parts of a model."""

from typing import NamedTuple

import numpy as np

from fastx8._base.checks import read_only
from fastx8._kernels.ratings.grouping import count_keys
from fastx8.inputs import Events, IdIndex, ItemFeatures, Ratings
from fastx8.recommend.descriptions import Descriptions
from fastx8.recommend.factors import ITEMS
from fastx8.recommend.model import Model
from fastx8.recommend.ranking.fitting import fit_ranking
from fastx8.recommend.ranking.ranking import Ranking
from fastx8.recommend.rating_fit import fit_rating_model
from fastx8.recommend.scale import Scale
from fastx8.recommend.settings import FitSettings
from fastx8.recommend.signals.base import Signals
from fastx8.recommend.signals.history import History, LocalBlocks, UserBlocks, merged, profiles_of
from fastx8.recommend.signals.rating import signals_of
from fastx8.recommend.solvers.sweeps import Callback
from fastx8.recommend.training_set import TrainingSet

# Of data that stays on a cluster, a model keeps this many entries of each user.
_EXCERPT_SIZE = 16


class BlockedEvents(NamedTuple):
    """Events that stay where they are: blocks of `History`, for runs of user codes in order."""

    indexes: tuple[IdIndex, ...]
    id_columns: list | None
    blocks: UserBlocks


def _excerpt(block: History, scale: Scale | None) -> list[tuple[History, np.ndarray]]:
    """Each user's latest entries, or without times some at random; and how many they have."""
    block = merged(block, scale)
    sizes = np.diff(block.offsets)
    times = (
        np.random.default_rng(0).random(block.items.size) if block.times is None else block.times
    )
    order = profiles_of(block._replace(times=times), scale).order()
    is_late = np.arange(order.size) >= (block.offsets[1:] - _EXCERPT_SIZE).repeat(sizes)
    keep = np.zeros(order.size, bool)
    keep[(order + block.offsets[:-1].repeat(sizes))[is_late]] = True
    return [(block.where(keep), sizes)]


def _excerpts(blocks: UserBlocks, scale: Scale | None) -> tuple[History, np.ndarray]:
    parts, sizes = zip(*blocks.sum(_excerpt, scale), strict=True)
    return History.joined(parts), np.concatenate(sizes)


def _item_counts(block: History, n_items: int) -> np.ndarray:
    return count_keys(merged(block, None).items, n_items)


def _describe(features: ItemFeatures | None, index: IdIndex) -> Descriptions | None:
    return None if features is None else Descriptions.of(features, index)


def _signals(descriptions: Descriptions | None) -> Signals:
    return {} if descriptions is None else descriptions.signals()


def train_on_ratings(
    data: TrainingSet,
    features: ItemFeatures | None,
    settings: FitSettings,
    validation: Ratings | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
) -> Model:
    descriptions, matrix = _describe(features, data.indexes[ITEMS]), None
    if descriptions is not None:
        if settings.rank_by == "rating" and settings.solver != "bayes":
            raise ValueError("item_features= needs solver='bayes' or rank_by='relevance'")
        matrix = descriptions.matrix()
    rating = fit_rating_model(data, settings, validation, callback, progress, matrix)
    n_items, blocks = len(data.indexes[ITEMS]), data.user_blocks()
    if settings.rank_by == "rating":
        ranking = Ranking.of(signals_of(rating), {"rating": 1.0}, n_items)
    else:
        ranking = fit_ranking(blocks, n_items, rating, _signals(descriptions), settings, progress)
    is_whole = data.ratings is not None
    history = (
        _excerpts(blocks, rating.scale)[0] if data.ratings is None else History.of(data.ratings)
    )
    parts = rating, ranking, None, descriptions
    return Model(data.indexes, data.counts, data.id_columns, history, is_whole, *parts)


def train_on_events(
    data: Events | BlockedEvents,
    features: ItemFeatures | None,
    settings: FitSettings,
    progress: bool | None = None,
) -> Model:
    if isinstance(data, Events):
        indexes: tuple[IdIndex, ...] = data.user_index, data.item_index
        blocks: UserBlocks = LocalBlocks.of(History.of(data))
    else:
        indexes, blocks = data.indexes, data.blocks
    n_items, descriptions = len(indexes[ITEMS]), _describe(features, indexes[ITEMS])
    ranking = fit_ranking(blocks, n_items, None, _signals(descriptions), settings, progress)
    if isinstance(data, Events):
        pairs = data.merged()
        history, counts = History.of(pairs), (pairs.user_counts, pairs.item_counts)
    else:
        history, user_counts = _excerpts(blocks, None)
        counts = read_only(user_counts), read_only(blocks.sum(_item_counts, n_items))
    parts = None, ranking, None, descriptions
    return Model(indexes, counts, data.id_columns, history, isinstance(data, Events), *parts)
