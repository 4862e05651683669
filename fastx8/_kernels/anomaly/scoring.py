"""Log densities and responsibilities under a Gaussian mixture: scoring, and EM's E-step.

A row with gaps scores the log density that it is expected to have, given the values that it has.
That is on the scale of complete rows, which a marginal density is not.
"""

from typing import Any, NamedTuple

import numpy as np

from fastx8._kernels.anomaly.blocks import (
    BLOCK_CELLS,
    GROUP,
    centre,
    count_tasks,
    in_parts,
    load_block,
    new_block,
    store_rows,
    task_rows,
)
from fastx8._kernels.anomaly.chunks import Chunk, as_chunk, split_rows, split_rows_with_gaps
from fastx8._kernels.anomaly.columns import NO_STEPS, ColumnSteps, apply_steps
from fastx8._kernels.anomaly.elementary import exp, log
from fastx8._kernels.anomaly.gaps import Gaps, fill_gaps, new_gaps
from fastx8._kernels.anomaly.parameters import (
    INVERSE_SD,
    LOG_PEAK,
    MEAN,
    NO_GAP_TABLES,
    STRIP,
    USUAL,
    PackedMixture,
    strip_product,
)
from fastx8._kernels.runtime import helper, inline, kernel, prange
from fastx8._kernels.runtime.vectors import at, fma, load, splat, store, where

# Rows of `Scratch.results`.
SCORE, LIKELIHOOD, PRESENT = range(3)
_NEGLIGIBLE_LOG = -40.0


