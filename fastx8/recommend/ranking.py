"""What the top-N kernel scores: the join of the rating model and the relevance model."""

from functools import cached_property
from typing import Literal

import numpy as np

from fastx8._kernels.recommend.gram import factor_gram
from fastx8._kernels.recommend.top_n import Catalogue, Queries, pack_catalogue
from fastx8.recommend.factors import ITEMS, USERS, Factorisation

Order = Literal["preference", "similarity"]

# In a joined score, a standard deviation of predicted rating counts this much against the largest
# relevance that a popular item can have.
_RATING_WEIGHT = 0.06
_POPULAR_ITEMS = 100
# Each taste is pulled towards everyone's as by this many ratings: a short history says little.
_COMMON_RATINGS = 12
# Similarity is discounted by count / (count + this), as a few ratings place an item at random.
_SIMILARITY_DOUBT = 5
_RATING_SHARE_OF_SIMILARITY = 0.4
_KEPT_CATALOGUES = 4
_NO_TASTES = np.zeros((1, 0), np.float32)


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
    return (vectors / np.where(norms > 0, norms, 1)).astype(np.float32)


class Ranker:
    def __init__(
        self,
        rating: Factorisation,
        relevance: Factorisation | None,
        counts: tuple[np.ndarray, ...],
    ) -> None:
        self.n_factors, self.item_counts = rating.n_factors, counts[ITEMS]
        self.user_table, self.rated_items = rating.sides[USERS].vectors, rating.sides[ITEMS]
        self.user_tastes, self.item_tastes = (
            _NO_TASTES,
            np.zeros((counts[ITEMS].size, 0), np.float32),
        )
        self.common_taste, self.taste_weight = _NO_TASTES[0], 0.0
        if relevance is not None:
            self.user_tastes = relevance.sides[USERS].vectors
            self.item_tastes = relevance.sides[ITEMS].factors[:-1]
            self.item_gram = factor_gram(relevance.sides[ITEMS])
            everyone = relevance.sides[USERS].factors.sum(axis=0, dtype=float)
            per_rating = everyone / self.item_counts.sum()
            self.common_taste = (_COMMON_RATINGS * per_rating).astype(np.float32)
            popular = np.argsort(-self.item_counts, kind="stable")[:_POPULAR_ITEMS]
            reach = float(np.linalg.norm(self.item_tastes[popular], axis=1).mean())
            self.taste_weight = 1 / (_RATING_WEIGHT * reach) if reach > 1e-6 else 0.0
        self._catalogues: dict[tuple[Order, int], Catalogue] = {}

    def users(self, codes: np.ndarray) -> Queries:
        return Queries(codes, self.user_table, self.n_factors, self.user_tastes, self.common_taste)

    def items(self, codes: np.ndarray) -> Queries:
        """Items as queries, for a catalogue in order of similarity."""
        factors, tastes, no_pull = self._item_directions
        return Queries(codes, factors, self.n_factors, tastes, no_pull)

    @cached_property
    def _item_directions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        factors = _unit_rows(self.rated_items.factors[:-1])
        return factors, _unit_rows(self.item_tastes), np.zeros_like(self.common_taste)

    def catalogue(
        self, min_ratings: int, among: np.ndarray | None = None, order: Order = "preference"
    ) -> Catalogue:
        """The items with enough ratings, of all or of the distinct codes `among`."""
        if among is not None:
            return self._pack(among[self.item_counts[among] >= min_ratings], order)
        kept = self._catalogues
        if (order, min_ratings) not in kept:
            packed = self._pack(np.flatnonzero(self.item_counts >= min_ratings), order)
            # Replaced whole, never changed, as other threads may be reading it.
            recent = list(kept.items())[1 - _KEPT_CATALOGUES :]
            kept = self._catalogues = dict([*recent, ((order, min_ratings), packed)])
        return kept[order, min_ratings]

    def _pack(self, items: np.ndarray, order: Order) -> Catalogue:
        factors, tastes = self.rated_items.factors[items], self.item_tastes[items]
        if order == "preference":
            return pack_catalogue(
                items, self.rated_items.biases[items], factors, tastes * self.taste_weight
            )
        counts = self.item_counts[items, None]
        trust = counts / (counts + _SIMILARITY_DOUBT)
        share = _RATING_SHARE_OF_SIMILARITY if tastes.shape[1] else 1
        factors, tastes = (
            _unit_rows(factors) * trust * share,
            _unit_rows(tastes) * trust * (1 - share),
        )
        return pack_catalogue(items, np.zeros(items.size), factors, tastes)
