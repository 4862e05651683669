"""How a column becomes the times of ratings."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastx8.io import fields
from fastx8.io.arrow import as_text, distinct, to_numpy
from fastx8.io.columns import Columns

_NEED = "a time is needed, such as 1706700000 or 2024-01-31 12:00; or pass timestamp=False"
_YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d")
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y")
_CLOCKS = ("", "%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_PARTS = (
    r"(?s)^(?P<date>.*?)(?:[ T]+(?P<clock>\d\d?:\d\d?(?::\d\d?)?(?: [AaPp][Mm])?)"
    r"(?P<fraction>\.\d+)? ?(?:UTC|GMT|(?P<zone>Z|[-+][\d:]+))?)?$"
)


def times(columns: Columns, position: int) -> np.ndarray:
    """The file's own numbers, or for dates datetime64 in UTC."""
    first = "".join(columns.sample_of(position)[:1])
    if re.fullmatch(r"[-+]?\d+[.,]?\d*([eE][-+]?\d+)?", first):
        if not pa.types.is_floating(columns.type_of(position)):
            with suppress(pa.ArrowInvalid):
                return fields.integers(columns, position)
        return fields.numbers(columns, [position], gaps=False, need=_NEED)[0]
    cells = columns.cells(position)
    is_typed = pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)
    cells = cells if is_typed else as_text(cells)
    for zone in (None, "UTC"):  # Arrow reads ISO dates that all lack an offset, or all have one
        with suppress(pa.ArrowInvalid):
            moments = cells.cast(pa.timestamp("us", zone), safe=not is_typed)
            return to_numpy(moments, np.int64).view("datetime64[us]")
    return _from_parts(columns, position, as_text(cells))


def _from_parts(columns: Columns, position: int, texts: pa.ChunkedArray) -> np.ndarray:
    """Python reads any spelling, but slowly; so it gets each distinct date and clock only once."""
    date, clock, fraction, zone = pc.extract_regex(texts, _PARTS).flatten()
    moments = _dates(columns, position, date)
    codes, clocks = distinct(clock)
    moments += (_parsed(clocks, _CLOCKS) - np.datetime64("1900-01-01"))[codes]
    codes, zones = distinct(zone)
    zones = [f"{text}00" if len(text) == 3 else text for text in zones]
    moments += (_parsed(zones, ("", "%z")) - np.datetime64("1900-01-01"))[codes]
    seconds = to_numpy(pc.utf8_replace_slice(fraction, 0, 0, "0"), float, 0)
    moments += np.rint(1e6 * seconds).astype("timedelta64[us]")
    columns.refuse(position, np.isnat(moments), _NEED)
    return moments


def _dates(columns: Columns, position: int, cells: pa.ChunkedArray) -> np.ndarray:
    """Dates with the day or the month first are read in the way that fits the whole column."""
    codes, texts = distinct(cells)
    day, month = (
        _parsed(texts, [*_YEAR_FIRST, *forms, *(form.replace("%Y", "%y") for form in forms)])[codes]
        for forms in (_DAY_FIRST, _MONTH_FIRST)
    )
    n_day, n_month = (np.count_nonzero(~np.isnat(dates)) for dates in (day, month))
    unclear = (day < month) | (day > month)
    if n_day == n_month and unclear.any():
        raise columns.file.error(
            f"{texts[codes[unclear.argmax()]]!r} may have the day or the month first; "
            "write dates as 2024-01-31, or pass timestamp=False",
            columns.title_of(position),
        )
    return day if n_day >= n_month else month


def _parsed(texts: list[str], formats: Sequence[str]) -> np.ndarray:
    """Each text in UTC by the first format that fits, or NaT. A missing date is 1900-01-01."""
    moments = np.full(len(texts), "NaT", "datetime64[us]")
    for form in formats:
        for n in np.flatnonzero(np.isnat(moments)).tolist():
            with suppress(ValueError):
                moment = datetime.strptime(texts[n], form)
                moments[n] = moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())
    return moments
