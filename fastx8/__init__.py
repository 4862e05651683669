"""Fast Gaussian anomaly detection and matrix-factorisation recommending."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Names load on first use: a script pays only for the job it does, and `--help` for neither.
_HOMES = {
    "GaussianDetector": "anomaly",
    "estimate_gaussian": "textbook",
    "gaussian_density": "textbook",
    "log_density": "textbook",
    "principal_components": "textbook",
    "select_detector": "anomaly",
    "select_threshold": "anomaly",
    "threshold_curve": "anomaly",
    "Events": "inputs",
    "Monitor": "monitor",
    "Ratings": "inputs",
    "ItemFilter": "recommend",
    "Recommender": "recommend",
    "check_gradient": "textbook",
    "cost_and_gradient": "textbook",
    "load": "io",
    "read_item_features": "io",
    "read_events": "io",
    "read_items": "io",
    "read_ratings": "io",
    "read_table": "io",
    "warm_up": "warm",
}
_SUBPACKAGES = ("datasets", "distributed", "metrics", "plot")

__all__ = list(_HOMES)

if TYPE_CHECKING:
    from fastx8 import datasets as datasets
    from fastx8 import distributed as distributed
    from fastx8 import metrics as metrics
    from fastx8 import plot as plot
    from fastx8.anomaly import *  # noqa: F403
    from fastx8.inputs import Events as Events
    from fastx8.inputs.ratings import Ratings as Ratings
    from fastx8.io import *  # noqa: F403
    from fastx8.monitor import Monitor as Monitor
    from fastx8.recommend import *  # noqa: F403
    from fastx8.textbook import *  # noqa: F403
    from fastx8.warm import warm_up as warm_up
else:
    # Hidden from type checkers, which would take any misspelt name for `Any`.
    def __getattr__(name: str) -> Any:
        if name in _SUBPACKAGES:
            return import_module(f"fastx8.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'fastx8' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"fastx8.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_SUBPACKAGES})
