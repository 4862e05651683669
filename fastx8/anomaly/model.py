"""A row's way to its score: its columns are mapped, the mixture scores it, its categories count."""

from dataclasses import dataclass, field

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._kernels.anomaly.blame import blame
from fastx8._kernels.anomaly.columns import NO_STEPS, ColumnSteps, pack_steps
from fastx8._kernels.anomaly.scoring import score
from fastx8.anomaly.categories import Categories
from fastx8.anomaly.explanation import Explanation
from fastx8.anomaly.marginals import Marginals, constant_maps
from fastx8.anomaly.mixture import Mixture
from fastx8.anomaly.rows import MetricRows


@dataclass(frozen=True)
class DensityModel:
    mixture: Mixture
    marginals: Marginals | None = None  # None for plain Gaussians
    categories: Categories = field(default_factory=lambda: Categories({}))
    # The distance of what was never seen: a constant that moves, or a new category.
    unseen: float = 25.0

    @cached_property
    def _steps(self) -> ColumnSteps:
        if (marginals := self.marginals) is None:
            return NO_STEPS
        constants = self.mixture.constants
        if len(constants) + len(marginals.features) == 0:
            return NO_STEPS
        constants = np.setdiff1d(constants, marginals.features, assume_unique=True)
        values, ridge = self.mixture.moments.means[0, constants], self.mixture.ridge[0, constants]
        knots, images = constant_maps(values, np.sqrt(ridge), np.sqrt(2 * self.unseen))
        features = np.concatenate([marginals.features, constants])
        return pack_steps(
            features, np.vstack([marginals.knots, knots]), np.vstack([marginals.images, images])
        )

    def score(self, rows: MetricRows) -> np.ndarray:
        """Each row's log density."""
        scores = score(rows.X, self.mixture.packed, self._steps)
        for name in self.categories.counts:
            scores -= self.categories.distances(name, rows.categories.get(name), self.unseen)
        return scores

    def score_features(self, features: list[int], points: np.ndarray) -> np.ndarray:
        """The log density of some features alone, at `points` (rows, len(features))."""
        mapped, tables, no_fences = self._steps
        indices, positions = np.nonzero(mapped[:, None] == features)
        steps = np.ascontiguousarray(positions), tables[indices], no_fences
        return score(points, self.mixture.marginal(features).packed, steps)

    def explain(self, rows: MetricRows, names: list[str] | None, n_top: int) -> Explanation:
        """The `n_top` worst metrics and categories of each row."""
        n_metrics = min(n_top, rows.n_features)
        features, expected, deviation = blame(rows.X, self.mixture.packed, self._steps, n_metrics)
        observed = np.take_along_axis(rows.X, features, axis=1).astype(np.float64, copy=False)
        if self.marginals is not None:
            expected = self.marginals.unmapped(features, expected)
        labels = np.array(names, object).take(features) if names else features
        present = [name for name in self.categories.counts if name in rows.categories]
        if not present:
            return Explanation(labels, observed, expected, deviation)

        columns = [(labels, observed, expected, deviation, np.full(features.shape, "", object))]
        columns += [self._blame_category(rows, name) for name in present]
        fields = [np.column_stack(parts) for parts in zip(*columns, strict=True)]
        order = np.argsort(-abs(fields[3]), axis=1, kind="stable")[:, :n_top]
        return Explanation(*(np.take_along_axis(array, order, axis=1) for array in fields))

    def _blame_category(
        self, rows: MetricRows, name: str
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """An explanation's fields for one column of categories."""
        keys, categories = rows.categories[name], self.categories
        shares = np.append(categories.shares(name, keys.ids), np.nan)[keys.codes]
        usual = categories.shares(name, np.array([*categories.counts[name]])).max(initial=0)
        deviation = np.sqrt(2 * categories.distances(name, keys, self.unseen))
        return (
            np.full(rows.n_rows, name, object),
            shares,
            np.full(rows.n_rows, usual),
            np.where(keys.codes < 0, np.nan, deviation),
            np.array([*map(str, keys.ids), ""], object)[keys.codes],
        )
