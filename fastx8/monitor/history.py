"""What a history must show before it is replayed: each host's step, and which metrics count up."""

from dataclasses import dataclass

import numpy as np

from fastx8._kernels.monitor.records import DAY, HOUR, MINUTE
from fastx8._kernels.monitor.replay import LEAST_ROWS
from fastx8.monitor.batch import Batch, by_host

# A history is long enough at a day, or sooner if its rows are this many.
_MANY_ROWS, _LEAST_SECONDS = 1000, 30 * MINUTE
_LEARNING_SECONDS = 2 * DAY
_LONGEST_STEP = 7 * DAY
_SAMPLE_ROWS, _SAMPLE_RUN = 1000, 8


@dataclass(frozen=True)
class Survey:
    """For each host of a history. A host with too few rows takes after the others."""

    steps: np.ndarray  # (hosts,)
    counters: np.ndarray  # (hosts, metrics)
    learning_seconds: float


def survey(batch: Batch) -> Survey:
    n_hosts, X = len(batch.hosts), batch.table.X
    order, bounds = by_host(batch.codes, batch.seconds, n_hosts)
    is_named_total = [name.endswith("_total") for name in batch.table.feature_names or ()]
    steps, spans = np.full(n_hosts, np.nan), np.zeros(n_hosts)
    n_rows, counters = np.zeros(n_hosts, int), np.zeros((n_hosts, X.shape[1]), bool)
    for host in np.flatnonzero(np.diff(bounds) > 1):
        rows = order[bounds[host] : bounds[host + 1]]
        gaps = np.diff(batch.seconds[rows])
        if (gaps := gaps[gaps > 0]).size:
            n_rows[host], steps[host] = gaps.size + 1, np.median(gaps[:_SAMPLE_ROWS])
            spans[host] = np.minimum(gaps, max(DAY, 4 * steps[host])).sum() + steps[host]
            counters[host] = _are_counters(X, rows, np.array(is_named_total or False))
    if len(order) > 2 * max(n_rows.sum(), n_hosts) + LEAST_ROWS:
        raise ValueError(
            "most rows repeat the time of another row of their host; "
            "name the columns that tell hosts apart with by="
        )
    is_enough = (n_rows >= LEAST_ROWS) & (spans >= 0.99 * DAY)
    is_enough |= (n_rows >= _MANY_ROWS) & (spans >= _LEAST_SECONDS)
    if not is_enough.any():
        raise ValueError(
            f"too little history: no host has more than {n_rows.max(initial=0):,} distinct times "
            f"over {spans.max(initial=0) / HOUR:.3g} hours. A monitor needs {LEAST_ROWS} rows over "
            f"a day, or {_MANY_ROWS:,} over half an hour; two weeks also show the cycles"
        )
    if (step := np.median(steps[is_enough])) > _LONGEST_STEP:
        raise ValueError(f"rows come every {step / DAY:.3g} days; a monitor needs one a week")
    is_new = n_rows < LEAST_ROWS
    steps[is_new], counters[is_new] = step, counters[is_enough].mean(axis=0) >= 0.5
    return Survey(
        steps,
        counters,
        min(_LEARNING_SECONDS, float(np.median(spans[is_enough] - steps[is_enough]))),
    )


def _are_counters(X: np.ndarray, rows: np.ndarray, is_named_total: np.ndarray) -> np.ndarray:
    """A counter rises and hardly ever falls, but when it is reset.

    The sample is of short runs of rows from all over the history, since a slow cycle may rise for
    a long time.
    """
    if len(rows) > _SAMPLE_ROWS:
        starts = np.linspace(0, len(rows) - _SAMPLE_RUN, _SAMPLE_ROWS // _SAMPLE_RUN).astype(int)
        rows = rows[(starts[:, None] + np.arange(_SAMPLE_RUN)).ravel()]
    values = X[rows].astype(float)
    # Gaps are bridged by the last value before them.
    filled = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
    values = np.take_along_axis(values, np.maximum.accumulate(filled), axis=0)
    rises, falls = (values[1:] > values[:-1]).sum(axis=0), (values[1:] < values[:-1]).sum(axis=0)
    is_positive = ~(values < 0).any(axis=0)
    is_rising = (rises >= 10) & (20 * falls <= rises)
    return is_positive & (is_rising | (is_named_total & (4 * falls <= rises)))
