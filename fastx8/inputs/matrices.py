"""Checks on metrics that come as an array. scikit-learn's own checks match some of the wording."""

from typing import Any

import numpy as np

_RECORDS = "pandas.DataFrame(X) takes records"
_ADVICE = {
    "dict": "pandas.DataFrame([X]) is one row, and pandas.DataFrame(X) takes columns",
    "Series": "X.to_frame().T is one row, and X.to_frame() one feature",
    "LazyFrame": "pass X.collect()",
    **dict.fromkeys(("str", "PosixPath", "WindowsPath"), "fastx8.read_table(X) reads a file"),
}


def as_matrix(given: Any) -> np.ndarray:
    """A numeric array of (rows, features). One that is so already is not copied."""
    if hasattr(given, "toarray"):
        raise TypeError("X must be dense; got a sparse matrix: pass X.toarray()")
    if hasattr(given, "dask"):
        raise TypeError("X is a Dask collection: use fastx8.distributed, or pass X.compute()")
    is_masked = hasattr(given, "filled") and np.ma.isMaskedArray(given)
    X = np.asarray(given.astype(float).filled(np.nan) if is_masked else given)
    if X.ndim < 2 and X is not given and (X.dtype.kind not in "fiubc" or hasattr(given, "keys")):
        raise ValueError(
            f"X must be an array (rows, features) or a frame; got a {type(given).__name__}. "
            f"Reshape your data: {_ADVICE.get(type(given).__name__, _RECORDS)}"
        )
    if X.ndim != 2:
        raise ValueError(
            f"X must have the shape (rows, features); got {X.shape}. Reshape your data: "
            "X.reshape(1, -1) is one row, and X.reshape(-1, 1) one feature"
        )
    if X.dtype.kind in "fiub":
        return X
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: X must hold real numbers; got {X.dtype}")
    if X.dtype.kind != "O":
        raise TypeError(f"X must hold numbers; got {X.dtype}")
    try:
        return X.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"X must hold numbers: {error}") from None
