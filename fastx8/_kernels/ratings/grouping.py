"""Stable counting sorts, which group ratings into rows in linear time."""

from typing import NamedTuple

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.runtime import helper, kernel, prange, thread_count
from fastx8._kernels.runtime.vectors import at, prefetch

# Each chunk counts into its own table, so a chunk must outweigh that table.
_LEAST_CHUNK = 500_000
_AHEAD = 16


class SparseRows(NamedTuple):
    """Row r pairs `partners[offsets[r]:offsets[r + 1]]` with as many `values`. All read-only."""

    offsets: np.ndarray
    partners: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, offsets: np.ndarray, partners: np.ndarray, values: np.ndarray) -> "SparseRows":
        return cls(read_only(offsets), read_only(partners), read_only(values))

    def __reduce__(self) -> tuple:
        # Pickling would drop the read-only flags, and every kernel would compile again.
        return SparseRows.of, tuple(self)

    def counts(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def owners(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(self.offsets.size - 1, dtype=np.int32), self.counts())

    def with_values(self, values: np.ndarray) -> "SparseRows":
        return SparseRows(self.offsets, self.partners, read_only(values))

    def take(self, rows: np.ndarray) -> "SparseRows":
        starts = self.offsets[rows]
        counts = self.offsets[rows + 1] - starts
        offsets = offsets_from(counts)
        entries = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)
        return SparseRows.of(offsets, self.partners[entries], self.values[entries])

    def where(self, keep: np.ndarray) -> "SparseRows":
        """The same rows with only the entries that the mask keeps."""
        dropped_before = np.searchsorted(np.flatnonzero(~keep), self.offsets)
        return SparseRows.of(self.offsets - dropped_before, self.partners[keep], self.values[keep])


def offsets_from(counts: np.ndarray) -> np.ndarray:
    offsets = np.zeros(counts.size + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


@helper
def _count_chunk(keys: np.ndarray, counts: np.ndarray) -> None:
    for key in keys:
        counts[np.uint32(key)] += 1


@kernel(lambda keys, bounds, counts: keys.size * (len(counts) - 1))
def _count(keys: np.ndarray, bounds: np.ndarray, counts: np.ndarray) -> None:
    for chunk in prange(len(counts)):
        _count_chunk(keys[bounds[chunk] : bounds[chunk + 1]], counts[chunk])


def _chunk_counts(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    # A stable sort has one outcome, so here the chunks may follow the thread count.
    n_chunks = max(1, min(thread_count(), keys.size // max(_LEAST_CHUNK, 4 * n_keys)))
    bounds = np.array([chunk * keys.size // n_chunks for chunk in range(n_chunks + 1)])
    counts = np.zeros((n_chunks, n_keys), np.int64)
    _count(keys, bounds, counts)
    return bounds, counts


def count_keys(keys: np.ndarray, n_keys: int) -> np.ndarray:
    """`np.bincount`, without its 64-bit copy of the keys."""
    return _chunk_counts(read_only(keys), n_keys)[1].sum(axis=0)


@helper
def _scatter_chunk(
    keys: np.ndarray,
    partners: np.ndarray,
    values: np.ndarray,
    cursors: np.ndarray,
    new_partners: np.ndarray,
    new_values: np.ndarray,
) -> None:
    for entry in range(keys.size):
        upcoming = at(cursors, at(keys, min(entry + _AHEAD, keys.size - 1)))
        prefetch(new_partners, upcoming)
        prefetch(new_values, upcoming)
        key = np.uint32(keys[entry])
        place = np.uint64(cursors[key])
        cursors[key] += 1
        new_partners[place] = partners[entry]
        new_values[place] = values[entry]


@kernel(lambda keys, partners, values, bounds, *_: keys.size * (len(bounds) - 2))
def _scatter(
    keys: np.ndarray,
    partners: np.ndarray,
    values: np.ndarray,
    bounds: np.ndarray,
    cursors: np.ndarray,
    new_partners: np.ndarray,
    new_values: np.ndarray,
) -> None:
    for chunk in prange(len(cursors)):
        start, stop = bounds[chunk], bounds[chunk + 1]
        _scatter_chunk(
            keys[start:stop],
            partners[start:stop],
            values[start:stop],
            cursors[chunk],
            new_partners,
            new_values,
        )


def group(
    keys: np.ndarray, order: np.ndarray, partners: np.ndarray, values: np.ndarray
) -> SparseRows:
    """Row r holds the entries whose int32 key is `order[r]`, in the order they came."""
    keys = read_only(keys)
    bounds, counts = _chunk_counts(keys, order.size)
    offsets = offsets_from(counts.sum(axis=0)[order])
    starts = np.empty(order.size, np.int64)
    starts[order] = offsets[:-1]
    # Where each chunk puts its first entry of each key.
    cursors = starts + np.cumsum(counts, axis=0) - counts
    grouped = np.empty_like(partners), np.empty_like(values)
    _scatter(keys, read_only(partners), read_only(values), bounds, cursors, *grouped)
    return SparseRows.of(offsets, *grouped)


def transpose(rows: SparseRows, n_partners: int) -> SparseRows:
    """The same entries, grouped by partner."""
    return group(rows.partners, np.arange(n_partners), rows.owners(), rows.values)
