"""A table of metrics, as the chunks that kernels read."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from fastx8._kernels.anomaly.blocks import Layout
from fastx8.anomaly.frames import frame_values

Chunk = tuple[int, np.ndarray, Layout]  # the first row's number, the flat values, their layout

_FLOAT64, _FLOAT32 = np.dtype(np.float64), np.dtype(np.float32)
# Copying this few is quicker than working out how to read them in place.
_FEW_CELLS = 4096
# These bound a call's scratch memory, and its wait for Ctrl-C.
_CHUNK_ROWS, _CHUNK_WORK, COPIED_CELLS = 2**20, 2**30, 2**22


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
            if not (table.dtype is _FLOAT64 and table.flags.aligned):
                table = table.astype(_FLOAT64, order="C")
            flat = table.ravel()
            flat.setflags(False)
            return [(0, flat, (n_rows, self.n_features, self.n_features, 1))]
        step = min(_CHUNK_ROWS, max(_CHUNK_WORK // row_cost, 2048))
        if not _is_readable(table):
            step = min(step, max(COPIED_CELLS // self.n_features, 96))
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


def feature_label(names: Sequence[str] | None, position: Any) -> str:
    return f"column {int(position) if names is None else repr(names[position])}"
