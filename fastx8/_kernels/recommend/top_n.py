"""Each user's best items, scored in registers and selected at once: scores never reach memory.

A score is an item's bias plus two dot products: with the user's factors, and with the direction of
the user's taste. Each is at most the product of its norms, so a tile of items whose bound is below
a user's current n-th best is skipped. The result is exact.
"""

from typing import NamedTuple

import numpy as np

from fastx8._kernels.recommend.shortlist import (
    RADIX_PLACES,
    crowd,
    key_item,
    key_score,
    make_key,
    sort_keys,
)
from fastx8._kernels.recommend.tables import aligned_zeros
from fastx8._kernels.runtime import (
    claim,
    helper,
    inline,
    kernel,
    new_queue,
    prange,
    static,
    thread_count,
)
from fastx8._kernels.runtime.tiles import add_outer, repeat, store_tile
from fastx8._kernels.runtime.vectors import (
    LANES32,
    REGISTER_COUNT,
    at,
    bits,
    convert,
    fma,
    load,
    load_first,
    splat,
    total,
    trailing_zeros,
)

TILE = 3 * LANES32
_STRATUM = 16 * TILE
_GROUP = REGISTER_COUNT // 4
# Users who share each tile while it is in the level-1 cache.
_TASK_USERS = 64
_TASK_SCRATCH_BYTES = 2**22
# Threads share one query's catalogue if each gets this much of it.
_PART_FLOATS = 2**21
# They take turns with runs of tiles, so that each meets promising items early.
_RUN_TILES = 64
# Covers the rounding of a float32 dot product of a few hundred terms.
_SLACK = 1e-4


class Catalogue(NamedTuple):
    """Items packed for scoring, the most promising first."""

    tiles: np.ndarray  # (n_tiles, 1 + n_factors + n_tastes, TILE): biases, then the two parts
    bounds: np.ndarray  # (n_tiles, 3): the largest bias, and the largest norm of each part
    items: np.ndarray  # the item code in each slot


class Queries(NamedTuple):
    """Who asks. The code -1 stands for the tables' last row."""

    codes: np.ndarray
    factors: np.ndarray
    n_factors: int
    tastes: np.ndarray
    # Added to each user's taste before it is scaled to length 1. Its size is the taste's.
    common_taste: np.ndarray


class Barred(NamedTuple):
    """Item codes to leave out: rows by user code, rows by position among the queries, and for all.

    Offsets may be empty, for no rows.
    """

    rated_offsets: np.ndarray
    rated: np.ndarray
    own_offsets: np.ndarray
    own: np.ndarray
    shared: np.ndarray


