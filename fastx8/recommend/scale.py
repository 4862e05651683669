"""The scale of the ratings. Solvers see them standardised, so their defaults suit any scale."""

import math
from typing import NamedTuple

import numpy as np

# Ratings are converted to float64 this many at a time, to keep the copies small.
_CHUNK = 2**18
# In standard deviations. Much further, and float32 sums would overflow.
_FARTHEST_RATING = 1e6


class Scale(NamedTuple):
    """The ratings' mean, standard deviation, lowest and highest."""

    mean: float
    deviation: float
    low: float
    high: float

    @staticmethod
    def summarise(values: np.ndarray) -> np.ndarray:
        """A row for each chunk: count, mean, sum of squared deviations, lowest and highest."""
        summaries = []
        for start in range(0, values.size, _CHUNK):
            chunk = values[start : start + _CHUNK]
            centred = chunk.astype(float)
            centred -= (mean := centred.mean())
            squares = np.einsum("i,i", centred, centred)
            summaries.append((chunk.size, mean, squares, chunk.min(), chunk.max()))
        return np.array(summaries, float).reshape(-1, 5)

    @classmethod
    def of(cls, summaries: np.ndarray) -> "Scale":
        """The scale of all the ratings that these rows of `summarise` describe."""
        counts, means, squares, lows, highs = summaries.T
        mean = np.average(means, weights=counts)
        variance = (squares + counts * (means - mean) ** 2).sum() / counts.sum()
        low, high = float(lows.min()), float(highs.max())
        return cls(float(mean), math.sqrt(variance) if low < high and variance else 1.0, low, high)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        scaled = np.empty(values.size, np.float32)
        for start in range(0, values.size, _CHUNK):
            centred = np.subtract(values[start : start + _CHUNK], self.mean, dtype=float)
            np.multiply(centred, 1 / self.deviation, out=scaled[start : start + _CHUNK])
        return scaled

    def including(self, values: np.ndarray, n_ratings: int) -> "Scale":
        """The scale with its range widened to new ratings. A stray one is refused.

        A rating is stray if it lies more than half the range outside it. Where the range comes from
        few ratings it says less, so the margin is wider; ratings that were all equal have no range.
        """
        low, high = float(values.min(initial=self.low)), float(values.max(initial=self.high))
        margin = (self.high - self.low) * (0.5 + 100 / n_ratings)
        margin = margin or _FARTHEST_RATING * self.deviation
        for value in (low, high):
            if not self.low - margin <= value <= self.high + margin:
                raise ValueError(
                    f"got the rating {value:g}, far off the model's scale of "
                    f"{self.low:g} to {self.high:g}; correct it, or fit again"
                )
        return Scale(self.mean, self.deviation, low, high)
