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

from typing import Any

import numpy as np

from fastx8._kernels.runtime import claim, helper, kernel, new_queue, prange, thread_count
from fastx8._kernels.signals.catalogue import MOST_PARTS, RUN, Catalogue, Parts, dot
from fastx8._kernels.signals.following import (
    first_cut,
    follow_links,
    link_scratch,
    take_hopeful,
    take_marks,
)
from fastx8._kernels.signals.keys import (
    Listed,
    listed,
)
from fastx8._kernels.signals.queries import Queries
from fastx8._kernels.signals.walking import LEAST_FOR_PRODUCT, walk_tiles

_TASK_USERS = 256
# The most linked items, and candidates, that a thread holds for its users at a time.
_MOST_HELD = 2**19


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
    sums, marks, runs = link_scratch(n_slots)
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
                    dot(queries.vectors, start, queries.vectors, start, width)
                )
                start += width
            follow_links(catalogue, parts, queries, user, sums, marks)
            for entry in range(barred_offsets[user], barred_offsets[user + 1]):
                slot = catalogue.slots[barred_items[entry]]
                sums[slot], marks[slot // RUN] = -np.inf, 1
            reached = runs[: take_marks(marks, runs)]
            cut = first_cut(catalogue, vectors, queries.vectors, user, sums, reached, favoured, n)
            cursors[row], cuts[row] = size, cut
            size += take_hopeful(
                catalogue, norms[row], cut, sums, reached, slots[size:], linked[size:]
            )
            slots[size] = n_slots
            size += 1
            if size > room or user == last - 1:
                held, lists = (cursors, slots, linked), best[first : user + 1]
                walk_tiles(
                    catalogue, vectors, queries.vectors, first, held, norms, cuts, keys, lists
                )
                first, size = user + 1, 0


def _work(n_workers: int, queue: np.ndarray, catalogue: tuple, *rest: Any) -> int:
    n_users, n_items = len(rest[-1]), catalogue[0].size
    return (n_workers > 1) * n_users * (n_items + 100) // 2


# Numba works out a named tuple's type in Python, in microseconds; a plain tuple's it looks up.
@kernel(_work)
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
        n_workers = min(thread_count(), -(-n_users // LEAST_FOR_PRODUCT))
        task_users = min(_TASK_USERS, -(-n_users // n_workers), _MOST_HELD // n + 1)
        _select(n_workers, new_queue(), catalogue[:], *parts, queries[:], barred, task_users, keys)
    return listed(keys)
