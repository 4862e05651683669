"""What the person picked before. It shows only in lists that allow repeats."""

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows, count_keys
from fastx8.recommend.signals.base import ItemLinks, ItemScores, Signals
from fastx8.recommend.signals.history import LocalBlocks, Profiles, UserBlocks
from fastx8.recommend.signals.totals import Totals

PRIORS = {"repeats": 0.3, "repeats_often": 1.5, "repeats_recent": 0.5, "repeats_last": 0.0}

# A link from an item to itself is stronger if its users tend to come back to it, and if it is still
# being picked. Tuned on Online Retail.
_RETURN_POWER, _FRESHNESS_POWER, _EXTRA_COUNT = 0.3, 0.7, 4


def _n_returning(block: Profiles, n_items: int) -> np.ndarray:
    return count_keys(block.rows.partners[block.counts > 1], n_items)


def fit(blocks: UserBlocks, totals: Totals, known: Signals) -> Signals:
    if not totals.has_repeats:
        return {}
    counts, lately = totals.counts, known.get("popular_lately")
    returning = blocks.sum(_n_returning, counts.size)
    returning = returning + _EXTRA_COUNT * returning.sum() / counts.sum()
    strengths = (returning / (counts + _EXTRA_COUNT)) ** _RETURN_POWER
    if isinstance(lately, ItemScores):
        freshness = (lately.scores * counts.sum() + _EXTRA_COUNT) / (counts + _EXTRA_COUNT)
        strengths *= freshness**_FRESHNESS_POWER
    itself = np.arange(counts.size + 1), np.arange(counts.size, dtype=np.int32)
    return {"repeats": ItemLinks(SparseRows.of(*itself, strengths.astype(np.float32)))}


def refresh(signals: Signals, profiles: Profiles, totals: Totals, new_items: np.ndarray) -> Signals:
    return fit(LocalBlocks([profiles]), totals, signals) if "repeats" in signals else {}
