"""The contract of a signal: three forms that it may take, and what its module provides.

A personal signal is linear in the user's history. So a newcomer needs no training, and a score
splits exactly among the items that caused it. A history can be viewed in four ways, and a signal
has a weight for each view that it uses: "links" is the whole history, "links_often" counts repeats,
"links_recent" fades slowly with each later pick, and "links_last" quickly.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8._kernels.signals.views import LAST, OFTEN, RECENT, WHOLE
from fastx8.recommend.signals.history import Profiles, UserBlocks
from fastx8.recommend.signals.totals import Totals

_VIEWS = {"often": OFTEN, "recent": RECENT, "last": LAST}


def signal_and_view(weight_name: str) -> tuple[str, int]:
    signal, _, ending = weight_name.rpartition("_")
    return (signal, _VIEWS[ending]) if ending in _VIEWS else (weight_name, WHOLE)


def _moved(array: np.ndarray, sources: np.ndarray) -> np.ndarray:
    moved = array[sources]
    moved[sources < 0] = 0
    return moved


@dataclass(frozen=True, eq=False)
class ItemScores:
    """An item scores the same for everyone. Arrays are float32 in all three forms."""

    scores: np.ndarray

    def renumbered(self, sources: np.ndarray) -> "ItemScores":
        """The signal under new item codes, given each one's old code, or -1 for a new item."""
        return ItemScores(_moved(self.scores, sources))


@dataclass(frozen=True, eq=False)
class ItemLinks:
    """Each item in a history adds its row of `links` to the scores."""

    links: SparseRows

    def renumbered(self, sources: np.ndarray) -> "ItemLinks":
        kept = np.flatnonzero(sources >= 0)
        new_codes = np.full(self.links.offsets.size - 1, -1, np.int32)
        new_codes[sources[kept]] = kept
        targets = new_codes[self.links.partners]
        links = self.links._replace(partners=targets)
        if kept.size < new_codes.size:
            links = links.where((targets >= 0) & (new_codes >= 0).repeat(links.counts()))
        return ItemLinks(SparseRows.of(offsets_from(_moved(links.counts(), sources)), *links[1:]))


@dataclass(frozen=True, eq=False)
class ItemVectors:
    """An item scores its scale times its vector's dot product with the history's summed vectors."""

    vectors: np.ndarray
    scales: np.ndarray

    def __reduce__(self) -> tuple:
        return type(self), (self.vectors, self.scales)

    @cached_property
    def directions(self) -> np.ndarray:
        """The columns of `vectors` that a user's vector meets."""
        return self.vectors

    @cached_property
    def norms(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", self.directions, self.directions))

    def renumbered(self, sources: np.ndarray) -> "ItemVectors":
        return ItemVectors(_moved(self.vectors, sources), _moved(self.scales, sources))


class ItemFactors(ItemVectors):
    """The items of a factorisation, which also gives the users' vectors and keeps both up to date.

    The last column is a bias, which is added as it is. A user's vector has a zero there.
    """

    @cached_property
    def directions(self) -> np.ndarray:
        return self.vectors[:, :-1]


Signal = ItemScores | ItemLinks | ItemVectors
Signals = Mapping[str, Signal]


class Family(Protocol):
    """A module that learns one or a few signals."""

    # Where the search for each weight starts, and what stands when there is too little to learn
    # from. At weight 1, a signal's best item for a user scores 1 on average.
    PRIORS: dict[str, float]

    def fit(self, blocks: UserBlocks, totals: Totals, known: Signals) -> Signals:
        """Learn the signals that suit this data, from blocks of `Profiles`.

        `known` holds the signals of the families before it. It may also hold this family's own,
        learned from most of the same data, to start from.
        """

    def refresh(
        self, signals: Signals, profiles: Profiles, totals: Totals, new_items: np.ndarray
    ) -> Signals:
        """Those of its signals that change cheaply, given everyone's profiles after an update.

        `new_items` are the codes of items that were not in the fit, and have just been picked.
        """
