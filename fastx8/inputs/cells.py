"""How a column becomes numbers, ids or labels. A cell that does not fit is an error."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from unicodedata import normalize

import numpy as np

from fastx8._base.lazy import pa, pc
from fastx8.inputs.arrow import (
    as_text,
    distinct,
    from_numpy,
    is_numeric,
    is_string,
    matches,
    to_mask,
    to_numpy,
)
from fastx8.inputs.columns import Columns
from fastx8.inputs.ids import Keys, encode

GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n")
TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
LABEL_WORDS = TRUTHS | {"anomaly": 1, "anomalous": 1, "outlier": 1, "normal": 0, "ok": 0}
# These two are patterns for both Python and Arrow.
FLOAT = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|inf|infinity|nan)"
# Unlike 1,234, these cannot be read as thousands.
DECIMAL_COMMA = r"[-+]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)([eE][-+]?\d+)?"
# A duration, as pandas and Python print it: 2 days 00:01:30.5
DURATION = r"(-?\d{1,9}) days?,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)"
_TOTALS = "(grand )?totals?:?|(sum|average|mean):?"
_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,18})(\.0+)?")


def are_gaps(columns: Columns, texts: pa.ChunkedArray) -> np.ndarray:
    spellings = "|".join(map(re.escape, (*GAPS, *columns.gaps)))
    return matches(texts, spellings) | to_mask(texts.is_null())


def parse_floats(
    columns: Columns, cells: pa.ChunkedArray, words: Mapping[str, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Cells of any type as floats, and a mask of those that are neither a number nor a gap."""
    unread = np.zeros(len(cells), bool)
    if is_numeric(cells.type):
        return to_numpy(cells, float, np.nan), unread
    texts = digits = as_text(cells)
    if columns.decimal != "," and not columns.gaps:
        with suppress(pa.ArrowInvalid):
            to_numpy(texts[:100], float, np.nan)  # it takes long to fail on every row
            return to_numpy(texts, float, np.nan), unread
    if _has_decimal_comma(columns, texts):  # then a cell with a point is no number
        digits = pc.replace_substring(pc.replace_substring(texts, ".", "no mark"), ",", ".")
    is_filled = ~are_gaps(columns, texts)
    is_number = is_filled & matches(digits, FLOAT)
    is_word = is_filled & ~is_number

    values = np.full(len(cells), np.nan)
    values[is_number] = to_numpy(digits.filter(from_numpy(is_number)), float)
    codes, others = distinct(digits.filter(from_numpy(is_word)))
    values[is_word] = np.array([_value_of(text, columns.units, words) for text in others])[codes]
    return values, is_word & np.isnan(values)


def _has_decimal_comma(columns: Columns, texts: pa.ChunkedArray) -> bool:
    if columns.decimal is not None:
        return columns.decimal == ","
    return bool(matches(texts, DECIMAL_COMMA).any() and not matches(texts, r".*\..*").any())


def _value_of(text: str, units: Mapping[str, float], words: Mapping[str, float]) -> float:
    """A duration in seconds, a number with one of `units`, or one of `words`; else NaN."""
    if duration := re.fullmatch(DURATION, text):
        days, hours, minutes, seconds = map(float, duration.groups())
        return 86_400 * days + 3600 * hours + 60 * minutes + seconds
    measured = re.fullmatch(rf"({FLOAT})\s*(.+)", text)
    if measured and measured[2] in units:
        return float(measured[1]) * units[measured[2]]
    return words.get(text.lower(), np.nan)


def leading_numbers(columns: Columns, position: int) -> np.ndarray:
    """The finite numbers among the first cells of a column. It does not load the column."""
    numbers = np.array([float(x) for x in columns.head(position) if re.fullmatch(FLOAT, x)])
    return numbers[np.isfinite(numbers)]


def read_numbers(columns: Columns, positions: Sequence[int]) -> np.ndarray:
    """Columns as (n_rows, len(positions)), with NaN for a gap."""
    if all(map(columns.is_numeric, positions)):
        return columns.floats(positions)
    numbers = np.empty((len(positions), columns.n_rows))
    for values, position in zip(numbers, positions, strict=True):
        # A "no" among measurements is a stray word.
        words = TRUTHS if "".join(columns.head(position)[:1]).lower() in TRUTHS else {}
        values[:], unread = parse_floats(columns, columns.cells(position), words)
        if unread.any():
            cell = columns.locate(position, int(unread.argmax()))[1]
            columns.refuse(position, unread, "number", _way_out(cell) if columns.source else "")
    return numbers.T


