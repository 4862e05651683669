"""Reading and writing one group's part of a cycle, an array of shape (slots, metrics)."""

from typing import Any

import numpy as np

from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.groups import GROUP
from fastx8._kernels.runtime.vectors import convert, load_first, store_first


@inline
def read_slot(cycle: np.ndarray, slot: int, first: int) -> Any:
    """The values of the metrics from `first` on, and zeros past the last metric."""
    n_metrics = cycle.shape[1]
    return load_first(cycle, slot * n_metrics + first, n_metrics - first, GROUP)


@inline
def write_slot(cycle: np.ndarray, slot: int, first: int, values: Any) -> None:
    n_metrics = cycle.shape[1]
    store_first(cycle, slot * n_metrics + first, n_metrics - first, convert(values, np.float32))
