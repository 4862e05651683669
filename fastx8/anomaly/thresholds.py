"""Choosing a threshold from labelled scores. A row is flagged when its score is below it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fastx8._base.checks import check_integer, check_number, read_only
from fastx8._kernels.anomaly.blocks import count_tasks
from fastx8._kernels.anomaly.counting import (
    bracket,
    count_between,
    count_distinct,
    count_on_grid,
    search_tree,
)
from fastx8.anomaly.labels import anomaly_mask, as_column, check_both_kinds

MAX_STEPS = 1_000_000
# Few cuts rule out most of the range cheaply, and what is left holds few rows.
_FIRST_CUTS, _MOST_CUTS = 64, 8**5


class Threshold(NamedTuple):
    """A threshold, and how well flagging the scores below it matches the labels."""

    epsilon: float
    f1: float
    precision: float
    recall: float


class ThresholdCurve(NamedTuple):
    """The fields of `Threshold` as arrays, by rising epsilon."""

    epsilon: np.ndarray
    f1: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


class Scored:
    """Scores with labels. Its methods' results, as lists, add up over partitions."""

    def __init__(self, scores: np.ndarray, mask: np.ndarray) -> None:
        self.scores = read_only(np.ascontiguousarray(scores, np.float64))
        self.anomalies = self.scores.compress(mask)
        self.anomalies.sort()

    def reduce(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(self, *args)

    def sizes(self) -> np.ndarray:
        return np.array([len(self.anomalies), len(self.scores)])

    def count_up_to(self, cuts: np.ndarray) -> np.ndarray:
        """The anomalies, and all rows, that score at most each of the ascending cuts."""
        n_tasks = count_tasks(len(self.scores), 2)
        counts = np.zeros((n_tasks, len(cuts)), np.int64)
        count_between(self.scores, cuts, search_tree(cuts), counts, n_tasks)
        flagged = counts.sum(axis=0)[: len(cuts)].cumsum()
        return np.array([self.anomalies.searchsorted(cuts, "right"), flagged])

    def bracket(self, low: float, high: float) -> list[np.ndarray]:
        """Rows of a score above `low` and one up to `high`, the nearest to each among them."""
        n_tasks = count_tasks(len(self.scores), 1)
        out = np.empty((n_tasks, 2))
        bracket(self.scores, low, high, out, n_tasks)
        return [out]

    def anomalies_within(self, lows: np.ndarray, highs: np.ndarray, most: int) -> list[np.ndarray]:
        """An even sample of the anomalies' scores that lie in any interval [low, high)."""
        starts, stops = self.anomalies.searchsorted(lows), self.anomalies.searchsorted(highs)
        ends = (stops - starts).cumsum()
        ranks = _spread(int(ends[-1]), most)
        intervals = ends.searchsorted(ranks, "right")
        return [self.anomalies[stops[intervals] - ends[intervals] + ranks]]


class Reducible(Protocol):
    def reduce(self, function: Callable[..., Any], *args: Any) -> Any:
        """The sum over `Scored` partitions of `function(partition, *args)`."""


def _spread(size: int, most: int) -> np.ndarray:
    """All positions below `size`, or `most` evenly spaced ones."""
    return np.arange(size) if size <= most else np.arange(1, most + 1) * size // (most + 1)


@dataclass(frozen=True)
class Goal:
    beta: float = 1.0
    min_precision: float | None = None

    def __post_init__(self) -> None:
        check_number("beta", self.beta, 0, 1e6, open_low=True)
        if self.min_precision is not None:
            check_number("min_precision", self.min_precision, 0, 1)
            if self.beta != 1:
                raise ValueError("pass beta or min_precision, not both")

    def merit(self, hits: np.ndarray, flagged: np.ndarray, n_anomalies: int) -> np.ndarray:
        """Rises with each anomaly flagged, and never with a normal row."""
        if self.min_precision is None:
            return hits / (self.beta**2 * n_anomalies + flagged)
        return hits * (hits / np.maximum(flagged, 1) >= self.min_precision)

    def best(self, merits: np.ndarray) -> int:
        index = int(merits.argmax())
        if self.min_precision is not None and merits[index] == 0:
            raise ValueError(
                f"no threshold reaches min_precision={self.min_precision} on these labels; lower it"
            )
        return index


def _quality(hits: Any, flagged: Any, n_anomalies: int) -> tuple[Any, Any, Any]:
    return 2 * hits / (flagged + n_anomalies), hits / np.maximum(flagged, 1), hits / n_anomalies


def _midway(low: Any, high: Any, dtype: Any) -> Any:
    """Above `low` and at most `high`, in the scores' own precision."""
    low, high = np.asarray(low, dtype), np.asarray(high, dtype)
    middle = np.where(high < np.inf, low / 2 + high / 2, np.nextafter(low, high))
    return np.where(middle > low, middle, high)


def search(source: Reducible, goal: Goal, dtype: Any = np.float64) -> Threshold:
    """The exact best threshold, by branch and bound, from counts alone.

    Only an anomaly's score can be the best cut. Each round counts the rows up to a few such
    scores, and the next looks only between neighbours that could still hide a better one.
    """
    n_anomalies, n_rows = source.reduce(Scored.sizes).tolist()
    check_both_kinds(n_anomalies, n_rows)
    cuts, counts = np.array([np.inf]), np.array([[n_anomalies], [n_rows]])
    lows, highs, most = np.array([-np.inf]), cuts, _FIRST_CUTS
    while len(lows):
        found = np.unique(np.concatenate(source.reduce(Scored.anomalies_within, lows, highs, most)))
        if len(found) == 0:
            break
        found = found[_spread(len(found), most)]
        cuts = np.concatenate([found, cuts])
        order = cuts.argsort()
        cuts = cuts[order]
        counts = np.concatenate([source.reduce(Scored.count_up_to, found), counts], 1)[:, order]
        hits, flagged = counts
        merits = goal.merit(hits, flagged, n_anomalies)
        # At best, all anomalies between two cuts come before all normal rows there.
        earlier_hits, earlier = np.concatenate([[[0], [0]], counts[:, :-1]], 1)
        hopes = goal.merit(hits, earlier + hits - earlier_hits, n_anomalies)
        still_open = (hopes >= merits.max()) & (hopes > 0) & (hits - earlier_hits > 1)
        still_open[-1] = hopes[-1] >= merits.max() and hits[-1] > earlier_hits[-1]
        lows = np.concatenate([[-np.inf], np.nextafter(cuts[:-1], np.inf)])[still_open]
        highs, most = cuts[still_open], min(8 * most, _MOST_CUTS)
    best = goal.best(merits[:-1])
    above = np.concatenate(source.reduce(Scored.bracket, cuts[best], cuts[best]))[:, 0].min()
    quality = _quality(hits[best], flagged[best], n_anomalies)
    return Threshold(float(_midway(cuts[best], above, dtype)), *map(float, quality))


def _scored(labels: Any, density: Any, anomaly_label: Any) -> tuple[Scored, np.ndarray]:
    """The checked arguments, and the least finite and the greatest density, in its dtype."""
    density = as_column("density", density)
    if density.dtype.kind not in "fiu":
        raise TypeError(f"density must hold numbers; got {density.dtype}")
    scored = Scored(density, anomaly_mask("labels", labels, len(density), anomaly_label))
    check_both_kinds(len(scored.anomalies), len(density))
    (ends,) = scored.bracket(-np.inf, np.inf)
    span = np.array([ends[:, 0].min(), ends[:, 1].max()])
    if not span[1] < np.inf:
        raise ValueError(
            f"density holds {span[1]}, which no threshold can flag; if it overflowed, "
            "use log_density"
        )
    return scored, span.astype(np.float32) if density.dtype == np.float32 else span


def _sweep(scored: Scored, span: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    check_integer("steps", steps, 2, MAX_STEPS)
    if not np.isfinite(float(span[1]) - float(span[0])):
        raise ValueError(f"steps needs densities with a finite range; got {span[0]} to {span[1]}")
    grid = np.linspace(span[0], span[1], steps)
    points = grid.astype(np.float64)
    if not (points[1:] - points[:-1]).min() > 1e-300:  # too fine to divide by
        return grid, scored.count_up_to(np.nextafter(points, -np.inf))
    n_tasks = count_tasks(len(scored.scores), 2)
    counts = np.zeros((n_tasks, steps), np.int64)
    count_on_grid(scored.scores, points, counts, n_tasks)
    return grid, np.array([scored.anomalies.searchsorted(points), counts.sum(axis=0).cumsum()])


def select_threshold(
    labels: ArrayLike,
    density: ArrayLike,
    steps: int | None = None,
    *,
    beta: float = 1.0,
    min_precision: float | None = None,
    anomaly_label: Any = None,
) -> Threshold:
    """The lowest epsilon at which flagging `density < epsilon` has the best F1.

    `labels` (rows,) holds 1 or True for an anomaly, unless `anomaly_label` names another mark.
    `density` (rows,) may as well hold log densities. By default the search is exact, and epsilon
    lies midway between two neighbouring densities; `steps=1000` tries the textbook's even grid.
    `beta` asks for the best F-beta, and `min_precision` for the best recall at that precision.

    >>> select_threshold([1, 1, 0, 0, 0], [1, 2, 3, 4, 1e6])
    Threshold(epsilon=2.5, f1=1.0, precision=1.0, recall=1.0)
    """
    goal = Goal(beta, min_precision)
    scored, span = _scored(labels, density, anomaly_label)
    if steps is None:
        return search(scored, goal, span.dtype)
    grid, (hits, flagged) = _sweep(scored, span, steps)
    best = goal.best(goal.merit(hits, flagged, len(scored.anomalies)))
    quality = _quality(hits[best], flagged[best], len(scored.anomalies))
    return Threshold(float(grid[best]), *map(float, quality))


def threshold_curve(
    labels: ArrayLike, density: ArrayLike, steps: int | None = None, *, anomaly_label: Any = None
) -> ThresholdCurve:
    """F1, precision and recall just above each distinct density, or at each of `steps` epsilons.

    The arguments are those of `select_threshold`.

    >>> threshold_curve([1, 0, 1], [1.0, 2.0, 4.0]).recall
    array([0.5, 0.5, 1. ])
    """
    scored, span = _scored(labels, density, anomaly_label)
    if steps is None:
        scores = np.sort(scored.scores)
        distinct, counts = np.empty(len(scores) + 1), np.empty((2, len(scores)))
        size = count_distinct(scores, scored.anomalies, distinct, counts)
        distinct[size] = np.inf
        epsilon = _midway(distinct[:size], distinct[1 : size + 1], span.dtype)
        counts = counts[:, :size]
    else:
        epsilon, counts = _sweep(scored, span, steps)
    return ThresholdCurve(epsilon, *_quality(counts[0], counts[1], len(scored.anomalies)))
