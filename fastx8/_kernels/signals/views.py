"""How much each entry of a history counts, in each of the ways to view it."""

import numpy as np

from fastx8._kernels.runtime import helper, kernel, prange

# The columns of a mix: all entries alike; by the log of their counts; and fading with age.
N_VIEWS = 4
WHOLE, OFTEN, RECENT, LAST = range(N_VIEWS)
# What is left of an entry after each later one, for RECENT and LAST.
DECAYS = (0.9, 0.5)
# Older entries than this count as nothing in those views, so their links need not be followed.
MOST_STEPS = 48
_TASK_ROWS = 256


@helper
def _order_task(task: int, offsets: np.ndarray, times: np.ndarray, order: np.ndarray) -> None:
    for row in range(task * _TASK_ROWS, min((task + 1) * _TASK_ROWS, offsets.size - 1)):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        own, places = times[start:], order[start:]
        for place in range(size):
            places[place] = place
        # A Shell sort needs no scratch space, and most rows are short.
        gap = size
        while gap > 1:
            gap = 1 if gap < 12 else gap * 3 // 10 | 1
            for last in range(gap, size):
                moving, place = places[last], last
                time = own[np.uint32(moving)]
                while place >= gap and own[np.uint32(places[np.uint64(place - gap)])] > time:
                    places[np.uint64(place)] = places[np.uint64(place - gap)]
                    place -= gap
                places[np.uint64(place)] = moving


@kernel(lambda offsets, times, order: 20 * times.size * (offsets.size > _TASK_ROWS))
def order_by_time(offsets: np.ndarray, times: np.ndarray, order: np.ndarray) -> None:
    """Fill each row of `order` with the places in that row, from the oldest to the latest."""
    for task in prange(-(-(offsets.size - 1) // _TASK_ROWS)):
        _order_task(np.int64(task), offsets, times, order)


@kernel()
def mix_views(
    offsets: np.ndarray,
    grades: np.ndarray,
    counts: np.ndarray,
    times: np.ndarray,
    order: np.ndarray,
    mixes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out[m]` with each entry's weight under the sum of views `mixes[m]`.

    `counts` is empty for ratings, and `times` and `order` are empty without times.
    """
    for m in range(len(mixes)):
        for entry in range(grades.size):
            out[m, entry] = mixes[m, WHOLE] * grades[entry]
        if mixes[m, OFTEN] != 0:
            for entry in range(counts.size):
                out[m, entry] += mixes[m, OFTEN] * np.log(max(counts[entry], np.float32(1)))
    if not order.size:
        return
    for row in range(offsets.size - 1):
        start, stop = offsets[row], offsets[row + 1]
        last, recent_left, last_left = stop, 1.0, 1.0
        while last > max(start, stop - MOST_STEPS):
            # Entries of one moment, such as a basket, share their steps' weights equally.
            first, recent_sum, last_sum = last, 0.0, 0.0
            moment = times[start + order[last - 1]]
            while first > start and times[start + order[first - 1]] == moment:
                recent_sum, recent_left = recent_sum + recent_left, recent_left * DECAYS[0]
                last_sum, last_left = last_sum + last_left, last_left * DECAYS[1]
                first -= 1
            for place in range(first, last):
                entry = start + order[place]
                share = grades[entry] / (last - first)
                for m in range(len(mixes)):
                    faded = mixes[m, RECENT] * recent_sum + mixes[m, LAST] * last_sum
                    out[m, entry] += share * faded
            last = first
