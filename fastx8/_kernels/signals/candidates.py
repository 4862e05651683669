"""The scores of each user's own candidates: the very sums that `select_top` makes."""

from typing import Any

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.runtime import claim, helper, kernel, new_queue, prange, thread_count
from fastx8._kernels.runtime.vectors import (
    splat,
    store,
)
from fastx8._kernels.signals.catalogue import RUN, ZERO, Catalogue, Parts, score_of
from fastx8._kernels.signals.following import follow_links, link_scratch, take_marks
from fastx8._kernels.signals.queries import Queries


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
    sums, marks, runs = link_scratch(catalogue.biases.size)
    for user in claim(queue, offsets.size - 1):
        follow_links(catalogue, parts, queries, user, sums, marks)
        for entry in range(offsets[user], offsets[user + 1]):
            slot = catalogue.slots[items[entry]]
            scores[entry] = -np.inf
            if slot < n_listed:
                amount = sums[slot] * catalogue.link_scales[slot]
                scores[entry] = score_of(
                    catalogue, parts.vectors, queries.vectors, user, slot, amount
                )
        for run in range(take_marks(marks, runs)):
            store(sums, runs[run], splat(ZERO, RUN))


def _work(n_workers: int, *rest: Any) -> int:
    queries, _, scores = rest[-3:]
    return (n_workers > 1) * (scores.size + 2 * Queries(*queries).history.size)


@kernel(_work)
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
