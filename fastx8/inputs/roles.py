"""What one column of a table of metrics is, judged by its name and its values together.

A name alone never takes numbers out of the metrics: they must also look like a key or a clock.
"""

from __future__ import annotations

import re
from typing import Literal

import numpy as np

from fastx8._base.lazy import pa
from fastx8.inputs.arrow import as_text, dictionary_of, from_numpy, is_string
from fastx8.inputs.cells import DURATION, LABEL_WORDS, are_gaps, leading_numbers, parse_floats
from fastx8.inputs.columns import Columns
from fastx8.inputs.names import Hint, hint_of, plain
from fastx8.inputs.times import as_dates, is_time

Role = Literal["metric", "time", "host", "label", "maybe label", "id", "category", "text"]

MAX_CATEGORIES = 100
_SAMPLE_ROWS = 10_000
_YEAR_2000 = 946_684_800
# A number however it is written, with or without a unit: 12, 1.234,5, 45%, 12 ms, $3, true.
_MEASUREMENT = re.compile(
    r"(?!\d{1,3}(\.\d{1,3}){3}$)"  # an IP address is none
    r"[-+$€£<>]?\s*[.,]?\d+([,'’\s]\d{3})*(\.\d{3})*?([.,]\d*)?(e[-+]?\d+)?"
    r"\s*([^\W\d_]|[%/°]){0,6}|[-+]?inf(inity)?|true|false|#(div/0|value|num|ref)!"
    rf"|{DURATION}",
    re.I,
)
_TIME_HINTS = ("timestamp", "date", "time")
_KEY_ROLES: dict[Hint, Role] = {
    "host": "host",
    "maybe host": "host",
    "id": "id",
    "row number": "id",
}


def role_of(columns: Columns, position: int) -> Role:
    """What a column is. A "maybe label" is the labels unless another column is."""
    hint, is_index = _hint_for(columns, position), position in columns.index
    if hint in ("label", "maybe label") and (label := _label_role(columns, position, hint)):
        return label
    role: Role = "metric"
    if not columns.is_numeric(position):
        role = _role_of_cells(columns, position, hint)
    if role == "metric" and (hint or _may_be_unnamed_clock(columns, position)):
        role = _role_of_numbers(columns, position, hint)
    return "id" if is_index and role in ("metric", "category", "text") else role


def is_likely_metric(columns: Columns, position: int) -> bool:
    """Whether to parse a column of a text file as numbers at once. Keys must stay as written."""
    hint = _hint_for(columns, position)
    if hint == "maybe time" or _may_be_unnamed_clock(columns, position):
        return not _is_clock(hint, leading_numbers(columns, position))
    return not hint


def _hint_for(columns: Columns, position: int) -> Hint:
    if not columns.names:
        return ""
    if position == 0 and columns.is_text and columns.width > 1 and not columns.names[0]:
        return "id"  # the index that pandas writes
    return hint_of(columns.names[position])


def _may_be_unnamed_clock(columns: Columns, position: int) -> bool:
    """A log with no header often starts each line with the Unix time."""
    return position == 0 and columns.is_text and columns.names is None and columns.width > 1


def _label_role(columns: Columns, position: int, hint: Hint) -> Role | None:
    values = parse_floats(columns, columns.cells(position), LABEL_WORDS)[0]
    values = values[~np.isnan(values)]
    if hint == "label" and _are_whole(values):
        return "label"
    return "maybe label" if values.size and np.isin(values, (0, 1)).all() else None


def _role_of_cells(columns: Columns, position: int, hint: Hint) -> Role:
    """The role of a column that is not typed as numbers, or "metric" if it spells numbers."""
    head = columns.head(position)
    if 2 * sum(map(is_time, head)) > len(head) or pa.types.is_timestamp(columns.type_of(position)):
        return "time"
    if hint in _KEY_ROLES and head and not any(map(_MEASUREMENT.fullmatch, head)):
        return _KEY_ROLES[hint]
    role = _role_of_text(columns, position)
    if role == "metric":
        return role
    return "time" if hint in _TIME_HINTS else _KEY_ROLES.get(hint, role)


