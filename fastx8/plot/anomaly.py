"""Pictures of rows, and of a detector's density over two of their features."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastx8.anomaly import GaussianDetector, marginal_log_density
from fastx8.inputs import as_metrics
from fastx8.plot._axes import as_label, axes_or_new
from fastx8.textbook import PrincipalComponents

Features = Sequence[int | str]

_GRID_SIDE = 240
_MANY_POINTS = 5000


def scatter(
    X: Any, features: Features = (0, 1), labels: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw two features of `X`.

    Parameters
    ----------
    X : array, frame or Table of shape (n_rows, n_features)
    features : pair of names or positions
    labels : pair of str, optional
        The titles of the two axes.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> scatter([[14, 15], [13, 16]], labels=("Latency (ms)", "Throughput (mb/s)")).get_xlabel()
    'Latency (ms)'
    """
    table = as_metrics(X, categories=())
    return _draw_rows(table.X, table.feature_names, features, labels, ax)[0]


def contours(
    detector: GaussianDetector,
    X: Any,
    features: Features = (0, 1),
    labels: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows under the detector's density of those two features alone.

    There are seven contours, at every third power of ten below the peak.

    Parameters
    ----------
    detector : GaussianDetector
    X, features, labels
        As for `scatter`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> contours(GaussianDetector().fit(X), X).get_title()
    'Density contours from 1e-20 to 1e-02'
    """
    ax, pair = _draw_rows(*_matched(detector, X), features, labels, ax)
    means, covariances = detector.means_[:, pair], detector.covariances_
    variances = covariances[:, pair] if covariances.ndim == 2 else covariances[:, pair, pair]
    margins = 5 * np.sqrt(variances)  # past the first contour
    ax.update_datalim(np.vstack([means - margins, means + margins]))
    ax.margins(0.1)
    limits = ax.get_xlim(), ax.get_ylim()
    across, up = np.meshgrid(*(np.linspace(*limit, _GRID_SIDE) for limit in limits))
    points = np.column_stack([across.ravel(), up.ravel()])
    powers = marginal_log_density(detector, pair, points) / math.log(10)
    peak = max(powers.max(), marginal_log_density(detector, pair, means).max() / math.log(10))
    highest = (math.floor(peak - 0.3) - 1) // 3 * 3 + 1
    levels = range(highest - 18, highest + 1, 3)
    lines = ax.contour(
        across,
        up,
        powers.reshape(up.shape),
        levels,
        linestyles="solid",
        cmap="copper_r",
        linewidths=1,
    )
    ax.clabel(lines, fmt="1e%+03d", fontsize="x-small")
    ax.set_title(f"Density contours from 1e{levels[0]:+03d} to 1e{levels[-1]:+03d}")
    return ax


def anomalies(
    detector: GaussianDetector,
    X: Any,
    features: Features = (0, 1),
    labels: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw `contours`, with flagged rows ringed in red, and ε and any tuned F1 in the title.

    Parameters
    ----------
    detector, X, features, labels
        As for `contours`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> anomalies(GaussianDetector().fit(X).set_threshold(np.log(1e-3)), X).get_title()
    '3 of 300 rows flagged: ε = 1.00e-03'
    """
    ax = contours(detector, X, features, labels, ax)
    values, names = _matched(detector, X)
    pair, flagged = _positions(names, values.shape[1], features), detector.is_anomaly(X)
    ring: dict[str, Any] = {"marker": "o", "markersize": 11, "fillstyle": "none", "color": "red"}
    ax.plot(*values[:, pair][flagged].T, linestyle="none", **ring)
    # From its logarithm, since ε itself may be beyond a float's range.
    power, rest = divmod(detector.threshold_ / math.log(10) + 1e-9, 1)
    quality = "" if detector.tuning_ is None else f", F1 = {detector.tuning_.f1:.3f}"
    epsilon = f"{10**rest:.2f}e{power:+03.0f}"
    ax.set_title(f"{flagged.sum():,} of {len(flagged):,} rows flagged: ε = {epsilon}{quality}")
    return ax


def elbow(components: PrincipalComponents, ax: Axes | None = None) -> Axes:
    """Draw the cumulative sum of the eigenvalues that `principal_components` found.

    Parameters
    ----------
    components : PrincipalComponents
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import fastx8 as fx
    >>> elbow(fx.principal_components([[1, 2], [2, 4], [3, 6]])).get_title()
    '1 of 2 components hold 95% of the variance'
    """
    if not isinstance(components, PrincipalComponents):
        raise TypeError(
            f"components must come from principal_components; got {type(components).__name__}"
        )
    ax, sums = axes_or_new(ax), components.eigenvalues.cumsum()
    ax.plot(np.arange(1, len(sums) + 1), sums, marker="o" if len(sums) <= 50 else None)
    ax.axhline(0.95 * sums[-1], color="grey", linestyle=":")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_ylim(bottom=0)
    ax.grid(alpha=0.3)
    needed = sums.searchsorted(0.95 * sums[-1]) + 1
    title = f"{needed:,} of {len(sums):,} components hold 95% of the variance"
    ax.set(xlabel="Components", ylabel="Cumulative sum of eigenvalues", title=title)
    return ax


def _positions(names: list[str] | None, n_features: int, features: Features) -> list[int]:
    known: dict[Any, int] = {name: position for position, name in enumerate(names or ())}
    known |= {position: position for position in range(n_features)}
    is_pair = np.ndim(features) == 1 and not any(isinstance(f, bool | float) for f in features)
    pair = [known.get(feature, -1) for feature in features] if is_pair else []
    if len(pair) != 2 or -1 in pair or pair[0] == pair[1]:
        among = f"names or positions among {names}" if names else f"positions below {n_features}"
        raise ValueError(f"features must be two different {among}; got {features!r}")
    return pair


def _matched(detector: GaussianDetector, X: Any) -> tuple[np.ndarray, list[str] | None]:
    """The detector's features of `X`, and their names."""
    if not isinstance(detector, GaussianDetector):
        raise TypeError(f"detector must be a GaussianDetector; got {type(detector).__name__}")
    names = list(getattr(detector, "feature_names_in_", ())) or None
    table = as_metrics(X, names, ())
    detector.score_samples(table.X[:0])  # checks the width
    return table.X, names or table.feature_names


def _draw_rows(
    X: np.ndarray,
    names: list[str] | None,
    features: Features,
    labels: Sequence[str] | None,
    ax: Axes | None,
) -> tuple[Axes, list[int]]:
    pair = _positions(names, X.shape[1], features)
    if labels is None:
        labels = [names[position] if names else f"Column {position}" for position in pair]
    if np.shape(labels) != (2,):
        raise ValueError(f"labels must be the titles of the two axes; got {labels!r}")
    ax, many = axes_or_new(ax), len(X) > _MANY_POINTS
    style: Any = {"marker": ".", "markersize": 1} if many else {"marker": "x", "markersize": 4}
    ax.plot(*X[:, pair].T, linestyle="none", rasterized=many, **style)
    ax.set(xlabel=as_label(labels[0]), ylabel=as_label(labels[1]))
    return ax, pair
