"""Item features: the cosine of an item's description with those of the history.

It needs no events, so it is no family, and it serves items that nobody has picked yet. A common tag
would link nearly all items, so those go into vectors with the numbers. Rare ones become links.
"""

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows, transpose
from fastx8._kernels.signals.pairs import pair_sums
from fastx8.recommend.blas import one_blas_thread
from fastx8.recommend.signals.base import ItemLinks, ItemVectors, Signal, Signals
from fastx8.recommend.signals.low_rank import NAMES as LOW_RANK_SIGNALS

PRIORS = {
    "features": 0.1,
    "features_recent": 0.0,
    "features_last": 0.05,
    "rare_tags": 0.05,
    "rare_tags_recent": 0.0,
    "rare_tags_last": 0.05,
}

_COMMON_TAGS = 32
_MOST_LINKS = 128
# In the regression an item counts by this power of its users, as rare items' vectors are noisy.
# Tuned on ml-latest-small.
_COUNT_POWER = 0.5


def signals_of(tags: SparseRows, tag_weights: np.ndarray, numbers: np.ndarray) -> dict[str, Signal]:
    """From a row of tags and of numbers for each item. Common tags have the lowest weights."""
    n_items, common = len(numbers), np.argsort(tag_weights, kind="stable")[:_COMMON_TAGS]
    columns = np.full(tag_weights.size, -1)
    columns[common] = np.arange(common.size)
    is_common = columns[tags.partners] >= 0
    vectors = np.hstack([np.zeros((n_items, common.size), np.float32), numbers])
    vectors[tags.owners()[is_common], columns[tags.partners[is_common]]] = tags.values[is_common]

    signals: dict[str, Signal] = {}
    if vectors.size:
        signals["features"] = ItemVectors(vectors, np.ones(n_items, np.float32))
    if tag_weights.size > common.size:
        by_tag = transpose(tags.where(~is_common), tag_weights.size)
        signals["rare_tags"] = ItemLinks(pair_sums(by_tag, np.ones(n_items), _MOST_LINKS))
    return signals


@one_blas_thread()
def suggested_vectors(
    signals: Signals, in_fit: np.ndarray, counts: np.ndarray
) -> dict[str, Signal]:
    """The low-rank signals, with vectors for the items that the fit lacked.

    They are a ridge regression of the other items' vectors on their features. Cosines alone would
    miss which kinds of items are popular, and which kinds go together.
    """
    features = signals.get("features")
    if not isinstance(features, ItemVectors):
        return {}
    described = np.column_stack([features.vectors, np.ones(in_fit.size, np.float32)])
    is_new = ~in_fit & features.vectors.any(axis=1)
    weighted = described * (in_fit * counts**_COUNT_POWER).astype(np.float32)[:, None]
    gram = weighted.T @ described + np.eye(described.shape[1])
    suggested: dict[str, Signal] = {}
    for name in LOW_RANK_SIGNALS:
        if isinstance(signal := signals.get(name), ItemVectors):
            weights = np.linalg.solve(gram, (weighted.T * signal.scales) @ signal.vectors)
            vectors, scales = signal.vectors.copy(), signal.scales.copy()
            scales[is_new] = np.average(scales, weights=counts * in_fit + 1e-9)
            vectors[is_new] = described[is_new] @ weights / scales[is_new, None]
            suggested[name] = ItemVectors(vectors, scales)
    return suggested
