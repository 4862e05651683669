"""Each item as a non-negative ridge regression on its nearest items, by coordinate descent."""

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows
from fastx8._kernels.runtime import claim, helper, inline, kernel, new_queue, prange, thread_count
from fastx8._kernels.runtime.vectors import LANES32, at, less_product, load, prefetch, store
from fastx8._kernels.signals.keys import make_key

_TASK_ITEMS = 32


@inline
def _sort_places(keys: np.ndarray, order: np.ndarray) -> None:
    """`argsort` of a few distinct keys. Few sweeps get closest if the strongest go first."""
    for place in range(keys.size):
        rank = 0
        for other in range(keys.size):
            rank += at(keys, other) < at(keys, place)
        order[rank] = place


@helper
def _regress_tasks(
    queue: np.ndarray,
    gram: tuple,
    diagonal: np.ndarray,
    guess: tuple,
    most: int,
    n_sweeps: int,
    weights: np.ndarray,
) -> None:
    offsets, neighbours, products = gram
    # Column `most` takes the entries of items that are no neighbours, which saves a branch.
    width = (most // LANES32 + 1) * LANES32
    columns = np.full(diagonal.size, most, np.uint8)
    local, residuals = np.zeros((most, width), np.float32), np.zeros(width, np.float32)
    is_gathered, local_guess = np.empty(most, np.bool_), np.zeros(width, np.float32)
    keys, order = np.empty(most, np.int64), np.empty(most, np.int64)
    row_guess, column_guess = guess
    for task in claim(queue, -(-diagonal.size // _TASK_ITEMS)):
        for item in range(task * _TASK_ITEMS, min((task + 1) * _TASK_ITEMS, diagonal.size)):
            start, size = offsets[item], offsets[item + 1] - offsets[item]
            for a in range(size):
                columns[neighbours[start + a]] = a
                local_guess[a] = column_guess[neighbours[start + a]]
                residuals[a], weights[start + a], is_gathered[a] = products[start + a], 0, False
                keys[a] = make_key(residuals[a] / np.sqrt(diagonal[neighbours[start + a]]), a)
            _sort_places(keys[:size], order)
            for _ in range(n_sweeps):
                for step in range(size):
                    a = at(order, step)
                    source, old = at(neighbours, start + a), at(weights, start + a)
                    new = max(old + at(residuals, a) / at(diagonal, source), np.float32(0))
                    if new == old:
                        continue
                    # Many weights never leave zero, and their rows are never needed.
                    if not is_gathered[a]:
                        is_gathered[a] = True
                        upcoming = at(neighbours, start + at(order, min(step + 2, size - 1)))
                        for entry in range(offsets[upcoming], offsets[upcoming + 1], 16):
                            prefetch(neighbours, entry)
                            prefetch(products, entry)
                        row = local[a]
                        for b in range(0, size, LANES32):
                            store(row, b, load(local_guess, b, LANES32) * row_guess[source])
                        for entry in range(offsets[source], offsets[source + 1]):
                            row[at(columns, at(neighbours, entry))] = at(products, entry)
                        row[a], row[most] = diagonal[source], 0
                    weights[start + a] = new
                    for b in range(0, size, LANES32):
                        products_of_a = load(local, a * width + b, LANES32)
                        moved = less_product(load(residuals, b, LANES32), products_of_a, new - old)
                        store(residuals, b, moved)
            for a in range(size):
                columns[neighbours[start + a]] = most


@kernel(lambda n_workers, queue, gram, *_: 2 * gram[1].size)
def _regress(
    n_workers: int,
    queue: np.ndarray,
    gram: tuple,
    diagonal: np.ndarray,
    guess: tuple,
    most: int,
    n_sweeps: int,
    weights: np.ndarray,
) -> None:
    for _ in prange(n_workers):
        _regress_tasks(queue, gram, diagonal, guess, most, n_sweeps, weights)


def local_ridge(
    gram: SparseRows,
    diagonal: np.ndarray,
    guess: tuple[np.ndarray, np.ndarray],
    n_sweeps: int,
) -> np.ndarray:
    """The weight of each entry of `gram` in the regression of its row's item.

    `gram` holds each item's products with its nearest items, 255 at most, and `diagonal` its
    product with itself plus its penalty. A product of a and b that `gram` lacks counts as
    `guess[0][a] * guess[1][b]`.
    """
    weights, most = np.empty(gram.values.size, np.float32), int(gram.counts().max())
    guess = guess[0].astype(np.float32), guess[1].astype(np.float32)
    problem = gram[:], diagonal.astype(np.float32), guess
    _regress(thread_count(), new_queue(), *problem, most, n_sweeps, weights)
    return weights
