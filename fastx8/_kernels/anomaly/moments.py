"""Weighted means and covariances in one pass, fused with the E-step that gives the weights.

Sums are taken about a nearby point, the component's last mean or else a value from the column, so
a large mean costs no precision and a constant column has a variance of exactly zero.
"""

import math
from typing import Any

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
    round_up,
    task_rows,
)
from fastx8._kernels.anomaly.gaps import Gaps, fill_gaps, new_gaps
from fastx8._kernels.anomaly.parameters import MEAN, SLOPES
from fastx8._kernels.anomaly.scoring import (
    LIKELIHOOD,
    PRESENT,
    SCORE,
    Scratch,
    count_present,
    new_scratch,
    score_block,
)
from fastx8._kernels.runtime import helper, inline, kernel, prange
from fastx8._kernels.runtime.tiles import load_tile, repeat
from fastx8._kernels.runtime.vectors import LANES64, at, fma, load, splat, store, total, where

# Products are summed in tiles of 4 × 3 features, which may reach this far past the last one.
PADDING = 6
# Columns of `notes[task]`.
LOG_LIKELIHOOD, SAW_GAPS = range(2)
_BAND = 12
_NEGLIGIBLE_SHARE = 1e-10
# Rounding spoils a variance by at most this much of the squared distance that its mean has moved.
_ROUNDING = 2.0**-44


@kernel()
def first_values(flat: np.ndarray, layout: Layout) -> np.ndarray:
    """Terms of one component, whose mean is each column's first finite value."""
    n_rows, n_features, row_stride, feature_stride = layout
    terms = np.empty((1, 1, n_features))
    for feature in range(n_features):
        terms[0, MEAN, feature] = 0.0
        for row in range(n_rows):
            value = at(flat, row * row_stride + feature * feature_stride)
            if abs(value) < np.inf:
                terms[0, MEAN, feature] = value
                break
    return terms


@inline
def _add_squares(
    block: np.ndarray, count: int, weights: np.ndarray, mean: np.ndarray, sums: np.ndarray
) -> None:
    """Add to sums[:, feature] the weight, first and second power of the values present."""
    for feature in range(len(mean)):
        present = first = second = splat(0.0, LANES64)
        values, middle = block[feature], mean[feature]
        for row in range(0, count, GROUP):
            a = _powers(values, weights, row, middle)
            b = _powers(values, weights, row + LANES64, middle)
            c = _powers(values, weights, row + 2 * LANES64, middle)
            present += a[0] + b[0] + c[0]
            first += a[1] + b[1] + c[1]
            second += fma(a[1], a[2], fma(b[1], b[2], c[1] * c[2]))
        sums[0, feature] += total(present)
        sums[1, feature] += total(first)
        sums[2, feature] += total(second)
    weight = splat(0.0, GROUP)
    for row in range(0, count, GROUP):
        weight += load(weights, row, GROUP)
    sums[0, len(mean)] += total(weight)


@inline
def _add_plain_squares(block: np.ndarray, count: int, mean: np.ndarray, sums: np.ndarray) -> None:
    for feature in range(len(mean)):
        first = second = splat(0.0, GROUP)
        for row in range(0, count, GROUP):
            values = load(block, feature * block.shape[1] + row, GROUP) - at(mean, feature)
            first, second = first + values, fma(values, values, second)
        for power, part in enumerate((np.float64(count), total(first), total(second))):
            place = power * sums.shape[1] + feature
            put(sums, place, at(sums, place) + part)
    sums[0, len(mean)] += count


@inline
def _powers(column: np.ndarray, weights: np.ndarray, row: int, middle: float) -> Any:
    values = load(column, row, LANES64) - middle
    weight = where(values == values, load(weights, row, LANES64), 0.0)
    values = where(values == values, values, 0.0)
    return weight, weight * values, values


@inline
def _multiply_add(left: Any, right: Any, sums: Any) -> Any:
    return (
        fma(left, right[0], sums[0]),
        fma(left, right[1], sums[1]),
        fma(left, right[2], sums[2]),
    )


@inline
def _add_totals(products: np.ndarray, place: int, sums: Any) -> None:
    for side in range(3):
        put(products, place + side, at(products, place + side) + total(sums[side]))