def _way_out(cell: str) -> str:
    if re.fullmatch(r"[-+]?\d[\d.,'’\s]*\d([eE][-+]?\d+)?", cell.strip()):
        return (
            "write it without thousands separators, and with one decimal mark for the whole "
            "file; if that is a comma, pass decimal=','"
        )
    if re.fullmatch(rf"{FLOAT}\s*\D+", cell.strip()):
        return "if it ends in a unit, give its factor with units="
    return "if it stands for a gap, name it with gaps="


def read_labels(columns: Columns, position: int) -> np.ndarray:
    """The column's whole numbers, with 1 and 0 for words such as "anomaly" and "normal"."""
    cells = columns.cells(position)
    if pa.types.is_signed_integer(cells.type) and not cells.null_count:
        return to_numpy(cells, np.int64)
    values = parse_floats(columns, cells, LABEL_WORDS)[0]
    faulty = (values != np.floor(values)) | (abs(values) >= 2**63)
    columns.refuse(position, faulty, "label", "1 is an anomaly, and 0 is normal")
    return values.astype(np.int64)


def as_written(texts: Sequence[str]) -> np.ndarray:
    """Ids from text: integers if each is one, with no leading zero to lose; else the strings."""
    if all(map(_INTEGER.fullmatch, texts)):
        with suppress(OverflowError):
            return np.array([int(text.partition(".")[0]) for text in texts], np.int64)
    return np.array(texts, object)


def read_ids(columns: Columns, position: int) -> Keys:
    """A column of ids, which keep the type that a frame or a Parquet file gives them."""
    kind = columns.type_of(position)
    if pa.types.is_integer(kind):
        with suppress(pa.ArrowInvalid):  # a cell is null, or too large
            dtype = np.int32 if kind == pa.int32() else np.int64
            return encode(columns.gather([position], dtype)[:, 0], "ids")
    codes, values = columns.coded(position)
    if pa.types.is_floating(values.type):
        numbers = np.append(np.nan_to_num(to_numpy(values, float, 0)), 0)
        # Beyond this, neighbouring ids have already been rounded into one.
        exact = 2 ** (24 if values.type == pa.float32() else 53)
        faulty = (numbers != np.floor(numbers)) | (abs(numbers) >= exact)
        columns.refuse(position, faulty[codes], "id", "ids are strings or exact whole numbers")
    keeps_strings = is_string(getattr(kind, "value_type", kind)) and not columns.is_text
    trimmed = as_text(values)
    texts = (values if keeps_strings else trimmed).to_pylist()
    if columns.is_text:
        texts = [normalize("NFC", text) for text in texts]
    is_id = to_mask(pc.binary_length(trimmed).cast(pa.bool_()))
    if columns.gaps:
        is_id &= np.array([text not in columns.gaps for text in texts], bool)
    used = Keys(codes, np.array(texts, object)).only(is_id)
    merged = encode(used.ids if keeps_strings else as_written(used.ids.tolist()), "ids")
    return used.renamed(merged)


def read_strict_ids(columns: Columns, position: int, allow_blank: bool = False) -> Keys:
    """`read_ids` for users and items, which are of one type and, unless allowed, never blank."""
    keys = read_ids(columns, position)
    columns.check_ids(position)
    if not allow_blank:
        columns.refuse(position, keys.codes < 0, "id")
    return keys


def read_category(cells: pa.ChunkedArray) -> Keys:
    """A column of any type as sorted texts."""
    codes, texts = distinct(cells)
    used = Keys(codes, np.array(texts, object)).only(np.array(texts, object) != "")
    composed = np.array([normalize("NFC", text) for text in used.ids], object)
    return Keys(used.codes, composed).sorted()


def refuse_totals(columns: Columns, cells: pa.ChunkedArray, pattern: str = _TOTALS) -> None:
    """Raise if only the last key of a text file fits `pattern`: that row would pass for data."""
    if not columns.is_text:
        return
    last = as_text(cells[-1:])
    if matches(last, pattern).any() and not are_gaps(columns, last).any():
        text = last[0].as_py()
        if matches(as_text(cells), re.escape(text)).sum() == 1:
            raise columns.error(f"the last row, {text!r}, holds totals; pass skip_lines={text!r}")