def pack_catalogue(
    items: np.ndarray, biases: np.ndarray, factors: np.ndarray, tastes: np.ndarray
) -> Catalogue:
    """Pack the given item codes; the other arguments have one row for each of them."""
    norms = [np.sqrt(np.einsum("ij,ij->i", x, x, dtype=float)) for x in (factors, tastes)]
    limits = np.column_stack([biases + _SLACK * np.abs(biases), *norms])
    limits[:, 1:] *= 1 + _SLACK
    n_tiles = -(-items.size // TILE)
    order = np.argsort(-(limits[:, 0] + limits[:, 1] / 2 + limits[:, 2]), kind="stable")
    # Among items of like promise, like biases go together, which keeps each tile's bound tight.
    order = order[np.lexsort((-limits[order, 0], np.arange(items.size) // _STRATUM))]
    # The last item fills the spare slots, which the kernel never selects.
    slots = order[np.minimum(np.arange(n_tiles * TILE), items.size - 1)].reshape(n_tiles, TILE)
    tiles = aligned_zeros(n_tiles, 1 + factors.shape[1] + tastes.shape[1], TILE)
    by_slot = tiles.transpose(0, 2, 1)
    by_slot[:, :, 0] = biases[slots]
    by_slot[:, :, 1 : 1 + factors.shape[1]] = factors[slots]
    by_slot[:, :, 1 + factors.shape[1] :] = tastes[slots]
    bounds = limits[slots].max(axis=1).astype(np.float32)
    return Catalogue(tiles, bounds, items[order].astype(np.int32))


@inline
def _norm(vector: np.ndarray) -> float:
    squares = splat(0.0, 8)
    for j in range(0, vector.size, 8):
        x = convert(load_first(vector, j, vector.size - j, 8), np.float64)
        squares = fma(x, x, squares)
    return np.sqrt(total(squares))


@inline
def _write_query(queries: Queries, position: int, query: np.ndarray) -> tuple[float, float]:
    """Fill one user's vector, and return the norms of its two parts."""
    code, k = queries.codes[position], queries.n_factors
    for j in range(k):
        query[j] = queries.factors[code, j]
    taste = query[k:]
    for j in range(taste.size):
        taste[j] = queries.tastes[code, j] + queries.common_taste[j]
    length = _norm(taste)
    for j in range(taste.size if length else 0):
        taste[j] *= 1 / length
    return _norm(query[:k]), np.float64(length > 0)


@inline
def _mark(marks: np.ndarray, items: np.ndarray, start: int, stop: int, bit: int) -> None:
    """Set the items' bits, or with `bit` 0 clear their whole words."""
    for entry in range(start, stop):
        item = at(items, entry)
        word = np.uint64(item >> 6)
        marks[word] = (marks[word] | 1 << (item & 63)) * bit


@inline
def _mark_user(marks: np.ndarray, barred: Barred, code: int, position: int, bit: int) -> None:
    if barred.rated_offsets.size and code >= 0:
        _mark(marks, barred.rated, barred.rated_offsets[code], barred.rated_offsets[code + 1], bit)
    if barred.own_offsets.size:
        _mark(
            marks, barred.own, barred.own_offsets[position], barred.own_offsets[position + 1], bit
        )


@helper
def _select_tasks(
    queue: np.ndarray,
    catalogue: tuple,
    query_fields: tuple,
    barred_fields: tuple,
    n_items: int,
    n_parts: int,
    task_users: int,
    group: int,
    best: np.ndarray,
    best_scores: np.ndarray,
) -> None:
    tiles, bounds, items = catalogue
    queries, barred = Queries(*query_fields), Barred(*barred_fields)
    depth, n = tiles.shape[1] - 1, best.shape[1]
    vectors = np.zeros((task_users, depth), np.float32)
    # For each user: the two norms, and the score to beat.
    limits = np.zeros((3, task_users), np.float32)
    keys = np.empty((task_users + 1, crowd(n) + TILE), np.int64)
    spare, places = keys[task_users], np.empty(RADIX_PLACES, np.uint32)
    sizes = np.empty(task_users, np.int64)
    scores = np.empty((group, TILE), np.float32)
    marks = np.zeros((task_users + 1, n_items // 64 + 1), np.int64)
    _mark(marks[task_users], barred.shared, 0, barred.shared.size, 1)

    for task in claim(queue, n_parts * -(-queries.codes.size // task_users)):
        first, part = task // n_parts * task_users, task % n_parts
        count = min(task_users, queries.codes.size - first)
        for user in range(task_users):
            limits[2, user] = -np.inf if user < count else np.inf
        for user in range(count):
            limits[0, user], limits[1, user] = _write_query(queries, first + user, vectors[user])
            _mark_user(marks[user], barred, queries.codes[first + user], first + user, 1)
            sizes[user] = 0

        for tile in range(len(tiles)):
            if n_parts > 1 and tile // _RUN_TILES % n_parts != part:
                continue
            start = tile * (depth + 1) * TILE
            for leader in range(0, count, group):
                bound = fma(
                    load(limits, leader, group), at(bounds, 3 * tile + 1), at(bounds, 3 * tile)
                )
                bound = fma(
                    load(limits, task_users + leader, group), at(bounds, 3 * tile + 2), bound
                )
                if not bits(bound >= load(limits, 2 * task_users + leader, group)):
                    continue
                sums = repeat(load(tiles, start, TILE), group)
                for j in range(depth):
                    column = load(tiles, start + (j + 1) * TILE, TILE)
                    sums = add_outer(sums, vectors, leader * depth + j, depth, column)
                store_tile(scores, 0, TILE, sums)
                for member in range(group):
                    user = leader + member
                    cut = splat(at(limits, 2 * task_users + user), TILE)
                    hits = bits(load(scores, member * TILE, TILE) >= cut)
                    if not hits or user >= count:
                        continue
                    size = sizes[user]
                    while hits:
                        slot = trailing_zeros(hits)
                        hits &= hits - 1
                        if tile * TILE + slot >= items.size:
                            break
                        item = at(items, tile * TILE + slot)
                        word = marks[user, item >> 6] | marks[task_users, item >> 6]
                        keys[user, size] = make_key(at(scores, member * TILE + slot), item)
                        size += ~word >> (item & 63) & 1
                    if size >= crowd(n):
                        sort_keys(keys[user, :size], spare, places)
                        size, limits[2, user] = n, key_score(keys[user, n - 1])
                    sizes[user] = size

        for user in range(count):
            _mark_user(marks[user], barred, queries.codes[first + user], first + user, 0)
            sort_keys(keys[user, : sizes[user]], spare, places)
            for place in range(n):
                key, row = keys[user, place], (first + user) * n_parts + part
                best[row, place] = key_item(key) if place < sizes[user] else -1
                best_scores[row, place] = key_score(key)


# Numba works out a named tuple's type in Python, in microseconds; a plain tuple's it looks up.
@kernel(lambda n_workers, *_: 10**6 * (n_workers - 1))
def _select(
    n_workers: int,
    queue: np.ndarray,
    catalogue: tuple,
    queries: tuple,
    barred: tuple,
    n_items: int,
    n_parts: int,
    task_users: int,
    group: int,
    best: np.ndarray,
    best_scores: np.ndarray,
) -> None:
    for _ in prange(n_workers):
        _select_tasks(
            queue,
            catalogue,
            queries,
            barred,
            n_items,
            n_parts,
            task_users,
            group,
            best,
            best_scores,
        )


def select_top(
    catalogue: Catalogue, queries: Queries, barred: Barred, n_items: int, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """(n_queries, n) item codes, best first and -1 where none is left; and their scores."""
    n_queries, n_parts = queries.codes.size, 1
    if n_queries == 1:
        if catalogue.tiles.size >= 2 * _PART_FLOATS:
            n_parts = min(thread_count(), catalogue.tiles.size // _PART_FLOATS)
        n_workers, task_users, group = n_parts, 1, 1
    else:
        affordable = _TASK_SCRATCH_BYTES // (n_items // 8 + 16 * n)
        group = _GROUP
        task_users = max(min(_TASK_USERS, affordable, n_queries + group - 1) // group, 1) * group
        n_workers = min(thread_count(), -(-n_queries // task_users))
    shape = n_queries * n_parts, n
    best, scores = np.empty(shape, np.int32), np.empty(shape, np.float32)
    if best.size:
        plan = n_items, n_parts, task_users, static(group)
        _select(n_workers, new_queue(), catalogue[:], queries[:], barred[:], *plan, best, scores)
    if n_parts > 1:
        order = np.lexsort((best.ravel(), -scores.ravel(), best.ravel() < 0))[None, :n]
        return best.take(order), scores.take(order)
    return best, scores
