"""What every signal wants to know of the whole data."""

from typing import NamedTuple

import numpy as np

from fastx8._kernels.ratings.grouping import count_keys
from fastx8.recommend.signals.history import History, Profiles, UserBlocks, ticks

_TIME_SAMPLE = 50_000


class Totals(NamedTuple):
    # The number of users of each item.
    counts: np.ndarray
    # An even sample of the entries' times, sorted. It is empty if they do not differ.
    times: np.ndarray
    has_repeats: bool
    # Those with any entry.
    n_users: int


def _times_of(block: History | Profiles, step: int) -> list[np.ndarray]:
    times = np.zeros(0) if block.times is None else block.times
    # At random, as a fixed step could fall in with histories of one length.
    if step > 1 and times.size:
        times = times[np.random.default_rng(0).integers(times.size, size=times.size // step)]
    return [ticks(times)]


def sample_times(blocks: UserBlocks, n_entries: int) -> np.ndarray:
    """As `Totals.times`."""
    times = np.sort(np.concatenate(blocks.sum(_times_of, n_entries // _TIME_SAMPLE)))
    return times if times.size and times[0] < times[-1] else times[:0]


def _count(block: Profiles, n_items: int) -> np.ndarray:
    others = np.count_nonzero(block.counts > 1), np.count_nonzero(block.rows.counts())
    return np.append(count_keys(block.rows.partners, n_items), others)


def totals_of(blocks: UserBlocks, n_items: int) -> Totals:
    counts, (n_repeated, n_users) = np.split(blocks.sum(_count, n_items), [n_items])
    return Totals(counts, sample_times(blocks, int(counts.sum())), n_repeated > 0, int(n_users))
