"""A fitted detector as the arrays and values of a model file, and back."""

from typing import Any

import numpy as np

from fastx8._base.estimator import State
from fastx8._kernels.anomaly.columns import MAX_KNOTS
from fastx8._kernels.anomaly.moments import Moments
from fastx8.anomaly.categories import Categories
from fastx8.anomaly.distribution import ScoreDistribution
from fastx8.anomaly.fitted import FittedDetector
from fastx8.anomaly.marginals import Marginals
from fastx8.anomaly.mixture import Mixture
from fastx8.anomaly.model import DensityModel
from fastx8.anomaly.quantiles import GRID, ColumnQuantiles
from fastx8.anomaly.search import Threshold
from fastx8.anomaly.settings import MAX_COMPONENTS


def to_state(fit: FittedDetector) -> State:
    model, marginals = fit.model, fit.model.marginals
    state = _moments_to_state("", model.mixture.moments) | {
        "ridge": model.mixture.ridge,
        "categories": model.categories.counts,
        "unseen": model.unseen,
        "distances": fit.spread.distances,
        "distance_weights": fit.spread.weights,
        "held_out": fit.held_out,
        "feature_names": None if fit.names is None else np.array(fit.names, object),
        "left_out": fit.left_out,
        "threshold": fit.threshold,
        "threshold_given": fit.chosen and fit.tuning is None,
        "tuning": None if fit.tuning is None else list(fit.tuning),
        "comparison": fit.comparison,
    }
    if marginals is None:
        return state
    quantiles = marginals.quantiles
    return (state | _moments_to_state("column_", quantiles.moments)) | {
        "quantiles": quantiles.values,
        "z_ends": quantiles.z_ends,
        "extremes": quantiles.extremes,
        "mapped": np.isin(np.arange(fit.n_features), marginals.features),
        "knots": marginals.knots,
        "images": marginals.images,
        "ranked": marginals.ranked,
        "related": marginals.related,
        # Each column is sorted by itself, so that the file holds no row.
        "pending": np.sort(fit.pending, axis=0),
    }


def _moments_to_state(prefix: str, moments: Moments) -> State:
    names = "weights", "counts", "means", "covariances"
    return {prefix + name: getattr(moments, name) for name in names}


def from_state(state: State, version: int) -> FittedDetector:
    """Check all that the kernels rely on, since a file can hold anything."""
    if version == 1:  # plain Gaussians, whose threshold came from the training rows
        added = {"categories": {}, "unseen": 0.0, "held_out": False, "left_out": {}}
        state = {"threshold_given": False} | state | added
    means = _array(state, "means", None, None)
    n_components, n_features = means.shape
    _require("means", 0 < n_components <= MAX_COMPONENTS and n_features > 0)
    full = np.ndim(state.get("covariances", 0)) == 3
    moments = _moments(state, "", n_components, n_features, full)
    mixture = Mixture(moments, _array(state, "ridge", *means.shape, least=0))
    marginals, pending = None, np.empty((0, n_features))
    if "quantiles" in state:
        marginals = _marginals(state, n_features)
        pending = _array(state, "pending", None, n_features, gaps=True)
    counts = _value(state, "categories", dict)
    _require("categories", all(map(_holds_counts, counts.values())))
    model = DensityModel(mixture, marginals, Categories(counts), _value(state, "unseen", float))
    _require("unseen", model.unseen >= 0)

    distances = _array(state, "distances", None, least=0)
    _require("distances", len(distances))
    spread = ScoreDistribution(
        distances, _array(state, "distance_weights", len(distances), least=0)
    )
    names, tuning, comparison = map(state.get, ("feature_names", "tuning", "comparison"))
    if names is not None:
        _require("feature_names", getattr(names, "shape", None) == (n_features,))
        names = names.tolist()
        _require("feature_names", _holds(names, str) and len(set(names)) == n_features)
    if tuning is not None:
        _require("tuning", _holds(tuning, float) and len(tuning) == len(Threshold._fields))
        tuning = Threshold(*tuning)
    _require("comparison", comparison is None or _holds(comparison, dict))
    return FittedDetector(
        model,
        spread,
        _value(state, "held_out", bool),
        names,
        _value(state, "left_out", dict),
        pending,
        _value(state, "threshold", float),
        _value(state, "threshold_given", bool) or tuning is not None,
        tuning,
        comparison,
    )


def _moments(state: State, prefix: str, n_components: int, n_features: int, full: bool) -> Moments:
    shape = n_components, n_features
    weights = _array(state, f"{prefix}weights", n_components, least=1e-300)
    _require(f"{prefix}weights", weights.max() < 1e300 and weights.min() > weights.max() * 1e-300)
    moments = Moments(
        weights,
        _array(state, f"{prefix}counts", *shape, least=0),
        _array(state, f"{prefix}means", *shape),
        _array(state, f"{prefix}covariances", *((*shape, n_features) if full else shape)),
    )
    _require(f"{prefix}covariances", moments.variances.min() >= 0)
    return moments


def _marginals(state: State, n_features: int) -> Marginals:
    quantiles = ColumnQuantiles(
        _array(state, "quantiles", n_features, len(GRID)),
        _array(state, "z_ends", n_features, least=0.1),
        _array(state, "extremes", n_features, 2),
        _moments(state, "column_", 1, n_features, False),
    )
    mapped, ranked, related = (
        _array(state, name, n_features, dtype=bool) for name in ("mapped", "ranked", "related")
    )
    knots, images = (_array(state, name, mapped.sum(), MAX_KNOTS) for name in ("knots", "images"))
    return Marginals(quantiles, np.flatnonzero(mapped), knots, images, ranked, related)


def _array(
    state: State,
    name: str,
    *shape: int | None,
    least: float = -np.inf,
    dtype: type = np.float64,
    gaps: bool = False,
) -> np.ndarray:
    array = np.asarray(state.get(name) if isinstance(state.get(name), np.ndarray) else None)
    _require(name, (array.dtype, array.ndim) == (dtype, len(shape)))
    _require(name, all(need in (None, n) for n, need in zip(array.shape, shape, strict=True)))
    values = array[array == array] if gaps else array
    _require(name, np.isfinite(values).all() and values.min(initial=1) >= least)
    return array


def _value(state: State, name: str, kind: type) -> Any:
    value: Any = state.get(name)
    _require(name, not isinstance(value, float) or np.isfinite(value))
    _require(name, type(value) is kind)
    return value


def _holds(values: object, kind: type) -> bool:
    return type(values) is list and all(type(value) is kind for value in values)


def _holds_counts(counts: object) -> bool:
    return type(counts) is dict and all(type(n) is float and 0 < n < 1e300 for n in counts.values())


def _require(name: str, condition: object) -> None:
    if not condition:
        raise ValueError(f"the detector's {name} is missing, or has a wrong type, shape or value")
