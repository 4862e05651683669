"""Choosing each user's items: from the whole catalogue or their own candidates, and by category."""

from typing import NamedTuple

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8._kernels.signals.top_n import Catalogue, Parts, Queries, score_candidates, select_top

# Lists that a limit on categories leaves short are drawn again, this many times deeper.
_DEEPER = 4
_MOST_ENTRIES = 2**21


class Quota(NamedTuple):
    """At most `most` items of a category in a list."""

    # Each item's category, or -1 for none.
    categories: np.ndarray
    most: int

    def room(self, items: np.ndarray) -> int:
        """The longest list that these items could fill."""
        sizes = np.bincount(self.categories[items] + 1, minlength=1)
        return int(sizes[0] + sizes[1:].clip(max=self.most).sum())

    def admits(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Which entries may stay, of lists that are given user by user and best first."""
        categories = self.categories[items]
        keys = users * np.int64(self.categories.size + 1) + categories + 1
        order = keys.argsort(kind="stable")
        earlier = np.empty_like(order)
        earlier[order] = np.arange(order.size) - keys[order].searchsorted(keys[order])
        return (earlier < self.most) | (categories < 0)


def _first_n(
    n_users: int, n: int, users: np.ndarray, items: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Entries by user and best first, in the form that `select_top` gives."""
    places = np.arange(users.size) - offsets_from(np.bincount(users, minlength=n_users))[users]
    best, best_scores = np.full((n_users, n), -1, np.int32), np.zeros((n_users, n), np.float32)
    fits = places < n
    best[users[fits], places[fits]] = items[fits]
    best_scores[users[fits], places[fits]] = scores[fits]
    return best, best_scores


def select_candidates(
    catalogue: Catalogue,
    parts: Parts,
    queries: Queries,
    barred: SparseRows,
    n: int,
    quota: Quota | None,
    candidates: SparseRows,
) -> tuple[np.ndarray, np.ndarray]:
    """As `select_top`, from a row of distinct `candidates` for each user."""
    users, items, n_items = candidates.owners(), candidates.partners, np.int64(catalogue.slots.size)
    scores = score_candidates(catalogue, parts, queries, candidates.offsets, items)
    is_barred = np.isin(users * n_items + items, barred.owners() * n_items + barred.partners)
    order = np.lexsort((items, -scores, users))
    order = order[(np.isfinite(scores) & ~is_barred)[order]]
    if quota is not None:
        order = order[quota.admits(users[order], items[order])]
    return _first_n(len(queries.vectors), n, users[order], items[order], scores[order])


def select_by_quota(
    catalogue: Catalogue, parts: Parts, queries: Queries, barred: SparseRows, n: int, quota: Quota
) -> tuple[np.ndarray, np.ndarray]:
    """As `select_top`, passing over each item whose category is full."""
    shape = len(queries.vectors), n
    best, best_scores = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
    short, depth = np.arange(shape[0]), n
    while short.size and best.size:
        depth, unfinished = min(_DEEPER * depth, catalogue.items.size), []
        for rows in np.array_split(short, min(short.size * depth // _MOST_ENTRIES + 1, short.size)):
            deep, scores = select_top(
                catalogue, parts, queries.take(rows), barred.take(rows)[:2], depth
            )
            users, places = np.nonzero(deep >= 0)
            kept = quota.admits(users, deep[users, places])
            entries = users[kept], places[kept]
            best[rows], best_scores[rows] = _first_n(
                rows.size, n, entries[0], deep[entries], scores[entries]
            )
            has_more = (deep[:, -1] >= 0) & (depth < catalogue.items.size)
            unfinished.append(rows[(best[rows, -1] < 0) & has_more])
        short = np.concatenate(unfinished)
    return best, best_scores
