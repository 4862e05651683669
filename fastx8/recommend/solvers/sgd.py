"""Stochastic gradient descent (Koren, Bell and Volinsky 2009), with a step that falls to zero."""

import math

import numpy as np

from fastx8._kernels.recommend.sgd import SgdTable, build_grid, run_epoch
from fastx8.recommend.factors import ITEMS, Factorisation, Prior
from fastx8.recommend.settings import FitSettings
from fastx8.recommend.solvers.base import Solver
from fastx8.recommend.training_set import LocalTrainingSet

_MOST_BANDS = 32
_LEAST_BLOCK = 20_000
# A row with c ratings is penalised by reg · (1 + growth · c), and its bias by a share of reg alone.
_GROWTH = 0.004
_BIAS_SHARE = 0.6


class StochasticGradientDescent(Solver):
    learning_rate: float

    def __init__(self, data: LocalTrainingSet, settings: FitSettings) -> None:
        super().__init__(data, settings)
        self.reg = 5.0 if settings.reg is None else settings.reg
        self.learning_rate = settings.learning_rate or 0.05
        n_bands = min(2 * math.isqrt(self.n_ratings // (4 * _LEAST_BLOCK)) + 4, _MOST_BANDS)
        self.grid = build_grid(data.standardised(), data.counts[ITEMS], n_bands)
        self.users, self.items = map(self._start, data.counts)

    def _start(self, counts: np.ndarray) -> SgdTable:
        factors = self.random_factors(counts, min(0.64 / math.sqrt(self.n_factors), 0.1))
        # Each rating takes its share of the row's penalty, but no step may overshoot zero.
        share = self.reg / counts.clip(1)
        penalties = share + self.reg * _GROWTH, share * _BIAS_SHARE
        return SgdTable(factors, *np.minimum(penalties, 1 / self.learning_rate))

    def default_sweeps(self) -> int:
        return self.sweeps_by_size(30, 8)

    def sweep(self) -> float:
        rate = self.learning_rate * (1 - self.sweeps_done / self.n_iter)
        shifts = self.rng.permutation(len(self.grid.starts))
        squares = run_epoch(self.grid, shifts, self.users, self.items, rate)
        return squares * self.data.scale.deviation**2 / 2

    def result(self) -> Factorisation:
        prior = Prior.ridge(self.n_factors, self.reg, self.reg * _BIAS_SHARE, _GROWTH)
        return Factorisation((self.users.embeddings(), self.items.embeddings()), (prior, prior))