def _role_of_text(columns: Columns, position: int) -> Role:
    """Text is a metric if half of its cells, or of its distinct texts, are numbers.

    A stray word among numbers is then an error, and not a lost metric.
    """
    kind = columns.type_of(position)
    is_text = is_string(kind) or pa.types.is_null(kind)
    if not is_text and not pa.types.is_dictionary(kind):
        return "text"
    if is_text and (head := columns.head(position)) and all(map(_MEASUREMENT.fullmatch, head)):
        return "metric"
    cells = columns.cells(position)
    codes, values = dictionary_of(cells[:_SAMPLE_ROWS])
    if len(values) <= MAX_CATEGORIES:  # then the rest is cheap to look at too
        codes, values = dictionary_of(cells)
    counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
    used = np.flatnonzero(counts)[:_SAMPLE_ROWS]
    texts, counts = as_text(values.take(from_numpy(used))), counts[used]
    is_filled = ~are_gaps(columns, texts)
    measured = [bool(_MEASUREMENT.fullmatch((text or "")[:100])) for text in texts.to_pylist()]
    is_number = is_filled & np.array(measured, bool)
    n_texts, n_cells = is_filled.sum(), counts[is_filled].sum()
    if not n_texts and not columns.is_text and cells.null_count < len(cells):
        return "text"  # a frame's empty strings are typed as text, whereas a file's may be gaps
    if is_text and (2 * is_number.sum() >= n_texts or 2 * counts[is_number].sum() >= n_cells):
        return "metric"
    return "category" if n_texts <= min(MAX_CATEGORIES, n_cells / 2) else "text"


def _role_of_numbers(columns: Columns, position: int, hint: Hint) -> Role:
    values, is_word = parse_floats(columns, columns.cells(position)[:_SAMPLE_ROWS], {})
    values = values[np.isfinite(values)]
    if hint not in _KEY_ROLES:
        return "time" if _is_clock(hint, values) else "metric"
    if is_word.any():  # such as hosts named 7, 8 and db
        return _KEY_ROLES[hint]
    is_key = _are_whole(values)
    if is_key and hint == "maybe host":
        is_key = _take_turns(values)
    elif is_key and hint == "row number":
        is_key = _number_rows(columns.name_of(position), values)
    return _KEY_ROLES[hint] if is_key else "metric"


def _is_clock(hint: Hint, values: np.ndarray) -> bool:
    """The weaker the name, the more the values must show."""
    if not values.size:
        return hint in _TIME_HINTS
    low, high = values.min(), values.max()
    is_unix = bool(low > _YEAR_2000 and high < 1.1 * low)
    if hint == "timestamp" and _are_whole(values):
        return True
    if hint in ("timestamp", "date") and as_dates(values).dtype.kind == "M":
        return True
    if hint in _TIME_HINTS:
        return is_unix or _runs(values) or _is_grid(values)
    if hint == "maybe time" and is_unix:
        return _runs(values) or _is_grid(values)
    if hint == "maybe time":
        return _is_grid(values) and _runs(values)
    return not hint and is_unix and bool(low < high and (np.diff(values) >= 0).all())


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == np.floor(values)).all())


def _runs(values: np.ndarray) -> bool:
    """Whether the values go one way, but for a few late rows or a new start for each host."""
    steps = np.diff(values)
    fewer, more = sorted([(steps < 0).sum(), (steps > 0).sum()])
    return bool(10 * fewer <= more)


def _is_grid(values: np.ndarray) -> bool:
    """Whether the values, in any order, are evenly spaced and about equally frequent."""
    ticks, counts = np.unique(values, return_counts=True)
    steps = np.diff(ticks)
    is_even = len(ticks) > 3 and np.isclose(steps, np.median(steps), 1e-3, 0).mean() > 0.9
    return bool(is_even and counts.max() <= counts.min() + 1)


def _take_turns(values: np.ndarray) -> bool:
    """Whether repeated values come in blocks or in a cycle, as hosts do and counts do not."""
    n_values, n_changes = len(np.unique(values)), np.count_nonzero(np.diff(values))
    if 2 * n_values > len(values) or not values.any():
        return False
    n_successions = len(set(zip(values[:-1].tolist(), values[1:].tolist(), strict=True)))
    is_cycle = 2 * n_changes > len(values) and n_successions < 2 * n_values
    return bool(n_changes < n_values or is_cycle)


def _number_rows(name: str, values: np.ndarray) -> bool:
    """Whether whole numbers are keys. vmstat and top use `id` for the idle percentage."""
    is_distinct = len(np.unique(values)) == len(values)
    if plain(name) != "id":
        return is_distinct or _runs(values) or _is_grid(values)
    is_counting = (np.diff(values) == 1).all() and (len(values) > 2 or (values[:1] <= 1).all())
    return bool(values.max(initial=0) > 100 or is_counting or (is_distinct and len(values) >= 20))
