"""The separator, title and header of a text table, from its first lines.

Arrow guesses none of them, and `csv.Sniffer` knows neither `::` nor titles.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fastx8.io.files import File
from fastx8.io.names import GAPS, NUMBER, is_usual

# In order of preference: a comma may be decimal and a space part of a title.
_SEPARATORS = ("::", "\t", ";", "|", ",", " ")
# The course's movie_ids.txt: an id, one space, and a title with spaces of its own.
ID_AND_TITLE = "id title"
_MAX_TITLE_ROWS = 50

Row = tuple[int, list[str]]


@dataclass
class Layout:
    separator: str
    names: list[str] | None
    width: int
    first_line: int
    sample: list[list[str]]


def split_rows(lines: Iterable[str], separator: str, quoted: bool = True) -> Iterator[Row]:
    """Each row's first line, counted from 1, and its cells. Raises csv.Error with that line."""
    if separator == ID_AND_TITLE:
        yield from enumerate((line.strip().split(None, 1) for line in lines), 1)
    elif len(separator) > 1 or not quoted:
        yield from enumerate((line.rstrip("\r\n").split(separator) for line in lines), 1)
    else:
        if separator == " ":
            lines = (line.replace("\t", " ").strip() for line in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise csv.Error(line, str(error)) from None


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def find_layout(
    file: File, lines: list[str], separator: str | None, header: bool | None, titles: bool
) -> Layout:
    """The layout of a file that starts with `lines`. `titles` admits the form ID_AND_TITLE."""
    if (
        titles
        and not separator
        and all(re.match(r"\d+[ \xa0]+[^\s,;|]|\s*$", line) for line in lines)
    ):
        separator = ID_AND_TITLE
    separator, rows = _split_sample(lines, separator)
    if not rows:
        raise file.error("the file holds no rows")
    width = _usual_width(rows)[0]
    numeric = _numeric_columns(rows, width)

    def is_data(cells: list[str]) -> bool:
        hits = sum(bool(NUMBER.fullmatch(cells[c])) for c in numeric if c < len(cells))
        return 2 * hits > len(numeric) and not _is_numbered_header(cells, numeric, rows)

    top = rows[:_MAX_TITLE_ROWS]
    n_leading = next((n for n, (_, r) in enumerate(top) if len(r) >= width and is_data(r)), None)
    leading = top[:n_leading]
    if header:
        leading = leading or [next((row for row in top if len(row[1]) >= width), top[0])]
    headers = [row for row in leading if header or _could_be_header(row[1], width, numeric, rows)]
    if not headers or header is False:
        titled = (n for n, (_, cells) in enumerate(leading) if not _is_title(cells, width))
        start = next(titled, n_leading or 0)
        return Layout(separator, None, width, rows[start][0], [r for _, r in rows[start:]])

    line, names = max(headers, key=lambda row: (_filled(row[1]), sum(map(is_usual, row[1]))))
    below = [row for row in rows if row[0] > line]
    if not below:
        raise file.error("there are no rows below the header", f"line {line}")
    if names[0].startswith("#") and (names[0] != "#" or len(names) > width):  # numpy.savetxt
        names = [names[0].lstrip("# "), *names[1:]][len(names) > width :]
    while len(names) > width and not names[-1]:
        names.pop()
    return Layout(separator, names, len(names), below[0][0], [cells for _, cells in below])


def _filled_rows(lines: list[str], separator: str, quoted: bool = True) -> list[Row]:
    text = "".join(lines)
    if text.isascii() and not any(mark in text for mark in '" \t'):  # nothing to unquote or strip
        return [row for row in split_rows(lines, separator, quoted=False) if any(row[1])]
    rows: list[Row] = []
    try:
        for line, cells in split_rows(lines, separator, quoted):
            if any(cells := [*map(str.strip, cells)]):
                rows.append((line, cells))
    except csv.Error:  # a stray quote, or the sample's end inside a cell
        if len(rows) < max(2, len(lines) // 2):
            return _filled_rows(lines, separator, quoted=False)
    return rows


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. A tie goes to the lower rows."""
    widths = Counter([len(cells) for _, cells in reversed(rows)]).most_common(1)
    return widths[0] if widths else (0, 0)


def _split_sample(lines: list[str], separator: str | None) -> tuple[str, list[Row]]:
    """The given separator or the one that fits best, and the rows that it makes."""
    text, best, found = "".join(lines), 0.0, None
    for candidate in () if separator else _SEPARATORS:
        # Timestamps and titles hold spaces, so spaces count only where nothing else will do.
        weight = 0.5 if candidate == " " else 1
        if weight * len(lines) > best and candidate in text:
            rows = _filled_rows(lines, candidate)
            width, n_rows = _usual_width(rows)
            if width > 1 and weight * n_rows > best:
                best, found = weight * n_rows, (candidate, rows)
    return found or (separator or ",", _filled_rows(lines, separator or ","))


def _numeric_columns(rows: list[Row], width: int) -> set[int]:
    lower = [cells for _, cells in rows[len(rows) // 2 :] if len(cells) == width][-20:]
    columns = enumerate(zip(*lower, strict=True))
    return {position for position, cells in columns if any(map(NUMBER.fullmatch, cells))}


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _is_title(cells: list[str], width: int) -> bool:
    """A line of prose above a table with no header. Whatever may be data is not one."""
    words = [cell for cell in cells if cell.lower() not in GAPS]
    return width > 1 and len(words) == 1 and not re.match(r"[-+.\d]", words[0])


def _could_be_header(cells: list[str], width: int, numeric: set[int], rows: list[Row]) -> bool:
    if 2 * _filled(cells) <= width - 1 or len(cells) < min(width - 1, 2):
        return False
    if not numeric:
        return any(map(is_usual, cells))
    if _is_numbered_header(cells, numeric, rows):
        return True
    over_numbers = [cells[position] for position in numeric if position < len(cells)]
    words = [c for c in over_numbers if c.lower() not in GAPS and not NUMBER.fullmatch(c)]
    return 2 * len(words) >= len(over_numbers) > 0


def _is_numbered_header(cells: list[str], numeric: set[int], rows: list[Row]) -> bool:
    """Numbers as names: a pivot table's item ids, or the positions that pandas writes."""
    if cells is not rows[0][1] or len(rows) < 2:
        return False
    if is_usual(cells[0]) and cells[0] != rows[1][1][0]:
        return True
    if not cells[0]:
        return all(row[0] for _, row in rows[1:]) and all(map(str.isdigit, cells[1:]))
    return cells == list(map(str, range(len(cells)))) and "." in rows[1][1][0]
