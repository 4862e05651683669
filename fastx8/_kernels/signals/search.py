"""The NDCG of each user's candidates as one signal's weight takes several steps at once."""

import numpy as np

from fastx8._kernels.runtime import helper, kernel, prange
from fastx8._kernels.runtime.vectors import at, fma, lane, load, splat, where

N_STEPS = 8
_TASK_USERS = 64


@helper
def _gain_task(
    task: int,
    candidates: tuple,
    scores: np.ndarray,
    signal: np.ndarray,
    steps: np.ndarray,
    discounts: np.ndarray,
    gains: np.ndarray,
) -> None:
    offsets, n_hits = candidates
    step, nothing = load(steps, 0, N_STEPS), splat(np.int32(0), N_STEPS)
    for user in range(task * _TASK_USERS, min((task + 1) * _TASK_USERS, n_hits.size)):
        for hit in range(offsets[user], offsets[user] + n_hits[user]):
            own, ranks = fma(step, signal[hit], splat(scores[hit], N_STEPS)), nothing
            # Hits come first in a row, and lose ties to what follows them.
            for other in range(offsets[user], hit):
                theirs = fma(step, at(signal, other), splat(at(scores, other), N_STEPS))
                ranks = ranks + where(theirs > own, nothing + 1, nothing)
            for other in range(hit + 1, offsets[user + 1]):
                theirs = fma(step, at(signal, other), splat(at(scores, other), N_STEPS))
                ranks = ranks + where(theirs >= own, nothing + 1, nothing)
            for s in range(N_STEPS):
                if lane(ranks, s) < discounts.size:
                    gains[s, user] += discounts[lane(ranks, s)]


@kernel(lambda candidates, scores, *_: 4 * scores.size)
def add_gains(
    candidates: tuple,
    scores: np.ndarray,
    signal: np.ndarray,
    steps: np.ndarray,
    discounts: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Add to `gains[s, user]` the discounts at the hits' ranks by `scores + steps[s] * signal`.

    `candidates` is each user's offset into those two, and how many of their first are hits.
    """
    for task in prange(-(-gains.shape[1] // _TASK_USERS)):
        _gain_task(np.int64(task), candidates, scores, signal, steps, discounts, gains)
