"""The items as the top-N kernels take them, and the one way in which a score is summed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastx8._kernels.arrays import read_only
from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.vectors import (
    LANES32,
    at,
    fma,
    load,
    load_first,
    splat,
    total,
)

TILE = 3 * LANES32
# Links are gathered in runs of this many slots. Three runs are whole tiles on any CPU.
RUN = 32
# Tuples of parts are filled up to this length, so that one compiled kernel serves every model.
MOST_PARTS = 6
# Covers the rounding of a float32 dot product of a few hundred terms.
SLACK = np.float32(1e-4)
ZERO = np.float32(0)
_NO_VECTORS = read_only(np.zeros((0, 0), np.float32))
_NO_LINKS = SparseRows.of(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))


class Catalogue(NamedTuple):
    """The items that may be listed, each in a slot, with the most promising first."""

    items: np.ndarray  # (n_listed,): the item in each slot
    slots: np.ndarray  # (n_items,): each item's slot, or n_listed if it has none
    biases: np.ndarray  # (n_slots,), minus infinity in the spare slots at the end
    link_scales: np.ndarray  # (n_slots,): multiplies the sum of the links that reach an item
    scales: np.ndarray  # (n_dense, n_slots): multiplies each dot product
    norms: np.ndarray  # (n_dense, n_slots): the norm of each scaled vector
    tile_bounds: np.ndarray  # (n_tiles, 1 + n_dense): the largest bias and norms


class Parts(NamedTuple):
    """What `select_top` takes as `parts`, from `pack_parts`."""

    vectors: tuple
    link_offsets: tuple
    link_items: tuple
    link_values: tuple


def pack_vectors(tables: Sequence[np.ndarray | None]) -> tuple:
    """A float32 table, or None, for each dense part."""
    padded = [*tables, *[None] * (MOST_PARTS - len(tables))]
    return tuple(_NO_VECTORS if table is None else read_only(table) for table in padded)


def pack_parts(vectors: Sequence[np.ndarray], links: Sequence[SparseRows]) -> Parts:
    """From the dense parts' (n_items, k) vectors and the sparse parts' links by source item."""
    sparse = [*links, *[_NO_LINKS] * (MOST_PARTS - len(links))]
    return Parts(pack_vectors(vectors), *zip(*sparse, strict=True))


def pack_catalogue(
    items: np.ndarray,
    n_items: int,
    biases: np.ndarray,
    link_scales: np.ndarray,
    scales: np.ndarray,
    norms: np.ndarray,
) -> Catalogue:
    """Give slots to `items`, in their order. The last axis of the arrays follows them."""
    n_tiles = (items.size // (3 * RUN) + 1) * 3 * RUN // TILE

    def padded(array: np.ndarray, fill: float = 0) -> np.ndarray:
        out = np.full((*array.shape[:-1], n_tiles * TILE), fill, np.float32)
        out[..., : items.size] = array
        return out

    slots = np.full(n_items, items.size, np.int32)
    slots[items] = np.arange(items.size)
    biases, norms = padded(biases, -np.inf), padded(norms * np.abs(scales) * (1 + SLACK))
    bounds = np.vstack([biases, norms]).reshape(1 + len(norms), n_tiles, TILE).max(axis=2)
    arrays = biases, padded(link_scales, 1), padded(scales), norms, bounds.T.copy()
    return Catalogue(items.astype(np.int32), slots, *arrays)


@inline
def dot(a: np.ndarray, a_start: int, b: np.ndarray, b_start: int, size: int) -> np.float32:
    sums, whole = splat(ZERO, 16), size - size % 16
    for j in range(0, whole, 16):
        sums = fma(load(a, a_start + j, 16), load(b, b_start + j, 16), sums)
    if whole < size:
        rest = load_first(a, a_start + whole, size - whole, 16)
        sums = fma(rest, load_first(b, b_start + whole, size - whole, 16), sums)
    return total(sums)


@inline
def score_of(
    catalogue: Catalogue, vectors: tuple, queries: np.ndarray, user: int, slot: int, linked: float
) -> np.float32:
    score, item = at(catalogue.biases, slot) + linked, at(catalogue.items, slot)
    start = user * queries.shape[1]
    for part in range(len(catalogue.scales)):
        width = vectors[part].shape[1]
        product = dot(queries, start, vectors[part], item * width, width)
        score += product * at(catalogue.scales, part * catalogue.biases.size + slot)
        start += width
    return score


@inline
def to_beat(score: np.float32) -> np.float32:
    """A little under a score, so that rounding in a bound cannot hide an item that ties with it."""
    return score - SLACK * abs(score)
