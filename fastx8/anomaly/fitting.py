"""Fitting every kind of detector, in passes over a source that may be a cluster."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from fastx8._base.checks import require_memory
from fastx8.anomaly.mixture import Mixture
from fastx8.anomaly.moments import Moments, summarise
from fastx8.anomaly.rows import Rows, Source, feature_label
from fastx8.anomaly.starts import partitions
from fastx8.anomaly.tally import Tally, tally_scores

MAX_FULL_FEATURES = 20_000
MAX_COMPONENTS = 1024
_TREND_ROWS, _TREND_STEPS = 200, 50
_MAX_STEPS, _TOLERANCE = 100, 1e-3
_SAMPLE_ROWS, _SAMPLE_CELLS, _TRIAL_STEPS = 4096, 2**19, 4


@dataclass(frozen=True)
class Kind:
    full: bool
    n_components: int = 1
    shrinkage: float | None = None
    trim: float = 0.0
    seed: int = 0


def check_size(source: Source, kind: Kind) -> None:
    """Refuse what cannot be done before reading a row."""
    n_features = source.n_features
    if source.n_rows == 0:
        raise ValueError("X has 0 rows; at least one is needed to learn from")
    if source.n_rows < kind.n_components:
        raise ValueError(
            f"X has {source.n_rows} rows, and needs at least {kind.n_components}: one a component"
        )
    if kind.full and n_features > MAX_FULL_FEATURES:
        raise ValueError(
            f"a full covariance of {n_features:,} features takes {8 * n_features**2 / 1e9:,.0f} GB "
            f"of memory; the limit is {MAX_FULL_FEATURES:,} features: use covariance='diag'"
        )
    cells = kind.n_components * n_features * (n_features if kind.full else 2)
    require_memory(80 * cells, "a model of this many features and components")


def check_all_seen(moments: Moments, names: list[str] | None) -> None:
    if not moments.counts.all() and not (seen := moments.counts.any(axis=0)).all():
        raise ValueError(
            f"{feature_label(names, seen.argmin())} has no values to learn from; leave it out"
        )


def warn_of_counters(rows: Rows) -> None:
    """Only a warning, since rows that were sorted by a metric look the same."""
    if rows.names is None or rows.n_rows < _TREND_ROWS:
        return
    values = rows.take(np.arange(_TREND_STEPS + 1) * (rows.n_rows - 1) // _TREND_STEPS)
    rising = np.flatnonzero((values[1:] > values[:-1]).mean(axis=0) >= 0.9)
    if rising.size:
        warnings.warn(
            f"the columns {[rows.names[position] for position in rising[:10]]} keep rising, as "
            "counters do, so later rows will all look anomalous; pass their differences instead",
            stacklevel=3,
        )


def fit(source: Source, kind: Kind) -> tuple[Mixture, Tally]:
    """The model, and the spread of its scores over the rows that it learned from."""
    check_size(source, kind)
    if kind.n_components == 1:
        moments = single_moments(source, kind)
        check_all_seen(moments, source.names)
        model = Mixture.from_moments(moments, kind.shrinkage)
        model = _improve(source, model, kind) if kind.trim else model
    else:
        model = _improve(source, _start_mixture(source, kind), kind)
    scores = source.reduce(tally_scores, model)
    if kind.trim:
        # Trimming clean data would narrow the model, so rows that are plausible come back.
        moments = source.reduce(summarise, kind.full, model, model.top - scores.fence(kind.trim))
        moments.counts += 1e-9  # a column that only incidents have is now a constant, not unseen
        model = _model_of(moments, kind)
        scores = source.reduce(tally_scores, model)
        scores = scores.within(scores.fence(kind.trim))
    return model, scores


def single_moments(source: Source, kind: Kind, past: Moments | None = None) -> Moments:
    """One Gaussian's moments, added to `past`. Only a full covariance with gaps needs EM."""
    moments = source.reduce(summarise, kind.full)
    if not (kind.full and moments.gappy):
        return past + moments
    start = past + source.reduce(summarise, False).as_full()
    if not start.weights.any():
        return start
    model = Mixture.from_moments(start, kind.shrinkage)
    moments = _improve(source, model, replace(kind, trim=0.0), past).moments
    return replace(moments, counts=moments.counts * (start.counts > 0))


