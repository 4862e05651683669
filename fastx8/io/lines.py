"""Splitting text into lines and cells in Python: slow, but it knows each row's line."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fastx8._base.lazy import pa
from fastx8.inputs import CLOCK, DATE
from fastx8.io.files import File

MAX_LINE_BYTES = 2**20
# The course's movie_ids.txt: an id, one space, and a title with spaces of its own.
ID_AND_TITLE = "id title"
# Spaces, with bars between groups of columns.
SPACES_AND_BARS = " |"
# Stands for a line that is skipped, so that later ones keep their numbers. It counts as a space.
SKIPPED = "\x1e"
_TIMES = {
    False: re.compile(rf"(?<!\S){CLOCK}(?!\S)", re.I),
    True: re.compile(rf"(?<!\S)({DATE} )?{CLOCK}(?!\S)", re.I),
}

Row = tuple[int, list[str]]


class Dialect(NamedTuple):
    """With spaces as the separator, `joins_dates` keeps a date and a time of day in one cell."""

    separator: str
    quoted: bool = True
    escape: str | None = None
    joins_dates: bool = True


def lines_of(file: File, first: int = 1) -> Iterator[str]:
    """The file's lines, of which the first has the number `first`."""
    stream = io.TextIOWrapper(pa.BufferReader(file.content), "utf-8", newline="")
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES), ""), first):
        if len(line) == MAX_LINE_BYTES:
            problem = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
            raise file.error(problem, f"line {number}")
        yield line


def split_rows(lines: Iterable[str], dialect: Dialect) -> Iterator[Row]:
    """Each row's first line, counted from 1, and its cells. Raises csv.Error with that line."""
    separator, quoted, escape, _ = dialect
    if separator in (" ", SPACES_AND_BARS):
        lines = (_spaced(line, dialect) for line in lines)
        separator = " "
    if separator == ID_AND_TITLE:
        yield from enumerate((line.strip().split(None, 1) for line in lines), 1)
    elif len(separator) > 1 or not quoted:
        cut_at = None if separator == " " else separator
        yield from enumerate((line.rstrip("\r\n").split(cut_at) for line in lines), 1)
    else:
        options = {"skipinitialspace": True, "strict": True}
        reader = csv.reader(lines, delimiter=separator, escapechar=escape, **options)  # type: ignore[arg-type]
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise csv.Error(line, str(error)) from None


def _spaced(line: str, dialect: Dialect) -> str:
    """A line for the csv module, with quotes around each time so that its spaces stay in it."""
    line = line.replace("\t", " ").replace(dialect.separator[-1], " ").strip()
    may_quote = dialect.quoted and ":" in line and '"' not in line
    return _TIMES[dialect.joins_dates].sub(r'"\g<0>"', line) if may_quote else line


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()
