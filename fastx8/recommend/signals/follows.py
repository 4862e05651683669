"""What follows what: items that the same person picks within a few steps of each other."""

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8.recommend.signals.base import ItemLinks, Signals
from fastx8.recommend.signals.history import Profiles, UserBlocks
from fastx8.recommend.signals.pair_sums import PairSums
from fastx8.recommend.signals.totals import Totals

PRIORS = {"follows_recent": 0.3, "follows_last": 0.6}

# Tuned on Beauty. A pair counts less with each step between its two, and less again backward.
_STEPS = 0.75 ** np.arange(10)
_TAPER = np.concatenate([0.25 * _STEPS[::-1], [1], _STEPS])
_EXTRA_COUNT, _SOURCE_POWER, _TARGET_POWER = 10, 0.6, 0.3
_MOST_LINKS = 128


def _pairs(block: Profiles, counts: np.ndarray, worth: np.ndarray) -> PairSums:
    offsets, items, _ = block.rows
    in_order = items[block.order() + offsets[:-1].repeat(block.rows.counts())]
    rows = SparseRows.of(offsets, in_order, np.ones(items.size, np.float32))
    return PairSums.of(rows, counts, worth, _MOST_LINKS, _TAPER)


def fit(blocks: UserBlocks, totals: Totals, known: Signals) -> Signals:
    if not totals.times.size:
        return {}
    counts = (totals.counts + _EXTRA_COUNT).astype(np.float32)
    worth = counts**-_TARGET_POWER
    pairs = blocks.sum(_pairs, totals.counts, worth).strongest(_MOST_LINKS)
    values = pairs.values * worth[pairs.partners] * (counts**-_SOURCE_POWER).repeat(pairs.counts())
    return {"follows": ItemLinks(pairs.with_values(values))}


def refresh(signals: Signals, profiles: Profiles, totals: Totals, new_items: np.ndarray) -> Signals:
    """The pairs stay as they are until the next fit."""
    return {}
