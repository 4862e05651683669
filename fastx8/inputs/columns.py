"""Named columns of cells, with no meaning yet: what frames and files both become."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._base.lazy import nw, pa
from fastx8._base.pool import in_threads
from fastx8.inputs.arrow import (
    as_cells,
    as_text,
    dictionary_of,
    distinct,
    from_numpy,
    is_numeric,
    to_numpy,
    typed_cells,
)
from fastx8.inputs.ids import as_ids, encode
from fastx8.inputs.names import plain

# A column as callers give it: by name, or by position from 0.
Column = str | int

HEAD_ROWS = 100
_BATCH_CELLS = 2**16


class MissingColumnError(ValueError):
    """The caller named a column or a variable that the data does not have."""


class Columns:
    """Arrow columns in memory. Subclasses fetch theirs from a frame or a file when asked.

    Attributes
    ----------
    names : list of str or None
        None if there is no header.
    source : str
        The file's name, for messages. Empty for data in memory.
    is_text : bool
        Whether the cells were written as text, so that `7` is a number and not a string.
    index : collection of int
        The columns that the data itself marks as row keys, such as a pandas index.
    decimal, gaps, units, day_first
        How text cells spell numbers, gaps and dates, as in `fastx8.io.FileOptions`.
    """

    source, is_text = "", False
    index: Sequence[int] = ()
    decimal: str | None = None
    gaps: Sequence[str] = ()
    units: Mapping[str, float] = {}
    day_first: bool | None = None

    def __init__(self, names: list[str] | None, arrays: Sequence[Any], n_rows: int) -> None:
        self.names, self.width, self.n_rows = names, len(arrays), n_rows
        self._arrays = list(arrays)

    def cells(self, position: int) -> pa.ChunkedArray:
        return self._arrays[position]

    def type_of(self, position: int) -> pa.DataType:
        return self.cells(position).type

    def is_numeric(self, position: int) -> bool:
        return is_numeric(self.type_of(position))

    def head(self, position: int) -> list[str]:
        """The filled cells among the first of a column, as text."""
        return list(filter(None, as_text(self.cells(position)[:HEAD_ROWS]).to_pylist()))

    def coded(self, position: int) -> tuple[np.ndarray, pa.ChunkedArray]:
        """`dictionary_of` a column."""
        return dictionary_of(self.cells(position))

    def load(
        self, positions: Sequence[int], floats: Sequence[int] = (), integers: Sequence[int] = ()
    ) -> None:
        """Say which columns will be read, and which may be numbers, so that one pass gets all."""

    def check_ids(self, position: int) -> None:
        """Raise if a column that has been read mixed types, since 7 and "7" are different ids."""

    def skip_blank_rows(self, keep_inner: bool = False) -> None:
        """Drop the lines of a text file with no cell filled; with `keep_inner`, only the last."""

    def gather(self, positions: Sequence[int], dtype: Any, fill: Any = None) -> np.ndarray:
        """Numeric columns as (n_rows, len(positions)), by the rules of `to_numpy`."""
        gathered = np.empty((len(positions), self.n_rows), dtype)

        def copy(start: int) -> None:
            batch = [self.cells(position) for position in positions[start : start + step]]
            targets = gathered[start : start + step]
            # Short columns are converted many at a time, or Python would take longer than that.
            if step > 1 and self.n_rows and all(cells.type == double for cells in batch):
                joined = pa.concat_arrays([chunk for cells in batch for chunk in cells.chunks])
                to_numpy(joined, dtype, fill, targets.ravel())
            else:
                for cells, target in zip(batch, targets, strict=True):
                    to_numpy(cells, dtype, fill, target)

        step, double = max(_BATCH_CELLS // max(self.n_rows, 1), 1), pa.float64()
        in_threads(copy, range(0, len(positions), step), gathered.size)
        return gathered.T

    def floats(self, positions: Sequence[int]) -> np.ndarray:
        """Numeric columns as (n_rows, len(positions)), with NaN for null."""
        is_single = all(self.type_of(position) == pa.float32() for position in positions)
        return self.gather(positions, np.float32 if is_single else np.float64, np.nan)

    def name_of(self, position: int) -> str:
        return (self.names and self.names[position]) or f"column_{position}"

    def names_of(self, positions: Sequence[int]) -> list[str]:
        names = self.names or [""] * self.width
        return [names[position] or self.name_of(position) for position in positions]

    def is_void(self, position: int) -> bool:
        """No name and no values: what a separator at the end of each line leaves."""
        if not self.is_text or (self.names[position] if self.names else position < self.width - 1):
            return False
        return not self.head(position) and not any(distinct(self.cells(position))[1])

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position in range(self.width):
            positions.setdefault(self.name_of(position), []).append(position)
        return positions

    @cached_property
    def _plain_positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names or []):
            positions.setdefault(plain(name), []).append(position)
        return positions

    def find(self, column: Any, argument: str = "a column") -> int | None:
        """The position of a column given by name, in any case, or by position; else None."""
        if type(column) is str and len(found := self._positions.get(column, [])) == 1:
            return found[0]
        if isinstance(column, bool) or not isinstance(column, str | Integral | tuple):
            raise TypeError(f"{argument} must be a column's name or position; got {column!r}")
        name = str(column)
        if isinstance(column, str) or not self.source:  # a frame may have numbers as names
            found = self._positions.get(name) or self._plain_positions.get(plain(name) or " ", [])
            if len(found) > 1:
                raise self.repeated(name, len(found))
            if found:
                return found[0]
        # The command line can only give a position as text.
        may_be_position = not isinstance(column, str) or self.source or self.names is None
        is_position = re.fullmatch("[0-9]{1,9}", name) and int(name) < self.width
        return int(name) if may_be_position and is_position else None

    def positions_of(self, columns: Sequence[Any], argument: str) -> list[int]:
        """`find` for each column that the caller gave as `argument`. All must be there."""
        if list(columns) == self.names and len(set(self.names)) == self.width and all(self.names):
            return list(range(self.width))  # spares a wide frame a search for each name
        found = [self.find(column, argument) for column in columns]
        if missing := [c for c, position in zip(columns, found, strict=True) if position is None]:
            known = f"the columns are {self.names[:50]}" if self.names else "there is no header"
            problem = (
                f"{self.source}: found no column {missing[0]!r} for {argument}"
                if self.source
                else f"the data lacks the columns {missing[:10]} for {argument}"
            )
            raise MissingColumnError(f"{problem}; {known}, at positions 0 to {self.width - 1}")
        if len(set(found)) < len(found):
            raise self.error(f"two of {list(columns)[:50]} for {argument} are the same column")
        return [position for position in found if position is not None]

    def error(self, problem: str, place: str = "") -> ValueError:
        where = ", ".join(filter(None, [self.source, place]))
        return ValueError(f"{where}: {problem}" if where else problem)

    def repeated(self, name: str, count: int) -> ValueError:
        way_out = "pass names= with a name for each column" if self.is_text else "rename one"
        return self.error(f"{count} columns are named {name!r}; {way_out}")

    def locate(self, position: int, row: int) -> tuple[str, str]:
        """How messages name a row of a file, and the text of its cell."""
        return f"row {row + 1}", as_text(self.cells(position)[row : row + 1])[0].as_py() or ""

    def refuse(self, position: int, faulty: np.ndarray, noun: str, hint: str = "") -> None:
        """Raise for the first `faulty` row, if any, whose cell should have been a `noun`."""
        if not faulty.any():
            return
        row, name = int(faulty.argmax()), self.names[position] if self.names else ""
        place, cell = self.locate(position, row)
        hint = hint and f"; {hint}"
        if self.source:
            found = repr(cell[:80]) if cell.strip() else "an empty cell"
            need = f"{'an' if noun[0] in 'aeiou' else 'a'} {noun} is needed"
            column = f"column {position + 1}" + (f" ({name!r})" if name else "")
            raise self.error(f"found {found}; {need}{hint}", f"{place}, {column}")
        problem = f"must hold {noun}s; got {cell[:80]!r}" if cell else "has a missing value"
        raise self.error(f"the column {name or position!r} {problem} in row {row}{hint}")


class FrameColumns(Columns):
    """A pandas, Polars or Arrow table. A pandas index that has a name or times is a column."""

    def __init__(self, frame: nw.DataFrame) -> None:
        self._frame, self._labels = frame, frame.columns
        self._dtypes = dict(enumerate(_dtypes_of(frame, self._labels)))
        self._mixed: dict[int, nw.Series] = {}
        plain_types = {nw.Float64, nw.Float32, nw.Int64, nw.Int32}
        self._plain = {position for position, kind in self._dtypes.items() if kind in plain_types}
        names, levels = list(map(str, self._labels)), []
        if (index := nw.maybe_get_index(frame)) is not None:
            for level, name in enumerate(index.names):
                values = index.get_level_values(level)
                if (name is not None or values.dtype.kind == "M") and str(name) not in names:
                    names.append(f"__index_level_{level}__" if name is None else str(name))
                    levels.append(as_cells(values.to_series()))
        is_unnamed = self._labels == list(range(len(self._labels)))
        arrays = [None] * len(self._labels) + levels
        super().__init__(None if is_unnamed else names, arrays, len(frame))
        self.index = range(len(self._labels), self.width)

    def cells(self, position: int) -> pa.ChunkedArray:
        if self._arrays[position] is None:
            series = self._frame.get_column(self._labels[position])
            if (cells := typed_cells(series)) is None:
                cells, self._mixed[position] = as_cells(series), series
            self._arrays[position] = cells
        return self._arrays[position]

    def check_ids(self, position: int) -> None:
        if position in self._mixed:
            values = self._mixed[position].drop_nulls().to_list()
            as_ids(values, f"the column {self.name_of(position)!r}")

    def type_of(self, position: int) -> pa.DataType:
        return pa.string() if self._dtypes.get(position) is nw.String else super().type_of(position)

    def coded(self, position: int) -> tuple[np.ndarray, pa.ChunkedArray]:
        if self._dtypes.get(position) is nw.String:
            series = self._frame.get_column(self._labels[position])
            # Numbering Python's strings takes half the time of converting them to Arrow first.
            if isinstance(getattr(series.to_native(), "dtype", None), np.dtype):
                with suppress(TypeError, ValueError):
                    codes, ids = encode(np.asarray(series.to_native()), "ids")
                    return codes, pa.chunked_array([from_numpy(ids)])
        return super().coded(position)

    def is_numeric(self, position: int) -> bool:
        return position in self._plain or super().is_numeric(position)

    def gather(self, positions: Sequence[int], dtype: Any, fill: Any = None) -> np.ndarray:
        if len(positions) == 1 and positions[0] in self._plain:
            values = self._frame.get_column(self._labels[positions[0]]).to_numpy()
            if values.dtype == dtype:  # then it needs no copy
                return values[:, None]
        return super().gather(positions, dtype, fill)

    def floats(self, positions: Sequence[int]) -> np.ndarray:
        """The frame's own conversion often needs no copy. It leaves integers as they are."""
        if self._plain.issuperset(positions):
            is_whole = list(positions) == list(range(len(self._labels)))
            part = self._frame if is_whole else self._frame[:, list(positions)]
            if part.head(1).to_numpy().dtype != object:  # as pandas' nullable types give
                return part.to_numpy()
        return super().floats(positions)


