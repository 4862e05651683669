"""The items that any signal would list for a sample of users, and every signal's score for them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8._kernels.signals.candidates import score_candidates
from fastx8._kernels.signals.top_n import select_top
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
        n_users, proposed = wanted.offsets.size - 1, []
        for blend in blends:
            queries = blend.asking(people)(np.arange(n_users, dtype=np.int32))
            barred = np.zeros_like(queries.offsets) if allow_repeats else queries.offsets
            problem = blend.catalogue(), blend.parts, queries, (barred, queries.history)
            top = select_top(*problem, min(_EACH, blend.n_items))
            proposed.append(top.users << 32 | top.items)
        keys, wanted_keys = _distinct(np.concatenate(proposed)), _distinct(_keys(*wanted[:2]))
        if not allow_repeats:
            wanted_keys = wanted_keys[
                ~_is_among(wanted_keys, _keys(queries.offsets, queries.history))
            ]
        users, is_hit = keys >> 32, _is_among(keys, wanted_keys)
        return cls(
            offsets_from(np.bincount(users, minlength=n_users)),
            keys[np.argsort(2 * users + ~is_hit, kind="stable")].astype(np.int32),
            np.bincount(users[is_hit], minlength=n_users),
            np.bincount(wanted_keys >> 32, minlength=n_users),
        )

    def scores(self, blend: Blend, people: People) -> np.ndarray:
        queries = blend.asking(people)(np.arange(self.n_hits.size, dtype=np.int32))
        return score_candidates(blend.catalogue(), blend.parts, queries, self.offsets, self.items)

    def look_up(self, rows: SparseRows) -> np.ndarray:
        """Each candidate's value in its user's sorted row, or zero."""
        keys, own = _keys(*rows[:2]), _keys(self.offsets, self.items)
        return np.where(_is_among(own, keys), np.append(rows.values, 0)[keys.searchsorted(own)], 0)

    def unit(self, scores: np.ndarray) -> float:
        """The mean of the users' best scores, over those who have one; or 1."""
        best = np.maximum.reduceat(np.abs(scores), self.offsets[:-1][np.diff(self.offsets) > 0])
        return float(best[best > 1e-20].mean()) if (best > 1e-20).any() else 1.0


def _keys(offsets: np.ndarray, items: np.ndarray) -> np.ndarray:
    return np.arange(offsets.size - 1).repeat(np.diff(offsets)) << 32 | items


def _distinct(keys: np.ndarray) -> np.ndarray:
    """`np.unique`, which hashes, takes many times longer."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]


def _is_among(keys: np.ndarray, sorted_keys: np.ndarray) -> np.ndarray:
    return np.append(sorted_keys, -1)[sorted_keys.searchsorted(keys)] == keys
