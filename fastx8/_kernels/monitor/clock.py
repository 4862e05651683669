"""A host's clock: changes of local time, stray times, and how long a silence is too long."""

from typing import Any

import numpy as np

from fastx8._kernels.monitor.ordering import greater, lesser
from fastx8._kernels.monitor.records import DAY, HOUR, MINUTE
from fastx8._kernels.runtime import inline, kernel
from fastx8._kernels.runtime.vectors import where

# A pause is an incident at this multiple of the longest usual one, and never under 5 minutes.
PATIENCE, LEAST_PAUSE = 4.0, 5 * MINUTE
# Hosts are forgotten after this long without a row, or after 100 of their steps if that is longer.
FORGET_SECONDS, FORGET_STEPS = 30 * DAY, 100
_SATURDAY = 2  # day 0, the first of January 1970, was a Thursday


@inline
def longest_pause(longest: Any, pause: Any) -> Any:
    """The longest usual pause, which fades over weeks, and which one outage can at most double."""
    faded = longest * (1 - lesser(pause * (1 / (20 * DAY)), 0.01))
    return where(longest == 0, pause, greater(faded, lesser(pause, 2 * longest)))


@inline
def patience(longest: Any) -> Any:
    return greater(PATIENCE * longest, LEAST_PAUSE)


@inline
def is_stray(host: Any, time: float) -> bool:
    """Whether a time leaps far ahead with no second row to confirm it.

    One wrong date would otherwise make all later rows late.
    """
    leap = max(DAY, 25 * patience(host.longest_gap)) if host.longest_gap else FORGET_SECONDS
    if time - host.last <= leap or 0 < time - host.jump <= leap:
        return False
    host.jump = time
    return True


@inline
def _is_clock_change(earlier: float, later: float, step: float) -> bool:
    """Whether two times lie around a full hour early on a weekend, when clocks are changed."""
    hour = np.floor(later / HOUR + 1e-9)
    is_night = hour % 24 <= 4 and (hour // 24 - _SATURDAY) % 7 < 2
    return is_night and earlier < hour * HOUR and 0 < later - earlier < 1.5 * step


@kernel()
def unfold(hosts: np.ndarray, codes: np.ndarray, wall: np.ndarray) -> np.ndarray:
    """Local times, in the order given, as times that neither repeat nor skip an hour."""
    times = wall.copy()
    for row in range(len(wall)):
        if codes[row] < 0 or wall[row] != wall[row]:
            continue
        host, now = hosts[codes[row]], wall[row]
        last, step = host.last_wall, host.usual_gap
        if 0 < step <= HOUR / 2 and abs(now - last) > HOUR / 3 and now > host.changed_at + 7 * DAY:
            if _is_clock_change(last, now + HOUR, step):
                host.changed_at, host.wall_shift = now, host.wall_shift + HOUR
            elif _is_clock_change(last, now - HOUR, step):
                host.changed_at, host.wall_shift = now, host.wall_shift - HOUR
        host.last_wall = now
        times[row] += host.wall_shift
    return times
