"""A text file in a form that Arrow parses, and the way back from a row to its line."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes

from fastx8.io.columns import in_threads
from fastx8.io.files import File
from fastx8.io.layout import ID_AND_TITLE, Row, find_layout, is_blank, split_rows

MAX_LINE_BYTES = 2**20
_SAMPLE_LINES = 100
_SAMPLE_BYTES = 2**16
_SCAN_BYTES = 2**19
_UTF_8 = "utf-8-sig"
_UNIT_SEPARATOR = "\x1f"


class Source(NamedTuple):
    """Rows in UTF-8, with nothing above them."""

    content: pa.Buffer
    separator: str
    has_quotes: bool


class TextTable:
    """Its `source` is the file itself where Arrow can parse that, and else a copy."""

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
        content = _content_of(file.path)
        self.encoding = encoding or _encoding_of(content)
        lines = self._first_lines()
        self.layout = find_layout(file, lines, separator, header, titles)
        separator = self.layout.separator
        self.quoted, self.is_tidy = len(separator) == 1, False
        if separator == ID_AND_TITLE:
            self.tidy()
        elif self.quoted and self.encoding == _UTF_8:
            top = "".join(lines[: self.layout.first_line - 1])
            self._use(content, separator, len(top.encode()))
        else:
            self._recode()

    def _use(self, content: pa.Buffer, separator: str, start: int = 0) -> None:
        """Make the bytes from `start` the source, unless Arrow would misread its quotes."""
        if not content.size:
            raise self.file.error("the file holds no rows")
        content = content[start + 3 * (content[:3].to_pybytes() == codecs.BOM_UTF8) :]
        has_quotes = (self.quoted or self.is_tidy) and _any_block(content, lambda b: ord('"') in b)
        self.source = Source(content, separator, has_quotes)
        if has_quotes and not self.is_tidy and not _is_well_quoted(self.source):
            self.tidy()

    def _recode(self) -> None:
        """Copy the rows as UTF-8 with a separator of one character, which is all Arrow reads."""
        copy, old = self.file.scratch / "recoded", self.layout.separator
        new = old if self.quoted else _UNIT_SEPARATOR
        try:
            with self._open() as stream, open(copy, "wb") as target:
                for _ in range(self.layout.first_line - 1):
                    stream.readline()
                while block := stream.read(MAX_LINE_BYTES) + stream.readline(MAX_LINE_BYTES):
                    if _UNIT_SEPARATOR in block:
                        return self.tidy()
                    target.write(block.replace(old, new).encode())
        except UnicodeError:
            return self.tidy()  # which finds the line
        self._use(_content_of(copy), new)

    def _open(self) -> TextIO:
        try:
            return open(
                self.file.path, encoding=self.encoding, errors="surrogateescape", newline=""
            )
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not a known encoding") from None

    def _lines(self) -> Iterator[str]:
        with self._open() as stream:
            number = 0
            try:
                while line := stream.readline(MAX_LINE_BYTES):
                    number += 1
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

    def has_plain_integers(self) -> bool:
        """Whether no cell is spelled like 007, -0, +7 or 0x7, which Arrow reads as integers."""
        content, separator, _ = self.source
        first, last = content[:2].to_pybytes(), content[max(content.size - 2, 0) :].to_pybytes()
        if separator in "./0123456789" or re.match(rb"0[0-9xX]", first) or last == b"-0":
            return False
        return not _any_block(content, _has_odd_integer)

    def rows(self) -> Iterator[Row]:
        """The rows that Arrow sees, each with its line."""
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
                csv.writer(target, lineterminator="\r\n").writerows(row for _, row in self.rows())
        except ValueError:
            if not self.quoted or self.layout.separator not in "\t|":
                raise
            self.quoted = False  # files with these separators often take a quote as plain text
            return self.tidy()
        self.is_tidy = True
        self._use(_content_of(copy), ",")


def _content_of(path: Path) -> pa.Buffer:
    """Mapping a file saves a copy, which is worth its cost only for a large one."""
    with pa.OSFile(str(path)) as small:
        if small.size() < _SCAN_BYTES:
            return small.read_buffer()
    with pa.memory_map(str(path)) as mapped:
        return mapped.read_buffer()


def _any_block(content: pa.Buffer, test: Callable[[np.ndarray], Any]) -> bool:
    """Whether `test` holds for some stretch of the bytes. Each overlaps the next by two."""
    text = np.frombuffer(content, np.uint8)
    blocks = [text[start : start + _SCAN_BYTES + 2] for start in range(0, text.size, _SCAN_BYTES)]
    return any(in_threads(test, blocks, text.size // 16))


def _has_odd_integer(block: np.ndarray) -> bool:
    outside = block[:-2] - ord(".") > ord("9") - ord(".")
    zeros = np.flatnonzero((block[1:-1] == ord("0")) & outside)
    if zeros.size:
        before, after = block[zeros], block[zeros + 2]
        padded = (after - ord("0") < 10) | (after | 32 == ord("x"))
        if (padded | (before == ord("-")) & (after != ord("."))).any():
            return True
    return ord("+") in block


def _is_well_quoted(source: Source) -> bool:
    """Arrow would drop the quotes of `"Up" again`, and lose the rows after an unclosed one."""
    end = rf"\x{ord(source.separator):02x}\r\n"
    padding = "" if source.separator == " " else " *"
    cell = f'(?:"(?:[^"]|"")*"|{padding}(?:[^" {end}][^{end}]*)?)'
    bounds = pa.py_buffer(np.array([0, source.content.size], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, bounds, source.content])
    return pc.match_substring_regex(whole, f"^{cell}(?:[{end}]{cell})*$")[0].as_py()


def _encoding_of(content: pa.Buffer) -> str:
    start = content[:MAX_LINE_BYTES].to_pybytes()
    if len(start) < content.size:  # end on a whole character, in UTF-16 too
        start = start[: (start.rfind(b"\n") + 1) // 2 * 2]
    guess = from_bytes(start, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    return guess.encoding if guess and guess.encoding != "utf_8" else _UTF_8
