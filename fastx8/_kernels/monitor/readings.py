"""From a reading to a value: counters become rates, and stuck and lost metrics are noticed."""

from typing import Any

import numpy as np

from fastx8._kernels.monitor.clock import longest_pause, patience
from fastx8._kernels.monitor.ordering import clip, greater
from fastx8._kernels.monitor.records import ANOMALY, LOST, MINUTE, STUCK
from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.groups import only
from fastx8._kernels.runtime.vectors import bits, where

# Larger readings, and infinities, are taken as this, so that their squares stay finite.
LARGEST = 1e30
# Only a metric that changes with nearly every row can be told to be stuck.
_LIVELY, _LEAST_RUN, _LEAST_ROWS = 0.9, 30 * MINUTE, 10
_ROWS_TO_KNOW = 20


@inline
def _note_pace(m: Any, time: float, rise: Any) -> None:
    """Learn how long each metric goes without a reading, and without a change."""
    only(m, m.n_values == 0).changed_at = time
    known = only(m, m.n_values > 0)
    pause, run = time - m.seen_at, time - m.changed_at
    known.longest_gap = longest_pause(m.longest_gap, pause)
    changed = only(known, rise != 0)
    changed.changed_at = time
    changed.longest_run = longest_pause(m.longest_run, run)
    is_prompt = where(run <= pause, 1.0, 0.0)
    changed.change_share += greater(1 / m.n_values, 0.002) * (is_prompt - m.change_share)


@inline
def take_readings(m: Any, readings: Any, time: float) -> Any:
    """The values to score: the readings, or a counter's rise a second. NaN if there is none."""
    values = readings = clip(readings, LARGEST)
    rise, is_counter = readings - m.reading, m.is_counter > 0
    if bits(is_counter):
        # A counter that falls was reset.
        rates = where((rise >= 0) & (m.n_values > 0), rise / (time - m.seen_at), np.nan)
        values = where(is_counter, rates, readings)
    _note_pace(m, time, rise)
    m.n_values += 1
    m.seen_at, m.reading, m.value = time, readings, values
    return values


@inline
def faults_of(m: Any, host: Any, time: float, accepted_after: float) -> Any:
    """LOST or STUCK, until that has lasted long enough to be accepted. Otherwise ANOMALY."""
    overdue = time - m.seen_at - patience(m.longest_gap)
    is_lost = (overdue > 0) & (overdue <= accepted_after)
    allowed = greater(patience(m.longest_run), max(_LEAST_RUN, _LEAST_ROWS * host.usual_gap))
    is_stuck = (m.change_share > _LIVELY) & (m.seen_at - m.changed_at > allowed)
    is_stuck &= time - m.changed_at - allowed <= accepted_after
    kinds = where(is_lost, LOST, where(is_stuck, STUCK, ANOMALY))
    return where(m.n_values < _ROWS_TO_KNOW, ANOMALY, kinds)
