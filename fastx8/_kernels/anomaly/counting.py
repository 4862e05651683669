"""Counting scores against sorted cut-offs, in one pass and without sorting the scores."""

import numpy as np

from fastx8._kernels.anomaly.blocks import in_parts, put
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
_POSITIONS = np.arange(float(_FAN))


@inline
def _task_span(n_scores: int, task: int, n_tasks: int) -> tuple[int, int]:
    return n_scores * task // n_tasks, n_scores * (task + 1) // n_tasks


@kernel()
def search_tree(cuts: np.ndarray) -> np.ndarray:
    """Sorted cuts as a tree in level order. A node holds the highest cut under each child."""
    leaves = _FAN
    while leaves < len(cuts):
        leaves *= _FAN
    tree = np.empty((leaves - 1) // (_FAN - 1) * _FAN)
    place, step = 0, leaves // _FAN
    while step:
        for index in range(step - 1, leaves, step):
            tree[place] = cuts[index] if index < len(cuts) else np.inf
            place += 1
        step //= _FAN
    return tree


@inline
def _descend(tree: np.ndarray, node: int, score: float) -> int:
    child = trailing_zeros(bits(load(tree, node * _FAN, _FAN) >= score) | 1 << _FAN - 1)
    return node * _FAN + child + 1


@helper
def _count_task(
    scores: np.ndarray, cuts: np.ndarray, tree: np.ndarray, counts: np.ndarray, task: int
) -> None:
    own, n_nodes, low, high = counts[task], len(tree) // _FAN, cuts[0], cuts[-1]
    first, end = _task_span(len(scores), task, len(counts))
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
def count_between(
    scores: np.ndarray, cuts: np.ndarray, tree: np.ndarray, counts: np.ndarray, n_tasks: int
) -> None:
    """Add to `counts[task, i]` the task's scores that are above cut i - 1 and at most cut i."""
    for task in prange(n_tasks):
        _count_task(scores, cuts, tree, counts, task)


@helper
def _grid_task(scores: np.ndarray, grid: np.ndarray, counts: np.ndarray, task: int) -> None:
    own, low, last = counts[task], grid[0], len(grid) - 1
    scale = last / (grid[last] - low)
    first, end = _task_span(len(scores), task, len(counts))
    for index in range(first, end):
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
def count_on_grid(scores: np.ndarray, grid: np.ndarray, counts: np.ndarray, n_tasks: int) -> None:
    """Add to `counts[task, i]` the scores from an even grid's point i - 1 to below point i."""
    for task in prange(n_tasks):
        _grid_task(scores, grid, counts, task)


@helper
def _mark_task(labels: np.ndarray, mask: np.ndarray, task: int, n_tasks: int) -> int:
    first, end = _task_span(len(labels), task, n_tasks)
    labels, mask, n_others = labels[first:end], mask[first:end], 0
    for index in range(len(labels)):
        mask[index] = labels[index] == 1
        n_others += (labels[index] != 1) & (labels[index] != 0)
    return n_others


@kernel(in_parts)
def mark_ones(labels: np.ndarray, mask: np.ndarray, n_tasks: int) -> int:
    """Set `mask` where the label is 1, and return how many labels are neither 1 nor 0."""
    n_others = 0
    for task in prange(n_tasks):
        n_others += _mark_task(labels, mask, task, n_tasks)
    return n_others


@helper
def _bracket_task(scores: np.ndarray, low: float, high: float, out: np.ndarray, task: int) -> None:
    first, end = _task_span(len(scores), task, len(out))
    least, most, sums = splat(np.inf, _FAN), splat(-np.inf, _FAN), splat(0.0, _FAN)
    while first < end:
        whole = first + _FAN <= end
        values = load(scores, first, _FAN) if whole else splat(scores[first], _FAN)
        above, below = where(values > low, values, np.inf), where(values <= high, values, -np.inf)
        least, most = where(above < least, above, least), where(below > most, below, most)
        sums = where(values != values, values, sums)
        first += _FAN if whole else 1
    out[task, 0], out[task, 1] = np.inf, -np.inf
    for side in range(_FAN):
        out[task, 0] = min(out[task, 0], lane(least, side))
        out[task, 1] = max(out[task, 1], lane(most, side))
    out[task, 1] += total(sums)


@kernel(in_parts)
def bracket(scores: np.ndarray, low: float, high: float, out: np.ndarray, n_tasks: int) -> None:
    """Set `out[task]` to its least score above `low` and its greatest up to `high`, or NaN."""
    for task in prange(n_tasks):
        _bracket_task(scores, low, high, out, task)


@kernel()
def count_distinct(
    scores: np.ndarray, anomalies: np.ndarray, distinct: np.ndarray, counts: np.ndarray
) -> int:
    """For each distinct sorted score, count the scores and the sorted anomalies up to it."""
    n_distinct = hits = 0
    for index in range(len(scores)):
        if index + 1 == len(scores) or scores[index + 1] != scores[index]:
            while hits < len(anomalies) and anomalies[hits] <= scores[index]:
                hits += 1
            distinct[n_distinct] = scores[index]
            counts[0, n_distinct], counts[1, n_distinct] = hits, index + 1
            n_distinct += 1
    return n_distinct
