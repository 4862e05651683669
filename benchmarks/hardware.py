"""This machine's limits, measured with loops that do nothing else."""

from functools import cache

import numpy as np
from numba import njit, prange

from benchmarks.conftest import best_time
from fastx8._kernels.runtime import thread_count
from fastx8._kernels.runtime.vectors import LANES64, fma, load, splat, total

_CHAINS = 12 * LANES64


@njit(parallel=True)
def _read(values, sums):
    share = len(values) // len(sums)
    for task in prange(len(sums)):
        summed = splat(0.0, _CHAINS)
        for first in range(task * share, (task + 1) * share - _CHAINS, _CHAINS):
            summed += load(values, first, _CHAINS)
        sums[task] = total(summed)


@njit(parallel=True)
def _multiply_add(start, n_steps, sums):
    for task in prange(len(sums)):
        chains, factor = load(start, 0, _CHAINS), start[task]
        for _ in range(n_steps):
            chains = fma(chains, factor, factor)
        sums[task] = total(chains)


def bandwidth():
    """Bytes a second that all threads read from memory just now, which others may share."""
    values, sums = np.ones(30_000_000), np.zeros(thread_count())
    _read(values, sums)
    return values.nbytes / best_time(lambda: _read(values, sums), 0.3)[0]


@cache
def fma_peak():
    """float64 multiply-adds a second on all threads. float32 has twice as many."""
    n_steps, sums = 2_000_000, np.zeros(thread_count())
    start = np.linspace(0.1, 0.9, _CHAINS + len(sums))
    _multiply_add(start, 1, sums)
    seconds, _ = best_time(lambda: _multiply_add(start, n_steps, sums), 0.3)
    return n_steps * _CHAINS * len(sums) / seconds
