"""Each user's best items by a sum of dense and sparse parts: exact, and in bounded memory.

An item's score is its bias, plus a dot product for each dense part, plus the links that reach it
from the user's history. For a few hundred users at a time:

1. Follow each user's links. The few items that they favour most give a first score to beat.
2. Walk the catalogue in tiles, the most promising first. A dot product is at most the product of
   its norms, so most users skip most tiles. Where many need one, it is multiplied in registers.
3. Those bounds and products only pick candidates. A score is always the same sum in the same
   order, so a list depends neither on the other users in the call nor on the thread count.

The parts' large arrays are read in place and never repacked, so they can be a mapped file.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.runtime import claim, helper, inline, kernel, new_queue, prange, thread_count
from fastx8._kernels.runtime.vectors import (
    LANES32,
    at,
    bits,
    fma,
    lane,
    load,
    load_first,
    prefetch,
    splat,
    store,
    total,
    trailing_zeros,
    where,
)
from fastx8._kernels.signals.keys import (
    NO_KEY,
    Listed,
    key_item,
    key_score,
    listed,
    make_key,
    move_best_first,
)
from fastx8._kernels.signals.queries import Queries

_TILE = 3 * LANES32
# Links are gathered in runs of this many slots. Three runs are whole tiles on any CPU.
_RUN = 32
# Tuples of parts are filled up to this length, so that one compiled kernel serves every model.
MOST_PARTS = 6
_TASK_USERS = 256
# With fewer users who need a tile, transposing it costs more than it saves.
_LEAST_FOR_PRODUCT = 8
# The most linked items, and candidates, that a thread holds for its users at a time.
_MOST_HELD = 2**19
# Covers the rounding of a float32 dot product of a few hundred terms.
_SLACK = np.float32(1e-4)
_ZERO = np.float32(0)
_NO_VECTORS = read_only(np.zeros((0, 0), np.float32))
_NO_LINKS = SparseRows.of(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))


class Catalogue(NamedTuple):
    """The items that may be listed, each in a slot, with the most promising first."""

    items: np.ndarray  # (n_listed,): the item in each slot
    slots: np.ndarray  # (n_items,): each item's slot, or n_listed if it has none
    biases: np.ndarray  # (n_slots,), minus infinity in the spare slots at the end
    link_scales: np.ndarray  # (n_slots,): multiplies the sum of the links that reach an item
    scales: np.ndarray  # (n_dense, n_slots): multiplies each dot product
    norms: np.ndarray  # (n_dense, n_slots): the norm of each scaled vector
    tile_bounds: np.ndarray  # (n_tiles, 1 + n_dense): the largest bias and norms


class Parts(NamedTuple):
    """What `select_top` takes as `parts`, from `pack_parts`."""

    vectors: tuple
    link_offsets: tuple
    link_items: tuple
    link_values: tuple


def pack_vectors(tables: Sequence[np.ndarray | None]) -> tuple:
    """A float32 table, or None, for each dense part."""
    padded = [*tables, *[None] * (MOST_PARTS - len(tables))]
    return tuple(_NO_VECTORS if table is None else read_only(table) for table in padded)


def pack_parts(vectors: Sequence[np.ndarray], links: Sequence[SparseRows]) -> Parts:
    """From the dense parts' (n_items, k) vectors and the sparse parts' links by source item."""
    sparse = [*links, *[_NO_LINKS] * (MOST_PARTS - len(links))]
    return Parts(pack_vectors(vectors), *zip(*sparse, strict=True))


def pack_catalogue(
    items: np.ndarray,
    n_items: int,
    biases: np.ndarray,
    link_scales: np.ndarray,
    scales: np.ndarray,
    norms: np.ndarray,
) -> Catalogue:
    """Give slots to `items`, in their order. The last axis of the arrays follows them."""
    n_tiles = (items.size // (3 * _RUN) + 1) * 3 * _RUN // _TILE

    def padded(array: np.ndarray, fill: float = 0) -> np.ndarray:
        out = np.full((*array.shape[:-1], n_tiles * _TILE), fill, np.float32)
        out[..., : items.size] = array
        return out

    slots = np.full(n_items, items.size, np.int32)
    slots[items] = np.arange(items.size)
    biases, norms = padded(biases, -np.inf), padded(norms * np.abs(scales) * (1 + _SLACK))
    bounds = np.vstack([biases, norms]).reshape(1 + len(norms), n_tiles, _TILE).max(axis=2)
    arrays = biases, padded(link_scales, 1), padded(scales), norms, bounds.T.copy()
    return Catalogue(items.astype(np.int32), slots, *arrays)


@inline
def _dot(a: np.ndarray, a_start: int, b: np.ndarray, b_start: int, size: int) -> np.float32:
    sums, whole = splat(_ZERO, 16), size - size % 16
    for j in range(0, whole, 16):
        sums = fma(load(a, a_start + j, 16), load(b, b_start + j, 16), sums)
    if whole < size:
        rest = load_first(a, a_start + whole, size - whole, 16)
        sums = fma(rest, load_first(b, b_start + whole, size - whole, 16), sums)
    return total(sums)


@inline
def _score(
    catalogue: Catalogue, vectors: tuple, queries: np.ndarray, user: int, slot: int, linked: float
) -> np.float32:
    score, item = at(catalogue.biases, slot) + linked, at(catalogue.items, slot)
    start = user * queries.shape[1]
    for part in range(len(catalogue.scales)):
        width = vectors[part].shape[1]
        product = _dot(queries, start, vectors[part], item * width, width)
        score += product * at(catalogue.scales, part * catalogue.biases.size + slot)
        start += width
    return score


@inline
def _most_to_add(catalogue: Catalogue, norms: np.ndarray, first: int, first_part: int) -> Any:
    """For the tile from slot `first`, a bound on the products of the parts from `first_part` on."""
    bounds = splat(_ZERO, _TILE)
    for part in range(first_part, len(catalogue.norms)):
        item_norms = load(catalogue.norms, part * catalogue.biases.size + first, _TILE)
        bounds = fma(item_norms, at(norms, part), bounds)
    return bounds


@inline
def _add_products(
    catalogue: Catalogue,
    vectors: tuple,
    query: np.ndarray,
    norms: np.ndarray,
    cut: float,
    first: int,
    hits: int,
    scores: np.ndarray,
) -> int:
    """Make `_score`'s additions, a part at a time, for the tile's slots in the mask `hits`.

    Returns the mask of those that may still reach `cut`. The others are given up on the way.
    """
    start = 0
    for part in range(len(catalogue.scales)):
        table, left = vectors[part], hits
        width = table.shape[1]
        while left:
            slot = first + trailing_zeros(left)
            left &= left - 1
            if part == 0:
                upcoming = at(catalogue.items, min(slot + _TILE, catalogue.items.size - 1)) * width
                for column in range(0, width, 16):
                    prefetch(table, upcoming + column)
            product = _dot(query, start, table, at(catalogue.items, slot) * width, width)
            scale = at(catalogue.scales, part * catalogue.biases.size + slot)
            scores[np.uint64(slot - first)] += product * scale
        start += width
        hits &= bits(
            load(scores, 0, _TILE) + _most_to_add(catalogue, norms, first, part + 1) >= cut
        )
    return hits


@inline
def _to_beat(score: np.float32) -> np.float32:
    """A little under a score, so that rounding in a bound cannot hide an item that ties with it."""
    return score - _SLACK * abs(score)


@inline
def _follow_links(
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
    n_runs, n_sparse = sums.size // _RUN, len(queries.weights) - n_dense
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
                    marks[slot // np.uint64(_RUN)] = 1


@inline
def _take_marks(marks: np.ndarray, runs: np.ndarray) -> int:
    """Move the first slot of each marked run to `runs`. Returns their number."""
    size = 0
    for first in range(0, marks.size, 64):
        found = bits(load(marks, first, 64) != 0)
        store(marks, first, splat(np.int8(0), 64))
        while found:
            runs[np.uint64(size)] = (first + trailing_zeros(found)) * _RUN
            found &= found - 1
            size += 1
    return size


@inline
def _first_cut(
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
        linked = load(sums, first, _RUN) * load(catalogue.link_scales, first, _RUN)
        promises = linked + load(catalogue.biases, first, _RUN)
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
        keys[place] = make_key(_score(catalogue, vectors, queries, user, slot, amount), slot)
    move_best_first(keys[:size], n)
    return _to_beat(key_score(keys[n - 1]))


@inline
def _take_hopeful(
    catalogue: Catalogue,
    norms: np.ndarray,
    cut: float,
    sums: np.ndarray,
    runs: np.ndarray,
    slots: np.ndarray,
    linked: np.ndarray,
) -> int:
    """Clear `sums`, and list those of items that could reach `cut`, with or without their links."""
    size, nothing = 0, splat(_ZERO, _RUN)
    for first in runs:
        amounts = load(sums, first, _RUN) * load(catalogue.link_scales, first, _RUN)
        store(sums, first, nothing)
        bounds = load(catalogue.biases, first, _RUN) + where(amounts > _ZERO, amounts, nothing)
        for part in range(len(catalogue.norms)):
            item_norms = load(catalogue.norms, part * catalogue.biases.size + first, _RUN)
            bounds = fma(item_norms, at(norms, part), bounds)
        found = bits(bounds >= cut) & bits(amounts != _ZERO)
        while found:
            place = trailing_zeros(found)
            found &= found - 1
            slots[np.uint64(size)], linked[np.uint64(size)] = first + place, lane(amounts, place)
            size += 1
    return size


@helper
def _link_scratch(n_slots: int) -> tuple:
    """The sums of links by slot, a mark for each run of slots, and room to list those runs."""
    n_runs = n_slots // _RUN
    marks = np.zeros(-(-n_runs // 64) * 64, np.int8)
    return np.zeros(n_slots, np.float32), marks, np.empty(n_runs, np.int64)


@inline
def _transpose_tile(catalogue: Catalogue, vectors: tuple, first: int, tile: np.ndarray) -> None:
    """Fill (depth, _TILE) with the scaled vectors of the slots from `first`."""
    for place in range(min(_TILE, catalogue.items.size - first)):
        item, row = catalogue.items[first + place], 0
        upcoming = catalogue.items[min(first + place + 2, catalogue.items.size - 1)]
        for part in range(len(catalogue.scales)):
            source, scale = vectors[part], catalogue.scales[part, first + place]
            width = source.shape[1]
            for j in range(0, width, 16):
                prefetch(source, upcoming * width + j)
            for j in range(width):
                tile[np.uint64((row + j) * _TILE + place)] = scale * at(source, item * width + j)
            row += width


@inline
def _multiply_tile(
    tile: np.ndarray, queries: np.ndarray, first_user: int, users: np.ndarray, out: np.ndarray
) -> None:
    """Fill the users' rows of `out` with their products, four users at a time."""
    depth, last = queries.shape[1], users.size - 1
    for index in range(0, users.size, 4):
        a, b = users[index], users[min(index + 1, last)]
        c, d = users[min(index + 2, last)], users[min(index + 3, last)]
        sum_a = sum_b = sum_c = sum_d = splat(_ZERO, _TILE)
        for j in range(depth):
            column, start = load(tile, j * _TILE, _TILE), first_user * depth + j
            sum_a = fma(column, at(queries, start + a * depth), sum_a)
            sum_b = fma(column, at(queries, start + b * depth), sum_b)
            sum_c = fma(column, at(queries, start + c * depth), sum_c)
            sum_d = fma(column, at(queries, start + d * depth), sum_d)
        store(out, a * _TILE, sum_a)
        store(out, b * _TILE, sum_b)
        store(out, c * _TILE, sum_c)
        store(out, d * _TILE, sum_d)


