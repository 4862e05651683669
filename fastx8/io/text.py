"""A text table as DuckDB reads it, and the way back from a row to its line."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from typing import TextIO

import numpy as np

from fastx8.io.files import File
from fastx8.io.layout import ID_AND_TITLE, Row, find_layout, is_blank, split_rows
from fastx8.io.sql import file_list, literal

MAX_LINE_BYTES = 2**20
_GAP_SPELLINGS = ["", "NA", "N/A", "n/a", "null", "NULL", "None"]
_SAMPLE_LINES = 100
_SAMPLE_BYTES = 2**16


class TextTable:
    """Plain files go to DuckDB as they are; any other goes through `tidy` first."""

    def __init__(
        self,
        file: File,
        separator: str | None = None,
        header: bool | None = None,
        encoding: str | None = None,
        titles: bool = False,
    ) -> None:
        if separator is not None and not re.fullmatch(r"[\t !#-~]{1,4}", str(separator)):
            raise ValueError(f"separator must be 1 to 4 ASCII characters; got {separator!r}")
        self.file = file
        self.encoding = encoding or _encoding_of(file)
        self._line_ends: object = None
        lines = self._first_lines()
        self.layout = find_layout(file, lines, separator, header, titles)
        file.check_width(self.layout.width)
        separator = self.layout.separator
        self.quoted = len(separator) == 1
        self.is_tidy = False
        self._source = file.path, separator, self.layout.first_line - 1
        can_skip = self._can_skip(lines[: self.layout.first_line - 1])
        if not can_skip or self.encoding != "utf-8-sig" or separator == ID_AND_TITLE:
            self.tidy()

    def _can_skip(self, top: list[str]) -> bool:
        """DuckDB miscounts lines with odd quotes or mixed ends, and would lose rows unseen."""
        try:
            n_rows = len(list(split_rows(top, self.layout.separator)))
        except csv.Error:
            return False
        return n_rows == len(top) and not isinstance(self._line_ends, tuple)

    def _open(self) -> TextIO:
        try:
            return open(self.file.path, encoding=self.encoding, errors="surrogateescape")
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not a known encoding") from None

    def _lines(self) -> Iterator[str]:
        with self._open() as stream:
            number = 0
            try:
                while line := stream.readline(MAX_LINE_BYTES):
                    number, self._line_ends = number + 1, stream.newlines
                    if len(line) == MAX_LINE_BYTES:
                        problem = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
                        raise self.file.error(problem, f"line {number}")
                    if not line.isascii():
                        line.encode()
                    yield line
            except UnicodeError:
                problem = "this is not UTF-8 text; save it as UTF-8, or pass encoding=NAME"
                raise self.file.error(problem, f"line {number}") from None

    def _first_lines(self) -> list[str]:
        lines: list[str] = []
        size = n_filled = 0
        for line in self._lines():
            lines.append(line)
            size, n_filled = size + len(line), n_filled + (not line.isspace())
            if n_filled >= _SAMPLE_LINES or size > _SAMPLE_BYTES * (1 if n_filled > 4 else 64):
                break
        return lines

    def scan(self, doubles: Collection[int] = (), gaps: bool = False) -> str:
        """SQL for the rows, as text but for the columns in `doubles`. `gaps` makes NA a NULL."""
        path, separator, skip = self._source
        quote = literal('"' if self.is_tidy or self.quoted else "")
        types = ("DOUBLE" if c in doubles else "VARCHAR" for c in range(self.layout.width))
        columns = ", ".join(f"c{c}: '{kind}'" for c, kind in enumerate(types))
        nulls = f"nullstr={_GAP_SPELLINGS}, " if gaps else ""
        return (
            f"read_csv({file_list([path])}, auto_detect=false, header=false, skip={skip}, "
            f"delim={literal(separator)}, quote={quote}, escape={quote}, columns={{{columns}}}, "
            f"{nulls}compression='none', hive_partitioning=false, buffer_size=4194304)"
        )

    @cached_property
    def has_plain_numbers(self) -> bool:
        """Whether no number is spelled like 007, +7, 7e0 or 7_0: parsing then loses no id."""
        path, _, skip = self._source
        with open(path, "rb") as stream:
            for _ in range(skip):
                if b"\r" in stream.readline(MAX_LINE_BYTES).rstrip():
                    return False
            while block := stream.read(2**18):
                block = b"\n" + block + stream.readline(MAX_LINE_BYTES)
                codes = np.frombuffer(block, np.uint8)
                in_number = (codes >= ord(".")) & (codes <= ord("9"))
                padded = (codes[1:-1] == ord("0")) & (codes[2:] - ord("0") < 10) & ~in_number[:-2]
                if padded.any() or any(mark in block for mark in b"+eE_"):
                    return False
        return True

    def rows(self) -> Iterator[Row]:
        """The rows that DuckDB sees, each with its line."""
        layout = self.layout
        lines = islice(self._lines(), layout.first_line - 1, None)
        try:
            for line, cells in split_rows(lines, layout.separator, self.quoted):
                line += layout.first_line - 1
                if len(cells) == layout.width and (cells[0].strip() or layout.width > 1):
                    yield line, cells
                elif is_blank(cells) and (len(cells) > 1 or layout.width == 1):
                    yield line, [""] * layout.width
                elif len(cells) > layout.width and is_blank(cells[layout.width :]):
                    yield line, cells[: layout.width]
                elif not is_blank(cells):
                    problem = (
                        f"expected {layout.width} cells separated by {layout.separator!r}, "
                        f"found {len(cells)}: {layout.separator.join(cells)[:80]!r}"
                    )
                    raise self.file.error(problem, f"line {line}")
        except csv.Error as error:
            line, reason = error.args
            problem = f"a quoted cell is not closed properly ({reason})"
            raise self.file.error(problem, f"line {line + layout.first_line - 1}") from None

    def tidy(self) -> None:
        """Rewrite the rows as plain CSV: one encoding, one line end, no runs of spaces."""
        copy = self.file.scratch / "tidy"
        try:
            with open(copy, "w", encoding="utf-8", newline="") as target:
                csv.writer(target, lineterminator="\n").writerows(row for _, row in self.rows())
        except ValueError:
            if not self.quoted or self.layout.separator not in "\t|":
                raise
            self.quoted = False  # files with these separators often take a quote as plain text
            self.tidy()
        self.is_tidy = True
        self._source = copy, ",", 0

    def place_of(self, row: int) -> str:
        line, _ = next(islice(self.rows(), row, None), ("the last", None))
        return f"line {line}"


def _encoding_of(file: File) -> str:
    from charset_normalizer import from_bytes

    with open(file.path, "rb") as stream:
        start = stream.read(128 * io.DEFAULT_BUFFER_SIZE) + stream.readline(MAX_LINE_BYTES)
    if start.endswith(b"\n"):  # in UTF-16 that may be half a character
        start = start[: len(start) // 2 * 2]
    guess = from_bytes(start, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    return guess.encoding if guess and guess.encoding != "utf_8" else "utf-8-sig"