def _dtypes_of(frame: nw.DataFrame, labels: list[Any]) -> list[type]:
    """Narwhals' schema, which is slow for a wide frame, from one column of each native type."""
    native = frame.to_native()
    if frame.implementation.is_pyarrow():
        return list(map(type, frame.schema.dtypes()))
    if frame.implementation.is_polars():
        kinds: list[Any] = list(map(type, native.dtypes))
    else:  # each column of Python objects may hold something else
        kinds = [n if kind.kind == "O" else kind for n, kind in enumerate(native.dtypes)]
    examples = dict(zip(kinds, labels, strict=True))
    types = {kind: type(frame.get_column(label).dtype) for kind, label in examples.items()}
    return [types[kind] for kind in kinds]


def as_columns(data: Any) -> Columns | None:
    """The columns of a pandas, Polars or Arrow table, or None if `data` is no table."""
    if isinstance(data, Columns):
        return data
    if isinstance(data, np.ndarray | list | tuple):
        return None
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    return FrameColumns(frame) if isinstance(frame, nw.DataFrame) else None


def frame_columns(df: Any) -> Columns:
    """`as_columns` for an argument that must be a table."""
    if (columns := as_columns(df)) is None:
        raise TypeError(f"df must be a pandas, Polars or Arrow table; got {type(df).__name__}")
    return columns
