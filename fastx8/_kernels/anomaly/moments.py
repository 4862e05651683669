"""The means and covariances that Gaussians are fitted from. They add up over chunks and time.

Parts merge as in Chan, Golub and LeVeque, "Updating formulae and a pairwise algorithm for
computing sample variances" (1979).
"""

from dataclasses import dataclass, replace

import numpy as np

from fastx8._kernels.anomaly.blocks import count_tasks
from fastx8._kernels.anomaly.chunks import as_chunk, row_cost, split_rows, split_rows_with_gaps
from fastx8._kernels.anomaly.columns import NO_STEPS, ColumnSteps, apply_steps_to
from fastx8._kernels.anomaly.parameters import MEAN, NO_GAP_TABLES, PackedMixture
from fastx8._kernels.anomaly.summing import PADDING, sum_rows

_MAX_TASK_CELLS = 2**23
# Rounding spoils a variance by at most this much of the squared distance that its mean has moved.
_ROUNDING = 2.0**-44


@dataclass(frozen=True, slots=True)
class Moments:
    """Plain arrays. `a + b` gives the moments of both sets of rows."""

    weights: np.ndarray  # (components,): rows
    counts: np.ndarray  # (components, features): values, which gaps make fewer
    means: np.ndarray  # (components, features)
    covariances: np.ndarray  # (components, features) or (components, features, features)
    log_likelihood: float = 0.0

    @property
    def full(self) -> bool:
        return self.covariances.ndim == 3

    @property
    def variances(self) -> np.ndarray:
        return self.covariances.diagonal(axis1=1, axis2=2) if self.full else self.covariances

    @np.errstate(over="ignore", invalid="ignore")
    def __add__(self, other: "Moments") -> "Moments":
        if self.full != other.full:  # one part has gaps: see `plain_moments`
            return self.as_diagonal() + other.as_diagonal()
        counts = self.counts + other.counts
        share = other.counts / np.maximum(counts, 1e-300)
        step = other.means - self.means
        if self.full:
            old, new = np.sqrt(1 - share), np.sqrt(share)
            covariances = outer(old * new * step)
            covariances += outer(old) * self.covariances
            covariances += outer(new) * other.covariances
        else:
            covariances = (1 - share) * (self.covariances + share * step * step)
            covariances += share * other.covariances
        means = np.where(share == 1, other.means, self.means + share * step)
        log_likelihood = self.log_likelihood + other.log_likelihood
        return Moments(self.weights + other.weights, counts, means, covariances, log_likelihood)

    def scaled(self, factor: float) -> "Moments":
        """As if each row weighed `factor`."""
        return replace(self, weights=self.weights * factor, counts=self.counts * factor)

    def as_diagonal(self) -> "Moments":
        return replace(self, covariances=self.variances)

    def of_components(self, kept: np.ndarray) -> "Moments":
        weights, counts, means = self.weights[kept], self.counts[kept], self.means[kept]
        return Moments(weights, counts, means, self.covariances[kept], self.log_likelihood)

    def as_full(self) -> "Moments":
        return replace(self, covariances=self.covariances[..., None] * np.eye(self.means.shape[1]))


def outer(vectors: np.ndarray) -> np.ndarray:
    """Each row's outer product with itself."""
    return vectors[:, :, None] * vectors[:, None, :]


def plain_moments(X: np.ndarray, full: bool, steps: ColumnSteps = NO_STEPS) -> Moments:
    """One Gaussian's moments of the rows of `X` after `steps`, skipping gaps.

    Full covariances of rows with gaps need EM, so for those the result is diagonal: its start.
    """
    centres = _first_values(X, steps)[None, None]
    cost, total = row_cost(1, X.shape[1], full), None
    for part in split_rows(X, cost):
        sums = _Sums(1, X[part].shape, full)
        if not sums.add(X[part], steps, centres, None, None, NO_GAP_TABLES, -np.inf):
            return plain_moments(X, False, steps)
        moments = sums.finish(centres)
        total = moments if total is None else total + moments
    assert total is not None, "X has rows"
    return total


