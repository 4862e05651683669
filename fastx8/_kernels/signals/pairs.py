"""Sums over pairs of items that share a user, kept to each item's strongest partners."""

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.ratings.grouping import SparseRows, offsets_from, transpose
from fastx8._kernels.runtime import claim, helper, inline, kernel, new_queue, prange, thread_count
from fastx8._kernels.runtime.vectors import at, bits, load, prefetch, trailing_zeros
from fastx8._kernels.signals.keys import key_item, key_score, make_key, move_best_first

# All pairs would cost the sum of the users' squared counts. So an item is paired with about this
# many items of one user at most, and makes about this many pairs in all. Even samples stand for the
# rest. Neither limit cost any NDCG on the MovieLens sets.
MOST_PARTNERS = 512
MOST_PAIRS = 200_000
_TASK_ITEMS = 32
# With more pairs than this share of the catalogue, it is quicker to scan all the sums afterwards
# than to list the items on the way.
_SCANNED_SHARE = 1 / 16
_RUN = 32
_LEAST_STRENGTH = np.finfo(np.float32).tiny


@inline
def _add(sums: np.ndarray, seen: np.ndarray, n_seen: int, item: int, amount: np.float32) -> int:
    """Add a positive amount to an item's sum, and list a new item unless `seen` is empty."""
    before = at(sums, item)
    sums[np.uint32(item)] = before + amount
    if not seen.size:
        return 0
    seen[np.uint64(n_seen)] = item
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
        upcoming = at(offsets, at(users, ahead)) + at(places, ahead)
        for other in (upcoming - reach, upcoming + reach):
            prefetch(items, other)
            prefetch(values, other)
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
    user_step: int,
    sums: np.ndarray,
    seen: np.ndarray,
) -> int:
    """As `_sum_nearby`, over the whole rows of every `user_step`-th user."""
    offsets, items, values = by_user
    n_seen = 0
    for entry in range(0, users.size, user_step):
        prefetch(offsets, at(users, min(entry + 6 * user_step, users.size - 1)))
        upcoming = at(users, min(entry + 2 * user_step, users.size - 1))
        for other in range(
            at(offsets, upcoming), min(at(offsets, upcoming + 1), at(offsets, upcoming) + 128), 16
        ):
            prefetch(items, other)
            prefetch(values, other)
        start, stop = offsets[users[entry]], offsets[users[entry] + 1]
        step = 1 + (stop - start) // MOST_PARTNERS
        weight = values[start + places[entry]] * np.float32(step * user_step)
        for other in range(start + entry // user_step % step, stop, step):
            n_seen = _add(sums, seen, n_seen, at(items, other), weight * at(values, other))
    return n_seen


@inline
def _offer(keys: np.ndarray, size: int, bar: np.float32, key: int, room: int) -> tuple:
    """Add a key. When they are many, keep the best, and raise the bar for the rest."""
    keys[np.uint64(size)] = key
    if size < 2 * room:
        return size + 1, bar
    move_best_first(keys[: size + 1], room)
    return room, key_score(keys[room - 1])


@inline
def _best_partners(
    sums: np.ndarray, worth: np.ndarray, seen: np.ndarray, keys: np.ndarray, room: int
) -> int:
    """Put the keys of the `room` best of those `seen`, or else of all, first. Counts them."""
    size, bar = 0, _LEAST_STRENGTH
    if seen.size:
        for other in seen:
            strength = at(sums, other) * at(worth, other)
            if strength >= bar:
                size, bar = _offer(keys, size, bar, make_key(strength, other), room)
    else:
        for first in range(0, sums.size, _RUN):
            found = bits(load(sums, first, _RUN) * load(worth, first, _RUN) >= bar)
            while found:
                other = first + trailing_zeros(found)
                found &= found - 1
                key = make_key(at(sums, other) * at(worth, other), other)
                size, bar = _offer(keys, size, bar, key, room)
    if size > room:
        move_best_first(keys[:size], room)
    return min(size, room)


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
    room_to_list = np.empty(worth.size + 1, np.int32)
    for task in claim(queue, -(-sizes.size // _TASK_ITEMS)):
        for item in range(task * _TASK_ITEMS, min((task + 1) * _TASK_ITEMS, sizes.size)):
            first, last = item_offsets[item], item_offsets[item + 1]
            own_users, own_places = users[first:last], places[first:last]
            start, room = out_offsets[item], out_offsets[item + 1] - out_offsets[item]
            if not room:
                continue
            user_step = 1 + n_pairs[item] // most_pairs
            n_made = own_users.size * taper.size if taper.size else n_pairs[item] // user_step
            is_scanned = n_made > _SCANNED_SHARE * sums.size
            seen = room_to_list[: 0 if is_scanned else room_to_list.size]
            if taper.size:
                n_seen = _sum_nearby(by_user, own_users, own_places, taper, sums, seen)
            else:
                n_seen = _sum_all(by_user, own_users, own_places, user_step, sums, seen)
            sums[item] = 0
            sizes[item] = _best_partners(sums, worth, seen[:n_seen], keys, room)
            for index in range(sizes[item]):
                other = key_item(at(keys, index))
                out_items[start + index], out_sums[start + index] = other, at(sums, other)
            for index in range(n_seen):
                sums[np.uint32(at(seen, index))] = 0
            if is_scanned:
                for other in range(sums.size):
                    sums[other] = 0


@kernel(lambda n_workers, queue, by_user, *_: 4 * by_user[1].size)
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
    sizes = np.zeros(worth.size, np.int64)
    taper = np.zeros(0, np.float32) if taper is None else taper.astype(np.float32)
    worth = np.pad(worth.astype(np.float32), (0, -worth.size % _RUN))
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
