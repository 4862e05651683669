"""Chunks: runs of an array's rows, in the one form that kernels read."""

from collections.abc import Iterator

import numpy as np

from fastx8._kernels.arrays import read_only

# The rows, the features, and the strides from one row and from one feature to the next.
Strides = tuple[int, int, int, int]
# The cells as flat float64 or as flat float32, with the other array empty, and then the `Strides`.
# One compiled kernel thus reads both dtypes and every memory layout in place.
Chunk = tuple[np.ndarray, np.ndarray, int, int, int, int]

# These bound a kernel call's scratch memory, and so does the work its wait for Ctrl-C.
_MAX_ROWS, _MAX_COPIED_CELLS, _MAX_WORK = 2**20, 2**22, 2**29
_NO_DOUBLES, _NO_SINGLES = read_only(np.empty(0)), read_only(np.empty(0, np.float32))


def row_cost(n_components: int, n_features: int, full: bool) -> int:
    """About how many simple operations it takes to score or sum one row without gaps."""
    return n_components * (n_features + 2) * (1 + n_features // 8 if full else 1)


def split_rows(X: np.ndarray, cost: int, min_rows: int = 512) -> Iterator[slice]:
    """Cut `X` into runs of rows that each take a fraction of a second at `cost` a row."""
    step = min(_MAX_ROWS, max(_MAX_WORK // cost, min_rows))
    if not _is_readable(X):
        step = min(step, max(_MAX_COPIED_CELLS // X.shape[1], 96))
    return (slice(start, start + step) for start in range(0, len(X), step))


def split_rows_with_gaps(X: np.ndarray, n_components: int) -> Iterator[slice]:
    """As `split_rows` for a full covariance, under which a row with g gaps costs g³ more."""
    n_gaps = n_features = X.shape[1]
    if n_features > 32:
        n_gaps = int(np.isnan(X).sum(axis=1).max())
    cost = row_cost(n_components, n_features, True)
    return split_rows(X, cost + n_components * n_gaps * (n_gaps**2 + n_features) // 2, min_rows=2)


def as_chunk(X: np.ndarray) -> Chunk:
    """A numeric array, which is copied only if it cannot be read in place."""
    if not _is_readable(X):
        X = X.astype(np.float64)
    n_rows, n_features = X.shape
    if X.flags.forc:
        flat = X.ravel("K")
        down, across = (n_features, 1) if X.flags.c_contiguous else (1, n_rows)
    else:
        down, across = (stride // X.itemsize for stride in X.strides)
        span = (n_rows - 1) * down + (n_features - 1) * across + 1
        flat = np.lib.stride_tricks.as_strided(X, (span,), (X.itemsize,))
    flat, strides = read_only(np.asarray(flat)), (n_rows, n_features, down, across)
    return (flat, _NO_SINGLES, *strides) if X.itemsize == 8 else (_NO_DOUBLES, flat, *strides)


def _is_readable(X: np.ndarray) -> bool:
    return (
        X.dtype in (_NO_DOUBLES.dtype, _NO_SINGLES.dtype)
        and X.flags.aligned
        and (X.flags.forc or all(stride > 0 and stride % X.itemsize == 0 for stride in X.strides))
    )
