"""Maps that let a Gaussian judge each column on its own terms.

A column that is far from normal is taken through its quantiles to its normal scores, as in Liu,
Lafferty and Wasserman, "The nonparanormal" (2009), and then back to its own mean and deviation.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from fastx8._base.caching import cached_property
from fastx8._kernels.anomaly.columns import MAX_KNOTS, ColumnSteps, pack_steps
from fastx8._kernels.anomaly.moments import plain_moments
from fastx8.anomaly.mixture import in_exact_relation
from fastx8.anomaly.quantiles import GRID, MIDDLE, MIN_VALUES, SIDES, ColumnQuantiles
from fastx8.anomaly.settings import DetectorSettings

# A normal column's quantiles stay within this many deviations, plus this many standard errors.
_SLACK, _STANDARD_ERRORS, _HANDFUL = 0.25, 4.0, 5
# A tail is heavy if it goes this many times as far as a normal one. Tuned on ADBench and servers.
_HEAVY, _HEAVY_WITH_TRIM = 2.5, 1.3
# Ties narrow normal scores, so that a rare value would again lie many deviations out. A Gaussian
# gives them at least this share of a normal column's variance. Less ranks ADBench a little better,
# but lets rare counters hide a move of 10 deviations.
_MIN_VARIANCE = 0.3
# Far values that were seen in training score at most this many deviations more than the fence.
# Tuned on the servers.
_PAST_FENCE = 2.0
# Beyond even those, twice the distance from the median adds this many.
_PER_DOUBLING = 6.0


@dataclass(frozen=True)
class Marginals:
    """Piecewise linear maps for some features. The others stay as they are."""

    quantiles: ColumnQuantiles
    features: np.ndarray  # (mapped,)
    knots: np.ndarray  # (mapped, MAX_KNOTS), ascending
    images: np.ndarray  # (mapped, MAX_KNOTS): where each knot goes
    ranked: np.ndarray  # (features,): whether the map gives normal scores, or only bends the tails
    related: np.ndarray  # (features,): whether it must stay linear, to keep an exact relation

    @cached_property
    def training_steps(self) -> ColumnSteps:
        """The maps, behind fences that turn glitches into gaps."""
        return pack_steps(self.features, self.knots, self.images, self.quantiles.fences)

    @property
    def min_variances(self) -> np.ndarray:
        """The least variance that a Gaussian gives each mapped feature."""
        return np.where(self.ranked, _MIN_VARIANCE * self.quantiles.moments.variances[0], 0.0)

    def unmapped(self, features: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Mapped values of these features, in the columns' own units."""
        if len(self.features) == 0:
            return values
        flat, order = values.flatten(), features.argsort(axis=None)
        spans = features.ravel()[order].searchsorted([self.features, self.features + 1])
        for index in np.flatnonzero(spans[0] < spans[1]):
            cells = order[spans[0, index] : spans[1, index]]
            flat[cells] = np.interp(flat[cells], self.images[index], self.knots[index])
        # The steep pieces beside a value that most rows have all stand for that value.
        values, medians = flat.reshape(values.shape), self.quantiles.values[features, MIDDLE]
        margins = _tie_margins(medians, np.sqrt(self.quantiles.moments.variances[0, features]))
        return np.where(self.ranked[features] & (abs(values - medians) <= margins), medians, values)


@np.errstate(all="ignore")  # a constant column divides by zero, and is never mapped
def learn_marginals(
    quantiles: ColumnQuantiles,
    sample: np.ndarray,
    settings: DetectorSettings,
    related: np.ndarray | None = None,
) -> Marginals:
    """Choose each column's map. Columns that were `related` before stay so.

    One diagonal Gaussian ranks every column that is not near normal. Other kinds rank only those
    with heavy tails, since ranks would close the space between regimes and bend linear relations.
    """
    values, moments, fences = quantiles.values, quantiles.moments, quantiles.fences
    sds, medians = np.sqrt(moments.variances[0]), values[:, MIDDLE]
    varies = (quantiles.counts >= MIN_VALUES) & (values[:, 0] < values[:, -1]) & (sds > 0)
    scores, tie_edges = _normal_scores(quantiles)
    standardised = (values - moments.means[0, :, None]) / sds[:, None]
    # The standard error of a normal quantile at z is within a tenth of this, up to z = 2.8.
    errors = 1.25 * np.exp(quantiles.scores**2 / 5) / np.sqrt(quantiles.counts)[:, None]
    is_off = abs(standardised - scores) > _SLACK + _STANDARD_ERRORS * errors
    # A handful of outliers do not make a shape, unless they are far.
    is_off &= abs(quantiles.scores) < -ndtri(_HANDFUL / quantiles.counts)[:, None]
    heaviness = (abs(standardised) / np.maximum(abs(scores), 2)).max(axis=1)
    is_heavy = heaviness > (_HEAVY_WITH_TRIM if settings.trim else _HEAVY)
    ranked = varies & (is_off.any(axis=1) | (heaviness > _HEAVY))
    # A metric that is skewed to the right and never zero has stopped when it reads zero.
    positive = ranked & (values[:, -1] - medians > 1.5 * (medians - values[:, 0]))
    positive &= (values[:, 0] > 0) & (quantiles.extremes[:, 0] >= 0) & (fences[:, 0] < 0)

    related = np.zeros(len(values), bool) if related is None else related
    if settings.full or settings.n_components > 1:
        ranked &= is_heavy | (sds > 3 * quantiles.bulk_sds)
        is_untied = np.isnan(tie_edges[:, 0])
        if settings.full and settings.shrinkage is None and (ranked & is_untied).any():
            inside = sample[((sample >= fences[:, 0]) & (sample <= fences[:, 1])).all(axis=1)]
            if len(inside) > 2 * len(values):
                related = related | (is_untied & in_exact_relation(plain_moments(inside, True)))
        ranked &= ~related

    has_far_values = varies & (SIDES * (quantiles.extremes - fences) > 0).any(axis=1)
    features = np.flatnonzero(ranked | positive | has_far_values)
    per_feature = scores, tie_edges, ranked, positive
    knots, images = _maps(quantiles, features, *(array[features] for array in per_feature))
    return Marginals(quantiles, features, knots, images, ranked, related)


