"""What is done to each column of a block by itself: maps, and fences against glitches."""

import numpy as np

from fastx8._kernels.anomaly.blocks import GROUP, put
from fastx8._kernels.runtime import inline, kernel
from fastx8._kernels.runtime.vectors import (
    at,
    bits,
    fma,
    lane,
    load,
    reinterpret,
    splat,
    store,
    trailing_zeros,
    where,
)

# These make 32 pieces, which are searched as 8 runs of 4.
MAX_KNOTS = 31
# A larger value is an error in training, so no fence hides it.
MAX_MAGNITUDE = 1e150
# Where each part of a map's table starts.
_END, _INTERCEPT, _SLOPE, _TABLE = range(0, 128, 32)

# The features that are mapped, a table of linear pieces for each, and fences (2, features) or none.
ColumnSteps = tuple[np.ndarray, np.ndarray, np.ndarray]
NO_STEPS = (np.empty(0, np.int64), np.empty((0, _TABLE)), np.empty((2, 0)))


def fences_only(fences: np.ndarray) -> ColumnSteps:
    """Steps that map nothing. A value outside its feature's low and high fence becomes a gap."""
    return NO_STEPS[0], NO_STEPS[1], np.array(fences.T, order="C")


def pack_steps(
    features: np.ndarray, knots: np.ndarray, images: np.ndarray, fences: np.ndarray | None = None
) -> ColumnSteps:
    """Maps that take each feature's ascending `knots` to its `images`, and are linear elsewhere.

    Both have the shape (mapped features, MAX_KNOTS), and the outer pieces go on for ever. `fences`
    are as for `fences_only`.
    """
    with np.errstate(all="ignore"):  # a repeated knot makes an empty piece, which is never read
        # With a slope of zero, an infinity would become a gap.
        slopes = np.fmax(np.diff(images) / np.diff(knots), 1e-300)
        intercepts = images[:, :-1] - slopes * knots[:, :-1]
    pieces = [0, *range(MAX_KNOTS - 1), -1]
    ends = np.full((len(features), 1), np.inf)
    tables = np.hstack([knots, ends, intercepts[:, pieces], slopes[:, pieces]])
    bounds = NO_STEPS[2] if fences is None else fences_only(fences)[2]
    return features.astype(np.int64), np.ascontiguousarray(tables), bounds


def apply_steps_to(X: np.ndarray, steps: ColumnSteps) -> np.ndarray:
    """A float64 copy of a few rows, after `steps`."""
    if steps is NO_STEPS:
        return np.array(X, np.float64)
    block = np.zeros((X.shape[1] + 1, len(X) + -len(X) % GROUP))
    block[:-1, : len(X)] = X.T
    _apply_steps(block, len(X), steps)
    return block[:-1, : len(X)].T


@inline
def _apply_fences(column: np.ndarray, count: int, low: float, high: float) -> bool:
    least, most = splat(high, GROUP), splat(low, GROUP)
    for row in range(0, count, GROUP):
        values = load(column, row, GROUP)
        least, most = where(values < least, values, least), where(values > most, values, most)
    if not bits(least < low) | bits(most > high):
        return False
    found = False
    for row in range(count):
        value = at(column, row)
        if (value < low or value > high) and abs(value) <= MAX_MAGNITUDE:
            put(column, row, np.nan)
            found = True
    return found


@inline
def _apply_map(column: np.ndarray, count: int, table: np.ndarray, scratch: np.ndarray) -> None:
    for first in range(0, count, GROUP):
        values, runs = load(column, first, GROUP), splat(np.int64(0), GROUP)
        for run in range(4, 32, 4):
            runs = where(values >= at(table, _END + run - 1), run, runs)
        store(scratch, first, reinterpret(runs, np.float64))
    for row in range(count):
        value, run = at(column, row), lane(reinterpret(load(scratch, row, 1), np.int64), 0)
        piece = run + trailing_zeros(bits(load(table, _END + run, 4) > value) | 8)
        slope, intercept = load(table, _SLOPE + piece, 1), load(table, _INTERCEPT + piece, 1)
        store(column, row, fma(slope, value, intercept))


@inline
def apply_steps(block: np.ndarray, count: int, steps: ColumnSteps) -> bool:
    """Fence and then map a block, whose last row is spare. Returns whether that made a gap."""
    features, tables, fences = steps
    gappy = False
    for feature in range(fences.shape[1]):
        gappy |= _apply_fences(block[feature], count, fences[0, feature], fences[1, feature])
    for index in range(len(features)):
        _apply_map(block[features[index]], count, tables[index], block[-1])
    return gappy


@kernel()
def _apply_steps(block: np.ndarray, count: int, steps: ColumnSteps) -> None:
    apply_steps(block, count, steps)
