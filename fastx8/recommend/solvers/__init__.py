"""The solvers. Each is built from a training set and settings, and advanced a sweep at a time."""

from collections.abc import Callable
from typing import Any

from fastx8.recommend.settings import FitSettings
from fastx8.recommend.solvers.als import AlternatingLeastSquares
from fastx8.recommend.solvers.base import Solver
from fastx8.recommend.solvers.bayes import GibbsSampler
from fastx8.recommend.solvers.gd import GradientDescent
from fastx8.recommend.solvers.sgd import StochasticGradientDescent

SOLVERS: dict[str, Callable[[Any, FitSettings], Solver]] = {
    "bayes": GibbsSampler,
    "als": AlternatingLeastSquares,
    "sgd": StochasticGradientDescent,
    "gd": GradientDescent,
}
