"""One Gibbs scan over the link from who rated what to the rows' prior means.

As in SVD++ (Koren 2008), a row's prior mean gains the sum of its partners' link weights over the
root of their number. Given the rows, each partner's weights are normal. Partners share rows, so a
scan is sequential; but columns and the two sides are independent, so each band of columns of each
side is a task. Features shift the prior means in the same way, each as a partner of the rows that
have it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.recommend.noise import lane_numbers, normals, scramble
from fastx8._kernels.recommend.tables import copy_floats, scratch
from fastx8._kernels.runtime import claim, helper, kernel, new_queue, prange, static
from fastx8._kernels.runtime.vectors import at, fma, load, load_first, prefetch, splat, sqrt, store

_AHEAD = 24


class Link(NamedTuple):
    """One side's link, in float32. A scan updates `residuals` and `weights` in place."""

    # (n_rows,) from `link_norms`; or empty, to take each entry's own value.
    norms: np.ndarray
    residuals: np.ndarray  # (n_rows, size): each row less its prior mean
    weights: np.ndarray  # (n_partners, size)
    precisions: np.ndarray  # (2, size): of the residuals, and of the weights
    seed: int
    # The number of the first partner, where a scan covers only some.
    first: int = 0


def link_norms(counts: np.ndarray) -> np.ndarray:
    """The share of each partner's weights in the prior mean of a row with so many ratings."""
    return (1 / np.sqrt(np.maximum(counts, 1))).astype(np.float32)


@helper
def _scan_band(task: tuple, column: int, band: int) -> None:
    offsets, rows, values, norms, all_residuals, weights, precisions, seed, first = task
    n_rows, size = all_residuals.shape
    count = min(size - column, band)
    # Residuals are read at random, so the band gets a copy whose rows fill whole cache lines.
    residuals, drawn = scratch(n_rows * band), scratch(band)
    for row in range(n_rows):
        copy_floats(all_residuals, row * size + column, residuals, row * band, count)
    row_precision = load_first(precisions, column, count, band)
    weight_precision = load_first(precisions, size + column, count, band) + 1e-30
    keys = scramble(lane_numbers(band) + (seed + column))
    for partner in range(offsets.size - 1):
        start, stop = offsets[partner], offsets[partner + 1]
        pull, leverage = splat(np.float32(0), band), np.float32(0)
        for entry in range(start, stop):
            upcoming = at(rows, min(entry + _AHEAD, rows.size - 1)) * band
            for line in range(0, band, 16):
                prefetch(residuals, upcoming + line)
            row = at(rows, entry)
            share = at(norms, row) if norms.size else at(values, entry)
            pull = fma(load(residuals, row * band, band), share, pull)
            leverage += share * share
        old = load_first(weights, partner * size + column, count, band)
        spread = 1 / sqrt(fma(row_precision, leverage, weight_precision))
        mean = row_precision * fma(old, leverage, pull) * spread
        new = (mean + normals(keys, first + partner)) * spread
        store(drawn, 0, new)
        # Backwards, to start on the rows that are still in cache.
        for entry in range(stop - 1, start - 1, -1):
            row = at(rows, entry)
            share = at(norms, row) if norms.size else at(values, entry)
            store(residuals, row * band, fma(old - new, share, load(residuals, row * band, band)))
        copy_floats(drawn, 0, weights, partner * size + column, count)
    for row in range(n_rows):
        copy_floats(residuals, row * band, all_residuals, row * size + column, count)


@helper
def _scan_tasks(queue: np.ndarray, n_bands: int, first: tuple, second: tuple, band: int) -> None:
    for task in claim(queue, 2 * n_bands):
        side = second if task % 2 else first
        if side[0].size:
            _scan_band(side, task // 2 * band, band)


@kernel(lambda queue, n_bands, first, *_: 4 * first[1].size)
def _scan(queue: np.ndarray, n_bands: int, first: tuple, second: tuple, band: int) -> None:
    for _ in prange(2 * n_bands):
        _scan_tasks(queue, n_bands, first, second, band)


def scan_links(by_partner: Sequence[SparseRows], links: Sequence[Link]) -> None:
    """Scan one or two links; `by_partner` lists, for each partner, the rows that it touches."""
    sides = [(*rows, *link) for rows, link in zip(by_partner, links, strict=True)]
    if len(sides) == 1:
        sides.append((sides[0][0][:0], *sides[0][1:]))  # no offsets: nothing to scan
    size = links[0].weights.shape[1]
    band = 16 if size <= 16 else 32
    _scan(new_queue(), -(-size // band), *sides, static(band))
