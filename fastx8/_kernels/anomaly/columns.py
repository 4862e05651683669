"""What is done to each column of a block by itself: maps, and fences against glitches."""

import numpy as np

from fastx8._kernels.anomaly.blocks import GROUP, put
from fastx8._kernels.runtime import inline, kernel
from fastx8._kernels.runtime.vectors import at, bits, load, splat, where

# A binary search of five steps finds one of the 32 pieces that 31 knots make.
MAX_KNOTS = 31
# A larger value is an error in training, so no fence hides it.
MAX_MAGNITUDE = 1e150
_END, _ORIGIN, _BASE, _SLOPE = range(0, 128, 32)

# The features that are mapped, a table of linear pieces for each, and fences (2, features) or none.
ColumnSteps = tuple[np.ndarray, np.ndarray, np.ndarray]
NO_STEPS = (np.empty(0, np.int64), np.empty((0, 128)), np.empty((2, 0)))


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
    tables = np.empty((len(features), 4, MAX_KNOTS + 1))
    with np.errstate(all="ignore"):  # a repeated knot makes an empty piece, which is never read
        slopes = np.diff(images) / np.diff(knots)
    tables[:, 0, :-1], tables[:, 0, -1] = knots, np.inf
    tables[:, 1, 1:], tables[:, 2, 1:], tables[:, 3, 1:-1] = knots, images, slopes
    tables[:, 1:, 0], tables[:, 3, -1] = tables[:, 1:, 1], slopes[:, -1]
    # With a slope of zero, an infinity would become a gap.
    tables[:, 3] = np.fmin(np.fmax(tables[:, 3], 1e-300), 1e300)
    bounds = NO_STEPS[2] if fences is None else fences_only(fences)[2]
    return features.astype(np.int64), tables.reshape(-1, 128), bounds


def apply_steps_to(X: np.ndarray, steps: ColumnSteps) -> np.ndarray:
    """A float64 copy of a few rows, after `steps`."""
    if steps is NO_STEPS:
        return np.array(X, np.float64)
    block = np.zeros((X.shape[1], len(X) + -len(X) % GROUP))
    block[:, : len(X)] = X.T
    _apply_steps(block, len(X), steps)
    return block[:, : len(X)].T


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
def _apply_map(column: np.ndarray, count: int, table: np.ndarray) -> None:
    for row in range(count):
        value, piece = at(column, row), 0
        # Arithmetic takes the place of branches, which would be mispredicted half of the time.
        for step in (16, 8, 4, 2, 1):
            piece += step * (value >= at(table, _END + piece + step - 1))
        offset = value - at(table, _ORIGIN + piece)
        put(column, row, at(table, _BASE + piece) + at(table, _SLOPE + piece) * offset)


@inline
def apply_steps(block: np.ndarray, count: int, steps: ColumnSteps) -> bool:
    """Fence and then map a loaded block. Returns whether that made a gap."""
    features, tables, fences = steps
    gappy = False
    for feature in range(fences.shape[1]):
        gappy |= _apply_fences(block[feature], count, fences[0, feature], fences[1, feature])
    for index in range(len(features)):
        _apply_map(block[features[index]], count, tables[index])
    return gappy


@kernel()
def _apply_steps(block: np.ndarray, count: int, steps: ColumnSteps) -> None:
    apply_steps(block, count, steps)
