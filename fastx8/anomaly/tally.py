"""How training scores were spread: enough to set a threshold at any share, in bounded memory."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fastx8._kernels.anomaly.tally import tally
from fastx8.anomaly.mixture import Mixture
from fastx8.anomaly.rows import Rows

_UNWEIGHTED = np.empty(0)
# A Gaussian row lies this many standard deviations out three times in 100,000.
_FENCE = 4.0
_ROWS_FOR_A_TAIL = 100
_z = NormalDist().inv_cdf


@dataclass(slots=True)
class Tally:
    """Weights of rows by distance: how far their scores lie below the model's `top`."""

    distances: np.ndarray
    weights: np.ndarray

    def __add__(self, other: "Tally") -> "Tally":
        distances = np.concatenate([self.distances, other.distances])
        return Tally(*tally(distances, np.concatenate([self.weights, other.weights])))

    def __radd__(self, nothing: None) -> "Tally":
        return self

    def faded(self, factor: float) -> "Tally":
        return Tally(self.distances, self.weights * factor)

    def within(self, distance: float) -> "Tally":
        kept = self.distances <= distance
        return Tally(self.distances[kept], self.weights[kept])

    def exceeded_by(self, share: float) -> float:
        """The least distance that at most `share` of the rows exceed, to the nearest row."""
        beyond = np.cumsum(self.weights[::-1])
        n_beyond = np.searchsorted(beyond, share * beyond[-1] + 0.5, side="right")
        distance = self.distances[max(len(beyond) - 1 - int(n_beyond), 0)]
        return float(distance) * (1 + 1e-9) + 1e-9  # so that rounding moves no row across it

    def fence(self, trim: float) -> float:
        """The distance past which rows are both in the `trim` share and too far out for chance."""
        middle = 0.5 * (1 - trim)
        plausible = self.farther(self.exceeded_by(1 - middle), _FENCE - _z(middle), trim)
        return max(plausible, self.exceeded_by(trim))

    def farther(self, distance: float, deviations: float, trim: float = 0.0) -> float:
        """The distance so many standard deviations beyond another.

        Cube roots of distances are nearly normal, so two quantiles foretell the tail.
        """
        shares = 0.5 * (1 - trim), 0.85 * (1 - trim)
        low, high = (self.exceeded_by(1 - share) ** (1 / 3) for share in shares)
        spread = (high - low) / (_z(shares[1]) - _z(shares[0]))
        return (distance ** (1 / 3) + deviations * spread) ** 3


def tally_scores(rows: Rows, model: Mixture) -> Tally:
    total = None
    for chunk in rows.chunks(model.row_cost):
        scores = model.score_chunk(chunk, np.empty(chunk[2][0]))
        total = total + Tally(*tally(np.subtract(model.top, scores, out=scores), _UNWEIGHTED))
    assert total is not None, "sources have no empty partitions"
    return total


def threshold_for(model: Mixture, scores: Tally, contamination: float) -> float:
    """The score that a `contamination` share of rows like the training rows fall below.

    A model flatters the rows that it was fitted to. Where they are few enough for that to matter,
    the distance becomes what it would have been had its row been left out.
    """
    distance = scores.exceeded_by(contamination)
    largest = model.weights.argmax()
    n, n_features = float(model.moments.weights[largest]), model.ridge.shape[1]
    squared = max(2 * (distance - (model.top - model.peaks[largest])), 0)
    left_out = squared
    if model.full and 1 < n < 10 * n_features**1.5:
        left_out *= n / (n - 1) / max(1 - squared / (n - 1), 0.01 / n_features)
    elif not model.full and n < 28 * n_features**0.5:
        left_out *= (n + 1) / max(n - 3, 1)
    distance += (left_out - squared) / 2
    # A new row is less likely than all n training rows once in n + 1 times.
    least = 1 / (scores.weights.sum() + 1)
    if 0 < contamination < least < 1 / _ROWS_FOR_A_TAIL:
        distance = scores.farther(distance, _z(least) - _z(contamination))
    return float(model.top - distance)
