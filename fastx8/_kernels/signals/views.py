"""How much each entry of a history counts, in each of the ways to view it."""

import numpy as np

from fastx8._kernels.runtime import helper, inline, kernel, prange
from fastx8._kernels.runtime.vectors import at

# The columns of a mix: all entries alike; by the log of their counts; and fading with age.
N_VIEWS = 4
WHOLE, OFTEN, RECENT, LAST = range(N_VIEWS)
# What is left of an entry after each later one, for RECENT and LAST.
DECAYS = (0.9, 0.5)
# Older entries than this count as nothing in those views, so their links need not be followed.
MOST_STEPS = 48
# Standardised ratings and their grades, tuned on MovieLens. A clearly low rating pushes similar
# items away, where plain implicit feedback would pull them in.
RATINGS = (-2.0, -1.1, -0.7, 0.4, 1.3)
GRADES = (-0.3, -0.1, 0.8, 1.2, 1.4)
_TASK_ROWS = 256


@inline
def grade_of(standardised: float) -> float:
    """How much a rating counts as a pick: linear between the `GRADES`, and flat beyond."""
    grade = GRADES[0]
    for k in range(len(GRADES) - 1):
        share = (standardised - RATINGS[k]) * (1 / (RATINGS[k + 1] - RATINGS[k]))
        grade += min(max(share, 0.0), 1.0) * (GRADES[k + 1] - GRADES[k])
    return grade


@kernel()
def grade_in_place(standardised: np.ndarray) -> None:
    for entry in range(standardised.size):
        standardised[entry] = grade_of(standardised[entry])


@inline
def order_row(times: np.ndarray, order: np.ndarray) -> None:
    """Fill `order` with the places of `times`, from the oldest to the latest."""
    for place in range(order.size):
        order[place] = place
    # A Shell sort needs no scratch space, and most rows are short.
    gap = order.size
    while gap > 1:
        gap = 1 if gap < 12 else gap * 3 // 10 | 1
        for last in range(gap, order.size):
            moving, place = at(order, last), last
            while place >= gap and at(times, at(order, place - gap)) > at(times, moving):
                order[np.uint64(place)] = at(order, place - gap)
                place -= gap
            order[np.uint64(place)] = moving


@helper
def _order_task(task: int, offsets: np.ndarray, times: np.ndarray, order: np.ndarray) -> None:
    for row in range(task * _TASK_ROWS, min((task + 1) * _TASK_ROWS, offsets.size - 1)):
        order_row(times[offsets[row] :], order[offsets[row] : offsets[row + 1]])


@kernel(lambda offsets, times, order: 20 * times.size)
def order_by_time(offsets: np.ndarray, times: np.ndarray, order: np.ndarray) -> None:
    """`order_row` for each row."""
    for task in prange(-(-(offsets.size - 1) // _TASK_ROWS)):
        _order_task(np.int64(task), offsets, times, order)


@inline
def add_fading_views(
    grades: np.ndarray,
    times: np.ndarray,
    order: np.ndarray,
    mixes: np.ndarray,
    out: np.ndarray,
    start: int,
) -> None:
    """Add one history's RECENT and LAST views to the columns of `out` from `start` on."""
    last, recent_left, last_left = order.size, 1.0, 1.0
    while last > max(0, order.size - MOST_STEPS):
        # Entries of one moment, such as a basket, share their steps' weights equally.
        first, recent_sum, last_sum = last, 0.0, 0.0
        while first > 0 and times[order[first - 1]] == times[order[last - 1]]:
            recent_sum, recent_left = recent_sum + recent_left, recent_left * DECAYS[0]
            last_sum, last_left = last_sum + last_left, last_left * DECAYS[1]
            first -= 1
        for m in range(len(mixes)):
            faded = (mixes[m, RECENT] * recent_sum + mixes[m, LAST] * last_sum) / (last - first)
            for place in range(first, last):
                out[m, start + order[place]] += grades[order[place]] * faded
        last = first
