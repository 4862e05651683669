"""The course's own functions."""

from fastx8.textbook.objective import GradientCheck, check_gradient, cost_and_gradient

__all__ = ["GradientCheck", "check_gradient", "cost_and_gradient"]