def _model_of(moments: Moments, kind: Kind) -> Mixture:
    alive = moments.weights >= min(0.5, moments.weights.max())
    return Mixture.from_moments(
        moments if alive.all() else moments.of_components(alive), kind.shrinkage
    )


def _improve(
    source: Source, model: Mixture, kind: Kind, past: Moments | None = None, steps: int = _MAX_STEPS
) -> Mixture:
    """EM. With `trim`, each step leaves out the rows that are then the least likely."""
    cutoff = likelihood = -np.inf
    for _ in range(steps):
        if kind.trim:
            cutoff = model.top - source.reduce(tally_scores, model).exceeded_by(kind.trim)
        moments = source.reduce(summarise, kind.full, model, cutoff)
        before, model = model, _model_of(past + moments, kind)
        if kind.n_components == 1:
            change = _step_size(before, model)
        else:
            earlier, likelihood = likelihood, moments.log_likelihood / moments.weights.sum()
            change = abs(likelihood - earlier)
        if change < _TOLERANCE:
            break
    return model


def _step_size(before: Mixture, after: Mixture) -> float:
    """How far one Gaussian has moved or narrowed. Its likelihood can stall long before it does."""
    old, new = before.moments, after.moments
    with np.errstate(over="ignore"):
        moves = (new.means - old.means) ** 2 / (new.variances + after.ridge)
    return max(moves.mean() ** 0.5, abs(after.top - before.top) / moves.size)


def sample_of(source: Source, size: int, rng: np.random.Generator) -> np.ndarray:
    """At most `size` rows, in order. Which ones does not depend on the partitions."""
    return source.take(np.sort(rng.choice(source.n_rows, min(size, source.n_rows), replace=False)))


def _start_mixture(source: Source, kind: Kind) -> Mixture:
    """k-means and then EM on a sample, which leaves few passes over all the rows."""
    whole = source.reduce(summarise, False)
    check_all_seen(whole, source.names)
    rng = np.random.default_rng(kind.seed)
    size = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // source.n_features), 32 * kind.n_components)
    sample = sample_of(source, size, rng)
    # Incidents must not get a component of their own, where they would look likely.
    screen = Mixture.from_moments(whole, None)
    cutoff = -np.inf
    if kind.trim:
        screen, scores = fit(source, replace(kind, n_components=1))
        cutoff = screen.top - scores.exceeded_by(0)
    sample = sample[screen.score(Rows(sample)) > cutoff]
    if len(sample) == 0:
        return Mixture.from_moments(whole.as_full() if kind.full else whole, kind.shrinkage)

    rows, untrimmed, starts = Rows(sample), replace(kind, trim=0.0), []
    standardised = (sample - screen.moments.means[0]) / np.sqrt(
        screen.moments.variances + screen.ridge
    )
    standardised[np.isnan(standardised)] = 0
    for labels in partitions(standardised, kind.n_components, kind.full, rng):
        start = Moments.stack(
            [summarise(Rows(sample[labels == k]), False) for k in np.unique(labels)]
        )
        unseen = start.counts == 0
        np.copyto(start.means, whole.means, where=unseen)
        np.copyto(start.covariances, whole.covariances, where=unseen)
        starts.append(_model_of(start.as_full() if kind.full else start, kind))
    if len(starts) > 1:
        starts = [_improve(rows, model, untrimmed, steps=_TRIAL_STEPS) for model in starts]
    best = max(starts, key=lambda model: model.moments.log_likelihood)
    return _improve(rows, best, untrimmed) if size < source.n_rows else best
