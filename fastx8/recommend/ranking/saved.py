"""A ranking as named arrays, and back. Reading checks all that the kernels rely on."""

import numpy as np

from fastx8._base.checks import check_number
from fastx8._base.estimator import State
from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.signals.catalogue import MOST_PARTS
from fastx8.recommend.ranking.ranking import MAX_WEIGHT, Ranking
from fastx8.recommend.saved import checked_array, require
from fastx8.recommend.signals.base import (
    ItemFactors,
    ItemLinks,
    ItemScores,
    ItemVectors,
    Signal,
    Signals,
    signal_and_view,
)


def ranking_state(ranking: Ranking) -> State:
    """Signals that come from a factorisation are saved with it, not here."""
    state: State = {
        "weight_names": list(ranking.weights),
        "weights": np.array([[w, ranking.units[name]] for name, w in ranking.weights.items()]),
        "in_fit": ranking.in_fit.astype(np.int32),
    }
    for name, signal in sorted(ranking.signals.items()):
        arrays = {}
        if isinstance(signal, ItemScores):
            arrays = {"scores": signal.scores}
        elif isinstance(signal, ItemLinks):
            arrays = signal.links._asdict()
        elif not isinstance(signal, ItemFactors):
            arrays = {"vectors": signal.vectors, "scales": signal.scales}
        state |= {f"signal_{name}_{key}": array for key, array in arrays.items()}
    return state


def read_rows(state: State, prefix: str, n_rows: int, n_columns: int) -> SparseRows:
    offsets = checked_array(state, f"{prefix}_offsets", (n_rows + 1,), np.int64)
    require(offsets[0] == 0 and (offsets[1:] >= offsets[:-1]).all(), f"{prefix}_offsets must rise")
    partners = checked_array(state, f"{prefix}_partners", (int(offsets[-1]),), np.int32)
    in_range = not partners.size or partners.view(np.uint32).max() < n_columns
    require(in_range, f"{prefix}_partners must lie below {n_columns}")
    return SparseRows.of(
        offsets, partners, checked_array(state, f"{prefix}_values", partners.shape)
    )


def _read_signal(state: State, prefix: str, n_items: int) -> Signal:
    if f"{prefix}_scores" in state:
        return ItemScores(checked_array(state, f"{prefix}_scores", (n_items,)))
    if f"{prefix}_vectors" in state:
        vectors = checked_array(state, f"{prefix}_vectors", (n_items, None))
        return ItemVectors(vectors, checked_array(state, f"{prefix}_scales", (n_items,)))
    return ItemLinks(read_rows(state, prefix, n_items, n_items))


def read_ranking(state: State, factors: Signals, n_items: int) -> Ranking:
    names = state.get("weight_names")
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError("weight_names must be a list of names")
    table = checked_array(state, "weights", (len(names), 2), np.float64).tolist()
    weights, units, signals = {}, {}, dict(factors)
    for name, (weight, unit) in zip(names, table, strict=True):
        weights[name] = check_number(f"the weight {name!r}", weight, -MAX_WEIGHT, MAX_WEIGHT)
        units[name] = check_number(f"the unit of {name!r}", unit, 1e-20)
        if (signal := signal_and_view(name)[0]) not in signals:
            signals[signal] = _read_signal(state, f"signal_{signal}", n_items)
    for form in (ItemLinks, ItemVectors):
        n_parts = sum(isinstance(signal, form) for signal in signals.values())
        require(n_parts <= MOST_PARTS, f"a ranking has at most {MOST_PARTS} signals of one form")
    return Ranking(
        signals, weights, units, checked_array(state, "in_fit", (n_items,), np.int32) > 0
    )
