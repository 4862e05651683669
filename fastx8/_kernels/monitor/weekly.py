"""The weekly cycle: how this hour differed from the same hour of other days, in past weeks.

`hours` (N_HOURS, metrics) is a ring of hourly means, with NaN for an hour without values. Medians
keep one outage or shift from coming back as a forecast a week later.
"""

from typing import Any

import numpy as np

from fastx8._kernels.monitor.ordering import median_of_3, median_of_7
from fastx8._kernels.monitor.records import HOUR, N_HOURS, N_WEEKS
from fastx8._kernels.runtime import helper, inline

_WEEK = 7 * 24


@inline
def _difference(hours: np.ndarray, hour: int, j: int) -> float:
    """How far an hour was from the median of that hour on its own day and the six after it."""
    own = hours[hour % N_HOURS, j]
    if own != own:
        return 0.0

    def on(day: int) -> Any:
        value = hours[(hour + 24 * day) % N_HOURS, j]
        return value if value == value else own

    return float(own - median_of_7(own, on(1), on(2), on(3), on(4), on(5), on(6)))


@inline
def _offset(m: Any, hours: np.ndarray, hour: int, j: int, rate: float) -> float:
    """What the weekly cycle adds at `hour`, as far as past weeks agree with each other."""
    a = _difference(hours, hour - _WEEK, j)
    b = _difference(hours, hour - 2 * _WEEK, j)
    c = _difference(hours, hour - N_WEEKS * _WEEK, j)
    product = median_of_3(a * b, b * c, a * c) if c else a * b
    m.week_agreement += rate * (product - m.week_agreement)
    m.week_size += rate * (abs(product) - m.week_size)
    # The variance keeps a few chance agreements from passing for a cycle.
    agreement = m.week_agreement / (m.week_size + 5 * rate * m.variance + 1e-60)
    return median_of_3(a, b, c) * median_of_3(0.0, 2.5 * (agreement - 0.5), 1.0)


@helper
def start_hour(host: Any, metrics: np.ndarray, hours: np.ndarray, hour: int) -> None:
    """File the hour that has ended, and look ahead. A slot of several hours counts as its first."""
    stride = int(max(host.slot_seconds / HOUR, 1.0))
    for j in range(len(metrics)):
        m = metrics[j]
        hours[host.hour % N_HOURS, j] = m.hour_sum / m.hour_n - m.origin if m.hour_n else np.nan
        m.hour_sum = m.hour_n = 0.0
    for skipped in range(host.hour + 1, min(hour, host.hour + 1 + N_HOURS)):
        for j in range(len(metrics)):
            hours[skipped % N_HOURS, j] = np.nan
    # With a row a day, tomorrow's week would reach into today, which is not yet known.
    ahead = stride if stride < 24 else 0
    first = max(host.hour + stride, hour - 2 * stride)
    for upcoming in range(first + ahead, hour + ahead + 1, stride):
        for j in range(len(metrics)):
            m = metrics[j]
            offset = _offset(m, hours, upcoming, j, min(stride / _WEEK, 1 / 28))
            m.week_before, m.week_now = m.week_now, m.week_next if ahead else offset
            m.week_next = offset
    host.hour = hour
