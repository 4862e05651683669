"""What one column of a table of metrics is, judged by its name and its values together.

A name alone never takes numbers out of the metrics: they must also look like a key or a clock.
"""

from __future__ import annotations

import re

import numpy as np

from fastx8._base.lazy import pa
from fastx8.inputs.arrow import as_text, dictionary_of, from_numpy, is_string
from fastx8.inputs.cells import LABEL_WORDS, are_gaps, parse_floats
from fastx8.inputs.columns import Columns
from fastx8.inputs.names import hint_of, plain
from fastx8.inputs.times import is_time

MAX_CATEGORIES = 100
_SAMPLE_ROWS = 10_000
_YEAR_2000 = 946_684_800
# A number however it is written, with or without a unit: 12, 1.234,5, 45%, 12 ms, $3, true.
_MEASUREMENT = re.compile(
    r"(?!\d{1,3}(\.\d{1,3}){3}$)"  # an IP address is none
    r"[-+$€£<>]?\s*[.,]?\d+([,'’\s]\d{3})*(\.\d{3})*?([.,]\d*)?(e[-+]?\d+)?"
    r"\s*([^\W\d_]|[%/°]){0,6}|[-+]?inf(inity)?|true|false|#(div/0|value|num|ref)!",
    re.I,
)
_TIME_HINTS = ("timestamp", "date", "time")
_KEY_ROLES = {"host": "host", "maybe host": "host", "id": "id", "row": "id"}


def hint_for(columns: Columns, position: int) -> str:
    """`hint_of` a column's name, or what its place suggests if it has none."""
    if position == 0 and columns.is_text and columns.width > 1:
        if columns.names is None:
            return "first"
        if not columns.names[0]:  # the index that pandas writes
            return "id"
    return hint_of(columns.names[position]) if columns.names else ""


def role_of(columns: Columns, position: int) -> str:
    """One of "metric", "time", "host", "label", "maybe label", "id", "category" and "text"."""
    hint, is_index = hint_for(columns, position), position in columns.index
    is_numeric = columns.is_numeric(position)
    if is_numeric and not hint and not is_index:
        return "metric"
    cells = columns.cells(position)
    if hint in ("label", "maybe label"):
        values = parse_floats(columns, cells, LABEL_WORDS)[0]
        values = values[~np.isnan(values)]
        if hint == "label" and _are_whole(values):
            return "label"
        if values.size and np.isin(values, (0, 1)).all():
            return "maybe label"
    if not is_numeric:
        head = columns.head(position)
        if 2 * sum(map(is_time, head)) > len(head) or pa.types.is_timestamp(cells.type):
            return "time"
        if hint in _KEY_ROLES and head and not any(map(_MEASUREMENT.fullmatch, head)):
            return _KEY_ROLES[hint]
        role = _role_of_text(columns, position)
        if role != "metric":
            key = "time" if hint in _TIME_HINTS else _KEY_ROLES.get(hint)
            return key or ("id" if is_index else role)
        if not hint and not is_index:
            return role
    values, unread = parse_floats(columns, cells[:_SAMPLE_ROWS], {})
    if hint in _KEY_ROLES and unread.any():
        return _KEY_ROLES[hint]
    role = _role_of_numbers(hint, columns.name_of(position), values[np.isfinite(values)])
    return "id" if role == "metric" and is_index else role


def _role_of_text(columns: Columns, position: int) -> str:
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


def _role_of_numbers(hint: str, name: str, values: np.ndarray) -> str:
    if hint in (*_TIME_HINTS, "clock", "first"):
        return "time" if _is_clock(hint, values) else "metric"
    if not _are_whole(values):
        return "metric"
    if hint in ("host", "id"):
        return hint
    if hint == "maybe host" and _take_turns(values):
        return "host"
    return "id" if hint == "row" and _number_rows(name, values) else "metric"


def _is_clock(hint: str, values: np.ndarray) -> bool:
    """The weaker the name, the more the values must show."""
    if not values.size:
        return hint in _TIME_HINTS
    low, high = values.min(), values.max()
    is_unix = low > _YEAR_2000 and high < 1.1 * low
    if hint == "timestamp" and _are_whole(values):
        return True
    if hint in _TIME_HINTS:
        is_date = is_unix if hint == "time" else np.median(values) >= 19700101
        return bool(is_date) or _runs(values) or _is_grid(values)
    if hint == "clock":
        return bool(is_unix) and (_runs(values) or _is_grid(values))
    return bool(is_unix and low < high and (np.diff(values) >= 0).all())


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
    n_values = len(np.unique(values))
    n_successions = len(set(zip(values[:-1].tolist(), values[1:].tolist(), strict=True)))
    return 2 * n_values <= len(values) and n_successions < 2 * n_values


def _number_rows(name: str, values: np.ndarray) -> bool:
    """Whether whole numbers are keys. vmstat and top use `id` for the idle percentage."""
    is_distinct = len(np.unique(values)) == len(values)
    if plain(name) != "id":
        return is_distinct or _runs(values) or _is_grid(values)
    is_counting = (np.diff(values) == 1).all() and (len(values) > 2 or (values[:1] <= 1).all())
    return bool(values.max(initial=0) > 100 or is_counting or (is_distinct and len(values) >= 20))
