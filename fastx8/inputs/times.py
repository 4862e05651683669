"""The one parser of times: typed, as numbers, or as text in any usual spelling."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from fastx8._base.lazy import pa, pc
from fastx8.inputs.arrow import (
    as_cells,
    as_text,
    dictionary_of,
    distinct,
    is_string,
    matches,
    to_numpy,
)
from fastx8.inputs.cells import GAPS, are_gaps, leading_numbers, parse_floats
from fastx8.inputs.columns import Columns

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|\d\d[-/]\d\d(?= \d\d?:)"
    rf"|\d{{8}}(?=[ T]\d\d)|(?:[a-z]+,? )?(?:\d\d?[-/ ]{_MONTH}|{_MONTH}\.? +\d\d?))(?![\d.])"
)
CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?"
_TIME = re.compile(rf"{DATE}.*|{CLOCK}(?: ?[a-z]{{1,5}}| ?[-+][\d:]+)?", re.I)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?(e[-+]?\d+)?", re.I)
_PARTS = (
    r"(?is)^(?P<date>.*?)(?:(?:^|[ T_,:]+)(?P<hour>\d\d?):(?P<minute>\d\d?)"
    r"(?::(?P<second>\d\d?(?:[.,]\d+)?))? ?(?P<half>[AP]M)?"
    r" ?(?P<zone>(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?(?: [A-Z]{3,5})?|[A-Z]{1,5})?(?P<year> \d{4})?)?$"
)
_OFFSET = re.compile(r"([-+])(\d\d?):?(\d\d)?(?: \w+)?$")
_DATE_PART = re.compile(r"([0-9]+)(?:st|nd|rd|th)?|([^\W0-9]{1,3})[^\W0-9]*")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.I)
_HINT = "times are numbers, ISO dates such as 2024-01-31 12:00, or other usual dates"
# The years 2000 to 2050, as spreadsheets count days. In that count 1970 starts at 25569.
_SPREADSHEET_DAYS = 36526, 54789
_YEAR_1980 = 315_532_800
_DAY = np.timedelta64(1, "D")


class Times(NamedTuple):
    """A column of times.

    Attributes
    ----------
    values : ndarray
        datetime64[us] with NaT for a gap, or numbers with NaN.
    zone : str or None
        None if the values are a wall clock, as written. Otherwise they are in UTC, and this is
        the zone that they came in: "UTC", the last offset such as "+02:00", or a zone's name.
    day_first : bool or None
        The order of day and month, if dates such as 31/01/2024 needed one.
    """

    values: np.ndarray
    zone: str | None = None
    day_first: bool | None = None


def is_time(text: str) -> bool:
    """Whether a cell is spelled like a date or a time of day."""
    return len(text) < 60 and bool(_TIME.fullmatch(text))


def holds_times(columns: Columns, position: int) -> bool:
    """Whether a column starts with dates, as text or as numbers."""
    head, numbers = columns.head(position), leading_numbers(columns, position)
    if 2 * len(numbers) > len(head):
        return bool(np.median(numbers) > _YEAR_1980 or as_dates(numbers).dtype.kind == "M")
    return 2 * sum(map(is_time, head)) > len(head)


def parse_times(values: Any, name: str = "times", day_first: bool | None = None) -> Times:
    """Read a sequence or a series of times. Unix times become dates."""
    cells = as_cells(values)
    return dated(read_times(Columns([name], [cells], len(cells)), [0], day_first))


def as_timestamps(timestamps: Any) -> np.ndarray:
    """The times of ratings or events: the caller's own numbers, or datetime64. None is missing."""
    dtype = getattr(timestamps, "dtype", None)
    if not isinstance(dtype, np.dtype) or dtype.kind not in "iufM":
        if not hasattr(timestamps, "__len__") or isinstance(timestamps, str):
            raise TypeError(f"timestamps must be a flat sequence of times; got {timestamps!r}")
        cells = as_cells(timestamps)
        timestamps = read_times(Columns(["timestamps"], [cells], len(cells)), [0]).values
    times = np.asarray(timestamps)
    if times.ndim != 1:
        raise TypeError(f"timestamps must be a flat sequence of times; got shape {times.shape}")
    if (gaps := ~np.isfinite(times)).any():
        raise ValueError(f"timestamps has a missing value at position {gaps.argmax()}")
    return times


def as_dates(times: np.ndarray) -> np.ndarray:
    """Unix times in s, ms, µs or ns, digits such as 20240131, or spreadsheet days, as dates.

    Other numbers come back as floats, and dates as they are.
    """
    return dated(Times(times)).values


