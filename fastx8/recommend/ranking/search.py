"""The search for weights: one at a time, for the NDCG of the held-out picks.

This is coordinate ascent (Metzler and Croft 2007, "Linear feature-based models for information
retrieval"), with a pull towards the prior weights.
"""

import numpy as np

from fastx8._kernels.signals.search import N_STEPS, add_gains
from fastx8.recommend.ranking.candidates import Candidates

# Deeper than most lists, as more hits make the search less noisy.
_DISCOUNTS = (1 / np.log2(np.arange(2, 52))).astype(np.float32)
_ROUNDS = 5
# What to try for a weight: multiples of itself or, if it is zero, of the sum of all.
_MULTIPLES = np.array([1, 0, 0.3, 0.55, 0.75, 1.35, 1.8, 3])
_SHARES = np.array([0, 0.01, 0.03, 0.08, 0.2, 0.5, 1.5, 5])
# Differences in merit below this, over the root of the users with a hit, may be chance. Such steps
# are averaged, so that a slight change in the data cannot send the search another way.
# Tuned on the splits of the benchmarks together.
_NOISE = 0.07
# A part with a smaller share of the weights would slow every list, and change none.
LEAST_SHARE = 0.004


def search_weights(
    candidates: Candidates, scores: np.ndarray, priors: np.ndarray, pull: float
) -> np.ndarray:
    """A weight for each row of the candidates' `scores`. They add up to 1.

    The search maximises log(NDCG) plus `pull` times the weights' overlap with the `priors`: the sum
    of their geometric means, which is 1 at most. So a small gain does not buy a large move, and an
    even blend wins over a lopsided one that does as well.
    """
    weights = priors = priors / priors.sum()
    if not candidates.n_hits.any():
        return weights
    ideal = _DISCOUNTS.cumsum()[candidates.n_wanted.clip(1, _DISCOUNTS.size) - 1]
    rows = candidates.offsets, candidates.n_hits
    noise = _NOISE / np.sqrt(np.count_nonzero(candidates.n_hits))
    for _ in range(_ROUNDS):
        for index, signal in enumerate(scores):
            trials = np.tile(weights, (N_STEPS, 1))
            trials[:, index] = weights[index] * _MULTIPLES if weights[index] else _SHARES
            steps = (trials[:, index] - weights[index]).astype(np.float32)
            gains = np.zeros((N_STEPS, ideal.size), np.float32)
            total = np.einsum("s,sc->c", weights.astype(np.float32), scores)
            add_gains(rows, total, signal, steps, _DISCOUNTS, gains)
            sums = trials.sum(axis=1, keepdims=True)
            trials /= np.where(sums > 0, sums, 1)
            merit = np.log((gains / ideal).sum(axis=1) + 1e-9)
            merit += pull * np.sqrt(trials * priors).sum(axis=1)
            merit[sums[:, 0] == 0] = -np.inf
            chances = np.exp((merit - merit.max()) / noise)
            weights = chances @ trials / chances.sum()
    weights = np.where(weights < LEAST_SHARE, 0, weights)
    return weights / weights.sum()
