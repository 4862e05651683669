"""The textbook's solver: full-batch gradient steps on ratings less their item's mean."""

import math

import numpy as np

from fastx8._kernels.recommend.gradient import Objective
from fastx8._kernels.recommend.tables import Embeddings
from fastx8.recommend.factors import PINNED, Factorisation, Prior
from fastx8.recommend.settings import FitSettings
from fastx8.recommend.solvers.base import Solver
from fastx8.recommend.training_set import LocalTrainingSet

_COURSE_RATE = 0.003


class GradientDescent(Solver):
    patience = 30

    def __init__(self, data: LocalTrainingSet, settings: FitSettings) -> None:
        super().__init__(data, settings)
        ratings, scale = data.ratings, data.scale
        self.reg = 10.0 if settings.reg is None else settings.reg
        # The cost's curvature grows with the longest row and with the scale. The course's step
        # survives a first overshoot on data like the course's; beyond that it would diverge.
        longest = max(counts.max() for counts in data.counts)
        curvature = float(longest * max(scale.deviation, 1) + self.reg)
        usual = _COURSE_RATE if _COURSE_RATE * curvature < 2.6 else 1 / curvature
        self.learning_rate = settings.learning_rate or usual
        sums = np.bincount(ratings.item_codes, ratings.values, ratings.n_items)
        counts = ratings.item_counts
        self.item_means = np.where(counts > 0, sums / counts.clip(1), scale.mean)
        by_user = ratings.by_user.with_values(ratings.values - self.item_means[ratings.item_codes])
        self.objective = Objective(by_user, ratings.n_items)
        self.upcoming = [
            self.rng.standard_normal((c.size, self.n_factors)) * (c > 0)[:, None]
            for c in reversed(data.counts)
        ]
        self.first_cost = self._step()

    def default_factors(self) -> int:
        return 10

    def default_sweeps(self) -> int:
        return 500

    def _step(self) -> float:
        self.items, self.users = self.upcoming
        cost, *self.upcoming = self.objective.evaluate(
            self.items, self.users, self.reg, self.learning_rate
        )
        return cost

    def sweep(self) -> float:
        cost = self._step()
        # The first steps may overshoot and recover, but the last must leave a lower cost.
        return math.inf if self.sweeps_done == self.n_iter - 1 and cost > self.first_cost else cost

    def result(self) -> Factorisation:
        k, (mean, deviation, _, _) = self.n_factors, self.data.scale
        users, items = (Embeddings.zeros(counts.size + 1, k) for counts in self.data.counts)
        users.factors[:-1] = self.users / math.sqrt(deviation)
        items.factors[:-1] = self.items / math.sqrt(deviation)
        items.biases[:-1] = (self.item_means - mean) / deviation
        # Users have no bias. An item's is its mean rating, which has no prior to speak of.
        priors = (Prior.ridge(k, self.reg / deviation, bias_reg) for bias_reg in (PINNED, 1e-3))
        return Factorisation((users, items), tuple(priors))
