"""A summary of each column's distribution, small enough to save, that adds up over a stream."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from fastx8._base.caching import cached_property
from fastx8._base.pool import in_threads
from fastx8._kernels.anomaly.columns import fences_only
from fastx8._kernels.anomaly.moments import Moments, plain_moments

# The quantiles lie at evenly spaced normal scores, from -1 to 1 times a column's `z_ends`.
GRID = np.linspace(-1, 1, 21)
MIDDLE = len(GRID) // 2
# Fewer values than this say too little about a column's shape.
MIN_VALUES = 30
# The outer quantiles leave out this share of the values, and at least this many.
_TAIL_SHARE, _TAIL_VALUES = 0.0025, 2.5
# A jump from one quantile to the next, of so many times the distance from the median, parts the
# bulk of a column from far values, if those are at most such a share of it.
_GLITCH_JUMP, _GLITCH_SHARE = 20.0, 0.02
# Old incidents make smaller jumps, but must be so few in all that they cannot hold a 1% threshold.
_INCIDENT_JUMP, _INCIDENT_SHARE = 1.0, 0.009
# With `trim` they may be many. A lognormal tail makes no jump this large up to a σ of 3.5.
_TRIM_JUMP = 2.0
_PART_CELLS = 2**17
SIDES = np.array([-1.0, 1.0])


@dataclass(frozen=True)
class ColumnQuantiles:
    """Quantiles of the bulk of each column. Beyond them, a tail is taken to go on as it began."""

    values: np.ndarray  # (features, len(GRID))
    z_ends: np.ndarray  # (features,): the normal score of the last quantile
    extremes: np.ndarray  # (features, 2): the least and the greatest value, glitches included
    moments: Moments  # diagonal, of the values within the fences

    @classmethod
    def of(cls, sample: np.ndarray, n_rows: int, trim: float = 0.0) -> Self:
        """Summarise a sample that stands for `n_rows` rows."""
        columns = _sorted_columns(sample)
        counts = np.full(len(columns), len(sample))
        gappy = np.isnan(columns[:, -1])
        counts[gappy] -= np.isnan(columns[gappy]).sum(axis=1)
        extremes = _at_shares(columns, counts, np.array([0.0, 1.0]))
        values, z_ends = _quantiles(columns, counts)

        limits = _limits_of_bulk(sample, values, z_ends, trim)
        if (cut := np.isfinite(limits).any(axis=1)).any():
            bulk = columns[cut]
            bulk[(bulk < limits[cut, :1]) | (bulk > limits[cut, 1:])] = np.nan
            bulk.sort(axis=1)
            values[cut], z_ends[cut] = _quantiles(bulk, (bulk == bulk).sum(axis=1))

        ones = np.ones((1, len(columns)))
        unfenced = cls(values, z_ends, extremes, Moments(ones[:, 0], counts * ones, ones, ones))
        moments = plain_moments(columns.T, False, fences_only(unfenced.fences))
        return replace(unfenced, moments=moments.scaled(n_rows / len(sample)))

    @property
    def counts(self) -> np.ndarray:
        return self.moments.counts[0]

    @property
    def scores(self) -> np.ndarray:
        """The normal score at which each of `values` was taken."""
        return self.z_ends[:, None] * GRID

    @property
    def z_fence(self) -> float:
        """The normal score at a fence: enough by itself to flag a row of this many features."""
        return float(np.sqrt(40 + 6 * np.sqrt(len(self.values))))

    @cached_property
    def bulk_sds(self) -> np.ndarray:
        """Standard deviations from the quantiles alone, which no glitch can move."""
        squares = self.scores**2
        weights, centred = np.exp(-squares / 2), self.values - self.values[:, MIDDLE, None]
        centred -= np.average(centred, axis=1, weights=weights)[:, None]
        return np.sqrt((weights * centred**2).sum(axis=1) / (weights * squares).sum(axis=1))

    @cached_property
    def tail_widths(self) -> np.ndarray:
        """How far the low and the high tail go for each unit of normal score: (features, 2)."""
        ends, z_ends = self.values[:, [0, -1]], self.z_ends[:, None]
        local = abs(ends - self.values[:, [2, -3]]) / (z_ends * (GRID[-1] - GRID[-3]))
        overall = abs(ends - self.values[:, MIDDLE, None]) / z_ends
        return np.maximum(np.maximum(local, overall / 2), self.bulk_sds[:, None])

    @cached_property
    def fences(self) -> np.ndarray:
        """Where the tails reach `z_fence`: (features, 2). Values beyond are not learned from."""
        steps = (self.z_fence - self.z_ends)[:, None] * self.tail_widths
        steps[self.counts < MIN_VALUES] = np.inf
        return self.values[:, [0, -1]] + SIDES * steps

    def __add__(self, other: "ColumnQuantiles") -> "ColumnQuantiles":
        moments = self.moments + other.moments
        z_ends = -ndtri(_tail_shares(moments.counts[0]))
        values, extremes = np.empty_like(self.values), np.zeros_like(self.extremes)
        for feature in range(len(values)):
            parts = [part for part in (self, other) if part.counts[feature] > 0] or [self]
            ends = np.array([part.extremes[feature] for part in parts])
            extremes[feature] = ends.min(), ends.max()
            # A glitch is no point to interpolate to, so a fence stands in for it.
            fences = np.array([part.fences[feature] for part in parts])
            ends = ends.clip(fences[:, :1], fences[:, 1:])
            points = np.concatenate([*ends, *(part.values[feature] for part in parts)])
            # A tie is a step in the distribution, so each point is also taken from just below.
            points = np.sort(np.concatenate([points, np.nextafter(points, -np.inf)]))
            weights = [part.counts[feature] + 1e-300 for part in parts]
            shares = np.average([part._cdf(feature, points) for part in parts], 0, weights)
            wanted, scores = z_ends[feature] * GRID, ndtri(shares).clip(-10, 10)
            values[feature] = np.interp(wanted, scores, points)
            # What falls within such a step is the tied value itself.
            above = points[scores.searchsorted(wanted).clip(max=len(points) - 1)]
            np.copyto(values[feature], above, where=np.nextafter(values[feature], np.inf) >= above)
        return ColumnQuantiles(values, z_ends, extremes, moments)

    def _cdf(self, feature: int, points: np.ndarray) -> np.ndarray:
        values, (low, high) = self.values[feature], self.extremes[feature]
        beyond = points - points.clip(values[0], values[-1])
        widths = np.where(beyond < 0, *self.tail_widths[feature]) + 1e-150
        scores = np.interp(points, values, self.z_ends[feature] * GRID) + beyond / widths
        return np.where(points < low, 0, np.where(points >= high, 1, ndtr(scores)))


def _sorted_columns(sample: np.ndarray) -> np.ndarray:
    """A row for each column, in order, with its gaps last."""
    columns = np.empty(sample.shape[::-1])

    def sort(part: slice) -> None:
        columns[part] = sample.T[part]
        columns[part].sort(axis=1)

    step = max(_PART_CELLS // len(sample), 1)
    parts = [slice(first, first + step) for first in range(0, len(columns), step)]
    in_threads(sort, parts, columns.size)
    return columns


def _at_shares(columns: np.ndarray, counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Order statistics of sorted columns whose gaps come last; 0 for a column of gaps."""
    ranks = np.minimum((shares * counts[:, None]).astype(int), counts[:, None] - 1)
    return np.where(ranks < 0, 0, np.take_along_axis(columns, ranks, axis=1))


