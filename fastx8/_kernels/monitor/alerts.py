"""Each host's threshold: the lowest at which its own past would have kept to the alert rate.

Time is cut into blocks of half an hour. At a given threshold, an alert begins in each block whose
peak score passes it when that of the block before did not. These beginnings are counted at
N_LEVELS thresholds at once, so the rate can be changed at any time.
"""

import math
from typing import Any

import numpy as np

from fastx8._kernels.monitor.records import DAY, MINUTE, N_LEVELS
from fastx8._kernels.runtime import helper, inline, kernel

BLOCK_SECONDS = 30 * MINUTE
_LOWEST, _LEVELS_AN_E = 0.01, 11.0
# An alert that goes this many levels further, to three times the score, was no false one.
_CLEAR_LEVELS = 12
_MEMORY_DAYS, _MEMORY_BLOCKS = 45.0, 300.0
_MOST_ALERTS_A_ROW = 0.02  # with a row a day, half an alert a day would be every other row
# How the threshold grows past the worst score seen, for a rate that the past is too short to show.
_GROWTH = 0.25


@inline
def _level_of(score: float) -> int:
    """How many of the thresholds a score passes."""
    if score <= _LOWEST:
        return 0
    return min(int(_LEVELS_AN_E * math.log(score / _LOWEST)) + 1, N_LEVELS)


@helper
def set_threshold(host: Any, alerts_per_day: float) -> None:
    counts = host.alert_counts
    allowed = min(alerts_per_day * host.watched_days, _MOST_ALERTS_A_ROW * host.counted_rows)
    # Low thresholds also give few alerts, as they never end. So the search comes from above, and
    # stops at the commonest alerts if the rate is never reached.
    wanted, level, busiest = max(allowed, 0.5), N_LEVELS - 1, N_LEVELS - 1
    while level >= 0 and counts[level] <= wanted:
        if counts[level] > counts[busiest]:
            busiest = level
        level -= 1
    place = float(level)
    if level < 0:
        place = busiest + 1.0 if counts[busiest] else _LEVELS_AN_E * math.log(1 / _LOWEST)
    elif level < N_LEVELS - 1:
        place += (counts[level] - wanted) / (counts[level] - counts[level + 1])
    host.threshold = _LOWEST * math.exp(place / _LEVELS_AN_E)
    if 0 < allowed < wanted:
        host.threshold *= (wanted / allowed) ** _GROWTH


@helper
def end_block(host: Any, alerts_per_day: float) -> None:
    """Count the block that has ended."""
    days = max(BLOCK_SECONDS, host.usual_gap) / DAY
    host.n_blocks += 1
    # The first blocks, with their poor forecasts, fade sooner than the rest.
    kept = 1 - max(0.5 / (host.n_blocks + 1), min(days / _MEMORY_DAYS, 1 / _MEMORY_BLOCKS))
    counts = host.alert_counts
    for level in range(N_LEVELS):
        counts[level] *= kept
    top = _level_of(host.block_peak)
    for level in range(max(_level_of(host.last_block_peak), top - _CLEAR_LEVELS), top):
        counts[level] += 1
    host.watched_days = kept * host.watched_days + days
    host.counted_rows = kept * host.counted_rows + host.block_rows
    host.last_block_peak, host.block_peak, host.block_rows = host.block_peak, 0.0, 0.0
    set_threshold(host, alerts_per_day)


@kernel()
def set_thresholds(hosts: np.ndarray, alerts_per_day: float) -> None:
    for code in range(len(hosts)):
        set_threshold(hosts[code], alerts_per_day)
