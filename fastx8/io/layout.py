"""The separator, title and header of a text table, from its first lines.

Arrow guesses none of them, and `csv.Sniffer` knows neither `::` nor titles.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

from fastx8.inputs import CLOCK, GAPS, is_known, is_time, plain
from fastx8.io.files import File
from fastx8.io.lines import (
    ID_AND_TITLE,
    SKIPPED,
    SPACES_AND_BARS,
    Dialect,
    Row,
    lines_of,
    split_rows,
)

NUMBER = re.compile(r"[-+]?(([0-9][0-9.,]*|[.,][0-9]+)([eE][-+]?[0-9]+)?|inf|infinity)", re.I)
_WITH_UNIT = re.compile(rf"{NUMBER.pattern} ?[a-z%/]{{0,4}}", re.I)
SAMPLE_LINES, SAMPLE_BYTES = 100, 2**16
_MAX_TITLE_ROWS = 50
# In order of preference: a comma may be decimal and a space part of a title.
_SEPARATORS = ("::", "\t", ";", "|", ",", " ")
_ID_AND_TITLE_LINE = re.compile(r"\d+[ \xa0]+[^\s,;|]|\s*$")
_TWO_NUMBERS = re.compile(r"[\d:-]\S* +\d")
_LEADING_CLOCK = re.compile(rf"\s*{CLOCK}", re.I)
_UNIX_TIME = re.compile(r"1\d{9}(\d{3})*(\.\d+)?")
_TOTAL = re.compile(r"((grand )?totals?|average):?", re.I)
# In a column of times, a word that ends in a colon is a summary in any language.
_SUMMARY = re.compile(
    rf"{_TOTAL.pattern}|sum|avg|mean|median|min|max|std|stdd?ev|[^\W\d]+\.? ?:", re.I
)


@dataclass
class TextLayout:
    """The rows start at `first_line`. Each has `n_cells`, of which `width` are columns."""

    dialect: Dialect
    names: list[str] | None
    width: int
    n_cells: int
    first_line: int
    has_numbers: bool
    time_column: int | None
    top_lines: set[str]
    skip_lines: str | None

    def skips(self, line: str) -> bool:
        """Whether a line repeats the title or the header, or is unwanted."""
        is_unwanted = self.skip_lines is not None and re.search(self.skip_lines, line)
        return bool(is_unwanted) or _wording(line) in self.top_lines

    def sums_up(self, cells: list[str]) -> bool:
        """Whether a row has no time because it is a summary of others, such as `Average:`."""
        if self.time_column is None or len(cells) <= self.time_column:
            return False
        time = cells[self.time_column].strip()
        return bool(_SUMMARY.fullmatch(time) if time else _TOTAL.fullmatch(cells[0].strip()))


def _wording(line: str) -> str:
    """A line without the time of day that a repeated header may start with."""
    clock = _LEADING_CLOCK.match(line)
    return line[clock.end() if clock else 0 :].strip().removeprefix("\ufeff")


def find_layout(file: File, titles: bool = False) -> TextLayout:
    """`titles` admits the form ID_AND_TITLE."""
    options = file.options
    skipped, lines = _first_lines(file)
    separator = options.get("separator")
    if titles and not separator and all(map(_ID_AND_TITLE_LINE.match, lines)):
        separator = ID_AND_TITLE
    dialect, rows = _split_sample(lines, separator, options.get("escape"))
    if not rows:
        raise file.error("the file holds no rows")
    sample = _Sample(lines, rows)
    names, body = _header_and_body(file, sample)
    width = len(names) if names else sample.width
    if given := options.get("names"):
        if len(given) != width:
            raise file.error(f"names= has {len(given)} names for {width} columns")
        names = list(given)
    first_line = body[0][0]
    above = map(_wording, skipped + lines[: first_line - 1])
    return TextLayout(
        dialect,
        names,
        width,
        n_cells=max(width, min(len(cells) for _, cells in body)),
        first_line=first_line,
        has_numbers=bool(sample.numeric),
        time_column=_time_column([cells for _, cells in body[:10]]),
        top_lines={text for text in above if re.search(r"[^\W\d]{2}", text)},
        skip_lines=options.get("skip_lines"),
    )


class _Sample:
    """The first filled rows of a file. Its `numeric` columns tell a header from data."""

    def __init__(self, lines: list[str], rows: list[Row]) -> None:
        self.lines, self.rows, self.width = lines, rows, _usual_width(rows)[0]
        lower = [cells for _, cells in rows[len(rows) // 2 :] if len(cells) == self.width]
        columns = list(enumerate(zip(*lower[-20:], strict=True)))
        self._dates = {p for p, cells in columns if all(map(is_time, cells))}
        self._number = NUMBER
        self.numeric = {p for p, cells in columns if any(map(NUMBER.fullmatch, cells))}
        # A name such as 5m looks like a number with a unit, so those are the last resort.
        if not self.numeric:
            self._number = _WITH_UNIT
            self.numeric = {p for p, cells in columns if all(map(_WITH_UNIT.fullmatch, cells))}

    def is_data(self, cells: list[str]) -> bool:
        if len(cells) < self.width or self._is_numbered_header(cells):
            return False
        n_numbers = sum(bool(self._number.fullmatch(cells[p])) for p in self.numeric)
        return 2 * n_numbers > len(self.numeric)

    def could_be_header(self, cells: list[str]) -> bool:
        if 2 * _filled(cells) <= self.width - 1 or len(cells) < min(self.width - 1, 2):
            return False
        if not self.numeric:
            return self._could_head_text(cells)
        if self._is_numbered_header(cells):
            return True
        over_numbers = [cells[position] for position in self.numeric if position < len(cells)]
        words = [c for c in over_numbers if c.lower() not in GAPS and not NUMBER.fullmatch(c)]
        return 2 * len(words) >= len(over_numbers) > 0

    def _could_head_text(self, cells: list[str]) -> bool:
        """Below the first full row, one usual name is not enough: an item may be called "Game"."""
        n_known = sum(map(is_known, cells))
        first = next((row for _, row in self.rows if not _is_title(row, self.width)), None)
        if cells is not first:
            return n_known >= min(2, self.width)
        over_dates = [cells[position] for position in self._dates if position < len(cells)]
        return n_known > 0 or any(
            c.lower() not in GAPS and c.isalpha() for c in map(plain, over_dates)
        )

    def _is_numbered_header(self, cells: list[str]) -> bool:
        """Numbers as names: a pivot table's item ids, or the positions that pandas writes."""
        (_, first), *below = self.rows
        if cells is not first or not below:
            return False
        next_key = below[0][1][0]
        if is_known(cells[0]) and cells[0] != next_key:
            return True
        if not cells[0]:
            return all(row[0] for _, row in below) and all(map(str.isdigit, cells[1:]))
        return cells == list(map(str, range(len(cells)))) and "." in next_key


