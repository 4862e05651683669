"""How the scores of normal rows are spread: enough for any threshold, in bounded memory.

Beyond the rows that were seen, the tail is a generalised Pareto distribution, as in Pickands,
"Statistical inference using extreme order statistics" (1975).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._kernels.anomaly.histogram import histogram

# The tail's scale comes from this many of the farthest rows.
_TAIL_ROWS = 20
# From this many rows beyond a threshold, it hardly matters that a new row is one more.
_MANY_BEYOND = 5


@dataclass(frozen=True)
class ScoreDistribution:
    """A histogram of the distances of normal rows. `a + b` holds the rows of both.

    A distance is any score that is at least 0, and higher for a stranger row.

    Parameters
    ----------
    distances : ndarray of shape (n_bins,)
        The bins' upper edges, ascending.
    weights : ndarray of shape (n_bins,)
        The rows in each bin.

    Examples
    --------
    >>> ScoreDistribution.of(np.arange(999.0)).severity(np.array([0, 989.5])).round(2)
    array([0., 2.])
    """

    distances: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, distances: np.ndarray) -> Self:
        """Count distances, to within one part in 4,000. Infinite ones are left out.

        Parameters
        ----------
        distances : ndarray of shape (n_rows,)
        """
        return cls(*histogram(distances))

    def __add__(self, other: "ScoreDistribution") -> "ScoreDistribution":
        positions = self.distances.searchsorted(other.distances)
        is_new = self.distances.searchsorted(other.distances, "right") == positions
        distances, weights = self.distances, self.weights.copy()
        weights[positions[~is_new]] += other.weights[~is_new]
        if is_new.any():
            distances = np.insert(distances, positions[is_new], other.distances[is_new])
            weights = np.insert(weights, positions[is_new], other.weights[is_new])
        return ScoreDistribution(distances, weights)

    def faded(self, factor: float) -> "ScoreDistribution":
        """Make every row weigh less.

        Parameters
        ----------
        factor : float
        """
        return ScoreDistribution(self.distances, self.weights * factor)

    def within(self, distance: float) -> "ScoreDistribution":
        """Leave out the rows that lie farther.

        Parameters
        ----------
        distance : float
        """
        kept = self.distances <= distance
        return ScoreDistribution(self.distances[kept], self.weights[kept])

    def exceeded_by(self, share: float) -> float:
        """Find the least distance that a share of these rows exceed, to the nearest row.

        Parameters
        ----------
        share : float
        """
        return self._passed_by(share * self._beyond[-1] + 0.5)

    def distance_at(self, share: float) -> float:
        """Find the distance that a share of new rows like these will exceed.

        Parameters
        ----------
        share : float
            With 0, the result is the distance of the farthest row.
        """
        n_rows = self._beyond[-1]
        if share == 0 or share * n_rows >= _MANY_BEYOND:
            return self._passed_by(share * n_rows + 0.5)
        # A new row is farther than all n rows once in n + 1 times.
        if (expected := share * (n_rows + 1)) >= 1:
            return self._passed_by(expected - 0.5)
        farthest, scale, power = self._tail
        return farthest + scale * float(expected ** (-1 / power) - 1)

    def severity(self, distances: np.ndarray) -> np.ndarray:
        """Say how rare each distance is among normal rows.

        Parameters
        ----------
        distances : ndarray of shape (n_rows,)

        Returns
        -------
        ndarray of shape (n_rows,)
            -log10 of the share of new normal rows that are at least as far: 2 is one in 100.
        """
        farthest, scale, power = self._tail
        at_least = len(self.distances) - 1 - self.distances.searchsorted(distances)
        n_rows = np.where(at_least < 0, 0, self._beyond[at_least])
        severities = np.log10((self._beyond[-1] + 1) / (n_rows + 1))
        far = np.flatnonzero(distances > farthest)
        severities[far] += power * np.log10(1 + (distances[far] - farthest) / scale)
        return severities

    @cached_property
    def _beyond(self) -> np.ndarray:
        """The rows in the farthest bin, in the farthest two, and so on."""
        return self.weights[::-1].cumsum()

    def _passed_by(self, n_rows: float) -> float:
        index = max(len(self.weights) - 1 - int(self._beyond.searchsorted(n_rows, "right")), 0)
        # A little more, so that rounding moves no row across it.
        return float(self.distances[index]) * (1 + 1e-9) + 1e-9

    @cached_property
    def _tail(self) -> tuple[float, float, float]:
        """The farthest distance, and the scale and the power of the tail beyond it.

        An exponential tail whose rate is known from only k rows predicts a power of k.
        """
        n_rows = float(np.clip(self._beyond[-1] / 2, 1, _TAIL_ROWS))
        # The median excess is proof against a few glitches. It is log(2) of the mean.
        excess = self._passed_by(n_rows / 2) - self._passed_by(n_rows)
        return self._passed_by(0.5), n_rows * max(excess / np.log(2), 1.0), n_rows
