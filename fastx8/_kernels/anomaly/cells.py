"""Densities of independent Gaussians, cell by cell."""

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
from fastx8._kernels.anomaly.parameters import LOG_PEAK
from fastx8._kernels.anomaly.scoring import z_scores
from fastx8._kernels.runtime import helper, kernel, prange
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


@kernel(in_parts)
def cell_densities(
    flat: np.ndarray,
    layout: Layout,
    terms: np.ndarray,
    as_logs: bool,
    out: np.ndarray,
    offset: int,
    n_tasks: int,
) -> None:
    """Write to `out[feature, offset + row]`, given the terms of one diagonal Gaussian."""
    for task in prange(n_tasks):
        _cell_task(flat, layout, terms[0], as_logs, out, offset, task, n_tasks)


@kernel()
def exponentiate(values: np.ndarray) -> None:
    """In place. NumPy's own float64 `exp` is vectorised for AVX-512 alone."""
    whole = len(values) - len(values) % GROUP
    for first in range(0, whole, GROUP):
        store(values, first, exp(load(values, first, GROUP)))
    for last in range(whole, len(values)):
        store(values, last, exp(load(values, last, 1)))
