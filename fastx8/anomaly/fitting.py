"""From rows to a model, in one go or as a stream: first the columns' maps, then the Gaussians."""

from dataclasses import replace

import numpy as np

from fastx8._kernels.anomaly.columns import MAX_MAGNITUDE
from fastx8._kernels.anomaly.moments import Moments, outer
from fastx8.anomaly.categories import Categories
from fastx8.anomaly.em import Fitter
from fastx8.anomaly.marginals import Marginals, learn_marginals
from fastx8.anomaly.model import DensityModel
from fastx8.anomaly.quantiles import MIN_VALUES, ColumnQuantiles
from fastx8.anomaly.rows import SAMPLE_ROWS, MetricRows, RowSource, spread_positions
from fastx8.anomaly.settings import DetectorSettings
from fastx8.textbook import check_finite

# A wide table's sample has fewer rows, but never so few that a rare counter goes unseen.
_SAMPLE_CELLS, _MIN_SAMPLE_ROWS = 2**22, 2048
# A stream's maps are learned again when the rows since make up this share, within these bounds.
_PENDING_SHARE, _MIN_PENDING, _MAX_PENDING = 1 / 16, 32, 1024


def fit_model(source: RowSource, settings: DetectorSettings) -> DensityModel:
    """Learn a model from all the rows."""
    if settings.plain:
        return DensityModel(Fitter(source, settings, None).fit())
    marginals = learn_marginals(*_summarise(source, settings.trim), settings)
    fitter = Fitter(source, settings, marginals)
    mixture = fitter.fit()
    if mixture.moments.covariances.shape == (1, source.n_features) and marginals.ranked.any():
        mixture = fitter.mixture_of(_anchored(mixture.moments, marginals, marginals.ranked))
    return DensityModel(mixture, marginals, source.reduce(Categories.of))


def update_model(
    model: DensityModel | None,
    pending: np.ndarray,
    rows: MetricRows,
    settings: DetectorSettings,
    factor: float,
) -> tuple[DensityModel, np.ndarray]:
    """Add rows to a single Gaussian, whose past is faded by `factor`.

    `pending` holds the rows that the maps have not yet learned from, and comes back up to date.
    """
    past = None if model is None else _faded(model.mixture.moments, factor, rows)
    marginals, categories = None, Categories({})
    if model is None and not settings.plain:
        marginals = learn_marginals(*_summarise(rows), settings)
        categories = Categories.of(rows)
    elif model is not None and model.marginals is not None and past is not None:
        categories = model.categories.faded(factor) + Categories.of(rows)
        marginals, pending = _follow(model.marginals, pending, past, rows, settings)
    fitter = Fitter(rows, settings, marginals)
    moments = fitter.single_moments(past)
    if not moments.weights.any():
        raise ValueError("X has no values to learn from")
    if marginals is not None and len(pending) == 0:
        # The quantiles have just learned from all the rows, and know best where each column lies.
        own, clean = moments.variances[0], marginals.quantiles.moments.variances[0]
        stale = marginals.ranked | (own > 2 * clean) | (clean > 2 * own)
        if model is not None and model.marginals is not None:
            stale |= model.marginals.ranked
        moments = _anchored(moments, marginals, stale & (marginals.quantiles.counts >= MIN_VALUES))
    return DensityModel(fitter.mixture_of(moments), marginals, categories), pending


def _follow(
    marginals: Marginals,
    pending: np.ndarray,
    past: Moments,
    rows: MetricRows,
    settings: DetectorSettings,
) -> tuple[Marginals, np.ndarray]:
    """Learn the maps again, if enough rows have come since the last time."""
    n_rows = len(pending) + rows.n_rows
    if n_rows < min(max(_PENDING_SHARE * past.weights[0], _MIN_PENDING), _MAX_PENDING):
        return marginals, np.concatenate([pending, rows.X], dtype=np.float64)
    quantiles, sample = _summarise(rows, pending=pending)
    # The earlier quantiles weigh as much as the earlier rows now do.
    earlier = marginals.quantiles
    weight = max(past.weights[0] - len(pending), past.weights[0] / 2)
    factors = np.where(quantiles.counts > 0, min(weight / earlier.moments.weights[0], 1), 1)
    # Among so few values, a glitch could not be told.
    factors[(earlier.counts < MIN_VALUES) & (quantiles.counts >= MIN_VALUES)] = 0
    moments = replace(
        earlier.moments, weights=np.array([weight]), counts=earlier.moments.counts * factors
    )
    quantiles = replace(earlier, moments=moments) + quantiles
    return learn_marginals(quantiles, sample, settings, marginals.related), pending[:0]


def _summarise(
    source: RowSource, trim: float = 0.0, pending: np.ndarray | None = None
) -> tuple[ColumnQuantiles, np.ndarray]:
    """The quantiles of the rows and of any `pending` ones, and the sample that they come from."""
    size = max(min(SAMPLE_ROWS, _SAMPLE_CELLS // source.n_features), _MIN_SAMPLE_ROWS)
    sample, n_rows = source.take(spread_positions(source.n_rows, size)).X, source.n_rows
    if pending is not None:
        sample, n_rows = np.concatenate([pending, sample]), n_rows + len(pending)
    with np.errstate(all="ignore"):
        quantiles = ColumnQuantiles.of(sample, n_rows, trim)
    too_large = abs(quantiles.extremes.T) > MAX_MAGNITUDE
    check_finite(np.where(too_large, np.inf, 0), source.names)
    return quantiles, sample


def _faded(moments: Moments, factor: float, rows: MetricRows) -> Moments:
    """Forget a share of the past, except in a column that the new rows say nothing about."""
    if factor == 1:
        return moments
    faded = moments.scaled(factor)
    if moments.full:  # EM fills in such a column from the others
        return faded
    is_blank = np.isnan(rows.X).all(axis=0)
    kept = np.maximum(faded.counts, np.minimum(moments.counts, MIN_VALUES))
    return replace(faded, counts=np.where(is_blank, kept, faded.counts))


def _anchored(moments: Moments, marginals: Marginals, mask: np.ndarray) -> Moments:
    """Give some features of one Gaussian the means and variances that their maps aim at."""
    clean, own = marginals.quantiles.moments, moments.variances
    variances = np.where(mask, clean.variances, own)
    covariances = variances
    if moments.full:
        ratios = np.sqrt(variances / np.where(own > 0, own, np.inf))
        covariances = moments.covariances * outer(ratios)
        np.einsum("kii->ki", covariances)[...] = variances
    means = np.where(mask, clean.means, moments.means)
    return replace(moments, means=means, covariances=covariances)
