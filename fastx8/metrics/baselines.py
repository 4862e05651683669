"""The lists that a recommender has to beat: the same items for everyone."""

import numpy as np

from fastx8.inputs import ByUser

# "Popular now" halves an event's weight each time this share of all events has followed it.
_HALF_LIFE = 0.02


def popular(train: ByUser) -> np.ndarray:
    """The item codes, most often chosen first."""
    return np.argsort(-train.item_counts, kind="stable")


def popular_now(train: ByUser) -> np.ndarray | None:
    """The item codes, most often chosen of late first; None without times."""
    times = train.timestamps
    if times is None:
        return None
    order = np.argsort(times)
    in_order = times[order]
    n_later = times.size - in_order.searchsorted(in_order, "right")
    weights = np.exp2(-n_later / (_HALF_LIFE * times.size))
    return np.argsort(-np.bincount(train.item_codes[order], weights, train.n_items), kind="stable")


def same_for_all(order: np.ndarray, n: int, users: np.ndarray, seen: ByUser | None) -> np.ndarray:
    """(n_users, n): the first items of `order` that each user has not `seen`, and then -1."""
    places = np.tile(np.arange(n), (users.size, 1))
    if seen is not None:
        known = np.flatnonzero(users >= 0)
        rows = seen.by_user.take(users[known])
        owners, ranks = rows.owners(), np.argsort(order)[rows.partners]
        ranks = ranks[np.lexsort((ranks, owners))]
        # A seen item with g unseen ones before it pushes the list's places from g on back by one.
        unseen_before = ranks - (np.arange(ranks.size) - rows.offsets[owners])
        early = unseen_before < n
        pushes = np.zeros_like(places)
        np.add.at(pushes, (known[owners[early]], unseen_before[early]), 1)
        places += pushes.cumsum(axis=1)
    return np.append(order, -1).take(places, mode="clip")
