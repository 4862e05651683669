"""Arrow's arrays to NumPy's and back. Arrow's own ways would import pandas, which is slow."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_ARROW_TYPES = {kind: pa.from_numpy_dtype(kind) for kind in (np.int32, np.int64, np.float32, float)}
_NUMERIC = {
    kind.id for kind in (pa.float16(), pa.float32(), pa.float64(), pa.bool_(), pa.duration("s"))
}
_TEXT = {pa.string().id, pa.large_string().id, pa.string_view().id}
_ESCAPES = {byte: f"\\x{byte:02X}" for byte in (*range(32), *b"\\'\"", *range(127, 256))}


def is_text(kind: pa.DataType) -> bool:
    return (kind.value_type if isinstance(kind, pa.DictionaryType) else kind).id in _TEXT


def is_numeric(kind: pa.DataType) -> bool:
    return kind.id in _NUMERIC or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def to_numpy(cells: Any, dtype: Any, fill: Any = None) -> np.ndarray:
    """Cells cast to `dtype`, with `fill` for null. Raises ArrowInvalid if one does not fit."""
    if isinstance(cells, pa.ChunkedArray):
        chunks = [to_numpy(chunk, dtype, fill) for chunk in cells.chunks]
        return np.concatenate(chunks) if chunks else np.empty(0, dtype)
    kind = _ARROW_TYPES[dtype]
    if cells.type != kind:
        cells = cells.view(pa.int64()) if pa.types.is_duration(cells.type) else cells
        cells = cells.cast(kind, safe=not pa.types.is_floating(kind))
    values = np.frombuffer(
        cells.buffers()[1] or b"", dtype, len(cells), cells.offset * kind.byte_width
    )
    if not cells.null_count:
        return values
    if fill is None:
        raise pa.ArrowInvalid("a cell is empty")
    return np.where(to_mask(cells.is_valid()), values, fill)


def to_mask(truths: Any) -> np.ndarray:
    """Arrow's booleans, with False for null."""
    return to_numpy(truths, np.int32, 0).astype(bool)


def from_numpy(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """Numbers, booleans or strings, with null where they are not `valid`."""
    if values.dtype.kind in "OUT":
        encoded = list(map(str.encode, values.tolist()))
        ends = np.cumsum(np.fromiter(map(len, [b"", *encoded]), np.int64))
        kind, buffers = pa.large_string(), [ends, b"".join(encoded)]
    elif values.dtype == bool:
        kind, buffers = pa.bool_(), [np.packbits(values, bitorder="little")]
    else:
        kind, buffers = pa.from_numpy_dtype(values.dtype), [np.ascontiguousarray(values)]
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(kind, len(values), [validity, *map(pa.py_buffer, buffers)])


def as_text(cells: Any) -> Any:
    """Cells of any type as strings, without spaces around them."""
    kind = cells.type
    if is_text(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    if pa.types.is_temporal(kind):
        zone = getattr(kind, "tz", None)
        texts = (cells.cast(pa.timestamp(kind.unit)) if zone else cells).cast(pa.large_string())
        texts = pc.replace_substring_regex(texts, r"\.0+$|(\.\d*?)0+$", r"\1")
        return pc.utf8_replace_slice(texts, 99, 99, "+00") if zone else texts
    if kind == pa.float32():  # Python would spell 0.1 as 0.10000000149
        cells = cells.cast(pa.string()).cast(pa.float64())
    texts = np.array(list(map(_spelled, cells.to_pylist())), object)
    return pa.chunked_array([from_numpy(texts)])


def _spelled(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode("latin-1").translate(_ESCAPES)
    return "" if cell is None else str(cell)


def distinct(cells: pa.ChunkedArray, trim: bool = True) -> tuple[np.ndarray, list[str]]:
    """Each cell's int32 code, and the texts that the codes index. The last is "", for null.

    Parquet may list a text that no cell has, and `trim`, which drops spaces, may make two alike.
    """
    kind = cells.type
    if pa.types.is_dictionary(kind):
        coded = cells.unify_dictionaries()
    elif kind == pa.uuid():
        coded = cells.cast(kind.storage_type).dictionary_encode()
    else:
        is_hashable = kind == pa.string() or pa.types.is_binary(kind) or pa.types.is_decimal(kind)
        coded = (cells if is_hashable else as_text(cells)).dictionary_encode()
    if not coded.num_chunks:
        return np.empty(0, np.int32), [""]
    values = coded.chunk(0).dictionary
    values = values.cast(kind) if kind == pa.uuid() else values
    texts = (values if is_text(values.type) else as_text(values)).to_pylist()
    codes = np.concatenate([to_numpy(c.indices, np.int32, len(texts)) for c in coded.chunks])
    return codes, [*(map(str.strip, texts) if trim else texts), ""]


def matches(texts: Any, pattern: str) -> np.ndarray:
    """Which texts are wholly of RE2's `pattern`, in any case."""
    return to_mask(pc.match_substring_regex(texts, f"^(?:{pattern})$", ignore_case=True))