@inline
def _add_products(
    columns: np.ndarray,
    n_columns: int,
    count: int,
    products: np.ndarray,
    flat: np.ndarray,
    runs: Runs,
) -> None:
    """Add the lower triangle of columns @ columns.T, and some cells beside it.

    The last column holds the roots of the weights, so its products are the plain sums.
    """
    size, width = columns.shape[1], products.shape[1]
    zeros, n_tiles = repeat(splat(0.0, LANES64), 3), 0
    # A band of columns stays in cache while all later ones pass by.
    for band in range(0, n_columns, _BAND):
        for i in range(band, n_columns, 4):
            for j in range(band, min(i + 4, n_columns, band + _BAND), 3):
                fetch_run(flat, runs, n_tiles)
                n_tiles += 1
                a = b = c = d = zeros
                for row in range(0, count, LANES64):
                    right = load_tile(columns, j * size + row, size, zeros)
                    a = _multiply_add(load(columns, i * size + row, LANES64), right, a)
                    b = _multiply_add(load(columns, (i + 1) * size + row, LANES64), right, b)
                    c = _multiply_add(load(columns, (i + 2) * size + row, LANES64), right, c)
                    d = _multiply_add(load(columns, (i + 3) * size + row, LANES64), right, d)
                _add_totals(products, i * width + j, a)
                _add_totals(products, (i + 1) * width + j, b)
                _add_totals(products, (i + 2) * width + j, c)
                _add_totals(products, (i + 3) * width + j, d)


@inline
def _add_gap_covariance(gaps: Gaps, weight: float, slopes: np.ndarray, sums: np.ndarray) -> None:
    n_gaps = gaps.known[1]
    for a in range(n_gaps):
        feature = gaps.features[a]
        if slopes[feature, feature] != 0:  # a constant must stay one
            for b in range(a + 1):
                spread = gaps.covariance[a * round_up(n_gaps, LANES64) + b]
                sums[feature, gaps.features[b]] += weight * spread


@inline
def _gather(
    scratch: Scratch,
    count: int,
    gappy: bool,
    mean: np.ndarray,
    component: int,
    gap_tables: np.ndarray | None,
    gaps: Gaps,
    sums: np.ndarray,
) -> int:
    """Centre the rows that count for a component, times their weights' roots. Returns how many."""
    block, centred, size = scratch.block, scratch.centred, scratch.block.shape[1]
    n_features, kept = len(mean), 0
    for row in range(count):
        weight = scratch.shares[component, row]
        if weight > _NEGLIGIBLE_SHARE:
            for feature in range(n_features):
                value = at(block, feature * size + row) - at(mean, feature)
                put(centred, feature * size + kept, value)
            if gap_tables is not None:  # noqa: SIM102 (Numba prunes only a lone test for None)
                if gappy and fill_gaps(centred, kept, gap_tables, component, gaps):
                    _add_gap_covariance(gaps, weight, gap_tables[component, SLOPES], sums)
            centred[n_features, kept] = math.sqrt(weight)
            kept += 1
    for row in range(kept, round_up(kept, LANES64)):
        centred[n_features, row] = 0.0
    for row in range(0, kept, LANES64):
        roots = load(centred, n_features * size + row, LANES64)
        for place in range(row, n_features * size, size):
            store(centred, place, where(roots > 0.0, load(centred, place, LANES64) * roots, 0.0))
    return kept


@inline
def _drop_rows(scratch: Scratch, count: int, cutoff: float) -> float:
    """Take all weight from rows that score `cutoff` or less. Returns the rest's log likelihood."""
    shares, size = scratch.shares, scratch.shares.shape[1]
    for row in range(count, round_up(count, GROUP)):
        scratch.results[SCORE, row] = -np.inf
    likelihood = splat(0.0, LANES64)
    for row in range(0, round_up(count, GROUP), LANES64):
        kept = load(scratch.results[SCORE], row, LANES64) > cutoff
        likelihood += where(kept, load(scratch.results[LIKELIHOOD], row, LANES64), 0.0)
        for place in range(row, shares.size, size):
            store(shares, place, where(kept, load(shares, place, LANES64), 0.0))
    return total(likelihood)


