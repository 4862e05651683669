"""Fitting Gaussians in passes over a source of rows, which may be a cluster.

Mixtures and gaps take EM: Dempster, Laird and Rubin, "Maximum likelihood from incomplete data via
the EM algorithm" (1977). Trimming follows Rousseeuw and Van Driessen, "A fast algorithm for the
minimum covariance determinant estimator" (1999).
"""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from fastx8._kernels.anomaly.chunks import split_rows
from fastx8._kernels.anomaly.columns import NO_STEPS, ColumnSteps, apply_steps_to
from fastx8._kernels.anomaly.moments import Moments, em_step, plain_moments
from fastx8._kernels.anomaly.scoring import score
from fastx8.anomaly.distribution import ScoreDistribution
from fastx8.anomaly.marginals import Marginals
from fastx8.anomaly.mixture import Mixture
from fastx8.anomaly.rows import MetricRows, RowSource
from fastx8.anomaly.settings import DetectorSettings
from fastx8.anomaly.starts import partitions
from fastx8.textbook import check_finite, check_seen

_TOLERANCE = 1e-3
_START_ROWS, _START_CELLS, _TRIAL_STEPS = 4096, 2**19, 4
_ROWS_PER_COMPONENT = 10
# A Gaussian row lies this many standard deviations out three times in 100,000.
_IMPLAUSIBLE = 4.0