@helper
def _walk_tiles(
    catalogue: Catalogue,
    vectors: tuple,
    queries: np.ndarray,
    first_user: int,
    held: tuple,
    norms: np.ndarray,
    cuts: np.ndarray,
    keys: np.ndarray,
    best: np.ndarray,
) -> None:
    """Step 2, for as many users as `best` has rows.

    `held` is their linked items: where each user's start, and the slots and sums, each user's
    ending in a slot past the last.
    """
    cursors, slots, linked = held
    n_users, n = best.shape
    n_dense, n_slots = catalogue.norms.shape
    tile = np.zeros(queries.shape[1] * _TILE, np.float32)
    products, bounds = np.empty((n_users, _TILE), np.float32), np.empty(n_users, np.float32)
    scores = np.zeros(_TILE, np.float32)
    sizes, needy = np.zeros(n_users, np.int64), np.empty(n_users + 1, np.int64)
    visitors = np.empty(n_users + 1, np.int64)
    for first in range(0, n_slots, _TILE):
        tile_bounds = catalogue.tile_bounds[first // _TILE]
        n_needy = n_visitors = 0
        for user in range(n_users):
            bound = _ZERO
            for part in range(n_dense):
                bound += at(norms, user * MOST_PARTS + part) * at(tile_bounds, 1 + part)
            is_needy = bound + at(tile_bounds, 0) >= at(cuts, user)
            bounds[user], needy[np.uint64(n_needy)] = bound, user
            visitors[np.uint64(n_visitors)] = user
            n_needy += is_needy
            n_visitors += is_needy | (at(slots, at(cursors, user)) < first + _TILE)
        is_multiplied = n_needy >= _LEAST_FOR_PRODUCT and n_dense > 0
        if is_multiplied:
            _transpose_tile(catalogue, vectors, first, tile)
            _multiply_tile(tile, queries, first_user, needy[:n_needy], products)

        for visitor in range(n_visitors):
            user = at(visitors, visitor)
            bound, cut = at(bounds, user), at(cuts, user)
            if is_multiplied and bound + at(tile_bounds, 0) >= cut:
                upper = load(products, user * _TILE, _TILE) + _SLACK * bound
            else:
                upper = _most_to_add(catalogue, norms[user], first, 0)
            store(scores, 0, splat(_ZERO, _TILE))
            cursor = at(cursors, user)
            while at(slots, cursor) < first + _TILE:
                scores[np.uint64(at(slots, cursor) - first)] = at(linked, cursor)
                cursor += 1
            cursors[np.uint64(user)] = cursor
            sparse_scores = load(catalogue.biases, first, _TILE) + load(scores, 0, _TILE)
            upper = upper + sparse_scores
            # Barred items and spare slots score minus infinity.
            hits = bits(upper >= cut) & bits(upper > np.float32(-np.inf))
            if not hits:
                continue
            store(scores, 0, sparse_scores)
            query = queries[first_user + user]
            hits = _add_products(catalogue, vectors, query, norms[user], cut, first, hits, scores)
            while hits:
                slot, score = first + trailing_zeros(hits), at(scores, trailing_zeros(hits))
                hits &= hits - 1
                if score >= at(cuts, user):
                    keys[user, sizes[user]] = make_key(score, at(catalogue.items, slot))
                    sizes[user] += 1
                    if sizes[user] == keys.shape[1]:
                        move_best_first(keys[user], n)
                        sizes[user], cuts[user] = n, _to_beat(key_score(keys[user, n - 1]))

    for user in range(n_users):
        if sizes[user] > n:
            move_best_first(keys[user, : sizes[user]], n)
        for place in range(n):
            best[user, place] = keys[user, place] if place < sizes[user] else NO_KEY


@helper
def _select_tasks(
    queue: np.ndarray,
    catalogue: Catalogue,
    parts: Parts,
    queries: Queries,
    barred: tuple,
    task_users: int,
    best: np.ndarray,
) -> None:
    barred_offsets, barred_items = barred
    (n_users, n), n_slots = best.shape, catalogue.biases.size
    sums, marks, runs = _link_scratch(n_slots)
    room = min(_MOST_HELD, (task_users - 1) * (n_slots + 1))
    slots, linked = np.empty(room + n_slots + 1, np.int32), np.empty(room + n_slots + 1, np.float32)
    cursors, cuts = np.empty(task_users, np.int64), np.empty(task_users, np.float32)
    norms = np.empty((task_users, MOST_PARTS), np.float32)
    keys = np.empty((task_users, n + n // 2 + 1), np.int64)
    favoured = np.empty(3 * n, np.int64)
    vectors, depth = parts.vectors, queries.vectors.shape[1]
    for task in claim(queue, -(-n_users // task_users)):
        first, last, size = task * task_users, min((task + 1) * task_users, n_users), 0
        for user in range(first, last):
            row, start = user - first, user * depth
            for part in range(len(catalogue.norms)):
                width = vectors[part].shape[1]
                norms[row, part] = np.sqrt(
                    _dot(queries.vectors, start, queries.vectors, start, width)
                )
                start += width
            _follow_links(catalogue, parts, queries, user, sums, marks)
            for entry in range(barred_offsets[user], barred_offsets[user + 1]):
                slot = catalogue.slots[barred_items[entry]]
                sums[slot], marks[slot // _RUN] = -np.inf, 1
            reached = runs[: _take_marks(marks, runs)]
            cut = _first_cut(catalogue, vectors, queries.vectors, user, sums, reached, favoured, n)
            cursors[row], cuts[row] = size, cut
            size += _take_hopeful(
                catalogue, norms[row], cut, sums, reached, slots[size:], linked[size:]
            )
            slots[size] = n_slots
            size += 1
            if size > room or user == last - 1:
                held, lists = (cursors, slots, linked), best[first : user + 1]
                _walk_tiles(
                    catalogue, vectors, queries.vectors, first, held, norms, cuts, keys, lists
                )
                first, size = user + 1, 0


# Numba works out a named tuple's type in Python, in microseconds; a plain tuple's it looks up.
@kernel(lambda n_workers, *_: 10**6 * (n_workers - 1))
def _select(
    n_workers: int,
    queue: np.ndarray,
    catalogue: tuple,
    vectors: tuple,
    link_offsets: tuple,
    link_items: tuple,
    link_values: tuple,
    queries: tuple,
    barred: tuple,
    task_users: int,
    best: np.ndarray,
) -> None:
    for _ in prange(n_workers):
        parts = Parts(vectors, link_offsets, link_items, link_values)
        _select_tasks(
            queue, Catalogue(*catalogue), parts, Queries(*queries), barred, task_users, best
        )


def select_top(
    catalogue: Catalogue, parts: Parts, queries: Queries, barred: tuple, n: int
) -> Listed:
    """Each user's n best items, or as many as are left.

    `barred` is the offsets and items of a row for each user, of items to leave out.
    """
    n_users = len(queries.vectors)
    keys = np.empty((n_users, n), np.int64)
    if keys.size:
        n_workers = min(thread_count(), -(-n_users // _LEAST_FOR_PRODUCT))
        task_users = min(_TASK_USERS, -(-n_users // n_workers), _MOST_HELD // n + 1)
        _select(n_workers, new_queue(), catalogue[:], *parts, queries[:], barred, task_users, keys)
    return listed(keys)


@helper
def _score_tasks(
    queue: np.ndarray,
    catalogue: Catalogue,
    parts: Parts,
    queries: Queries,
    candidates: tuple,
    scores: np.ndarray,
) -> None:
    offsets, items = candidates
    n_listed = catalogue.items.size
    sums, marks, runs = _link_scratch(catalogue.biases.size)
    for user in claim(queue, offsets.size - 1):
        _follow_links(catalogue, parts, queries, user, sums, marks)
        for entry in range(offsets[user], offsets[user + 1]):
            slot = catalogue.slots[items[entry]]
            scores[entry] = -np.inf
            if slot < n_listed:
                amount = sums[slot] * catalogue.link_scales[slot]
                scores[entry] = _score(
                    catalogue, parts.vectors, queries.vectors, user, slot, amount
                )
        for run in range(_take_marks(marks, runs)):
            store(sums, runs[run], splat(_ZERO, _RUN))


@kernel(lambda n_workers, *_: 10**6 * (n_workers - 1))
def _score_all(
    n_workers: int,
    queue: np.ndarray,
    catalogue: tuple,
    vectors: tuple,
    link_offsets: tuple,
    link_items: tuple,
    link_values: tuple,
    queries: tuple,
    candidates: tuple,
    scores: np.ndarray,
) -> None:
    for _ in prange(n_workers):
        parts = Parts(vectors, link_offsets, link_items, link_values)
        _score_tasks(queue, Catalogue(*catalogue), parts, Queries(*queries), candidates, scores)


def score_candidates(
    catalogue: Catalogue, parts: Parts, queries: Queries, offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """The score of each user's own row of items; minus infinity for those with no slot."""
    scores, n_workers = np.empty(items.size, np.float32), min(thread_count(), offsets.size - 1)
    candidates = read_only(offsets), read_only(items)
    _score_all(n_workers, new_queue(), catalogue[:], *parts, queries[:], candidates, scores)
    return scores
