"""Checks that turn what callers hold into flat columns of ratings."""

from typing import Any

import numpy as np

from fastx8._base.checks import check_number, require_memory
from fastx8.inputs.ids import MAX_IDS

# Squares of ratings, summed over billions, must stay far inside float64.
MAX_MAGNITUDE = 1e30


def as_values(values: Any, name: str = "values") -> np.ndarray:
    """Finite ratings: float32 if that holds every one exactly, else float64."""
    array = np.asarray(values)
    if array.dtype.kind == "O" and not any(isinstance(value, str) for value in array.flat):
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"{name} must be numbers; {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be numbers; got dtype {array.dtype}")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be a flat sequence of ratings; got shape {array.shape}")
    lowest, highest = float(array.min(initial=0)), float(array.max(initial=0))
    if not -MAX_MAGNITUDE <= lowest <= highest <= MAX_MAGNITUDE:
        row = int(np.argmin(np.abs(array.astype(float)) <= MAX_MAGNITUDE))
        raise ValueError(
            f"{name} must be finite and within ±{MAX_MAGNITUDE:g}; "
            f"found {array[row]} at position {row}"
        )
    compact = np.ascontiguousarray(array, np.float32)
    exact = np.can_cast(array.dtype, np.float32) or (compact == array).all()
    return compact if exact else np.ascontiguousarray(array, np.float64)


def check_missing(missing: Any) -> float:
    """The value that means "not rated". NaN says that only blanks do."""
    return np.nan if missing != missing else check_number("missing", missing)


def as_codes(array: np.ndarray, n_ids: int, name: str) -> np.ndarray:
    if array.dtype.kind not in "iu" or array.ndim != 1:
        raise TypeError(
            f"{name} must be flat integers; got dtype {array.dtype} and shape {array.shape}"
        )
    if array.min() < 0 or array.max() >= n_ids:
        raise ValueError(
            f"{name} must lie from 0 to {n_ids - 1}; found {array.min()} to {array.max()}"
        )
    return np.ascontiguousarray(array, np.int32)


def matrix_entries(
    matrix: Any, mask: Any, missing: float | None, transposed: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[int, ...]]:
    """The row, column and value of each rating in a matrix, row by row, and its shape."""
    if hasattr(matrix, "tocoo"):
        if mask is not None or missing is not None:
            raise ValueError(
                "a sparse matrix takes no mask or missing: its entries are the ratings"
            )
        _check_matrix_shape(matrix.shape)
        rows = (matrix.T if transposed else matrix).tocsr(copy=True)
        rows.sum_duplicates()  # to SciPy, a repeated entry is a sum
        if matrix.format == "bsr":  # its blocks are padded with zeros
            rows.eliminate_zeros()
        entries = rows.tocoo(copy=False)
        return entries.row, entries.col, entries.data, entries.shape
    dense = np.asarray(matrix)
    _check_matrix_shape(dense.shape)
    if dense.dtype.kind not in "biuf":
        raise TypeError(f"the matrix must hold numbers; got dtype {dense.dtype}")
    if np.ma.isMaskedArray(matrix) and mask is None:
        mask = ~np.ma.getmaskarray(matrix)
    rated = ~np.isnan(dense) if mask is None else _as_mask(mask, dense.shape)
    if missing is not None:
        rated = rated & (dense != check_missing(missing))
    if mask is None and missing is None and rated.all() and not dense.all():
        raise ValueError(
            'the matrix holds zeros, no NaN and no mask: does 0 mean "not rated"? '
            "If so pass missing=0; if zeros are ratings, pass missing=float('nan')"
        )
    dense, rated = (dense.T, rated.T) if transposed else (dense, rated)
    rows, columns = np.divmod(np.flatnonzero(rated), max(dense.shape[1], 1))
    return rows, columns, dense[rows, columns], dense.shape


def _check_matrix_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(f"the matrix must have 2 dimensions; got shape {shape}")
    if max(shape) > MAX_IDS:
        raise ValueError(f"the matrix has {max(shape):,} on a side; the limit is {MAX_IDS:,}")
    require_memory(64 * sum(shape), f"a rating matrix of shape {shape}")


def _as_mask(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    given = mask.toarray() if hasattr(mask, "toarray") else np.asarray(mask)
    if given.shape != shape:
        raise ValueError(f"mask must have the matrix's shape {shape}; got {given.shape}")
    rated = given == 1
    if not (rated | (given == 0)).all():
        raise ValueError("mask must hold only 1 or True (rated) and 0 or False (not rated)")
    return rated
