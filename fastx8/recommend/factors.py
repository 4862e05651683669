"""A factorisation: what every solver produces, with all that is needed to solve new rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.recommend.row_solve import RowPrior, solve_rows
from fastx8._kernels.recommend.tables import Embeddings

# The places of the two sides in every pair.
USERS, ITEMS = 0, 1
# A prior precision that holds a bias at its prior mean.
PINNED = 1e15


class Prior(NamedTuple):
    """The normal prior on one side's vectors. Its arrays have a column for each of theirs."""

    mean: np.ndarray
    precision: np.ndarray
    # A row with c ratings has 1 + growth · c times this precision.
    growth: float = 0.0
    # A row for each partner, which shifts the prior mean of the rows that it is paired with.
    link: np.ndarray | None = None
    # A row for each feature, which shifts the prior mean of the rows that have it.
    feature_weights: np.ndarray | None = None

    @classmethod
    def ridge(
        cls, n_factors: int, factor_reg: float, bias_reg: float, growth: float = 0.0
    ) -> "Prior":
        """The prior that a squared penalty amounts to."""
        precision = np.array([factor_reg] * n_factors + [bias_reg], np.float32)
        return cls(np.zeros_like(precision), precision, growth)

    def strengths(self, counts: np.ndarray) -> np.ndarray:
        return (1 + self.growth * counts).astype(np.float32)


class Factorisation(NamedTuple):
    """Users and items. Each side's last row stands for every unknown id, whose code is -1."""

    sides: tuple[Embeddings, ...]
    priors: tuple[Prior, ...]
    # The weight of a rating against the priors.
    noise_precision: float = 1.0

    @property
    def n_factors(self) -> int:
        return self.sides[USERS].n_factors

    def is_sound(self) -> bool:
        """Whether all values are finite, and small enough that no score can overflow float32."""
        arrays = [side.vectors for side in self.sides]
        for prior in self.priors:
            arrays += [part for part in (prior.link, prior.feature_weights) if part is not None]
        return all(array.min() > -1e15 and array.max() < 1e15 for array in arrays)

    def renumbered(self, sources: Sequence[np.ndarray]) -> "Factorisation":
        """A copy whose rows come from the codes `sources`, where -1 makes a new row."""
        sides, priors = [], []
        for side, prior in enumerate(self.priors):
            sides.append(self.sides[side].take(np.append(sources[side], -1)))
            if prior.link is not None:
                link = prior.link.take(sources[1 - side], axis=0)
                link[sources[1 - side] < 0] = 0
                prior = prior._replace(link=link)
            priors.append(prior)
        return Factorisation(tuple(sides), tuple(priors), self.noise_precision)

    def solve(
        self,
        side: int,
        codes: np.ndarray,
        rows: SparseRows,
        prior_means: np.ndarray | None = None,
        partners: Embeddings | None = None,
    ) -> np.ndarray:
        """The best vectors for the rows `codes`, given their standardised ratings `rows`.

        `partners` stands in for the other side.
        """
        prior = self.priors[side]
        weights = self.sides[side].noise_weights[codes] * np.float32(self.noise_precision)
        priors = RowPrior(prior_means, prior.precision, prior.strengths(rows.counts()), weights)
        vectors = np.empty((codes.size, prior.mean.size), np.float32)
        solve_rows(rows, partners or self.sides[1 - side], priors, vectors)
        return vectors

    def fold_in(self, items: np.ndarray, values: np.ndarray) -> Embeddings:
        """One row: a new user who gave these standardised ratings."""
        unknown, prior = np.array([-1]), self.priors[USERS]
        if not items.size:
            return self.sides[USERS].take(unknown)
        mean = prior.mean
        if prior.link is not None:
            mean = mean + prior.link.take(items, axis=0).sum(axis=0) * items.size**-0.5
        row = SparseRows.of(
            np.array([0, items.size]), np.arange(items.size, dtype=np.int32), values
        )
        vector = self.solve(USERS, unknown, row, mean[None], self.sides[ITEMS].take(items))
        return Embeddings(vector, self.sides[USERS].noise_weights[-1:])
