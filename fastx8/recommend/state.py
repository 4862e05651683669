"""A model as named arrays for saving, and back."""

import numpy as np

from fastx8._base.checks import check_choice, read_only
from fastx8._base.estimator import State
from fastx8._kernels.ratings.grouping import count_keys, offsets_from
from fastx8.inputs import IdIndex
from fastx8.recommend.descriptions import Descriptions
from fastx8.recommend.factors import ITEMS, USERS
from fastx8.recommend.merging import standard_times
from fastx8.recommend.model import Model, factor_signals
from fastx8.recommend.ranking.ranking import Ranking
from fastx8.recommend.ranking.saved import ranking_state, read_ranking
from fastx8.recommend.relevance import Relevance
from fastx8.recommend.saved import (
    ROLES,
    checked_array,
    factorisation_state,
    rating_model_state,
    read_factorisation,
    read_rating_model,
    require,
)
from fastx8.recommend.signals.history import History

# Times are saved as their bits, beside the name of their type.
_TIME_TYPES = ("int64", "float64", "datetime64[us]")


def to_state(model: Model) -> State:
    _, items, values, times = model.history
    state: State = {"id_columns": model.id_columns, "rated_items": items, "rated_values": values}
    for role, index, counts in zip(ROLES, model.indexes, model.counts, strict=True):
        state |= {f"{role}_ids": index.ids, f"{role}_counts": counts}
    if not model.is_whole:
        state["excerpt_sizes"] = np.diff(model.history.offsets)
    if times is not None:
        times = standard_times(times)
        state |= {"rated_times": times.view(np.int64), "time_type": times.dtype.name}
    if model.rating is not None:
        state |= rating_model_state(model.rating)
    if model.relevance is not None:
        state |= factorisation_state(model.relevance.factorisation, "relevance")
    if model.descriptions is not None:
        state |= model.descriptions.to_state()
    return state | ranking_state(model.ranking)


def _index(state: State, role: str) -> IdIndex:
    ids = checked_array(state, f"{role}_ids", (None,), np.int64, object)
    require(ids.size and (ids[:-1] < ids[1:]).all(), f"{role}_ids must be sorted and distinct")
    return IdIndex(ids, role)


def _history(state: State, counts: tuple[np.ndarray, ...]) -> History:
    sizes, n_items, times = counts[USERS], counts[ITEMS].size, None
    if "excerpt_sizes" in state:
        sizes = checked_array(state, "excerpt_sizes", sizes.shape, np.int64)
        require(((sizes >= 0) & (sizes <= counts[USERS])).all(), "excerpt_sizes are impossible")
    offsets = offsets_from(sizes)
    items = checked_array(state, "rated_items", (int(offsets[-1]),), np.int32)
    value_types = (np.float32, np.float64) if "solver" in state else (np.float32,)
    values = checked_array(state, "rated_values", items.shape, *value_types)
    require(items.view(np.uint32).max(initial=0) < n_items, "rated_items must index item_ids")
    matches = "excerpt_sizes" in state or (count_keys(items, n_items) == counts[ITEMS]).all()
    require(matches, "item_counts must match rated_items")
    if "rated_times" in state:
        time_type = check_choice("time_type", state.get("time_type"), _TIME_TYPES)
        times = checked_array(state, "rated_times", items.shape, np.int64).view(time_type)
        require(not np.isnan(times).any(), "rated_times must have none missing")
    return History(offsets, items, values, times)


def from_state(state: State, version: int) -> Model:
    """Undo `to_state`, checking everything that a kernel relies on."""
    indexes = _index(state, "user"), _index(state, "item")
    sizes = [len(index) for index in indexes]
    counts = tuple(
        read_only(checked_array(state, f"{role}_counts", (size,), np.int64))
        for role, size in zip(ROLES, sizes, strict=True)
    )
    for own, n_partners in zip(counts, reversed(sizes), strict=True):
        require(own.min() >= 0 and 0 < own.max() <= n_partners, "the rating counts are impossible")
    columns = state.get("id_columns")
    named = isinstance(columns, list) and [type(c) in (str, int) for c in columns] == [True, True]
    require(columns is None or named, "id_columns must be two column names")
    if version == 1 and "rated_items" not in state:
        state = state | {
            "excerpt_sizes": np.zeros_like(counts[USERS]),
            "rated_items": np.zeros(0, np.int32),
            "rated_values": np.zeros(0, np.float32),
        }
    rating = relevance = None
    if version == 1 or "solver" in state:
        rating = read_rating_model(state, counts, version)
        if "relevance_n_factors" in state:
            relevance = Relevance(
                read_factorisation(state, "relevance", sizes, version), counts[ITEMS]
            )
    factors = factor_signals(rating, relevance)
    if version == 1:
        weights = {"rating": 1.0} | ({"relevance": relevance.weight()} if relevance else {})
        ranking = Ranking.of(factors, weights, sizes[ITEMS])
    else:
        ranking = read_ranking(state, factors, sizes[ITEMS])
    history, is_whole = _history(state, counts), "excerpt_sizes" not in state
    descriptions = None
    if "features_numbers" in state:
        descriptions = Descriptions.from_state(state, sizes[ITEMS])
    return Model(
        indexes, counts, columns, history, is_whole, rating, ranking, relevance, descriptions
    )
