"""The sums that a Gaussian is fitted from. They add up, over chunks, partitions and time."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fastx8._kernels.anomaly.blocks import count_tasks
from fastx8._kernels.anomaly.moments import PADDING, finish, first_values, sum_rows
from fastx8.anomaly.rows import Rows, feature_label

if TYPE_CHECKING:
    from fastx8.anomaly.mixture import Mixture

_TASK_CELLS = 2**23


@dataclass(slots=True)
class Moments:
    weights: np.ndarray  # (components,): rows
    counts: np.ndarray  # (components, features): values, which gaps make fewer
    means: np.ndarray  # (components, features)
    covariances: np.ndarray  # (components, features) or (components, features, features)
    log_likelihood: float = 0.0
    gappy: bool = False

    @property
    def full(self) -> bool:
        return self.covariances.ndim == 3

    @property
    def variances(self) -> np.ndarray:
        return self.covariances.diagonal(axis1=1, axis2=2) if self.full else self.covariances

    def __add__(self, other: "Moments") -> "Moments":
        counts = self.counts + other.counts
        share = np.divide(other.counts, counts, out=np.zeros_like(counts), where=counts > 0)
        step = other.means - self.means
        if self.full:
            old, new = np.sqrt(1 - share), np.sqrt(share)
            covariances = _outer(old * new * step)
            covariances += _outer(old) * self.covariances
            covariances += _outer(new) * other.covariances
        else:
            covariances = (1 - share) * (self.covariances + share * step * step)
            covariances += share * other.covariances
        return Moments(
            self.weights + other.weights,
            counts,
            np.where(share == 1, other.means, self.means + share * step),
            covariances,
            self.log_likelihood + other.log_likelihood,
            self.gappy or other.gappy,
        )

    def __radd__(self, nothing: None) -> "Moments":
        return self

    def faded(self, factor: float) -> "Moments":
        return replace(self, weights=self.weights * factor, counts=self.counts * factor)

    def of_components(self, kept: np.ndarray) -> "Moments":
        arrays = self.weights, self.counts, self.means, self.covariances
        weights, counts, means, covariances = (array[kept] for array in arrays)
        return Moments(weights, counts, means, covariances, self.log_likelihood, self.gappy)

    @classmethod
    def stack(cls, parts: list["Moments"]) -> "Moments":
        """Each part's components, side by side."""
        names = ("weights", "counts", "means", "covariances")
        arrays: Any = (np.concatenate([getattr(part, name) for part in parts]) for name in names)
        return cls(*arrays)

    def as_full(self) -> "Moments":
        return replace(self, covariances=self.covariances[..., None] * np.eye(self.means.shape[1]))


def _outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, :, None] * vectors[:, None, :]


def row_cost(n_components: int, n_features: int, full: bool) -> int:
    """About the simple operations that scoring or summing one row takes."""
    return n_components * (n_features + 2) * (1 + full * n_features // 8)


def summarise(
    rows: Rows, full: bool, model: "Mixture | None" = None, cutoff: float = -np.inf
) -> Moments:
    """One pass. With a model it is a step of EM, over the rows that score above `cutoff`.

    Full covariances of rows with gaps need a model: without one, only `gappy` is of use.
    """
    n_components, n_features = 1 if model is None else len(model.peaks), rows.n_features
    side, cost = n_features + PADDING, row_cost(n_components, n_features, full)
    shape = (n_components, side, side) if full else (n_components, 3, n_features + 1)
    most_tasks = max(2, _TASK_CELLS // (n_components * shape[1] * shape[2]) & ~1)
    total = None
    for _, flat, layout in rows.chunks(cost):
        # Each task's sums are cleared and added up serially, so a task needs many rows.
        n_tasks = min(count_tasks(layout[0], cost), most_tasks, 2 + 2 * (layout[0] >> 15))
        gappy = True
        while gappy:
            parameters = (
                model.parameters if model else (first_values(flat, layout), None, None, None)
            )
            sums, notes = np.zeros((n_tasks, *shape)), np.zeros((n_tasks, 2))
            outputs = (None, sums) if full else (sums, None)
            sum_rows(flat, layout, *parameters, cutoff, *outputs, notes, n_tasks)
            weights, counts, means, covariances, likelihood, gappy, finite = finish(
                sums, parameters[0], full, notes
            )
            if model is None or not full or parameters[3] is not None:
                break
            if gappy:
                model.prepare_for_gaps()
        if full:
            covariances = covariances.reshape(n_components, n_features, n_features)
        part = Moments(weights, counts, means, covariances, likelihood, gappy)
        if not finite:
            where = feature_label(rows.names, np.nonzero(~np.isfinite(part.variances))[1][0])
            raise ValueError(
                f"{where} of X holds an infinity or a value beyond 1e150, which cannot be learned; "
                "use NaN for a missing value"
            )
        if full and gappy and model is None:
            return part
        total = total + part
    assert total is not None, "sources have no empty partitions"
    return total
