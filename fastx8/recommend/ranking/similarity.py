"""How alike two items are: a mean of their cosines in the dense signals, and of their link."""

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.signals.catalogue import Catalogue, pack_catalogue, pack_parts
from fastx8._kernels.signals.queries import Queries
from fastx8.recommend.signals.base import ItemLinks, ItemVectors, Signals

# Each signal's share, among those that the model has.
_SHARES = {
    "links": 1.0,
    "low_rank": 0.8,
    "broad_low_rank": 0.6,
    "rating": 0.4,
    "relevance": 0.6,
    "features": 0.6,
    "rare_tags": 0.3,
}
# A cosine counts c / (c + this) times for an item with c users, as a few place it at random.
# That does not hold for features.
_HALF_TRUSTED_COUNT = 5


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 1e-30)


def _strongest(links: SparseRows) -> np.ndarray:
    strongest, has_any = np.zeros(links.offsets.size - 1, np.float32), links.counts() > 0
    strongest[has_any] = np.maximum.reduceat(links.values, links.offsets[:-1][has_any])
    return strongest


class Similarity:
    """As `Blend`, with items in place of users. Scores lie between -1 and 1."""

    def __init__(self, signals: Signals, counts: np.ndarray) -> None:
        used = {name: signals[name] for name in _SHARES if name in signals}
        total = sum(_SHARES[name] for name in used)
        self._shares = {name: _SHARES[name] / total for name in used}
        self._dense = {name: s for name, s in used.items() if isinstance(s, ItemVectors)}
        self._sparse = {name: s.links for name, s in used.items() if isinstance(s, ItemLinks)}
        self._strongest = {name: _strongest(links) for name, links in self._sparse.items()}
        self._trust = (counts / (counts + _HALF_TRUSTED_COUNT)).astype(np.float32)
        self.parts = pack_parts([s.vectors for s in self._dense.values()], [*self._sparse.values()])
        self.depth = sum(signal.vectors.shape[1] for signal in self._dense.values())

    def queries(self, items: np.ndarray) -> Queries:
        vectors, first = np.zeros((items.size, self.depth), np.float32), 0
        for name, signal in self._dense.items():
            lengths = self._shares[name] * _inverse(signal.norms[items])
            last = first + signal.directions.shape[1]
            vectors[:, first:last] = signal.directions[items] * lengths[:, None]
            first += signal.vectors.shape[1]
        # An item's strongest link counts as a cosine of 1.
        weights = np.zeros((len(self._dense) + len(self._sparse), items.size), np.float32)
        for part, name in enumerate(self._sparse, len(self._dense)):
            weights[part] = self._shares[name] * _inverse(self._strongest[name][items])
        return Queries(vectors, np.arange(items.size + 1), items, weights)

    def catalogue(self, allowed: np.ndarray, gains: np.ndarray | None) -> Catalogue:
        items = np.argsort(-self._trust, kind="stable")
        items = items[allowed[items]]
        norms = np.array([signal.norms[items] for signal in self._dense.values()])
        biases, link_scales = (
            np.zeros(items.size),
            np.ones(items.size) if gains is None else gains[items],
        )
        trust = [
            np.ones(items.size) if name == "features" else self._trust[items]
            for name in self._dense
        ]
        scales = np.array(trust) * link_scales * _inverse(norms)
        return pack_catalogue(items, self._trust.size, biases, link_scales, scales, norms)
