"""Users' histories as the signals see them, and the blocks in which a fit reads them."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastx8._base.checks import read_only
from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8._kernels.signals.views import grade_in_place, order_by_time
from fastx8.inputs import ByUser, merge_repeats
from fastx8.recommend.scale import Scale

# A block's scratch space is several times its size, so one machine also reads large data in blocks.
_BLOCK_ENTRIES = 2**24
_NO_COUNTS, _NO_TIMES = read_only(np.zeros(0, np.float32)), read_only(np.zeros(0, np.int64))
_NO_ORDER = np.zeros(0, np.int32)


class History(NamedTuple):
    """A row for each user, of item codes in rising order. Events may repeat an item."""

    offsets: np.ndarray
    items: np.ndarray
    # Ratings, or the counts of events.
    values: np.ndarray
    times: np.ndarray | None

    @classmethod
    def of(cls, data: ByUser) -> "History":
        return cls(*data.by_user, data.timestamps)

    @classmethod
    def joined(cls, parts: Sequence["History"]) -> "History":
        offsets = offsets_from(np.concatenate([np.diff(part.offsets) for part in parts]))
        _, items, values, times = zip(*parts, strict=True)
        all_times = None if times[0] is None else np.concatenate(times)
        return cls(offsets, np.concatenate(items), np.concatenate(values), all_times)

    @property
    def rows(self) -> SparseRows:
        return SparseRows.of(self.offsets, self.items, self.values)

    def _entries(self, offsets: np.ndarray, entries: np.ndarray | slice) -> "History":
        times = None if self.times is None else self.times[entries]
        return History(offsets, self.items[entries], self.values[entries], times)

    def between(self, first: int, last: int) -> "History":
        """The rows from `first` up to `last`, without a copy."""
        offsets = self.offsets[first : last + 1]
        return self._entries(offsets - offsets[0], slice(offsets[0], offsets[-1]))

    def take(self, users: np.ndarray) -> "History":
        """These users' rows. The code -1 gives an empty row."""
        starts = self.offsets[users]
        sizes = np.where(users < 0, 0, self.offsets[users + 1] - starts)
        offsets = offsets_from(sizes)
        return self._entries(
            offsets, np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(sizes)
        )

    def where(self, keep: np.ndarray) -> "History":
        dropped_before = np.flatnonzero(~keep).searchsorted(self.offsets)
        return self._entries(self.offsets - dropped_before, keep)


class Profiles(NamedTuple):
    """Histories with each item once. `rows.values` are grades: about 1, and below 0 if disliked."""

    rows: SparseRows
    # How often each was picked; empty for ratings.
    counts: np.ndarray
    # int64 that sort as the times do; empty without times.
    times: np.ndarray

    def order(self) -> np.ndarray:
        """For each row, its places from the oldest to the latest; empty without times."""
        if not self.times.size:
            return _NO_ORDER
        order = np.empty(self.times.size, np.int32)
        order_by_time(self.rows.offsets, self.times, order)
        return order


def grade(values: np.ndarray, scale: Scale | None) -> np.ndarray:
    """How much each rating counts as a pick. Events, which have no scale, count as 1."""
    if scale is None:
        return np.ones(values.size, np.float32)
    grades = scale.standardise(values)
    grade_in_place(grades)
    return grades


def ticks(times: np.ndarray) -> np.ndarray:
    """int64 that sort as the times do. Only the order of times matters to a ranking."""
    if times.dtype.kind == "f":
        bits = times.astype(float, copy=False).view(np.int64)
        if bits.min(initial=0) >= 0:
            return bits
        return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
    return times.view(np.int64) if times.itemsize == 8 else times.astype(np.int64)


def profiles_of(history: History, scale: Scale | None) -> Profiles:
    """From ratings on this scale, or with None from events whose repeats are merged."""
    offsets, items, values, times = history
    rows = SparseRows.of(offsets, items, grade(values, scale))
    counts = values if scale is None else _NO_COUNTS
    return Profiles(rows, counts, _NO_TIMES if times is None else read_only(ticks(times)))


def merged(history: History, scale: Scale | None) -> History:
    """Events, which have no scale, with their repeats merged. Ratings have none."""
    if scale is not None:
        return history
    rows, times = merge_repeats(history.rows, history.times)
    return History(*rows, times)


class UserBlocks(Protocol):
    """Blocks of whole users under the same item codes, wherever they are held."""

    def map(self, function: Callable[..., Any], *args: Any) -> "UserBlocks":
        """The blocks `function(block, *args)`, which will be read many times."""

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        """`function(block, *args)` of all blocks, added with `+` in their order."""


@dataclass(frozen=True)
class LocalBlocks:
    """`UserBlocks` in this process."""

    blocks: Sequence[Any]

    @classmethod
    def of(cls, history: History) -> "LocalBlocks":
        n_blocks = history.items.size // _BLOCK_ENTRIES + 1
        starts = history.offsets.searchsorted(np.arange(n_blocks) * history.items.size // n_blocks)
        edges = np.unique(np.append(starts, history.offsets.size - 1)).tolist()
        return cls([history.between(*span) for span in itertools.pairwise(edges)])

    def map(self, function: Callable[..., Any], *args: Any) -> "LocalBlocks":
        return LocalBlocks([function(block, *args) for block in self.blocks])

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        return reduce(add, (function(block, *args) for block in self.blocks))
