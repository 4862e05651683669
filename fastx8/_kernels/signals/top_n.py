"""Each user's best items by a sum of dense and sparse parts: exact, and in bounded memory.

An item's score is its bias, plus a dot product for each dense part, plus the links that reach it
from the user's history. For a few hundred users at a time:

1. Follow each user's links. The few items that they favour most give a first score to beat.
2. Walk the catalogue in tiles, the most promising first. A dot product is at most the product of
   its norms, so most users skip most tiles. Where many need one, it is multiplied in registers.
3. Those bounds and products only pick candidates. `_score` alone gives an item its score, so a
   list does not depend on the other users in the call, nor on the thread count.

The parts' large arrays are read in place and never repacked, so they can be a mapped file.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.runtime import claim, helper, inline, kernel, new_queue, prange, thread_count
from fastx8._kernels.runtime.vectors import (
    LANES32,
    at,
    bits,
    fma,
    load,
    load_first,
    prefetch,
    splat,
    store,
    total,
    trailing_zeros,
)
from fastx8._kernels.signals.keys import (
    NO_KEY,
    key_item,
    key_score,
    make_key,
    move_best_first,
    split_keys,
)

_TILE = 3 * LANES32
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
    biases: np.ndarray  # (n_slots,), where n_slots fills the last tile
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


class Queries(NamedTuple):
    """A row for each user who asks."""

    vectors: np.ndarray  # (n_users, depth): their vectors for all dense parts, side by side
    offsets: np.ndarray  # (n_users + 1,), into the next two
    history: np.ndarray  # the items whose links are followed
    weights: np.ndarray  # (n_sparse, n_entries): how much each counts in each sparse part

    @classmethod
    def of(
        cls, vectors: np.ndarray, offsets: np.ndarray, history: np.ndarray, weights: np.ndarray
    ) -> "Queries":
        return cls(vectors, read_only(offsets), read_only(history), np.ascontiguousarray(weights))

    def take(self, users: np.ndarray) -> "Queries":
        rows = SparseRows(self.offsets, self.history, np.arange(self.history.size)).take(users)
        return Queries.of(self.vectors[users], *rows[:2], self.weights[:, rows.values])


def pack_parts(vectors: Sequence[np.ndarray], links: Sequence[SparseRows]) -> Parts:
    """From the dense parts' (n_items, k) vectors and the sparse parts' links by source item."""
    dense = [*map(read_only, vectors), *[_NO_VECTORS] * (MOST_PARTS - len(vectors))]
    sparse = [*links, *[_NO_LINKS] * (MOST_PARTS - len(links))]
    return Parts(tuple(dense), *zip(*sparse, strict=True))


def pack_catalogue(
    items: np.ndarray,
    n_items: int,
    biases: np.ndarray,
    link_scales: np.ndarray,
    scales: np.ndarray,
    norms: np.ndarray,
) -> Catalogue:
    """Give slots to `items`, in their order. The last axis of the arrays follows them."""
    n_tiles = -(-items.size // _TILE)

    def padded(array: np.ndarray, fill: float = 0) -> np.ndarray:
        out = np.full((*array.shape[:-1], n_tiles * _TILE), fill, np.float32)
        out[..., : items.size] = array
        return out

    slots = np.full(n_items, items.size, np.int32)
    slots[items] = np.arange(items.size)
    biases, norms = padded(biases, -np.inf), padded(norms * np.abs(scales) * (1 + _SLACK))
    bounds = np.vstack([biases, norms]).reshape(1 + len(norms), n_tiles, _TILE).max(axis=2)
    arrays = biases, padded(link_scales), padded(scales), norms, bounds.T.copy()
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
def _to_beat(score: np.float32) -> np.float32:
    """A little under a score, so that rounding in a bound cannot hide an item that ties with it."""
    return score - _SLACK * abs(score)


@inline
def _follow_links(
    parts: Parts,
    queries: Queries,
    user: int,
    slots: np.ndarray,
    sums: np.ndarray,
    marks: np.ndarray,
) -> None:
    """Add the user's links to `sums`, by slot, and set those slots' bits in `marks`."""
    last = queries.offsets[user + 1]
    for part in range(len(queries.weights)):
        offsets, items = parts.link_offsets[part], parts.link_items[part]
        values = parts.link_values[part]
        for entry in range(queries.offsets[user], last):
            weight, source = queries.weights[part, entry], at(queries.history, entry)
            if weight == 0:
                continue
            ahead = at(offsets, at(queries.history, min(entry + 2, last - 1)))
            prefetch(items, ahead)
            prefetch(values, ahead)
            for link in range(at(offsets, source), at(offsets, source + 1)):
                slot = np.uint32(at(slots, at(items, link)))
                sums[slot] += weight * at(values, link)
                marks[slot] = True


@inline
def _take_marked(
    catalogue: Catalogue, sums: np.ndarray, marks: np.ndarray, slots: np.ndarray, linked: np.ndarray
) -> int:
    """Move the marked sums, in order of slot, to `slots` and `linked`. Returns their number."""
    size, n_listed = 0, catalogue.items.size
    sums[n_listed], marks[n_listed] = 0, 0
    for first in range(0, n_listed, 64):
        found = bits(load(marks, first, 64) != 0)
        if found:
            store(marks, first, splat(np.int8(0), 64))
        while found:
            slot = first + trailing_zeros(found)
            found &= found - 1
            slots[np.uint64(size)] = slot
            linked[np.uint64(size)] = at(sums, slot) * at(catalogue.link_scales, slot)
            sums[np.uint64(slot)] = 0
            size += 1
    return size


@inline
def _first_cut(
    catalogue: Catalogue,
    vectors: tuple,
    queries: np.ndarray,
    user: int,
    slots: np.ndarray,
    linked: np.ndarray,
    keys: np.ndarray,
    n: int,
) -> np.float32:
    """A score that n items reach: the n-th best among those that the links favour most."""
    size, bar, few = 0, np.float32(-np.inf), keys.size // 2
    for index in range(slots.size):
        promise = at(linked, index) + at(catalogue.biases, at(slots, index))
        if promise > bar:
            keys[np.uint64(size)] = make_key(promise, index)
            size += 1
            if size == keys.size:
                move_best_first(keys, few)
                size, bar = few, key_score(keys[few - 1])
    if size < n:
        return np.float32(-np.inf)
    for place in range(size):
        index = key_item(keys[place])
        score = _score(catalogue, vectors, queries, user, slots[index], linked[index])
        keys[place] = make_key(score, index)
    move_best_first(keys[:size], n)
    return _to_beat(key_score(keys[n - 1]))


@inline
def _drop_hopeless(
    catalogue: Catalogue, norms: np.ndarray, cut: float, slots: np.ndarray, linked: np.ndarray
) -> int:
    """Keep the linked items that could reach `cut`, with or without their links."""
    size = 0
    for index in range(slots.size):
        slot, amount = at(slots, index), at(linked, index)
        bound = at(catalogue.biases, slot) + max(amount, _ZERO)
        for part in range(len(catalogue.norms)):
            bound += at(norms, part) * at(catalogue.norms, part * catalogue.biases.size + slot)
        slots[np.uint64(size)], linked[np.uint64(size)] = slot, amount
        size += bound >= cut
    return size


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
    own_links = np.zeros(_TILE, np.float32)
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
                upper = splat(_ZERO, _TILE)
                for part in range(n_dense):
                    item_norms = load(catalogue.norms, part * n_slots + first, _TILE)
                    upper = fma(item_norms, at(norms, user * MOST_PARTS + part), upper)
            store(own_links, 0, splat(_ZERO, _TILE))
            cursor = at(cursors, user)
            while at(slots, cursor) < first + _TILE:
                own_links[np.uint64(at(slots, cursor) - first)] = at(linked, cursor)
                cursor += 1
            cursors[np.uint64(user)] = cursor
            upper = upper + (load(catalogue.biases, first, _TILE) + load(own_links, 0, _TILE))
            # Barred items and spare slots score minus infinity.
            hits = bits(upper >= cut) & bits(upper > np.float32(-np.inf))
            while hits:
                place = trailing_zeros(hits)
                hits &= hits - 1
                slot, amount = first + place, at(own_links, place)
                score = _score(catalogue, vectors, queries, first_user + user, slot, amount)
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
    (n_users, n), n_listed = best.shape, catalogue.items.size
    sums, marks = np.zeros(n_listed + 1, np.float32), np.zeros(n_listed + 64, np.int8)
    room = min(_MOST_HELD, (task_users - 1) * (n_listed + 1))
    slots, linked = (
        np.empty(room + n_listed + 1, np.int32),
        np.empty(room + n_listed + 1, np.float32),
    )
    cursors, cuts = np.empty(task_users, np.int64), np.empty(task_users, np.float32)
    norms = np.empty((task_users, MOST_PARTS), np.float32)
    keys = np.empty((task_users, n + n // 2 + 1), np.int64)
    favoured = np.empty(2 * n, np.int64)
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
            _follow_links(parts, queries, user, catalogue.slots, sums, marks)
            for entry in range(barred_offsets[user], barred_offsets[user + 1]):
                slot = catalogue.slots[barred_items[entry]]
                sums[slot], marks[slot] = -np.inf, True
            stop = size + _take_marked(catalogue, sums, marks, slots[size:], linked[size:])
            own_slots, own_linked = slots[size:stop], linked[size:stop]
            cuts[row] = _first_cut(
                catalogue, vectors, queries.vectors, user, own_slots, own_linked, favoured, n
            )
            cursors[row] = size
            size += _drop_hopeless(catalogue, norms[row], cuts[row], own_slots, own_linked) + 1
            slots[size - 1] = catalogue.biases.size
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
) -> tuple[np.ndarray, np.ndarray]:
    """(n_users, n) items, best first and -1 where none is left; and their scores.

    `barred` is the offsets and items of a row for each user, of items to leave out.
    """
    shape = len(queries.vectors), n
    keys, items, scores = (
        np.empty(shape, np.int64),
        np.empty(shape, np.int32),
        np.empty(shape, np.float32),
    )
    if keys.size:
        n_workers = min(thread_count(), -(-shape[0] // _LEAST_FOR_PRODUCT))
        task_users = min(_TASK_USERS, -(-shape[0] // n_workers), _MOST_HELD // n + 1)
        _select(n_workers, new_queue(), catalogue[:], *parts, queries[:], barred, task_users, keys)
        keys.sort()
        split_keys(keys, items, scores)
    return items, scores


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
    sums, marks = np.zeros(n_listed + 1, np.float32), np.zeros(n_listed + 64, np.int8)
    slots, linked = np.empty(n_listed, np.int32), np.empty(n_listed, np.float32)
    for user in claim(queue, offsets.size - 1):
        _follow_links(parts, queries, user, catalogue.slots, sums, marks)
        for entry in range(offsets[user], offsets[user + 1]):
            slot = catalogue.slots[items[entry]]
            scores[entry] = -np.inf
            if slot < n_listed:
                amount = sums[slot] * catalogue.link_scales[slot]
                scores[entry] = _score(
                    catalogue, parts.vectors, queries.vectors, user, slot, amount
                )
        if len(queries.weights):
            _take_marked(catalogue, sums, marks, slots, linked)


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
