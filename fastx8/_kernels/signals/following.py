"""Step 1 of a list: follow the links of a user's history, and find a first score to beat."""

import numpy as np

from fastx8._kernels.runtime import helper, inline
from fastx8._kernels.runtime.vectors import (
    at,
    bits,
    fma,
    lane,
    load,
    prefetch,
    splat,
    store,
    trailing_zeros,
    where,
)
from fastx8._kernels.signals.catalogue import RUN, ZERO, Catalogue, Parts, score_of, to_beat
from fastx8._kernels.signals.keys import (
    key_item,
    key_score,
    make_key,
    move_best_first,
)
from fastx8._kernels.signals.queries import Queries


@inline
def follow_links(
    catalogue: Catalogue,
    parts: Parts,
    queries: Queries,
    user: int,
    sums: np.ndarray,
    marks: np.ndarray,
) -> None:
    """Add the user's links to `sums`, by slot, and mark the runs of slots that they reach."""
    last, slots, n_dense = queries.offsets[user + 1], catalogue.slots, len(catalogue.norms)
    # A long history reaches nearly every run, so marking them one by one would only cost time.
    n_runs, n_sparse = sums.size // RUN, len(queries.weights) - n_dense
    marks_all = (last - queries.offsets[user]) * n_sparse * 32 > n_runs
    if marks_all:
        for run in range(n_runs):
            marks[run] = 1
    for part in range(n_sparse):
        offsets, items = parts.link_offsets[part], parts.link_items[part]
        values, weights = parts.link_values[part], queries.weights[n_dense + part]
        for entry in range(queries.offsets[user], last):
            weight, source = at(weights, entry), at(queries.history, entry)
            ahead = min(entry + 4, last - 1)
            if at(weights, ahead) != 0:
                upcoming = at(queries.history, ahead)
                for link in range(at(offsets, upcoming), at(offsets, upcoming + 1), 16):
                    prefetch(items, link)
                    prefetch(values, link)
            if weight == 0:
                continue
            for link in range(at(offsets, source), at(offsets, source + 1)):
                slot = np.uint64(np.uint32(at(slots, np.uint32(at(items, link)))))
                sums[slot] += weight * at(values, link)
                if not marks_all:
                    marks[slot // np.uint64(RUN)] = 1


@inline
def take_marks(marks: np.ndarray, runs: np.ndarray) -> int:
    """Move the first slot of each marked run to `runs`. Returns their number."""
    size = 0
    for first in range(0, marks.size, 64):
        found = bits(load(marks, first, 64) != 0)
        store(marks, first, splat(np.int8(0), 64))
        while found:
            runs[np.uint64(size)] = (first + trailing_zeros(found)) * RUN
            found &= found - 1
            size += 1
    return size


@inline
def first_cut(
    catalogue: Catalogue,
    vectors: tuple,
    queries: np.ndarray,
    user: int,
    sums: np.ndarray,
    runs: np.ndarray,
    keys: np.ndarray,
    n: int,
) -> np.float32:
    """A score that n items reach: the n-th best among those that the links favour most."""
    size, bar = 0, np.float32(-np.inf)
    for first in runs:
        linked = load(sums, first, RUN) * load(catalogue.link_scales, first, RUN)
        promises = linked + load(catalogue.biases, first, RUN)
        found = bits(promises > bar)
        while found:
            place = trailing_zeros(found)
            found &= found - 1
            keys[np.uint64(size)] = make_key(lane(promises, place), first + place)
            size += 1
            if size == keys.size:
                move_best_first(keys, n)
                size, bar = n, key_score(keys[n - 1])
    if size < n:
        return np.float32(-np.inf)
    for place in range(size):
        slot = key_item(keys[place])
        amount = sums[slot] * catalogue.link_scales[slot]
        keys[place] = make_key(score_of(catalogue, vectors, queries, user, slot, amount), slot)
    move_best_first(keys[:size], n)
    return to_beat(key_score(keys[n - 1]))


@inline
def take_hopeful(
    catalogue: Catalogue,
    norms: np.ndarray,
    cut: float,
    sums: np.ndarray,
    runs: np.ndarray,
    slots: np.ndarray,
    linked: np.ndarray,
) -> int:
    """Clear `sums`, and list those of items that could reach `cut`, with or without their links."""
    size, nothing = 0, splat(ZERO, RUN)
    for first in runs:
        amounts = load(sums, first, RUN) * load(catalogue.link_scales, first, RUN)
        store(sums, first, nothing)
        bounds = load(catalogue.biases, first, RUN) + where(amounts > ZERO, amounts, nothing)
        for part in range(len(catalogue.norms)):
            item_norms = load(catalogue.norms, part * catalogue.biases.size + first, RUN)
            bounds = fma(item_norms, at(norms, part), bounds)
        found = bits(bounds >= cut) & bits(amounts != ZERO)
        while found:
            place = trailing_zeros(found)
            found &= found - 1
            slots[np.uint64(size)], linked[np.uint64(size)] = first + place, lane(amounts, place)
            size += 1
    return size


@helper
def link_scratch(n_slots: int) -> tuple:
    """The sums of links by slot, a mark for each run of slots, and room to list those runs."""
    n_runs = n_slots // RUN
    marks = np.zeros(-(-n_runs // 64) * 64, np.int8)
    return np.zeros(n_slots, np.float32), marks, np.empty(n_runs, np.int64)
