"""Sums over pairs of items that share a user, kept to each item's strongest partners."""

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.ratings.grouping import SparseRows, offsets_from, transpose
from fastx8._kernels.runtime import claim, helper, inline, kernel, new_queue, prange, thread_count
from fastx8._kernels.runtime.vectors import at, prefetch
from fastx8._kernels.signals.keys import key_item, make_key, move_best_first

# All pairs would cost the sum of the users' squared counts. So an item is paired with about this
# many items of one user at most, and makes about this many pairs in all. Even samples stand for the
# rest. Neither limit cost any NDCG on the MovieLens sets.
MOST_PARTNERS = 512
MOST_PAIRS = 200_000
_TASK_ITEMS = 32


@inline
def _add(sums: np.ndarray, seen: np.ndarray, n_seen: int, item: int, amount: np.float32) -> int:
    """Add a positive amount to an item's sum, and list the item if it is new."""
    before = at(sums, item)
    seen[np.uint64(n_seen)] = item
    sums[np.uint64(item)] = before + amount
    return n_seen + (before == 0)


@inline
def _sum_nearby(
    by_user: tuple,
    users: np.ndarray,
    places: np.ndarray,
    taper: np.ndarray,
    sums: np.ndarray,
    seen: np.ndarray,
) -> int:
    """Add up one item's pairs, given its users and its places in their rows."""
    offsets, items, values = by_user
    n_seen, reach = 0, taper.size // 2
    for entry in range(users.size):
        ahead = min(entry + 4, users.size - 1)
        prefetch(items, at(offsets, at(users, ahead)) + at(places, ahead))
        prefetch(values, at(offsets, at(users, ahead)) + at(places, ahead))
        start, stop = offsets[users[entry]], offsets[users[entry] + 1]
        place = start + places[entry]
        for other in range(max(start, place - reach), min(stop, place + reach + 1)):
            amount = at(values, place) * at(values, other) * at(taper, other - place + reach)
            n_seen = _add(sums, seen, n_seen, at(items, other), amount)
    return n_seen


@inline
def _sum_all(
    by_user: tuple,
    users: np.ndarray,
    places: np.ndarray,
    n_pairs: int,
    most_pairs: int,
    sums: np.ndarray,
    seen: np.ndarray,
) -> int:
    """As `_sum_nearby`, over whole rows."""
    offsets, items, values = by_user
    n_seen, user_step = 0, 1 + n_pairs // most_pairs
    # With many pairs, it is quicker to look for the items afterwards than to list them on the way.
    lists_on_the_way = n_pairs // user_step < sums.size
    for entry in range(0, users.size, user_step):
        upcoming = at(users, min(entry + 2 * user_step, users.size - 1))
        for other in range(
            at(offsets, upcoming), min(at(offsets, upcoming + 1), at(offsets, upcoming) + 128), 16
        ):
            prefetch(items, other)
            prefetch(values, other)
        start, stop = offsets[users[entry]], offsets[users[entry] + 1]
        step = 1 + (stop - start) // MOST_PARTNERS
        weight = values[start + places[entry]] * np.float32(step * user_step)
        first = start + entry // user_step % step
        if lists_on_the_way:
            for other in range(first, stop, step):
                n_seen = _add(sums, seen, n_seen, at(items, other), weight * at(values, other))
        else:
            for other in range(first, stop, step):
                sums[np.uint32(at(items, other))] += weight * at(values, other)
    if not lists_on_the_way:
        for item in range(sums.size):
            seen[np.uint64(n_seen)] = item
            n_seen += at(sums, item) != 0
    return n_seen


