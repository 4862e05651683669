"""All that a detector has learned, and its saved form."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastx8._base.estimator import State
from fastx8.anomaly.fitting import MAX_COMPONENTS, check_all_seen
from fastx8.anomaly.inputs import as_rows
from fastx8.anomaly.mixture import Mixture
from fastx8.anomaly.moments import Moments
from fastx8.anomaly.rows import Rows
from fastx8.anomaly.tally import Tally
from fastx8.anomaly.thresholds import Threshold


@dataclass(frozen=True)
class Fitted:
    model: Mixture
    scores: Tally
    threshold: float
    names: list[str] | None
    tuning: Threshold | None = None
    comparison: list[dict[str, Any]] | None = None
    chosen: bool = False  # whether the threshold was tuned or given, and not set by contamination

    def match(self, X: Any) -> Rows:
        """`X`, with the columns of the fit in their order."""
        rows, n_features = as_rows(X, self.names), self.model.ridge.shape[1]
        if rows.n_features != n_features:
            raise ValueError(
                f"X has {rows.n_features} features, "
                f"but GaussianDetector is expecting {n_features} features as input"
            )
        return rows

    def rows_to_score(self, X: Any) -> Rows:
        if self.model.has_unseen:  # partial_fit may be waiting for a column's first value
            check_all_seen(self.model.moments, self.names)
        return self.match(X)

    def to_state(self) -> State:
        moments = self.model.moments
        return {
            "weights": moments.weights,
            "counts": moments.counts,
            "means": moments.means,
            "covariances": moments.covariances,
            "ridge": self.model.ridge,
            "whitener": self.model.whitener() if self.model.full else None,
            "distances": self.scores.distances,
            "distance_weights": self.scores.weights,
            "threshold": self.threshold,
            "feature_names": None if self.names is None else np.array(self.names, object),
            "tuning": None if self.tuning is None else list(self.tuning),
            "comparison": self.comparison,
            "threshold_given": self.chosen and self.tuning is None,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        def array(name: str, *shape: int | None, least: float = -np.inf) -> np.ndarray:
            value: Any = state.get(name)
            _require(
                name,
                isinstance(value, np.ndarray)
                and value.dtype == np.float64
                and value.ndim == len(shape)
                and all(
                    n > 0 and need in (None, n) for n, need in zip(value.shape, shape, strict=True)
                )
                and np.isfinite(value).all()
                and value.min() >= least,
            )
            return value

        means = array("means", None, None)
        n_components, n_features = shape = means.shape
        _require("means", n_components <= MAX_COMPONENTS)
        whitener = None if state.get("whitener") is None else array("whitener", *shape, n_features)
        weights = array("weights", n_components, least=1e-300)
        _require("weights", weights.max() < 1e300 and weights.min() > weights.max() * 1e-300)
        covariances = array("covariances", *(shape if whitener is None else whitener.shape))
        moments = Moments(weights, array("counts", *shape, least=0), means, covariances)
        _require("covariances", moments.variances.min() >= 0)
        distances = array("distances", None, least=0)
        scores = Tally(distances, array("distance_weights", len(distances), least=0))

        threshold, names, tuning, comparison = map(
            state.get, ("threshold", "feature_names", "tuning", "comparison")
        )
        _require("threshold", type(threshold) is float and np.isfinite(threshold))
        if names is not None:
            _require("feature_names", getattr(names, "shape", None) == (n_features,))
            names = names.tolist()
            _require("feature_names", _holds(names, str) and len(set(names)) == n_features)
        if tuning is not None:
            _require("tuning", _holds(tuning, float) and len(tuning) == len(Threshold._fields))
            tuning = Threshold(*tuning)
        _require("comparison", comparison is None or _holds(comparison, dict))
        model = Mixture(moments, array("ridge", *shape, least=0), whitener)
        given = state.get("threshold_given", False)
        _require("threshold_given", type(given) is bool)
        chosen = given or tuning is not None
        return cls(model, scores, state["threshold"], names, tuning, comparison, chosen)


def _holds(values: Any, kind: type) -> bool:
    return type(values) is list and all(type(value) is kind for value in values)


def _require(name: str, condition: Any) -> None:
    if not condition:
        raise ValueError(f"the detector's {name} is missing, or has a wrong type, shape or value")
