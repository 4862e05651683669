"""The model of who rates what: implicit-feedback ALS (Hu, Koren and Volinsky 2008).

Every pair is a target of 0 with weight 1, except a rated one, which is its grade with weight 2.
"""

import math

import numpy as np

from fastx8._kernels.recommend.gram import factor_gram
from fastx8._kernels.recommend.tables import Embeddings
from fastx8.recommend.factors import ITEMS, PINNED, USERS, Factorisation, Prior
from fastx8.recommend.merging import Merge
from fastx8.recommend.scale import Scale
from fastx8.recommend.settings import FitSettings
from fastx8.recommend.solvers.als import AlternatingLeastSquares
from fastx8.recommend.solvers.sweeps import run_sweeps
from fastx8.recommend.training_set import TrainingSet

# Standardised ratings, and twice their grades, as the row solve gives the extra weight alone.
# A clearly low rating pushes similar items away, where plain implicit feedback would pull them in.
_RATINGS = np.array([-2.0, -1.1, -0.7, 0.4, 1.3])
_TARGETS = 2 * np.array([-0.3, -0.1, 0.8, 1.2, 1.4])


def grade(standardised: np.ndarray) -> np.ndarray:
    return np.interp(standardised, _RATINGS, _TARGETS).astype(np.float32)


class RelevanceSolver(AlternatingLeastSquares):
    """Expects a training set that `grade` has regraded."""

    def default_factors(self) -> int:
        return 30

    def default_sweeps(self) -> int:
        return self.sweeps_by_size(6, 4)

    def make_prior(self, settings: FitSettings) -> Prior:
        # A penalty that grows with the count keeps a popular item from taking a factor for itself.
        # On a handful of ratings the usual one would leave no factor at all.
        reg = min(12.0, 0.1 * math.sqrt(self.n_ratings))
        return Prior.ridge(self.n_factors, reg, PINNED, growth=0.005)

    def gram(self, partners: Embeddings) -> np.ndarray:
        return factor_gram(partners)


def fit_relevance(data: TrainingSet, settings: FitSettings, progress: bool | None) -> Factorisation:
    data.regrade(grade)
    solver = RelevanceSolver(data, settings._replace(n_factors=None, n_iter=None))
    return run_sweeps(solver, "Learning relevance", progress)[0]


def updated_relevance(old: Factorisation, merge: Merge, scale: Scale) -> Factorisation:
    model = old.renumbered(merge.sources)
    for side in (USERS, ITEMS) * 2:
        codes, rows = merge.touched[side]
        rows = rows.with_values(grade(scale.standardise(merge.by_user.values[rows.values])))
        gram = factor_gram(model.sides[1 - side])
        model.sides[side].vectors[codes] = model.solve(side, codes, rows, gram=gram)
    return model
