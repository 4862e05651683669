"""The model of who rates what: implicit-feedback ALS, on the same row solve.

Every pair is a target of 0 with weight 1, except a rated one, which is its grade with weight 2.
"""

import math

import numpy as np

from fastx8._kernels.recommend.gram import table_gram
from fastx8.recommend.factors import PINNED, Factorisation, Side
from fastx8.recommend.settings import Settings
from fastx8.recommend.solvers.als import AlternatingLeastSquares

# Standardised ratings, and twice their grades, as the row solve gives the extra weight alone.
# A clearly low rating pushes similar items away, where plain implicit feedback would pull them in.
_RATINGS = np.array([-2.0, -1.1, -0.7, 0.4, 1.3])
_TARGETS = 2 * np.array([-0.3, -0.1, 0.8, 1.2, 1.4])


def grade(standardised: np.ndarray) -> np.ndarray:
    return np.interp(standardised, _RATINGS, _TARGETS).astype(np.float32)


def facing(side: Side, partner_table: np.ndarray, n_factors: int) -> Side:
    """The side with the term for all its unrated pairs brought up to date."""
    return side._replace(shared=table_gram(partner_table, len(partner_table) - 1, n_factors))


def with_shared_terms(model: Factorisation) -> Factorisation:
    (users, items), k = model.sides, model.n_factors
    return model._replace(sides=(facing(users, items.table, k), facing(items, users.table, k)))


class RelevanceSolver(AlternatingLeastSquares):
    """Expects a training set that `grade` has regraded."""

    def default_factors(self) -> int:
        return 30

    def default_sweeps(self) -> int:
        return self.sweeps_by_size(6, 4)

    def blank_side(self, n_rows: int, settings: Settings) -> Side:
        # A penalty that grows with the count keeps a popular item from taking a factor for itself.
        # On a handful of ratings the usual one would leave no factor at all.
        reg = min(12.0, 0.1 * math.sqrt(self.n_ratings))
        return Side.blank(n_rows, self.n_factors, reg, PINNED, growth=0.005)

    def solve(self, index: int) -> np.ndarray:
        self.sides[index] = facing(self.sides[index], self.leads[1 - index], self.n_factors)
        return super().solve(index)

    def result(self) -> Factorisation:
        return with_shared_terms(super().result())
