"""How surprising one row is.

Each metric's residual, in standard deviations, is seen three ways: as it is, smoothed over a few
rows, and as a jump from the last few rows. Each is scored by a Gaussian with a widened tail, so
that one spiky metric does not outweigh many that move together.
"""

from typing import Any

import numpy as np

from fastx8._kernels.monitor.baseline import CLIP, WARM_UP_SLOTS, undo_shift_if_over
from fastx8._kernels.monitor.ordering import clip, lesser
from fastx8._kernels.runtime import helper, inline

# These were chosen on the Server Machine and Application Server data sets.
_SMOOTH_RATE = 0.2
_SMOOTH_WEIGHT, _JUMP_WEIGHT = 3.0, 2.0
_TAIL = 128.0
_FARTHEST = 1e6
_LONGEST_ECHO = 30.0  # so that a single wild row is soon forgotten


@helper
def _warm_up(m: Any, value: float) -> None:
    """A metric's first values have no spread to be scored or clipped by."""
    if not m.n_slots and not m.slot_n:
        m.level = m.center = m.mean = m.origin = value
    residual = value - m.center
    m.slot_n += 1
    m.slot_sum += residual
    m.slot_clipped += residual
    m.slot_squares += residual**2


@inline
def score_value(
    m: Any, daily: np.ndarray, j: int, value: float, phase: float, time: float
) -> float:
    """Add a value to its slot, which `phase` runs through, and give its surprise, from 1 up."""
    if m.n_slots < WARM_UP_SLOTS:
        _warm_up(m, value)
        return 1.0
    if time < m.former_until and abs(value - m.center) * m.inverse_sd > CLIP:
        undo_shift_if_over(m, daily, j, value)
    m.expected = expected = m.center + m.slope * phase
    residual = value - expected
    z = residual * m.inverse_sd
    m.slot_n += 1
    m.slot_sum += residual
    m.slot_clipped += clip(residual, m.mean_limit)
    m.slot_squares += lesser(residual * residual, m.square_limit)

    z = clip(z, _FARTHEST)
    echo = clip(z, _LONGEST_ECHO)
    # The way back to normal is no jump.
    jump = lesser(abs(z - m.smooth), abs(z))
    m.smooth += _SMOOTH_RATE * (echo - m.smooth)
    # A row that is back to normal ends an incident, whatever came before it.
    smooth = lesser(abs(m.smooth), abs(z) + 1)
    squares = z * z + _SMOOTH_WEIGHT * smooth**2 + _JUMP_WEIGHT * jump**2
    return 1 + squares / _TAIL
