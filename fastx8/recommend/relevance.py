"""The signal that models of format version 1 rank by, beside the predicted rating.

It is implicit-feedback ALS (Hu, Koren and Volinsky 2008), in which every pair is a target of 0 with
weight 1, except a rated one, which is its grade with weight 2. `fit` does not learn it.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._kernels.recommend.tables import Embeddings
from fastx8.recommend.factors import ITEMS, USERS, Factorisation
from fastx8.recommend.merging import Merge
from fastx8.recommend.scale import Scale
from fastx8.recommend.signals.history import grade

# A standard deviation of predicted rating counts this much against the largest relevance that one
# of the most popular items can have.
_RATING_WEIGHT = 0.06
_POPULAR_ITEMS = 100
# Each user is pulled towards everyone as by this many ratings: a short history says little.
_COMMON_RATINGS = 12


def _gram(side: Embeddings) -> np.ndarray:
    """The term of all pairs, rated or not, in the normal equations of the other side's rows."""
    return side.factors.T @ side.factors


def _solve(
    model: Factorisation, side: int, partners: np.ndarray, grades: np.ndarray, gram: np.ndarray
) -> np.ndarray:
    """The factors of one row."""
    factors, prior = model.sides[1 - side].factors[partners].astype(float), model.priors[side]
    penalty = np.diag(prior.precision[:-1] * (1 + prior.growth * partners.size))
    return np.linalg.solve(gram + factors.T @ factors + penalty, 2 * grades @ factors)


@dataclass(frozen=True, eq=False)
class Relevance:
    factorisation: Factorisation
    item_counts: np.ndarray

    def weight(self) -> float:
        """Its weight, where the predicted rating's is 1."""
        popular = np.argsort(-self.item_counts, kind="stable")[:_POPULAR_ITEMS]
        factors = self.factorisation.sides[ITEMS].factors[popular]
        longest = float(np.linalg.norm(factors, axis=1).mean())
        return 1 / (_RATING_WEIGHT * longest) if longest > 1e-6 else 0.0

    @cached_property
    def _common(self) -> np.ndarray:
        everyone = self.factorisation.sides[USERS].factors.sum(axis=0, dtype=float)
        return _COMMON_RATINGS * everyone / self.item_counts.sum()

    @cached_property
    def _item_gram(self) -> np.ndarray:
        return _gram(self.factorisation.sides[ITEMS])

    def directions(self, users: Embeddings) -> np.ndarray:
        """The users' rows as the ranking takes them: pulled towards everyone, and of length 1."""
        pulled, rows = users.factors + self._common, np.zeros_like(users.vectors)
        rows[:, :-1] = pulled / np.linalg.norm(pulled, axis=1, keepdims=True).clip(1e-300)
        return rows

    def fold_in(self, items: np.ndarray, grades: np.ndarray) -> Embeddings:
        row = Embeddings.zeros(1, self.factorisation.n_factors)
        row.factors[0] = _solve(self.factorisation, USERS, items, grades, self._item_gram)
        return row

    def updated(self, merge: Merge, scale: Scale) -> "Relevance":
        model = self.factorisation.renumbered(merge.sources)
        for side in (USERS, ITEMS) * 2:
            codes, rows = merge.touched[side]
            grades, gram = (
                grade(merge.by_user.values[rows.values], scale),
                _gram(model.sides[1 - side]),
            )
            for code, (start, stop) in zip(codes, pairwise(rows.offsets), strict=True):
                own = rows.partners[start:stop], grades[start:stop]
                model.sides[side].factors[code] = _solve(model, side, *own, gram)
        return Relevance(model, merge.counts[ITEMS])
