"""Pictures of rows, and of a detector's density over two of their features."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastx8.anomaly import GaussianDetector, PrincipalComponents
from fastx8.anomaly.inputs import as_rows
from fastx8.anomaly.rows import Rows
from fastx8.plot._axes import axes_or_new

Features = Sequence[int | str]

_GRID_SIDE = 240
_MANY_POINTS = 5000


def scatter(
    X: Any, features: Features = (0, 1), labels: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw two features of `X`, given by name or position. `labels` titles the two axes.

    >>> scatter([[14, 15], [13, 16]], labels=("Latency (ms)", "Throughput (mb/s)")).get_xlabel()
    'Latency (ms)'
    """
    rows = as_rows(X)
    return _draw_rows(rows, _positions(rows.names, rows.n_features, features), labels, ax)


def contours(
    detector: GaussianDetector,
    X: Any,
    features: Features = (0, 1),
    labels: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows under the detector's density of those two features alone.

    There are seven contours, at every third power of ten below the peak.

    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> contours(GaussianDetector().fit(X), X).get_title()
    'Density contours from 1e-20 to 1e-02'
    """
    rows, pair = _matched(detector, X, features)
    ax = _draw_rows(rows, pair, labels, ax)
    model = detector._fit.model.marginal(pair)
    reach = 5 * np.sqrt(model.moments.variances)  # past the first contour
    ax.update_datalim(np.vstack([model.moments.means - reach, model.moments.means + reach]))
    ax.margins(0.1)
    limits = ax.get_xlim(), ax.get_ylim()
    across, up = np.meshgrid(*(np.linspace(*limit, _GRID_SIDE) for limit in limits))
    powers = model.score(Rows(np.column_stack([across.ravel(), up.ravel()]))) / math.log(10)
    highest = (math.floor(model.peaks.max() / math.log(10) - 0.3) - 1) // 3 * 3 + 1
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

    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> anomalies(GaussianDetector().fit(X).set_threshold(np.log(1e-3)), X).get_title()
    '3 of 300 rows flagged: ε = 1.00e-03'
    """
    ax = contours(detector, X, features, labels, ax)
    rows, pair = _matched(detector, X, features)
    flagged = detector.is_anomaly(X)
    ring: dict[str, Any] = {"marker": "o", "markersize": 11, "fillstyle": "none", "color": "red"}
    ax.plot(*(rows.column(position)[flagged] for position in pair), linestyle="none", **ring)
    # From its logarithm, since ε itself may be beyond a float's range.
    power, rest = divmod(detector.threshold_ / math.log(10) + 1e-9, 1)
    quality = "" if detector.tuning_ is None else f", F1 = {detector.tuning_.f1:.3f}"
    epsilon = f"{10**rest:.2f}e{power:+03.0f}"
    ax.set_title(f"{flagged.sum():,} of {len(flagged):,} rows flagged: ε = {epsilon}{quality}")
    return ax


def elbow(components: PrincipalComponents, ax: Axes | None = None) -> Axes:
    """Draw the cumulative sum of the eigenvalues that `principal_components` found.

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
    pair = [known.get(feature, -1) for feature in features]
    if len(pair) != 2 or -1 in pair or pair[0] == pair[1]:
        among = f"names or positions among {names}" if names else f"positions below {n_features}"
        raise ValueError(f"features must be two different {among}; got {features!r}")
    return pair


def _matched(detector: GaussianDetector, X: Any, features: Features) -> tuple[Rows, list[int]]:
    rows = detector._fit.rows_to_score(X)
    rows.names = detector._fit.names or rows.names
    return rows, _positions(rows.names, rows.n_features, features)


def _draw_rows(rows: Rows, pair: list[int], labels: Sequence[str] | None, ax: Axes | None) -> Axes:
    if labels is None:
        labels = [rows.names[position] if rows.names else f"Column {position}" for position in pair]
    if isinstance(labels, str) or len(labels) != 2:
        raise ValueError(f"labels must be the titles of the two axes; got {labels!r}")
    ax, many = axes_or_new(ax), rows.n_rows > _MANY_POINTS
    style: Any = {"marker": ".", "markersize": 1} if many else {"marker": "x", "markersize": 4}
    ax.plot(*map(rows.column, pair), linestyle="none", rasterized=many, **style)
    ax.set_xlabel(labels[0], parse_math=False)
    ax.set_ylabel(labels[1], parse_math=False)
    return ax
