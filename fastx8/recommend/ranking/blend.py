"""A weighted sum of signals, in the form that the top-N kernel scores."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastx8._base.checks import read_only
from fastx8._kernels.signals.products import add_product
from fastx8._kernels.signals.top_n import Catalogue, Queries, pack_catalogue, pack_parts
from fastx8._kernels.signals.views import N_VIEWS, RECENT, WHOLE, mix_views
from fastx8.recommend.signals.base import (
    ItemFactors,
    ItemLinks,
    ItemScores,
    ItemVectors,
    Signals,
    signal_and_view,
)
from fastx8.recommend.signals.history import Profiles

_NO_ORDER = np.zeros(0, np.int32)


class People(NamedTuple):
    """Those who ask for lists."""

    profiles: Profiles
    # Their rows of each factorisation, by the name of its `ItemFactors` signal.
    factors: Mapping[str, np.ndarray]


class Blend:
    """The signals whose weight is not zero. A signal's `units` are its score at weight 1."""

    def __init__(
        self,
        signals: Signals,
        weights: Mapping[str, float],
        units: Mapping[str, float],
        n_items: int,
    ) -> None:
        self.n_items = n_items
        # For each signal, the multiple of each view of the history, and the sum of its weights.
        mixes: dict[str, np.ndarray] = {}
        self._shares: dict[str, float] = {}
        for weight_name, weight in weights.items():
            if weight:
                name, view = signal_and_view(weight_name)
                mix = mixes.setdefault(name, np.zeros(N_VIEWS, np.float32))
                mix[view] = weight / units.get(weight_name, 1)
                self._shares[name] = self._shares.get(name, 0) + abs(weight)
        used = [(name, signals[name]) for name in mixes]
        self.dense = {name: s for name, s in used if isinstance(s, ItemVectors)}
        self.sparse = {name: s.links for name, s in used if isinstance(s, ItemLinks)}
        self.biases = np.zeros(n_items, np.float32)
        for name, signal in used:
            if isinstance(signal, ItemScores):
                self.biases += mixes[name][WHOLE] * signal.scores
            elif isinstance(signal, ItemFactors):
                self.biases += mixes[name][WHOLE] * signal.vectors[:, -1]
        rows = [mixes[name] for name in (*self.dense, *self.sparse)]
        self._mixes = np.array(rows, np.float32).reshape(-1, N_VIEWS)
        self._needs_order = bool(self._mixes[:, RECENT:].any())
        self.parts = pack_parts([s.vectors for s in self.dense.values()], [*self.sparse.values()])
        self.depth = sum(signal.vectors.shape[1] for signal in self.dense.values())

    def entry_weights(self, profiles: Profiles) -> np.ndarray:
        """How much each entry of the histories counts: a row for each dense, then sparse signal."""
        (offsets, _, grades), counts, times = profiles
        weights = np.empty((len(self._mixes), grades.size), np.float32)
        order = profiles.order() if self._needs_order else _NO_ORDER
        mix_views(offsets, grades, counts, times, order, self._mixes, weights)
        return weights

    def queries(self, people: People) -> Queries:
        offsets, items, _ = people.profiles.rows
        return self.queries_of(offsets, items, self.entry_weights(people.profiles), people.factors)

    def queries_of(
        self,
        offsets: np.ndarray,
        items: np.ndarray,
        weights: np.ndarray,
        factors: Mapping[str, np.ndarray],
    ) -> Queries:
        """From rows of items and their `entry_weights`. Factors that are not given are zero."""
        vectors = np.zeros((offsets.size - 1, self.depth), np.float32)
        queries, first = Queries.of(vectors, offsets, items, weights[len(self.dense) :]), 0
        for part, (name, signal) in enumerate(self.dense.items()):
            last = first + signal.vectors.shape[1]
            if not isinstance(signal, ItemFactors):
                rows = queries.offsets, queries.history, weights[part]
                add_product(rows, self.parts.vectors[part], vectors, first)
            elif name in factors:
                vectors[:, first : last - 1] = self._mixes[part, WHOLE] * factors[name]
            first = last
        return queries

    def item_vectors(self) -> np.ndarray:
        """(n_items, depth + 1): all but the links, as products with a query's vector and a 1."""
        scaled = [signal.vectors * signal.scales[:, None] for signal in self.dense.values()]
        return np.column_stack([*scaled, self.biases])

    @cached_property
    def _order(self) -> np.ndarray:
        """All items, from those that are likely to score high. It affects only the speed."""
        promise = self.biases.copy()
        for name, signal in self.dense.items():
            lengths = signal.norms * signal.scales
            promise += self._shares[name] * lengths / max(lengths.max(), 1e-30)
        return read_only(np.argsort(-promise, kind="stable").astype(np.int32))

    def catalogue(
        self, allowed: np.ndarray | None = None, gains: np.ndarray | None = None
    ) -> Catalogue:
        """The items that the mask allows, or all. `gains` are positive, and multiply the scores."""
        items = self._order if allowed is None else self._order[allowed[self._order]]
        return self.catalogue_of(items, gains)

    def catalogue_of(
        self, items: np.ndarray, gains: np.ndarray | None = None, with_biases: bool = True
    ) -> Catalogue:
        """These distinct items, in their order."""
        own_gains = np.ones(items.size, np.float32) if gains is None else gains[items]
        shape = len(self.dense), items.size
        scales = np.reshape([s.scales[items] * own_gains for s in self.dense.values()], shape)
        norms = np.reshape([s.norms[items] for s in self.dense.values()], shape)
        biases = self.biases[items] * own_gains if with_biases else np.zeros(items.size)
        return pack_catalogue(items, self.n_items, biases, own_gains, scales, norms)
