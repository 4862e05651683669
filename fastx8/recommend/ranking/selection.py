"""Choosing each user's items: from the whole catalogue or their own candidates, and by category."""

from typing import NamedTuple

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8._kernels.signals.candidates import score_candidates
from fastx8._kernels.signals.catalogue import Catalogue, Parts
from fastx8._kernels.signals.keys import Listed
from fastx8._kernels.signals.queries import Queries
from fastx8._kernels.signals.top_n import select_top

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
    users: np.ndarray, items: np.ndarray, scores: np.ndarray, n: int, quota: Quota | None
) -> Listed:
    """From entries that are given user by user and best first."""
    if quota is not None:
        kept = quota.admits(users, items)
        users, items, scores = users[kept], items[kept], scores[kept]
    ranks = (np.arange(1, users.size + 1) - offsets_from(np.bincount(users))[users]).astype(
        np.int32
    )
    return Listed(*(column[ranks <= n] for column in (users, items, ranks, scores)))


def select_candidates(
    catalogue: Catalogue,
    parts: Parts,
    queries: Queries,
    barred: SparseRows,
    n: int,
    quota: Quota | None,
    candidates: SparseRows,
) -> Listed:
    """As `select_top`, from a row of distinct `candidates` for each user."""
    users, items = candidates.owners().astype(np.int64), candidates.partners
    scores = score_candidates(catalogue, parts, queries, candidates.offsets, items).astype(float)
    is_barred = np.isin(
        users << 32 | items, barred.owners().astype(np.int64) << 32 | barred.partners
    )
    order = np.lexsort((items, -scores, users))
    order = order[(np.isfinite(scores) & ~is_barred)[order]]
    return _first_n(users[order], items[order], scores[order], n, quota)


def select_by_quota(
    catalogue: Catalogue, parts: Parts, queries: Queries, barred: SparseRows, n: int, quota: Quota
) -> Listed:
    """As `select_top`, passing over each item whose category is full."""
    short, depth = np.arange(len(queries.vectors)), n
    finished: list[list[np.ndarray]] = []
    while short.size or not finished:
        depth, unfinished = min(_DEEPER * depth, catalogue.items.size), []
        for users in np.array_split(short, short.size * depth // _MOST_ENTRIES + 1):
            own = tuple(column.copy() for column in barred.take(users)[:2])
            deep = select_top(catalogue, parts, queries.take(users), own, depth)
            lists = _first_n(deep.users, deep.items, deep.scores, n, quota)
            has_more = np.bincount(deep.users, minlength=users.size) == depth
            is_short = np.bincount(lists.users, minlength=users.size) < n
            goes_on = is_short & has_more & (depth < catalogue.items.size)
            unfinished.append(users[goes_on])
            done = ~goes_on[lists.users]
            finished.append([column[done] for column in (users[lists.users], *lists[1:])])
        short = np.concatenate(unfinished)
    columns = [np.concatenate(column) for column in zip(*finished, strict=True)]
    order = columns[0].argsort(kind="stable")
    return Listed(*(column[order] for column in columns))
