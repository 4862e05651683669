"""Timing a call beside the plain way, on each way in and at each size."""

import numpy as np

from benchmarks.conftest import best_time

TIE = 0.95  # timings this close are equal
# A call this short is quick for its caller, whatever the plain way takes.
QUICK_SECONDS = 0.002


def _time_pair(ours, peer, budget, check):
    """Both best times. Every cell takes the same two turns, so a slow moment favours neither."""
    check(ours(), peer())
    turns = [[best_time(call, budget / 2)[0] for call in (ours, peer)] for _ in range(2)]
    return np.min(turns, axis=0)


def time_cells(case, ways, sizes, pair_for, budget, check):
    """File the speed-ups of `pair_for(way, size)`, which gives fastx8's call and the peer's.

    `check` gets their two answers. Returns fastx8's seconds, as an array of ways × sizes.
    """
    seconds = []
    for way in ways:
        own, theirs = np.transpose([_time_pair(*pair_for(way, n), budget, check) for n in sizes])
        ratios, is_long = theirs / own, own > QUICK_SECONDS
        worst = min(ratios[is_long] if is_long.any() else ratios)
        floor = TIE if is_long.any() else None
        case.figure(way, worst, at_least=floor, by_size=ratios.round(2).tolist())
        seconds.append(own)
    return np.array(seconds)
