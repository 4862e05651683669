"""Choosing the kind of detector, with labelled rows or without."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastx8._base.checks import check_threads
from fastx8._base.progress import steps_with_progress
from fastx8._kernels.anomaly.chunks import row_cost
from fastx8._kernels.runtime import thread_limit
from fastx8.anomaly.calibration import HELD_OUT_ROWS, spread_of, without_incidents
from fastx8.anomaly.categories import Categories
from fastx8.anomaly.detector import GaussianDetector
from fastx8.anomaly.em import Fitter
from fastx8.anomaly.fitted import Comparison, FittedDetector
from fastx8.anomaly.fitting import fit_model
from fastx8.anomaly.labels import anomaly_mask, check_both_kinds
from fastx8.anomaly.rows import MetricRows, RowSource, spread_positions
from fastx8.anomaly.search import Goal
from fastx8.anomaly.settings import DetectorSettings
from fastx8.anomaly.thresholds import threshold_curve
from fastx8.textbook import check_size

_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 2**24
# Threads would save so small a table a tenth of a second, and take seconds more to compile.
_SMALL_CELLS = 20_000
_SIZES = (1, 2, 4, 8, 16, 32, 64)
# Tuned on ADBench. Further steps of EM raise the likelihood, and find no more anomalies.
_ROWS_PER_COMPONENT, _EM_STEPS = 10, 3
_STEADIED = {"shrinkage": 0.03, "pooling": 20.0}
# Bounds on one fit: about a tenth of a second a pass for a mixture, and a covariance's side.
_PASS_WORK, _FULL_FEATURES = 5e8, 2000


def select_detector(
    X: Any,
    X_val: Any = None,
    y_val: ArrayLike | None = None,
    *,
    contamination: float | None = None,
    beta: float = 1.0,
    min_precision: float | None = None,
    anomaly_label: Any = None,
    trim: float = 0.0,
    random_state: int | None = 0,
    n_threads: int | None = None,
) -> GaussianDetector:
    """Fit the kind of detector that suits the data best.

    With no labels, that is the largest mixture that the rows support. With labels, several kinds
    are tried, and the simplest with the highest average precision comes back tuned.

    Parameters
    ----------
    X : array, frame or Table of shape (n_rows, n_features)
        Normal rows. It may also be a `RowSource`.
    X_val : array, frame or Table of shape (n_labelled, n_features), optional
    y_val : array of shape (n_labelled,), optional
        1 or True for an anomaly.
    contamination : float, optional
        With no labels, the share of new normal rows to flag. The default is 0.01.
    beta, min_precision, anomaly_label
        With labels, as for `select_threshold`.
    trim, random_state, n_threads
        As for `GaussianDetector`.

    Returns
    -------
    GaussianDetector
        With labels, its `comparison_` lists the kinds that were tried.

    Examples
    --------
    >>> import fastx8 as fx
    >>> X, _, _ = fx.datasets.make_server_metrics(2000, anomaly_fraction=0)
    >>> X_val, y_val, _ = fx.datasets.make_server_metrics(1000, random_state=1)
    >>> select_detector(X).covariance
    'full'
    >>> select_detector(X, X_val, y_val).tuning_.f1 > 0.9
    True
    """
    if (X_val is None) != (y_val is None):
        raise ValueError("pass X_val= and y_val= together, or neither")
    if X_val is None and (Goal(beta, min_precision) != Goal() or anomaly_label is not None):
        raise ValueError("beta=, min_precision= and anomaly_label= need labelled rows")
    if X_val is not None and contamination is not None:
        raise ValueError("contamination= and labelled rows each set the threshold; pass only one")
    Goal(beta, min_precision)
    detector = GaussianDetector(trim=trim, random_state=random_state, n_threads=n_threads)
    if contamination is not None:
        detector.contamination = contamination
    detector._settings()
    check_threads(n_threads)
    source = X if isinstance(X, RowSource) else MetricRows.for_fitting(X)
    check_size(source.n_rows, source.n_features, full=False)
    is_small = source.n_rows * source.n_features < _SMALL_CELLS
    with thread_limit(1 if is_small else n_threads):
        sample, others = _split(source)
        if y_val is None:
            fit = _fit(source, sample, others, _settings_of(detector, _kind_for(sample)))
            detector._fitted = fit.flagging(detector.contamination)
            return detector
        comparison = _compare(detector, sample, X_val, y_val, anomaly_label)
        best = {name: comparison[0][name] for name in detector.get_params().keys() & comparison[0]}
        fit = _fit(source, sample, others, _settings_of(detector, best))
    detector._fitted = replace(fit, comparison=comparison)
    goal: dict[str, Any] = {"beta": beta, "min_precision": min_precision}
    return detector.tune(X_val, y_val, anomaly_label=anomaly_label, **goal)


def _settings_of(detector: GaussianDetector, kind: dict[str, Any]) -> DetectorSettings:
    """Make the detector this kind. Trimming, and gaps in one Gaussian, need EM to converge."""
    is_quick = kind["n_components"] > 1 and not detector.trim
    n_iter = _EM_STEPS if is_quick else GaussianDetector().n_iter
    return detector.set_params(**kind, n_iter=n_iter)._settings()


def _split(source: RowSource) -> tuple[MetricRows, MetricRows | None]:
    """Rows to fit a mixture to, and if there are enough to spare, others to calibrate it on."""
    size = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // source.n_features, 100))
    rows = source.take(spread_positions(source.n_rows, 3 * size))
    if rows.n_rows < size + min(size, HELD_OUT_ROWS):
        return rows, None
    # Neighbours in time are alike, so the two parts take turns in runs of rows.
    is_fitted = np.arange(rows.n_rows) * 100 % rows.n_rows < size
    sample = rows.take(np.flatnonzero(is_fitted))
    if np.isnan(sample.X).all(axis=0).any():
        return rows, None
    return sample, rows.take(np.flatnonzero(~is_fitted))


def _fit(
    source: RowSource, sample: MetricRows, others: MetricRows | None, settings: DetectorSettings
) -> FittedDetector:
    """More rows than the sample's would barely change a mixture, and would cost many passes."""
    if others is None or settings.n_components == 1:
        return FittedDetector.fit(source, settings)
    model = fit_model(sample, settings)
    model = replace(model, categories=source.reduce(Categories.of))
    spread = without_incidents(spread_of(others, model), Fitter(others, settings, model.marginals))
    return FittedDetector.of(source, model, spread, held_out=True)


