"""How a column becomes ids, numbers, labels or text. A cell that does not fit is an error."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastx8.inputs.ids import encode
from fastx8.io.arrow import as_text, distinct, from_numpy, is_numeric, is_text, matches, to_numpy
from fastx8.io.columns import Columns
from fastx8.io.names import DECIMAL_COMMA, FLOAT, GAPS, INTEGER

_GAP = "|".join(map(re.escape, GAPS))
# A number however it is written, with or without a unit: 12, 1.234,5, 45%, 12 ms, $3, true.
_MEASUREMENT = (
    r"[-+$€£<>]?\s*[.,]?\p{Nd}+([,'’\pZ]\p{Nd}{3})*(\.\p{Nd}{3})*?([.,]\p{Nd}*)?(e[-+]?\d+)?"
    r"\pZ*[\pL%/°]{0,6}|[-+]?inf(inity)?|true|false|#(div/0|value|num|ref)!"
)
_IP_ADDRESS = r"\d{1,3}(\.\d{1,3}){3}"
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_LABEL_WORDS = _TRUTHS | {"anomaly": 1, "anomalous": 1, "outlier": 1, "normal": 0, "ok": 0}


def has_values(columns: Columns, position: int) -> bool:
    """Whether any cell is more than a gap."""
    if any(cell.lower() not in GAPS for cell in columns.sample_of(position)):
        return True
    return any(cell.lower() not in GAPS for cell in distinct(columns.cells(position))[1])


def holds_numbers(columns: Columns, position: int) -> bool:
    """Any number among text counts, so that a stray word is an error and not a lost metric."""
    if not is_text(kind := columns.type_of(position)):
        return is_numeric(kind)
    if any(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", cell) for cell in columns.sample_of(position)):
        return True
    texts = as_text(columns.cells(position)).unique().drop_null()
    measured = matches(texts, _MEASUREMENT) & ~matches(texts, _IP_ADDRESS)
    return bool(measured.any() or matches(texts, _GAP).all())


def text(columns: Columns, position: int) -> np.ndarray:
    """Gives str objects, empty for a missing cell."""
    codes, texts = distinct(columns.cells(position))
    return np.array(texts, object)[codes]


def as_written(texts: list[str]) -> np.ndarray:
    """Ids from text: integers if each is one, with no leading zero to lose; else the strings."""
    digits = (text.removesuffix(".0") for text in texts)
    if all(INTEGER.fullmatch(text) and abs(int(text)) < 2**63 for text in digits):
        return np.array([int(text.removesuffix(".0")) for text in texts], np.int64)
    return np.array(texts, object)


def ids(columns: Columns, position: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's int32 code, and the distinct ids that the codes index."""
    kind, need = columns.type_of(position), "an id is needed"
    if pa.types.is_floating(kind):
        (values,) = numbers(columns, [position])
        exact = 2 ** (np.finfo(values.dtype).nmant + 1)  # larger ones have run together
        columns.refuse(position, (values != np.floor(values)) | (abs(values) >= exact), need)
        return encode(values, "ids")
    if pa.types.is_integer(kind):
        for dtype in (np.int32, np.int64):
            with suppress(pa.ArrowInvalid):
                return encode(integers(columns, position, dtype), "ids")

    codes, texts = distinct(columns.cells(position), trim=columns.is_text)
    used = np.zeros(len(texts), bool)
    used[codes] = True
    texts_used = np.array(texts, object)[used].tolist()
    if not all(map(str.strip, texts_used)):
        columns.refuse(position, np.array([not text.strip() for text in texts])[codes], need)
    if columns.is_text:
        texts_used = [normalize("NFC", text) for text in texts_used]
    keeps_type = is_text(kind) and not columns.is_text
    merged, found = encode(
        np.array(texts_used, object) if keeps_type else as_written(texts_used), "ids"
    )
    return merged[np.cumsum(used) - 1][codes], found


def integers(columns: Columns, position: int, dtype: type = np.int64) -> np.ndarray:
    """Raises ArrowInvalid unless each cell is an integer that fits `dtype`."""
    return columns.gather([position], partial(to_numpy, dtype=dtype), dtype)[0]


def numbers(
    columns: Columns, positions: Sequence[int], gaps: bool = True, need: str | None = None
) -> np.ndarray:
    """A row of floats for each column. With `gaps` a missing cell is NaN; without, an error."""
    kinds = list(map(columns.type_of, positions))
    dtype = np.float32 if all(kind == pa.float32() for kind in kinds) else float
    complain = need or partial(_need_of_number, gaps=gaps)
    if all(map(is_numeric, kinds)):
        values = columns.gather(positions, partial(to_numpy, dtype=dtype, fill=np.nan), dtype)
    else:
        values = np.empty((len(positions), columns.n_rows))
        for row, position in zip(values, positions, strict=True):
            row[:], unread = _floats(columns, position, _TRUTHS, columns.decimal)
            columns.refuse(position, unread if gaps else ~np.isfinite(row), complain)
    if not gaps:
        for row, position in zip(values, positions, strict=True):
            columns.refuse(position, ~np.isfinite(row), complain)
    return values


def _need_of_number(cell: str, gaps: bool) -> str:
    if re.fullmatch(r"[-+]?\d[\d.,'’\s]*\d([eE][-+]?\d+)?", cell.strip()):
        return (
            "a number without thousands separators is needed, with one decimal mark for the "
            "whole file; if that is a comma, pass decimal=','"
        )
    return "a number or an empty cell is needed" if gaps else "a finite number is needed"


def _floats(
    columns: Columns, position: int, words: dict[str, int], decimal: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """A column of any type as floats, and which of its NaNs stand for more than a gap."""
    cells = columns.cells(position)
    unread = np.zeros(len(cells), bool)
    if is_numeric(cells.type):
        return to_numpy(cells, float, np.nan), unread
    texts = digits = as_text(cells)
    if decimal == ",":
        digits = pc.replace_substring(pc.replace_substring(texts, ".", "no mark"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return to_numpy(digits, float, np.nan), unread

    is_number = matches(digits, FLOAT)
    codes, others = distinct(texts.filter(from_numpy(~is_number)))
    has_comma = decimal is None and any(re.fullmatch(DECIMAL_COMMA, text) for text in others)
    if has_comma and not matches(texts, r".*\..*").any():
        return _floats(columns, position, words, ",")
    if words is _TRUTHS and "".join(columns.sample_of(position)[:1]).lower() not in words:
        words = {}  # a "no" among measurements is a stray word
    meanings = np.array([words.get(text.lower(), np.nan) for text in others])
    values = np.empty(len(cells))
    values[is_number] = to_numpy(digits.filter(from_numpy(is_number)), float)
    values[~is_number] = meanings[codes]
    unread[~is_number] = (np.isnan(meanings) & [t.lower() not in GAPS for t in others])[codes]
    return values, unread


def label_values(columns: Columns, position: int) -> np.ndarray:
    """The file's numbers, 1 and 0 for words like "anomaly" and "normal", and NaN for the rest."""
    return _floats(columns, position, _LABEL_WORDS, columns.decimal)[0]


def labels(columns: Columns, position: int) -> np.ndarray:
    values = label_values(columns, position)
    faulty = (values != np.floor(values)) | (abs(values) >= 2**63)
    columns.refuse(position, faulty, "a label is needed: 1 for an anomaly, 0 for normal")
    return values.astype(np.int64)
