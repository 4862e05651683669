"""Gibbs sampling with learned priors, the who-rated-what link and a noise weight for each row."""

import math
from typing import Any

import numpy as np

from fastx8._kernels.recommend.link import Link, reach_of
from fastx8._kernels.recommend.row_solve import RowPrior
from fastx8._kernels.recommend.tables import aligned_zeros, column_moments, new_table, table_width
from fastx8.recommend.factors import ITEMS, USERS, Factorisation, Side
from fastx8.recommend.settings import Settings
from fastx8.recommend.solvers.averaging import RunningMean
from fastx8.recommend.solvers.base import Solver
from fastx8.recommend.training_set import TrainingSet

_BURN_IN = 10
# Gamma priors, as (shape, rate): on a factor's precision, a row's weight and the noise's precision.
_PRECISION_PRIOR = 1.0, 0.3
_WEIGHT_PRIOR = 12.0, 12.0
_NOISE_PRIOR = 1.0, 1.0


def _draw_precision(
    rng: np.random.Generator, prior: tuple[float, float], count: Any, squares: Any
) -> np.ndarray:
    """The precision of `count` zero-mean normal values whose squares sum to `squares`."""
    shape = prior[0] + count / 2
    return rng.standard_gamma(shape, np.shape(squares)) / (prior[1] + squares / 2)


def _moments(table: np.ndarray, size: int) -> np.ndarray:
    moments = np.zeros((2, table.shape[1]))
    column_moments(table, moments)
    return moments[:, :size]


class _Chain:
    """The sampler's state for one side, and its sums over the kept sweeps."""

    def __init__(self, counts: np.ndarray, n_partners: int, n_factors: int) -> None:
        self.counts, self.n_factors = counts, n_factors
        width = table_width(n_factors)
        self.draws, self.means = (new_table(counts.size + spare, n_factors) for spare in (0, 1))
        self.prior_means, self.residuals = (aligned_zeros(counts.size, width) for _ in range(2))
        self.link = aligned_zeros(n_partners, width)
        self.reach = reach_of(counts)
        self.ones = np.ones(counts.size, np.float32)
        self.weights = self.ones
        self.centre = np.zeros(width, np.float32)
        # Precisions move slowly on sparse data, so they start where real ratings put them: the
        # factors together explain about a seventh of the variance, however many they are.
        self.precisions = np.full((2, width), 5.3 * math.sqrt(n_factors), np.float32)
        self.precisions[:, n_factors] = 8

    def row_prior(self, noise_precision: float) -> RowPrior:
        weights = self.weights * np.float32(noise_precision)
        return RowPrior(self.prior_means, self.precisions[0], self.ones, weights, self.link[:0])

    def draw_weights(self, rng: np.random.Generator, scaled_errors: np.ndarray) -> None:
        weights = _draw_precision(rng, _WEIGHT_PRIOR, self.counts, scaled_errors)
        self.weights = weights.astype(np.float32)
        self.draws[:, self.n_factors + 1] = self.means[:-1, self.n_factors + 1] = np.sqrt(
            self.weights
        )

    def draw_prior(self, rng: np.random.Generator) -> Link:
        """Draw each column's centre and precisions, and return the link for its scan."""
        size, n_rows = self.n_factors + 1, self.counts.size
        np.subtract(self.draws, self.prior_means, out=self.residuals)
        sums, squares = _moments(self.residuals, size)
        centre, precision = self.centre[:size], self.precisions[0, :size]
        # The centre has a standard normal prior.
        certainty = n_rows * precision + 1
        move = (precision * sums - centre) / certainty + rng.standard_normal(size) / certainty**0.5
        centre += move
        self.residuals[:, :size] -= move.astype(np.float32)
        squares = np.maximum(squares - 2 * move * sums + n_rows * move**2, 0)
        precision[:] = _draw_precision(rng, _PRECISION_PRIOR, n_rows, squares)
        return Link(
            self.reach, self.residuals, self.link, self.precisions, int(rng.integers(2**31))
        )

    def after_scan(self, rng: np.random.Generator) -> None:
        np.subtract(self.draws, self.residuals, out=self.prior_means)
        size = self.n_factors + 1
        squares = _moments(self.link, size)[1]
        self.precisions[1, :size] = _draw_precision(rng, _PRECISION_PRIOR, len(self.link), squares)

    def state(self) -> Side:
        """What the model averages: each row's conditional mean, which varies less than its draw."""
        self.means[-1, : self.n_factors + 1] = self.centre[: self.n_factors + 1]
        return Side(self.means, self.precisions[0], 0.0, self.link, self.link[:0])


class GibbsSampler(Solver):
    patience = None

    def __init__(self, data: TrainingSet, settings: Settings) -> None:
        super().__init__(data, settings)
        self.chains = [
            _Chain(data.counts[side], data.counts[1 - side].size, self.n_factors)
            for side in (USERS, ITEMS)
        ]
        self.scatter(self.chains[ITEMS].draws, data.counts[ITEMS], 0.1)
        self.burn_in = min(max(_BURN_IN, self.n_iter // 10), self.n_iter // 2)
        self.noise_precision = 2.0

    def default_sweeps(self) -> int:
        return self.sweeps_by_size(130, 50)

    def _draw_side(self, side: int) -> float:
        chain, partners = self.chains[side], self.chains[1 - side]
        if self.sweeps_done:
            self.data.finish_scan(side)
            chain.after_scan(self.rng)
        prior, seed = chain.row_prior(self.noise_precision), int(self.rng.integers(2**31))
        errors = self.data.solve(
            side, partners.draws, self.n_factors, prior, chain.means[:-1], chain.draws, seed
        )
        chain.draw_weights(self.rng, self.noise_precision * errors)
        squares = (chain.weights * errors).sum(dtype=float)
        self.noise_precision = float(
            _draw_precision(self.rng, _NOISE_PRIOR, self.n_ratings, squares)
        )
        link = chain.draw_prior(self.rng)
        if self.sweeps_done < self.n_iter - 1:
            self.data.start_scan(side, link)
        return squares

    def sweep(self) -> float:
        self._draw_side(USERS)
        squares = self._draw_side(ITEMS)
        if self.sweeps_done <= self.burn_in:
            self.kept, self.noise_sum = RunningMean(self.n_factors), 0.0
        self.kept.add([chain.state() for chain in self.chains])
        self.noise_sum += self.noise_precision
        return squares * self.data.scale.deviation**2 / 2

    def result(self) -> Factorisation:
        users, items = self.kept.mean()
        for side in (users, items):
            # The scan carries the gain and padding columns along; they mean nothing.
            side.precision[self.n_factors + 1 :] = side.link[:, self.n_factors + 1 :] = 0
        return Factorisation((users, items), self.n_factors, self.noise_sum / self.kept.count)
