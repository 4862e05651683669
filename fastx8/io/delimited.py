"""The columns of a text file, parsed by Arrow."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fastx8.io.arrow import from_numpy, matches, to_mask
from fastx8.io.columns import PIECE_CELLS, Columns, Piece
from fastx8.io.files import File
from fastx8.io.names import DECIMAL_COMMA, FLOAT, GAPS
from fastx8.io.text import TextTable

_GAP_SPELLINGS = [*{spell(gap) for gap in GAPS for spell in (str, str.upper, str.title)}, " "]
_FLOAT, _STRING = pa.float64(), pa.string()
_FLOAT_TEXT = re.compile(FLOAT, re.I)
_INTEGERS = re.compile(r"-?[0-9]{1,19}(?:,-?[0-9]{1,19})*")
_BLOCK_BYTES = 2**20
_BLOCK_BYTES_A_COLUMN = 2**12


class TextColumns(Columns):
    """Cells are strings as written, but for columns that `fetch` could parse as numbers."""

    def __init__(self, file: File, decimal: str | None, **options: Any) -> None:
        self.text = TextTable(file, **options)
        layout = self.text.layout
        super().__init__(file, layout.names, layout.width, decimal)
        self._sample = list(zip(*(r for r in layout.sample if len(r) >= self.width), strict=False))
        self._cells: dict[int, pa.ChunkedArray] = {}
        self._kept: np.ndarray | None = None

    def sample_of(self, position: int) -> list[str]:
        return list(filter(None, self._sample[position])) if self._sample else []

    def type_of(self, position: int) -> pa.DataType:
        return self.cells(position).type

    def cells(self, position: int) -> pa.ChunkedArray:
        if position not in self._cells:
            self.fetch([position])
        return self._cells[position]

    def pieces(self, positions: Sequence[int]) -> list[Piece]:
        def load(start: int, row: int) -> Iterator[tuple[slice, int, pa.Array]]:
            columns = (self.cells(position) for position in positions[start : start + step])
            if self.n_rows > PIECE_CELLS:
                columns = (cells.slice(row, PIECE_CELLS) for cells in columns)
            chunks = [chunk for cells in columns for chunk in cells.chunks]
            yield slice(start, start + step), row, pa.concat_arrays(chunks)

        step, rows = max(PIECE_CELLS // self.n_rows, 1), range(0, self.n_rows, PIECE_CELLS)
        return [partial(load, n, row) for n in range(0, len(positions), step) for row in rows]

    def locate(self, position: int, row: int) -> tuple[str, str]:
        row = row if self._kept is None else int(np.flatnonzero(self._kept)[row])
        line, cells = next(islice(self.text.rows(), row, None), ("the last", [""] * self.width))
        return f"line {line}", cells[position]

    def fetch(
        self, positions: Sequence[int], floats: Sequence[int] = (), integers: Sequence[int] = ()
    ) -> None:
        samples = {position: self.sample_of(position) for position in floats}
        shown = (cell for cells in samples.values() if "," in "".join(cells) for cell in cells)
        if self.decimal is None and any(re.fullmatch(DECIMAL_COMMA, cell) for cell in shown):
            self.decimal = ","
        types = {p: _FLOAT for p, cells in samples.items() if _starts_with_number(cells)}
        whole = {p: kind for p in integers if (kind := _integer_type(self.sample_of(p)))}
        if whole and self.text.has_plain_integers():
            types |= whole
        if positions := [p for p in dict.fromkeys(positions) if p not in self._cells]:
            table = self._parse(positions, types)
            # The null may be an id such as NA.
            if any(cells.null_count and pa.types.is_integer(cells.type) for cells in table.columns):
                table = self._parse(positions, {p: types[p] for p in types.keys() - whole})
            table = table if self._kept is None else table.filter(from_numpy(self._kept))
            self._cells |= zip(positions, table.columns, strict=True)
            self.n_rows = table.num_rows

    def _parse(self, positions: Sequence[int], types: dict[int, pa.DataType]) -> pa.Table:
        """Some columns. What Arrow refuses is tried again as strings, or from a tidy copy."""
        source = self.text.source
        # A separator at the end of each row but the header makes a column that must be empty.
        n_cells = self.width if self.text.is_tidy else max(len(self._sample), self.width)
        names = list(map(str, range(n_cells)))
        wanted = {names[p]: types.get(p, _STRING) for p in positions}
        wanted |= dict.fromkeys(names[self.width :], _STRING)
        block_size = max(_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * self.width)
        try:
            table = csv.read_csv(
                pa.BufferReader(source.content),
                csv.ReadOptions(column_names=names, block_size=block_size),
                csv.ParseOptions(
                    delimiter=source.separator,
                    quote_char=source.has_quotes and '"',
                    newlines_in_values=source.has_quotes,
                    ignore_empty_lines=self.width > 1,
                ),
                csv.ConvertOptions(
                    column_types=wanted,
                    include_columns=list(wanted),
                    null_values=_GAP_SPELLINGS,
                    decimal_point=self.decimal or ".",
                ),
            )
            if n_cells == self.width:
                return table
            if all(matches(table[name].unique(), r"\s*").all() for name in names[self.width :]):
                return table.drop_columns(names[self.width :])
        except pa.ArrowInvalid as error:
            if types and "conversion error" in str(error):
                return self._parse(positions, {})
            if self.text.is_tidy:
                raise
        self.text.tidy()
        return self._parse(positions, types)

    def close(self) -> None:
        self._cells.clear()
        del self.text

    def skip_blank_rows(self, keep_inner: bool = False) -> None:
        fetched = list(self._cells.values())
        has_full = any(cells.type != _STRING and not cells.null_count for cells in fetched)
        # Among numbers a null may be an NA, so only the text can tell.
        if not has_full and _blank_in_all(fetched).any():
            kept = ~_blank_in_all(self._parse(range(self.width), {}).columns)
            kept[: np.flatnonzero(kept).max(initial=0)] |= keep_inner
            self._kept, self.n_rows, mask = kept, int(kept.sum()), from_numpy(kept)
            self._cells = {position: c.filter(mask) for position, c in self._cells.items()}
        if not self.n_rows:
            raise self.file.error("the file holds no rows")


def _integer_type(sample: list[str]) -> pa.DataType | None:
    if not _INTEGERS.fullmatch(",".join(sample)):
        return None
    return pa.int32() if max(map(len, sample)) < 9 else pa.int64()


def _starts_with_number(sample: list[str]) -> bool:
    first = next((cell for cell in sample if cell.lower() not in GAPS), "0")
    return bool(_FLOAT_TEXT.fullmatch(first.replace(",", ".")))


def _blank_in_all(columns: list[pa.ChunkedArray]) -> np.ndarray:
    blank = np.ones(len(columns[0]), bool)
    for cells in columns:
        blank &= matches(cells, r"\s*") if cells.type == _STRING else to_mask(cells.is_null())
        if not blank.any():
            break
    return blank
