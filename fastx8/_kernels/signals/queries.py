"""Turning users' histories into what the top-N kernel asks with."""

from typing import NamedTuple

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.runtime import helper, inline, kernel, prange
from fastx8._kernels.runtime.vectors import at, fma, load_first, prefetch_span, splat, store_first
from fastx8._kernels.signals.views import OFTEN, WHOLE, add_fading_views, grade_of, order_row

_TASK_USERS = 64
_AHEAD = 8
# The sums of this many columns stay in registers.
_PANEL = 64


class Queries(NamedTuple):
    """A row for each user who asks."""

    vectors: np.ndarray  # (n_users, depth): their vectors for all dense parts, side by side
    offsets: np.ndarray  # (n_users + 1,), into the next two
    history: np.ndarray  # their items
    weights: np.ndarray  # (n_parts, n_entries): what each counts in each dense, then sparse part

    def take(self, users: np.ndarray) -> "Queries":
        rows = SparseRows(self.offsets, self.history, np.arange(self.history.size)).take(users)
        weights = self.weights.take(rows.values, axis=1)
        return Queries(self.vectors[users], rows.offsets.copy(), rows.partners.copy(), weights)


class Askers(NamedTuple):
    """Everyone who may ask, as `build_queries` takes them. All arrays are read-only."""

    offsets: np.ndarray
    items: np.ndarray
    values: np.ndarray
    # int64 that sort as the times do; empty if the order is not needed.
    times: np.ndarray
    # The ratings' mean and standard deviation. That is 0 where the values are counts.
    mean: float
    deviation: float
    # (n_parts, N_VIEWS): the multiple of each view of a history, for each dense, then sparse part.
    mixes: np.ndarray


@inline
def _add_vectors(
    items: np.ndarray, weights: np.ndarray, vectors: np.ndarray, sums: np.ndarray
) -> None:
    width = vectors.shape[1]
    for first in range(0, width, _PANEL):
        total = splat(np.float32(0), _PANEL)
        for entry in range(items.size):
            upcoming = at(items, min(entry + _AHEAD, items.size - 1)) * width + first
            prefetch_span(vectors, upcoming, min(width - first, _PANEL))
            weight, start = at(weights, entry), at(items, entry) * width + first
            if weight != 0:
                total = fma(load_first(vectors, start, width - first, _PANEL), weight, total)
        store_first(sums, first, width - first, total)


@helper
def _build_task(
    task: int, askers: Askers, vectors: tuple, factors: tuple, codes: np.ndarray, out: Queries
) -> None:
    mixes = askers.mixes
    for user in range(task * _TASK_USERS, min((task + 1) * _TASK_USERS, codes.size)):
        start, size = out.offsets[user], out.offsets[user + 1] - out.offsets[user]
        source = askers.offsets[max(codes[user], 0)]
        items, values = out.history[start : start + size], askers.values[source:]
        grades = np.empty(size, np.float32)
        for entry in range(size):
            items[entry], grades[entry] = at(askers.items, source + entry), 1
        if askers.deviation:
            for entry in range(size):
                grades[entry] = grade_of((values[entry] - askers.mean) / askers.deviation)
        for m in range(len(mixes)):
            weights = out.weights[m, start:]
            for entry in range(size):
                weights[entry] = mixes[m, WHOLE] * grades[entry]
            if mixes[m, OFTEN] != 0 and not askers.deviation:
                for entry in range(size):
                    weights[entry] += mixes[m, OFTEN] * np.log(max(values[entry], 1))
        if askers.times.size:
            times, order = askers.times[source:], np.empty(size, np.int32)
            order_row(times, order)
            add_fading_views(grades, times, order, mixes, out.weights, start)

        column = 0
        for part in range(len(vectors)):
            width, sums = vectors[part].shape[1], out.vectors[user, column:]
            if factors[part].size:
                # The last column is the user's bias, which changes no order.
                for j in range(width - 1):
                    sums[j] = mixes[part, WHOLE] * factors[part][codes[user], j]
            elif width:
                _add_vectors(items, out.weights[part, start:], vectors[part], sums)
            column += width


@kernel(lambda _, vectors, factors, codes, out: (codes.size > _TASK_USERS) * 2 * out[2].size)
def _build(askers: tuple, vectors: tuple, factors: tuple, codes: np.ndarray, out: tuple) -> None:
    for task in prange(-(-codes.size // _TASK_USERS)):
        _build_task(np.int64(task), Askers(*askers), vectors, factors, codes, Queries(*out))


@kernel()
def _place_rows(own_offsets: np.ndarray, codes: np.ndarray, offsets: np.ndarray) -> int:
    offsets[0] = 0
    for user, code in enumerate(codes):
        size = 0 if code < 0 else own_offsets[code + 1] - own_offsets[code]
        offsets[user + 1] = offsets[user] + size
    return offsets[-1]


def build_queries(
    askers: Askers, vectors: tuple, factors: tuple, depth: int, codes: np.ndarray
) -> Queries:
    """The queries of the askers with these int32 codes, where -1 has no history.

    A dense part sums the `vectors` of the history's items, unless it has a table in `factors`
    with a row for each asker.
    """
    offsets = np.empty(codes.size + 1, np.int64)
    size = _place_rows(askers.offsets, codes, offsets)
    out = (
        np.zeros((codes.size, depth), np.float32),
        offsets,
        np.empty(size, np.int32),
        np.empty((len(askers.mixes), size), np.float32),
    )
    _build(askers[:], vectors, factors, codes, out)
    return Queries(*out)
