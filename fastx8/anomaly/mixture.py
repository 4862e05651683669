"""A mixture of Gaussians, from moments. A single Gaussian is the mixture of one."""

from dataclasses import replace
from typing import Self

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._kernels.anomaly.moments import Moments
from fastx8._kernels.anomaly.parameters import PackedMixture

FEW_ROWS = 30
_MIN_SHRINKAGE, _MAX_SHRINKAGE = 1e-6, 0.1


class Mixture:
    """Gaussians whose covariances are those of `moments` plus a diagonal `ridge`."""

    def __init__(self, moments: Moments, ridge: np.ndarray) -> None:
        self.moments, self.ridge = moments, ridge
        self.weights = moments.weights / moments.weights.sum()
        self.packed = PackedMixture(self.weights, moments.means, moments.covariances, ridge)
        # No row's log density is higher. A row's distance is how far it lies below.
        self.top = float(np.logaddexp.reduce(self.packed.peaks))

    @classmethod
    def from_moments(
        cls, moments: Moments, shrinkage: float | None, min_variances: np.ndarray | float = 0.0
    ) -> Self:
        """Add a share of each feature's variance to the diagonals, and more up to `min_variances`.

        Components that no row needs are dropped.
        """
        if len(moments.weights) > 1:
            moments = moments.of_components(moments.weights >= min(0.5, moments.weights.max()))
        n_components, n_features = moments.means.shape
        mean, within, variance = _overall(moments)
        if shrinkage is not None:
            ridge = np.tile(max(shrinkage, 1e-12) * variance, (n_components, 1))
        elif n_components > 1 or moments.full:
            # Against the spread within components, or regimes far apart would blur each other.
            rates = np.clip(0.1 * n_features / moments.weights, _MIN_SHRINKAGE, _MAX_SHRINKAGE)
            ridge = np.outer(rates, np.maximum(within, 1e-3 * variance))
            if n_components == 1 and n_features < moments.weights[0] < FEW_ROWS:
                # So few rows get a wide threshold, and that ridge would hide a broken relation.
                ridge = np.where(in_exact_relation(moments), _MIN_SHRINKAGE * variance, ridge)
        else:
            ridge = np.zeros((1, n_features))
        # A component that has all but never seen a feature must accept any usual value of it.
        if n_components > 1 and (unseen := moments.counts < 1e-3).any():
            moments = replace(moments, means=np.where(unseen, mean, moments.means))
            ridge += np.where(unseen, variance, 0)
        ridge += np.maximum(min_variances - variance, _rounding_variance(mean, variance))
        return cls(moments, ridge)

    def covariances(self) -> np.ndarray:
        """With the ridge."""
        ridge = self.ridge
        return self.moments.covariances + (
            ridge[..., None] * np.eye(ridge.shape[1]) if self.moments.full else ridge
        )

    def variances(self) -> np.ndarray:
        """Each feature's variance over all the components, with the ridge."""
        return _overall(self.moments)[2] + self.weights @ self.ridge

    @cached_property
    def constants(self) -> np.ndarray:
        """The features that never moved."""
        moments = self.moments
        moved = (moments.variances != 0) | (moments.means != moments.means[0])
        return np.flatnonzero(~moved.any(axis=0))

    def marginal(self, features: list[int]) -> "Mixture":
        """The density of a few features alone."""
        own = self.moments
        covariances = own.covariances[:, features]
        covariances = covariances[:, :, features] if own.full else covariances
        moments = Moments(own.weights, own.counts[:, features], own.means[:, features], covariances)
        return Mixture(moments, self.ridge[:, features])


def in_exact_relation(moments: Moments) -> np.ndarray:
    """A mask of the features that the others fix, as used + free = total, in a full Gaussian."""
    sds = np.sqrt(moments.variances[0])
    sds = np.where(sds > 0, sds, np.inf)
    correlations = moments.covariances[0] / sds / sds[:, None]
    np.fill_diagonal(correlations, 1 + 1e-9)
    return np.linalg.inv(correlations).diagonal() > 1e5


def _overall(moments: Moments) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's mean, its variance within the components, and its whole variance."""
    if len(moments.weights) == 1:
        return moments.means[0], moments.variances[0], moments.variances[0]
    shares = moments.counts / np.maximum(moments.counts.sum(axis=0), 1e-300)
    # About a mean that was seen, so that a constant's comes out exact.
    mean = np.where(shares == shares.max(axis=0), moments.means, -np.inf).max(axis=0)
    mean = mean + (shares * (moments.means - mean)).sum(axis=0)
    within = (shares * moments.variances).sum(axis=0)
    return mean, within, within + (shares * (moments.means - mean) ** 2).sum(axis=0)


def _rounding_variance(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """What rounding alone would give. For a constant it decides what counts as a move.

    A constant may come back rounded to float32, unless it is a whole number and so may move by 1.
    """
    size = np.minimum(abs(mean), 1e160)
    noise = size * 2.0**-50
    if not variance.all():
        allowed = np.minimum(size * 2.0**-23, np.where(size % 1 == 0, 0.01, np.inf))
        noise += np.where(variance == 0, np.where(size < 1e-100, 1e-12, allowed), 0)
    return noise * noise
