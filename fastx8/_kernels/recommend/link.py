"""One Gibbs scan over the link from who rated what to the rows' prior means.

A row's prior mean gains `reach · Σ w[partner]` over its partners, with reach = 1/√count. Given the
rows, each partner's w is normal. Partners share rows, so a scan is sequential; but columns and the
two sides are independent, and each band of columns of each side is a task.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.recommend.noise import lane_numbers, normals, scramble
from fastx8._kernels.runtime import claim, helper, inline, kernel, new_queue, prange, static
from fastx8._kernels.runtime.vectors import at, fma, load, prefetch, splat, sqrt, store

_AHEAD = 24


class Link(NamedTuple):
    """One side's link, in float32. A scan updates `residuals` and `weights` in place."""

    reach: np.ndarray  # (n_rows,)
    residuals: np.ndarray  # (n_rows, W): each row less its prior mean
    weights: np.ndarray  # (n_partners, W)
    precisions: np.ndarray  # (2, W): of the residuals, and of the weights
    seed: int
    # The number of the first partner, where a scan covers only some.
    first: int = 0


def reach_of(counts: np.ndarray) -> np.ndarray:
    return (1 / np.sqrt(counts.clip(1))).astype(np.float32)


@inline
def _scan_band(
    offsets: np.ndarray,
    rows: np.ndarray,
    reach: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    precisions: np.ndarray,
    seed: int,
    first: int,
    column: int,
    band: int,
) -> None:
    width = residuals.shape[1]
    row_precision = load(precisions, column, band)
    weight_precision = load(precisions, width + column, band)
    keys = scramble(lane_numbers(band) + (seed + column))
    for partner in range(offsets.size - 1):
        start, stop = offsets[partner], offsets[partner + 1]
        pull, leverage = splat(np.float32(0), band), np.float32(0)
        for entry in range(start, stop):
            upcoming = at(rows, min(entry + _AHEAD, rows.size - 1)) * width + column
            for line in range(0, band, 16):
                prefetch(residuals, upcoming + line)
            row = at(rows, entry)
            pull = fma(load(residuals, row * width + column, band), at(reach, row), pull)
            leverage += at(reach, row) * at(reach, row)
        old = load(weights, partner * width + column, band)
        spread = 1 / sqrt(fma(row_precision, leverage, weight_precision))
        new = (
            row_precision * fma(old, leverage, pull) * spread + normals(keys, first + partner)
        ) * spread
        store(weights, partner * width + column, new)
        # Backwards, to start on the rows that are still in cache.
        for entry in range(stop - 1, start - 1, -1):
            row = at(rows, entry)
            place = row * width + column
            store(residuals, place, fma(old - new, at(reach, row), load(residuals, place, band)))


@helper
def _scan_tasks(
    queue: np.ndarray,
    offsets: tuple,
    rows: tuple,
    reach: tuple,
    residuals: tuple,
    weights: tuple,
    precisions: tuple,
    seeds: tuple,
    firsts: tuple,
    band: int,
) -> None:
    for task in claim(queue, len(seeds) * residuals[0].shape[1] // band):
        side = task % len(seeds)
        _scan_band(
            offsets[side],
            rows[side],
            reach[side],
            residuals[side],
            weights[side],
            precisions[side],
            seeds[side],
            firsts[side],
            task // len(seeds) * band,
            band,
        )


@kernel(lambda n_tasks, queue, offsets, rows, *_: 4 * rows[0].size * (n_tasks - 1))
def _scan(
    n_tasks: int,
    queue: np.ndarray,
    offsets: tuple,
    rows: tuple,
    reach: tuple,
    residuals: tuple,
    weights: tuple,
    precisions: tuple,
    seeds: tuple,
    firsts: tuple,
    band: int,
) -> None:
    for _ in prange(n_tasks):
        _scan_tasks(
            queue, offsets, rows, reach, residuals, weights, precisions, seeds, firsts, band
        )


def scan_links(by_partner: Sequence[SparseRows], links: Sequence[Link]) -> None:
    """Scan each link; its `by_partner` lists, for each partner, the rows that it touches."""
    width = links[0].residuals.shape[1]
    # Narrower bands would keep more threads busy, but those would fight over pairs of cache lines.
    band = math.gcd(width, 32)
    offsets, rows, _ = zip(*by_partner, strict=True)
    fields = zip(*links, strict=True)
    _scan(len(links) * width // band, new_queue(), offsets, rows, *fields, static(band))
