"""Blocks: a few rows of a table, transposed into float64 scratch space as `block[feature, row]`.

Only this file knows the input's dtype and layout. All later arithmetic has one row in each vector
lane, so a row's result depends on neither its neighbours nor the layout that it came in.
"""

from typing import Any

import numpy as np

from fastx8._kernels.anomaly.chunks import Chunk, Strides
from fastx8._kernels.runtime import helper, inline
from fastx8._kernels.runtime.compiling import PARALLEL_WORK
from fastx8._kernels.runtime.tiles import load_tile, repeat, transpose
from fastx8._kernels.runtime.vectors import (
    LANES64,
    at,
    bits,
    convert,
    load,
    load_first,
    prefetch,
    splat,
    store,
)

# Rows that are worked on at once. Three registers hide the latency of a multiply-add.
GROUP = 3 * LANES64

# Small enough that fetching the next block overlaps the arithmetic on this one.
BLOCK_CELLS = 1024
_WINDOW = 4096
# About a tenth of a millisecond, which is what waking a sleeping thread can take.
_THREADED_WORK = 300_000


def count_tasks(n_rows: int, row_cost: int) -> int:
    """Into how many tasks to cut a call: a power of two that does not depend on the threads."""
    if n_rows * row_cost < _THREADED_WORK or n_rows < 2:
        return 1
    return 1 << max(1, min(n_rows >> 10, n_rows * row_cost >> 17, 64).bit_length() - 1)


def in_parts(*args: Any) -> float:
    """The work of a kernel whose last argument comes from `count_tasks`."""
    return (args[-1] - 1) * PARALLEL_WORK


@inline
def round_up(value: int, multiple: int) -> int:
    return (value + multiple - 1) // multiple * multiple


@inline
def put(array: np.ndarray, index: int, value: float) -> None:
    """Write at a flat position: the counterpart of `at`."""
    store(array, index, splat(value, 1))


@helper
def new_block(strides: Strides, n_cells: int, least_rows: int, padding: int) -> np.ndarray:
    n_rows, n_features = strides[:2]
    size = min(max(n_cells // n_features, least_rows), n_rows)
    return np.empty(
        (max(round_up(n_features, LANES64), n_features + padding), round_up(size, GROUP))
    )


@inline
def task_rows(strides: Strides, task: int, n_tasks: int) -> tuple[int, int]:
    """The first row of a task, and the one after its last."""
    share = (strides[0] + n_tasks - 1) // n_tasks
    if share > GROUP:
        share = round_up(share, GROUP)
    return task * share, min((task + 1) * share, strides[0])


@inline
def _fetch_square(flat: np.ndarray, position: int) -> None:
    """Prefetch both halves of a window in step: memory serves two streams faster than one."""
    place = (position & -_WINDOW) + ((position & _WINDOW - 1) >> 1)
    for line in range(0, LANES64 * LANES64 // 2, 8):
        prefetch(flat, place + line)
        prefetch(flat, place + line + _WINDOW // 2)


@inline
def _load(flat: np.ndarray, strides: Strides, start: int, count: int, block: np.ndarray) -> bool:
    _, n_features, row_stride, feature_stride = strides
    size, origin, done = block.shape[1], start * row_stride, 0
    sums = splat(0.0, LANES64)
    if row_stride == 1:
        whole = count - count % GROUP
        for feature in range(n_features):
            column = origin + feature * feature_stride
            for row in range(0, whole, GROUP):
                for line in range(0, GROUP, 8):
                    prefetch(flat, column + row + size + line)
                part = splat(0.0, LANES64)
                for side in range(0, GROUP, LANES64):
                    values = convert(load(flat, column + row + side, LANES64), np.float64)
                    store(block, feature * size + row + side, values)
                    part = part + values if side else values
                sums += part
            for row in range(whole, round_up(count, GROUP), LANES64):
                last = load_first(flat, column + min(row, count), count - row, LANES64)
                values = convert(last, np.float64)
                store(block, feature * size + row, values)
                sums += values
        return bits(sums != sums) != 0
    if feature_stride == 1:
        # A row's last square reaches past it, which the table's last rows cannot afford.
        extent = (LANES64 - 1) * row_stride + round_up(n_features, LANES64)
        ahead = max(_WINDOW, LANES64 * row_stride)
        like = repeat(splat(at(flat, 0), LANES64), LANES64)
        while done + LANES64 <= count and origin + done * row_stride + extent <= len(flat):
            corner = origin + done * row_stride
            for feature in range(0, n_features, LANES64):
                _fetch_square(flat, corner + ahead + feature * LANES64)
                square = transpose(load_tile(flat, corner + feature, row_stride, like))
                part = splat(0.0, LANES64)
                for side in range(LANES64):
                    values = convert(square[side], np.float64)
                    store(block, (feature + side) * size + done, values)
                    part = part + values if side else values
                sums += part
            done += LANES64
    if count % GROUP:
        for feature in range(n_features):
            for row in range(count - count % LANES64, round_up(count, GROUP), LANES64):
                store(block, feature * size + row, splat(0.0, LANES64))
    gappy = bits(sums != sums) != 0
    if done < count:
        for feature in range(n_features):
            for row in range(done, count):
                value = np.float64(at(flat, origin + row * row_stride + feature * feature_stride))
                put(block, feature * size + row, value)
                gappy |= value != value
    return gappy


@inline
def load_block(chunk: Chunk, start: int, count: int, block: np.ndarray) -> bool:
    """Load `count` rows from `start`, and zeros up to a whole group, and prefetch later rows.

    Returns whether they may hold a NaN, which is never missed and seldom seen where there is none.
    """
    doubles, singles, strides = chunk[0], chunk[1], chunk[2:]
    if len(singles):
        return _load(singles, strides, start, count, block)
    return _load(doubles, strides, start, count, block)


@inline
def store_rows(values: np.ndarray, count: int, out: np.ndarray, start: int) -> None:
    """Copy the first `count` values to `out`, from its flat position `start`."""
    for row in range(0, count - count % GROUP, GROUP):
        store(out, start + row, load(values, row, GROUP))
    for row in range(count - count % GROUP, count):
        put(out, start + row, at(values, row))


@inline
def centre(block: np.ndarray, mean: np.ndarray, count: int, centred: np.ndarray) -> None:
    size = block.shape[1]
    for feature in range(len(mean)):
        middle = at(mean, feature)
        for place in range(feature * size, feature * size + count, GROUP):
            store(centred, place, load(block, place, GROUP) - middle)
