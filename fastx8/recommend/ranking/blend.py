"""A weighted sum of signals, in the form that the top-N kernel scores."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._base.checks import read_only
from fastx8._kernels.signals.catalogue import Catalogue, pack_catalogue, pack_parts, pack_vectors
from fastx8._kernels.signals.queries import Askers, Queries, build_queries
from fastx8._kernels.signals.views import N_VIEWS, RECENT, WHOLE
from fastx8.recommend.scale import Scale
from fastx8.recommend.signals.base import (
    ItemFactors,
    ItemLinks,
    ItemScores,
    ItemVectors,
    Signals,
    signal_and_view,
)
from fastx8.recommend.signals.history import History, ticks

# A bound from the norms of summed vectors lies about this many times above their best score.
# Measured on the 10M generated ratings.
_LOOSENESS = 6
_NO_TIMES = read_only(np.zeros(0, np.int64))


class People(NamedTuple):
    """Those who may ask for lists. Make it with `of`."""

    # The first fields of `Askers`.
    histories: tuple
    # Their `Embeddings.vectors` in each factorisation, by the name of its signal.
    factors: Mapping[str, np.ndarray]

    @classmethod
    def of(
        cls, history: History, scale: Scale | None, factors: Mapping[str, np.ndarray]
    ) -> "People":
        """From ratings on this scale, or with None from events whose repeats are merged."""
        times = _NO_TIMES if history.times is None else read_only(ticks(history.times))
        return cls((*history.rows, times, *(scale[:2] if scale else (0.0, 0.0))), factors)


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

    def asking(self, people: People) -> Callable[[np.ndarray], Queries]:
        """The function from int32 codes of these people to their queries."""
        askers = Askers._make((*people.histories, self._mixes))
        if not self._needs_order:
            askers = askers._replace(times=_NO_TIMES)
        factors = pack_vectors([people.factors.get(name) for name in self.dense])
        return partial(build_queries, askers, self.parts.vectors, factors, self.depth)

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
            looseness = 1 if isinstance(signal, ItemFactors) else _LOOSENESS
            promise += looseness * self._shares[name] * lengths / max(lengths.max(), 1e-30)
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
