"""What all solvers have in common."""

import numpy as np

from fastx8._base.checks import require_memory
from fastx8.recommend.factors import Factorisation
from fastx8.recommend.settings import FitSettings
from fastx8.recommend.training_set import TrainingSet

# With a bias and a noise weight, 14 and 30 factors fill one and two cache lines.
_FEW_FACTORS, _MANY_FACTORS = 14, 30
# Many factors need many ratings, in all and for each user and item: on sparse data they fit noise.
_MANY_RATINGS, _MANY_PER_ROW = 300_000, 5
# The most copies of the factors that a solver holds.
_COPIES_HELD = 8


class Solver:
    # Sweeps without a better validation RMSE before stopping; None where more sweeps never hurt.
    patience: int | None = 3
    learning_rate: float | None = None

    def __init__(self, data: TrainingSet, settings: FitSettings) -> None:
        self.data = data
        self.rng = np.random.default_rng(settings.seed)
        self.n_ratings = int(data.counts[0].sum())
        self.n_factors = settings.n_factors or self.default_factors()
        self.n_iter = settings.n_iter or self.default_sweeps()
        self.sweeps_done = 0
        n_rows = sum(map(len, data.counts))
        require_memory(
            _COPIES_HELD * 4 * self.n_factors * n_rows,
            f"fitting n_factors={self.n_factors} for {n_rows:,} users and items",
        )

    def default_factors(self) -> int:
        enough = max(_MANY_RATINGS, _MANY_PER_ROW * sum(map(len, self.data.counts)))
        return _FEW_FACTORS if self.n_ratings < enough else _MANY_FACTORS

    def default_sweeps(self) -> int:
        raise NotImplementedError

    def sweeps_by_size(self, at_100_thousand: int, at_10_million: int) -> int:
        """More data needs fewer sweeps, as each sweep learns more."""
        sweeps = np.interp(
            np.log10(self.n_ratings), [5, 7], np.log([at_100_thousand, at_10_million])
        )
        return round(float(np.exp(sweeps)))

    def random_factors(self, counts: np.ndarray, spread: float) -> np.ndarray:
        """A start that breaks the factors' symmetry. Rows without ratings stay at zero."""
        factors = self.rng.standard_normal((counts.size, self.n_factors), np.float32)
        factors *= spread
        factors[counts == 0] = 0
        return factors

    def sweep(self) -> float:
        """Improve the model once, and return the cost in squared rating units."""
        raise NotImplementedError

    def result(self) -> Factorisation:
        """The model so far, sharing no memory with later sweeps."""
        raise NotImplementedError