def _normal_scores(quantiles: ColumnQuantiles) -> tuple[np.ndarray, np.ndarray]:
    """Each quantile's normal score, with ties at their middle rank.

    Also the scores just below and above a value that most rows have, or NaN if there is none.
    """
    scores, tie_edges = quantiles.scores, np.full((len(quantiles.values), 2), np.nan)
    differs = quantiles.values[:, 1:] > quantiles.values[:, :-1]
    tied = np.flatnonzero(~differs.all(axis=1))
    z_ends, differs = quantiles.z_ends[tied, None], differs[tied]
    between = ndtr(z_ends * (GRID[1:] + GRID[:-1]) / 2)
    low, high = np.zeros((len(tied), len(GRID))), np.ones((len(tied), len(GRID)))
    low[:, 1:] = np.maximum.accumulate(np.where(differs, between, 0), axis=1)
    high[:, -2::-1] = np.minimum.accumulate(np.where(differs, between, 1)[:, ::-1], axis=1)
    scores[tied] = ndtri((low + high) / 2).clip(-z_ends, z_ends)
    edges = np.column_stack([low[:, MIDDLE], high[:, MIDDLE]])
    tie_edges[tied] = np.where(np.diff(edges) > 0.5, ndtri(edges).clip(-z_ends, z_ends), np.nan)
    return scores, tie_edges


def _maps(
    quantiles: ColumnQuantiles,
    features: np.ndarray,
    scores: np.ndarray,
    tie_edges: np.ndarray,
    ranked: np.ndarray,
    positive: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The knots and images of these features' maps. The other arguments have a row for each."""
    values, fences = quantiles.values[features], quantiles.fences[features]
    extremes, medians = quantiles.extremes[features], values[:, MIDDLE, None]
    means = quantiles.moments.means[0, features, None]
    sds, ranked = np.sqrt(quantiles.moments.variances[0, features, None]), ranked[:, None]
    bulk = np.where(ranked, means + sds * scores, values)

    # A tail is a straight line to its fence. It goes on, unless training had values beyond.
    at_fences = np.where(ranked, means + sds * SIDES * quantiles.z_fence, fences)
    slopes = np.where(ranked, sds / quantiles.tail_widths[features], 1.0)
    has_far_values = SIDES * (extremes - fences) > 0
    farthest = np.where(has_far_values, extremes, fences)
    past_fences = np.minimum(np.log((farthest - medians) / (fences - medians)), _PAST_FENCE)
    at_farthest = at_fences + SIDES * sds * past_fences
    doubling = np.where(has_far_values, SIDES * sds * _PER_DOUBLING, (fences - medians) * slopes)

    # The least move off a value that most rows have passes all of those rows in rank.
    has_tie = ranked & ~np.isnan(tie_edges)
    beside = medians + SIDES * _tie_margins(medians, sds)
    beside = np.where(has_tie, beside, medians)
    at_beside = np.where(has_tie, means + sds * tie_edges, bulk[:, MIDDLE, None])

    # A positive metric's map drops steeply, from well below its least value to zero.
    lowest, never_zero = values[:, :1], extremes[:, :1] > 0
    near_zero = np.where(never_zero, extremes[:, :1], lowest) * [0, 1 / 8]
    near_zero = np.where(positive[:, None], near_zero, lowest)
    slope = (bulk[:, :1] - at_fences[:, :1]) / (lowest - fences[:, :1])
    at_near_zero = bulk[:, :1] + slope * (near_zero - lowest)

    knots = np.hstack([values, fences, farthest, 2 * farthest - medians, beside, near_zero])
    images = np.hstack(
        [bulk, at_fences, at_farthest, at_farthest + doubling, at_beside, at_near_zero]
    )
    # Among columns that keep their long tails, it takes twice the drop to stand out.
    drop = sds * np.where(never_zero, np.where(ranked, 1, 2) * quantiles.z_fence, _PAST_FENCE)
    images -= np.where(positive[:, None] & (knots <= 0), drop, 0)
    return np.sort(knots, axis=1), np.sort(images, axis=1)


def _tie_margins(values: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """How far rounding to float32 may take a value."""
    return np.maximum(abs(values) * 2.0**-23, sds * 1e-12)


def constant_maps(
    values: np.ndarray, sds: np.ndarray, z_moved: float
) -> tuple[np.ndarray, np.ndarray]:
    """Knots and images that put any move of a constant, beyond rounding, at `z_moved` deviations.

    A constant has no scale of its own, so the size of a move would mean nothing.
    """
    knots = np.concatenate([[-6, -5], np.linspace(-4, 4, MAX_KNOTS - 4), [5, 6]])
    images = np.where(abs(knots) > 4, np.sign(knots) * z_moved, knots)
    return values[:, None] + sds[:, None] * knots, values[:, None] + sds[:, None] * images
