"""How surprising one row is.

Each metric's residual, in standard deviations, is seen three ways: as it is, smoothed over a few
rows, and as a jump from the last few rows. Each is scored by a Gaussian with a widened tail, so
that one spiky metric does not outweigh many that move together.
"""

import math
from typing import Any

import numpy as np

from fastx8._kernels.anomaly.chunks import Chunk
from fastx8._kernels.monitor.baseline import WARM_UP_SLOTS
from fastx8._kernels.monitor.gathering import read_group
from fastx8._kernels.monitor.ordering import clip, greater, lesser
from fastx8._kernels.monitor.readings import take_readings
from fastx8._kernels.monitor.shifts import undo_shift_if_over
from fastx8._kernels.monitor.spread import CLIP
from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.groups import GROUP, group, member, only
from fastx8._kernels.runtime.vectors import absolute, bits, product, trailing_zeros, where

# These were chosen on the Server Machine and Application Server data sets.
_SMOOTH_RATE = 0.2
_SMOOTH_WEIGHT, _JUMP_WEIGHT = 3.0, 2.0
_TAIL = 128.0
_FARTHEST = 1e6
_LONGEST_ECHO = 30.0  # so that a single wild row is soon forgotten


@inline
def _score_values(m: Any, values: Any, phase: float) -> None:
    """Add values to their slot, which `phase` runs through, and set their surprise, from 1 up."""
    m.expected = expected = m.center + m.slope * phase
    residual = values - expected
    m.slot_n += 1
    m.slot_sum += residual
    m.slot_clipped += clip(residual, m.mean_limit)
    m.slot_squares += lesser(residual * residual, m.square_limit)

    warm = only(m, m.n_slots >= WARM_UP_SLOTS)
    z = clip(residual * m.inverse_sd, _FARTHEST)
    # The way back to normal is no jump.
    jump = lesser(absolute(z - m.smooth), absolute(z))
    warm.smooth += _SMOOTH_RATE * (clip(z, _LONGEST_ECHO) - m.smooth)
    # A row that is back to normal ends an incident, whatever came before it.
    smooth = lesser(absolute(m.smooth), absolute(z) + 1)
    squares = z * z + _SMOOTH_WEIGHT * smooth * smooth + _JUMP_WEIGHT * jump * jump
    warm.surprise = 1 + squares / _TAIL


@inline
def score_row(
    host: Any, metrics: np.ndarray, daily: np.ndarray, X: Chunk, row: int, phase: float
) -> bool:
    """Take the readings that are new at the host's last time, and say whether there were any."""
    time, has_news, logged, surprise = host.last, False, 0.0, 1.0
    for first in range(0, daily.shape[1], GROUP):
        m, readings = group(metrics, first), read_group(X, row, first)
        is_new = (readings == readings) & ((m.seen_at < time) | (m.n_values == 0))
        has_news |= bits(is_new) != 0
        only(m, is_new).surprise = 1.0
        values = take_readings(only(m, is_new), readings, time)
        has_value = is_new & (values == values)
        is_first = has_value & (m.n_slots + m.slot_n == 0)
        if bits(is_first):
            starting = only(m, is_first)
            starting.level = starting.center = starting.mean = starting.origin = values
        is_far = absolute(values - m.center) * m.inverse_sd > CLIP
        lanes = bits(has_value & is_far & (m.former_until > time))
        while lanes:
            j = first + trailing_zeros(lanes)
            undo_shift_if_over(member(metrics, j), daily, j)
            lanes &= lanes - 1
        _score_values(only(m, has_value), values, phase)
        # The score is a sum of logarithms, which is quicker as the logarithm of a product.
        surprise *= product(where(m.seen_at == time, greater(m.surprise, 1.0), 1.0))
        if surprise > 1e200:
            logged, surprise = logged + math.log(surprise), 1.0
    host.score = logged + math.log(surprise)
    return has_news
