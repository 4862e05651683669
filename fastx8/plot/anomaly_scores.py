"""Pictures of scores: against the threshold, in row order, and one row's reasons."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastx8._base.checks import check_integer, check_number
from fastx8.anomaly import Explanation, GaussianDetector, ThresholdCurve, anomaly_mask, describe
from fastx8.plot._axes import as_label, axes_or_new


def threshold_curve(
    curve: ThresholdCurve, threshold: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw precision, recall and F1 against the threshold.

    Parameters
    ----------
    curve : ThresholdCurve
    threshold : float, optional
        The one to mark. By default it is that of the best F1.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastx8 as fx
    >>> threshold_curve(fx.threshold_curve([1, 1, 0, 0], [1, 2, 3, 4])).get_title()
    'Best F1: 1.000, at 2.5'
    """
    if not isinstance(curve, ThresholdCurve):
        raise TypeError(f"curve must come from threshold_curve; got {type(curve).__name__}")
    best = curve.f1.argmax()
    marked = curve.epsilon[best] if threshold is None else check_number("threshold", threshold)
    ax = axes_or_new(ax)
    for label, values in (("Precision", curve.precision), ("Recall", curve.recall)):
        ax.plot(curve.epsilon, values, label=label, drawstyle="steps-mid", linewidth=1)
    ax.plot(curve.epsilon, curve.f1, label="F1", drawstyle="steps-mid", linewidth=2)
    ax.axvline(marked, color="red", linestyle="--", linewidth=1, label="Threshold")
    low, high = curve.epsilon[0], curve.epsilon[-1]
    if low > 0 and high > 30 * low:
        ax.set_xscale("log")
    elif low < (edge := _edge(marked, high)) < high:
        ax.set_xlim(edge, high + (high - edge) / 20)
    ax.grid(alpha=0.3)
    ax.legend(loc="center left")
    title = f"Best F1: {curve.f1[best]:.3f}, at {curve.epsilon[best]:.4g}"
    ax.set(xlabel="Threshold", ylim=(-0.02, 1.02), title=title)
    return ax


def scores(detector: GaussianDetector, X: Any, labels: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the scores in row order, with the threshold and the flags.

    Scores far below the threshold, -inf among them, are drawn along the bottom.

    Parameters
    ----------
    detector : GaussianDetector
    X : array, frame or Table of shape (n_rows, n_features)
    labels : array of shape (n_rows,), optional
        1 or True for an anomaly, which is then marked along the top.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> scores(GaussianDetector().fit(X), X).get_title()
    '2 of 300 rows flagged'
    """
    values, threshold = detector.score_samples(X), detector.threshold_
    known = None if labels is None else anomaly_mask("labels", labels, len(values))
    flagged, edge = values < threshold, _edge(threshold, values.max(initial=threshold + 1))
    values, ax = np.maximum(values, edge), axes_or_new(ax)
    ax.plot(values, linewidth=0.6)
    ax.axhline(threshold, color="red", linestyle="--", linewidth=1, label="Threshold")
    ax.plot(flagged.nonzero()[0], values[flagged], ".", color="red", label="Flagged")
    if known is not None:
        at_top: dict[str, Any] = {
            "transform": ax.get_xaxis_transform(),
            "color": "black",
            "label": "Labelled",
        }
        ax.plot(known.nonzero()[0], np.full(known.sum(), 0.98), "|", **at_top)
    ax.legend(loc="lower left")
    title = f"{flagged.sum():,} of {len(flagged):,} rows flagged"
    ax.set(xlabel="Row", ylabel="Log density", title=title)
    return ax


def explanation(explanation: Explanation, row: int = 0, ax: Axes | None = None) -> Axes:
    """Draw how far each blamed feature of one explained row is from its expected value.

    Parameters
    ----------
    explanation : Explanation
    row : int
        Its position among the explained rows.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> detector = GaussianDetector().fit([[1, 10], [3, 30]])
    >>> explanation(detector.explain([[2, 70]])).get_yticklabels()[0].get_text()
    'column 1 = 70 (expected 20)'
    """
    if not isinstance(explanation, Explanation):
        raise TypeError(f"explanation must come from explain; got {type(explanation).__name__}")
    row = check_integer("row", row, 0, len(explanation) - 1)
    ax, deviations = axes_or_new(ax), explanation.deviation[row]
    longest = max(np.abs(deviations).max(where=np.isfinite(deviations), initial=0), 3)
    lengths = np.nan_to_num(deviations, posinf=2 * longest, neginf=-2 * longest)
    bars = ax.barh(range(len(lengths)), lengths, color=np.where(lengths > 0, "tab:red", "tab:blue"))
    ax.bar_label(bars, ["" if np.isnan(z) else f"{z:+.3g}" for z in deviations], padding=3)
    fields = explanation.feature, explanation.observed, explanation.expected, explanation.category
    texts = map(describe, *(field[row] for field in fields if field is not None))
    ax.set_yticks(range(len(lengths)), [as_label(text) for text in texts])
    ax.axvline(0, color="black", linewidth=0.8)
    ax.yaxis.set_inverted(True)
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.set(xlabel="Standard deviations from the expected value", title="Features most to blame")
    return ax


def _edge(threshold: float, highest: float) -> float:
    """The lowest score worth room: one spike can lie so far out that it flattens all the rest."""
    return threshold - 6 * (highest - threshold)
