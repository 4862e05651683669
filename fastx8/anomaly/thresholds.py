"""Choosing a threshold from labelled scores. A row is flagged when its score is below it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastx8._base.checks import check_integer
from fastx8._kernels.anomaly.counting import count_below, least_above
from fastx8.anomaly.labels import anomaly_mask, as_column, check_both_kinds
from fastx8.anomaly.search import Goal, LabelledScores, Threshold, midway, quality, search

MAX_STEPS = 1_000_000


class ThresholdCurve(NamedTuple):
    """How well each of many thresholds matches the labels.

    Attributes
    ----------
    epsilon, f1, precision, recall : ndarray of shape (n_thresholds,)
        By rising epsilon.
    """

    epsilon: np.ndarray
    f1: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


def select_threshold(
    labels: ArrayLike,
    density: ArrayLike,
    steps: int | None = None,
    *,
    beta: float = 1.0,
    min_precision: float | None = None,
    anomaly_label: Any = None,
) -> Threshold:
    """Find the lowest epsilon at which flagging `density < epsilon` has the best F1.

    Parameters
    ----------
    labels : array of shape (n_rows,)
        1 or True for an anomaly.
    density : array of shape (n_rows,)
        Densities, or their logarithms.
    steps : int, optional
        Try the textbook's even grid of this many values. By default the search is exact, and
        epsilon lies midway between two neighbouring densities.
    beta : float
        Seek the best F-beta. Above 1 it favours recall.
    min_precision : float, optional
        Seek the best recall at this precision.
    anomaly_label : optional
        Another mark for an anomaly.

    Returns
    -------
    Threshold

    Examples
    --------
    >>> select_threshold([1, 1, 0, 0, 0], [1, 2, 3, 4, 1e6])
    Threshold(epsilon=2.5, f1=1.0, precision=1.0, recall=1.0)
    """
    goal = Goal(beta, min_precision)
    scored, highest = _labelled(labels, density, anomaly_label)
    if steps is None:
        return search(scored, goal, highest.dtype)
    grid, (hits, flagged) = _sweep(scored, highest, steps)
    best = goal.best(goal.merit(hits, flagged, len(scored.anomalies)))
    measures = quality(hits[best], flagged[best], len(scored.anomalies))
    return Threshold(float(grid[best]), *map(float, measures))


def threshold_curve(
    labels: ArrayLike, density: ArrayLike, steps: int | None = None, *, anomaly_label: Any = None
) -> ThresholdCurve:
    """Measure F1, precision and recall just above each distinct density, or on a grid.

    Parameters
    ----------
    labels, density, steps, anomaly_label
        As for `select_threshold`.

    Returns
    -------
    ThresholdCurve

    Examples
    --------
    >>> threshold_curve([1, 0, 1], [1.0, 2.0, 4.0]).recall
    array([0.5, 0.5, 1. ])
    """
    scored, highest = _labelled(labels, density, anomaly_label)
    if steps is None:
        scores = np.sort(scored.scores)
        flagged = np.flatnonzero(np.append(scores[1:] != scores[:-1], True)) + 1
        distinct = scores[flagged - 1]
        hits = np.bincount(distinct.searchsorted(scored.anomalies), None, len(distinct)).cumsum()
        epsilon = midway(distinct, np.append(distinct[1:], np.inf), highest.dtype)
    else:
        epsilon, (hits, flagged) = _sweep(scored, highest, steps)
    return ThresholdCurve(epsilon, *quality(hits, flagged, len(scored.anomalies)))


def _labelled(
    labels: ArrayLike, density: ArrayLike, anomaly_label: Any
) -> tuple[LabelledScores, np.floating]:
    """The checked arguments, and the highest density, as a float32 if the densities are."""
    density = as_column("density", density)
    if density.dtype.kind not in "fiu":
        raise TypeError(f"density must hold numbers; got {density.dtype}")
    scored = LabelledScores(density, anomaly_mask("labels", labels, len(density), anomaly_label))
    check_both_kinds(len(scored.anomalies), len(density))
    highest = (density if density.dtype == np.float32 else scored.scores).max()
    if not highest < np.inf:
        raise ValueError(
            f"density holds {highest}, which no threshold can flag; if it overflowed, "
            "use log_density"
        )
    return scored, highest


def _sweep(
    scored: LabelledScores, highest: np.floating, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """An even grid over the finite densities, and the anomalies and the rows below each point."""
    check_integer("steps", steps, 2, MAX_STEPS)
    lowest = highest.dtype.type(least_above(scored.scores, -np.inf))
    if not np.isfinite(float(highest) - float(lowest)):
        raise ValueError(f"steps needs densities with a finite range; got {lowest} to {highest}")
    grid = np.linspace(lowest, highest, steps)
    points = grid.astype(np.float64)
    return grid, np.array(
        [scored.anomalies.searchsorted(points), count_below(scored.scores, points)]
    )
