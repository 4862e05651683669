"""Any table of metrics, as the chunks that kernels read."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from fastx8._frames import frame_values, metric_columns, plain_metrics, wrapped
from fastx8._kernels.anomaly.blocks import Layout

Chunk = tuple[int, np.ndarray, Layout]  # the first row's number, the flat values, their layout

MAX_FEATURES = 1_000_000
_FLOAT64, _FLOAT32 = np.dtype(np.float64), np.dtype(np.float32)
# Copying this few is quicker than working out how to read them in place.
_FEW_CELLS = 4096
# These bound a call's scratch memory, and its wait for Ctrl-C.
_CHUNK_ROWS, _CHUNK_WORK, _COPIED_CELLS = 2**20, 2**30, 2**22


class Source(Protocol):
    """Rows to learn from, here or on a cluster."""

    n_rows: int
    n_features: int
    names: list[str] | None

    def reduce(self, function: Callable[..., Any], *args: Any) -> Any:
        """The sum over partitions, in order, of `function(partition, *args)`."""

    def take(self, positions: np.ndarray) -> np.ndarray:
        """The rows at some ascending positions, as float64."""


class Rows:
    """An array or a Narwhals frame, checked. Only what kernels cannot read in place is copied."""

    __slots__ = ("_table", "n_features", "n_rows", "names")

    def __init__(self, table: Any, names: list[str] | None = None) -> None:
        self._table, self.names = table, names
        self.n_rows, self.n_features = table.shape

    def reduce(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(self, *args)

    def take(self, positions: np.ndarray | slice) -> np.ndarray:
        return np.asarray(self._values(positions), np.float64)

    def column(self, position: int) -> np.ndarray:
        return Rows(self._table[:, position : position + 1]).take(slice(None))[:, 0]

    def chunks(self, row_cost: int) -> Iterable[Chunk]:
        table, n_rows = self._table, self.n_rows
        if 0 < n_rows * self.n_features <= _FEW_CELLS and type(table) is np.ndarray:
            is_ready = table.dtype is _FLOAT64 and table.flags.forc and table.flags.aligned
            return [_chunk(0, table if is_ready else table.astype(_FLOAT64))]
        step = min(_CHUNK_ROWS, max(_CHUNK_WORK // row_cost, 2048))
        if not _is_readable(table):
            step = min(step, max(_COPIED_CELLS // self.n_features, 96))
        return (self._read(start, step) for start in range(0, n_rows, step))

    def _read(self, start: int, step: int) -> Chunk:
        values = self._values(slice(start, start + step) if step < self.n_rows else None)
        return _chunk(start, values if _is_readable(values) else values.astype(_FLOAT64))

    def _values(self, positions: np.ndarray | slice | None) -> np.ndarray:
        part = self._table if positions is None else self._table[positions]
        return part if isinstance(part, np.ndarray) else frame_values(part)


def _is_readable(table: Any) -> bool:
    return (
        type(table) is np.ndarray
        and table.dtype in (_FLOAT64, _FLOAT32)
        and table.flags.aligned
        and (table.flags.forc or all(s > 0 and s % table.itemsize == 0 for s in table.strides))
    )


def _chunk(start: int, table: np.ndarray) -> Chunk:
    (n_rows, n_features), flags = table.shape, table.flags
    if flags.forc:
        flat = table.ravel("K")
        down, across = (n_features, 1) if flags.c_contiguous else (1, n_rows)
    else:
        down, across = (stride // table.itemsize for stride in table.strides)
        span = (n_rows - 1) * down + (n_features - 1) * across + 1
        flat = np.lib.stride_tricks.as_strided(table, (span,), (table.itemsize,))
    flat.setflags(write=False)
    return start, flat, (n_rows, n_features, down, across)


def as_rows(X: Any, names: Sequence[str] | None = None) -> Rows:
    """Check `X`. If it has column names, `names` picks and orders its columns.

    `Rows` pass through: whoever made them has done that.
    """
    if type(X) is np.ndarray:
        rows = Rows(_as_matrix(X))
    elif type(X) is Rows:
        return X
    elif (plain := plain_metrics(X, _COPIED_CELLS)) is not None:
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
        X = np.asarray(
            np.ma.filled(X.astype(float), np.nan) if isinstance(X, np.ma.MaskedArray) else X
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
    columns = frame.columns
    named = names is not None and any(isinstance(name, str) for name in columns)
    wanted = list(names) if names is not None and named else metric_columns(frame)
    if not wanted:
        return Rows(np.empty((len(frame), 0)))
    if wanted != columns:
        frame = frame[:, _positions(columns, wanted)]
    return Rows(frame, wanted if all(isinstance(name, str) for name in wanted) else None)


def feature_label(names: Sequence[str] | None, position: Any) -> str:
    return f"column {int(position) if names is None else repr(names[position])}"
