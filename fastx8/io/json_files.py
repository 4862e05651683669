"""The columns of JSON Lines, of a JSON table, or of the answer to a Prometheus query."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from fastx8._base.checks import require_memory
from fastx8._base.lazy import pa
from fastx8.inputs import Columns, as_cells, from_numpy
from fastx8.io.files import File

_SAMPLE_BYTES = 2**16
_SHAPES = "a list of records, an object of columns, or the answer to a Prometheus query"


def json_columns(file: File) -> Columns:
    text = file.content.to_pybytes()
    if re.match(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{", text):
        return json_lines(file)
    document = _loads(file, text)
    if isinstance(document, dict):
        if "status" in document and {"data", "error"} & document.keys():
            with suppress(KeyError, TypeError):
                if document["status"] == "error":
                    raise file.error(f"the query failed: {document['error']!r}")
                return _from_series(file, document["data"]["result"])
        if isinstance(names := document.get("columns"), list) and "data" in document:
            return _from_rows(file, list(map(str, names)), document["data"])  # pandas' "split"
        tables = [v for v in document.values() if isinstance(v, list) and v and type(v[0]) is dict]
        if len(tables) == 1:
            document = tables[0]
        elif all(isinstance(values, list) for values in document.values()):
            return _from_lists(file, document)
        elif all(isinstance(values, dict) for values in document.values()):  # pandas' default
            return _from_keyed_columns(file, document)
        else:
            document = [document]
    if document and isinstance(document[0], list):
        return _from_rows(file, None, document)
    return _from_records(file, document)


def json_lines(file: File, start: int = 1) -> Columns:
    """Arrow reads lines that all fit the fields and types of the first, and Python any others."""
    from pyarrow import json as arrow_json

    def records(content: pa.Buffer) -> list[Any]:
        lines = enumerate(content.to_pybytes().splitlines(), start)
        return [_loads(file, line, number) for number, line in lines if line.strip()]

    if file.content.size > _SAMPLE_BYTES:
        head = file.content[: file.content[:_SAMPLE_BYTES].to_pybytes().rfind(b"\n") + 1]
        with suppress(pa.ArrowException, OverflowError, TypeError):
            schema = pa.schema(pa.array(records(head)).type)
            require_memory(len(schema) * file.content.size / 2, f"{file.name}: its columns")
            strict = arrow_json.ParseOptions(schema, unexpected_field_behavior="error")
            table = arrow_json.read_json(pa.BufferReader(file.content), parse_options=strict)
            while any(map(pa.types.is_struct, table.schema.types)):
                table = table.flatten()
            return Columns(table.column_names, table.columns, table.num_rows)
    return _from_records(file, records(file.content))


def _loads(file: File, text: bytes, line: int = 1) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        line += getattr(error, "lineno", 1) - 1
        reason = getattr(error, "msg", error)
        raise file.error(f"this is not valid JSON ({reason})", f"line {line}") from None


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _from_records(file: File, records: list[Any]) -> Columns:
    """An object inside a record gives columns such as `cpu.user`."""
    if not all(isinstance(record, dict) for record in records):
        raise file.error(f"JSON must be {_SHAPES}")
    flat = [dict(_flat(record)) for record in records]
    names = _all_keys(file, flat)
    file.check_width(len(names))
    return _from_lists(file, {name: [record.get(name) for record in flat] for name in names})


def _from_keyed_columns(file: File, columns: dict[str, dict[str, Any]]) -> Columns:
    """Each column is an object from a row's key to its cell."""
    file.check_width(len(columns))
    rows = _all_keys(file, list(columns.values()))
    return _from_lists(file, {name: list(map(cells.get, rows)) for name, cells in columns.items()})


def _all_keys(file: File, objects: list[dict[str, Any]]) -> list[str]:
    keys = list(dict.fromkeys(key for each in objects for key in each))
    require_memory(16.0 * len(keys) * len(objects), f"{file.name}: its columns")
    return keys


def _from_rows(file: File, names: list[str] | None, rows: Any) -> Columns:
    if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows):
        raise file.error(f"JSON must be {_SHAPES}")
    if len({*map(len, rows), *map(len, [names] if names else [])}) > 1:
        raise file.error("its rows are not all of one length")
    file.check_width(len(rows[0]) if rows else 0)
    return Columns(names, [as_cells(list(cells)) for cells in zip(*rows, strict=True)], len(rows))


def _from_lists(file: File, lists: dict[str, list[Any]]) -> Columns:
    file.check_width(len(lists))
    if len(lengths := set(map(len, lists.values()))) > 1:
        raise file.error("its columns are not all of one length")
    return Columns(list(lists), list(map(as_cells, lists.values())), max(lengths, default=0))


def _from_series(file: File, result: list[Any]) -> Columns:
    """A long table: the time, the metric, the value, and a categorical column for each label."""
    readings = [series["values"] if "values" in series else [series["value"]] for series in result]
    with file.naming():
        pairs = np.array([pair for pairs in readings for pair in pairs], object).reshape(-1, 2)
        times, values = (pa.chunked_array([from_numpy(x.astype(float))]) for x in pairs.T)
    labels = _from_records(file, [{"__name__": "value", **series["metric"]} for series in result])
    require_memory(4.0 * labels.width * len(pairs), f"{file.name}: its labels")
    series_of = from_numpy(np.repeat(np.arange(len(result)), list(map(len, readings))))
    columns = {"timestamp": times, "value": values}
    for position, name in enumerate(labels.names or []):
        name = f"label_{name}" if name in columns else "metric" if name == "__name__" else name
        columns[name] = labels.cells(position).dictionary_encode().take(series_of)
    return Columns(list(columns), list(columns.values()), len(pairs))
