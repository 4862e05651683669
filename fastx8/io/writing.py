"""Batches of results out as CSV, JSON or Parquet, with only one batch in memory."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from typing import BinaryIO

import numpy as np

from fastx8._base.lazy import pa, pc
from fastx8.inputs import from_numpy

Batch = dict[str, np.ndarray]

# A spreadsheet runs a cell that starts like this, unless it is only a number.
_FORMULA = re.compile(r"(?![-+][0-9]+(\.[0-9]+)?\Z)(\s*[-+=@]|[\t\r])")
_NEEDS_QUOTES = re.compile(r'[,"#\r\n]')
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def write_batches(batches: Iterable[Batch], sink: BinaryIO, format: str) -> None:
    """Write at least one batch, all with the same columns, as csv, json, jsonl or parquet."""
    text_writers = {"csv": _write_csv, "json": _write_json, "jsonl": _write_jsonl}
    text_writers.get(format, _write_parquet)(batches, sink)
    sink.flush()


def _write_parquet(batches: Iterable[Batch], sink: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    def column(cells: np.ndarray) -> pa.Array:
        array = from_numpy(cells, cells == cells if cells.dtype.kind == "f" else None)
        return array.cast(pa.string()) if array.type == pa.large_string() else array

    tables = (pa.Table.from_arrays(list(map(column, b.values())), list(b)) for b in batches)
    first = next(tables)
    with ParquetWriter(sink, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_csv(batches: Iterable[Batch], sink: BinaryIO) -> None:
    """Arrow's own writer would put quotes around all text, ids included."""
    for number, batch in enumerate(batches):
        if number == 0:
            sink.write(",".join(map(_as_csv, batch)).encode() + b"\n")
        cells = [_spelled(cells, _as_csv, lambda x: ~np.isnan(x)) for cells in batch.values()]
        sink.write(_rows(["", *[","] * (len(batch) - 1)], cells, "\n", null=""))
        sink.flush()


def _as_csv(text: str) -> str:
    text = f"'{text}" if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _write_jsonl(batches: Iterable[Batch], sink: BinaryIO) -> None:
    for batch in batches:
        sink.write(_objects(batch, "", "\n"))
        sink.flush()


def _write_json(batches: Iterable[Batch], sink: BinaryIO) -> None:
    sink.write(b"[")
    is_first = True
    for batch in batches:
        if objects := _objects(batch, ",\n", ""):
            sink.write(objects[2 * is_first :])
            is_first = False
        sink.flush()
    sink.write(b"]\n")


def _objects(batch: Batch, before: str, after: str) -> memoryview:
    keys = [f"{',' if n else before + '{'}{_as_json(name)}:" for n, name in enumerate(batch)]
    cells = [_spelled(cells, _as_json, np.isfinite) for cells in batch.values()]
    return _rows(keys, cells, "}" + after, null="null")


def _spelled(cells: np.ndarray, escape: Callable[[str], str], can_spell: Callable) -> pa.Array:
    """A column as text, with null for the floats that the format cannot spell."""
    if cells.dtype.kind in "OUT":
        return from_numpy(np.array(list(map(cache(escape), cells.tolist())), object))
    if cells.dtype.kind != "f":
        return from_numpy(cells).cast(pa.large_string())
    texts = from_numpy(cells, can_spell(cells)).cast(pa.large_string())
    if (cells == np.floor(cells)).any():  # so that a reader does not take them for integers
        return pc.replace_substring_regex(texts, r"^(-?\d+)$", r"\1.0")
    return texts


def _rows(prefixes: list[str], columns: list[pa.Array], end: str, null: str) -> memoryview:
    """The bytes of all rows, in which each cell follows its column's prefix."""
    *starts, ending, nothing = from_numpy(np.array([*prefixes, end, ""], object))
    parts = chain.from_iterable(zip(starts, columns, strict=True))
    rows = pc.binary_join_element_wise(
        *parts, ending, nothing, null_handling="replace", null_replacement=null
    )
    _, ends, content = rows.buffers()
    return memoryview(content or b"")[: np.frombuffer(ends, np.int64)[len(rows)]]
