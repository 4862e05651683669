"""Standardised ratings grouped both ways, and the passes that solvers make over them.

`bayes`, `als` and the relevance model touch ratings through `TrainingSet` alone, so the same
solvers run when the ratings lie on other machines.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fastx8._kernels.ratings.grouping import Rows, transpose
from fastx8._kernels.recommend.link import Link, scan_links
from fastx8._kernels.recommend.row_solve import NO_DRAWS, RowPrior, plan_tasks, solve_rows
from fastx8.ratings import Ratings
from fastx8.recommend.factors import ITEMS, USERS, Scale, scale_of, summarise

Grading = Callable[[np.ndarray], np.ndarray]


class TrainingSet(Protocol):
    scale: Scale
    counts: tuple[np.ndarray, np.ndarray]

    def solve(
        self,
        side: int,
        table: np.ndarray,
        n_factors: int,
        prior: RowPrior,
        means: np.ndarray,
        draws: np.ndarray = NO_DRAWS,
        seed: int = 0,
    ) -> np.ndarray:
        """`solve_rows` for every row of one side, against the other side's `table`."""

    def scan_links(self, links: Sequence[Link]) -> None:
        """Scan the users' link and the items'."""

    def regrade(self, grade: Grading) -> None:
        """Replace each standardised rating with its grade."""


class RowBlock:
    """Some rows of one side, with their work split once for each factor count."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._tasks: dict[int, np.ndarray] = {}

    def solve(self, table: np.ndarray, n_factors: int, *rest: Any) -> np.ndarray:
        if n_factors not in self._tasks:
            self._tasks[n_factors] = plan_tasks(self.rows, n_factors)
        return solve_rows(self.rows, self._tasks[n_factors], table, n_factors, *rest)

    def regraded(self, grade: Grading) -> "RowBlock":
        values = self.rows.values
        grades = np.empty_like(values)
        for start in range(0, values.size, 2**16):
            grades[start : start + 2**16] = grade(values[start : start + 2**16])
        return RowBlock(self.rows.with_values(grades))


class LocalTrainingSet:
    def __init__(self, ratings: Ratings) -> None:
        self.ratings = ratings
        self.scale = scale_of(summarise(ratings.values))
        self.counts = ratings.user_counts, ratings.item_counts

    def standardised(self) -> Rows:
        return self.ratings._by_user.with_values(self.scale.standardise(self.ratings.values))

    @cached_property
    def _blocks(self) -> list[RowBlock]:
        by_user = self.standardised()
        return [RowBlock(by_user), RowBlock(transpose(by_user, self.ratings.n_items))]

    def solve(
        self,
        side: int,
        table: np.ndarray,
        n_factors: int,
        prior: RowPrior,
        means: np.ndarray,
        draws: np.ndarray = NO_DRAWS,
        seed: int = 0,
    ) -> np.ndarray:
        return self._blocks[side].solve(table, n_factors, prior, means, draws, seed)

    def scan_links(self, links: Sequence[Link]) -> None:
        scan_links([self._blocks[ITEMS].rows, self._blocks[USERS].rows], links)

    def regrade(self, grade: Grading) -> None:
        for side in (USERS, ITEMS):
            self._blocks[side] = self._blocks[side].regraded(grade)