@helper
def _sum_task(
    flat: np.ndarray,
    layout: Layout,
    terms: np.ndarray,
    peaks: np.ndarray | None,
    strips: np.ndarray | None,
    gap_tables: np.ndarray | None,
    cutoff: float,
    squares: np.ndarray | None,
    products: np.ndarray | None,
    notes: np.ndarray,
    task: int,
) -> None:
    n_features, full = layout[1], products is not None
    block = new_block(layout, 216 if full else 96, PADDING)
    scratch = new_scratch(block, len(terms), (n_features + PADDING) * full)
    gaps = new_gaps(0 if gap_tables is None else n_features)
    centred, results = scratch.centred, scratch.results
    for place in range(n_features * block.shape[1], centred.size):
        put(block, place, 0.0)
        put(centred, place, 0.0)
    long_work = full and n_features >= LONG_WORK_FEATURES
    first, end = task_rows(layout, task, len(notes))
    for start in range(first, end, block.shape[1]):
        count = min(block.shape[1], end - start)
        gappy = load_block(flat, layout, start, count, block, not long_work)
        runs = next_runs(layout, start + count, count) if long_work else NO_RUNS
        if peaks is None and not gappy:  # every row weighs 1
            for feature in range(n_features if count % GROUP else 0):
                middle = terms[0, MEAN, feature]
                for row in range(count, round_up(count, GROUP)):
                    put(block, feature * block.shape[1] + row, middle)
            if squares is not None:
                _add_plain_squares(block, count, terms[0, MEAN], squares[task, 0])
            if products is not None:
                centre(block, terms[0, MEAN], count, block)
                for row in range(round_up(count, GROUP)):
                    put(block[n_features], row, np.float64(row < count))
                _add_products(block, n_features + 1, count, products[task, 0], flat, runs)
            continue
        if gappy:
            notes[task, SAW_GAPS] = 1
            if full and gap_tables is None:
                return
            count_present(block, n_features, count, results[PRESENT])
        if peaks is None:
            for row in range(0, count, GROUP):
                present = load(results[PRESENT], row, GROUP) if gappy else splat(1.0, GROUP)
                store(results[SCORE], row, where(present > 0.0, splat(0.0, GROUP), -np.inf))
                store(results[LIKELIHOOD], row, splat(0.0, GROUP))
                store(scratch.shares, row, splat(1.0, GROUP))
        if peaks is not None:
            score_block(scratch, count, gappy, terms, peaks, strips, gap_tables, gaps, flat, runs)
        notes[task, LOG_LIKELIHOOD] += _drop_rows(scratch, count, cutoff)

        for component in range(len(terms)):
            mean = terms[component, MEAN]
            if squares is not None:
                _add_squares(
                    block, count, scratch.shares[component], mean, squares[task, component]
                )
            if products is not None:
                sums = products[task, component]
                kept = _gather(scratch, count, gappy, mean, component, gap_tables, gaps, sums)
                _add_products(centred, (n_features + 1) * (kept > 0), kept, sums, flat, NO_RUNS)


@kernel(in_parts)
def sum_rows(
    flat: np.ndarray,
    layout: Layout,
    terms: np.ndarray,
    peaks: np.ndarray | None,
    strips: np.ndarray | None,
    gap_tables: np.ndarray | None,
    cutoff: float,
    squares: np.ndarray | None,
    products: np.ndarray | None,
    notes: np.ndarray,
    n_tasks: int,
) -> None:
    """Add each task's rows to its own part of `squares` (diagonal) or `products` (full).

    They have shapes (tasks, components, 3, features + 1) and (tasks, components, side, side), where
    the side is features + PADDING. Without `peaks` every row weighs 1 and no E-step runs. Products
    are left unfinished if they need gap tables and have none.
    """
    for task in prange(n_tasks):
        _sum_task(
            flat, layout, terms, peaks, strips, gap_tables, cutoff, squares, products, notes, task
        )


@kernel()
def finish(
    sums: np.ndarray, terms: np.ndarray, full: bool, notes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float, bool, bool]:
    """Combine the tasks, in order.

    Returns weights, counts, means, flat covariances, the log likelihood, whether there were gaps,
    and whether every variance is finite.
    """
    n_components, _, n_features = terms.shape
    combined, likelihood, gappy, finite = sums[0], 0.0, False, True
    for task in range(len(sums)):
        likelihood += notes[task, LOG_LIKELIHOOD]
        gappy |= notes[task, SAW_GAPS] > 0
        for place in range(combined.size * (task > 0)):
            put(combined, place, at(combined, place) + at(sums[task], place))
    weights = np.empty(n_components)
    counts, means = np.empty((n_components, n_features)), np.empty((n_components, n_features))
    covariances = np.empty((n_components, n_features * n_features if full else n_features))
    for component in range(n_components):
        own, covariance = combined[component], covariances[component]
        weights[component] = own[n_features if full else 0, n_features]
        moves = own[n_features if full else 1]
        centres, own_counts, own_means = terms[component, MEAN], counts[component], means[component]
        step = n_features + 1 if full else 1
        for i in range(n_features):
            count = weights[component] if full else at(own, i)
            inverse = 1 / count if count > 0 else 0.0
            move = at(moves, i) * inverse
            mean, error = at(centres, i) + move, _ROUNDING * move * move
            variance = at(own, (i if full else 2) * own.shape[1] + i) * inverse - move * move
            finite &= abs(variance) < np.inf
            # A column turns constant when trimming takes the few rows in which it moved.
            if variance < 16 * error:
                variance, mean = 0.0, 0.0 if abs(mean) < 16 * _ROUNDING * abs(move) else mean
            elif full:
                variance += error  # which keeps the matrix positive definite
            put(moves, i, move)
            put(own_counts, i, count)
            put(own_means, i, mean)
            put(covariance, i * step, variance)
        inverse = 1 / weights[component] if weights[component] > 0 else 0.0
        for i in range(n_features * full):
            for j in range(i):
                varies = covariance[i * step] != 0 and covariance[j * step] != 0
                value = own[i, j] * inverse - moves[i] * moves[j] if varies else 0.0
                covariance[i * n_features + j] = covariance[j * n_features + i] = value
    return weights, counts, means, covariances, likelihood, gappy, finite
