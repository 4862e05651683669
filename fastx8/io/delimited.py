"""The columns of a text file, parsed by Arrow.

Arrow reads the file itself where it can, and otherwise a tidy copy that Python writes.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from fastx8._base.lazy import pa
from fastx8.inputs import DECIMAL_COMMA, FLOAT, GAPS, Columns, from_numpy, matches, to_mask
from fastx8.io.files import File
from fastx8.io.layout import SAMPLE_BYTES, SAMPLE_LINES, TextLayout
from fastx8.io.lines import (
    ID_AND_TITLE,
    SKIPPED,
    SPACES_AND_BARS,
    Row,
    is_blank,
    lines_of,
    split_rows,
)
from fastx8.io.scans import has_byte, has_plain_integers, is_well_quoted

_GAP_SPELLINGS = [*{spell(gap) for gap in GAPS for spell in (str, str.upper, str.title)}, " "]
_INTEGERS = re.compile(r"-?[0-9]{1,19}(?:,-?[0-9]{1,19})*")
_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN = 2**20, 2**12
_UNIT_SEPARATOR = "\x1f"


class TextColumns(Columns):
    """Cells are strings as written, but for columns that `load` could parse as numbers.

    `start` is the number of the content's first line, for a later part of a stream.
    """

    is_text = True

    def __init__(self, file: File, layout: TextLayout, start: int = 1) -> None:
        super().__init__(layout.names, [None] * layout.width, 0)
        file.own(self)
        self._file, self._layout, self._start = file, layout, start
        self._dialect, self._is_tidy = layout.dialect, False
        self._kept: np.ndarray | None = None
        self._find_body()
        n_sampled = min(SAMPLE_LINES, max(SAMPLE_BYTES // (8 * self.width), 5))
        filled = (cells for _, cells in self.rows() if not is_blank(cells))
        self._sample = list(zip(*islice(filled, n_sampled), strict=True))
        self.is_empty = not self._sample

    def _find_body(self) -> None:
        """Set what Arrow will read: the rows in UTF-8, with nothing above them."""
        layout, (separator, _, escape, _) = self._layout, self._dialect
        top = islice(lines_of(self._file), max(layout.first_line - self._start, 0))
        body = self._file.content[len("".join(top).encode()) :]
        end = body[max(body.size - SAMPLE_BYTES, 0) :].to_pybytes().rstrip(b" \t\r\n,;|")
        last = end.decode(errors="ignore").splitlines()[-1:]
        last_rows = split_rows(last, self._dialect._replace(quoted=False))
        ends_in_summary = any(layout.sums_up([x.strip('"') for x in row]) for _, row in last_rows)
        is_own_form = separator in (ID_AND_TITLE, SPACES_AND_BARS)
        if escape or layout.skip_lines or ends_in_summary or is_own_form:
            return self._tidy()
        if len(separator) > 1:  # Arrow takes only one character
            if has_byte(body, _UNIT_SEPARATOR):
                return self._tidy()
            body = pa.py_buffer(body.to_pybytes().replace(separator.encode(), b"\x1f"))
            self._body, self._separator, self._has_quotes = body, _UNIT_SEPARATOR, False
            return None
        self._body, self._separator, self._has_quotes = body, separator, has_byte(body, '"')
        if self._has_quotes and not is_well_quoted(body, separator):
            self._tidy()

    def _tidy(self) -> None:
        """Rewrite the rows as plain CSV."""
        copy = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
        try:
            csv.writer(copy).writerows(cells for _, cells in self.rows())
        except ValueError:
            if not self._dialect.quoted or self._dialect.separator not in "\t|":
                raise
            # Files with these separators often take a quote as plain text.
            self._dialect = self._dialect._replace(quoted=False)
            return self._tidy()
        self._body = pa.py_buffer(copy.detach().getvalue())
        self._separator, self._has_quotes, self._is_tidy = ",", True, True

    def rows(self) -> Iterator[Row]:
        """The rows that Arrow sees, each with its line."""
        layout, width, separator = self._layout, self.width, self._dialect.separator
        first = max(layout.first_line, self._start)
        lines = islice(lines_of(self._file, self._start), first - self._start, None)
        try:
            wanted = (SKIPPED if layout.skips(line) else line for line in lines)
            for line, cells in split_rows(wanted, self._dialect):
                line += first - 1
                is_empty = is_blank(cells) and len(cells) <= 1 < width
                if is_empty or cells == [SKIPPED] or layout.sums_up(cells):
                    continue
                if is_blank(cells):
                    yield line, [""] * width
                elif len(cells) == width or (len(cells) > width and is_blank(cells[width:])):
                    yield line, cells[:width]
                else:
                    problem = (
                        f"expected {width} cells separated by {separator!r}, found {len(cells)}: "
                        f"{separator.join(cells)[:80]!r}; skip_rows= or skip_lines= skips lines"
                    )
                    raise self.error(problem, f"line {line}")
        except csv.Error as error:
            line, reason = error.args
            problem = (
                f"a quoted cell is not closed properly ({reason}); "
                "if a backslash stands before the quotes inside cells, pass it as escape="
            )
            raise self.error(problem, f"line {line + first - 1}") from None

    def head(self, position: int) -> list[str]:
        return list(filter(None, map(str.strip, self._sample[position]))) if self._sample else []

    def cells(self, position: int) -> pa.ChunkedArray:
        if self._arrays[position] is None:
            self.load([position])
        return self._arrays[position]

    def locate(self, position: int, row: int) -> tuple[str, str]:
        row = row if self._kept is None else int(np.flatnonzero(self._kept)[row])
        line, cells = next(islice(self.rows(), row, None), ("the last", [""] * self.width))
        return f"line {line}", cells[position]

    def refuse(self, position: int, faulty: np.ndarray, noun: str, hint: str = "") -> None:
        if faulty[:1].any() and self.names and self._start == 1:
            line, cells = next(self.rows())
            if not any(re.fullmatch(FLOAT, cell.strip()) for cell in cells):
                hint += f"; if this line is the header, pass skip_rows={line - 1}"
        super().refuse(position, faulty, noun, hint.removeprefix("; "))

    def load(
        self, positions: Sequence[int], floats: Sequence[int] = (), integers: Sequence[int] = ()
    ) -> None:
        if not (positions := [p for p in dict.fromkeys(positions) if self._arrays[p] is None]):
            return
        if self.is_empty:
            raise self.error("the file holds no rows")
        heads = {position: self.head(position) for position in floats}
        shown = (cell for cells in heads.values() if "," in "".join(cells) for cell in cells)
        if self.decimal is None and any(re.fullmatch(DECIMAL_COMMA, cell) for cell in shown):
            self.decimal = ","
        types = {p: pa.float64() for p, cells in heads.items() if self._starts_with_number(cells)}
        whole = {p: kind for p in integers if (kind := _integer_type(self.head(p)))}
        if whole and has_plain_integers(self._body, self._separator):
            types |= whole
        table = self._parse(positions, types)
        # The null may be an id such as NA.
        if any(cells.null_count and pa.types.is_integer(cells.type) for cells in table.columns):
            table = self._parse(positions, {p: types[p] for p in types.keys() - whole})
        table = table if self._kept is None else table.filter(from_numpy(self._kept))
        for position, cells in zip(positions, table.columns, strict=True):
            self._arrays[position] = cells
        self.n_rows = table.num_rows

    def _starts_with_number(self, head: list[str]) -> bool:
        first = next((c for c in head if c.lower() not in GAPS and c not in self.gaps), "0")
        return bool(re.fullmatch(FLOAT, first.replace(",", ".").lower()))

    def _parse(self, positions: Sequence[int], types: dict[int, pa.DataType]) -> pa.Table:
        """Some columns. What Arrow refuses is tried again from a tidy copy, or as strings."""
        from pyarrow import csv as arrow_csv

        # A separator at the end of each row but the header makes a column that must be empty.
        names = list(map(str, range(self.width if self._is_tidy else self._layout.n_cells)))
        extra = names[self.width :]
        wanted = {names[p]: types.get(p, pa.string()) for p in positions}
        wanted |= dict.fromkeys(extra, pa.string())
        block_size = max(_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * self.width)
        try:
            if types or not self._may_repeat_header():
                table = arrow_csv.read_csv(
                    pa.BufferReader(self._body),
                    arrow_csv.ReadOptions(column_names=names, block_size=block_size),
                    arrow_csv.ParseOptions(
                        delimiter=self._separator,
                        quote_char=self._has_quotes and '"',
                        newlines_in_values=self._has_quotes,
                        ignore_empty_lines=self.width > 1,
                    ),
                    arrow_csv.ConvertOptions(
                        column_types=wanted,
                        include_columns=list(wanted),
                        null_values=[*_GAP_SPELLINGS, *self.gaps],
                        decimal_point=self.decimal or ".",
                    ),
                )
                if all(matches(table[name], r"\s*").all() for name in extra):
                    return table.drop_columns(extra) if extra else table
        except pa.ArrowInvalid as error:
            if types and "conversion error" in str(error) and not self._may_repeat_header():
                return self._parse(positions, {})
            if self._is_tidy:
                raise
        self._tidy()
        return self._parse(positions, types)

    def _may_repeat_header(self) -> bool:
        """Arrow would take it for a row, unless that fails on a column of numbers."""
        tops = () if self._is_tidy else self._layout.top_lines
        spelled = (top.replace(self._dialect.separator, self._separator) for top in tops)
        return any(re.search(re.escape(top.encode()), self._body) for top in spelled)

    def skip_blank_rows(self, keep_inner: bool = False) -> None:
        loaded = [cells for cells in self._arrays if cells is not None]
        has_full = any(cells.type != pa.string() and not cells.null_count for cells in loaded)
        # Among numbers a null may be an NA, so only the text can tell.
        if self._kept is None and not has_full and _blank_in_all(loaded).any():
            kept = ~_blank_in_all(self._parse(range(self.width), {}).columns)
            kept[: np.flatnonzero(kept).max(initial=0)] |= keep_inner
            self._kept, self.n_rows, mask = kept, int(kept.sum()), from_numpy(kept)
            self._arrays = [None if c is None else c.filter(mask) for c in self._arrays]


def _integer_type(head: list[str]) -> pa.DataType | None:
    if not _INTEGERS.fullmatch(",".join(head)):
        return None
    return pa.int32() if max(map(len, head)) < 9 else pa.int64()


def _blank_in_all(columns: list[pa.ChunkedArray]) -> np.ndarray:
    blank = np.ones(len(columns[0]), bool)
    for cells in columns:
        blank &= matches(cells, r"\s*") if cells.type == pa.string() else to_mask(cells.is_null())
        if not blank.any():
            break
    return blank
