"""A factorisation: what every solver produces, and all that is needed to fold new rows into it."""

import math
from typing import NamedTuple

import numpy as np

from fastx8._kernels.recommend.fold_in import fold_in
from fastx8._kernels.recommend.predicting import predict_pairs
from fastx8._kernels.recommend.row_solve import RowPrior
from fastx8._kernels.recommend.tables import new_table, table_width

USERS, ITEMS = 0, 1
# A prior precision that pins a bias at its prior mean.
PINNED = 1e15
_CHUNK = 2**18
# In standard deviations of the training ratings. Much further, and float32 sums would overflow.
_FARTHEST_RATING = 1e6


class Scale(NamedTuple):
    """Solvers see ratings less `mean`, over `deviation`, so their defaults hold on any scale."""

    mean: float
    deviation: float
    low: float
    high: float

    def check_near(self, low: float, high: float) -> None:
        """Refuse new ratings, from `low` to `high`, that are wildly off this scale."""
        for value in (low, high):
            if abs(value - self.mean) > _FARTHEST_RATING * self.deviation:
                raise ValueError(
                    f"got the rating {value:g}, far off the model's scale of "
                    f"{self.low:g} to {self.high:g}; correct it, or fit again"
                )

    def standardise(self, values: np.ndarray) -> np.ndarray:
        scaled = np.empty(values.size, np.float32)
        for start in range(0, values.size, _CHUNK):
            centred = np.subtract(values[start : start + _CHUNK], self.mean, dtype=float)
            np.multiply(centred, 1 / self.deviation, out=scaled[start : start + _CHUNK])
        return scaled


def summarise(values: np.ndarray) -> np.ndarray:
    """Count, mean, sum of squared deviations, lowest and highest of each chunk, for `scale_of`."""
    summaries = []
    for start in range(0, values.size, _CHUNK):
        chunk = values[start : start + _CHUNK]
        centred = chunk.astype(float)
        centred -= (mean := centred.mean())
        squares = np.einsum("i,i", centred, centred)
        summaries.append((chunk.size, mean, squares, chunk.min(), chunk.max()))
    return np.array(summaries, float).reshape(-1, 5)


def scale_of(summaries: np.ndarray) -> Scale:
    counts, means, squares, lows, highs = summaries.T
    mean = np.average(means, weights=counts)
    variance = (squares + counts * (means - mean) ** 2).sum() / counts.sum()
    low, high = float(lows.min()), float(highs.max())
    return Scale(float(mean), (low < high and math.sqrt(variance)) or 1.0, low, high)


class Side(NamedTuple):
    """The users or the items of a factorisation, with their prior."""

    # (n + 1, W). The last row is the prior's mean, and stands for every unknown id.
    table: np.ndarray
    # (W,). A row with c ratings has 1 + growth · c times this prior precision.
    precision: np.ndarray
    growth: float
    # (n_partners, W), or (0, W): what each partner adds to a row's prior mean.
    link: np.ndarray
    # (W, W), or (0, W): a term in every row's normal equations.
    shared: np.ndarray

    @classmethod
    def blank(
        cls, n_rows: int, n_factors: int, factor_reg: float, bias_reg: float, growth: float = 0.0
    ) -> "Side":
        precision = np.zeros(table_width(n_factors), np.float32)
        precision[:n_factors], precision[n_factors] = factor_reg, bias_reg
        nothing = np.zeros((0, precision.size), np.float32)
        return cls(new_table(n_rows + 1, n_factors), precision, growth, nothing, nothing)

    def prior(self, counts: np.ndarray, means: np.ndarray, weights: np.ndarray) -> RowPrior:
        strengths = (1 + self.growth * counts).astype(np.float32)
        return RowPrior(means, self.precision, strengths, weights, self.shared)


class Factorisation(NamedTuple):
    sides: tuple[Side, Side]
    n_factors: int
    # The weight of a rating against the priors: for the Bayesian solver, the noise's precision.
    rating_weight: float = 1.0

    def is_sound(self) -> bool:
        """Whether all values are finite, and small enough that no score can overflow float32."""
        arrays = (array for side in self.sides for array in (side.table, side.link))
        return all(a.min(initial=0) > -1e15 and a.max(initial=0) < 1e15 for a in arrays)

    def predict(
        self, scale: Scale, users: np.ndarray, items: np.ndarray, table: np.ndarray | None = None
    ) -> np.ndarray:
        """Ratings for int32 codes, clipped to the scale. `table` stands in for the users'."""
        predicted = np.empty(users.size)
        tables = self.sides[USERS].table if table is None else table, self.sides[ITEMS].table
        predict_pairs(*tables, self.n_factors, *scale, users, items, predicted)
        return predicted

    def fold_in(self, items: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(1, W): the table row of a new user with these standardised ratings."""
        (table, *prior), partners = self.sides[USERS], self.sides[ITEMS].table
        row = np.empty((1, table.shape[1]), np.float32)
        fold_in(
            items, values, partners, self.n_factors, self.rating_weight, table[-1], *prior, row[0]
        )
        return row
