"""Excursions from the baseline. An outage teaches nothing, until it lasts and is the new normal.

Few metrics are ever in one, so these functions take one metric at a time: number `j` of its host.
"""

import math
from typing import Any

import numpy as np

from fastx8._kernels.monitor.records import DAY, HOUR
from fastx8._kernels.monitor.spread import CLIP, floored_variance, set_spread
from fastx8._kernels.runtime import helper, inline

_STREAK = 3  # days in a row after which a slot's new value is taken whole
_SHIFT_SECONDS, _SHIFT_SLOTS = 6 * HOUR, 4
# A metric with a cycle is down below this share of its forecast, and that is accepted later.
_DOWN, _DOWN_SECONDS = 0.1, 2 * DAY
_MEMORY_OF_SHIFT = 7 * DAY


@inline
def shift_seconds(host: Any) -> float:
    """How long a change must last to be accepted."""
    return max(_SHIFT_SECONDS, _SHIFT_SLOTS * host.slot_seconds)


@inline
def _rescale(m: Any, daily: np.ndarray, j: int, scale: float) -> None:
    for slot in range(len(daily)):
        daily[slot, j] *= scale
    m.center += (scale - 1) * m.cycle
    m.cycle *= scale
    m.slope *= scale
    m.variance *= scale**2


@inline
def _end_excursion(m: Any) -> None:
    m.away_seconds = m.away_n = m.away_e = m.away_x = m.away_ee = m.away_ex = m.away_xx = 0.0


@helper
def _accept_shift(m: Any, daily: np.ndarray, j: int, now: float) -> None:
    """Make an excursion the baseline: moved, or scaled if its cycle has grown in proportion."""
    n = m.away_n
    e, x = m.away_e / n, m.away_x / n
    ee, ex, xx = m.away_ee / n - e * e, m.away_ex / n - e * x, m.away_xx / n - x * x
    scale, error = (m.level + x) / (m.level + e), xx - 2 * ex + ee
    if abs(scale) < _DOWN and m.total_variance > CLIP**2 * m.variance:
        if m.away_seconds < _DOWN_SECONDS:
            return
        scale = max(scale, 1e-3)
    scaled_error = xx - 2 * scale * ex + scale**2 * ee
    # The small term keeps rounding from choosing, where a flat metric fits both exactly.
    if 0 < scale < 10 and scaled_error < 0.8 * error - 1e-6 * floored_variance(m):
        error = scaled_error
    else:
        scale = 1.0
    if now > m.former_until:
        m.former_level, m.former_variance, m.former_scale = m.level, floored_variance(m), 1.0
    m.former_until = now + _MEMORY_OF_SHIFT
    m.former_scale /= scale
    _rescale(m, daily, j, scale)
    m.level += x - scale * e
    m.mean += x - e
    if error > max(CLIP**2 * max(m.variance, scale**2 * ee), (x - e) ** 2):  # the noise has grown
        m.variance = error
    _end_excursion(m)


@helper
def undo_shift_if_over(m: Any, daily: np.ndarray, j: int) -> None:
    """Go back to the baseline from before a shift if the value fits it, as after a long outage."""
    former = m.center + m.former_level - m.level + (m.former_scale - 1) * m.cycle
    sd = math.sqrt(m.former_variance)
    if abs(m.value - former) < CLIP * sd < abs(former - m.center) / 2:
        _rescale(m, daily, j, m.former_scale)
        m.variance = m.former_variance
        set_spread(m, sd)
        m.mean += m.former_level - m.level
        m.center, m.level, m.former_until = former, m.former_level, 0.0
        m.slot_n = m.slot_sum = m.slot_clipped = m.slot_squares = m.smooth = 0.0
        _end_excursion(m)


@inline
def _is_away(m: Any, host: Any, residual: float, is_far: bool) -> bool:
    """Follow an excursion. Usual slots within it count against it, and do not end it at once."""
    if not is_far:
        m.away_seconds -= max(3 * host.slot_seconds, m.away_seconds / 4)
        if m.away_seconds <= 0:
            _end_excursion(m)
        return False
    m.away_seconds += host.slot_seconds
    if m.away_seconds > shift_seconds(host) / 4:  # by now the change has settled
        e = m.center - m.level
        x = e + residual
        m.away_n, m.away_e, m.away_x = m.away_n + 1, m.away_e + e, m.away_x + x
        m.away_ee, m.away_ex, m.away_xx = m.away_ee + e * e, m.away_ex + e * x, m.away_xx + x * x
    return m.away_seconds > 3 * host.slot_seconds


@helper
def is_withheld(m: Any, host: Any, cycles: tuple, place: tuple, is_far: bool) -> bool:
    """Follow a slot that is far off, or comes after such. It is then learned whole, or not at all.

    `streaks` counts the days in a row on which a slot was far above (+) or below (-) the cycle.
    """
    (daily, streaks), (slot, j) = cycles, place
    residual = m.slot_sum / m.slot_n
    if host.slot_seconds < DAY:
        sign = (1 if residual > 0 else -1) if is_far else 0
        streak = streaks[slot, j] + sign if streaks[slot, j] * sign > 0 else sign
        if abs(streak) >= _STREAK:
            daily[slot, j], streaks[slot, j] = m.cycle + residual, 0
            return True
        streaks[slot, j] = streak
    if not _is_away(m, host, residual, is_far):
        return False
    if m.away_seconds >= shift_seconds(host):
        _accept_shift(m, daily, j, host.last)
    return True
