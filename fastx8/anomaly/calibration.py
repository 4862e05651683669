"""How new normal rows will score. A model flatters the rows that it was fitted to."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from fastx8._kernels.anomaly.chunks import split_rows
from fastx8.anomaly.distribution import ScoreDistribution
from fastx8.anomaly.em import Fitter
from fastx8.anomaly.fitting import fit_model
from fastx8.anomaly.mixture import FEW_ROWS, Mixture
from fastx8.anomaly.model import DensityModel
from fastx8.anomaly.rows import MetricRows, RowSource, spread_positions
from fastx8.anomaly.settings import DetectorSettings

# Enough held-out rows for a share of 0.1% to come within a factor of 2, 99 times in 100.
HELD_OUT_ROWS = 16_000
_N_FOLDS, _N_BLOCKS, _MAX_CELLS = 5, 100, 2**25
# With this many rows a parameter, over the root of the features, a model flatters its rows by a
# few hundredths of their spread. A column's map counts as ten parameters.
_ROWS_PER_PARAMETER, _PARAMETERS_PER_MAP = 100, 10
_FAR_SHARES = np.geomspace(1, 1e-6, 301)


def spread_of(rows: MetricRows, model: DensityModel) -> ScoreDistribution:
    """The distribution of the rows' distances, in bounded memory."""
    total = None
    for part in split_rows(rows.X, model.mixture.packed.row_cost):
        scores = model.score(rows.take(part))
        spread = ScoreDistribution.of(np.subtract(model.mixture.top, scores, out=scores))
        total = spread if total is None else total + spread
    assert total is not None, "a partition has rows"
    return total


def calibrate(
    source: RowSource, settings: DetectorSettings, model: DensityModel
) -> tuple[ScoreDistribution, bool]:
    """The distances of the normal rows, and whether each was scored by a model that lacked it."""
    spread = _cross_fitted(source, settings, model) if _needs_folds(model) else None
    held_out = spread is not None
    spread = spread or source.reduce(spread_of, model)
    return without_incidents(spread, Fitter(source, settings, model.marginals)), held_out


def without_incidents(spread: ScoreDistribution, fitter: Fitter) -> ScoreDistribution:
    """With `trim`, the rows that are too far out for chance do not count as normal."""
    return spread.within(fitter.incident_distance(spread)) if fitter.settings.trim else spread


def _needs_folds(model: DensityModel) -> bool:
    """Whether the rows are too few for the model. Plain single Gaussians have a formula instead."""
    moments = model.mixture.moments
    n_components, n_features = moments.means.shape
    n_maps = 0 if model.marginals is None else np.count_nonzero(model.marginals.ranked)
    n_parameters = n_components * n_features * ((n_features + 3) / 2 if moments.full else 2)
    n_parameters += _PARAMETERS_PER_MAP * n_maps
    is_flattered = moments.weights.sum() * n_features**0.5 < _ROWS_PER_PARAMETER * n_parameters
    return bool(is_flattered and (n_components > 1 or n_maps))


def _cross_fitted(
    source: RowSource, settings: DetectorSettings, model: DensityModel
) -> ScoreDistribution | None:
    """Score each fifth of the rows with a model of the others, until enough are scored."""
    rows = source.take(spread_positions(source.n_rows, _MAX_CELLS // source.n_features))
    # Neighbours in time are alike, so folds are made of runs of rows.
    folds = np.arange(rows.n_rows) * min(_N_BLOCKS, rows.n_rows) // rows.n_rows % _N_FOLDS
    settings = replace(settings, n_components=len(model.mixture.weights))
    distances: list[np.ndarray] = []
    for fold in range(_N_FOLDS):
        others = rows.take(np.flatnonzero(folds != fold))
        if np.isnan(others.X).all(axis=0).any():
            continue  # this fold has all of a column's values
        rival = replace(fit_model(others, settings), categories=model.categories)
        scores = rival.score(rows.take(np.flatnonzero(folds == fold)))
        scores += _log_volume(rival.mixture) - _log_volume(model.mixture)
        distances.append(model.mixture.top - scores)
        if sum(map(len, distances)) >= HELD_OUT_ROWS:
            break
    spread = ScoreDistribution.of(np.concatenate([[], *distances]))
    return spread if len(spread.weights) else None


def _log_volume(mixture: Mixture) -> float:
    """What the features' scales take off a log density.

    It may differ much between two fits, as when a column is constant in only one of them.
    """
    return float(np.log(mixture.variances()).sum() / 2)


def as_if_left_out(spread: ScoreDistribution, mixture: Mixture) -> ScoreDistribution:
    """Turn the training rows' distances into those of new rows, by the formulas for a Gaussian."""
    largest = mixture.weights.argmax()
    n_rows, n_features = float(mixture.moments.weights[largest]), mixture.ridge.shape[1]
    full = mixture.moments.full
    if not 1 < n_rows < max(10 * n_features**1.5 if full else 28 * n_features**0.5, FEW_ROWS):
        return spread
    squares = np.maximum(2 * (spread.distances - mixture.top + mixture.packed.peaks[largest]), 0)
    if full:
        ratios = n_rows / (n_rows - 1) / np.maximum(1 - squares / (n_rows - 1), 0.01 / n_features)
    else:
        ratios = (n_rows + 1) / max(n_rows - 3, 1)
    spread = ScoreDistribution(spread.distances + squares * (ratios - 1) / 2, spread.weights)
    if n_rows >= FEW_ROWS or len(mixture.weights) > 1:
        return spread

    # So few rows show no tail. A new value deviates from them as Student's t does.
    n_varying, freedom = max(n_features - len(mixture.constants), 1), max(n_rows - 1, 1)
    worst = stdtrit(freedom, _FAR_SHARES / n_varying / 2) ** 2
    usual = (n_varying - 1) * freedom / max(freedom - 2, 1)
    distances = (n_rows + 1) / freedom * (worst + usual) / 2
    if full:
        # Noise in the correlations stretches distances, by the Marchenko-Pastur law.
        ridge = max(np.median(mixture.ridge / mixture.variances()), 0.01)
        ratio = n_varying / freedom
        slack = 1 - ratio + ridge
        distances *= (np.sqrt(slack**2 + 4 * ratio * ridge) - slack) / (2 * ratio * ridge)
    coarse = _FAR_SHARES[::-20]
    seen = np.interp(np.log(_FAR_SHARES), np.log(coarse), [*map(spread.distance_at, coarse)])
    distances = np.maximum(distances, seen)
    weights = -np.diff(_FAR_SHARES, append=0) * 1e7
    return ScoreDistribution(np.maximum.accumulate(distances), weights)