def _tail_shares(counts: np.ndarray) -> np.ndarray:
    return np.clip(_TAIL_VALUES / np.maximum(counts, 1), _TAIL_SHARE, 0.1)


def _quantiles(columns: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shares = _tail_shares(counts)
    # Where nearly all values are the same, the last quantile is the middle one of the others.
    quartiles = _at_shares(columns, counts, np.array([0.25, 0.75]))
    tied = np.flatnonzero(quartiles[:, 0] == quartiles[:, 1])
    n_moved = (abs(columns[tied] - quartiles[tied, :1]) > 0).sum(axis=1)
    sparse, n_moved = tied[n_moved > 0], n_moved[n_moved > 0]
    shares[sparse] = np.minimum(shares[sparse], n_moved / counts[sparse] / 2)
    z_ends = -ndtri(shares)
    levels, of_column = np.unique(z_ends, return_inverse=True)
    return _at_shares(columns, counts, ndtr(levels[:, None] * GRID)[of_column]), z_ends


def _limits_of_bulk(
    sample: np.ndarray, values: np.ndarray, z_ends: np.ndarray, trim: float
) -> np.ndarray:
    """Where glitches and old incidents begin: (features, 2), infinite on a side that has none."""
    if trim:
        return _first_jumps(values, z_ends, _TRIM_JUMP, max(trim, _GLITCH_SHARE))
    wide = _first_jumps(values, z_ends, _GLITCH_JUMP, _GLITCH_SHARE)
    narrow = _first_jumps(values, z_ends, _INCIDENT_JUMP, 1.5 * _INCIDENT_SHARE)
    cut = np.isfinite(narrow).any(axis=1)
    is_incident = ((sample[:, cut] < narrow[cut, 0]) | (sample[:, cut] > narrow[cut, 1])).any(
        axis=1
    )
    return narrow.clip(wide[:, :1], wide[:, 1:]) if is_incident.mean() <= _INCIDENT_SHARE else wide


def _first_jumps(values: np.ndarray, z_ends: np.ndarray, jump: float, share: float) -> np.ndarray:
    medians = values[:, MIDDLE, None]
    outward = abs(np.stack([values[:, MIDDLE::-1], values[:, MIDDLE:]], 1) - medians[:, None])
    is_few = z_ends[:, None] * GRID[MIDDLE + 1 :] >= -ndtri(share)
    # The other values of a mostly constant column are no glitches, however far they are.
    is_few &= (outward[:, :, 1] > 0).any(axis=1, keepdims=True)
    limits = (1 + jump) * outward[..., :-1]
    is_jump = is_few[:, None] & (outward[..., 1:] > limits) & (limits > 0)
    return medians + SIDES * np.where(is_jump, limits, np.inf).min(axis=2)
