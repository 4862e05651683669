"""Bayesian matrix factorisation by Gibbs sampling (Salakhutdinov and Mnih 2008).

Beyond the paper, it learns a link from who rated what, and a noise weight for each row.
Its draws are over-relaxed (Adler 1981).
"""

import math

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.recommend.link import Link, link_norms, scan_links
from fastx8._kernels.recommend.row_solve import RowPrior
from fastx8._kernels.recommend.tables import Embeddings, column_moments
from fastx8.recommend.factors import ITEMS, USERS, Factorisation, Prior
from fastx8.recommend.settings import FitSettings
from fastx8.recommend.solvers.averaging import RunningMean
from fastx8.recommend.solvers.base import Solver
from fastx8.recommend.training_set import TrainingSet

_BURN_IN = 7
# A draw starts on the far side of its mean from the last one, by this share. Their errors then
# cancel in the average, which halves the sweeps needed. Tuned on the public and generated sets.
_OVER_RELAXATION = 0.6
# Gamma priors, as (shape, rate): on a factor's precision, a row's weight and the noise's precision.
# Tuned on the public sets.
_PRECISION_PRIOR = 1.0, 0.3
_WEIGHT_PRIOR = 20.0, 20.0
_NOISE_PRIOR = 1.0, 1.0


def _draw_precision(
    rng: np.random.Generator,
    prior: tuple[float, float],
    count: int | np.ndarray,
    squares: float | np.ndarray,
) -> np.ndarray:
    """The precision of `count` zero-mean normal values whose squares sum to `squares`."""
    shape = prior[0] + count / 2
    return rng.standard_gamma(shape, np.shape(squares)) / (prior[1] + squares / 2)


class _Regression:
    """Weights that shift the rows' prior means: a vector for each partner, or for each feature."""

    def __init__(self, n_weights: int, norms: np.ndarray, precision: np.ndarray) -> None:
        self.weights = np.zeros((n_weights, precision.size), np.float32)
        self.norms, self.precision = norms, precision.copy()

    def draw_precision(self, rng: np.random.Generator) -> None:
        _, squares = column_moments(self.weights)
        self.precision[:] = _draw_precision(rng, _PRECISION_PRIOR, len(self.weights), squares)

    def to_scan(
        self, rng: np.random.Generator, residuals: np.ndarray, row_precision: np.ndarray
    ) -> Link:
        precisions = np.array([row_precision, self.precision])
        return Link(self.norms, residuals, self.weights, precisions, int(rng.integers(2**31)))


