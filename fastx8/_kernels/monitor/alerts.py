"""Each host's threshold, from the peak scores of its own past half hours.

It is about the lowest at which that past would have kept to the alert rate. For a rate that the
past is too short to show, the tail of the peaks is extended as an exponential. Peaks are counted
at N_LEVELS thresholds at once, so the rate can be changed at any time.
"""

import math
from typing import Any

import numpy as np

from fastx8._kernels.monitor.records import DAY, MINUTE, N_LEVELS
from fastx8._kernels.runtime import helper, inline, kernel

BLOCK_SECONDS = 30 * MINUTE
_LOWEST, _LEVELS_AN_E = 0.01, 11.0
_MEMORY_DAYS, _MEMORY_BLOCKS = 60.0, 300.0
_MOST_ALERTS_A_ROW = 0.02  # with a row a day, half an alert a day would be every other row
# These were chosen on the Server Machine and Application Server data sets, and on Gaussian noise.
_COMMON, _RARE = 0.25, 0.06  # the shares of blocks at which the tail is measured
_TAIL_MARGIN = 1.5
_FEWEST_ALERTS = 3.0  # a rate is read from no fewer, so that one old outage does not set it
# Peaks above _NOISE times the common ones are partly real incidents, which are no false alerts.
_NOISE, _DISCOUNT = 2.4, 0.85
# The daily cycle is rough in a host's first days, so what was counted then is soon dropped.
_ROUGH_DAYS, _KEPT_OF_ROUGH = 3, 0.15


@inline
def _level_of(score: float) -> int:
    """How many of the thresholds a score passes."""
    if score <= _LOWEST:
        return 0
    return min(int(_LEVELS_AN_E * math.log(score / _LOWEST)) + 1, N_LEVELS)


@helper
def _lowest_threshold(counts: np.ndarray, allowed: float) -> float:
    """The threshold from which on no count is above `allowed`."""
    level = N_LEVELS - 1
    while level >= 0 and counts[level] <= allowed:
        level -= 1
    place = float(max(level, 0))
    if 0 <= level < N_LEVELS - 1:
        place += (counts[level] - allowed) / (counts[level] - counts[level + 1])
    return _LOWEST * math.exp(place / _LEVELS_AN_E)


@helper
def set_threshold(host: Any, alerts_per_day: float) -> None:
    n_blocks = host.counted_blocks
    if not n_blocks:
        return
    allowed = min(alerts_per_day * host.counted_days, _MOST_ALERTS_A_ROW * host.counted_rows)
    common = _lowest_threshold(host.block_counts, _COMMON * n_blocks)
    rare = _lowest_threshold(host.block_counts, _RARE * n_blocks)
    # A few blocks may happen to be alike, which must not give a tail of no width.
    width = max((rare - common) / math.log(_COMMON / _RARE), 0.05 * rare + rare / (n_blocks + 1))
    shown = max(allowed, _FEWEST_ALERTS)
    threshold = max(_lowest_threshold(host.alert_counts, shown), common)
    threshold = max(_DISCOUNT * threshold, min(threshold, _NOISE * common))
    host.threshold = threshold + _TAIL_MARGIN * width * math.log(shown / allowed)


@helper
def end_block(host: Any, alerts_per_day: float) -> None:
    """Count the block that has ended. An alert begins in it at the thresholds it newly passes."""
    days = max(BLOCK_SECONDS, host.usual_gap) / DAY
    host.n_blocks += 1
    kept = 1 - min(days / _MEMORY_DAYS, 1 / _MEMORY_BLOCKS)
    if host.age_days < min(int((host.last - host.first - 6 * BLOCK_SECONDS) / DAY), _ROUGH_DAYS):
        host.age_days, kept = host.age_days + 1, _KEPT_OF_ROUGH
    alerts, blocks = host.alert_counts, host.block_counts
    before, top = _level_of(host.last_block_peak), _level_of(host.block_peak)
    for level in range(N_LEVELS):
        alerts[level] *= kept
        blocks[level] *= kept
    host.counted_blocks *= kept
    host.counted_days *= kept
    host.counted_rows *= kept
    # An incident counts once, however long it lasts.
    if not host.is_watched or min(host.last_block_peak, host.block_peak) < host.threshold:
        for level in range(top):
            blocks[level] += 1
        for level in range(before, top):
            alerts[level] += 1
        host.counted_blocks += 1
        host.counted_days += days
        host.counted_rows += host.block_rows
    host.last_block_peak, host.block_peak, host.block_rows = host.block_peak, 0.0, 0.0
    set_threshold(host, alerts_per_day)


@kernel()
def set_thresholds(hosts: np.ndarray, alerts_per_day: float) -> None:
    for code in range(len(hosts)):
        set_threshold(hosts[code], alerts_per_day)
