"""Each metric's forecast: a level, a daily and a weekly cycle, and a variance.

This is Holt-Winters smoothing with clipped updates (Gelper, Fried and Croux, "Robust forecasting
with exponential and Holt-Winters smoothing", 2010). It learns once a slot, so alike at any step.
`daily` (N_SLOTS, metrics) is the daily cycle, NaN where unseen.
"""

import math
from typing import Any

import numpy as np

from fastx8._kernels.monitor.cycles import read_slot, write_slot
from fastx8._kernels.monitor.ordering import clip, greater, lesser, median_of_3
from fastx8._kernels.monitor.records import DAY, HOUR
from fastx8._kernels.monitor.shifts import is_withheld
from fastx8._kernels.monitor.spread import CLIP, floored_variance, set_spread
from fastx8._kernels.runtime import helper, inline
from fastx8._kernels.runtime.groups import GROUP, group, member, only
from fastx8._kernels.runtime.vectors import (
    absolute,
    bits,
    convert,
    floor,
    sqrt,
    trailing_zeros,
    where,
)

# These were chosen on the Server Machine and Application Server data sets.
_LEVEL_HALF_LIFE = 3 * HOUR
_VARIANCE_HALF_LIFE = 14 * DAY
_CYCLE_RATE = 0.1

WARM_UP_SLOTS = 3


@inline
def _cycle_at(daily: np.ndarray, slot: int, first: int) -> Any:
    return convert(read_slot(daily, slot, first), np.float64)


@inline
def _gentler(a: Any, b: Any) -> Any:
    """The smaller of two slopes, or none if they disagree, so that a sharp edge stays sharp."""
    return median_of_3(a, b, 0.0)


@inline
def _smoothing(host: Any, rise: Any, next_rise: Any, variance: Any) -> Any:
    """What brings a slot nearer to its neighbours, without blunting an edge."""
    if 2 * host.usual_gap < host.slot_seconds:
        # A lone high slot is a spike within it, and its mean would be wrong for every row.
        return _gentler(0 - rise, next_rise)
    return clip((next_rise - rise) / 4, sqrt(variance))


@helper
def forecast(host: Any, metrics: np.ndarray, daily: np.ndarray) -> None:
    """Set each metric's `center`, `slope` and `inverse_sd` for the host's current slot."""
    n_slots = int(DAY / host.slot_seconds)
    slot = host.slot % n_slots
    previous, following = (slot - 1) % n_slots, (slot + 1) % n_slots
    slots_an_hour = max(int(HOUR / host.slot_seconds), 1)
    into_hour = (host.slot % slots_an_hour + 0.5) / slots_an_hour - 0.5
    for first in range(0, daily.shape[1], GROUP):
        m, own = group(metrics, first), _cycle_at(daily, slot, first)
        variance = floored_variance(m)
        only(m, own == own).cycle = own  # an unseen slot goes on from the last one
        rise = own - _cycle_at(daily, previous, first)
        next_rise = _cycle_at(daily, following, first) - own
        is_seen = (rise == rise) & (next_rise == next_rise)
        rise, next_rise = where(is_seen, rise, 0.0), where(is_seen, next_rise, 0.0)
        slope = _gentler(rise, next_rise)
        if slots_an_hour > 2:
            m.cycle += _smoothing(host, rise, next_rise, variance)
            # A job that starts inside a slot is neither on nor off for all of it.
            edge = 0.2 * (rise + next_rise - 2 * slope)
            variance += edge * edge
        week_rise, next_week_rise = m.week_now - m.week_before, m.week_next - m.week_now
        m.center, m.slope = m.level + m.cycle + m.week_now, slope
        if n_slots > 1:
            week_slope = _gentler(week_rise, next_week_rise)
            m.center += week_slope * into_hour
            m.slope += week_slope * (1 / slots_an_hour)
        if slots_an_hour > 1:  # hourly means do not say how the hour goes
            edge = 0.15 * (absolute(week_rise) + absolute(next_week_rise))
            variance += edge * edge
        set_spread(m, sqrt(variance))
        # A metric's first values have no spread to be clipped by.
        cold = only(m, m.n_slots < WARM_UP_SLOTS)
        cold.slope, cold.mean_limit, cold.square_limit = 0.0, math.inf, math.inf


@inline
def _update(m: Any, host: Any, clipped: Any, squares: Any, is_unseen: Any) -> None:
    """Move the level and the variances towards a slot's mean residual and mean square."""
    level_rate = min(math.log(2) * host.slot_seconds / _LEVEL_HALF_LIFE, 0.15)
    least_variance_rate = min(math.log(2) * host.slot_seconds / _VARIANCE_HALF_LIFE, 0.02)
    # Early rates make a mean in which later slots, with their better forecasts, count more.
    early_rate = 1 / m.n_slots
    rate = lesser(greater(2 * early_rate, least_variance_rate), 1.0)
    m.variance += rate * (squares - m.variance)
    rate, distance = greater(early_rate, least_variance_rate), m.center + clipped - m.mean
    m.mean += rate * distance
    m.total_variance += rate * ((1 - rate) * distance * distance - m.total_variance)
    only(m, ~is_unseen).level += greater(early_rate, level_rate) * clipped


@helper
def learn(host: Any, metrics: np.ndarray, daily: np.ndarray, streaks: np.ndarray) -> None:
    """Learn from the slot that has ended."""
    n_slots = int(DAY / host.slot_seconds)
    slot = host.slot % n_slots
    for first in range(0, daily.shape[1], GROUP):
        m = group(metrics, first)
        has_rows, share = m.slot_n > 0, 1 / m.slot_n
        m, residual = only(m, has_rows), m.slot_sum * share
        m.hour_n += 1
        m.hour_sum += m.center + residual
        m.n_slots += 1

        own = _cycle_at(daily, slot, first)
        is_unseen = (own != own) & (n_slots > 1)
        is_far = (absolute(residual) * m.inverse_sd > CLIP) & (m.n_slots > WARM_UP_SLOTS)
        was_far = (m.away_seconds > 0) | (read_slot(streaks, slot, first) != 0)
        lanes = bits(has_rows & ~is_unseen & (is_far | was_far))
        while lanes:
            lane = trailing_zeros(lanes)
            odd, place = member(metrics, first + lane), (slot, first + lane)
            if is_withheld(odd, host, (daily, streaks), place, bits(is_far) >> lane & 1 == 1):
                odd.slot_n = 0.0
            lanes &= lanes - 1

        teaches, clipped = m.slot_n > 0, m.slot_clipped * share
        _update(only(m, teaches), host, clipped, m.slot_squares * share, is_unseen)
        m.slot_n = m.slot_sum = m.slot_clipped = m.slot_squares = 0.0
        if n_slots > 1:
            only(m, is_unseen).cycle += residual
            own = _cycle_at(daily, slot, first)  # a withheld slot may have changed it
            rate = lesser(greater(1 / (1 + floor(m.n_slots / n_slots)), _CYCLE_RATE), 0.5)
            learned = where(is_unseen, m.cycle, own + rate * (m.cycle + clipped - own))
            write_slot(daily, slot, first, where(teaches, learned, own))
