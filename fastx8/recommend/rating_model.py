"""The rating model: what a user would rate an item, and how sure that is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._kernels.recommend.predicting import predict_pairs
from fastx8._kernels.recommend.tables import Embeddings
from fastx8.recommend.cold_items import ColdItems
from fastx8.recommend.factors import ITEMS, USERS, Factorisation
from fastx8.recommend.scale import Scale
from fastx8.recommend.unseen import posterior_variances

# Pairs with an unseen id are predicted from copies of their vectors, this many at a time.
_BATCH = 2**14


@dataclass(frozen=True, eq=False)
class RatingModel:
    """A factorisation of standardised ratings. It never changes. Pairs are (users, items)."""

    solver: str
    scale: Scale
    factorisation: Factorisation
    counts: tuple[np.ndarray, ...]
    # For each row of each side: what its score with an unknown partner is shifted by.
    unseen_shifts: tuple[np.ndarray, ...]
    # The variance that an unseen user, and an unseen item, adds to a standardised rating.
    unseen_variances: np.ndarray = field(default_factory=lambda: np.zeros(2))
    cost_history: np.ndarray = field(default_factory=lambda: np.zeros(0))
    validation_history: np.ndarray = field(default_factory=lambda: np.zeros(0))
    # Only if it was fitted with item features.
    cold_items: ColdItems | None = None

    @property
    def users(self) -> Embeddings:
        return self.factorisation.sides[USERS]

    @property
    def items(self) -> Embeddings:
        return self.factorisation.sides[ITEMS]

    @cached_property
    def n_ratings(self) -> int:
        return int(self.counts[USERS].sum())

    def predict(
        self, user_codes: np.ndarray, item_codes: np.ndarray, users: Embeddings | None = None
    ) -> np.ndarray:
        """Ratings for int32 codes, clipped to the scale. `users` stands in for the model's own."""
        vectors = (users or self.users).vectors, self.items.vectors
        predicted = predict_pairs(*vectors, user_codes, item_codes, self.scale)
        if users is None:
            are_unseen = self._is_unseen(USERS, user_codes), self._is_unseen(ITEMS, item_codes)
            unseen = (are_unseen[USERS] | are_unseen[ITEMS]).nonzero()[0]
            for start in range(0, unseen.size, _BATCH):
                rows = unseen[start : start + _BATCH]
                predicted[rows] = self._predict_unseen(user_codes[rows], item_codes[rows])
        return predicted

    @cached_property
    def _unrated(self) -> list[np.ndarray | None]:
        """For each side that has rows without ratings, whether each code's row is one."""
        return [None if own.all() else np.append(own == 0, True) for own in self.counts]

    def _is_unseen(self, side: int, codes: np.ndarray) -> np.ndarray:
        unrated = self._unrated[side]
        return codes < 0 if unrated is None else unrated[codes]

    def _predict_unseen(self, user_codes: np.ndarray, item_codes: np.ndarray) -> np.ndarray:
        """Ratings of pairs in which one or both have no ratings. Those have no shift either."""
        users = self.users.take(user_codes)
        shifts = self.unseen_shifts[USERS][user_codes] + self.unseen_shifts[ITEMS][item_codes]
        if self.cold_items:
            is_cold = self._is_unseen(ITEMS, item_codes) & (item_codes >= 0)
            users.vectors[is_cold] += self.cold_items.user_moves[user_codes[is_cold]]
            shifts[is_cold] = 0
        users.biases[:] += shifts
        rows = np.arange(shifts.size, dtype=np.int32)
        return predict_pairs(users.vectors, self.items.vectors, rows, item_codes, self.scale)

    def renumbered(
        self, sources: Sequence[np.ndarray], counts: tuple[np.ndarray, ...]
    ) -> "RatingModel":
        """A copy whose rows come from the codes `sources`, where -1 makes a new row."""
        users, items = (np.append(codes, -1) for codes in sources)
        cold = self.cold_items
        return replace(
            self,
            factorisation=self.factorisation.renumbered(sources),
            counts=counts,
            unseen_shifts=(self.unseen_shifts[USERS][users], self.unseen_shifts[ITEMS][items]),
            cold_items=cold and cold._replace(user_moves=cold.user_moves[users]),
        )

    def standardise(self, ratings: np.ndarray) -> np.ndarray:
        """A new user's ratings as `fold_in` takes them. A stray one is refused."""
        return self.scale.including(ratings, self.n_ratings).standardise(ratings)

    def fold_in(self, item_codes: np.ndarray, standardised: np.ndarray) -> Embeddings:
        """One row: a new user who gave these ratings."""
        return self.factorisation.fold_in(item_codes, standardised)

    def in_rating_units(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """A copy of one side's factors and biases."""
        rows, deviation = self.factorisation.sides[side], self.scale.deviation
        factors, biases = rows.factors[:-1].astype(float), rows.biases[:-1].astype(float)
        return factors * math.sqrt(deviation), biases * deviation

    def std(self, user_codes: np.ndarray, item_codes: np.ndarray) -> np.ndarray:
        """The standard deviation of each rating about its prediction."""
        if self.solver != "bayes":
            raise ValueError(f"return_std needs solver='bayes'; this model's is {self.solver!r}")
        weights = self.users.noise_weights[user_codes] * self.items.noise_weights[item_codes]
        noise = 1 / (self.factorisation.noise_precision * weights)
        variance = noise + self._variances[USERS][user_codes] + self._variances[ITEMS][item_codes]
        return self.scale.deviation * np.sqrt(variance)

    @cached_property
    def _variances(self) -> list[np.ndarray]:
        variances = []
        for side, unseen in enumerate(self.unseen_variances):
            seen = posterior_variances(self.factorisation, self.counts, side)
            variances.append(np.append(np.where(self.counts[side] > 0, seen, unseen), unseen))
        return variances
