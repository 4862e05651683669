"""The course's own functions, and the checks on metrics that the detector shares with them."""

from fastx8.textbook.checks import check_finite, check_seen, check_size
from fastx8.textbook.gaussians import (
    PrincipalComponents,
    estimate_gaussian,
    gaussian_density,
    log_density,
    principal_components,
)
from fastx8.textbook.objective import GradientCheck, check_gradient, cost_and_gradient

__all__ = [
    "GradientCheck",
    "PrincipalComponents",
    "check_finite",
    "check_gradient",
    "check_seen",
    "check_size",
    "cost_and_gradient",
    "estimate_gaussian",
    "gaussian_density",
    "log_density",
    "principal_components",
]
