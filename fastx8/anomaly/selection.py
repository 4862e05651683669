"""Choosing the kind of detector from labelled rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastx8._base.progress import steps_with_progress
from fastx8.anomaly.detector import GaussianDetector
from fastx8.anomaly.fitting import sample_of, warn_of_counters
from fastx8.anomaly.inputs import as_rows
from fastx8.anomaly.labels import anomaly_mask, check_both_kinds
from fastx8.anomaly.moments import row_cost
from fastx8.anomaly.rows import Rows
from fastx8.anomaly.thresholds import Goal, threshold_curve

_TRIAL_ROWS, _TRIAL_CELLS = 50_000, 2**24
_ROWS_A_COMPONENT = 10
# Bounds on one trial: about a tenth of a second a pass for a mixture, and its covariance's side.
_PASS_WORK, _FULL_FEATURES = 5e8, 2000


def select_detector(
    X: Any,
    X_val: Any,
    y_val: ArrayLike,
    *,
    beta: float = 1.0,
    min_precision: float | None = None,
    anomaly_label: Any = None,
    trim: float = 0.0,
    random_state: int | None = 0,
    n_threads: int | None = None,
) -> GaussianDetector:
    """Fit several kinds of detector on `X`, and return the best on the labelled rows, tuned.

    Best means the highest average precision, and the simplest among equals. The result's
    `comparison_` lists them all. The options are those of `GaussianDetector` and its `tune`.

    >>> import fastx8 as fx
    >>> X, _, _ = fx.datasets.make_server_metrics(2000, anomaly_fraction=0)
    >>> X_val, y_val, _ = fx.datasets.make_server_metrics(1000, random_state=1)
    >>> detector = select_detector(X, X_val, y_val)
    >>> detector.covariance, detector.tuning_.f1 > 0.9
    ('full', True)
    """
    Goal(beta, min_precision)
    shared: dict[str, Any] = {"trim": trim, "random_state": random_state, "n_threads": n_threads}
    seed = GaussianDetector(**shared)._kind().seed
    rows = as_rows(X)
    warn_of_counters(rows)
    size = min(_TRIAL_ROWS, max(_TRIAL_CELLS // rows.n_features, 100))
    sample = Rows(sample_of(rows, size, np.random.default_rng(seed)), rows.names)
    validation = as_rows(X_val, rows.names)
    labels = anomaly_mask("y_val", y_val, validation.n_rows, anomaly_label)
    check_both_kinds(int(labels.sum()), len(labels))

    kinds, comparison = list(_kinds_for(sample)), []
    best, highest = GaussianDetector(), -1.0
    for index in steps_with_progress(len(kinds), "Comparing detectors"):
        trial = GaussianDetector(**kinds[index], **shared)._fit_source(sample)
        curve = threshold_curve(labels, trial.score_samples(validation))
        precision = float((np.diff(curve.recall, prepend=0) * curve.precision).sum().round(12))
        comparison.append(
            kinds[index] | {"average_precision": precision, "f1": float(curve.f1.max())}
        )
        if precision > highest:
            best, highest = trial, precision
    if sample.n_rows < rows.n_rows:
        best._fit_source(rows)
    comparison.sort(key=lambda trial: -trial["average_precision"])
    best._fitted = replace(best._fit, comparison=comparison)
    return best.tune(validation, labels, beta=beta, min_precision=min_precision)


def _kinds_for(rows: Rows) -> Iterator[dict[str, Any]]:
    """The settings that the data's size supports, simplest first."""
    values = rows.take(slice(None))
    gappy_share = np.isnan(values).any(axis=1).mean() if rows.n_rows else 0
    sizes, shrinkages = (1, 2, 4, 8, 16, 32, 64), (None, 0.1)
    for n_components, full, shrinkage in product(sizes, (False, True), shrinkages):
        # Setting up and factorising a component costs about as much as this many more rows.
        work = (rows.n_rows + 24 * rows.n_features) * row_cost(n_components, rows.n_features, full)
        if n_components > 1:
            enough_rows = rows.n_rows >= _ROWS_A_COMPONENT * n_components
            supported = enough_rows and work * (1 + 8 * full * gappy_share) <= _PASS_WORK
        else:  # shrinking one diagonal Gaussian would not change the order of its scores
            supported = rows.n_features <= _FULL_FEATURES if full else shrinkage is None
        if supported:
            covariance = "full" if full else "diag"
            yield {"covariance": covariance, "n_components": n_components, "shrinkage": shrinkage}
