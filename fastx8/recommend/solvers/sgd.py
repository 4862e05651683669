"""Stochastic gradient descent with a step that falls linearly to zero."""

import math

import numpy as np

from fastx8._kernels.recommend.sgd import build_grid, run_epoch
from fastx8._kernels.recommend.tables import aligned_zeros, padded
from fastx8.recommend.factors import Factorisation, Side
from fastx8.recommend.settings import Settings
from fastx8.recommend.solvers.base import Solver
from fastx8.recommend.training_set import LocalTrainingSet

_MOST_BANDS = 32
_LEAST_BLOCK = 20_000
# A row with c ratings is penalised by reg · (1 + growth · c), and its bias by a share of reg alone.
_GROWTH = 0.004
_BIAS_SHARE = 0.6


class StochasticGradientDescent(Solver):
    def __init__(self, data: LocalTrainingSet, settings: Settings) -> None:
        super().__init__(data, settings)
        self.reg = 5.0 if settings.reg is None else settings.reg
        self.learning_rate = settings.learning_rate or 0.05
        n_bands = min(2 * math.isqrt(self.n_ratings // (4 * _LEAST_BLOCK)) + 4, _MOST_BANDS)
        self.grid = build_grid(data.standardised(), data.counts[1], n_bands)
        self.factors = tuple(aligned_zeros(c.size, padded(self.n_factors)) for c in data.counts)
        self.extras = tuple(aligned_zeros(c.size, 4) for c in data.counts)
        for counts, factors, extras in zip(data.counts, self.factors, self.extras, strict=True):
            self.scatter(factors, counts, min(0.64 / math.sqrt(self.n_factors), 0.1))
            # Each rating takes its share of the row's penalty; a step never overshoots zero.
            share, most = self.reg / counts.clip(1), 1 / self.learning_rate
            extras[:, 1] = np.minimum(share + self.reg * _GROWTH, most)
            extras[:, 2] = np.minimum(share * _BIAS_SHARE, most)

    def default_sweeps(self) -> int:
        return self.sweeps_by_size(30, 8)

    def sweep(self) -> float:
        rate = self.learning_rate * (1 - self.sweeps_done / self.n_iter)
        shifts = self.rng.permutation(len(self.grid.starts))
        squares = run_epoch(self.grid, shifts, self.factors, self.extras, rate)
        return squares * self.data.scale.deviation**2 / 2

    def _side(self, index: int) -> Side:
        k, factors = self.n_factors, self.factors[index]
        side = Side.blank(len(factors), k, self.reg, self.reg * _BIAS_SHARE, _GROWTH)
        side.table[:-1, :k], side.table[:-1, k] = factors[:, :k], self.extras[index][:, 0]
        return side

    def result(self) -> Factorisation:
        return Factorisation((self._side(0), self._side(1)), self.n_factors)
