"""Standardised ratings grouped both ways, and the passes that solvers make over them.

`bayes`, `als` and the relevance model touch ratings through `TrainingSet` alone, so the same
solvers run when the ratings lie on other machines.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows, transpose
from fastx8._kernels.recommend.link import Link, scan_links
from fastx8._kernels.recommend.row_solve import NO_DRAWS, RowPrior, plan_tasks, solve_rows
from fastx8.inputs.ratings import Ratings
from fastx8.recommend.factors import ITEMS, USERS, Scale, scale_of, summarise

Grading = Callable[[np.ndarray], np.ndarray]
_CHUNK = 2**16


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

    def start_scan(self, side: int, link: Link) -> None:
        """Begin a scan of one side's link. The other side's solve does not have to wait for it."""

    def finish_scan(self, side: int) -> None:
        """Return once the arrays of the link that was started hold the scan's result."""

    def regrade(self, grade: Grading) -> None:
        """Replace each standardised rating with its grade."""


def regraded(rows: SparseRows, grade: Grading) -> SparseRows:
    grades = np.empty_like(rows.values)
    for start in range(0, grades.size, _CHUNK):
        grades[start : start + _CHUNK] = grade(rows.values[start : start + _CHUNK])
    return rows.with_values(grades)


class LocalTrainingSet:
    def __init__(self, ratings: Ratings) -> None:
        self.ratings = ratings
        self.scale = scale_of(summarise(ratings.values))
        self.counts = ratings.user_counts, ratings.item_counts
        self._tasks: dict[tuple[int, int], np.ndarray] = {}
        self._unscanned: dict[int, Link] = {}

    def standardised(self) -> SparseRows:
        return self.ratings.by_user.with_values(self.scale.standardise(self.ratings.values))

    @cached_property
    def _rows(self) -> list[SparseRows]:
        by_user = self.standardised()
        return [by_user, transpose(by_user, self.ratings.n_items)]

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
        if (side, n_factors) not in self._tasks:
            self._tasks[side, n_factors] = plan_tasks(self._rows[side], n_factors)
        tasks = self._tasks[side, n_factors]
        return solve_rows(self._rows[side], tasks, table, n_factors, prior, means, draws, seed)

    def start_scan(self, side: int, link: Link) -> None:
        self._unscanned[side] = link

    def finish_scan(self, side: int) -> None:
        # Put off until now, the two sides' scans run side by side.
        if side in self._unscanned:
            scan_links([self._rows[1 - s] for s in self._unscanned], list(self._unscanned.values()))
            self._unscanned.clear()

    def regrade(self, grade: Grading) -> None:
        for side in (USERS, ITEMS):
            self._rows[side] = regraded(self._rows[side], grade)
