"""Which columns of a table are metrics, and a frame's metrics as numbers."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

LABELS = ("label", "labels", "isanomaly", "anomaly", "anomalous", "isoutlier", "outlier")
ROW_KEYS = (
    *("timestamp", "date", "datetime", "ts", "createdat", "unixtime", "timegenerated", "host"),
    *("hostname", "server", "machine", "node", "instance", "pod", "device", "ip", "id", "index"),
    *("row", "unnamed0", "indexlevel0"),
)
_KEY_SUFFIX = re.compile(r"(?i:[\W_](id|timestamp|date|datetime|host|hostname|at))$|[a-z]I[dD]$")
_CLOCK_WORD = re.compile(r"(?i:(^|[\W_])(time|timestamp|ts|epoch|unix)($|[\W_]))|[a-z]Time$")
_EPOCH_2000 = 946_684_800
_PLAIN = {"Float64", "Float32", "Int64", "Int32"}
_SAMPLE = 100


@lru_cache(maxsize=2**16)
def _read_name(name: str) -> tuple[bool, bool, bool]:
    """Whether a name is that of a key, may be that of a clock, and is nothing but "time"."""
    plain = re.sub(r"[\W_]", "", name).lower()
    is_key = plain in (*ROW_KEYS, *LABELS) or bool(_KEY_SUFFIX.search(name))
    return is_key, bool(_CLOCK_WORD.search(name)), plain in ("time", "epoch")


def is_identifier(name: str, first_numbers: Callable[[], Sequence[float]] = list) -> bool:
    """Whether a column says when, where or which, or holds labels: it is never scored.

    The name decides, except that only their values tell `event_time` from `response_time`.
    """
    is_key, may_be_clock, is_time = _read_name(name)
    if is_key or not may_be_clock:
        return is_key
    times = list(first_numbers())
    if times and _EPOCH_2000 < min(times) <= max(times) < 1.1 * min(times):
        return True
    return is_time and times == sorted(times)


def _first_cells(frame: Any, name: Any) -> list[Any]:
    return frame.get_column(name).drop_nulls().head(_SAMPLE).to_list()


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True


def library_of(table: Any) -> str:
    return type(table).__module__.partition(".")[0]


def is_native(table: Any) -> bool:
    """Whether this is a pandas or Polars frame.

    These two are asked directly: Narwhals' wrappers cost more than all the work on a small frame.
    """
    return type(table).__name__ == "DataFrame" and library_of(table) in ("pandas", "polars")


def wrapped(table: Any) -> Any:
    """`table` as a Narwhals frame, or None if it is no frame."""
    if isinstance(table, np.ndarray | list | tuple):
        return None
    import narwhals

    frame = narwhals.from_native(table, eager_only=True, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame) else None


def column_names(frame: Any) -> list[Any]:
    names = frame.columns
    return names if isinstance(names, list) else np.asarray(names.values, object).tolist()


def holds_plain_numbers(dtype: Any) -> bool:
    """Whether a column of this type becomes a numeric array by its own `to_numpy`."""
    return dtype.kind in "fiu" if isinstance(dtype, np.dtype) else type(dtype).__name__ in _PLAIN


def _is_plain(native: Any) -> bool:
    if not is_native(native):
        return False
    dtypes = native.dtypes
    dtypes = dtypes if isinstance(dtypes, list) else dtypes.values.tolist()
    return all(map(holds_plain_numbers, dict(zip(map(type, dtypes), dtypes, strict=True)).values()))


@lru_cache(maxsize=16)
def _are_metric_names(joined: str, count: int) -> bool:
    """One string is a cheaper key than thousands, each of which would need hashing."""
    names = joined.split("\0")
    return len(set(names)) == len(names) == count and not any(any(_read_name(n)) for n in names)


def plain_metrics(native: Any, most_cells: int) -> tuple[np.ndarray, list[str]] | None:
    """The values and names of a small frame whose every column is plainly a metric."""
    if not is_native(native):
        return None
    names = column_names(native)
    try:
        are_metrics = _are_metric_names("\0".join(names), len(names))
    except TypeError:  # a name is no string
        return None
    if are_metrics and 0 < len(native) * len(names) <= most_cells and _is_plain(native):
        return native.to_numpy(), names
    return None


def _holds_numbers(frame: Any, name: Any, dtype: Any) -> bool:
    """Text that is mostly numbers counts, so that a stray word is an error, not a lost metric."""
    import narwhals as nw

    if dtype in (nw.String, nw.Object, nw.Unknown):
        cells = _first_cells(frame, name)
        return 2 * sum(map(_is_number, cells)) >= len(cells)
    return dtype.is_numeric() or dtype in (nw.Boolean, nw.Duration)


def metric_columns(frame: Any) -> list[Any]:
    """The columns of a Narwhals frame that a detector learns."""

    def numbers(name: Any) -> list[float]:
        return [float(cell) for cell in _first_cells(frame, name) if _is_number(cell)]

    names = frame.columns
    if not _is_plain(frame.to_native()):
        names = [name for name, kind in frame.schema.items() if _holds_numbers(frame, name, kind)]
    return [name for name in names if not is_identifier(str(name), partial(numbers, name))]


def frame_values(frame: Any) -> np.ndarray:
    """A Narwhals frame of metrics as a numeric array, with NaN for null. Durations are seconds."""
    import narwhals as nw

    if _is_plain(frame.to_native()):
        return frame.to_native().to_numpy()
    values = np.empty(frame.shape, order="F")
    for position, column in enumerate(frame.iter_columns()):
        if column.dtype == nw.Duration:
            values[:, position] = column.to_numpy() / np.timedelta64(1, "s")
        elif column.dtype.is_numeric() or column.dtype == nw.Boolean:
            values[:, position] = column.cast(nw.Float64).to_numpy()
        else:
            cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
            for row, (cell, is_null) in enumerate(cells):
                if not (is_null or _is_number(cell)):
                    raise ValueError(f"the column {column.name!r} must hold numbers; got {cell!r}")
                values[row, position] = np.nan if is_null else float(cell)
    return values
