"""What is popular: of all time, lately and now. Each is an item's share of the picks."""

import numpy as np

from fastx8._kernels.signals.picks import weighted_picks
from fastx8.recommend.signals.base import ItemScores, Signals
from fastx8.recommend.signals.history import LocalBlocks, Profiles, UserBlocks
from fastx8.recommend.signals.totals import Totals

PRIORS = {"popular": 0.1, "popular_lately": 0.3, "popular_now": 0.5}

# As shares of all picks, so that the unit of time does not matter, and a quiet month ages nothing.
_HALF_LIVES = {"popular_lately": 0.1, "popular_now": 0.02}
_PERIODS = 512


def _picks(block: Profiles, n_items: int, starts: np.ndarray, fades: np.ndarray) -> np.ndarray:
    return weighted_picks(block.rows, block.times, n_items, starts, fades).T


def fit(blocks: UserBlocks, totals: Totals, known: Signals) -> Signals:
    times, half_lives = totals.times, _HALF_LIVES if totals.times.size else {}
    starts = np.unique(times[:: times.size // _PERIODS + 1])
    # A period's age is the share of all picks that came after it.
    ages = np.append(1 - times.searchsorted(starts) / max(times.size, 1), 0)
    fades = 0.5 ** (ages[:, None] / np.array([np.inf, *half_lives.values()]))
    picks = blocks.sum(_picks, totals.counts.size, starts, fades)
    shares = (picks / picks.sum(axis=1, keepdims=True).clip(1e-30)).astype(np.float32, "C")
    return dict(zip(["popular", *half_lives], map(ItemScores, shares), strict=True))


def refresh(signals: Signals, profiles: Profiles, totals: Totals, new_items: np.ndarray) -> Signals:
    if "popular" not in signals:
        return {}
    return fit(LocalBlocks([profiles]), totals, signals)
