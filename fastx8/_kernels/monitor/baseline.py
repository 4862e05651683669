"""Each metric's forecast: a level, a daily and a weekly cycle, and a variance.

This is Holt-Winters smoothing with clipped updates (Gelper, Fried and Croux, "Robust forecasting
with exponential and Holt-Winters smoothing", 2010). It learns once a slot, so alike at any step.
`daily` (N_SLOTS, metrics) is the daily cycle, NaN where unseen, and `streaks` counts the days in
a row on which a slot was far above (+) or below (-) it.
"""

import math
from typing import Any

import numpy as np

from fastx8._kernels.monitor.ordering import greater, lesser, median_of_3
from fastx8._kernels.monitor.records import DAY, HOUR
from fastx8._kernels.runtime import helper, inline

# These were chosen on the Server Machine and Application Server data sets.
CLIP = 3.0  # standard deviations that one row may teach a mean
_VARIANCE_CLIP = 15.0  # the same for the variance, which must learn how high usual spikes go
_LEVEL_HALF_LIFE = 3 * HOUR
_VARIANCE_HALF_LIFE = 14 * DAY
_CYCLE_RATE = 0.1
_FLOOR = 0.03  # the least standard deviation, as a share of that of the raw metric

WARM_UP_SLOTS = 3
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
def _variance(m: Any) -> float:
    # The tiny terms give a constant metric a scale, just above rounding errors.
    return m.variance + _FLOOR**2 * m.total_variance + 1e-14 * m.level**2 + 1e-60


@inline
def _set_spread(m: Any, variance: float) -> None:
    sd = math.sqrt(variance)
    m.inverse_sd, m.mean_limit = 1 / sd, CLIP * sd
    # A metric that has never moved has no scale to clip by.
    m.square_limit = _VARIANCE_CLIP**2 * variance if m.variance else math.inf


@inline
def _gentler(a: float, b: float) -> float:
    """The smaller of two slopes, or none if they disagree, so that a sharp edge stays sharp."""
    return median_of_3(a, b, 0.0)


@inline
def _smoothing(host: Any, rise: float, next_rise: float, sd: float) -> float:
    """What brings a slot nearer to its neighbours, without blunting an edge."""
    if 2 * host.usual_gap < host.slot_seconds:
        # A lone high slot is a spike within it, and its mean would be wrong for every row.
        return median_of_3(-rise, 0.0, next_rise)
    return median_of_3(-sd, (next_rise - rise) / 4, sd)


@helper
def forecast(host: Any, metrics: np.ndarray, daily: np.ndarray) -> None:
    """Set each metric's `center`, `slope` and `inverse_sd` for the host's current slot."""
    n_slots = int(DAY / host.slot_seconds)
    slot = host.slot % n_slots
    previous, following = (slot - 1) % n_slots, (slot + 1) % n_slots
    slots_an_hour = max(int(HOUR / host.slot_seconds), 1)
    into_hour = (host.slot % slots_an_hour + 0.5) / slots_an_hour - 0.5
    for j in range(len(metrics)):
        m = metrics[j]
        variance = _variance(m)
        own, slope = float(daily[slot, j]), 0.0
        if own == own:  # an unseen slot goes on from the last one
            m.cycle = own
            rise, next_rise = own - daily[previous, j], daily[following, j] - own
            if rise == rise and next_rise == next_rise:
                slope = _gentler(rise, next_rise)
                if slots_an_hour > 2:
                    m.cycle += _smoothing(host, rise, next_rise, math.sqrt(variance))
                    # A job that starts inside a slot is neither on nor off for all of it.
                    variance += (0.2 * (rise + next_rise - 2 * slope)) ** 2
        week_rise, next_week_rise = m.week_now - m.week_before, m.week_next - m.week_now
        week_slope = _gentler(week_rise, next_week_rise) if host.slot_seconds < DAY else 0.0
        if slots_an_hour > 1:  # hourly means do not say how the hour goes
            variance += (0.15 * (abs(week_rise) + abs(next_week_rise))) ** 2
        m.center = m.level + m.cycle + m.week_now + week_slope * into_hour
        m.slope = slope + week_slope / slots_an_hour
        _set_spread(m, variance)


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
    if 0 < scale < 10 and xx - 2 * scale * ex + scale**2 * ee < 0.8 * error:
        error = xx - 2 * scale * ex + scale**2 * ee
    else:
        scale = 1.0
    if now > m.former_until:
        m.former_level, m.former_variance, m.former_scale = m.level, _variance(m), 1.0
    m.former_until = now + _MEMORY_OF_SHIFT
    m.former_scale /= scale
    _rescale(m, daily, j, scale)
    m.level += x - scale * e
    m.mean += x - e
    if error > max(CLIP**2 * max(m.variance, scale**2 * ee), (x - e) ** 2):  # the noise has grown
        m.variance = error
    _end_excursion(m)


