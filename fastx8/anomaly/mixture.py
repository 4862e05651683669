"""A fitted density. A single Gaussian is the mixture of one."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from fastx8._kernels.anomaly.blame import blame_rows
from fastx8._kernels.anomaly.blocks import count_tasks
from fastx8._kernels.anomaly.parameters import (
    INVERSE_SD,
    MEAN,
    PRECISION,
    SLOPES,
    STRIP,
    USUAL,
    fill_terms,
    whiten,
)
from fastx8._kernels.anomaly.scoring import score_rows
from fastx8._kernels.runtime.vectors import LANES64
from fastx8.anomaly.moments import Moments, row_cost
from fastx8.anomaly.rows import Chunk, Rows

# Below this LAPACK gains little, and its idle threads would spin while ours work.
_LAPACK_FEATURES = 256


class Mixture:
    """Gaussians whose covariances are those of `moments` plus a diagonal `ridge`."""

    def __init__(
        self, moments: Moments, ridge: np.ndarray, whitener: np.ndarray | None = None
    ) -> None:
        self.moments, self.ridge, self.full = moments, ridge, moments.full
        self.weights = moments.weights / moments.weights.sum()
        self.terms = np.zeros((len(ridge), 4, ridge.shape[1]))
        self.terms[:, MEAN] = moments.means
        self.strips: np.ndarray | None = None
        self.gap_tables: np.ndarray | None = None
        with np.errstate(all="ignore"):
            if self.full:
                whitener = _whitener(self.covariances()) if whitener is None else whitener
                self.strips = _as_strips(whitener)
                self.terms[:, INVERSE_SD] = whitener.diagonal(axis1=1, axis2=2) ** -2.0
            else:
                self.terms[:, INVERSE_SD] = self.covariances()
                self.terms[:, USUAL] = moments.covariances / self.terms[:, INVERSE_SD]
        self.peaks = np.log(self.weights)
        if not fill_terms(self.terms, self.peaks):
            raise ValueError("the covariance is beyond a float's range; rescale the columns of X")
        self.top = float(np.logaddexp.reduce(self.peaks))
        self.row_cost = row_cost(len(ridge), ridge.shape[1], self.full)
        self.has_unseen = not moments.counts.any(axis=0).all()

    @classmethod
    def from_moments(cls, moments: Moments, shrinkage: float | None) -> Self:
        """Shrink each covariance by adding a share of each feature's variance to its diagonal."""
        n_components, n_features = moments.means.shape
        mean, pooled = moments.means[0], moments.variances[0]
        variance = pooled
        if n_components > 1:
            shares = moments.counts / np.maximum(moments.counts.sum(axis=0), 1e-300)
            # About a mean that was seen, so that a constant's comes out exact.
            mean = np.where(shares == shares.max(axis=0), moments.means, -np.inf).max(axis=0)
            mean = mean + (shares * (moments.means - mean)).sum(axis=0)
            pooled = (shares * moments.variances).sum(axis=0)
            variance = pooled + (shares * (moments.means - mean) ** 2).sum(axis=0)
        if shrinkage is not None:
            ridge = np.tile(max(shrinkage, 1e-12) * variance, (n_components, 1))
        elif n_components > 1 or moments.full:
            # Against the spread within components, or regimes far apart would blur each other.
            rates = np.clip(0.1 * n_features / moments.weights, 1e-6, 0.1)
            ridge = np.outer(rates, np.maximum(pooled, 1e-3 * variance))
        else:
            ridge = np.zeros((1, n_features))
        # A component that has all but never seen a feature must accept any usual value of it.
        if n_components > 1 and (unseen := moments.counts < 1e-3).any():
            moments.means[:] = np.where(unseen, mean, moments.means)
            ridge += unseen * variance
        return cls(moments, ridge + _least_variance(mean, variance))

    def covariances(self) -> np.ndarray:
        if not self.full:
            return self.moments.covariances + self.ridge
        covariances = self.moments.covariances.copy()
        np.einsum("kii->ki", covariances)[...] += self.ridge
        return covariances

    def whitener(self) -> np.ndarray:
        assert self.strips is not None
        n_components, n_features = self.ridge.shape
        return self.strips.swapaxes(2, 3).reshape(n_components, -1, n_features)[:, :n_features]

    def marginal(self, features: list[int]) -> "Mixture":
        """The density of a few features alone."""
        own = self.moments
        covariances = own.covariances[:, features]
        covariances = covariances[:, :, features] if self.full else covariances
        moments = Moments(own.weights, own.counts[:, features], own.means[:, features], covariances)
        return Mixture(moments, self.ridge[:, features])

    @property
    def parameters(self) -> tuple[Any, Any, Any, Any]:
        return self.terms, self.peaks, self.strips, self.gap_tables

    def __getstate__(self) -> dict[str, Any]:
        return {"moments": self.moments, "ridge": self.ridge} | (
            {"whitener": self.whitener()} if self.full else {}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Kernels' tables follow the CPU's vector width, and must be writable, so none travels.
        Mixture.__init__(self, **state)

    def prepare_for_gaps(self) -> None:
        if self.full and self.gap_tables is None:
            whitener = np.ascontiguousarray(self.whitener())
            n_components, n_features = self.ridge.shape
            tables = np.zeros((n_components, 2, n_features, n_features + -n_features % LANES64))
            precision = whitener.swapaxes(1, 2) @ whitener
            tables[:, PRECISION, :, :n_features] = precision
            tables[:, SLOPES, :, :n_features] = precision @ self.moments.covariances @ precision
            self.gap_tables = tables

    def score_chunk(self, chunk: Chunk, out: np.ndarray) -> np.ndarray:
        _, flat, layout = chunk
        n_tasks = count_tasks(layout[0], self.row_cost)
        score_rows(flat, layout, *self.parameters, out, n_tasks)
        if out[0] != out[0]:
            self.prepare_for_gaps()
            score_rows(flat, layout, *self.parameters, out, n_tasks)
        return out

    def score(self, rows: Rows) -> np.ndarray:
        scores = np.empty(rows.n_rows)
        for chunk in rows.chunks(self.row_cost):
            self.score_chunk(chunk, scores[chunk[0] :])
        return scores

    @cached_property
    def _precision_strips(self) -> np.ndarray | None:
        self.prepare_for_gaps()
        if self.gap_tables is None:
            return None
        return _as_strips(self.gap_tables[:, PRECISION, :, : self.ridge.shape[1]])

    def blame(self, rows: Rows, n_top: int) -> tuple[np.ndarray, np.ndarray]:
        """The worst features' positions, and their observed, expected and standardised values."""
        features, out = np.empty((rows.n_rows, n_top), np.int64), np.empty((3, rows.n_rows, n_top))
        parameters = self.terms, self.peaks, self._precision_strips, self.gap_tables
        cost = 4 * self.row_cost + n_top * rows.n_features
        for start, flat, layout in rows.chunks(cost):
            n_tasks = count_tasks(layout[0], cost)
            blame_rows(flat, layout, *parameters, features, out, start, n_tasks)
        return features, out


def _least_variance(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """What rounding alone would give. For a constant it decides what counts as a move.

    A constant may come back rounded to float32, unless it is a whole number and so may move by 1.
    """
    size = np.abs(mean)
    noise = size * 2.0**-50
    if not variance.all():
        allowed = np.minimum(size * 2.0**-23, np.where(size % 1 == 0, 0.01, np.inf))
        noise += (variance == 0) * np.where(size < 1e-100, 1e-12, allowed)
    with np.errstate(over="ignore"):
        return noise * noise


def _whitener(covariances: np.ndarray) -> np.ndarray:
    """The inverse Cholesky factors, in place; NaN where there is none."""
    if covariances.shape[1] < _LAPACK_FEATURES:
        whiten(covariances)
        return covariances
    from scipy.linalg import lapack

    for matrix in covariances:
        factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        matrix[:] = np.nan if failed else lapack.dtrtri(factor, overwrite_c=True)[0].T
    return covariances


def _as_strips(matrices: np.ndarray) -> np.ndarray:
    n_components, side, _ = matrices.shape
    strips = np.zeros((n_components, -(-side // STRIP), side, STRIP))
    for row in range(STRIP):
        part = matrices[:, row::STRIP]
        strips[:, : part.shape[1], :, row] = part
    return strips
