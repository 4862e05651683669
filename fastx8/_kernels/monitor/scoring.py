"""How surprising one row is.

Each metric's residual, in standard deviations, is seen three ways: as it is, smoothed over a few
rows, and as a jump from the last few rows. Each is scored by a Gaussian with a widened tail, so
that one spiky metric does not outweigh many that move together.
"""

import math
from typing import Any

import numpy as np

from fastx8._kernels.monitor.baseline import CLIP, VARIANCE_CLIP, WARM_UP_SLOTS, undo_shift_if_over
from fastx8._kernels.runtime import inline

# These were chosen on the Server Machine and Application Server data sets.
_SMOOTH_RATE = 0.2
_SMOOTH_WEIGHT, _JUMP_WEIGHT = 3.0, 2.0
_TAIL = 128.0
_FARTHEST = 1e6
_LONGEST_ECHO = 30.0  # so that a single wild row is soon forgotten


@inline
def score_value(m: Any, daily: np.ndarray, j: int, value: float, phase: float, time: float) -> None:
    """Set the metric's `surprise`, and add the value to its slot, which `phase` runs through."""
    if not m.n_slots and not m.slot_n:
        m.level = m.center = m.mean = m.origin = value
    if time < m.former_until and abs(value - m.center) * m.inverse_sd > CLIP:
        undo_shift_if_over(m, daily, j, value)
    m.expected = m.center + m.slope * phase
    residual = value - m.expected
    m.slot_n += 1
    m.slot_sum += residual
    if m.n_slots < WARM_UP_SLOTS:
        m.slot_clipped += residual
        m.slot_squares += residual**2
        m.surprise = 0.0
        return

    z = residual * m.inverse_sd
    m.slot_clipped += residual if abs(z) <= CLIP else math.copysign(CLIP, z) / m.inverse_sd
    # A metric that has never moved has no scale to clip by.
    is_usual = abs(z) <= VARIANCE_CLIP or not m.variance
    m.slot_squares += residual**2 if is_usual else (VARIANCE_CLIP / m.inverse_sd) ** 2

    z = min(max(z, -_FARTHEST), _FARTHEST)
    echo = min(max(z, -_LONGEST_ECHO), _LONGEST_ECHO)
    # The way back to normal is no jump.
    jump = min(abs(z - m.smooth), abs(z))
    m.smooth += _SMOOTH_RATE * (echo - m.smooth)
    # A row that is back to normal ends an incident, whatever came before it.
    smooth = min(abs(m.smooth), abs(z) + 1)
    squares = z * z + _SMOOTH_WEIGHT * smooth**2 + _JUMP_WEIGHT * jump**2
    m.surprise = math.log(1 + squares / _TAIL)