def _kind_for(rows: MetricRows) -> dict[str, Any]:
    """The best kind when nothing is known of the anomalies: many small, full Gaussians."""
    if rows.n_features > _FULL_FEATURES:
        return _kind("diag", 1, steadied=False)
    n_components = min(_most_components(rows, full=True), _SIZES[-1])
    return _kind("full", n_components, steadied=n_components > 1)


def _kind(covariance: str, n_components: int, steadied: bool) -> dict[str, Any]:
    kind = {"covariance": covariance, "n_components": n_components}
    return kind | (_STEADIED if steadied else {"shrinkage": None, "pooling": 0.0})


def _most_components(rows: MetricRows, full: bool) -> int:
    """The most components that the rows support, and that are quick to fit."""
    # Setting up and factorising a component costs about as much as 24 rows a feature.
    work = float((rows.n_rows + 24 * rows.n_features) * row_cost(1, rows.n_features, full))
    if full:
        work *= 1 + 8 * np.isnan(rows.X).any(axis=1).mean()
    return max(int(min(rows.n_rows / _ROWS_PER_COMPONENT, _PASS_WORK / work)), 1)


def _kinds_to_try(rows: MetricRows) -> Iterator[dict[str, Any]]:
    """Simplest first."""
    most = {"diag": _most_components(rows, full=False), "full": _most_components(rows, full=True)}
    if rows.n_features > _FULL_FEATURES:
        most["full"] = 0
    for size, covariance, steadied in product(_SIZES, most, (False, True)):
        # Shrinking one diagonal Gaussian would not change the order of its scores.
        if size <= most[covariance] and (size, covariance, steadied) != (1, "diag", True):
            yield _kind(covariance, size, steadied)


def _compare(
    detector: GaussianDetector, rows: MetricRows, X_val: Any, y_val: ArrayLike, anomaly_label: Any
) -> Comparison:
    """Each kind's settings and its quality on the labelled rows, best first."""
    validation = FittedDetector.fit(rows, detector._settings()).match(X_val)
    labels = anomaly_mask("y_val", y_val, validation.n_rows, anomaly_label)
    check_both_kinds(int(labels.sum()), len(labels))
    kinds, trials = list(_kinds_to_try(rows)), []
    for index in steps_with_progress(len(kinds), "Comparing detectors"):
        model = fit_model(rows, _settings_of(detector, kinds[index]))
        curve = threshold_curve(labels, model.score(validation))
        precision = float((np.diff(curve.recall, prepend=0) * curve.precision).sum().round(12))
        trials.append(kinds[index] | {"average_precision": precision, "f1": float(curve.f1.max())})
    return sorted(trials, key=lambda trial: -trial["average_precision"])
