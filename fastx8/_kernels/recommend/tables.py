"""Users' or items' vectors as models hold them, and padded for kernels that read them at random."""

from typing import NamedTuple

import numpy as np

from fastx8._kernels.arrays import ALIGNMENT, aligned_zeros
from fastx8._kernels.runtime import helper, inline, kernel
from fastx8._kernels.runtime.vectors import LANES32, LANES64, convert, fma, load, load_first, store

MAX_FACTORS = 256
_ALIGNMENT_FLOATS = ALIGNMENT // 4


class Embeddings(NamedTuple):
    """The users or the items of a factor model, a row each, in float32."""

    vectors: np.ndarray  # (n, n_factors + 1): the factors, then the bias
    noise_weights: np.ndarray  # (n,): how much each row's ratings count; 1 is usual

    @classmethod
    def zeros(cls, n_rows: int, n_factors: int) -> "Embeddings":
        return cls(np.zeros((n_rows, n_factors + 1), np.float32), np.ones(n_rows, np.float32))

    @property
    def n_factors(self) -> int:
        return self.vectors.shape[1] - 1

    @property
    def factors(self) -> np.ndarray:
        return self.vectors[:, :-1]

    @property
    def biases(self) -> np.ndarray:
        return self.vectors[:, -1]

    def take(self, rows: np.ndarray) -> "Embeddings":
        return Embeddings(self.vectors.take(rows, axis=0), self.noise_weights.take(rows))

    def copy(self) -> "Embeddings":
        return Embeddings(self.vectors.copy(), self.noise_weights.copy())


def padded(n_columns: int) -> int:
    """Round up to whole registers."""
    return -(-n_columns // LANES32) * LANES32


@helper
def scratch(size: int) -> np.ndarray:
    """`aligned_zeros` inside a kernel."""
    spare = np.zeros(size + _ALIGNMENT_FLOATS, np.float32)
    start = -(np.int64(spare.ctypes.data) // 4) % _ALIGNMENT_FLOATS
    return spare[start : start + size]


@inline
def copy_floats(source: np.ndarray, start: int, target: np.ndarray, place: int, count: int) -> None:
    """Copy between flat positions, writing nothing past `count`."""
    if count < LANES32:
        for j in range(count):
            store(target, place + j, load(source, start + j, 1))
        return
    for j in range(0, count - LANES32, LANES32):
        store(target, place + j, load(source, start + j, LANES32))
    store(target, place + count - LANES32, load(source, start + count - LANES32, LANES32))


def pack(embeddings: Embeddings) -> np.ndarray:
    """A table whose rows hold the vector, the root of the noise weight, and padding."""
    n_rows, size = embeddings.vectors.shape
    table = aligned_zeros(n_rows, padded(size + 1))
    table[:, :size] = embeddings.vectors
    np.sqrt(embeddings.noise_weights, out=table[:, size])
    return table


@kernel()
def _add_moments(vectors: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    size = vectors.shape[1]
    for row in range(len(vectors)):
        for j in range(0, size, LANES64):
            x = convert(load_first(vectors, row * size + j, size - j, LANES64), np.float64)
            store(sums, j, load(sums, j, LANES64) + x)
            store(squares, j, fma(x, x, load(squares, j, LANES64)))


def column_moments(vectors: np.ndarray) -> np.ndarray:
    """(2, n_columns): each column's sum and sum of squares, in float64."""
    moments = np.zeros((2, padded(vectors.shape[1])))
    _add_moments(vectors, *moments)
    return moments[:, : vectors.shape[1]]
