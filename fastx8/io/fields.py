"""How a column becomes ids, numbers, times, labels or text."""

import re
from dataclasses import replace
from unicodedata import normalize

import numpy as np

from fastx8._ids import encode
from fastx8.io.columns import Columns, Field
from fastx8.io.names import GAPS
from fastx8.io.sql import literal

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
# Unlike 1,234, these cannot be read as thousands.
_DECIMAL_COMMA = r"\s*[-+]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)([eE][-+]?\d+)?\s*"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y")
_GAP_LIST = ", ".join(map(literal, GAPS))
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_LABEL_WORDS = _TRUTHS | {"anomaly": 1, "anomalous": 1, "outlier": 1, "normal": 0, "ok": 0}


def word_in(position: int) -> str:
    return f"lower(trim(coalesce(c{position}::VARCHAR, '')))"


def is_gap(position: int) -> str:
    # With IN, DuckDB plans a join for each column.
    return f"list_contains([{_GAP_LIST}], {word_in(position)})"


def as_written(texts: list[str]) -> np.ndarray:
    """Ids from text: integers if each is one, with no leading zero to lose; else the strings."""
    digits = [text.removesuffix(".0") for text in texts]
    if all(_INTEGER.fullmatch(text) and abs(int(text)) < 2**63 for text in digits):
        return np.array(list(map(int, digits)), np.int64)
    return np.array(texts, object)


def ids(columns: Columns, position: int) -> Field:
    """Gives each row's int32 code, and the distinct ids that the codes index."""
    cell, sample = f"c{position}", columns.sample_of(position)
    typed = "INT" in columns.types[position] and "INTERVAL" not in columns.types[position]
    if not typed and not (columns.text and all(map(_INTEGER.fullmatch, sample))):
        return _coded_ids(columns, position)
    is_short = all(len(text) < 10 for text in sample)
    value = f"TRY_CAST({cell} AS {'INTEGER' if is_short else 'BIGINT'})"
    is_plain = is_short and columns.text and columns.text.has_plain_numbers
    # The cast alone would take 007 for 7, and round 1.5.
    return Field(
        position,
        value if typed else f"CASE WHEN {value}::VARCHAR = {cell} THEN {value} END",
        lambda _: "an id is needed",
        rescue=lambda: _coded_ids(columns, position),
        finish=lambda values: encode(np.ma.getdata(values), columns.title_of(position)),
        shortcut=f"CASE WHEN {value} = {cell} THEN {value} END" if is_plain else None,
    )


