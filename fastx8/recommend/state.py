"""A model as named arrays for saving, and back."""

import numpy as np

from fastx8._base.checks import check_choice, read_only
from fastx8._base.estimator import State
from fastx8._kernels.ratings.grouping import SparseRows, count_keys, offsets_from
from fastx8.inputs import IdIndex, Ratings
from fastx8.recommend.factors import ITEMS, USERS
from fastx8.recommend.merging import standard_times
from fastx8.recommend.model import Model
from fastx8.recommend.saved import (
    ROLES,
    checked_array,
    factorisation_state,
    rating_model_state,
    read_factorisation,
    read_rating_model,
    require,
)

# Times are saved as their bits, beside the name of their type.
_TIME_TYPES = ("int64", "float64", "datetime64[us]")


def to_state(model: Model) -> State:
    state = rating_model_state(model.rating) | {"id_columns": model.id_columns}
    for role, index, counts in zip(ROLES, model.indexes, model.counts, strict=True):
        state |= {f"{role}_ids": index.ids, f"{role}_counts": counts}
    if model.history is not None:
        state |= {"rated_items": model.history.item_codes, "rated_values": model.history.values}
        if (times := model.history.timestamps) is not None:
            times = standard_times(times)
            state |= {"rated_times": times.view(np.int64), "time_type": times.dtype.name}
    if model.relevance is not None:
        state |= factorisation_state(model.relevance, "relevance")
    return state


def _index(state: State, role: str) -> IdIndex:
    ids = checked_array(state, f"{role}_ids", (None,), np.int64, object)
    require(ids.size and (ids[:-1] < ids[1:]).all(), f"{role}_ids must be sorted and distinct")
    return IdIndex(ids, role)


def _rated(state: State, counts: tuple[np.ndarray, ...]) -> tuple[SparseRows, np.ndarray | None]:
    offsets, n_items, times = offsets_from(counts[USERS]), counts[ITEMS].size, None
    items = checked_array(state, "rated_items", (int(offsets[-1]),), np.int32)
    values = checked_array(state, "rated_values", items.shape, np.float32, np.float64)
    require(items.view(np.uint32).max() < n_items, "rated_items must index item_ids")
    matches = (count_keys(items, n_items) == counts[ITEMS]).all()
    require(matches, "item_counts must match rated_items")
    if "rated_times" in state:
        time_type = check_choice("time_type", state.get("time_type"), _TIME_TYPES)
        times = checked_array(state, "rated_times", items.shape, np.int64).view(time_type)
        require(not np.isnan(times).any(), "rated_times must have none missing")
    return SparseRows(offsets, items, values), times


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
    history = relevance = None
    if "rated_items" in state:
        history = Ratings(*indexes, *_rated(state, counts), id_columns=columns)
    if "relevance_n_factors" in state:
        relevance = read_factorisation(state, "relevance", sizes, version)
    rating = read_rating_model(state, counts, version)
    return Model(indexes, counts, columns, history, rating, relevance)
