"""Merging new ratings or events into those that a model holds.

Of two ratings for one pair, the later counts. The counts of events add up.
"""

from dataclasses import dataclass

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._base.checks import read_only
from fastx8._kernels.ratings.grouping import SparseRows, count_keys, offsets_from, transpose
from fastx8.inputs import MAX_MAGNITUDE, ByUser, Events, IdIndex
from fastx8.recommend.factors import ITEMS, USERS

_STRIDE = np.int64(2**31)


def codes_of(ratings: ByUser, indexes: tuple[IdIndex, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each rating's user and item as positions in other indexes, or -1."""
    users, items = indexes[USERS].find(ratings.user_ids), indexes[ITEMS].find(ratings.item_ids)
    return users.repeat(ratings.user_counts), items[ratings.item_codes]


def standard_times(times: np.ndarray) -> np.ndarray:
    """Times as a model keeps them: int64, float64 or datetime64[us]."""
    dtype = {"M": "datetime64[us]", "f": "float64"}.get(times.dtype.kind, "int64")
    return times.astype(dtype, copy=False)


def unknown_time(dtype: np.dtype) -> np.ndarray:
    """The earliest time, for ratings that a model took in before any came with a time."""
    if dtype.kind == "f":
        return np.array(-np.inf)
    return np.array(np.iinfo(np.int64).min + 1).view(dtype)


@dataclass(frozen=True, eq=False)
class Merge:
    """Old and new ratings together, under new codes. Pairs are (users, items)."""

    indexes: tuple[IdIndex, ...]
    # The old code of each user and item, or -1.
    sources: tuple[np.ndarray, ...]
    by_user: SparseRows
    times: np.ndarray | None
    # The places in `by_user` of the ratings taken in, rising, and what each replaced, or NaN.
    entries: np.ndarray
    replaced: np.ndarray

    @cached_property
    def counts(self) -> tuple[np.ndarray, ...]:
        item_counts = count_keys(self.by_user.partners, len(self.indexes[ITEMS]))
        return read_only(self.by_user.counts()), read_only(item_counts)

    @cached_property
    def touched(self) -> list[tuple[np.ndarray, SparseRows]]:
        """The codes and rows of those with a rating taken in. Values are places in `by_user`."""
        offsets, partners, _ = self.by_user
        users = np.unique(offsets.searchsorted(self.entries, "right") - 1).astype(np.int32)
        items = np.unique(partners[self.entries])
        by_user = self.by_user.with_values(np.arange(partners.size)).take(users)
        wanted = np.zeros(len(self.indexes[ITEMS]), bool)
        wanted[items] = True
        places = np.flatnonzero(wanted[partners])
        ranks = (np.cumsum(wanted, dtype=np.int32) - 1)[partners[places]]
        by_item = transpose(SparseRows(places.searchsorted(offsets), ranks, places), items.size)
        return [(users, by_user), (items, by_item)]


def _comparable(old: ByUser, new: ByUser) -> tuple[np.ndarray, np.ndarray] | None:
    """Both sets' times in one dtype. New ratings without times are as late as any so far."""
    before, after = old.timestamps, new.timestamps
    given = [standard_times(times) for times in (before, after) if times is not None]
    if not given:
        return None
    kinds = ["dates" if times.dtype.kind == "M" else "numbers" for times in given]
    if kinds[0] != kinds[-1]:
        raise TypeError(
            f"the new timestamps are {kinds[-1]}, but the model's are {kinds[0]}, such as "
            f"{given[0].max()}; convert them to {kinds[0]}"
        )
    dtype = np.result_type(*given)
    if before is None:
        before = np.full(len(old), unknown_time(dtype))
    if after is None:
        after = np.full(len(new), before.max())
    return before.astype(dtype, copy=False), after.astype(dtype, copy=False)


def merge_histories(old: ByUser, new: ByUser) -> Merge:
    """Each has a pair at most once."""
    was, added = (old.user_index, old.item_index), (new.user_index, new.item_index)
    indexes = tuple(a.union(b) for a, b in zip(was, added, strict=True))
    sources = tuple(a.find(b.ids) for a, b in zip(was, indexes, strict=True))
    users, items = codes_of(new, indexes)
    offsets = offsets_from(np.append(old.user_counts, 0)[sources[USERS]])
    partners = old.item_codes
    if indexes[ITEMS] is not was[ITEMS]:
        partners = np.flatnonzero(sources[ITEMS] >= 0).astype(np.int32)[partners]

    # Both sets are sorted by user and item, so a search among these users' ratings places each.
    distinct, ranks = np.unique(users, return_inverse=True)
    own = SparseRows(offsets, partners, old.by_user.values).take(distinct)
    own_keys, keys = own.owners() * _STRIDE + own.partners, ranks * _STRIDE + items
    found = own_keys.searchsorted(keys)
    is_new = np.append(own_keys, -1)[found] != keys
    before = found - own.offsets[ranks] + offsets[users]
    gaps, places = before[is_new], before + np.cumsum(is_new) - is_new

    times, is_later = None, np.ones(len(new), bool)
    if both := _comparable(old, new):
        times = np.insert(both[0], gaps, both[1][is_new])
        is_later = both[1] >= times[places]
        times[places[is_later]] = both[1][is_later]
    values, given = old.by_user.values, new.by_user.values
    values = np.insert(values.astype(np.result_type(values, given), copy=False), gaps, np.nan)
    if isinstance(new, Events):
        given, is_later[:] = (given + np.nan_to_num(values[places])).clip(max=MAX_MAGNITUDE), True
    entries = places[is_later]
    replaced = values[entries].astype(float)
    values[entries] = given[is_later]
    offsets += offsets_from(count_keys(users[is_new], len(indexes[USERS])))
    by_user = SparseRows.of(offsets, np.insert(partners, gaps, items[is_new]), values)
    return Merge(indexes, sources, by_user, times, entries, replaced)
