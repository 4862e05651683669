"""Which features make a row unlikely: each is compared with its distribution given the others."""

import math
from typing import Any

import numpy as np

from fastx8._kernels.anomaly.blocks import (
    BLOCK_CELLS,
    GROUP,
    centre,
    count_tasks,
    in_parts,
    load_block,
    new_block,
    put,
    round_up,
    task_rows,
)
from fastx8._kernels.anomaly.chunks import Chunk, as_chunk, split_rows, split_rows_with_gaps
from fastx8._kernels.anomaly.columns import ColumnSteps, apply_steps
from fastx8._kernels.anomaly.elementary import LOG_ROOT_2PI, exp, log
from fastx8._kernels.anomaly.gaps import Gaps, fill_gaps, new_gaps
from fastx8._kernels.anomaly.parameters import (
    INVERSE_SD,
    LOG_PEAK,
    MEAN,
    NO_GAP_TABLES,
    PRECISION,
    STRIP,
    PackedMixture,
)
from fastx8._kernels.runtime import helper, inline, kernel, prange
from fastx8._kernels.runtime.tiles import add_outer, repeat
from fastx8._kernels.runtime.vectors import (
    LANES64,
    at,
    bits,
    fma,
    load,
    prefetch,
    splat,
    store,
    where,
)

# A block has enough rows to pay for reading the precision, and a panel of it stays in the L2 cache.
_PRODUCT_ROWS, _PANEL = 96, 256
# Each pick scans all features, so for more than this a sort is quicker.
_MAX_PICKS = 32


