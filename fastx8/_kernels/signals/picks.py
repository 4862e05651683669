"""Each item's picks, counted with weights that depend on when they were made."""

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.runtime import inline, kernel
from fastx8._kernels.runtime.vectors import at, bits, load, trailing_zeros

# The starts of periods are searched as this many runs of this many.
_RUN = 24
MOST_STARTS = _RUN * _RUN - 1


@inline
def _count_up_to(times: np.ndarray, first: int, time: int) -> int:
    """How many of the ascending run from `first` are at most `time`. The last never counts."""
    return trailing_zeros(bits(load(times, first, _RUN) > time) | 1 << _RUN - 1)


@kernel()
def _add_picks(
    rows: tuple, times: np.ndarray, periods: tuple, weights: np.ndarray, sums: np.ndarray
) -> None:
    (_, items, grades), (starts, run_ends), period = rows, periods, 0
    for entry in range(items.size):
        if times.size:
            first = _RUN * _count_up_to(run_ends, 0, times[entry])
            period = first + _count_up_to(starts, first, times[entry])
        item, grade = at(items, entry), max(at(grades, entry), 0)
        for column in range(sums.shape[1]):
            sums[item, column] += grade * weights[period, column]


def weighted_picks(
    rows: SparseRows, times: np.ndarray, n_items: int, starts: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each item, the sum of its positive values times their periods' rows of `weights`.

    Period p + 1 begins at `starts[p]`. Without times, all is in period 0.
    """
    # The spare periods are copies of the last, so that the very latest time may fall in them.
    padded = np.full(MOST_STARTS + 1, np.iinfo(np.int64).max)
    padded[: starts.size] = starts
    weights = weights[np.arange(padded.size).clip(max=starts.size)]
    sums, periods = np.zeros((n_items, weights.shape[1])), (padded, padded[_RUN - 1 :: _RUN].copy())
    _add_picks(rows[:], read_only(times), periods, np.ascontiguousarray(weights), sums)
    return sums
