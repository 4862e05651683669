"""From a reading to a value: counters become rates, and stuck and lost metrics are noticed."""

from typing import Any

import numpy as np

from fastx8._kernels.monitor.clock import longest_pause, patience
from fastx8._kernels.monitor.records import ANOMALY, LOST, MINUTE, STUCK
from fastx8._kernels.runtime import inline

# Larger readings, and infinities, are taken as this, so that their squares stay finite.
LARGEST = 1e30
# Only a metric that changes with nearly every row can be told to be stuck.
_LIVELY, _LEAST_RUN, _LEAST_ROWS = 0.9, 30 * MINUTE, 10
_ROWS_TO_KNOW = 20


@inline
def take_reading(m: Any, reading: float, time: float) -> float:
    """The value to score: the reading, or a counter's rise a second. NaN if there is none."""
    reading = min(max(reading, -LARGEST), LARGEST)
    pause, rise = time - m.seen_at, reading - m.reading
    is_first = m.n_values == 0
    m.n_values += 1
    m.seen_at, m.reading = time, reading
    if is_first:
        m.changed_at = time
        return np.nan if m.is_counter else reading
    m.longest_gap = longest_pause(m.longest_gap, pause)
    if rise:
        run = time - m.changed_at
        m.longest_run = longest_pause(m.longest_run, run)
        is_prompt = 1.0 if run <= pause else 0.0
        m.change_share += max(1 / (m.n_values - 1), 0.002) * (is_prompt - m.change_share)
        m.changed_at = time
    if m.is_counter:
        return rise / pause if rise >= 0 else np.nan  # a counter that falls was reset
    return reading


@inline
def fault_of(m: Any, host: Any, time: float, accepted_after: float) -> int:
    """LOST or STUCK, until that has lasted long enough to be accepted. Otherwise ANOMALY."""
    if m.n_values < _ROWS_TO_KNOW:
        return ANOMALY
    if 0 < time - m.seen_at - patience(m.longest_gap) <= accepted_after:
        return LOST
    if m.seen_at > m.changed_at and m.change_share > _LIVELY:
        allowed = max(patience(m.longest_run), _LEAST_RUN, _LEAST_ROWS * host.usual_gap)
        if (
            m.seen_at - m.changed_at - allowed > 0
            and time - m.changed_at - allowed <= accepted_after
        ):
            return STUCK
    return ANOMALY
