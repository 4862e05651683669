"""Alternating least squares (Zhou et al. 2008): solve all users exactly, then all items."""

from fastx8._kernels.recommend.row_solve import RowPrior
from fastx8._kernels.recommend.tables import Embeddings
from fastx8.recommend.factors import ITEMS, USERS, Factorisation, Prior
from fastx8.recommend.settings import FitSettings
from fastx8.recommend.solvers.base import Solver
from fastx8.recommend.training_set import TrainingSet

# Stepping past each exact solution reaches the same minimum in about two thirds of the sweeps.
_OVER_RELAXATION = 0.4
# A row with c ratings is penalised by reg · (1 + growth · c), and its bias by a share of that.
_GROWTH, _BIAS_SHARE = 0.003, 0.3


class AlternatingLeastSquares(Solver):
    def __init__(self, data: TrainingSet, settings: FitSettings) -> None:
        super().__init__(data, settings)
        reg = settings.reg or 9.0
        self.prior = Prior.ridge(self.n_factors, reg, _BIAS_SHARE * reg, _GROWTH)
        self.sides = [Embeddings.zeros(counts.size + 1, self.n_factors) for counts in data.counts]
        # Each side is solved against the other's over-relaxed copy.
        self.relaxed = [side.copy() for side in self.sides]
        self.relaxed[ITEMS].factors[:-1] = self.random_factors(data.counts[ITEMS], 0.1)

    def default_sweeps(self) -> int:
        return self.sweeps_by_size(12, 6)

    def sweep(self) -> float:
        step = _OVER_RELAXATION if 0 < self.sweeps_done < self.n_iter - 1 else 0
        for side in (USERS, ITEMS):
            (vectors, weights), partners = self.sides[side], self.relaxed[1 - side]
            strengths = self.prior.strengths(self.data.counts[side])
            prior = RowPrior(None, self.prior.precision, strengths, weights[:-1])
            errors = self.data.solve(side, partners, prior, vectors[:-1])
            relaxed = self.relaxed[side].vectors
            relaxed -= vectors
            relaxed *= -step
            relaxed += vectors
        return errors.sum(dtype=float) * self.data.scale.deviation**2 / 2

    def result(self) -> Factorisation:
        return Factorisation(tuple(side.copy() for side in self.sides), (self.prior, self.prior))