def dated(times: Times) -> Times:
    """`as_dates`, with the zone."""
    numbers = times.values
    if numbers.dtype.kind == "M" or not (is_filled := np.isfinite(numbers)).any():
        return times
    filled = numbers[is_filled]
    low, high = float(filled.min()), float(filled.max())
    dates = np.full(len(numbers), "NaT", "datetime64[us]")
    for scale, form in {1: "%Y%m%d", 10**4: "%Y%m%d%H%M", 10**6: "%Y%m%d%H%M%S"}.items():
        if 19700101 * scale <= low <= high < 21000101 * scale:
            digits = as_text(as_cells(filled.astype(np.int64)))
            parsed = pc.strptime(digits, form, "us", error_is_null=True)
            if not parsed.null_count:
                dates[is_filled] = to_numpy(parsed, np.int64)
                return Times(dates)
    for ticks in (1, 10**3, 10**6, 10**9):
        # From 1980 to 2286, but for a few strays such as 0. A clock that counts starts far lower.
        if high < 1e10 * ticks and (filled >= _YEAR_1980 * ticks).mean() >= 0.9:
            seconds, rest = np.divmod(np.maximum(filled, 0).astype(np.int64), ticks)
            fraction = (rest + filled % 1) * (1e6 / ticks)
            dates[is_filled] = seconds * 10**6 + np.rint(fraction).astype(np.int64)
            return Times(dates, "UTC")
    if _SPREADSHEET_DAYS[0] <= low <= high < _SPREADSHEET_DAYS[1] and (filled % 1).any():
        dates[is_filled] = np.rint((filled - 25569) * 86_400_000).astype(np.int64) * 1000
        return Times(dates)
    return Times(numbers.astype(float))


def read_times(columns: Columns, positions: Sequence[int], day_first: bool | None = None) -> Times:
    """One column of times, or a column of dates and one of times of day. Numbers stay numbers."""
    position, *clock = positions
    kind = columns.type_of(position)
    day_first = day_first if columns.day_first is None else columns.day_first
    if clock:
        dates, clocks = (as_text(columns.cells(position)) for position in positions)
        return _from_text(columns, position, _joined(dates, clocks, " "), day_first)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        moments = columns.cells(position).cast(pa.timestamp("us"), safe=False)
        return Times(_as_datetimes(moments), getattr(kind, "tz", None))
    is_numeric = columns.is_numeric(position)
    head = [] if is_numeric else [x for x in columns.head(position) if x.lower() not in GAPS]
    if is_numeric or (head and _NUMBER.fullmatch(head[0])):
        if pa.types.is_integer(kind) or (head and all(map(str.isdigit, head))):
            with suppress(pa.ArrowInvalid):  # floats would round nanoseconds
                return Times(columns.gather([position], np.int64)[:, 0])
        numbers, unread = parse_floats(columns, columns.cells(position), {})
        columns.refuse(position, unread, "time", _HINT)
        return Times(numbers)
    cells = columns.cells(position)
    return _from_text(
        columns, position, cells if is_string(cells.type) else as_text(cells), day_first
    )


def _as_datetimes(moments: pa.ChunkedArray) -> np.ndarray:
    return to_numpy(moments, np.int64, np.iinfo(np.int64).min).view("datetime64[us]")


def _from_text(
    columns: Columns, position: int, texts: pa.ChunkedArray, day_first: bool | None
) -> Times:
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):  # Arrow reads ISO dates that all have an offset, or none
            texts[:1].cast(kind)  # it takes long to fail on every row
            moments = _as_datetimes(texts.cast(kind))
            last = texts.drop_null()[-1:].to_pylist() if kind.tz else []
            return Times(moments, _zone_name(_offset_of(*last) or 0) if last else None)

    return _from_any_spelling(columns, position, texts, day_first)


def _from_any_spelling(
    columns: Columns, position: int, texts: pa.ChunkedArray, day_first: bool | None
) -> Times:
    """Arrow splits the texts and reads the times of day. Python reads each distinct date."""
    codes, values = dictionary_of(texts)
    values = as_text(values)
    is_gap = are_gaps(columns, values)
    # ISO's short form T100000 becomes T10:00:00.
    values = pc.replace_substring_regex(values, r"(?i)(\dT\d\d)(\d\d)(\d\d)", r"\1:\2:\3")
    day, *clock, half, zone, year = pc.extract_regex(values, _PARTS).flatten()
    seconds, is_valid = _seconds_of_day(clock, half)
    zone_codes, zones = distinct(zone)
    offsets = np.array(list(map(_offset_of, zones)), float)[zone_codes]
    seconds -= 60 * np.nan_to_num(offsets)

    date_codes, dates = distinct(_joined(day, year, ""))
    date_codes[is_gap] = -1
    days, day_first = _read_dates(
        columns, position, dates, date_codes, day_first, bool(seconds.any())
    )
    moments = days + np.rint(1e6 * seconds).astype("timedelta64[us]")
    faulty = (np.isnat(moments) | ~is_valid) & ~is_gap
    columns.refuse(position, np.append(faulty, False)[codes], "time", _HINT)
    moments[is_gap] = np.datetime64("NaT", "us")
    moments = _rolled_over(np.append(moments, np.datetime64("NaT", "us"))[codes], any(dates))
    offsets = offsets[~np.isnan(offsets)]
    return Times(moments, _zone_name(offsets[-1]) if offsets.size else None, day_first)