@helper
def _sum_tasks(
    queue: np.ndarray,
    by_user: tuple,
    by_item: tuple,
    taper: np.ndarray,
    worth: np.ndarray,
    out: tuple,
    sizes: np.ndarray,
) -> None:
    item_offsets, users, places, n_pairs, most_pairs = by_item
    out_offsets, out_items, out_sums = out
    sums, keys = np.zeros(worth.size, np.float32), np.empty(worth.size + 1, np.int64)
    for task in claim(queue, -(-worth.size // _TASK_ITEMS)):
        for item in range(task * _TASK_ITEMS, min((task + 1) * _TASK_ITEMS, worth.size)):
            first, last = item_offsets[item], item_offsets[item + 1]
            own_users, own_places = users[first:last], places[first:last]
            if taper.size:
                n_seen = _sum_nearby(by_user, own_users, own_places, taper, sums, keys)
            else:
                n_seen = _sum_all(
                    by_user, own_users, own_places, n_pairs[item], most_pairs, sums, keys
                )
            size = 0
            for index in range(n_seen):
                other = at(keys, index)
                keys[np.uint64(size)] = make_key(at(sums, other) * at(worth, other), other)
                size += other != item
            start, room = out_offsets[item], out_offsets[item + 1] - out_offsets[item]
            if size > room:
                move_best_first(keys[:size], room)
            sizes[item] = min(size, room)
            for index in range(sizes[item]):
                other = key_item(at(keys, index))
                out_items[start + index], out_sums[start + index] = other, at(sums, other)
            for index in range(size):
                sums[np.uint64(key_item(at(keys, index)))] = 0
            sums[item] = 0


@kernel(lambda n_workers, queue, by_user, *_: 20 * by_user[1].size)
def _sum(
    n_workers: int,
    queue: np.ndarray,
    by_user: tuple,
    by_item: tuple,
    taper: np.ndarray,
    worth: np.ndarray,
    out: tuple,
    sizes: np.ndarray,
) -> None:
    for _ in prange(n_workers):
        _sum_tasks(queue, by_user, by_item, taper, worth, out, sizes)


@kernel()
def _close_gaps(rows: tuple, offsets: np.ndarray) -> None:
    """Move the rows, which have spare room at their ends, up to the new offsets."""
    old_offsets, items, sums = rows
    for row in range(offsets.size - 1):
        shift = old_offsets[row] - offsets[row]
        for entry in range(offsets[row], offsets[row + 1]):
            items[np.uint64(entry)] = at(items, entry + shift)
            sums[np.uint64(entry)] = at(sums, entry + shift)


@kernel()
def _measure_rows(
    offsets: np.ndarray, items: np.ndarray, places: np.ndarray, n_pairs: np.ndarray
) -> None:
    """Fill each entry's place in its row, and count the pairs that each item will make."""
    for row in range(offsets.size - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            places[entry] = entry - offsets[row]
            n_pairs[at(items, entry)] += min(offsets[row + 1] - offsets[row] - 1, MOST_PARTNERS)


def pair_sums(
    by_user: SparseRows,
    worth: np.ndarray,
    keep: int,
    taper: np.ndarray | None = None,
    share: float = 1.0,
) -> SparseRows:
    """For each item, the sums over users of its value times each other item's value.

    Values must be positive. Each item keeps the `keep` partners with the highest sum times `worth`.
    With a `taper` of 2r + 1 positive weights, only entries within r places of each other in a row
    pair up, and the one at distance d counts `taper[r + d]` times. Rows that are only a `share`
    of all the entries make that share of `MOST_PAIRS`.
    """
    places, n_pairs = np.empty(by_user.partners.size, np.int32), np.zeros(worth.size, np.int64)
    _measure_rows(by_user.offsets, by_user.partners, places, n_pairs)
    by_item = transpose(by_user.with_values(places), worth.size)
    del places
    room_offsets = offsets_from(np.minimum(n_pairs, min(keep, worth.size - 1)))
    out = room_offsets, np.empty(room_offsets[-1], np.int32), np.empty(room_offsets[-1], np.float32)
    sizes = np.empty(worth.size, np.int64)
    taper = np.zeros(0, np.float32) if taper is None else taper.astype(np.float32)
    worth = worth.astype(np.float32)
    _sum(
        thread_count(),
        new_queue(),
        by_user[:],
        (*by_item, n_pairs, int(share * MOST_PAIRS) + 1),
        taper,
        worth,
        out,
        sizes,
    )
    offsets = offsets_from(sizes)
    _close_gaps(out, offsets)
    return SparseRows.of(offsets, out[1][: offsets[-1]], out[2][: offsets[-1]])


@helper
def _keep_tasks(queue: np.ndarray, rows: tuple, worth: np.ndarray, out: tuple) -> None:
    offsets, items, values = rows
    out_offsets, out_items, out_values = out
    n_rows, keys = offsets.size - 1, np.empty(worth.size, np.int64)
    for task in claim(queue, -(-n_rows // _TASK_ITEMS)):
        for row in range(task * _TASK_ITEMS, min((task + 1) * _TASK_ITEMS, n_rows)):
            start, size = offsets[row], offsets[row + 1] - offsets[row]
            room = out_offsets[row + 1] - out_offsets[row]
            for place in range(size):
                strength = at(values, start + place) * at(worth, at(items, start + place))
                keys[np.uint64(place)] = make_key(strength, place)
            if size > room:
                move_best_first(keys[:size], room)
            for place in range(room):
                source, target = start + key_item(at(keys, place)), out_offsets[row] + place
                out_items[target], out_values[target] = at(items, source), at(values, source)


@kernel(lambda n_workers, queue, rows, *_: 4 * rows[1].size)
def _keep(n_workers: int, queue: np.ndarray, rows: tuple, worth: np.ndarray, out: tuple) -> None:
    for _ in prange(n_workers):
        _keep_tasks(queue, rows, worth, out)


def strongest(rows: SparseRows, worth: np.ndarray, keep: int) -> SparseRows:
    """Each row's `keep` entries with the highest value times their partner's `worth`."""
    if rows.counts().max(initial=0) <= keep:
        return rows
    offsets = offsets_from(np.minimum(rows.counts(), keep))
    out = offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    _keep(thread_count(), new_queue(), rows[:], read_only(worth.astype(np.float32)), out)
    return SparseRows.of(*out)
