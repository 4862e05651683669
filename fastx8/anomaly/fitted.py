"""All that a detector has learned, as one value that never changes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastx8._base.caching import cached_property
from fastx8.anomaly.calibration import as_if_left_out, calibrate, spread_of
from fastx8.anomaly.distribution import ScoreDistribution
from fastx8.anomaly.fitting import fit_model, update_model
from fastx8.anomaly.model import DensityModel
from fastx8.anomaly.rows import MetricRows, RowSource
from fastx8.anomaly.search import Threshold
from fastx8.anomaly.settings import DetectorSettings
from fastx8.textbook import check_seen, check_size

# What was never seen lies this many times as far as one normal row in 1,000, and at least so far.
_UNSEEN_FACTOR, _MIN_UNSEEN = 4.0, 50.0
# When a young stream finds that a column is not normal, its earlier distances are outdated.
_YOUNG_ROWS, _OUTDATED = 1000, 0.2

Comparison = list[dict[str, str | float | None]]


@dataclass(frozen=True)
class FittedDetector:
    model: DensityModel
    spread: ScoreDistribution  # of the normal rows' distances
    held_out: bool  # whether those rows were scored by models that lacked them
    names: list[str] | None
    left_out: dict[str, str]
    pending: np.ndarray  # a stream's latest rows, which the columns' maps have yet to learn from
    threshold: float = 0.0
    chosen: bool = False  # whether the threshold was tuned or given, and not set by contamination
    tuning: Threshold | None = None
    comparison: Comparison | None = None

    @classmethod
    def fit(cls, source: RowSource, settings: DetectorSettings) -> Self:
        """Learn from all the rows. The threshold is yet to be set."""
        check_size(source.n_rows, source.n_features, settings.full, settings.n_components)
        if source.n_rows == 1:
            raise ValueError("X has 1 sample; at least 2 rows are needed to learn how they vary")
        model = fit_model(source, settings)
        return cls.of(source, model, *calibrate(source, settings, model))

    @classmethod
    def of(
        cls, source: RowSource, model: DensityModel, spread: ScoreDistribution, held_out: bool
    ) -> Self:
        """Put together a first model of these rows and the distances of normal rows under it."""
        left_out = {
            name: why
            for name, why in source.left_out.items()
            if name not in model.categories.counts
        }
        pending = np.empty((0, source.n_features))
        return cls(model, spread, held_out, source.names, left_out, pending)._with_unseen()

    @classmethod
    def start_stream(cls, rows: MetricRows, settings: DetectorSettings) -> Self:
        """As `fit`, but a column may have no values yet."""
        check_size(rows.n_rows, rows.n_features, settings.full)
        model, _ = update_model(None, np.empty((0, rows.n_features)), rows, settings, 1.0)
        return cls.of(rows, model, spread_of(rows, model), held_out=False)

    def updated(self, rows: MetricRows, settings: DetectorSettings, factor: float) -> Self:
        """Add rows to a past that is faded by `factor`.

        A threshold that was chosen keeps its distance below the top. Any other is yet to be set.
        """
        mixture, is_plain = self.model.mixture, self.model.marginals is None
        if (mixture.moments.full, len(mixture.weights), is_plain) != (
            settings.full,
            1,
            settings.plain,
        ):
            raise ValueError(
                "covariance, n_components or marginals has changed since fit; fit again"
            )
        model, pending = update_model(self.model, self.pending, rows, settings, factor)
        if mixture.moments.weights[0] < _YOUNG_ROWS and not _ranks_alike(model, self.model):
            factor *= _OUTDATED
        spread = self.spread.faded(factor) + spread_of(rows, model)
        threshold = model.mixture.top - (mixture.top - self.threshold)
        return type(self)(
            model, spread, False, self.names, self.left_out, pending, threshold, self.chosen
        )._with_unseen()

    def _with_unseen(self) -> Self:
        model = self.model
        if model.marginals is None or not (model.categories.counts or len(model.mixture.constants)):
            return self
        unseen = max(_UNSEEN_FACTOR * self.new_rows.distance_at(1e-3), _MIN_UNSEEN)
        return replace(self, model=replace(model, unseen=unseen))

    @cached_property
    def new_rows(self) -> ScoreDistribution:
        """The distances that new normal rows will have."""
        return self.spread if self.held_out else as_if_left_out(self.spread, self.model.mixture)

    def flagging(self, contamination: float) -> Self:
        """With the threshold that flags this share of new normal rows."""
        threshold = self.model.mixture.top - self.new_rows.distance_at(contamination)
        return replace(self, threshold=threshold, chosen=False, tuning=None)

    @property
    def n_features(self) -> int:
        return self.model.mixture.ridge.shape[1]

    def match(self, X: Any) -> MetricRows:
        """`X`, with the columns of the fit in their order."""
        rows = MetricRows.matching(X, self.names, list(self.model.categories.counts))
        if rows.n_features != self.n_features:
            raise ValueError(
                f"X has {rows.n_features} features, "
                f"but GaussianDetector is expecting {self.n_features} features as input"
            )
        return rows

    def rows_to_score(self, X: Any) -> MetricRows:
        # A stream may still be waiting for a column's first value.
        check_seen(self.model.mixture.moments.counts, self.names)
        return self.match(X)


def _ranks_alike(one: DensityModel, other: DensityModel) -> bool:
    if one.marginals is None or other.marginals is None or one.marginals is other.marginals:
        return True
    return bool((one.marginals.ranked == other.marginals.ranked).all())