def score(
    X: np.ndarray,
    mixture: PackedMixture,
    steps: ColumnSteps = NO_STEPS,
    *,
    as_logs: bool = True,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The log density of each row of `X` after `steps`, or without `as_logs` the density."""

    def run(rows: np.ndarray, gap_tables: np.ndarray, scores: np.ndarray) -> bool:
        arrays = mixture.terms, mixture.peaks, mixture.strips, gap_tables
        finished = np.empty(count_tasks(len(rows), mixture.row_cost + 4 * len(steps[0])), bool)
        _score_rows(as_chunk(rows), steps, *arrays, as_logs, scores, finished, len(finished))
        return all(finished.tolist())

    out = np.empty(len(X)) if out is None else out
    for part in split_rows(X, mixture.row_cost):
        # Under a full covariance, gaps need tables that are dear to make, and far shorter calls.
        if not run(X[part], NO_GAP_TABLES, out[part]):
            for piece in split_rows_with_gaps(X[part], mixture.n_components):
                run(X[part][piece], mixture.gap_tables, out[part][piece])
    return out


class Scratch(NamedTuple):
    block: np.ndarray
    centred: np.ndarray
    shares: np.ndarray  # [component, row]: joint log densities, then responsibilities
    offsets: np.ndarray  # [component, row]: a gappy row's score less its marginal log density
    results: np.ndarray


@helper
def new_scratch(block: np.ndarray, n_components: int, n_centred: int) -> Scratch:
    size = block.shape[1]
    shares, offsets = np.empty((n_components, size)), np.empty((n_components, size))
    return Scratch(block, np.empty((n_centred, size)), shares, offsets, np.empty((3, size)))


@inline
def count_present(block: np.ndarray, n_features: int, count: int, present: np.ndarray) -> None:
    for row in range(0, count, GROUP):
        seen = splat(0.0, GROUP)
        for feature in range(n_features):
            values = load(block, feature * block.shape[1] + row, GROUP)
            seen = where(values == values, seen + 1.0, seen)
        store(present, row, seen)


@inline
def z_scores(block: np.ndarray, terms: np.ndarray, feature: int, row: int) -> Any:
    values = load(block, feature * block.shape[1] + row, GROUP)
    return (values - at(terms[MEAN], feature)) * at(terms[INVERSE_SD], feature)


@inline
def _diagonal_logs(
    block: np.ndarray, count: int, terms: np.ndarray, peak: float, logs: np.ndarray
) -> None:
    for row in range(0, count, GROUP):
        distance = splat(0.0, GROUP)
        for feature in range(terms.shape[1]):
            z = z_scores(block, terms, feature, row)
            distance = fma(z, z, distance)
        store(logs, row, fma(distance, -0.5, peak))


@inline
def _gappy_diagonal_logs(
    block: np.ndarray,
    count: int,
    terms: np.ndarray,
    peak: float,
    logs: np.ndarray,
    offsets: np.ndarray,
) -> None:
    for row in range(0, count, GROUP):
        distance = lost_peak = usual = splat(0.0, GROUP)
        for feature in range(terms.shape[1]):
            z = z_scores(block, terms, feature, row)
            distance = where(z == z, fma(z, z, distance), distance)
            lost_peak += where(z == z, splat(0.0, GROUP), at(terms[LOG_PEAK], feature))
            usual += where(z == z, splat(0.0, GROUP), at(terms[USUAL], feature))
        store(logs, row, fma(distance, -0.5, peak - lost_peak))
        store(offsets, row, fma(usual, -0.5, lost_peak))


@inline
def _subtract_distances(
    centred: np.ndarray, count: int, whitener: np.ndarray, logs: np.ndarray
) -> None:
    for strip in range(len(whitener) - 1, -1, -1):
        depth = min((strip + 1) * STRIP, whitener.shape[1])
        for row in range(0, count, GROUP):
            a, b, c, d = strip_product(whitener[strip], depth, centred, row)
            squares = fma(a, a, b * b) + fma(c, c, d * d)
            store(logs, row, fma(squares, -0.5, load(logs, row, GROUP)))


@inline
def _mix(scratch: Scratch, count: int, gappy: bool) -> None:
    """Sum over the components, and turn their log densities into responsibilities."""
    shares, size = scratch.shares, scratch.shares.shape[1]
    for row in range(0, count, GROUP):
        likelihood = load(shares, row, GROUP)
        if len(shares) == 1:
            store(shares, row, splat(1.0, GROUP))
        else:
            for place in range(row + size, shares.size, size):
                other = load(shares, place, GROUP)
                likelihood = where(other > likelihood, other, likelihood)
            summed = splat(0.0, GROUP)
            for place in range(row, shares.size, size):
                below = load(shares, place, GROUP) - likelihood
                share = exp(where(below < _NEGLIGIBLE_LOG, _NEGLIGIBLE_LOG, below))
                store(shares, place, share)
                summed += share
            inverse = 1.0 / summed
            for place in range(row, shares.size, size):
                store(shares, place, load(shares, place, GROUP) * inverse)
            likelihood += log(summed)
        score = likelihood
        if gappy:
            for place in range(row, shares.size, size):
                score = fma(load(shares, place, GROUP), load(scratch.offsets, place, GROUP), score)
            score = where(load(scratch.results[PRESENT], row, GROUP) > 0.0, score, -np.inf)
        store(scratch.results[LIKELIHOOD], row, likelihood)
        # An infinity in the row may have become NaN, which no threshold would flag.
        store(scratch.results[SCORE], row, where(score == score, score, -np.inf))


@inline
def score_block(
    scratch: Scratch,
    count: int,
    gappy: bool,
    terms: np.ndarray,
    peaks: np.ndarray,
    strips: np.ndarray | None,
    gap_tables: np.ndarray,
    gaps: Gaps,
) -> None:
    """Fill the shares and results of a loaded block. If it is gappy, PRESENT must be filled."""
    for component in range(len(peaks)):
        own, peak = terms[component], peaks[component]
        logs, offsets = scratch.shares[component], scratch.offsets[component]
        if strips is None:
            if gappy:
                _gappy_diagonal_logs(scratch.block, count, own, peak, logs, offsets)
            else:
                _diagonal_logs(scratch.block, count, own, peak, logs)
        if strips is not None:
            centre(scratch.block, own[MEAN], count, scratch.centred)
            for row in range(0, count, GROUP):
                store(logs, row, splat(peak, GROUP))
                store(offsets, row, splat(0.0, GROUP))
            if gappy:
                for row in range(count):
                    if 0 < scratch.results[PRESENT, row] < own.shape[1]:
                        fill_gaps(scratch.centred, row, gap_tables, component, gaps)
                        logs[row] -= gaps.terms[0]
                        offsets[row] = gaps.terms[0] - gaps.terms[1] / 2
            _subtract_distances(scratch.centred, count, strips[component], logs)
    _mix(scratch, count, gappy)


@helper
def _score_task(
    chunk: Chunk,
    steps: ColumnSteps,
    terms: np.ndarray,
    peaks: np.ndarray,
    strips: np.ndarray | None,
    gap_tables: np.ndarray,
    as_logs: bool,
    out: np.ndarray,
    task: int,
    n_tasks: int,
) -> bool:
    """Score one task's rows. Returns False, unfinished, if it needs gap tables and has none."""
    strides = chunk[2:]
    n_features, full = strides[1], strips is not None
    # Enough rows to reuse a whitener, and within the L2 cache; or long runs of each column.
    rows = (48 if n_features <= 640 else 24) if full else 96 if strides[2] == 1 else GROUP
    # With next to no arithmetic, a small block keeps memory busy the whole time.
    is_light = not full and len(peaks) == 1 and len(steps[0]) == 0
    block = new_block(strides, BLOCK_CELLS // 4 if is_light else BLOCK_CELLS, rows, 1)
    scratch = new_scratch(block, len(peaks), n_features if full else 0)
    gaps, scores = new_gaps(gap_tables.shape[2]), scratch.results[SCORE]
    first, end = task_rows(strides, task, n_tasks)
    for start in range(first, end, block.shape[1]):
        count = min(block.shape[1], end - start)
        gappy = load_block(chunk, start, count, block)
        gappy |= apply_steps(block, count, steps)
        if gappy:
            if full and len(gap_tables) == 0:
                return False
            count_present(block, n_features, count, scratch.results[PRESENT])
        score_block(scratch, count, gappy, terms, peaks, strips, gap_tables, gaps)
        if not as_logs:
            for row in range(0, count, GROUP):
                store(scores, row, exp(load(scores, row, GROUP)))
        store_rows(scores, count, out, start)
    return True


@kernel(in_parts)
def _score_rows(
    chunk: Chunk,
    steps: ColumnSteps,
    terms: np.ndarray,
    peaks: np.ndarray,
    strips: np.ndarray | None,
    gap_tables: np.ndarray,
    as_logs: bool,
    out: np.ndarray,
    finished: np.ndarray,
    n_tasks: int,
) -> None:
    for task in prange(n_tasks):
        finished[task] = _score_task(
            chunk, steps, terms, peaks, strips, gap_tables, as_logs, out, task, n_tasks
        )
