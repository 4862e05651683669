"""Batches of results out as CSV, JSON or Parquet, with only one batch in memory."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fastx8.io.sql import connect, file_list, identifier, literal

Batch = dict[str, np.ndarray]

# A spreadsheet runs a cell that starts like this, unless it is only a number.
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_SIGNED_NUMBER = r"[-+][0-9]+(\.[0-9]+)?"


def write_batches(batches: Iterable[Batch], sink: BinaryIO, format: str) -> None:
    """Write at least one batch, all with the same columns, as csv, json, jsonl or parquet."""
    import duckdb

    with (
        tempfile.TemporaryDirectory(prefix="fastx8-") as folder,
        closing(connect(Path(folder), np.inf)) as connection,
    ):

        def copy(query: str, name: str, options: str) -> Path:
            part = Path(folder, name)
            try:
                connection.execute(f"COPY ({query}) TO {literal(part)} ({options})")
            except duckdb.IOException as error:
                raise OSError(str(error)) from None
            return part

        def send(part: Path) -> None:
            with open(part, "rb") as file:
                shutil.copyfileobj(file, sink)

        parts, separator = [], b"["
        for number, batch in enumerate(batches):
            connection.register("batch", {f"c{n}": cells for n, cells in enumerate(batch.values())})
            query = _selection(batch, format)
            if format == "parquet":
                parts.append(copy(query, f"{number}.parquet", "FORMAT parquet"))
            elif format == "csv":
                send(copy(query, "part", f"FORMAT csv, HEADER {number == 0}"))
            elif lines := copy(query, "part", "FORMAT json").read_bytes():
                if format == "json":
                    lines, separator = separator + lines[:-1].replace(b"\n", b",\n"), b",\n"
                sink.write(lines)
            sink.flush()
        if format == "json":
            sink.write(b"[]\n" if separator == b"[" else b"]\n")
        if format == "parquet":
            query = f"FROM read_parquet({file_list(parts)}, hive_partitioning=false)"
            send(copy(query, "whole", "FORMAT parquet"))
        sink.flush()


def _selection(batch: Batch, format: str) -> str:
    columns = []
    for number, (name, cells) in enumerate(batch.items()):
        cell = f"c{number}::VARCHAR" if cells.dtype == object else f"c{number}"
        if format == "csv":
            name = f"'{name}" if re.match(_FORMULA, name) else name
        if format == "csv" and cells.dtype == object:
            risky = f"regexp_matches({cell}, {literal(_FORMULA)})"
            harmless = f"regexp_full_match({cell}, {literal(_SIGNED_NUMBER)})"
            cell = f"if({risky} AND NOT {harmless}, '''' || {cell}, nullif({cell}, ''))"
        if format.startswith("json") and cells.dtype.kind == "f":  # JSON has no infinity
            cell = f"if(isfinite({cell}), {cell}::VARCHAR::DOUBLE, NULL)"
        columns.append(f"{cell} AS {identifier(name)}")
    return f"SELECT {', '.join(columns)} FROM batch"
