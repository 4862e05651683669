"""Checks that turn whatever a caller passes as `X` into `Rows`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastx8.anomaly.frames import metric_columns, plain_metrics
from fastx8.anomaly.rows import COPIED_CELLS, Rows
from fastx8.inputs.libraries import wrapped

MAX_FEATURES = 1_000_000
_RECORDS = "pandas.DataFrame(X) takes records"
_ADVICE = {
    "dict": "pandas.DataFrame([X]) is one row, and pandas.DataFrame(X) takes columns",
    "Series": "X.to_frame().T is one row, and X.to_frame() one feature",
    "LazyFrame": "pass X.collect()",
    **dict.fromkeys(("str", "PosixPath", "WindowsPath"), "fastx8.read_table(X) reads a file"),
}


def as_rows(X: Any, names: Sequence[str] | None = None) -> Rows:
    """Check `X`. If it has column names, `names` picks and orders its columns.

    `Rows` pass through: whoever made them has done that.
    """
    if type(X) is np.ndarray:
        rows = Rows(_as_matrix(X))
    elif type(X) is Rows:
        return X
    elif (plain := plain_metrics(X, COPIED_CELLS, names)) is not None:
        rows = _pick(*plain, names)
    elif (frame := wrapped(X)) is not None:
        rows = _from_frame(frame, names)
    elif getattr(X, "feature_names", None) is not None and hasattr(X, "__array__"):
        rows = _from_named_array(_as_matrix(X), X.feature_names, names)
    else:
        rows = Rows(_as_matrix(X))
    if rows.n_features == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape=({rows.n_rows}, 0)) while a minimum of 1 is required. "
            "Timestamps, ids and text are not features"
        )
    if rows.n_features > MAX_FEATURES:
        raise ValueError(f"X has {rows.n_features:,} features; the limit is {MAX_FEATURES:,}")
    return rows


def _as_matrix(X: Any) -> np.ndarray:
    if type(X) is not np.ndarray:
        if hasattr(X, "toarray"):
            raise TypeError("X must be dense; got a sparse matrix: pass X.toarray()")
        if hasattr(X, "dask"):
            raise TypeError("X is a Dask collection: use fastx8.distributed, or pass X.compute()")
        given = X
        X = np.asarray(np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else X)
        if X.ndim < 2 and (X.dtype.kind not in "fiubc" or hasattr(given, "keys")):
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


def _positions(columns: Sequence[Any], names: Sequence[str]) -> list[int]:
    position_of = {name: position for position, name in enumerate(columns)}
    if missing := [name for name in names if name not in position_of]:
        more = f" and {len(missing) - 10:,} more" if len(missing) > 10 else ""
        raise ValueError(f"X lacks columns that the detector was fitted on: {missing[:10]}{more}")
    return [position_of[name] for name in names]


def _from_named_array(X: np.ndarray, columns: Any, names: Sequence[str] | None) -> Rows:
    columns = [str(name) for name in columns]
    if not len(columns) == len(set(columns)) == X.shape[1]:
        raise ValueError(f"X needs a distinct name for each of {X.shape[1]} columns; got {columns}")
    return _pick(X, columns, names)


def _pick(X: np.ndarray, columns: list[str], names: Sequence[str] | None) -> Rows:
    if names is None or names == columns:
        return Rows(X, columns)
    return Rows(X[:, _positions(columns, names)], list(names))


def _from_frame(frame: Any, names: Sequence[str] | None) -> Rows:
    """Any label is a name, but for the 0, 1, 2 … of a pandas frame that was given none."""
    columns = frame.columns
    labels = [str(name) for name in columns]
    unnamed = columns == list(range(len(columns)))
    if names is not None and (not unnamed or set(names) <= set(labels)):
        wanted, unnamed = list(names), False
    else:
        wanted = [str(name) for name in metric_columns(frame)]
    if not wanted:
        return Rows(np.empty((len(frame), 0)))
    if wanted != labels:
        frame = frame[:, _positions(labels, wanted)]
    return Rows(frame, None if unnamed else wanted)
