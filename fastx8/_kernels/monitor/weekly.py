"""The weekly cycle: how this hour differed from the same hour of other days, in past weeks.

`hours` (N_HOURS, metrics) is a ring of hourly means, with NaN for an hour without values. Medians
keep one outage or shift from coming back as a forecast a week later.
"""

from typing import Any

import numpy as np

from fastx8._kernels.monitor.cycles import read_slot, write_slot
from fastx8._kernels.monitor.ordering import median_of_3, median_of_7
from fastx8._kernels.monitor.records import HOUR, N_HOURS, N_WEEKS
from fastx8._kernels.runtime import helper, inline
from fastx8._kernels.runtime.groups import GROUP, group
from fastx8._kernels.runtime.vectors import absolute, convert, where

_WEEK = 7 * 24


@inline
def _mean_or(hours: np.ndarray, hour: int, first: int, otherwise: Any) -> Any:
    mean = read_slot(hours, hour % N_HOURS, first)
    return where(mean == mean, mean, otherwise)


@helper
def _difference(hours: np.ndarray, hour: int, first: int) -> Any:
    """How far an hour was from the median of that hour on its own day and the six after it."""
    own = read_slot(hours, hour % N_HOURS, first)

    def on(day: int) -> Any:
        return _mean_or(hours, hour + 24 * day, first, own)

    median = median_of_7(own, on(1), on(2), on(3), on(4), on(5), on(6))
    return convert(where(own == own, own - median, 0.0), np.float64)


@inline
def _offset(m: Any, hours: np.ndarray, hour: int, first: int, rate: float) -> Any:
    """What the weekly cycle adds at `hour`, as far as past weeks agree with each other."""
    a = _difference(hours, hour - _WEEK, first)
    b = _difference(hours, hour - 2 * _WEEK, first)
    c = _difference(hours, hour - N_WEEKS * _WEEK, first)
    product = where(c != 0, median_of_3(a * b, b * c, a * c), a * b)
    m.week_agreement += rate * (product - m.week_agreement)
    m.week_size += rate * (absolute(product) - m.week_size)
    # The variance keeps a few chance agreements from passing for a cycle.
    agreement = m.week_agreement / (m.week_size + 5 * rate * m.variance + 1e-60)
    return median_of_3(a, b, c) * median_of_3(2.5 * (agreement - 0.5), 0.0, 1.0)


@helper
def start_hour(host: Any, metrics: np.ndarray, hours: np.ndarray, hour: int) -> None:
    """File the hour that has ended, and look ahead. A slot of several hours counts as its first."""
    stride = int(max(host.slot_seconds / HOUR, 1.0))
    n_metrics = hours.shape[1]
    for first in range(0, n_metrics, GROUP):
        m = group(metrics, first)
        # With no values this is 0 / 0, which is NaN.
        write_slot(hours, host.hour % N_HOURS, first, m.hour_sum / m.hour_n - m.origin)
        m.hour_sum = m.hour_n = 0.0
    for skipped in range(host.hour + 1, min(hour, host.hour + 1 + N_HOURS)):
        for j in range(n_metrics):
            hours[skipped % N_HOURS, j] = np.nan
    # With a row a day, tomorrow's week would reach into today, which is not yet known.
    ahead = stride if stride < 24 else 0
    earliest = max(host.hour + stride, hour - 2 * stride)
    for upcoming in range(earliest + ahead, hour + ahead + 1, stride):
        for first in range(0, n_metrics, GROUP):
            m = group(metrics, first)
            offset = _offset(m, hours, upcoming, first, min(stride / _WEEK, 1 / 28))
            m.week_before, m.week_now = m.week_now, m.week_next if ahead else offset
            m.week_next = offset
    host.hour = hour
