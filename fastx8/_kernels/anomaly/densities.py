"""Densities of independent Gaussians, cell by cell."""

import numpy as np

from fastx8._kernels.anomaly.blocks import (
    BLOCK_CELLS,
    GROUP,
    count_tasks,
    in_parts,
    load_block,
    new_block,
    store_rows,
    task_rows,
)
from fastx8._kernels.anomaly.chunks import Chunk, as_chunk, split_rows
from fastx8._kernels.anomaly.elementary import exp
from fastx8._kernels.anomaly.parameters import LOG_PEAK, PackedMixture
from fastx8._kernels.anomaly.scoring import z_scores
from fastx8._kernels.runtime import helper, kernel, prange
from fastx8._kernels.runtime.vectors import fma, store


def score_cells(X: np.ndarray, gaussian: PackedMixture, *, as_logs: bool) -> np.ndarray:
    """The log density of each cell of `X` under one diagonal Gaussian, or its density."""
    out = np.empty(X.shape[::-1])
    for part in split_rows(X, gaussian.row_cost):
        n_tasks = count_tasks(len(X[part]), gaussian.row_cost)
        _score_cells(as_chunk(X[part]), gaussian.terms[0], as_logs, out, part.start, n_tasks)
    return out.T


@helper
def _cell_task(
    chunk: Chunk,
    terms: np.ndarray,
    as_logs: bool,
    out: np.ndarray,
    offset: int,
    task: int,
    n_tasks: int,
) -> None:
    block = new_block(chunk[2:], BLOCK_CELLS, 96, 0)
    first, end = task_rows(chunk[2:], task, n_tasks)
    for start in range(first, end, block.shape[1]):
        count = min(block.shape[1], end - start)
        load_block(chunk, start, count, block)
        for feature in range(len(out)):
            for row in range(0, count, GROUP):
                z = z_scores(block, terms, feature, row)
                logs = fma(z * -0.5, z, terms[LOG_PEAK, feature])
                store(block[feature], row, logs if as_logs else exp(logs))
            store_rows(block[feature], count, out[feature], offset + start)


@kernel(in_parts)
def _score_cells(
    chunk: Chunk, terms: np.ndarray, as_logs: bool, out: np.ndarray, offset: int, n_tasks: int
) -> None:
    for task in prange(n_tasks):
        _cell_task(chunk, terms, as_logs, out, offset, task, n_tasks)
