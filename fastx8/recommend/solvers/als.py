"""Alternating least squares: solve all users exactly, then all items."""

import numpy as np

from fastx8._kernels.recommend.tables import aligned_copy
from fastx8.recommend.factors import ITEMS, USERS, Factorisation, Side
from fastx8.recommend.settings import Settings
from fastx8.recommend.solvers.base import Solver
from fastx8.recommend.training_set import TrainingSet

# Stepping past each exact solution reaches the same minimum in about two thirds of the sweeps.
_OVERSHOOT = 0.4


class AlternatingLeastSquares(Solver):
    def __init__(self, data: TrainingSet, settings: Settings) -> None:
        super().__init__(data, settings)
        self.sides = [self.blank_side(counts.size, settings) for counts in data.counts]
        self.leads = [aligned_copy(side.table) for side in self.sides]
        self.scatter(self.leads[ITEMS], data.counts[ITEMS], 0.1)

    def blank_side(self, n_rows: int, settings: Settings) -> Side:
        """A row with c ratings is penalised by reg · (1 + 0.003 c), its bias by less."""
        reg = settings.reg or 9.0
        return Side.blank(n_rows, self.n_factors, reg, 0.3 * reg, growth=0.003)

    def default_sweeps(self) -> int:
        return self.sweeps_by_size(12, 6)

    def solve(self, index: int) -> np.ndarray:
        side, counts = self.sides[index], self.data.counts[index]
        means = side.table[:-1]
        prior = side.prior(counts, means[:0], np.ones(counts.size, np.float32))
        return self.data.solve(index, self.leads[1 - index], self.n_factors, prior, means)

    def sweep(self) -> float:
        overshoot = _OVERSHOOT if 0 < self.sweeps_done < self.n_iter - 1 else 0
        for index in (USERS, ITEMS):
            errors = self.solve(index)
            lead, table = self.leads[index], self.sides[index].table
            lead -= table
            lead *= -overshoot
            lead += table
        return errors.sum(dtype=float) * self.data.scale.deviation**2 / 2

    def result(self) -> Factorisation:
        users, items = (side._replace(table=aligned_copy(side.table)) for side in self.sides)
        return Factorisation((users, items), self.n_factors)
