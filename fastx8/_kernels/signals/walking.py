"""Step 2 of a list: walk the catalogue in tiles, past all that cannot reach a user's best."""

from typing import Any

import numpy as np

from fastx8._kernels.runtime import helper, inline
from fastx8._kernels.runtime.vectors import (
    at,
    bits,
    fma,
    load,
    prefetch_span,
    splat,
    store,
    trailing_zeros,
)
from fastx8._kernels.signals.catalogue import MOST_PARTS, SLACK, TILE, ZERO, Catalogue, dot, to_beat
from fastx8._kernels.signals.keys import (
    NO_KEY,
    key_score,
    make_key,
    move_best_first,
)

# With fewer users who need a tile, transposing it costs more than it saves.
LEAST_FOR_PRODUCT = 8


@inline
def _most_to_add(catalogue: Catalogue, norms: np.ndarray, first: int, first_part: int) -> Any:
    """For the tile from slot `first`, a bound on the products of the parts from `first_part` on."""
    bounds = splat(ZERO, TILE)
    for part in range(first_part, len(catalogue.norms)):
        item_norms = load(catalogue.norms, part * catalogue.biases.size + first, TILE)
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
    """Make `score_of`'s additions, a part at a time, for the tile's slots in the mask `hits`.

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
                upcoming = at(catalogue.items, min(slot + TILE, catalogue.items.size - 1)) * width
                prefetch_span(table, upcoming, width)
            product = dot(query, start, table, at(catalogue.items, slot) * width, width)
            scale = at(catalogue.scales, part * catalogue.biases.size + slot)
            scores[np.uint64(slot - first)] += product * scale
        start += width
        hits &= bits(load(scores, 0, TILE) + _most_to_add(catalogue, norms, first, part + 1) >= cut)
    return hits


@inline
def _transpose_tile(catalogue: Catalogue, vectors: tuple, first: int, tile: np.ndarray) -> None:
    """Fill (depth, TILE) with the scaled vectors of the slots from `first`."""
    for place in range(min(TILE, catalogue.items.size - first)):
        item, row = catalogue.items[first + place], 0
        upcoming = catalogue.items[min(first + place + 2, catalogue.items.size - 1)]
        for part in range(len(catalogue.scales)):
            source, scale = vectors[part], catalogue.scales[part, first + place]
            width = source.shape[1]
            prefetch_span(source, upcoming * width, width)
            for j in range(width):
                tile[np.uint64((row + j) * TILE + place)] = scale * at(source, item * width + j)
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
        sum_a = sum_b = sum_c = sum_d = splat(ZERO, TILE)
        for j in range(depth):
            column, start = load(tile, j * TILE, TILE), first_user * depth + j
            sum_a = fma(column, at(queries, start + a * depth), sum_a)
            sum_b = fma(column, at(queries, start + b * depth), sum_b)
            sum_c = fma(column, at(queries, start + c * depth), sum_c)
            sum_d = fma(column, at(queries, start + d * depth), sum_d)
        store(out, a * TILE, sum_a)
        store(out, b * TILE, sum_b)
        store(out, c * TILE, sum_c)
        store(out, d * TILE, sum_d)


@helper
def walk_tiles(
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
    """Fill `best`, for as many users as it has rows.

    `held` is their linked items: where each user's start, and the slots and sums, each user's
    ending in a slot past the last.
    """
    cursors, slots, linked = held
    n_users, n = best.shape
    n_dense, n_slots = catalogue.norms.shape
    tile = np.zeros(queries.shape[1] * TILE, np.float32)
    products, bounds = np.empty((n_users, TILE), np.float32), np.empty(n_users, np.float32)
    scores = np.zeros(TILE, np.float32)
    sizes, needy = np.zeros(n_users, np.int64), np.empty(n_users + 1, np.int64)
    visitors = np.empty(n_users + 1, np.int64)
    for first in range(0, n_slots, TILE):
        tile_bounds = catalogue.tile_bounds[first // TILE]
        n_needy = n_visitors = 0
        for user in range(n_users):
            bound = ZERO
            for part in range(n_dense):
                bound += at(norms, user * MOST_PARTS + part) * at(tile_bounds, 1 + part)
            is_needy = bound + at(tile_bounds, 0) >= at(cuts, user)
            bounds[user], needy[np.uint64(n_needy)] = bound, user
            visitors[np.uint64(n_visitors)] = user
            n_needy += is_needy
            n_visitors += is_needy | (at(slots, at(cursors, user)) < first + TILE)
        is_multiplied = n_needy >= LEAST_FOR_PRODUCT and n_dense > 0
        if is_multiplied:
            _transpose_tile(catalogue, vectors, first, tile)
            _multiply_tile(tile, queries, first_user, needy[:n_needy], products)

        for visitor in range(n_visitors):
            user = at(visitors, visitor)
            bound, cut = at(bounds, user), at(cuts, user)
            if is_multiplied and bound + at(tile_bounds, 0) >= cut:
                upper = load(products, user * TILE, TILE) + SLACK * bound
            else:
                upper = _most_to_add(catalogue, norms[user], first, 0)
            store(scores, 0, splat(ZERO, TILE))
            cursor = at(cursors, user)
            while at(slots, cursor) < first + TILE:
                scores[np.uint64(at(slots, cursor) - first)] = at(linked, cursor)
                cursor += 1
            cursors[np.uint64(user)] = cursor
            sparse_scores = load(catalogue.biases, first, TILE) + load(scores, 0, TILE)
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
                        sizes[user], cuts[user] = n, to_beat(key_score(keys[user, n - 1]))

    for user in range(n_users):
        if sizes[user] > n:
            move_best_first(keys[user, : sizes[user]], n)
        for place in range(n):
            best[user, place] = keys[user, place] if place < sizes[user] else NO_KEY