def _header_and_body(file: File, sample: _Sample) -> tuple[list[str] | None, list[Row]]:
    """The names, if there is a header, and the rows of data. Any titles above them go."""
    has_header, rows, width = file.options.get("header"), sample.rows, sample.width
    top = rows[:_MAX_TITLE_ROWS]
    n_above_data = next((n for n, (_, cells) in enumerate(top) if sample.is_data(cells)), None)
    leading = top[:n_above_data]
    if has_header:
        headers = leading or [next((row for row in top if len(row[1]) >= width), top[0])]
    else:
        headers = [row for row in leading if sample.could_be_header(row[1])]
    if not headers or has_header is False:
        untitled = (n for n, (_, cells) in enumerate(leading) if not _is_title(cells, width))
        return None, rows[next(untitled, n_above_data or 0) :]

    if n_above_data is not None:
        # An empty line parts a banner from the table, however many words the banner has.
        blanks = [n for n in range(1, headers[-1][0]) if sample.lines[n - 1].isspace()]
        headers = [row for row in headers if row[0] > max(blanks, default=0)]
    line, header = max(headers, key=lambda row: (_filled(row[1]), sum(map(is_known, row[1]))))
    body = [row for row in rows if row[0] > line]
    if not body:
        raise file.error("there are no rows below the header", f"line {line}")
    above = next((cells for number, cells in rows if number == line - 1), [])
    return _header_names(header, above, width, body[0][1]), body


def _first_lines(file: File) -> tuple[list[str], list[str]]:
    """The lines that `skip_rows` skips, and enough lines to judge by with those as SKIPPED."""
    skip_rows, unwanted = file.options.get("skip_rows") or 0, file.options.get("skip_lines")
    skipped: list[str] = []
    lines: list[str] = []
    size = n_filled = 0
    for line in lines_of(file):
        if len(lines) < skip_rows or (unwanted and re.search(unwanted, line)):
            skipped.append(line)
            lines.append(SKIPPED)
            continue
        lines.append(line)
        size, n_filled = size + len(line), n_filled + (not line.isspace())
        if n_filled >= SAMPLE_LINES or size > SAMPLE_BYTES * (1 if n_filled > 4 else 64):
            break
    # Skipped rows may be data, which must not be skipped again further down.
    return [line for line in skipped[:_MAX_TITLE_ROWS] if not re.search(r"\d", line)], lines