@dataclass(frozen=True)
class Fitter:
    """Fits the rows of `source` as they are after the fences and maps of `marginals`."""

    source: RowSource
    settings: DetectorSettings
    marginals: Marginals | None

    def fit(self) -> Mixture:
        n_components = min(self.settings.n_components, self.source.n_rows // _ROWS_PER_COMPONENT)
        trim = self.settings.trim
        if n_components > 1:
            mixture = self._improve(self._start(n_components), trim)
        else:
            moments = self.single_moments()
            check_seen(moments.counts, self.source.names)
            mixture = self.mixture_of(moments)
            mixture = self._improve(mixture, trim) if trim else mixture
        if not trim:
            return mixture
        # Trimming clean data would narrow the model, so rows that are plausible come back.
        moments = self._step(mixture, mixture.top - self.incident_distance(self._spread(mixture)))
        # A column that only incidents have is now a constant, and not unseen.
        return self.mixture_of(replace(moments, counts=moments.counts + 1e-9))

    def single_moments(self, past: Moments | None = None) -> Moments:
        """One Gaussian's moments, added to `past`. Only a full covariance with gaps needs EM."""
        moments = self._plain_moments(self.settings.full)
        needs_em = self.settings.full and not moments.full
        start = moments.as_full() if needs_em else moments
        start = start if past is None else past + start
        if not (needs_em and start.weights.any()):
            return start
        moments = self._improve(self.mixture_of(start), past=past).moments
        return replace(moments, counts=np.where(start.counts > 0, moments.counts, 0))

    def mixture_of(self, moments: Moments) -> Mixture:
        min_variances = 0.0 if self.marginals is None else self.marginals.min_variances
        if self.settings.pooling and len(moments.weights) > 1:
            moments = _pooled(moments, self.settings.pooling)
        return Mixture.from_moments(moments, self.settings.shrinkage, min_variances)

    def incident_distance(self, spread: ScoreDistribution) -> float:
        """The distance past which rows are both in the `trim` share and too far out for chance."""
        # Cube roots of distances are nearly normal, so two quantiles foretell the tail.
        trim, z_of = self.settings.trim, NormalDist().inv_cdf
        shares = 0.5 * (1 - trim), 0.85 * (1 - trim)
        low, high = (spread.exceeded_by(1 - share) ** (1 / 3) for share in shares)
        slope = (high - low) / (z_of(shares[1]) - z_of(shares[0]))
        distance = max(
            (low + slope * (_IMPLAUSIBLE - z_of(shares[0]))) ** 3, spread.exceeded_by(trim)
        )
        if self.marginals is not None and self.marginals.ranked.any():
            # Ties and long tails defeat that rule, and what lies within the fences is healthy.
            return max(distance, 0.45 * self.marginals.quantiles.z_fence**2)
        return distance

    @property
    def _steps(self) -> ColumnSteps:
        return NO_STEPS if self.marginals is None else self.marginals.training_steps

    def _plain_moments(self, full: bool) -> Moments:
        moments = self.source.reduce(_plain_moments, full, self._steps)
        check_finite(moments.variances, self.source.names)
        return moments

    def _step(self, mixture: Mixture, cutoff: float) -> Moments:
        return self.source.reduce(_em_step, mixture, self._steps, cutoff)

    def _spread(self, mixture: Mixture) -> ScoreDistribution:
        return self.source.reduce(_spread, mixture, self._steps)

    def _improve(
        self,
        mixture: Mixture,
        trim: float = 0.0,
        past: Moments | None = None,
        n_steps: int | None = None,
    ) -> Mixture:
        """EM. With `trim`, each step leaves out the rows that are then the least likely."""
        likelihood = -np.inf
        for _ in range(n_steps or self.settings.n_iter):
            cutoff = mixture.top - self._spread(mixture).exceeded_by(trim) if trim else -np.inf
            moments = self._step(mixture, cutoff)
            before, mixture = mixture, self.mixture_of(moments if past is None else past + moments)
            if len(before.weights) == 1:
                change = _step_size(before, mixture)
            else:
                earlier, likelihood = likelihood, moments.log_likelihood / moments.weights.sum()
                change = abs(likelihood - earlier)
            if change < _TOLERANCE:
                break
        return mixture

    def _start(self, n_components: int) -> Mixture:
        """k-means and then EM on a sample, which leaves few passes over all the rows."""
        source, settings, whole = self.source, self.settings, self._plain_moments(False)
        check_seen(whole.counts, source.names)
        rng = np.random.default_rng(settings.seed)
        size = max(min(_START_ROWS, _START_CELLS // source.n_features), 32 * n_components)
        positions = rng.choice(source.n_rows, min(size, source.n_rows), replace=False)
        sample = source.take(np.sort(positions)).X
        # Incidents must not get a component of their own, where they would look likely.
        single = Mixture.from_moments(whole, None)
        if settings.trim:
            single = replace(self, settings=replace(settings, n_components=1)).fit()
            cutoff = single.top - self.incident_distance(self._spread(single))
            sample = sample[score(sample, single.packed, self._steps) > cutoff]
        sample = sample[~np.isnan(apply_steps_to(sample, self._steps)).all(axis=1)]
        if len(sample) == 0:
            return self.mixture_of(whole.as_full() if settings.full else whole)

        points, starts = apply_steps_to(sample, self._steps), []
        sds = np.sqrt(single.moments.variances + single.ridge)
        standardised = np.nan_to_num((points - single.moments.means) / sds)
        for labels in partitions(standardised, n_components, settings.full, rng):
            groups = _group_moments(points, labels, whole)
            starts.append(self.mixture_of(groups.as_full() if settings.full else groups))
        on_sample = replace(self, source=MetricRows(sample))
        if len(starts) > 1:
            n_steps = min(_TRIAL_STEPS, settings.n_iter)
            starts = [on_sample._improve(start, n_steps=n_steps) for start in starts]
        best = max(starts, key=lambda start: start.moments.log_likelihood)
        return on_sample._improve(best) if size < source.n_rows else best


def _plain_moments(rows: MetricRows, full: bool, steps: ColumnSteps) -> Moments:
    return plain_moments(rows.X, full, steps)


def _em_step(rows: MetricRows, mixture: Mixture, steps: ColumnSteps, cutoff: float) -> Moments:
    return em_step(rows.X, mixture.packed, steps, cutoff)


def _spread(rows: MetricRows, mixture: Mixture, steps: ColumnSteps) -> ScoreDistribution:
    total = ScoreDistribution(np.empty(0), np.empty(0))
    for part in split_rows(rows.X, mixture.packed.row_cost):
        total += ScoreDistribution.of(mixture.top - score(rows.X[part], mixture.packed, steps))
    return total


def _pooled(moments: Moments, n_rows: float) -> Moments:
    """As if each component also had `n_rows` rows with the average covariance of them all."""
    weights = moments.weights.reshape(-1, *[1] * (moments.covariances.ndim - 1))
    sums = weights * moments.covariances
    average = sums.sum(axis=0) / weights.sum()
    return replace(moments, covariances=(sums + n_rows * average) / (weights + n_rows))


def _step_size(before: Mixture, after: Mixture) -> float:
    """How far one Gaussian has moved or narrowed. Its likelihood can stall long before it does."""
    old, new = before.moments, after.moments
    with np.errstate(over="ignore"):
        moves = (new.means - old.means) ** 2 / (new.variances + after.ridge)
    return max(moves.mean() ** 0.5, abs(after.top - before.top) / moves.size)


def _group_moments(points: np.ndarray, labels: np.ndarray, whole: Moments) -> Moments:
    """A diagonal component for each label. A feature that a group lacks is as in the `whole`."""
    groups = [plain_moments(points[labels == label], False) for label in np.unique(labels)]
    counts = np.concatenate([group.counts for group in groups])
    return Moments(
        np.concatenate([group.weights for group in groups]),
        counts,
        np.where(counts > 0, [group.means[0] for group in groups], whole.means),
        np.where(counts > 0, [group.variances[0] for group in groups], whole.variances),
    )
