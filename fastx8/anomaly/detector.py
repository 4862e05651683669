"""The detector: fitting, thresholds, flags and reasons, under scikit-learn's protocol."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from fastx8._base.checks import (
    check_choice,
    check_integer,
    check_number,
    check_seed,
    check_threads,
    require_memory,
)
from fastx8._base.estimator import Estimator, State
from fastx8._kernels.runtime import thread_limit
from fastx8.anomaly import fitting
from fastx8.anomaly.explanation import Explanation
from fastx8.anomaly.fitted import Fitted
from fastx8.anomaly.inputs import as_rows
from fastx8.anomaly.labels import anomaly_mask
from fastx8.anomaly.mixture import Mixture
from fastx8.anomaly.rows import Source
from fastx8.anomaly.tally import tally_scores, threshold_for
from fastx8.anomaly.thresholds import Goal, Reducible, Scored, Threshold, search

Method = TypeVar("Method", bound=Callable[..., Any])


class _Unavailable(AttributeError, ValueError):
    pass


def _for_one_gaussian(method: Method) -> Method:
    """Hide a method from other kinds, since scikit-learn finds out what it can use by `hasattr`."""

    class Guard:
        __doc__, __wrapped__ = method.__doc__, method

        def __get__(self, detector: Any, owner: Any = None) -> Any:
            if detector is not None and (detector.n_components != 1 or detector.trim != 0):
                raise _Unavailable(
                    f"{method.__name__} needs n_components=1 and trim=0; "
                    f"got {detector.n_components!r} and {detector.trim!r}: use fit"
                )
            return method.__get__(detector, owner)

    return cast(Method, Guard())


class GaussianDetector(Estimator):
    """Flags rows that are unlikely under a Gaussian, or a mixture of them.

    `X` is an array (rows, features), or a frame or table whose columns are matched by name. NaN
    means missing.

    covariance: "diag" for independent features, or "full" for correlated ones.
    n_components: how many Gaussians, for data with several regimes.
    contamination: the share of rows like the training rows to flag, until `tune` is called.
    shrinkage: the share of each feature's variance that is added to the covariances' diagonals.
        None picks it from the data's size.
    trim: the greatest share of training rows to leave out as old incidents.
    random_state: seeds a mixture's start.
    n_threads: the most threads to use. Results do not depend on it.

    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> detector = GaussianDetector().fit(X)
    >>> detector.is_anomaly([[0.1, 0.2], [0.1, 9.0]])
    array([False,  True])
    >>> detector.explain([[0.1, 9.0]]).reasons()
    ['column 1 = 9 (expected -0.02611)']
    """

    def __init__(
        self,
        covariance: str = "diag",
        n_components: int = 1,
        contamination: float = 0.01,
        shrinkage: float | None = None,
        trim: float = 0.0,
        random_state: int | None = 0,
        n_threads: int | None = None,
    ) -> None:
        self.covariance = covariance
        self.n_components = n_components
        self.contamination = contamination
        self.shrinkage = shrinkage
        self.trim = trim
        self.random_state = random_state
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what is normal, and set the threshold from `contamination`. `y` is ignored."""
        self._fit_source(rows := as_rows(X))
        fitting.warn_of_counters(rows)
        return self

    @_for_one_gaussian
    def partial_fit(self, X: Any, y: Any = None, *, half_life: float | None = None) -> Self:
        """Add rows to a single Gaussian.

        The threshold follows `contamination`, or if tuned or set by value keeps its distance below
        the density's peak.
        With `half_life`, what was learned before loses half its weight for that many new rows.
        """
        kind, before = self._kind(), self._fit if self.__sklearn_is_fitted__() else None
        if half_life is not None:
            half_life = check_number("half_life", half_life, 0, open_low=True)
        rows = as_rows(X) if before is None else before.match(X)
        names, past, scores = rows.names, None, None
        if before is not None:
            if before.model.full != kind.full or len(before.model.peaks) > 1:
                raise ValueError("covariance or n_components has changed since fit; fit again")
            if rows.n_rows == 0:
                return self
            kept = 1.0 if half_life is None else max(0.5 ** (rows.n_rows / half_life), 1e-100)
            names, past, scores = (
                before.names,
                before.model.moments.faded(kept),
                before.scores.faded(kept),
            )
        fitting.check_size(rows, kind)
        with thread_limit(self.n_threads):
            moments = fitting.single_moments(rows, kind, past)
            if not moments.weights.any():
                raise ValueError("X has no values to learn from")
            model = Mixture.from_moments(moments, kind.shrinkage)
            scores = scores + tally_scores(rows, model)
        if before is not None and before.chosen:
            threshold = model.top - (before.model.top - before.threshold)
            self._fitted = Fitted(model, scores, threshold, names, chosen=True)
        else:
            threshold = threshold_for(model, scores, self.contamination)
            self._fitted = Fitted(model, scores, threshold, names)
        return self

    def tune(
        self,
        X: Any,
        y: ArrayLike,
        *,
        beta: float = 1.0,
        min_precision: float | None = None,
        anomaly_label: Any = None,
    ) -> Self:
        """Set the threshold with the best F1 on labelled rows, and keep its quality in `tuning_`.

        `y` (rows,) holds 1 or True for an anomaly, unless `anomaly_label` names another mark.
        `beta` asks for the best F-beta, and `min_precision` for the best recall at that precision.
        """
        goal, scores = Goal(beta, min_precision), self.score_samples(X)
        return self._tune(Scored(scores, anomaly_mask("y", y, len(scores), anomaly_label)), goal)

    def set_threshold(
        self, value: float | None = None, *, contamination: float | None = None
    ) -> Self:
        """Flag scores below `value`, or change the `contamination` setting without fitting."""
        fit = self._fit
        if (value is None) == (contamination is None):
            raise ValueError("set_threshold takes either a value or a contamination")
        if contamination is not None:
            value = threshold_for(fit.model, fit.scores, _check_contamination(contamination))
            self.contamination = contamination
        threshold = check_number("threshold", value)
        self._fitted = replace(fit, threshold=threshold, chosen=contamination is None, tuning=None)
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log density (rows,): -inf if it holds an infinity, or no value at all."""
        return self._score(self._fit, X)

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's score less the threshold: negative for an anomaly."""
        fit = self._fit
        scores = self._score(fit, X)
        scores -= fit.threshold
        return scores

    def is_anomaly(self, X: Any) -> np.ndarray:
        """Whether each row's score is below the threshold."""
        fit = self._fit
        return self._score(fit, X) < fit.threshold

    def predict(self, X: Any) -> np.ndarray:
        """-1 for an anomaly and 1 for a normal row, as in scikit-learn."""
        return np.where(self.is_anomaly(X), -1, 1)

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """`fit`, then `predict` on the same rows."""
        return self.fit(X).predict(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density of the rows that have a finite one. `y` is ignored."""
        scores = self.score_samples(X)
        finite = scores > -np.inf
        return float(scores.mean(where=finite)) if finite.any() else -np.inf

    def explain(self, X: Any, n: int = 3) -> Explanation:
        """For each row, the `n` features most to blame, with observed and expected values."""
        fit = self._fit
        rows = fit.rows_to_score(X)
        n = min(check_integer("n", n), rows.n_features)
        require_memory(40 * n * rows.n_rows, f"explaining {rows.n_rows:,} rows")
        with thread_limit(check_threads(self.n_threads)):
            features, values = fit.model.blame(rows, n)
        names = fit.names or rows.names
        return Explanation(np.array(names, object).take(features) if names else features, *values)

    @property
    def threshold_(self) -> float:
        """Rows that score below this are flagged."""
        return self._fit.threshold

    @threshold_.setter
    def threshold_(self, value: float) -> None:
        self.set_threshold(value)

    offset_ = threshold_  # scikit-learn's name

    @property
    def tuning_(self) -> Threshold | None:
        """The threshold's F1, precision and recall, if `tune` set it."""
        return self._fit.tuning

    @property
    def comparison_(self) -> list[dict[str, Any]] | None:
        """The kinds that `select_detector` tried, best first, if it made this fit."""
        return self._fit.comparison

    @property
    def n_features_in_(self) -> int:
        return self._fit.model.ridge.shape[1]

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self._fit.names is None:
            raise AttributeError("this detector was fitted without feature names")
        return np.array(self._fit.names, object)

    @property
    def weights_(self) -> np.ndarray:
        """(components,). Components that no row needs are dropped."""
        return self._fit.model.weights.copy()

    @property
    def means_(self) -> np.ndarray:
        """(components, features)."""
        return self._fit.model.moments.means.copy()

    @property
    def covariances_(self) -> np.ndarray:
        """(components, features) or (components, features, features), after shrinkage."""
        return self._fit.model.covariances()

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags("outlier_detector", TargetTags(False), input_tags=InputTags(allow_nan=True))

    @property
    def _fit(self) -> Fitted:
        # One immutable object, so a thread that scores during a fit sees the old or the new.
        try:
            return self._fitted
        except AttributeError:
            raise self._not_fitted() from None

    def _kind(self) -> fitting.Kind:
        _check_contamination(self.contamination)
        check_threads(self.n_threads)
        return fitting.Kind(
            check_choice("covariance", self.covariance, ("diag", "full")) == "full",
            check_integer("n_components", self.n_components, 1, fitting.MAX_COMPONENTS),
            None if self.shrinkage is None else check_number("shrinkage", self.shrinkage, 0, 1),
            check_number("trim", self.trim, 0, 0.5),
            check_seed(self.random_state),
        )

    def _fit_source(self, source: Source) -> Self:
        kind = self._kind()
        with thread_limit(self.n_threads):
            model, scores = fitting.fit(source, kind)
        threshold = threshold_for(model, scores, self.contamination)
        self._fitted = Fitted(model, scores, threshold, source.names)
        return self

    def _tune(self, scored: Reducible, goal: Goal) -> Self:
        with thread_limit(check_threads(self.n_threads)):
            best = search(scored, goal)
        self._fitted = replace(self._fit, threshold=best.epsilon, chosen=True, tuning=best)
        return self

    def _score(self, fit: Fitted, X: Any) -> np.ndarray:
        with thread_limit(check_threads(self.n_threads)):
            return fit.model.score(fit.rows_to_score(X))

    def _to_state(self) -> State:
        return self._fit.to_state()

    def _restore(self, state: State, version: int) -> None:
        self._fitted = Fitted.from_state(state)


def _check_contamination(contamination: Any) -> float:
    return check_number("contamination", contamination, 0, 0.5)
