"""The items that a call may list, packed for the top-N kernel and kept for the next call."""

from typing import NamedTuple

import numpy as np

from fastx8._kernels.signals.catalogue import Catalogue
from fastx8.inputs import IdIndex
from fastx8.recommend.item_filter import ItemFilter
from fastx8.recommend.ranking.blend import Blend
from fastx8.recommend.ranking.selection import Quota
from fastx8.recommend.ranking.similarity import Similarity

_MOST_KEPT = 8
# The dial treats items with fewer users than about this alike, so that it does not favour flukes.
_EXTRA_COUNT = 10


class Shelf(NamedTuple):
    catalogue: Catalogue
    quota: Quota | None
    # The longest list that it can fill.
    room: int


class Shelves:
    """The latest few shelves of one scorer."""

    def __init__(self, scorer: Blend | Similarity, index: IdIndex, counts: np.ndarray) -> None:
        self.scorer, self._index, self._counts = scorer, index, counts
        self._kept: dict[tuple, Shelf] = {}

    def get(
        self,
        item_filter: ItemFilter | None,
        min_ratings: int,
        niche: float,
        mask: np.ndarray | None,
    ) -> Shelf:
        """The items that pass the filter, have enough users, and are in this call's own `mask`."""
        key, kept = (item_filter, min_ratings, niche), self._kept
        if key not in kept and (mask is None or item_filter is not None):
            # Replaced whole and never changed, as other threads may be reading it.
            recent = list(kept.items())[1 - _MOST_KEPT :]
            kept = self._kept = dict([*recent, (key, self._prepare(*key))])
        if mask is None:
            return kept[key]
        allowed, quota = mask & (self._counts >= min_ratings), None
        if item_filter is not None:
            catalogue, quota, _ = kept[key]
            allowed &= catalogue.slots < catalogue.items.size
        return self._pack(allowed, quota, niche)

    def _prepare(self, item_filter: ItemFilter | None, min_ratings: int, niche: float) -> Shelf:
        allowed, quota = (True, None) if item_filter is None else item_filter._resolve(self._index)
        return self._pack(allowed & (self._counts >= min_ratings), quota, niche)

    def _pack(self, allowed: np.ndarray, quota: Quota | None, niche: float) -> Shelf:
        gains = None
        if niche:
            gains = ((self._counts + _EXTRA_COUNT) / (self._counts.mean() + _EXTRA_COUNT)) ** -niche
        catalogue = self.scorer.catalogue(allowed, gains)
        return Shelf(
            catalogue, quota, quota.room(catalogue.items) if quota else catalogue.items.size
        )
