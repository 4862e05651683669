"""From a reading to a value: counters become rates, and stuck and lost metrics are noticed."""

from typing import Any

import numpy as np

from fastx8._kernels.monitor.clock import longest_pause, patience
from fastx8._kernels.monitor.ordering import clip
from fastx8._kernels.monitor.records import ANOMALY, LOST, MINUTE, STUCK
from fastx8._kernels.runtime import inline

# Larger readings, and infinities, are taken as this, so that their squares stay finite.
LARGEST = 1e30
# Only a metric that changes with nearly every row can be told to be stuck.
_LIVELY, _LEAST_RUN, _LEAST_ROWS = 0.9, 30 * MINUTE, 10
_ROWS_TO_KNOW = 20


@inline
def _note_pace(m: Any, time: float, rise: float) -> None:
    """Learn how long the metric goes without a reading, and without a change."""
    pause, m.steady_pause = time - m.seen_at, np.nan
    if not m.n_values:
        m.changed_at = time
        return
    m.longest_gap = longest_pause(m.longest_gap, pause)
    if rise:
        run, m.changed_at = time - m.changed_at, time
        m.longest_run = longest_pause(m.longest_run, run)
        is_prompt = 1.0 if run <= pause else 0.0
        m.change_share += max(1 / m.n_values, 0.002) * (is_prompt - m.change_share)
        if pause == m.longest_gap == m.longest_run and m.change_share == 1:
            m.steady_pause = pause


@inline
def take_reading(m: Any, reading: float, time: float) -> float:
    """The value to score: the reading, or a counter's rise a second. NaN if there is none."""
    reading = clip(reading, LARGEST)
    pause, rise = time - m.seen_at, reading - m.reading
    # Most readings come at the usual pace and differ from the last, which changes no record.
    if pause != m.steady_pause or rise == 0:
        _note_pace(m, time, rise)
    else:
        m.changed_at = time
    m.n_values += 1
    m.seen_at, m.reading = time, reading
    if m.is_counter:
        # A counter that falls was reset.
        return rise / pause if rise >= 0 and m.n_values > 1 else np.nan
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