def blame(
    X: np.ndarray, mixture: PackedMixture, steps: ColumnSteps, n_top: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's `n_top` worst features after `steps`, their expected values, and their deviations.

    All have the shape (rows, n_top). Infinite values come first, and missing ones last.
    """
    pick, cost = n_top <= _MAX_PICKS, 4 * mixture.row_cost + min(n_top, _MAX_PICKS) * X.shape[1]
    strips = mixture.precision_strips if mixture.full else None
    gap_tables = mixture.gap_tables if mixture.full else NO_GAP_TABLES
    model = steps, mixture.terms, mixture.peaks, strips, gap_tables
    out = np.empty((3, len(X), n_top))
    for part in split_rows(X, 8 * cost, min_rows=96):
        rows, found = X[part], out[:, part]
        pieces = (
            split_rows_with_gaps(rows, 4 * len(mixture.peaks)) if mixture.full else [slice(None)]
        )
        for piece in pieces:
            chunk, n_tasks = as_chunk(rows[piece]), count_tasks(len(rows[piece]), cost)
            if pick:
                _blame_rows(chunk, *model, True, *found[:, piece], n_tasks)
            else:
                every = np.empty((3, *rows[piece].shape))
                _blame_rows(chunk, *model, False, *every, n_tasks)
                order = np.argsort(-abs(every[2]), axis=1, kind="stable")[None, :, :n_top]
                found[:, piece] = np.take_along_axis(every, order, axis=2)
    return out[0].astype(np.int64), out[1], out[2]


@inline
def _multiply(strips: np.ndarray, centred: np.ndarray, count: int, out: np.ndarray) -> None:
    n_features, size = strips.shape[1], centred.shape[1]
    # The groups take turns to prefetch the next strip, at a pace that memory can keep.
    pace = 64 * STRIP * GROUP // round_up(count, GROUP) + 1
    for first in range(0, n_features, _PANEL):
        for strip in range(len(strips)):
            ahead = 64 * ((strip + 1) * n_features + first) * STRIP
            for row in range(0, count, GROUP):
                tile = repeat(splat(0.0, GROUP), STRIP)
                for feature in range(first, min(first + _PANEL, n_features)):
                    prefetch(strips, ahead >> 6)
                    ahead += pace
                    values = load(centred, feature * size + row, GROUP)
                    tile = add_outer(tile, strips[strip], feature * STRIP, 1, values)
                for side in range(STRIP):
                    place = (strip * STRIP + side) * size + row
                    store(out, place, tile[side] + load(out, place, GROUP) if first else tile[side])


@inline
def _discount_gaps(gaps: Gaps, precision: np.ndarray, row: int, precisions: np.ndarray) -> None:
    """Lower a row's conditional precisions by what its missing features would have told."""
    n_gaps, (n_features, width) = gaps.pattern[1], precision.shape
    for first in range(0, width, LANES64):
        lost = splat(0.0, LANES64)
        for a in range(n_gaps):
            sums = splat(0.0, LANES64)
            for b in range(n_gaps):
                spread = at(gaps.covariance, a * round_up(n_gaps, LANES64) + b)
                sums = fma(load(precision, gaps.features[b] * width + first, LANES64), spread, sums)
            lost = fma(sums, load(precision, gaps.features[a] * width + first, LANES64), lost)
        store(gaps.row, first, lost)
    for feature in range(n_features):
        precisions[feature, row] -= gaps.row[feature]


@inline
def _condition(
    block: np.ndarray,
    count: int,
    terms: np.ndarray,
    strips: np.ndarray | None,
    gap_tables: np.ndarray,
    component: int,
    gaps: Gaps,
    centred: np.ndarray,
    slopes: np.ndarray,
    precisions: np.ndarray,
    joint: np.ndarray,
) -> None:
    """For one component: precision @ centred, each cell's conditional precision, log densities."""
    n_features, size = terms.shape[1], block.shape[1]
    centre(block, terms[MEAN], count, centred)
    for feature in range(n_features):
        own = terms[INVERSE_SD, feature] ** 2
        if strips is not None:
            own = strips[component, feature // STRIP, feature, feature % STRIP]
        for row in range(0, count, GROUP):
            place = feature * size + row
            store(precisions, place, splat(own, GROUP))
            if strips is None:
                values = load(centred, place, GROUP)
                gap = values - values != 0.0
                store(centred, place, where(gap, 0.0, values))
                store(slopes, place, where(gap, 0.0, values * own))
                lost = where(gap, splat(terms[LOG_PEAK, feature], GROUP), 0.0)
                store(joint, row, load(joint, row, GROUP) - lost)
    if strips is not None:
        for row in range(0, count, GROUP):
            sums = splat(0.0, GROUP)
            for place in range(row, n_features * size, size):
                values = load(centred, place, GROUP)
                store(centred, place, values - values + values)  # an infinity becomes a gap
                sums += values - values
            for side in range(min(GROUP, count - row)):
                if bits(sums != sums) >> side & 1:
                    fill_gaps(centred, row + side, gap_tables, component, gaps)
                    _discount_gaps(gaps, gap_tables[component, PRECISION], row + side, precisions)
                    joint[row + side] -= gaps.terms[0]
        _multiply(strips[component], centred, count, slopes)
    for row in range(0, count, GROUP):
        distance = splat(0.0, GROUP)
        for place in range(row, n_features * size, size):
            distance = fma(load(centred, place, GROUP), load(slopes, place, GROUP), distance)
        store(joint, row, fma(distance, -0.5, load(joint, row, GROUP)))


@inline
def _combine(
    block: np.ndarray,
    feature: int,
    row: int,
    terms: np.ndarray,
    work: np.ndarray,
    joint: np.ndarray,
    rest: np.ndarray,
) -> None:
    """Leave a group's expected values and squared deviations in the first component's work."""
    place, size = feature * block.shape[1] + row, block.shape[1]
    values = load(block, place, GROUP)
    gap = values - values != 0.0
    best = splat(-np.inf, GROUP)
    if len(terms) > 1:
        for component in range(len(terms)):
            # The log density of the other features alone.
            slope = load(work[component, 1], place, GROUP)
            precision = load(work[component, 2], place, GROUP)
            own = where(gap, 0.0, (log(precision) - slope * slope / precision) * 0.5 - LOG_ROOT_2PI)
            others = load(joint, component * size + row, GROUP) - own
            store(rest, component * GROUP, others)
            best = where(others > best, others, best)
    weights = expected = splat(0.0, GROUP)
    blame = splat(np.inf, GROUP)
    for component in range(len(terms)):
        slope = load(work[component, 1], place, GROUP)
        error = where(gap, 0.0, slope / load(work[component, 2], place, GROUP))
        mean = load(work[component, 0], place, GROUP) - error + terms[component, MEAN, feature]
        cost, weight = slope * error, splat(1.0, GROUP)
        if len(terms) > 1:
            below = load(rest, component * GROUP, GROUP) - best
            below = where(below == below, below, 0.0)
            cost, weight = fma(below, -2.0, cost), exp(below)
        weights, expected = weights + weight, fma(weight, mean, expected)
        blame = where(cost < blame, cost, blame)
    store(work[0, 0], place, expected / weights)
    # Missing cells come last, and infinite ones first.
    store(work[0, 1], place, where(values != values, -1.0, where(gap, np.inf, blame)))


@inline
def _worst_features(squares: np.ndarray, n_features: int, row: int) -> Any:
    """For a group of rows, the feature with the greatest squared deviation."""
    worst, culprit = splat(-2.0, GROUP), splat(0.0, GROUP)
    for feature in range(n_features):
        square = load(squares, feature * squares.shape[1] + row, GROUP)
        culprit = where(square > worst, np.float64(feature), culprit)
        worst = where(square > worst, square, worst)
    return culprit


@helper
def _blame_task(
    chunk: Chunk,
    steps: ColumnSteps,
    terms: np.ndarray,
    peaks: np.ndarray,
    strips: np.ndarray | None,
    gap_tables: np.ndarray,
    pick: bool,
    features: np.ndarray,
    expected: np.ndarray,
    deviations: np.ndarray,
    task: int,
    n_tasks: int,
) -> None:
    block = new_block(chunk[2:], BLOCK_CELLS, GROUP if strips is None else _PRODUCT_ROWS, 1)
    n_features, n_top, size = terms.shape[2], features.shape[1], block.shape[1]
    work = np.empty((len(peaks), 3, round_up(n_features, STRIP), size))
    joint, rest = np.empty((len(peaks), size)), np.empty((len(peaks), GROUP))
    gaps, means, squares = new_gaps(gap_tables.shape[2]), work[0, 0], work[0, 1]
    first, end = task_rows(chunk[2:], task, n_tasks)
    for start in range(first, end, size):
        count = min(size, end - start)
        load_block(chunk, start, count, block)
        apply_steps(block, count, steps)
        for component in range(len(peaks)):
            own, logs = work[component], joint[component]
            for row in range(0, count, GROUP):
                store(logs, row, splat(peaks[component], GROUP))
            _condition(
                block, count, terms[component], strips, gap_tables, component, gaps,
                own[0], own[1], own[2], logs,
            )  # fmt: skip
        for feature in range(n_features):
            for row in range(0, count, GROUP):
                _combine(block, feature, row, terms, work, joint, rest)
        for row in range(0, count, GROUP):
            for rank in range(n_top):
                if pick:
                    store(rest, 0, _worst_features(squares, n_features, row))
                for side in range(min(GROUP, count - row)):
                    feature = int(at(rest, side)) if pick else rank
                    cell, place = feature * size + row + side, (start + row + side) * n_top + rank
                    error = at(block, cell) - at(means, cell)
                    put(features, place, np.float64(feature))
                    put(expected, place, at(means, cell))
                    put(deviations, place, math.copysign(math.sqrt(at(squares, cell)), error))
                    put(squares, cell, -2.0)


@kernel(in_parts)
def _blame_rows(
    chunk: Chunk,
    steps: ColumnSteps,
    terms: np.ndarray,
    peaks: np.ndarray,
    strips: np.ndarray | None,
    gap_tables: np.ndarray,
    pick: bool,
    features: np.ndarray,
    expected: np.ndarray,
    deviations: np.ndarray,
    n_tasks: int,
) -> None:
    """Fill three arrays `[row, rank]`, worst first with `pick` and else in the features' order.

    Here `strips` holds the precision.
    """
    for task in prange(n_tasks):
        _blame_task(
            chunk, steps, terms, peaks, strips, gap_tables, pick,
            features, expected, deviations, task, n_tasks,
        )  # fmt: skip
