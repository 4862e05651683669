"""Log densities and responsibilities under a Gaussian mixture: scoring, and EM's E-step.

A row with gaps scores the log density that it is expected to have, given the values that it has.
That is on the scale of complete rows, which a marginal density is not.
"""

from typing import Any, NamedTuple

import numpy as np

from fastx8._kernels.anomaly.blocks import (
    GROUP,
    LONG_WORK_FEATURES,
    NO_RUNS,
    Layout,
    Runs,
    centre,
    fetch_run,
    in_parts,
    load_block,
    new_block,
    next_runs,
    put,
    task_rows,
)
from fastx8._kernels.anomaly.elementary import exp, log
from fastx8._kernels.anomaly.gaps import Gaps, fill_gaps, new_gaps
from fastx8._kernels.anomaly.parameters import (
    INVERSE_SD,
    LOG_PEAK,
    MEAN,
    STRIP,
    USUAL,
    strip_product,
)
from fastx8._kernels.runtime import helper, inline, kernel, prange
from fastx8._kernels.runtime.vectors import at, fma, load, splat, store, where

# Rows of `Scratch.results`.
SCORE, LIKELIHOOD, PRESENT = range(3)
_NEGLIGIBLE_LOG = -40.0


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
    centred: np.ndarray,
    count: int,
    whitener: np.ndarray,
    logs: np.ndarray,
    flat: np.ndarray,
    runs: Runs,
) -> None:
    n_tiles = 0
    for strip in range(len(whitener) - 1, -1, -1):
        depth = min((strip + 1) * STRIP, whitener.shape[1])
        for row in range(0, count, GROUP):
            fetch_run(flat, runs, n_tiles)
            n_tiles += 1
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
    gap_tables: np.ndarray | None,
    gaps: Gaps,
    flat: np.ndarray,
    runs: Runs,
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
            if gap_tables is not None:
                for row in range(count * gappy):
                    if 0 < scratch.results[PRESENT, row] < own.shape[1]:
                        fill_gaps(scratch.centred, row, gap_tables, component, gaps)
                        logs[row] -= gaps.terms[0]
                        offsets[row] = gaps.terms[0] - gaps.terms[1] / 2
            _subtract_distances(scratch.centred, count, strips[component], logs, flat, runs)
            runs = NO_RUNS
    _mix(scratch, count, gappy)


@helper
def score_task(
    flat: np.ndarray,
    layout: Layout,
    terms: np.ndarray,
    peaks: np.ndarray,
    strips: np.ndarray | None,
    gap_tables: np.ndarray | None,
    out: np.ndarray,
    task: int,
    n_tasks: int,
) -> int:
    n_features, full = layout[1], strips is not None
    # Enough rows to reuse a whitener, and within the L2 cache; or long runs of each column.
    rows = (48 if n_features <= 640 else 24) if full else 96 if layout[2] == 1 else GROUP
    block = new_block(layout, rows, 0)
    scratch = new_scratch(block, len(peaks), n_features * full)
    gaps = new_gaps(0 if gap_tables is None else n_features)
    scores = scratch.results[SCORE]
    long_work = full and n_features >= LONG_WORK_FEATURES
    first, end = task_rows(layout, task, n_tasks)
    for start in range(first, end, block.shape[1]):
        count = min(block.shape[1], end - start)
        gappy = load_block(flat, layout, start, count, block, not long_work)
        runs = next_runs(layout, start + count, count) if long_work else NO_RUNS
        if gappy:
            if full and gap_tables is None:
                return 1
            count_present(block, n_features, count, scratch.results[PRESENT])
        score_block(scratch, count, gappy, terms, peaks, strips, gap_tables, gaps, flat, runs)
        for row in range(0, count - count % GROUP, GROUP):
            store(out, start + row, load(scores, row, GROUP))
        for row in range(count - count % GROUP, count):
            put(out, start + row, at(scores, row))
    return 0


@kernel(in_parts)
def score_rows(
    flat: np.ndarray,
    layout: Layout,
    terms: np.ndarray,
    peaks: np.ndarray,
    strips: np.ndarray | None,
    gap_tables: np.ndarray | None,
    out: np.ndarray,
    n_tasks: int,
) -> None:
    """Write scores to `out`, or a NaN to `out[0]` if that needs gap tables and there are none."""
    stuck = 0
    for task in prange(n_tasks):
        stuck += score_task(flat, layout, terms, peaks, strips, gap_tables, out, task, n_tasks)
    if stuck:
        out[0] = np.nan
