"""A fitted model. It never changes, so what is derived from it cannot go stale."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8.inputs.ids import IdIndex
from fastx8.inputs.ratings import Ratings
from fastx8.recommend.factors import ITEMS, USERS, Factorisation, Scale
from fastx8.recommend.ranking import Ranker


def codes_of(ratings: Ratings, indexes: tuple[IdIndex, IdIndex]) -> tuple[np.ndarray, np.ndarray]:
    """Each rating's user and item as positions in other indexes, or -1."""
    users, items = indexes[USERS].find(ratings.user_ids), indexes[ITEMS].find(ratings.item_ids)
    return users.repeat(ratings.user_counts), items[ratings.item_codes]


@dataclass(frozen=True, eq=False)
class Model:
    """Pairs are (users, items)."""

    solver: str
    indexes: tuple[IdIndex, IdIndex]
    counts: tuple[np.ndarray, np.ndarray]
    scale: Scale
    rating: Factorisation
    relevance: Factorisation | None
    cost_history: np.ndarray
    validation_history: np.ndarray
    # The training ratings by user. A model fitted on a cluster leaves them there.
    rated: SparseRows | None = None
    id_columns: list | None = None

    def __reduce__(self) -> tuple:
        return Model, tuple(getattr(self, field.name) for field in fields(self))

    def rated_rows(self) -> SparseRows:
        if self.rated is None:
            raise ValueError(
                "this model was fitted on a cluster and does not hold its ratings; use "
                "fastx8.distributed, recommend_for, or recommend with include_rated=True"
            )
        return self.rated

    def ratings(self) -> Ratings:
        return Ratings(*self.indexes, self.rated_rows(), id_columns=self.id_columns)

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(self.rating, self.relevance, self.counts)

    @cached_property
    def _doubts(self) -> list[np.ndarray]:
        """For each row of each table, the variance that its own uncertainty adds to a score."""
        k, doubts = self.rating.n_factors, []
        for side in (USERS, ITEMS):
            partners, popularity = self.rating.sides[1 - side].table[:-1, :k], self.counts[1 - side]
            leverage = np.append(np.average(partners**2, axis=0, weights=popularity), 1)
            evidence = (
                np.append(self.counts[side], 0) * self.rating.sides[side].table[:, k + 1] ** 2
            )
            evidence *= self.rating.rating_weight
            precisions = self.rating.sides[side].precision
            doubts.append(sum(m / (precisions[j] + evidence * m) for j, m in enumerate(leverage)))
        return doubts  # type: ignore[return-value]

    def spread(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The standard deviation of a rating about its prediction."""
        if self.solver != "bayes":
            raise ValueError(f"return_std needs solver='bayes'; this model's is {self.solver!r}")
        gain = self.rating.n_factors + 1
        user_side, item_side = self.rating.sides
        gains = user_side.table[users, gain] * item_side.table[items, gain]
        noise = 1 / (self.rating.rating_weight * gains**2)
        variance = noise + self._doubts[USERS][users] + self._doubts[ITEMS][items]
        return self.scale.deviation * np.sqrt(variance)
