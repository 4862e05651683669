"""Splitting a score among the signals, and among the items of the history that caused it."""

from collections.abc import Iterator

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.signals.top_n import score_candidates
from fastx8.recommend.ranking.blend import Blend, People
from fastx8.recommend.ranking.ranking import Ranking
from fastx8.recommend.signals.base import ItemFactors, ItemScores, signal_and_view
from fastx8.recommend.signals.history import Profiles

# Each entry of a history becomes a query with vectors of its own, so only so many go at a time.
_BATCH_ENTRIES = 2**14


def _by_entry(blend: Blend, profiles: Profiles, lists: np.ndarray) -> Iterator[np.ndarray]:
    """In batches, what each entry of the histories adds to each item of its user's list."""
    catalogue = blend.catalogue_of(np.unique(lists), with_biases=False)
    weights, owners = blend.entry_weights(profiles), profiles.rows.owners()
    for first in range(0, owners.size, _BATCH_ENTRIES):
        batch = slice(first, first + _BATCH_ENTRIES)
        items, offsets = lists[owners[batch]], np.arange(owners[batch].size + 1)
        queries = blend.queries_of(offsets, profiles.rows.partners[batch], weights[:, batch], {})
        scores = score_candidates(
            catalogue, blend.parts, queries, offsets * items.shape[1], items.ravel()
        )
        yield scores.reshape(items.shape)


def contributions(ranking: Ranking, person: People, item: int) -> list[tuple[str, int, float]]:
    """The parts of one score: the weight's name, the history's item or -1, and the amount."""
    parts, listed = [], np.array([[item]], np.int32)
    for name, weight in ranking.weights.items():
        if not weight:
            continue
        blend = ranking.blend_of({name: weight})
        if isinstance(ranking.signals[signal_and_view(name)[0]], ItemScores | ItemFactors):
            one = blend.catalogue_of(listed[0]), blend.parts, blend.queries(person)
            parts.append((name, -1, score_candidates(*one, np.arange(2), listed[0]).item()))
        else:
            amounts = [
                x for b in _by_entry(blend, person.profiles, listed) for x in b[:, 0].tolist()
            ]
            sources = person.profiles.rows.partners.tolist()
            parts += [(name, *part) for part in zip(sources, amounts, strict=True)]
    return sorted((part for part in parts if part[2]), key=lambda part: -part[2])


def strongest_causes(blend: Blend, profiles: Profiles, lists: np.ndarray) -> np.ndarray:
    """For each item of the lists, the liked item of the user's history that adds most; or -1."""
    rows: SparseRows = profiles.rows
    causes, most = np.full(lists.shape, -1, np.int32), np.zeros(lists.shape, np.float32)
    owners, first = rows.owners(), 0
    for amounts in _by_entry(blend, profiles, lists.clip(0)):
        batch = slice(first, first + len(amounts))
        amounts[rows.values[batch] <= 0] = 0
        np.maximum.at(most, owners[batch], amounts)
        entries, places = np.nonzero((amounts == most[owners[batch]]) & (amounts > 0))
        causes[owners[batch][entries], places] = rows.partners[batch][entries]
        first += len(amounts)
    return causes
