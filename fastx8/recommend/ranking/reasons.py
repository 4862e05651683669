"""Splitting a score among the signals, and among the items of the history that caused it."""

from collections.abc import Iterator

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8._kernels.signals.candidates import score_candidates
from fastx8._kernels.signals.keys import Listed
from fastx8._kernels.signals.queries import Queries
from fastx8.recommend.ranking.blend import Blend, People
from fastx8.recommend.ranking.ranking import Ranking
from fastx8.recommend.signals.base import ItemFactors, ItemScores, signal_and_view

# Each entry of a history becomes a query of its own, so only so many scores are taken at a time.
_BATCH_SCORES = 2**17


def _by_entry(
    blend: Blend, queries: Queries, lists: SparseRows
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """In batches: an entry of a history, a place in its user's list, and what it adds there."""
    catalogue = blend.catalogue_of(np.unique(lists.partners), with_biases=False)
    owners = np.arange(len(queries.vectors)).repeat(np.diff(queries.offsets))
    size = _BATCH_SCORES // int(lists.counts().max(initial=8)) + 1
    for first in range(0, owners.size, size):
        entries = np.arange(first, min(first + size, owners.size))
        items, weights = queries.history[entries], queries.weights.take(entries, axis=1)
        columns = [np.zeros((entries.size, 0), np.float32)]
        for part, signal in enumerate(blend.dense.values()):
            vectors = signal.vectors[items] * weights[part, :, None]
            columns.append(np.zeros_like(vectors) if isinstance(signal, ItemFactors) else vectors)
        alone = Queries(np.hstack(columns), np.arange(entries.size + 1), items, weights)
        targets = lists.take(owners[entries])
        amounts = score_candidates(catalogue, blend.parts, alone, *targets[:2])
        yield entries.repeat(targets.counts()), targets.values, amounts


def contributions(
    ranking: Ranking, people: People, user: np.ndarray, item: np.ndarray
) -> list[tuple[str, int, float]]:
    """The parts of one score: the weight's name, the history's item or -1, and the amount.

    `user` and `item` hold one code each.
    """
    parts, listed = [], SparseRows(np.arange(2), item, np.arange(1))
    for name, weight in ranking.weights.items():
        if not weight:
            continue
        blend = ranking.blend_of({name: weight})
        query = blend.asking(people)(user)
        if isinstance(ranking.signals[signal_and_view(name)[0]], ItemScores | ItemFactors):
            score = score_candidates(blend.catalogue_of(item), blend.parts, query, *listed[:2])
            parts.append((name, -1, score.item()))
        else:
            for entries, _, amounts in _by_entry(blend, query, listed):
                pairs = zip(query.history[entries].tolist(), amounts.tolist(), strict=True)
                parts += [(name, *pair) for pair in pairs]
    return sorted((part for part in parts if part[2]), key=lambda part: -part[2])


def strongest_causes(blend: Blend, queries: Queries, top: Listed) -> np.ndarray:
    """For each listed item, the liked item of its user's history that adds most to it; or -1."""
    offsets = offsets_from(np.bincount(top.users, minlength=len(queries.vectors)))
    lists = SparseRows(offsets, top.items, np.arange(top.items.size))
    causes, most = np.full(top.items.size, -1, np.int32), np.zeros(top.items.size, np.float32)
    is_liked = queries.weights.sum(axis=0) > 0
    for entries, places, amounts in _by_entry(blend, queries, lists):
        amounts[~is_liked[entries]] = 0
        np.maximum.at(most, places, amounts)
        is_best = (amounts == most[places]) & (amounts > 0)
        causes[places[is_best]] = queries.history[entries[is_best]]
    return causes
