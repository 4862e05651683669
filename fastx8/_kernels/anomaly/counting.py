"""Counting scores against sorted cut-offs, in one pass and without sorting the scores."""

import numpy as np

from fastx8._kernels.anomaly.blocks import count_tasks, in_parts, put
from fastx8._kernels.runtime import helper, inline, kernel, prange
from fastx8._kernels.runtime.vectors import (
    at,
    bits,
    lane,
    load,
    load_first,
    splat,
    total,
    trailing_zeros,
    where,
)

# A node of the search tree is one vector comparison.
_FAN = 8
_STEP = 2 * _FAN
_POSITIONS = np.arange(float(_FAN))


def count_up_to(scores: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """How many of the read-only float64 `scores` are at most each of the ascending `cuts`."""
    counts = np.zeros((count_tasks(len(scores), 2), len(cuts)), np.int64)
    _count_between(scores, cuts, _search_tree(cuts), counts, len(counts))
    return counts.sum(axis=0).cumsum()


def count_below(scores: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """How many of the `scores` are below each point of an even `grid`, which needs no search."""
    if not np.diff(grid).min() > 1e-300:  # too fine to divide by
        return count_up_to(scores, np.nextafter(grid, -np.inf))
    counts = np.zeros((count_tasks(len(scores), 2), len(grid)), np.int64)
    _count_on_grid(scores, grid, counts, len(counts))
    return counts.sum(axis=0).cumsum()


def _search_tree(cuts: np.ndarray) -> np.ndarray:
    """Sorted cuts as a tree in level order. A node holds the highest cut under each child."""
    n_leaves = _FAN
    while n_leaves < len(cuts):
        n_leaves *= _FAN
    levels = [np.concatenate([cuts, np.full(n_leaves - len(cuts), np.inf)])]
    while len(levels[0]) > _FAN:
        levels.insert(0, levels[0][_FAN - 1 :: _FAN])
    return np.concatenate(levels)


@inline
def _descend(tree: np.ndarray, node: int, score: float) -> int:
    child = trailing_zeros(bits(load(tree, node * _FAN, _FAN) >= score) | 1 << _FAN - 1)
    return node * _FAN + child + 1


@helper
def _count_task(
    scores: np.ndarray, cuts: np.ndarray, tree: np.ndarray, counts: np.ndarray, task: int
) -> None:
    own, n_nodes, low, high = counts[task], len(tree) // _FAN, cuts[0], cuts[-1]
    first, end = len(scores) * task // len(counts), len(scores) * (task + 1) // len(counts)
    waiting, nodes = np.empty(256 + _FAN), np.empty(256 + _FAN, np.int64)
    lowest = splat(0.0, _FAN)
    while first < end:
        n_waiting = 0
        while first < end and n_waiting < 256:
            if first + _FAN <= end:
                values = load(scores, first, _FAN)
            else:
                values = where(
                    load(_POSITIONS, 0, _FAN) < end - first,
                    load_first(scores, first, end - first, _FAN),
                    np.nan,
                )
            lowest += where(values <= low, splat(1.0, _FAN), 0.0)
            between = bits(values > low) & bits(values <= high)
            if between:
                for side in range(_FAN):
                    put(waiting, n_waiting, lane(values, side))
                    n_waiting += between >> side & 1
            first += _FAN
        # Level by level, so that the searches overlap.
        for index in range(n_waiting):
            put(nodes, index, _descend(tree, 0, at(waiting, index)))
        while n_waiting and nodes[0] < n_nodes:
            for index in range(n_waiting):
                put(nodes, index, _descend(tree, at(nodes, index), at(waiting, index)))
        for index in range(n_waiting):
            cut = at(nodes, index) - n_nodes
            put(own, cut, at(own, cut) + 1)
    own[0] += np.int64(total(lowest))


@kernel(in_parts)
def _count_between(
    scores: np.ndarray, cuts: np.ndarray, tree: np.ndarray, counts: np.ndarray, n_tasks: int
) -> None:
    """Add to `counts[task, i]` the task's scores that are above cut i - 1 and at most cut i."""
    for task in prange(n_tasks):
        _count_task(scores, cuts, tree, counts, task)


@helper
def _grid_task(scores: np.ndarray, grid: np.ndarray, counts: np.ndarray, task: int) -> None:
    own, low, last = counts[task], grid[0], len(grid) - 1
    scale = last / (grid[last] - low)
    for index in range(len(scores) * task // len(counts), len(scores) * (task + 1) // len(counts)):
        score = at(scores, index)
        if low <= score < at(grid, last):
            above = min(int((score - low) * scale) + 1, last)
            while at(grid, above) <= score:
                above += 1
            while at(grid, above - 1) > score:
                above -= 1
            put(own, above, at(own, above) + 1)
        elif score < low:
            own[0] += 1


@kernel(in_parts)
def _count_on_grid(scores: np.ndarray, grid: np.ndarray, counts: np.ndarray, n_tasks: int) -> None:
    for task in prange(n_tasks):
        _grid_task(scores, grid, counts, task)


@kernel()
def least_above(scores: np.ndarray, low: float) -> float:
    """The least of the `scores` that is above `low`, or infinity."""
    least, whole = splat(np.inf, _STEP), len(scores) - len(scores) % _STEP
    for first in range(0, whole, _STEP):
        values = load(scores, first, _STEP)
        values = where(values > low, values, np.inf)
        least = where(values < least, values, least)
    result = np.inf
    for side in range(_STEP):
        result = min(result, lane(least, side))
    for index in range(whole, len(scores)):
        if scores[index] > low:
            result = min(result, scores[index])
    return result