class _Chain:
    """The sampler's state for one side."""

    def __init__(
        self, counts: np.ndarray, n_partners: int, n_factors: int, by_feature: SparseRows | None
    ) -> None:
        self.counts, self.by_feature = counts, by_feature
        self.draws = Embeddings.zeros(counts.size, n_factors)
        # Each row's mean given the other side. The model averages these: they vary less than draws.
        self.means = Embeddings.zeros(counts.size + 1, n_factors)
        # Between `draw_prior` and `after_scan`, this holds the draws less their prior means.
        self.prior_means = np.zeros_like(self.draws.vectors)
        # Precisions move slowly on sparse data, so they start where the public sets put them: the
        # factors together explain about a seventh of the variance, however many they are.
        start = Prior.ridge(n_factors, 5.3 * math.sqrt(n_factors), 8)
        self.centre, self.precision = start.mean, start.precision
        self.link = _Regression(n_partners, link_norms(counts), start.precision)
        n_features = by_feature.offsets.size - 1 if by_feature else 0
        self.features = _Regression(n_features, np.zeros(0, np.float32), start.precision)

    def row_prior(self, noise_precision: float) -> RowPrior:
        weights = self.draws.noise_weights * np.float32(noise_precision)
        return RowPrior(self.prior_means, self.precision, np.ones_like(weights), weights)

    def relax(self, fresh: np.ndarray) -> None:
        """Take the next draws from the last and from independent ones, overwriting `fresh`."""
        draws, spread = self.draws.vectors, math.sqrt(1 - _OVER_RELAXATION**2)
        draws *= -_OVER_RELAXATION
        draws += np.multiply(fresh, spread, out=fresh)
        draws += np.multiply(self.means.vectors[:-1], 1 + _OVER_RELAXATION - spread, out=fresh)

    def draw_weights(self, rng: np.random.Generator, scaled_errors: np.ndarray) -> None:
        weights = _draw_precision(rng, _WEIGHT_PRIOR, self.counts, scaled_errors)
        self.draws.noise_weights[:] = self.means.noise_weights[:-1] = weights

    def draw_prior(self, rng: np.random.Generator) -> Link:
        """Draw each column's centre and precision, and return the link for its scan."""
        residuals = np.subtract(self.draws.vectors, self.prior_means, out=self.prior_means)
        (sums, squares), n_rows = column_moments(residuals), self.counts.size
        # The centre has a standard normal prior.
        certainty = n_rows * self.precision + 1
        move = (self.precision * sums - self.centre) / certainty
        move += rng.standard_normal(move.size) / np.sqrt(certainty)
        self.centre += move
        residuals -= move.astype(np.float32)
        squares = np.maximum(squares - 2 * move * sums + n_rows * move**2, 0)
        self.precision[:] = _draw_precision(rng, _PRECISION_PRIOR, n_rows, squares)
        if self.by_feature:
            scan_links([self.by_feature], [self.features.to_scan(rng, residuals, self.precision)])
            self.features.draw_precision(rng)
        return self.link.to_scan(rng, residuals, self.precision)

    def after_scan(self, rng: np.random.Generator) -> None:
        np.subtract(self.draws.vectors, self.prior_means, out=self.prior_means)
        self.link.draw_precision(rng)

    def prior(self) -> Prior:
        feature_weights = self.features.weights if self.by_feature else None
        return Prior(self.centre, self.precision, 0.0, self.link.weights, feature_weights)


class GibbsSampler(Solver):
    patience = None

    def __init__(
        self, data: TrainingSet, settings: FitSettings, by_feature: SparseRows | None = None
    ) -> None:
        """`by_feature` lists, for each feature, the items that have it and their values."""
        super().__init__(data, settings)
        users, items = data.counts
        self.chains = [
            _Chain(users, items.size, self.n_factors, None),
            _Chain(items, users.size, self.n_factors, by_feature),
        ]
        self.chains[ITEMS].draws.factors[:] = self.random_factors(data.counts[ITEMS], 0.1)
        self.burn_in = min(max(_BURN_IN, self.n_iter // 10), self.n_iter // 2)
        self.noise_precision = 2.0
        self.kept: RunningMean | None = None

    def default_sweeps(self) -> int:
        return self.sweeps_by_size(110, 22)

    def _draw_side(self, side: int) -> float:
        chain, partners = self.chains[side], self.chains[1 - side]
        if self.sweeps_done:
            self.data.finish_scan(side)
            chain.after_scan(self.rng)
        prior, seed = chain.row_prior(self.noise_precision), int(self.rng.integers(2**31))
        # The first draws have none before them to lean away from.
        draws = np.empty_like(chain.prior_means) if self.sweeps_done else chain.draws.vectors
        errors = self.data.solve(side, partners.draws, prior, chain.means.vectors[:-1], draws, seed)
        if self.sweeps_done:
            chain.relax(draws)
        del draws
        chain.draw_weights(self.rng, self.noise_precision * errors)
        squares = (chain.draws.noise_weights * errors).sum(dtype=float)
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
        if self.sweeps_done == self.burn_in:
            self.kept = RunningMean(self._sample())
        elif self.kept:
            self.kept.add(self._sample())
        return squares * self.data.scale.deviation**2 / 2

    def _sample(self) -> Factorisation:
        sides, priors = zip(*((chain.means, chain.prior()) for chain in self.chains), strict=True)
        return Factorisation(sides, priors, self.noise_precision)

    def result(self) -> Factorisation:
        if self.kept is None:
            return RunningMean(self._sample()).mean()
        if self.sweeps_done == self.n_iter:
            self.chains = []  # their memory serves the result
        return self.kept.mean()
