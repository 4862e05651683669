"""Holding out a tenth of the training data, to learn the weights on.

With times it is the latest tenth. Without, it is a random tenth of some users' entries. Each block
decides by itself, and gives the same answer each time that it is asked.
"""

from typing import NamedTuple

import numpy as np

from fastx8.recommend.signals.history import History, UserBlocks, ticks
from fastx8.recommend.signals.totals import sample_times

_HELD_SHARE = 0.1
_MOST_USERS = 4000
# Where users are visits, few have a history from before the cutoff. Below this number, a user
# without one is asked part of the way through their own entries.
_FEW_RETURNING = 500


class Holdout(NamedTuple):
    # In ticks: entries from this time on are held out. None holds out at random.
    cutoff: int | None
    # The chance of each user to be in the sample.
    chance: float
    asks_midway: bool
    seed: int

    def is_slight(self) -> bool:
        """Whether so little is held out that signals learned without it are as good."""
        return self.cutoff is None and self.chance * _HELD_SHARE < 0.01


def _size(block: History) -> int:
    return block.items.size


def _count_users(block: History, cutoff: int | None) -> np.ndarray:
    """How many users would have an entry held out, and how many of them would keep one."""
    sizes = np.diff(block.offsets)
    if cutoff is None or block.times is None:
        return np.full(2, (1 - (1 - _HELD_SHARE) ** sizes).sum())
    held = np.diff(np.flatnonzero(ticks(block.times) >= cutoff).searchsorted(block.offsets))
    return np.array([np.count_nonzero(held), np.count_nonzero((held > 0) & (held < sizes))])


def plan_holdout(blocks: UserBlocks, seed: int) -> Holdout:
    times, cutoff = sample_times(blocks, blocks.sum(_size)), None
    if times.size:
        cutoff = int(times[int((1 - _HELD_SHARE) * times.size)])
        # Times may be so coarse that this one starts far too early.
        if times.searchsorted(cutoff) < times.size / 2:
            cutoff = int(times[times.searchsorted(cutoff, "right")]) if cutoff < times[-1] else None
    n_users, n_returning = blocks.sum(_count_users, cutoff)
    chance = min(_MOST_USERS / max(n_users, 1), 1)
    return Holdout(cutoff, chance, n_returning * chance < _FEW_RETURNING, seed)


def _draw(block: History, plan: Holdout) -> tuple[np.ndarray, np.ndarray, np.random.Generator]:
    """Which users are in the sample, and which entries are held out."""
    rng, sizes = np.random.default_rng([plan.seed, block.items.size]), np.diff(block.offsets)
    is_sampled = rng.random(sizes.size) < plan.chance
    if plan.cutoff is not None and block.times is not None:
        return is_sampled, ticks(block.times) >= plan.cutoff, rng
    is_held = is_sampled.repeat(sizes)
    is_held[is_held] = rng.random(np.count_nonzero(is_held)) < _HELD_SHARE
    return is_sampled, is_held, rng


def kept_part(block: History, plan: Holdout) -> History:
    return block.where(~_draw(block, plan)[1])


def sampled_users(block: History, plan: Holdout) -> list[tuple[History, History]]:
    """The histories of the block's users in the sample, and what they went on to pick."""
    is_sampled, is_held, rng = _draw(block, plan)
    n_held = np.diff(np.flatnonzero(is_held).searchsorted(block.offsets))
    users = np.flatnonzero(is_sampled & (n_held > 0))
    sample, is_held = block.take(users), block._replace(values=is_held).take(users).values
    if plan.asks_midway and plan.cutoff is not None and sample.times is not None:
        sizes, times = np.diff(sample.offsets), ticks(sample.times)
        midway = times[sample.offsets[:-1] + rng.integers(sizes)]
        is_held &= times >= np.where(n_held[users] == sizes, midway, plan.cutoff).repeat(sizes)
    return [(sample.where(~is_held), sample.where(is_held))]
