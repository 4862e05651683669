"""A model as named arrays for saving, and back. Tables are stored without their CPU's padding."""

from typing import Any

import numpy as np

from fastx8._base.checks import check_choice, check_integer, check_number, read_only
from fastx8._base.estimator import State
from fastx8._kernels.ratings.grouping import SparseRows, count_keys, offsets_from
from fastx8._kernels.recommend.tables import aligned_zeros, table_width
from fastx8.inputs.ids import IdIndex
from fastx8.inputs.rating_values import MAX_MAGNITUDE
from fastx8.recommend.factors import ITEMS, USERS, Factorisation, Scale, Side
from fastx8.recommend.model import Model
from fastx8.recommend.relevance import with_shared_terms
from fastx8.recommend.settings import MAX_FACTORS
from fastx8.recommend.solvers import SOLVERS

_ROLES = ("user", "item")


def to_state(model: Model) -> State:
    state: State = {
        "solver": model.solver,
        "scale": np.array(model.scale),
        "cost_history": model.cost_history,
        "validation_history": model.validation_history,
        "id_columns": model.id_columns,
    }
    for role, index, counts in zip(_ROLES, model.indexes, model.counts, strict=True):
        state |= {f"{role}_ids": index.ids, f"{role}_counts": counts}
    if model.rated is not None:
        state |= {"rated_items": model.rated.partners, "rated_values": model.rated.values}
    for name, part in (("rating", model.rating), ("relevance", model.relevance)):
        if part is None:
            continue
        k = part.n_factors
        state |= {f"{name}_n_factors": k, f"{name}_weight": part.rating_weight}
        for role, side in zip(_ROLES, part.sides, strict=True):
            state |= {
                f"{name}_{role}_table": side.table[:, : k + 2],
                f"{name}_{role}_precision": side.precision[: k + 1],
                f"{name}_{role}_growth": side.growth,
                f"{name}_{role}_link": side.link[:, : k + 1],
            }
    return state


def _shaped(state: State, name: str, dtypes: tuple, shape: tuple) -> np.ndarray:
    """The entry, if it has one of the dtypes and the shape, in which None is any size."""
    array = state.get(name)
    if (
        not isinstance(array, np.ndarray)
        or array.dtype not in dtypes
        or array.ndim != len(shape)
        or any(want not in (None, size) for want, size in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"{name} must be a {np.dtype(dtypes[0])} array of shape {shape}")
    return np.ascontiguousarray(array)


def _array(state: State, name: str, dtypes: tuple, shape: tuple) -> np.ndarray:
    """Likewise, and finite."""
    array = _shaped(state, name, dtypes, shape)
    _require(array.dtype.kind != "f" or np.isfinite(array).all(), f"{name} must be finite")
    return array


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(what)


def _index(state: State, role: str) -> IdIndex:
    ids = _array(state, f"{role}_ids", (np.int64, object), (None,))
    _require(ids.size and (ids[:-1] < ids[1:]).all(), f"{role}_ids must be sorted and distinct")
    return IdIndex(ids, role)


def _rated(state: State, counts: tuple[np.ndarray, np.ndarray]) -> SparseRows:
    offsets, n_items = offsets_from(counts[USERS]), counts[ITEMS].size
    items = _array(state, "rated_items", (np.int32,), (int(offsets[-1]),))
    values = _array(state, "rated_values", (np.float32, np.float64), items.shape)
    _require(items.view(np.uint32).max() < n_items, "rated_items must index item_ids")
    _require(
        (count_keys(items, n_items) == counts[ITEMS]).all(), "item_counts must match rated_items"
    )
    return SparseRows.of(offsets, items, values)


def _side(state: State, prefix: str, k: int, n_rows: int, n_partners: int) -> Side:
    def padded(name: str, shape: tuple) -> np.ndarray:
        stored = _shaped(state, f"{prefix}_{name}", (np.float32,), shape)
        array = aligned_zeros(*stored.shape[:-1], table_width(k))
        array[..., : shape[-1]] = stored
        return array

    table, link = padded("table", (n_rows + 1, k + 2)), padded("link", (None, k + 1))
    precision = padded("precision", (k + 1,))
    _require(len(link) in (0, n_partners), f"{prefix}_link must have 0 or {n_partners} rows")
    is_sound = 0 <= precision.min() <= precision.max() < np.inf
    _require(is_sound, f"{prefix}_precision must be finite and not negative")
    _require(table[:, k + 1].min() > 0, f"{prefix}_table must have positive gains")
    growth = check_number(f"{prefix}_growth", state.get(f"{prefix}_growth"), 0, 1)
    return Side(table, precision, growth, link, link[:0])


def _factorisation(state: State, name: str, sizes: list[int]) -> Factorisation:
    k = check_integer(f"{name}_n_factors", state.get(f"{name}_n_factors"), 1, MAX_FACTORS)
    weight = check_number(f"{name}_weight", state.get(f"{name}_weight"), 0, 1e15, open_low=True)
    users, items = (
        _side(state, f"{name}_{_ROLES[s]}", k, sizes[s], sizes[1 - s]) for s in (USERS, ITEMS)
    )
    part = Factorisation((users, items), k, weight)
    _require(part.is_sound(), f"the {name} model must hold finite values below 10¹⁵")
    return part


def _restore(state: State) -> Model:
    indexes = _index(state, "user"), _index(state, "item")
    sizes = [len(index) for index in indexes]
    user_counts, item_counts = (
        read_only(_array(state, f"{role}_counts", (np.int64,), (size,)))
        for role, size in zip(_ROLES, sizes, strict=True)
    )
    counts = user_counts, item_counts
    for own, n_partners in zip(counts, reversed(sizes), strict=True):
        _require(own.min() >= 0 and 0 < own.max() <= n_partners, "the rating counts are impossible")
    scale = Scale(*_array(state, "scale", (np.float64,), (4,)).tolist())
    in_range = max(map(abs, scale)) <= 2 * MAX_MAGNITUDE
    _require(in_range and scale.deviation > 0 and scale.low <= scale.high, "scale is impossible")
    columns = state.get("id_columns")
    named = isinstance(columns, list) and [type(c) in (str, int) for c in columns] == [True, True]
    _require(columns is None or named, "id_columns must be two column names")
    relevance = None
    if "relevance_n_factors" in state:
        relevance = with_shared_terms(_factorisation(state, "relevance", sizes))
    return Model(
        check_choice("solver", state.get("solver"), SOLVERS),
        indexes,
        counts,
        scale,
        _factorisation(state, "rating", sizes),
        relevance,
        _array(state, "cost_history", (np.float64,), (None,)),
        _array(state, "validation_history", (np.float64,), (None,)),
        _rated(state, counts) if "rated_items" in state else None,
        columns,
    )


def from_state(state: State) -> Model:
    """Undo `to_state`, checking everything that a kernel relies on."""
    try:
        return _restore(state)
    except TypeError as error:
        raise ValueError(str(error)) from None
