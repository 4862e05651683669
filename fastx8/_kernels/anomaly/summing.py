"""Weighted sums of powers in one pass, fused with the E-step that gives the weights.

Sums are taken about a nearby point, the component's last mean or else a value from the column, so
a large mean costs no precision and a constant column has a variance of exactly zero.
"""

import math
from typing import Any

import numpy as np

from fastx8._kernels.anomaly.blocks import (
    BLOCK_CELLS,
    GROUP,
    centre,
    in_parts,
    load_block,
    new_block,
    put,
    round_up,
    task_rows,
)
from fastx8._kernels.anomaly.chunks import Chunk
from fastx8._kernels.anomaly.columns import ColumnSteps, apply_steps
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
_BAND = 12
_NEGLIGIBLE_SHARE = 1e-10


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
def _add_products(columns: np.ndarray, n_columns: int, count: int, products: np.ndarray) -> None:
    """Add the lower triangle of columns @ columns.T, and some cells beside it.

    The last column holds the roots of the weights, so its products are the plain sums.
    """
    size, width = columns.shape[1], products.shape[1]
    zeros = repeat(splat(0.0, LANES64), 3)
    # A band of columns stays in cache while all later ones pass by.
    for band in range(0, n_columns, _BAND):
        for i in range(band, n_columns, 4):
            for j in range(band, min(i + 4, n_columns, band + _BAND), 3):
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
    n_gaps = gaps.pattern[1]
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
    gap_tables: np.ndarray,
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
    chunk: Chunk,
    steps: ColumnSteps,
    terms: np.ndarray,
    peaks: np.ndarray | None,
    strips: np.ndarray | None,
    gap_tables: np.ndarray,
    cutoff: float,
    squares: np.ndarray | None,
    products: np.ndarray | None,
    log_likelihoods: np.ndarray,
    task: int,
) -> bool:
    strides = chunk[2:]
    n_features, full = strides[1], products is not None
    block = new_block(strides, BLOCK_CELLS, 216 if full else 96, PADDING)
    scratch = new_scratch(block, len(terms), n_features + PADDING if full else 0)
    gaps, centred, results = new_gaps(gap_tables.shape[2]), scratch.centred, scratch.results
    for place in range(n_features * block.shape[1], centred.size):
        put(block, place, 0.0)
        put(centred, place, 0.0)
    first, end = task_rows(strides, task, len(log_likelihoods))
    for start in range(first, end, block.shape[1]):
        count = min(block.shape[1], end - start)
        gappy = load_block(chunk, start, count, block)
        gappy |= apply_steps(block, count, steps)
        if gappy:
            if full and len(gap_tables) == 0:
                return False
            count_present(block, n_features, count, results[PRESENT])
        if peaks is None:
            # Rows past the last are put at the centre, where they add nothing.
            for row in range(count, round_up(count, GROUP)):
                results[PRESENT, row] = 0.0
                for feature in range(n_features):
                    put(block, feature * block.shape[1] + row, terms[0, MEAN, feature])
            if products is not None:
                centre(block, terms[0, MEAN], count, block)
                for row in range(round_up(count, GROUP)):
                    put(block[n_features], row, 1.0 if row < count else 0.0)
                _add_products(block, n_features + 1, count, products[task, 0])
            if squares is not None:
                if gappy:
                    for row in range(0, count, GROUP):
                        present = load(results[PRESENT], row, GROUP)
                        store(scratch.shares, row, where(present > 1.0, 1.0, present))
                    _add_squares(block, count, scratch.shares[0], terms[0, MEAN], squares[task, 0])
                else:
                    _add_plain_squares(block, count, terms[0, MEAN], squares[task, 0])
        if peaks is not None:  # Numba compiles only one of the two branches that test for None
            score_block(scratch, count, gappy, terms, peaks, strips, gap_tables, gaps)
            log_likelihoods[task] += _drop_rows(scratch, count, cutoff)
            for component in range(len(terms)):
                mean, weights = terms[component, MEAN], scratch.shares[component]
                if squares is not None:
                    _add_squares(block, count, weights, mean, squares[task, component])
                if products is not None:
                    sums = products[task, component]
                    kept = _gather(scratch, count, gappy, mean, component, gap_tables, gaps, sums)
                    if kept:
                        _add_products(centred, n_features + 1, kept, sums)
    return True


@kernel(in_parts)
def sum_rows(
    chunk: Chunk,
    steps: ColumnSteps,
    terms: np.ndarray,
    peaks: np.ndarray | None,
    strips: np.ndarray | None,
    gap_tables: np.ndarray,
    cutoff: float,
    squares: np.ndarray | None,
    products: np.ndarray | None,
    log_likelihoods: np.ndarray,
    finished: np.ndarray,
    n_tasks: int,
) -> None:
    """Add each task's rows to its own part of `squares` (diagonal) or `products` (full).

    They have shapes (tasks, components, 3, features + 1) and (tasks, components, side, side), where
    the side is features + PADDING. Without `peaks` every row weighs 1 and no E-step runs. A task
    is not `finished` if it needs gap tables and has none.
    """
    for task in prange(n_tasks):
        finished[task] = _sum_task(
            chunk, steps, terms, peaks, strips, gap_tables, cutoff,
            squares, products, log_likelihoods, task,
        )  # fmt: skip
