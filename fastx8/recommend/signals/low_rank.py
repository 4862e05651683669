"""Low rank: the history, projected on the leading singular vectors of who picked what.

The matrix is scaled by both sides' counts, as in GF-CF (Shen et al. 2021, "How Powerful is Graph
Convolution for Recommendation?"), and factorised by subspace iteration from a random start.
"""

from typing import NamedTuple

import numpy as np

from fastx8._base.pool import in_threads
from fastx8._kernels.signals.products import gram_times
from fastx8.recommend.blas import one_blas_thread
from fastx8.recommend.signals.base import ItemVectors, Signals
from fastx8.recommend.signals.history import Profiles, UserBlocks
from fastx8.recommend.signals.totals import Totals

PRIORS = {
    "low_rank": 0.9,
    "low_rank_recent": 0.2,
    "low_rank_last": 0.2,
    "broad_low_rank": 0.7,
}


class _Shape(NamedTuple):
    most_rank: int
    # The matrix is divided by this power of the user's count and of the item's.
    power: float
    # Above 0, the weaker singular vectors fade out instead of ending at once.
    fade: float


# The first finds small communities in a sparse catalogue, tuned on Gowalla and Beauty. The second
# finds the broad tastes among popular items, tuned on MovieLens.
_SHAPES = {"low_rank": _Shape(416, 0.5, 0.0), "broad_low_rank": _Shape(32, 0.25, 0.15)}
NAMES = tuple(_SHAPES)
_ITEMS_PER_RANK, _LEAST_RANK = 20, 4
# A large catalogue gets fewer vectors, so that they hold about this many numbers, but at least 128.
_MOST_NUMBERS = 20_000_000
# Keeps an item with one or two users from taking a singular vector for itself.
_EXTRA_COUNT = 3
_ITERATIONS, _WARM_ITERATIONS = 4, 3
_CHUNK_ROWS = 4096
_LEAST_GRADE = np.float32(0.05)


def _gram_times(block: Profiles, power: float, matrix: np.ndarray) -> np.ndarray:
    sizes = block.rows.counts()
    weights = (np.maximum(sizes, 1) ** -power).astype(np.float32).repeat(sizes)
    weights *= np.maximum(block.rows.values, _LEAST_GRADE)
    return gram_times(block.rows.with_values(weights), matrix)


@one_blas_thread()
def _orthonormal(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The left singular vectors and singular values. Those lost in rounding become zero."""
    out = np.empty_like(matrix)
    chunks = [slice(first, first + _CHUNK_ROWS) for first in range(0, len(matrix), _CHUNK_ROWS)]
    grams = in_threads(lambda rows: matrix[rows].T @ matrix[rows], chunks, matrix.size)
    squares, rotation = np.linalg.eigh(sum(gram.astype(float) for gram in grams))
    squares, rotation = squares[::-1], rotation[:, ::-1]
    values = np.sqrt(np.where(squares > 1e-6 * squares[0], squares, 0))
    inverses = np.divide(1, values, out=np.zeros_like(values), where=values > 0)
    rotation = (rotation * inverses).astype(np.float32)
    in_threads(lambda rows: np.matmul(matrix[rows], rotation, out=out[rows]), chunks, matrix.size)
    return out, values


def _factorise(
    blocks: UserBlocks, counts: np.ndarray, shape: _Shape, rank: int, start: ItemVectors | None
) -> ItemVectors:
    shrink = ((counts + _EXTRA_COUNT) ** -shape.power).astype(np.float32)[:, None]
    if start is None:
        basis = np.random.default_rng(0).random((counts.size, rank), np.float32) - np.float32(0.5)
    else:
        basis = start.vectors / shrink
    for _ in range(_ITERATIONS if start is None else _WARM_ITERATIONS):
        basis *= shrink
        product = blocks.sum(_gram_times, shape.power, basis)
        product *= shrink
        basis, values = _orthonormal(product)
    basis *= shrink
    if shape.fade:
        ratios = np.divide(values[-1], values, out=np.ones_like(values), where=values > 0)
        basis *= ((1 - 0.99 * np.sqrt(ratios)) ** shape.fade).astype(np.float32)
    return ItemVectors(basis, shrink[:, 0] ** -2)


def fit(blocks: UserBlocks, totals: Totals, known: Signals) -> Signals:
    counts, signals = totals.counts, {}
    # A catalogue has room for fewer separate communities if each user picks much of it.
    items_per_rank = max(_ITEMS_PER_RANK, 1.5 * counts.sum() / totals.n_users)
    room = max(counts.size / items_per_rank, min(counts.size / _ITEMS_PER_RANK, 32), _LEAST_RANK)
    room = min(room, max(_MOST_NUMBERS / counts.size, 128))
    room = min(-(-int(room) // 4) * 4, counts.size)
    for name, shape in _SHAPES.items():
        start = known.get(name)
        # A vector that was lost in the earlier fit would stay lost.
        if not isinstance(start, ItemVectors) or not start.vectors[:, -1].any():
            start = None
        signals[name] = _factorise(blocks, counts, shape, min(room, shape.most_rank), start)
    return signals


def refresh(signals: Signals, profiles: Profiles, totals: Totals, new_items: np.ndarray) -> Signals:
    """A new item has no vector until the next fit."""
    return {}
