"""How far a metric may stray from its forecast. These take a group of metrics, or one."""

import math
from typing import Any

from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.vectors import where

# These were chosen on the Server Machine and Application Server data sets.
CLIP = 3.0  # standard deviations that one row may teach a mean
_VARIANCE_CLIP = 15.0  # the same for the variance, which must learn how high usual spikes go
_FLOOR = 0.03  # the least standard deviation, as a share of that of the raw metric


@inline
def floored_variance(m: Any) -> Any:
    # The tiny terms give a constant metric a scale, just above rounding errors.
    return m.variance + _FLOOR**2 * m.total_variance + 1e-14 * m.level * m.level + 1e-60


@inline
def set_spread(m: Any, sd: Any) -> None:
    m.inverse_sd, m.mean_limit = 1 / sd, CLIP * sd
    # A metric that has never moved has no scale to clip by.
    m.square_limit = where(m.variance != 0, _VARIANCE_CLIP**2 * sd * sd, math.inf)
