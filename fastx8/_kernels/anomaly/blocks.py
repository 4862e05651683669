"""Blocks: a few rows of a table, transposed into float64 scratch space as `block[feature, row]`.

Only this file knows the input's dtype and layout. All later arithmetic has one row in each vector
lane, so a row's result depends on neither its neighbours nor the layout that it came in.
"""

from typing import Any

import numpy as np

from fastx8._kernels.runtime import helper, inline
from fastx8._kernels.runtime.compiling import PARALLEL_WORK
from fastx8._kernels.runtime.tiles import load_tile, repeat, transpose
from fastx8._kernels.runtime.vectors import (
    LANES64,
    at,
    bits,
    convert,
    load,
    prefetch,
    splat,
    store,
)

# A table is a flat array and its layout: (rows, features, row stride, feature stride).
Layout = tuple[int, int, int, int]

# Rows that are worked on at once. Three registers hide the latency of a multiply-add.
GROUP = 3 * LANES64

# Small enough that fetching the next block overlaps the arithmetic on this one.
_BLOCK_CELLS = 1024


def count_tasks(n_rows: int, row_cost: int) -> int:
    """Into how many tasks to cut a call: a power of two that does not depend on the threads."""
    if n_rows * row_cost < 2 * PARALLEL_WORK or n_rows < 2 * GROUP:
        return 1
    return 1 << max(1, min(n_rows >> 10, n_rows * row_cost >> 17, 64).bit_length() - 1)


def in_parts(*args: Any) -> float:
    """The work of a kernel whose last argument comes from `count_tasks`."""
    return (args[-1] - 1) * PARALLEL_WORK


@inline
def round_up(value: int, multiple: int) -> int:
    return (value + multiple - 1) // multiple * multiple


@inline(exact=True)
def put(array: np.ndarray, index: int, value: float) -> None:
    """Write at a flat position: the counterpart of `at`."""
    store(array, index, splat(value, 1))


@helper
def new_block(layout: Layout, least_rows: int) -> np.ndarray:
    n_rows, n_features = layout[:2]
    size = min(max(_BLOCK_CELLS // n_features, least_rows), n_rows)
    return np.empty((round_up(n_features, LANES64), round_up(size, GROUP)))


@inline
def task_rows(layout: Layout, task: int, n_tasks: int) -> tuple[int, int]:
    """The first row of a task, and the one after its last."""
    share = round_up((layout[0] + n_tasks - 1) // n_tasks, GROUP)
    return task * share, min((task + 1) * share, layout[0])


@inline(exact=True)
def load_block(flat: np.ndarray, layout: Layout, start: int, count: int, block: np.ndarray) -> None:
    """Load `count` rows from `start`, and zeros up to a whole group."""
    _, n_features, row_stride, feature_stride = layout
    size, origin, done = block.shape[1], start * row_stride, 0
    if row_stride == 1:
        done = count - count % LANES64
        for feature in range(n_features):
            column = origin + feature * feature_stride
            for row in range(0, done, LANES64):
                prefetch(flat, column + row + size)
                values = convert(load(flat, column + row, LANES64), np.float64)
                store(block, feature * size + row, values)
    elif feature_stride == 1:
        # A row's last square reaches past it, which the table's last rows cannot afford.
        reach = (LANES64 - 1) * row_stride + len(block)
        ahead = max(_BLOCK_CELLS, LANES64 * row_stride)
        like = repeat(splat(at(flat, 0), LANES64), LANES64)
        while done + LANES64 <= count and origin + done * row_stride + reach <= len(flat):
            corner = origin + done * row_stride
            for feature in range(0, n_features, LANES64):
                for line in range(0, LANES64 * LANES64, 8):
                    prefetch(flat, corner + ahead + feature * LANES64 + line)
                square = transpose(load_tile(flat, corner + feature, row_stride, like))
                for side in range(LANES64):
                    store(block, (feature + side) * size + done, convert(square[side], np.float64))
            done += LANES64
    if count % GROUP:
        for feature in range(n_features):
            for row in range(count - count % LANES64, round_up(count, GROUP), LANES64):
                store(block, feature * size + row, splat(0.0, LANES64))
    for row in range(done, count):
        for feature in range(n_features):
            value = np.float64(at(flat, origin + row * row_stride + feature * feature_stride))
            put(block, feature * size + row, value)


@inline(exact=True)
def has_gaps(block: np.ndarray, n_features: int, count: int) -> bool:
    """Whether the first `count` rows may hold a NaN. Infinities of both signs look like one."""
    sums = splat(0.0, GROUP)
    for row in range(0, count, GROUP):
        for feature in range(n_features):
            sums += load(block, feature * block.shape[1] + row, GROUP)
    return bits(sums != sums) != 0


@inline(exact=True)
def centre(block: np.ndarray, mean: np.ndarray, count: int, centred: np.ndarray) -> None:
    size = block.shape[1]
    for feature in range(len(mean)):
        middle = at(mean, feature)
        for place in range(feature * size, feature * size + count, GROUP):
            store(centred, place, load(block, place, GROUP) - middle)