def _joined(left: pa.ChunkedArray, right: pa.ChunkedArray, between: str) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(left, right, as_cells(np.array([between]))[0])


def _seconds_of_day(
    clock: list[pa.ChunkedArray], half: pa.ChunkedArray
) -> tuple[np.ndarray, np.ndarray]:
    """Texts of hours, minutes and seconds, and of AM or PM, as seconds; and which are valid."""
    # A leading 0 makes a number of a part that is absent.
    hours, minutes, seconds = (
        to_numpy(pc.utf8_replace_slice(pc.replace_substring(part, ",", "."), 0, 0, "0"), float, 0)
        for part in clock
    )
    is_valid = (hours <= 24) & (minutes < 60) & (seconds < 61)
    hours = np.where(matches(half, "[ap]m"), hours % 12, hours)
    hours[matches(half, "pm")] += 12
    return 3600 * hours + 60 * minutes + seconds, is_valid


def _offset_of(zone: str) -> int | None:
    """Minutes ahead of UTC. An abbreviation such as CST has several meanings, and gives None."""
    if found := _OFFSET.search(zone):
        minutes = 60 * int(found[2]) + int(found[3] or 0)
        return -minutes if found[1] == "-" else minutes
    return 0 if zone.upper() in ("Z", "UTC", "GMT") else None


def _zone_name(offset: float) -> str:
    hours, minutes = divmod(abs(int(offset)), 60)
    return f"{'+' if offset > 0 else '-'}{hours:02}:{minutes:02}" if offset else "UTC"


def _read_dates(
    columns: Columns,
    position: int,
    texts: list[str],
    codes: np.ndarray,
    day_first: bool | None,
    has_clock: bool,
) -> tuple[np.ndarray, bool | None]:
    """Each code's date, with day and month in the order that fits the whole column."""
    by_day, by_month = (
        np.array([_date_of(text, order) for text in texts], "datetime64[D]")[codes]
        for order in (True, False)
    )
    if np.array_equal(by_day, by_month, equal_nan=True):
        return by_day, day_first
    if day_first is None:
        n_faults = np.isnat(by_day).sum(), np.isnat(by_month).sum()
        unclear = (by_day < by_month) | (by_day > by_month)
        in_a_row = [has_clock and _are_consecutive(days[codes >= 0]) for days in (by_day, by_month)]
        if any(n_faults):
            day_first = bool(n_faults[0] <= n_faults[1])
        elif "." in texts[codes[unclear.argmax()]]:  # no country writes month.day.year
            day_first = True
        elif in_a_row[0] != in_a_row[1]:
            day_first = in_a_row[0]
        else:
            raise columns.error(
                f"{texts[codes[unclear.argmax()]]!r} in {columns.name_of(position)!r} may have the "
                "day or the month first; write dates as 2024-01-31"
                + (", or say which with day_first=" if columns.source else "")
            )
    return by_day if day_first else by_month, day_first


def _are_consecutive(days: np.ndarray) -> bool:
    steps = np.diff(np.unique(days))
    return steps.size > 0 and bool((steps == _DAY).all())


def _date_of(text: str, day_first: bool) -> date | None:
    """A date from its numbers and any name of a month. With no year it is in 1970."""
    if not text:
        return date(1970, 1, 1)
    spaced = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", _WEEKDAY.sub("", text).lower())
    parts = _DATE_PART.findall(spaced)
    numbers = [number for number, _ in parts if number]
    with suppress(ValueError, IndexError, OverflowError):
        months = [_MONTHS.index(word) + 1 for _, word in parts if word]
        if len(numbers[0]) == 4:  # the year, the month, and perhaps the day
            month, day = *months, *map(int, numbers[1:] if len(parts) > 2 else [*numbers[1:], "1"])
            return date(int(numbers[0]), month, day)
        year = numbers.pop() if len(parts) == 3 else "1970"
        month, day = (*months, *map(int, numbers[::-1] if day_first else numbers))
        century = {2: 1900 if year >= "69" else 2000, 4: 0}.get(len(year))
        return None if century is None else date(century + int(year), month, day)
    return None


def _rolled_over(moments: np.ndarray, has_dates: bool) -> np.ndarray:
    """Partial times start in 1970. A step back of over half a day, or year, starts the next."""
    is_filled = ~np.isnat(moments)
    filled = moments[is_filled]
    if filled.size and (filled.astype("datetime64[Y]").astype(int) == 0).all():
        period = (365 if has_dates else 1) * _DAY
        moments[is_filled] += np.cumsum(2 * np.diff(filled, prepend=filled[0]) < -period) * period
    return moments
