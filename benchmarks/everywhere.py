"""Timing a call beside the plain way, on each way in and at each size."""

import time

import numpy as np

from benchmarks.conftest import best_time

TIE = 0.95  # timings this close are equal


def _time_pair(ours, peer, budget, check):
    """Both best times. A close call is timed again, longer, once BLAS threads have gone idle."""
    ours()
    (own, found), (theirs, expected) = best_time(ours, budget), best_time(peer, budget)
    if check:
        check(found, expected)
    if budget and theirs < 1.1 * own:
        time.sleep(0.15)
        own = min(own, best_time(ours, 10 * budget)[0])
        theirs = min(theirs, best_time(peer, 10 * budget)[0])
    return own, theirs


def time_cells(case, ways, sizes, pair_for, budget, check=None):
    """File the speed-ups of `pair_for(way, size)`, which gives fastx8's call and the peer's.

    Returns fastx8's seconds, with a row for each way and a column for each size.
    """
    seconds = []
    for way in ways:
        own, theirs = np.transpose([_time_pair(*pair_for(way, n), budget, check) for n in sizes])
        case.figure(way, min(theirs / own), at_least=TIE, by_size=(theirs / own).round(2).tolist())
        seconds.append(own)
    return np.array(seconds)