@helper
def undo_shift_if_over(m: Any, daily: np.ndarray, j: int, value: float) -> None:
    """Go back to the baseline from before a shift if `value` fits it, as after a long outage."""
    former = m.center + m.former_level - m.level + (m.former_scale - 1) * m.cycle
    sd = math.sqrt(m.former_variance)
    if abs(value - former) < CLIP * sd < abs(former - m.center) / 2:
        _rescale(m, daily, j, m.former_scale)
        m.variance = m.former_variance
        _set_spread(m, m.variance)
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
def learn(host: Any, metrics: np.ndarray, daily: np.ndarray, streaks: np.ndarray) -> None:
    """Learn from the slot that has ended."""
    n_slots = int(DAY / host.slot_seconds)
    slot = host.slot % n_slots
    level_rate = min(math.log(2) * host.slot_seconds / _LEVEL_HALF_LIFE, 0.15)
    least_variance_rate = min(math.log(2) * host.slot_seconds / _VARIANCE_HALF_LIFE, 0.02)
    for j in range(len(metrics)):
        m = metrics[j]
        if not m.slot_n:
            continue
        share = 1 / m.slot_n
        residual, clipped = m.slot_sum * share, m.slot_clipped * share
        squares = m.slot_squares * share
        m.hour_n, m.hour_sum = m.hour_n + 1, m.hour_sum + m.center + residual
        m.slot_n = m.slot_sum = m.slot_clipped = m.slot_squares = 0.0
        m.n_slots += 1

        own = float(daily[slot, j])
        is_unseen = own != own and n_slots > 1
        is_far = abs(residual) * m.inverse_sd > CLIP and m.n_slots > WARM_UP_SLOTS
        if is_unseen:
            m.cycle += residual
            daily[slot, j] = m.cycle
        elif n_slots > 1:
            sign = (1 if residual > 0 else -1) if is_far else 0
            streak = streaks[slot, j] + sign if streaks[slot, j] * sign > 0 else sign
            if abs(streak) >= _STREAK:
                daily[slot, j], streaks[slot, j] = m.cycle + residual, 0
                continue
            streaks[slot, j] = streak
        if not is_unseen and _is_away(m, host, residual, is_far):
            # An outage teaches nothing, until it has lasted long enough to be the new normal.
            if m.away_seconds >= shift_seconds(host):
                _accept_shift(m, daily, j, host.last)
            continue

        # Early rates make a mean in which later slots, with their better forecasts, count more.
        rate = lesser(greater(2 / m.n_slots, least_variance_rate), 1.0)
        m.variance += rate * (squares - m.variance)
        rate, distance = greater(1 / m.n_slots, least_variance_rate), m.center + clipped - m.mean
        m.mean += rate * distance
        m.total_variance += rate * ((1 - rate) * distance**2 - m.total_variance)
        if not is_unseen:
            m.level += greater(level_rate, 1 / m.n_slots) * clipped
            if n_slots > 1:
                rate = greater(1 / (1 + np.floor(m.n_slots / n_slots)), _CYCLE_RATE)
                daily[slot, j] += lesser(rate, 0.5) * (m.cycle + clipped - own)
