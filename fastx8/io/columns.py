"""The columns of a text or Parquet file, fetched through DuckDB with every cell accounted for."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from fastx8._validation import require_memory
from fastx8.io.files import File
from fastx8.io.names import plain
from fastx8.io.sql import connect, file_list
from fastx8.io.text import TextTable

_TOTALS = ("total", "totals", "sum", "grandtotal")
_SAMPLE_ROWS = 100
_CELLS_PER_FETCH = 2**24
_ROW_GROUP = 2**20  # the most that writers usually put in one; a smaller slice would repeat work


@dataclass
class Field:
    """How to read one column: `value` is SQL that gives NULL for a cell that it cannot read.

    `excused` is SQL for the cells that may be NULL. For any other, `complain` gets the cell's text
    and says what was needed; but first `rescue` may offer another way to read the column.
    `shortcut` is faster SQL for `value`, on a column that the CSV scanner has parsed as DOUBLE.
    """

    position: int
    value: str
    complain: Callable[[str], str]
    excused: str | None = None
    rescue: Callable[[], "Field | None"] | None = None
    finish: Callable[[np.ndarray], Any] = np.ma.getdata
    shortcut: str | None = None


class Columns:
    """Columns go by c0, c1 ... in SQL, so no name from a file ever enters a query."""

    def __init__(self, file: File, connection: Any, text: TextTable | None) -> None:
        self.names: list[str] | None
        self.file, self.text, self._connection = file, text, connection
        if text:
            self._scan, self.names = text.scan(), text.layout.names
            self.types = ["VARCHAR"] * text.layout.width
            return
        self._scan = f"read_parquet({file_list(file.parts)}, hive_partitioning=false)"
        schema = self.run("FROM {rows}")
        self.names, self.types = schema.columns, [str(kind) for kind in schema.types]
        file.check_width(self.width)
        self._scan += f" AS file({', '.join(f'c{c}' for c in range(self.width))})"
        count = "SELECT num_rows FROM parquet_file_metadata({})".format
        sizes = (connection.sql(count(file_list([part]))).fetchall() for part in file.parts)
        self._part_sizes = [size[0][0] for size in sizes]
        require_memory(4.0 * sum(self._part_sizes), f"{file.name}: one column of it")

    @cached_property
    def _sample(self) -> list[Any]:
        if self.text:
            return [row for row in self.text.layout.sample if len(row) >= self.width]
        first_rows = f"FROM {{rows}} LIMIT {_SAMPLE_ROWS}"
        return self.run(f"SELECT COLUMNS(*)::VARCHAR FROM ({first_rows})").fetchall()

    @property
    def width(self) -> int:
        return len(self.types)

    def run(self, query: str, scan: str | None = None) -> Any:
        """Start a query in which `{rows}` stands for the file."""
        return self._connection.sql(query.replace("{rows}", scan or self._scan))

    def sample_of(self, position: int) -> list[str]:
        """The first cells of a column that are filled, as text."""
        return [row[position] for row in self._sample if row[position]]

    def title_of(self, position: int) -> str:
        """How messages name a column."""
        name = self.names[position] if self.names else ""
        return f"column {position + 1}" + (f" ({name!r})" if name else "")

    def position_of(self, column: str | int, argument: str) -> int:
        """A column that the caller gave by name, in any case, or by position from 0."""
        names = self.names or []
        if isinstance(column, str):
            matches = [c for c, name in enumerate(names) if name == column]
            matches = matches or [c for c, name in enumerate(names) if plain(name) == plain(column)]
            if len(matches) == 1:
                return matches[0]
            if matches:
                raise self.file.error(f"{len(matches)} columns are named {column!r}; rename one")
        if re.fullmatch("[0-9]{1,9}", str(column)) and int(column) < self.width:
            return int(column)
        known = f"the columns are {names[:50]}" if names else "there is no header"
        raise self.file.lacks(
            f"found no column {column!r} for {argument}; {known}, "
            f"at positions 0 to {self.width - 1}"
        )

    def any_cell(self, condition: str) -> bool:
        return bool(self.run(f"SELECT 1 FROM {{rows}} WHERE {condition} LIMIT 1").fetchall())

    def is_void(self, position: int) -> bool:
        """No name and no values: what a separator at the end of each line leaves."""
        unnamed = not self.names[position] if self.names else position == self.width - 1
        is_filled = f"trim(c{position}::VARCHAR) <> ''"
        return unnamed and not self.sample_of(position) and not self.any_cell(is_filled)

    def refuse_totals(self, keys: np.ndarray) -> None:
        """A spreadsheet's last row of sums, which `keys` show, would pass for data."""
        last = keys[-1]
        if self.text and plain(str(last)) in _TOTALS and last not in keys[:-1]:
            raise self.file.error(f"the last row, {last!r}, holds totals; remove it")

    def _fetch(self, values: Sequence[str], scan: str | None = None) -> list[np.ndarray]:
        selected = ", ".join(f"{value} AS v{n}" for n, value in enumerate(values))
        query = f"SELECT {selected} FROM {{rows}}"
        if self.text or sum(self._part_sizes) * len(values) <= _CELLS_PER_FETCH:
            return list(self.run(query, scan).fetchnumpy().values())
        return self._fetch_in_slices(query, max(_CELLS_PER_FETCH // len(values), _ROW_GROUP))

    def _fetch_in_slices(self, query: str, n_rows: int) -> list[np.ndarray]:
        """DuckDB holds a result twice over while it hands it out, and keeps the memory after."""
        arrays: list[Any] = []
        end = 0
        for part, size in enumerate(self._part_sizes):
            for first in range(0, size, n_rows):
                rows = f"file_row_number BETWEEN {first} AND {first + n_rows - 1}"
                pieces = self.run(f"{query} WHERE file_index = {part} AND {rows}").fetchnumpy()
                total, start, end = sum(self._part_sizes), end, end + min(n_rows, size - first)
                arrays = arrays or [np.ma.empty(total, piece.dtype) for piece in pieces.values()]
                for array, piece in zip(arrays, pieces.values(), strict=True):
                    array[start:end] = piece
        return arrays

    def _fetch_fields(self, fields: list[Field]) -> tuple[list[np.ndarray], set[int]]:
        """The arrays, and the columns in which a NULL can only be an empty cell or a gap."""
        import duckdb

        doubles = {field.position for field in fields if field.shortcut}
        if self.text and doubles:
            with suppress(duckdb.ConversionException):
                values = [field.shortcut or field.value for field in fields]
                # Only if all are metrics: elsewhere NA may be an id, or a host.
                gaps = len(doubles) == self.width and all(field.excused for field in fields)
                return self._fetch(values, self.text.scan(doubles, gaps)), doubles
        typed = {c for c, kind in enumerate(self.types) if kind in ("FLOAT", "DOUBLE")}
        return self._fetch([field.value for field in fields]), typed

    def read(self, fields: list[Field], keep_blank_rows: bool = False) -> list[Any]:
        """One result for each field. A row with no cell filled is no row, unless kept."""
        arrays, certain = self._fetch_fields(fields)
        masks = [np.ma.getmask(array) for array in arrays]
        suspects = [
            n
            for n, field in enumerate(fields)
            if masks[n].any() and not (field.excused and field.position in certain)
        ]
        if suspects or reduce(np.logical_and, masks).any():
            blank, faults = self._judge(fields, suspects)
            if (faults >= 0).any():
                del arrays
                return self.read(self._rescued(fields, faults), keep_blank_rows)
            kept = ~blank
            kept[: np.flatnonzero(kept).max(initial=0)] |= keep_blank_rows
            arrays = [array[kept] for array in arrays] if not kept.all() else arrays
        if not len(arrays[0]):
            raise self.file.error("the file holds no rows")
        return [field.finish(array) for field, array in zip(fields, arrays, strict=True)]

    def _judge(self, fields: list[Field], suspects: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """For each row: whether it is blank, and its first field that cannot be read, or -1."""
        cells = ", ".join(f"c{c}" for c in range(self.width))
        is_blank = f"NOT regexp_matches(concat({cells}), '\\S')" if self.text else "false"
        cases = " ".join(
            f"WHEN ({fields[n].value}) IS NULL AND NOT {fields[n].excused or 'false'} THEN {n}"
            for n in suspects
        )
        (verdict,) = self._fetch([f"CASE WHEN {is_blank} THEN -2 {cases} ELSE -1 END"])
        return verdict == -2, verdict

    def _rescued(self, fields: list[Field], faults: np.ndarray) -> list[Field]:
        """The fields with the first faulty one read in another way, or else its complaint."""
        row = int(np.argmax(faults >= 0))
        field = fields[faults[row]]
        if field.rescue and (replacement := field.rescue()):
            return [replacement if other is field else other for other in fields]
        query = f"SELECT c{field.position}::VARCHAR FROM {{rows}} LIMIT 1 OFFSET {row}"
        cell = self.run(query).fetchall()[0][0] or ""
        found = repr(cell[:80]) if cell.strip() else "an empty cell"
        place = self.text.place_of(row) if self.text else f"row {row + 1}"
        raise self.file.error(
            f"found {found}; {field.complain(cell)}", f"{place}, {self.title_of(field.position)}"
        )


def read_columns(file: File, reader: Callable[[Columns], Any], **text_options: Any) -> Any:
    """Call `reader` on a file's columns, and again on a tidy copy of text that DuckDB refuses."""
    import duckdb

    text = TextTable(file, **text_options) if file.format == "text" else None
    while True:
        try:
            with _connection(file) as connection:
                return reader(Columns(file, connection, text))
        except (duckdb.Error, RuntimeError, UnicodeDecodeError) as error:
            if text is None or text.is_tidy:
                reason = str(error).partition("\n")[0]
                raise file.error(f"it cannot be read as {file.format} ({reason})") from None
        text.tidy()


@contextmanager
def _connection(file: File) -> Iterator[Any]:
    # Parquet unpacks to many times its size.
    n_bytes = sum(part.stat().st_size for part in file.parts) * (1 if file.format == "text" else 8)
    with closing(connect(file.scratch, n_bytes)) as connection:
        yield connection
