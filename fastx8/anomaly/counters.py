"""Finding counters: columns that only rise, so that their later levels are never seen before."""

import numpy as np

_TREND_ROWS, _TREND_STEPS = 200, 50
# Noise rises this many times without a fall about once in a million columns.
_MIN_RISES = 10
# A counter restarts now and then. A column that falls more often has a range, and can be scored.
_RESTARTS_PER_HOST, _MAX_RESTART_SHARE = 2, 0.05


def find_counters(X: np.ndarray, times: np.ndarray, hosts: np.ndarray | None) -> np.ndarray:
    """A mask of the columns that only rise with time, on each host by itself."""
    hosts = np.zeros(len(X), int) if hosts is None else hosts
    order = np.lexsort((times, hosts))
    values, times, hosts = X[order], times[order], hosts[order]
    is_step = (hosts[1:] == hosts[:-1]) & (times[1:] > times[:-1])
    rises = np.count_nonzero((values[1:] > values[:-1])[is_step], axis=0)
    falls = np.count_nonzero((values[1:] < values[:-1])[is_step], axis=0)
    restarts = _RESTARTS_PER_HOST * (1 + np.count_nonzero(hosts[1:] != hosts[:-1]))
    return (rises >= _MIN_RISES) & (falls <= np.minimum(restarts, _MAX_RESTART_SHARE * rises))


def rise_in_row_order(X: np.ndarray) -> np.ndarray:
    """A mask of the columns that keep rising from the first row to the last."""
    if len(X) < _TREND_ROWS:
        return np.zeros(X.shape[1], bool)
    values = X[np.arange(_TREND_STEPS + 1) * (len(X) - 1) // _TREND_STEPS]
    return (values[1:] > values[:-1]).mean(axis=0) >= 0.9