def _coded_ids(columns: Columns, position: int) -> Field:
    """Codes from an ENUM, so that Python makes one string for each id, not for each row."""
    cell, kind = f"c{position}::VARCHAR", f"ids{position}"
    distinct = f"SELECT DISTINCT {cell} AS id FROM {{rows}}"
    known = f"SELECT id FROM ({distinct}) WHERE regexp_matches(id, '\\S')"
    if columns.types[position] in ("FLOAT", "DOUBLE"):  # larger ones have run together
        exact = 2 ** (24 if columns.types[position] == "FLOAT" else 53)
        known += f" AND id LIKE '%.0' AND abs(id::DOUBLE) < {exact}"
    columns.run(f"CREATE OR REPLACE TEMP TYPE {kind} AS ENUM ({known})")

    def finish(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        texts = columns.run(f"SELECT enum_range(NULL::{kind})").fetchall()[0][0]
        if columns.text:
            texts = [normalize("NFC", text.strip()) for text in texts]
        keeps_type = columns.types[position] == "VARCHAR" and not columns.text
        merged, distinct = encode(
            np.array(texts, object) if keeps_type else as_written(texts), "ids"
        )
        return merged[np.ma.getdata(codes)], distinct

    value = f"enum_code(TRY_CAST({cell} AS {kind}))::INTEGER"
    return Field(position, value, lambda _: "an id is needed", finish=finish)


def numbers(
    columns: Columns, positions: list[int], decimal: str | None = None, gaps: bool = True
) -> list[Field]:
    """Each gives floats. With `gaps` a missing cell is NaN; without, every cell must be finite."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}")
    written = (position for position in positions if columns.types[position] == "VARCHAR")
    shown = (cell for position in written for cell in columns.sample_of(position) if "," in cell)
    if decimal is None and any(re.fullmatch(_DECIMAL_COMMA, cell) for cell in shown):
        decimal = ","
    return [_number(columns, position, decimal, gaps) for position in positions]


def _number(columns: Columns, position: int, decimal: str | None, gaps: bool) -> Field:
    cell, kind = f"c{position}", columns.types[position]
    if decimal == "," and kind == "VARCHAR":
        cell = f"replace(replace({cell}, '.', 'not a decimal mark'), ',', '.')"
    is_worded = kind == "VARCHAR" and "".join(columns.sample_of(position)[:1]).lower() in _TRUTHS
    number = cell if kind in ("FLOAT", "DOUBLE") else f"TRY_CAST({cell} AS DOUBLE)"
    checked = "{0}" if gaps else "CASE WHEN isfinite({0}) THEN {0} END"
    value = checked.format(_lookup(position, _TRUTHS) if is_worded else number)
    shortcut = None if decimal == "," or is_worded else checked.format(cell)

    def rescue() -> Field | None:
        has_comma = f"regexp_full_match(c{position}::VARCHAR, {literal(_DECIMAL_COMMA)})"
        has_point = f"contains(c{position}::VARCHAR, '.')"
        if decimal is None and columns.any_cell(has_comma) and not columns.any_cell(has_point):
            return _number(columns, position, ",", gaps)
        return None

    def complain(text: str) -> str:
        if re.fullmatch(r"[-+]?\d[\d.,'’\s]*\d", text.strip()):
            return (
                "a number without thousands separators is needed, with one decimal mark for the "
                "whole file; if that is a comma, pass decimal=','"
            )
        return "a number or an empty cell is needed" if gaps else "a finite number is needed"

    excused = is_gap(position) if gaps else None
    return Field(position, value, complain, excused, rescue, _gaps_as_nan, shortcut)


def _gaps_as_nan(values: np.ndarray) -> np.ndarray:
    return np.ma.filled(values, np.nan)


def _lookup(position: int, words: dict[str, int]) -> str:
    cases = " ".join(f"WHEN {literal(word)} THEN {number}" for word, number in words.items())
    return f"CASE {word_in(position)} {cases} ELSE TRY_CAST(c{position} AS DOUBLE) END"


def labels(position: int) -> Field:
    """Gives int64: the file's whole numbers, or 1 and 0 for words like "anomaly" and "normal"."""
    number = _lookup(position, _LABEL_WORDS)
    value = f"CASE WHEN ({number}) % 1 = 0 THEN TRY_CAST({number} AS BIGINT) END"
    return Field(position, value, lambda _: "a label is needed: 1 for an anomaly, 0 for normal")


def text(position: int) -> Field:
    """Gives str objects, empty for a missing cell."""
    value = f"c{position}::VARCHAR"
    return Field(position, value, str, "true", finish=_stripped)


def _stripped(cells: np.ndarray) -> np.ndarray:
    texts = np.where(np.ma.getmaskarray(cells), "", np.ma.getdata(cells))
    return np.fromiter(map(str.strip, texts), object, len(texts))


def times(columns: Columns, position: int) -> Field:
    """Gives the file's own numbers, or for dates datetime64 in UTC."""
    cell, sample = f"c{position}", columns.sample_of(position)
    need = "a time is needed, such as 1706700000 or 2024-01-31 12:00; or pass timestamp=False"
    if sample and _INTEGER.fullmatch(sample[0]):
        value = f"TRY_CAST({cell} AS BIGINT)"
        is_exact = len(sample[0]) < 15  # as a double
        return Field(position, value, lambda _: need, shortcut=value if is_exact else None)
    if sample and re.fullmatch(r"[-+]?\d+[.,]?\d*([eE][-+]?\d+)?", sample[0]):
        return replace(numbers(columns, [position], gaps=False)[0], complain=lambda _: need)

    columns.run("SET TimeZone = 'UTC'")
    value = f"TRY_CAST({cell} AS TIMESTAMPTZ)"
    if columns.types[position] == "VARCHAR" and not re.match(r"\d{4}", "".join(sample)):
        value = _local_dates(columns, position)
    return Field(
        position,
        f"epoch_us({value})",
        lambda _: need,
        finish=lambda microseconds: np.ma.getdata(microseconds).view("datetime64[us]"),
    )


def _local_dates(columns: Columns, position: int) -> str:
    """SQL for dates with the day or the month first, whichever fits the whole column."""
    day, month = (
        f"try_strptime(trim(c{position}), {[date + clock for date in dates for clock in _CLOCKS]})"
        for dates in (_DAY_FIRST, _MONTH_FIRST)
    )
    both = f"SELECT {day} AS d, {month} AS m, c{position} AS cell FROM {{rows}}"
    counts = f"SELECT count(d), count(m), any_value(cell) FILTER (d <> m) FROM ({both})"
    n_day, n_month, unclear = columns.run(counts).fetchall()[0]
    if n_day == n_month and unclear:
        raise columns.file.error(
            f"{unclear!r} may have the day or the month first; "
            "write dates as 2024-01-31, or pass timestamp=False",
            columns.title_of(position),
        )
    return day if n_day >= n_month else month
