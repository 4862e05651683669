"""The exact search for the best threshold, from counts that add up over partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from fastx8._base.checks import check_number
from fastx8._kernels.anomaly.counting import count_up_to, least_above
from fastx8._kernels.arrays import read_only
from fastx8.anomaly.labels import check_both_kinds

# Few cuts rule out most of the range cheaply, and what is left holds few rows.
_FIRST_CUTS, _MAX_CUTS = 64, 8**5


class Threshold(NamedTuple):
    """A threshold, and how well flagging the scores below it matches the labels.

    Attributes
    ----------
    epsilon, f1, precision, recall : float
    """

    epsilon: float
    f1: float
    precision: float
    recall: float


class LabelledScores:
    """Scores on this machine, with their labels. The methods' results add up over partitions.

    Parameters
    ----------
    scores : ndarray of shape (n_rows,)
    is_anomaly : bool ndarray of shape (n_rows,)
    """

    def __init__(self, scores: np.ndarray, is_anomaly: np.ndarray) -> None:
        self.scores = read_only(np.ascontiguousarray(scores, np.float64))
        self.anomalies = np.sort(self.scores.compress(is_anomaly))

    def reduce(self, function: Callable[..., Any], *args: object) -> object:
        """Call `function(self, *args)`, as the only partition.

        Parameters
        ----------
        function : callable
        *args
        """
        return function(self, *args)


class ScoreSource(Protocol):
    def reduce(self, function: Callable[..., Any], *args: object) -> Any:
        """The sum of `function(partition, *args)` over partitions of `LabelledScores`."""


def _sizes(part: LabelledScores) -> np.ndarray:
    return np.array([len(part.anomalies), len(part.scores)])


def _counts_up_to(part: LabelledScores, cuts: np.ndarray) -> np.ndarray:
    """The anomalies, and all rows, that score at most each of the ascending cuts."""
    return np.array([part.anomalies.searchsorted(cuts, "right"), count_up_to(part.scores, cuts)])


def _next_score(part: LabelledScores, score: float) -> list[float]:
    return [least_above(part.scores, score)]


def _anomalies_within(
    part: LabelledScores, lows: np.ndarray, highs: np.ndarray, most: int
) -> list[np.ndarray]:
    """An even sample of the anomalies' scores that lie in any interval [low, high)."""
    starts, stops = part.anomalies.searchsorted(lows), part.anomalies.searchsorted(highs)
    ends = (stops - starts).cumsum()
    ranks = _spread(int(ends[-1]), most)
    intervals = ends.searchsorted(ranks, "right")
    return [part.anomalies[stops[intervals] - ends[intervals] + ranks]]


def _spread(size: int, most: int) -> np.ndarray:
    """All positions below `size`, or `most` evenly spaced ones."""
    return np.arange(size) if size <= most else np.arange(1, most + 1) * size // (most + 1)


@dataclass(frozen=True)
class Goal:
    """What makes a threshold best: its F-beta, or its recall at a precision."""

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


def quality(hits: np.ndarray, flagged: np.ndarray, n_anomalies: int) -> tuple[np.ndarray, ...]:
    """F1, precision and recall."""
    return 2 * hits / (flagged + n_anomalies), hits / np.maximum(flagged, 1), hits / n_anomalies


def midway(low: np.ndarray | float, high: np.ndarray | float, dtype: DTypeLike) -> np.ndarray:
    """Above `low` and at most `high`, in the scores' own precision."""
    low, high = np.asarray(low, dtype), np.asarray(high, dtype)
    middle = np.where(high < np.inf, low / 2 + high / 2, np.nextafter(low, high))
    return np.where(middle > low, middle, high)


def search(source: ScoreSource, goal: Goal, dtype: DTypeLike = np.float64) -> Threshold:
    """The exact best threshold, by branch and bound, from counts alone.

    Only an anomaly's score can be the best cut. Each round counts the rows up to a few such
    scores, and the next looks only between neighbours that could still hide a better one.
    """
    n_anomalies, n_rows = source.reduce(_sizes).tolist()
    check_both_kinds(n_anomalies, n_rows)
    cuts, counts = np.array([np.inf]), np.array([[n_anomalies], [n_rows]])
    lows, highs, most = np.array([-np.inf]), cuts, _FIRST_CUTS
    while len(lows):
        found = np.unique(np.concatenate(source.reduce(_anomalies_within, lows, highs, most)))
        if len(found) == 0:
            break
        found = found[_spread(len(found), most)]
        cuts = np.concatenate([found, cuts])
        order = cuts.argsort()
        cuts = cuts[order]
        counts = np.concatenate([source.reduce(_counts_up_to, found), counts], 1)[:, order]
        hits, flagged = counts
        merits = goal.merit(hits, flagged, n_anomalies)
        # At best, all anomalies between two cuts come before all normal rows there.
        earlier_hits, earlier = np.concatenate([[[0], [0]], counts[:, :-1]], 1)
        bounds = goal.merit(hits, earlier + hits - earlier_hits, n_anomalies)
        still_open = (bounds >= merits.max()) & (bounds > 0) & (hits - earlier_hits > 1)
        still_open[-1] = bounds[-1] >= merits.max() and hits[-1] > earlier_hits[-1]
        lows = np.concatenate([[-np.inf], np.nextafter(cuts[:-1], np.inf)])[still_open]
        highs, most = cuts[still_open], min(8 * most, _MAX_CUTS)
    best = goal.best(merits[:-1])
    above = min(source.reduce(_next_score, cuts[best]))
    measures = quality(hits[best], flagged[best], n_anomalies)
    return Threshold(float(midway(cuts[best], above, dtype)), *map(float, measures))
