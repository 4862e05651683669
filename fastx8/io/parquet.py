"""The columns of Parquet files, read a row group at a time so that little is held twice."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fastx8._base.checks import require_memory
from fastx8.io.arrow import as_text, is_text
from fastx8.io.columns import PIECE_CELLS, Columns, Piece, in_threads
from fastx8.io.files import File

_SAMPLE_ROWS = 100
_OPEN_FILES = 16


def _open(path: Path) -> pq.ParquetFile:
    # Given a name, Arrow would take it for a URL. Without pre_buffer, threads can share a reader.
    source = pa.OSFile(str(path))
    part = pq.ParquetFile(source, pre_buffer=False)
    texts = [field.name for field in part.schema_arrow if is_text(field.type)]
    if not texts:
        return part
    return pq.ParquetFile(source, metadata=part.metadata, read_dictionary=texts, pre_buffer=False)


class ParquetColumns(Columns):
    """The first file gives the names and types; in the others, columns go by name."""

    def __init__(self, file: File, decimal: str | None) -> None:
        self._open = lru_cache(_OPEN_FILES)(_open)
        schema = self._open(file.path).schema_arrow
        self._names, self._types = schema.names, schema.types
        super().__init__(file, self._names, len(schema), decimal)
        self._groups: list[tuple[Path, int, int, int]] = []  # file, number, first row, size
        self.n_rows = 0
        for path in file.parts:
            metadata = self._open(path).metadata
            for group in range(metadata.num_row_groups):
                if (size := metadata.row_group(group).num_rows) > 0:
                    self._groups.append((path, group, self.n_rows, size))
                    self.n_rows += size
        if not self.n_rows or not self.width:
            raise file.error("the file holds no rows")
        require_memory(4.0 * self.n_rows, f"{file.name}: one column of it")

    def _read(self, group: tuple[Path, int, int, int], positions: Sequence[int]) -> list[Any]:
        path, number, _, size = group
        names = [self._names[position] for position in positions]
        table = self._open(path).read_row_group(number, names, use_threads=False)
        try:
            columns = table.columns if table.column_names == names else [table[n] for n in names]
        except KeyError:
            name = next(name for name in names if table.column_names.count(name) != 1)
            count = table.column_names.count(name)
            raise self.file.error(f"{path.name} has {count} columns named {name!r}") from None
        if any(len(column) != size for column in columns):
            raise pa.ArrowInvalid("its rows are not as many as it says")
        return columns

    def sample_of(self, position: int) -> list[str]:
        (cells,) = self._read(self._groups[0], [position])
        return list(filter(None, as_text(cells[:_SAMPLE_ROWS]).to_pylist()))

    def type_of(self, position: int) -> pa.DataType:
        return self._types[position]

    def cells(self, position: int) -> pa.ChunkedArray:
        kind = self._types[position]
        parts = in_threads(lambda g: self._read(g, [position])[0], self._groups, self.n_rows)
        for part in parts:
            part.validate(full=True)  # a damaged file may index past its dictionary
        parts = [part if part.type == kind else part.cast(kind) for part in parts]
        return pa.chunked_array([chunk for part in parts for chunk in part.chunks], kind)

    def pieces(self, positions: Sequence[int]) -> list[Piece]:
        def load(group: tuple, start: int, stop: int) -> Iterator[tuple[slice, int, Any]]:
            for place, column in enumerate(self._read(group, positions[start:stop]), start):
                cells = column.chunk(0) if column.num_chunks == 1 else column
                yield slice(place, place + 1), group[2], cells

        return [
            partial(load, group, start, start + step)
            for group in self._groups
            for step in [max(PIECE_CELLS // group[3], 1)]
            for start in range(0, len(positions), step)
        ]

    def locate(self, position: int, row: int) -> tuple[str, str]:
        return f"row {row + 1}", as_text(self.cells(position)[row : row + 1])[0].as_py() or ""

    def fetch(
        self, positions: Sequence[int], floats: Sequence[int] = (), integers: Sequence[int] = ()
    ) -> None:
        """Parquet can read any column alone."""

    def close(self) -> None:
        self._open.cache_clear()

    def skip_blank_rows(self, keep_inner: bool = False) -> None:
        """In Parquet, a row of nulls was meant."""