def em_step(
    X: np.ndarray, mixture: PackedMixture, steps: ColumnSteps = NO_STEPS, cutoff: float = -np.inf
) -> Moments:
    """Each component's expected moments of the rows that score above `cutoff` after `steps`."""
    arrays, total = (steps, mixture.terms, mixture.peaks, mixture.strips), None
    for part in split_rows(X, mixture.row_cost):
        sums = _Sums(mixture.n_components, X[part].shape, mixture.full)
        # Under a full covariance, gaps need tables that are dear to make, and far shorter calls.
        if not sums.add(X[part], *arrays, NO_GAP_TABLES, cutoff):
            sums = _Sums(mixture.n_components, X[part].shape, mixture.full)
            for piece in split_rows_with_gaps(X[part], mixture.n_components):
                sums.add(X[part][piece], *arrays, mixture.gap_tables, cutoff)
        moments = sums.finish(mixture.terms)
        total = moments if total is None else total + moments
    assert total is not None, "X has rows"
    return total


def _first_values(X: np.ndarray, steps: ColumnSteps) -> np.ndarray:
    """Each column's first value after `steps` that is no gap, or 0 if it has none."""
    values, start = apply_steps_to(X[:1], steps)[0], 1
    while (missing := values != values).any() and start < len(X):
        stop = start + min(8 * start, 1 + 2**20 // X.shape[1])
        rows = apply_steps_to(X[start:stop], steps)[:, missing]
        values[missing], start = rows[(rows == rows).argmax(axis=0), range(rows.shape[1])], stop
    return np.where(np.isfinite(values), values, 0.0)


class _Sums:
    """Each task's padded sums of powers about some centres, as `sum_rows` adds to them."""

    def __init__(self, n_components: int, shape: tuple[int, ...], full: bool) -> None:
        n_rows, n_features = shape
        self.full, side = full, n_features + PADDING
        cells = (n_components, side, side) if full else (n_components, 3, n_features + 1)
        # The tasks' sums are cleared and added up serially, so a task needs many rows.
        n_tasks = min(
            count_tasks(n_rows, row_cost(n_components, n_features, full)),
            max(2, _MAX_TASK_CELLS // (cells[0] * cells[1] * cells[2]) & ~1),
            2 + 2 * (n_rows >> 15),
        )
        self.powers, self.log_likelihoods = np.zeros((n_tasks, *cells)), np.zeros(n_tasks)

    def add(self, X: np.ndarray, *model: object) -> bool:
        """Returns False, with the sums spoilt, if `X` needs gap tables and the model has none."""
        powers = (None, self.powers) if self.full else (self.powers, None)
        finished = np.empty(len(self.powers), bool)
        sum_rows(as_chunk(X), *model, *powers, self.log_likelihoods, finished, len(finished))
        return all(finished.tolist())

    @np.errstate(all="ignore")  # an infinity in X shows as a variance that is not finite
    def finish(self, terms: np.ndarray) -> Moments:
        sums, side = self.powers.sum(axis=0), terms.shape[2]
        if self.full:
            weights, firsts = sums[:, side, side], sums[:, side, :side]
            counts = weights[:, None].repeat(side, axis=1)
            seconds = sums.diagonal(axis1=1, axis2=2)[:, :side]
        else:
            weights, (counts, firsts, seconds) = sums[:, 0, side], sums[..., :side].swapaxes(0, 1)
        divisors = np.maximum(counts, 1e-300)
        moves = firsts / divisors
        means, squares = terms[:, MEAN] + moves, moves * moves
        covariances = seconds / divisors - squares
        # A column turns constant when trimming takes the few rows in which it moved.
        if (constant := covariances < 16 * _ROUNDING * squares).any():
            covariances[constant] = 0
            means[constant & (abs(means) < 16 * _ROUNDING * abs(moves))] = 0
        if self.full:
            variances, lower = covariances, sums[:, :side, :side]
            covariances = np.where(np.tri(side, dtype=bool), lower, lower.swapaxes(1, 2))
            covariances /= divisors[:, None]
            covariances -= outer(moves)
            # Adding the rounding error keeps the matrices positive definite.
            np.einsum("kii->ki", covariances)[...] = variances + _ROUNDING * squares
            if not variances.all():
                covariances[~outer(variances != 0)] = 0
        return Moments(weights.copy(), counts, means, covariances, self.log_likelihoods.sum())
