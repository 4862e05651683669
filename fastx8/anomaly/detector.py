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
from fastx8.anomaly.explanation import Explanation
from fastx8.anomaly.fitted import Comparison, FittedDetector
from fastx8.anomaly.labels import anomaly_mask
from fastx8.anomaly.rows import MetricRows, RowSource
from fastx8.anomaly.saving import from_state, to_state
from fastx8.anomaly.search import Goal, LabelledScores, ScoreSource, Threshold, search
from fastx8.anomaly.settings import MAX_COMPONENTS, DetectorSettings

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

    Columns that have names are matched by name, and NaN is a missing value.

    Parameters
    ----------
    covariance : "diag" or "full"
        Whether features are independent or move together.
    n_components : int
        The most Gaussians to use, for data with several regimes.
    contamination : float
        The share of new normal rows to flag, until `tune` is called.
    shrinkage : float, optional
        The share of each feature's variance that is added to the covariances' diagonals. By
        default it follows from the data's size.
    trim : float
        The greatest share of training rows to leave out as old incidents.
    random_state : int or None
        Seeds a mixture's start.
    n_threads : int, optional
        The most threads to use. Results do not depend on it.
    marginals : "auto" or "gaussian"
        "auto" judges a column that is skewed, mostly one value or has glitches by its own
        quantiles, and scores categories. "gaussian" takes every metric as it is.
    pooling : float
        Each component of a mixture counts this many more rows with the average covariance of all
        the components, which steadies the small ones.
    n_iter : int
        The most steps of EM.

    Attributes
    ----------
    threshold_ : float
        Rows whose log density is below this are flagged.
    feature_names_in_, categories_, left_out_
        The metrics and the categories that are scored, and why no other column is.
    weights_, means_, covariances_ : ndarray
        The Gaussians.
    tuning_, comparison_
        What `tune` and `select_detector` found.

    Examples
    --------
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
        marginals: str = "auto",
        pooling: float = 0.0,
        n_iter: int = 100,
    ) -> None:
        self.covariance = covariance
        self.n_components = n_components
        self.contamination = contamination
        self.shrinkage = shrinkage
        self.trim = trim
        self.random_state = random_state
        self.n_threads = n_threads
        self.marginals = marginals
        self.pooling = pooling
        self.n_iter = n_iter

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what is normal, and set the threshold from `contamination`.

        Parameters
        ----------
        X : array, frame or Table of shape (n_rows, n_features)
            Or a `RowSource`.
        y : ignored

        Returns
        -------
        self
        """
        with self._lock, self._threads():
            settings = self._settings()
            source = X if isinstance(X, RowSource) else MetricRows.for_fitting(X)
            self._fitted = FittedDetector.fit(source, settings).flagging(self.contamination)
        return self

    @_for_one_gaussian
    def partial_fit(self, X: Any, y: Any = None, *, half_life: float | None = None) -> Self:
        """Add rows to a single Gaussian.

        The threshold follows `contamination`. If it was tuned or set by value, it keeps its
        distance below the density's peak.

        Parameters
        ----------
        X : array, frame or Table of shape (n_rows, n_features)
        y : ignored
        half_life : float, optional
            What was learned before loses half its weight for this many new rows.

        Returns
        -------
        self
        """
        if half_life is not None:
            half_life = check_number("half_life", half_life, 0, open_low=True)
        with self._lock, self._threads():
            settings = self._settings()
            if not self.__sklearn_is_fitted__():
                fit = FittedDetector.start_stream(MetricRows.for_fitting(X), settings)
            elif (rows := self._fit.match(X)).n_rows == 0:
                return self
            else:
                factor = 1.0 if half_life is None else max(0.5 ** (rows.n_rows / half_life), 1e-100)
                fit = self._fit.updated(rows, settings, factor)
            self._fitted = fit if fit.chosen else fit.flagging(self.contamination)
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

        Parameters
        ----------
        X : array, frame or Table of shape (n_rows, n_features)
        y : array of shape (n_rows,)
            1 or True for an anomaly.
        beta, min_precision, anomaly_label
            As for `select_threshold`.

        Returns
        -------
        self
        """
        with self._lock:
            scores = self.score_samples(X)
            labelled = LabelledScores(scores, anomaly_mask("y", y, len(scores), anomaly_label))
            tune_on_scores(self, labelled, beta=beta, min_precision=min_precision)
        return self

    def set_threshold(
        self, value: float | None = None, *, contamination: float | None = None
    ) -> Self:
        """Move the threshold without fitting again. Give one of the two arguments.

        Parameters
        ----------
        value : float, optional
            Flag log densities below this.
        contamination : float, optional
            Flag this share of new normal rows. It also becomes the detector's setting.

        Returns
        -------
        self
        """
        if (value is None) == (contamination is None):
            raise ValueError("set_threshold takes either a value or a contamination")
        with self._lock:
            if contamination is None:
                threshold = check_number("threshold", value)
                self._fitted = replace(self._fit, threshold=threshold, chosen=True, tuning=None)
            else:
                self._fitted = self._fit.flagging(_check_contamination(contamination))
                self.contamination = contamination
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Compute each row's log density. It never depends on the other rows.

        Parameters
        ----------
        X : array, frame or Table of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
            -inf for a row that holds an infinity, or no value at all.
        """
        return self._score(self._fit, X)

    def severity(self, X: Any) -> np.ndarray:
        """Say how rare each row is among normal rows, on one scale for every kind of detector.

        Parameters
        ----------
        X : array, frame or Table of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
            -log10 of the share of normal rows that are at least as unlikely: 2 is one in 100, and
            3 one in 1,000. Beyond the number of training rows it is an extrapolation.
        """
        fit = self._fit
        return fit.new_rows.severity(fit.model.mixture.top - self._score(fit, X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute each row's log density less the threshold.

        Parameters
        ----------
        X : array, frame or Table of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
            Negative for an anomaly.
        """
        fit = self._fit
        scores = self._score(fit, X)
        scores -= fit.threshold
        return scores

    def is_anomaly(self, X: Any) -> np.ndarray:
        """Flag the rows whose log density is below the threshold.

        Parameters
        ----------
        X : array, frame or Table of shape (n_rows, n_features)

        Returns
        -------
        bool ndarray of shape (n_rows,)
        """
        fit = self._fit
        return self._score(fit, X) < fit.threshold

    def predict(self, X: Any) -> np.ndarray:
        """Flag rows in scikit-learn's signs.

        Parameters
        ----------
        X : array, frame or Table of shape (n_rows, n_features)

        Returns
        -------
        int ndarray of shape (n_rows,)
            -1 for an anomaly, and 1 for a normal row.
        """
        return np.where(self.is_anomaly(X), -1, 1)

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """`fit`, and then `predict` on the same rows.

        Parameters
        ----------
        X : array, frame or Table of shape (n_rows, n_features)
        y : ignored

        Returns
        -------
        int ndarray of shape (n_rows,)
        """
        return self.fit(X).predict(X)

    def score(self, X: Any, y: Any = None) -> float:
        """Average the log densities of the rows that have a finite one.

        Parameters
        ----------
        X : array, frame or Table of shape (n_rows, n_features)
        y : ignored

        Returns
        -------
        float
        """
        scores = self.score_samples(X)
        finite = scores > -np.inf
        return float(scores.mean(where=finite)) if finite.any() else -np.inf

    def explain(self, X: Any, n: int = 3) -> Explanation:
        """Find each row's features that are most to blame, with observed and expected values.

        Parameters
        ----------
        X : array, frame or Table of shape (n_rows, n_features)
        n : int
            The most features for a row.

        Returns
        -------
        Explanation
        """
        fit, n = self._fit, check_integer("n", n)
        rows = fit.rows_to_score(X)
        n_cells = min(n, rows.n_features + len(rows.categories)) * rows.n_rows
        require_memory(48 * n_cells, f"explaining {rows.n_rows:,} rows")
        with self._threads():
            return fit.model.explain(rows, fit.names or rows.names, n)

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
    def comparison_(self) -> Comparison | None:
        """The kinds that `select_detector` tried, best first, if it made this fit."""
        return self._fit.comparison

    @property
    def n_features_in_(self) -> int:
        """The number of metrics."""
        return self._fit.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The metrics' names, if the columns had names."""
        if self._fit.names is None:
            raise AttributeError("this detector was fitted without feature names")
        return np.array(self._fit.names, object)

    @property
    def categories_(self) -> dict[str, list[str]]:
        """The columns of categories that are scored, each with the values that were seen."""
        return {name: sorted(seen) for name, seen in self._fit.model.categories.counts.items()}

    @property
    def left_out_(self) -> dict[str, str]:
        """The training columns that are not scored, each with the reason."""
        return dict(self._fit.left_out)

    @property
    def weights_(self) -> np.ndarray:
        """(components,). Components that no row needs are dropped."""
        return self._fit.model.mixture.weights.copy()

    @property
    def means_(self) -> np.ndarray:
        """(components, features)."""
        return self._fit.model.mixture.moments.means.copy()

    @property
    def covariances_(self) -> np.ndarray:
        """(components, features) or (components, features, features), after shrinkage."""
        return self._fit.model.mixture.covariances()

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags("outlier_detector", TargetTags(False), input_tags=InputTags(allow_nan=True))

    @property
    def _fit(self) -> FittedDetector:
        # One immutable object, so a thread that scores during a fit sees the old or the new.
        try:
            return self._fitted
        except AttributeError:
            raise self._not_fitted() from None

    def _settings(self) -> DetectorSettings:
        _check_contamination(self.contamination)
        return DetectorSettings(
            check_choice("covariance", self.covariance, ("diag", "full")) == "full",
            check_integer("n_components", self.n_components, 1, MAX_COMPONENTS),
            None if self.shrinkage is None else check_number("shrinkage", self.shrinkage, 0, 1),
            check_number("trim", self.trim, 0, 0.5),
            check_seed(self.random_state),
            check_choice("marginals", self.marginals, ("auto", "gaussian")) == "gaussian",
            check_number("pooling", self.pooling, 0, 1e9),
            check_integer("n_iter", self.n_iter),
        )

    def _threads(self) -> thread_limit:
        return thread_limit(check_threads(self.n_threads))

    def _score(self, fit: FittedDetector, X: Any) -> np.ndarray:
        with self._threads():
            return fit.model.score(fit.rows_to_score(X))

    def _to_state(self) -> State:
        return to_state(self._fit)

    def _restore(self, state: State, version: int) -> None:
        self._fitted = from_state(state, version)
        if version == 1:
            self.marginals = "gaussian"


def tune_on_scores(
    detector: GaussianDetector,
    scores: ScoreSource,
    *,
    beta: float = 1.0,
    min_precision: float | None = None,
) -> None:
    """Set the threshold that `detector.tune` would, from scores that may lie elsewhere.

    Parameters
    ----------
    detector : GaussianDetector
    scores : LabelledScores, or partitions of them
        Its `reduce(function, *args)` adds up `function(partition, *args)`.
    beta, min_precision
        As for `select_threshold`.
    """
    with detector._lock, detector._threads():
        best = search(scores, Goal(beta, min_precision))
        detector._fitted = replace(detector._fit, threshold=best.epsilon, chosen=True, tuning=best)


def marginal_log_density(
    detector: GaussianDetector, features: list[int], points: np.ndarray
) -> np.ndarray:
    """Compute a detector's log density of some of its features alone.

    Parameters
    ----------
    detector : GaussianDetector
    features : list of int
        Their positions.
    points : ndarray of shape (n_points, len(features))

    Returns
    -------
    ndarray of shape (n_points,)
    """
    return detector._fit.model.score_features(features, points)


def _check_contamination(contamination: Any) -> float:
    return check_number("contamination", contamination, 0, 0.5)
