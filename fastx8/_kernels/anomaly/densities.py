"""Densities of independent Gaussians, by the row or cell by cell."""

import numpy as np

from fastx8._kernels.anomaly.blocks import (
    GROUP,
    Layout,
    in_parts,
    load_block,
    new_block,
    put,
    task_rows,
)
from fastx8._kernels.anomaly.elementary import exp
from fastx8._kernels.anomaly.parameters import INVERSE_SD, LOG_PEAK, MEAN, USUAL, fill_terms
from fastx8._kernels.anomaly.scoring import score_task, z_scores
from fastx8._kernels.runtime import helper, inline, kernel, prange
from fastx8._kernels.runtime.vectors import at, fma, load, store


@helper
def _cell_task(
    flat: np.ndarray,
    layout: Layout,
    terms: np.ndarray,
    as_logs: bool,
    out: np.ndarray,
    offset: int,
    task: int,
    n_tasks: int,
) -> None:
    block = new_block(layout, 96, 0)
    size = block.shape[1]
    first, end = task_rows(layout, task, n_tasks)
    for start in range(first, end, size):
        count = min(size, end - start)
        load_block(flat, layout, start, count, block, True)
        for feature in range(layout[1]):
            target = feature * out.shape[1] + offset + start
            for row in range(0, count, GROUP):
                z = z_scores(block, terms, feature, row)
                values = fma(z * -0.5, z, terms[LOG_PEAK, feature])
                values = values if as_logs else exp(values)
                if row + GROUP <= count:
                    store(out, target + row, values)
                else:
                    store(block, feature * size + row, values)
                    for last in range(row, count):
                        put(out, target + last, at(block, feature * size + last))


@inline
def _exponentiate(values: np.ndarray, first: int, end: int) -> None:
    whole = end - max(end - first, 0) % GROUP
    for row in range(first, whole, GROUP):
        store(values, row, exp(load(values, row, GROUP)))
    for row in range(whole, end):
        store(values, row, exp(load(values, row, 1)))


@kernel(in_parts)
def densities(
    flat: np.ndarray,
    layout: Layout,
    mean: np.ndarray,
    variance: np.ndarray,
    as_logs: bool,
    out: np.ndarray,
    offset: int,
    n_tasks: int,
) -> bool:
    """Write to `out[offset + row]` or `out[feature, offset + row]`, if the Gaussians are valid."""
    terms, peaks = np.empty((1, 4, len(mean))), np.empty(1)
    peaks[0] = 0.0
    for feature in range(len(mean)):
        terms[0, MEAN, feature], terms[0, USUAL, feature] = mean[feature], 1.0
        terms[0, INVERSE_SD, feature] = variance[feature]
    valid = fill_terms(terms, peaks)
    for task in prange(n_tasks * valid):
        if out.ndim == 1:
            score_task(flat, layout, terms, peaks, None, None, out[offset:], task, n_tasks)
            if not as_logs:
                first, end = task_rows(layout, task, n_tasks)
                _exponentiate(out, offset + first, offset + end)
        else:
            _cell_task(flat, layout, terms[0], as_logs, out, offset, task, n_tasks)
    return valid
