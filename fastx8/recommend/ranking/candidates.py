"""The items that any signal would list for a sample of users, and every signal's score for them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fastx8._base.checks import read_only
from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8._kernels.signals.top_n import score_candidates, select_top
from fastx8.recommend.ranking.blend import Blend, People

_EACH = 40


class Candidates(NamedTuple):
    """A row of items for each user. Hits, which the user went on to pick, come first in it."""

    offsets: np.ndarray
    items: np.ndarray
    n_hits: np.ndarray
    # All that each user went on to pick, found by a signal or not.
    n_wanted: np.ndarray

    @classmethod
    def proposed_by(
        cls, blends: Collection[Blend], people: People, wanted: SparseRows, allow_repeats: bool
    ) -> "Candidates":
        """A wanted item that no blend proposes stays out: its true rivals would be missing."""
        own, n_items = people.profiles.rows, next(iter(blends)).n_items
        n_users = own.offsets.size - 1
        wanted_keys = np.unique(wanted.owners() * np.int64(n_items) + wanted.partners)
        barred = read_only(np.zeros_like(own.offsets)), own.partners
        if not allow_repeats:
            barred, own_keys = own[:2], own.owners() * np.int64(n_items) + own.partners
            wanted_keys = wanted_keys[~_is_among(wanted_keys, own_keys)]
        tops = [
            select_top(b.catalogue(), b.parts, b.queries(people), barred, min(_EACH, n_items))[0]
            for b in blends
        ]
        items = np.sort(np.hstack(tops))
        is_kept = (items >= 0) & (np.diff(items, prepend=-1) > 0)
        users, items = np.nonzero(is_kept)[0], items[is_kept]
        is_hit = _is_among(users * n_items + items, wanted_keys)
        return cls(
            offsets_from(is_kept.sum(axis=1)),
            items[np.argsort(2 * users + ~is_hit, kind="stable")],
            np.bincount(users[is_hit], minlength=n_users),
            np.bincount(wanted_keys // n_items, minlength=n_users),
        )

    def scores(self, blend: Blend, people: People) -> np.ndarray:
        queries = blend.queries(people)
        return score_candidates(blend.catalogue(), blend.parts, queries, self.offsets, self.items)

    def look_up(self, rows: SparseRows) -> np.ndarray:
        """Each candidate's value in its user's sorted row, or zero."""
        keys = rows.owners().astype(np.int64) << 32 | rows.partners
        own = np.arange(self.n_hits.size).repeat(np.diff(self.offsets)) << 32 | self.items
        return np.where(_is_among(own, keys), np.append(rows.values, 0)[keys.searchsorted(own)], 0)

    def unit(self, scores: np.ndarray) -> float:
        """The mean of the users' best scores, over those who have one; or 1."""
        best = np.maximum.reduceat(np.abs(scores), self.offsets[:-1][np.diff(self.offsets) > 0])
        return float(best[best > 1e-20].mean()) if (best > 1e-20).any() else 1.0


def _is_among(keys: np.ndarray, sorted_keys: np.ndarray) -> np.ndarray:
    return np.append(sorted_keys, -1)[sorted_keys.searchsorted(keys)] == keys
