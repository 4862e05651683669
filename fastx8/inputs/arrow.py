"""Arrow's arrays to NumPy's and back. Arrow's own conversions import pandas, which is slow."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastx8._base.lazy import nw, pa, pc

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_BYTE_ESCAPES = {byte: f"\\x{byte:02X}" for byte in (*range(32), *b"\\'\"", *range(127, 256))}


def is_string(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_numeric(kind: pa.DataType) -> bool:
    """Booleans and durations count as numbers."""
    types = pa.types
    is_plain = types.is_floating(kind) or types.is_integer(kind)
    return is_plain or types.is_boolean(kind) or types.is_decimal(kind) or types.is_duration(kind)


def to_numpy(cells: Any, dtype: Any, fill: Any = None, out: np.ndarray | None = None) -> np.ndarray:
    """Cells cast to `dtype`, with `fill` for null and with durations in seconds.

    Raises ArrowInvalid if a cell does not fit, or is null and there is no `fill`.
    """
    out = np.empty(len(cells), dtype) if out is None else out
    kind, start = pa.from_numpy_dtype(dtype), 0
    if cells.null_count and fill is None:
        raise pa.ArrowInvalid("a cell is empty")
    is_duration = pa.types.is_duration(cells.type)
    for chunk in getattr(cells, "chunks", [cells]):
        part, start = out[start : start + len(chunk)], start + len(chunk)
        if chunk.type != kind:
            chunk = chunk.view(pa.int64()) if is_duration else chunk
            chunk = chunk.cast(kind, safe=not pa.types.is_floating(kind))
        offset = chunk.offset * out.itemsize
        part[:] = np.frombuffer(chunk.buffers()[1], dtype, len(part), offset) if len(part) else 0
        if chunk.null_count:
            part[to_mask(chunk.is_null())] = fill
    if is_duration:
        out /= _TICKS_A_SECOND[cells.type.unit]
    return out


def to_mask(truths: Any) -> np.ndarray:
    """Arrow's booleans, with False for null."""
    return to_numpy(truths, np.int8, 0).view(bool)


def from_numpy(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """Numbers, booleans or strings, with null where they are not `valid`."""
    if values.dtype.kind in "OUT":
        encoded = list(map(str.encode, values.tolist()))
        ends = np.cumsum(np.fromiter(map(len, [b"", *encoded]), np.int64))
        kind, buffers = pa.large_string(), [ends, b"".join(encoded)]
    elif values.dtype == bool:
        kind, buffers = pa.bool_(), [np.packbits(values, bitorder="little")]
    else:
        values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
        kind, buffers = pa.from_numpy_dtype(values.dtype), [values.view(np.uint8)]
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(kind, len(values), [validity, *map(pa.py_buffer, buffers)])


def as_cells(values: Any) -> pa.ChunkedArray:
    """Any flat sequence or series as an Arrow column. Objects of mixed types become text."""
    if (cells := typed_cells(values)) is not None:
        return cells
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        pairs = zip(series.to_list(), series.is_null().to_list(), strict=True)
        values = [None if is_null else value for value, is_null in pairs]
    return pa.chunked_array([[None if x is None else str(x) for x in values]], pa.string())


def typed_cells(values: Any) -> pa.ChunkedArray | None:
    """`as_cells`, or None if no one type of Arrow's holds all the values."""
    series = nw.from_native(values, series_only=True, pass_through=True)
    is_series = isinstance(series, nw.Series)
    try:
        if is_series and series.dtype not in (nw.Object, nw.Int128):
            cells = series.to_arrow()
        elif isinstance(values, np.ndarray) and values.dtype.kind in "biufU":
            cells = from_numpy(values)
        elif isinstance(values, np.ndarray) and values.dtype.kind == "M":
            cells = from_numpy(values.astype("datetime64[us]"), ~np.isnat(values))
        else:
            cells = pa.array(series.to_list() if is_series else values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return None
    if cells.type == pa.string_view():  # few of Arrow's functions take it
        cells = cells.cast(pa.large_string())
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells of any type as strings, without spaces around them."""
    if pa.types.is_dictionary(cells.type):
        codes, values = dictionary_of(cells)
        return as_text(values).take(from_numpy(codes, codes >= 0))
    kind = cells.type
    if is_string(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    if pa.types.is_duration(kind):
        cells = as_cells(to_numpy(cells, float, np.nan))
    elif pa.types.is_temporal(kind):
        zone = getattr(kind, "tz", None)
        texts = (cells.cast(pa.timestamp(kind.unit)) if zone else cells).cast(pa.large_string())
        texts = pc.replace_substring_regex(texts, r"\.0+$|(\.\d*?)0+$", r"\1")
        return pc.utf8_replace_slice(texts, 99, 99, "+00") if zone else texts  # appends it
    elif kind == pa.float32():  # Python would spell 0.1 as 0.10000000149
        cells = cells.cast(pa.string()).cast(pa.float64())
    return pa.chunked_array([from_numpy(np.array(list(map(_spelled, cells.to_pylist())), object))])


def _spelled(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode("latin-1").translate(_BYTE_ESCAPES)
    return "" if cell is None or cell != cell else str(cell)


def dictionary_of(cells: pa.ChunkedArray) -> tuple[np.ndarray, pa.ChunkedArray]:
    """Each cell's int32 code, -1 for null, and the values that the codes index.

    A column that is already a dictionary may list values that no cell has.
    """
    if pa.types.is_dictionary(cells.type):
        coded = cells.unify_dictionaries()
    elif cells.type == pa.uuid():
        codes, values = dictionary_of(cells.cast(cells.type.storage_type))
        return codes, values.cast(cells.type)
    else:
        try:
            coded = cells.dictionary_encode()
        except pa.ArrowNotImplementedError:  # lists, structs and narrow decimals
            coded = as_text(cells).dictionary_encode()
    indices = pa.chunked_array([chunk.indices for chunk in coded.chunks], coded.type.index_type)
    values = [chunk.dictionary for chunk in coded.chunks[:1]]
    return to_numpy(indices, np.int32, -1), pa.chunked_array(values, coded.type.value_type)


def distinct(cells: pa.ChunkedArray) -> tuple[np.ndarray, list[str]]:
    """`dictionary_of` as text. The last text is "", so that the code -1 indexes it."""
    codes, values = dictionary_of(cells)
    return codes, [*(text or "" for text in as_text(values).to_pylist()), ""]


def matches(texts: pa.ChunkedArray, pattern: str) -> np.ndarray:
    """Which texts are wholly of RE2's `pattern`, in any case."""
    return to_mask(pc.match_substring_regex(texts, f"^(?:{pattern})$", ignore_case=True))
