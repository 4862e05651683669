"""What the person picked before. It shows only in lists that allow repeats."""

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8.recommend.signals.base import ItemLinks, Signals
from fastx8.recommend.signals.history import Profiles, UserBlocks
from fastx8.recommend.signals.totals import Totals

PRIORS = {"repeats": 0.3, "repeats_often": 1.5, "repeats_recent": 0.5, "repeats_last": 0.0}


def _each_to_itself(n_items: int) -> Signals:
    links = np.arange(n_items + 1), np.arange(n_items, dtype=np.int32), np.ones(n_items, np.float32)
    return {"repeats": ItemLinks(SparseRows.of(*links))}


def fit(blocks: UserBlocks, totals: Totals, earlier: Signals) -> Signals:
    return _each_to_itself(totals.counts.size) if totals.has_repeats else {}


def refresh(signals: Signals, profiles: Profiles, totals: Totals, new_items: np.ndarray) -> Signals:
    return _each_to_itself(totals.counts.size) if "repeats" in signals else {}