def _header_names(cells: list[str], above: list[str], width: int, first: list[str]) -> list[str]:
    names = list(cells)
    if names[0].startswith("#") and (names[0] != "#" or len(names) > width):  # numpy.savetxt
        names = names[1:] if len(names) > width else [names[0].lstrip("# "), *names[1:]]
    while len(names) > width and not names[-1]:
        names.pop()
    if is_time(names[0]) and is_time(first[0]):  # the time at which the header was printed
        names[0] = "time"
    # A row of group names, each over its first column, tells apart columns of one name.
    counts = Counter(names)
    if _filled(above) > 1 and len(above) >= len(names):
        groups: Iterable[str] = accumulate(above, lambda last, group: group or last)
        pairs = zip(groups, names, strict=False)
        names = [f"{group} {x}".strip() if x and counts[x] > 1 else x for group, x in pairs]
    return names


def _filled_rows(lines: list[str], dialect: Dialect) -> list[Row]:
    rows: list[Row] = []
    try:
        for line, cells in split_rows(lines, dialect):
            if any(cells := [*map(str.strip, cells)]):
                rows.append((line, cells))
    except csv.Error as error:  # a stray quote, or the sample's end inside a cell
        if len(rows) < (2 if "end of data" in error.args[1] else max(2, len(lines) // 2)):
            return _filled_rows(lines, dialect._replace(quoted=False))
    return rows


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. A tie goes to the lower rows."""
    widths = Counter([len(cells) for _, cells in reversed(rows)]).most_common(1)
    return widths[0] if widths else (0, 0)


def _split_sample(
    lines: list[str], separator: str | None, escape: str | None
) -> tuple[Dialect, list[Row]]:
    """The given separator or the one that fits the most rows, and the rows that it makes."""
    found = None if separator else _best_split(lines, escape)
    dialect = found[0] if found else Dialect(separator or ",", escape=escape)
    rows = found[1] if found else _filled_rows(lines, dialect)
    if found and dialect.separator == "|" and all(map(_TWO_NUMBERS.match, rows[-1][1][:2])):
        dialect = dialect._replace(separator=SPACES_AND_BARS)
        rows = _filled_rows(lines, dialect)
    if dialect.separator in (" ", SPACES_AND_BARS) and rows:
        # A header may have one name for the date and another for the time of day.
        header_widths = {len(cells) for _, cells in rows if not any(map(NUMBER.fullmatch, cells))}
        if _usual_width(rows)[0] not in header_widths:
            apart = dialect._replace(joins_dates=False)
            if _usual_width(rows_apart := _filled_rows(lines, apart))[0] in header_widths:
                return apart, rows_apart
    return dialect, rows


def _best_split(lines: list[str], escape: str | None) -> tuple[Dialect, list[Row]] | None:
    """The separator that gives the largest share of rows one width, if any gives two columns."""
    text, best_share, best = "".join(lines), 0.0, None
    for separator in _SEPARATORS:
        # Timestamps and titles hold spaces, so spaces count only where nothing else will do.
        weight = 0.5 if separator == " " else 1
        if (
            weight <= best_share
            or separator not in text
            or (separator == "," and _is_aligned(lines))
        ):
            continue
        dialect = Dialect(separator, escape=escape)
        rows = _filled_rows(lines, dialect)
        width, n_rows = _usual_width(rows)
        if width > 1 and (share := weight * n_rows / len(rows)) > best_share:
            best_share, best = share, (dialect, rows)
    return best


def _is_aligned(lines: list[str]) -> bool:
    """Whether the last lines are padded with spaces, and have commas only inside numbers."""
    last = [line for line in lines if "," in line][-3:]
    with_commas = (word for line in last for word in line.split() if "," in word)
    is_padded = all("  " in line for line in last)
    return is_padded and all(re.fullmatch(r"[-+]?\d+,\d+", word) for word in with_commas)


def _time_column(rows: list[list[str]]) -> int | None:
    for position, first in enumerate(rows[0]):
        is_alike = _UNIX_TIME.fullmatch if position == 0 and not is_time(first) else is_time
        rest = (cell for row in rows for cell in row[position : position + 1])
        if is_alike(first) and 2 * sum(bool(is_alike(cell)) for cell in rest) >= len(rows):
            return position
    return None


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _is_title(cells: list[str], width: int) -> bool:
    """A line of prose above a table with no header. Whatever may be data is not one."""
    words = [cell for cell in cells if cell.lower() not in GAPS]
    return width > 1 and len(words) == 1 and not re.match(r"[-+.\d]", words[0])
