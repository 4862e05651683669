"""The columns of Parquet files, read a row group at a time so that little is held twice."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from os.path import relpath
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastx8._base.checks import require_memory
from fastx8._base.lazy import pa
from fastx8._base.pool import in_threads
from fastx8.inputs import Columns, as_written, from_numpy, is_string, to_numpy
from fastx8.io.files import File

_OPEN_FILES = 16
# A thread's task is about this many cells: enough to outweigh its cost in Python.
_TASK_CELLS = 2**16


class _RowGroup(NamedTuple):
    part: int
    number: int
    rows: slice


def _open(file: File, part: int) -> tuple[Any, pa.Schema, set[str]]:
    """A reader that gives strings as dictionaries, and the part's own schema and names."""
    from pyarrow.parquet import ParquetFile

    # Given a name, Arrow would take it for a URL. Without pre_buffer, threads can share a reader.
    source = pa.OSFile(str(file.parts[part])) if file.parts else pa.BufferReader(file.content)
    reader = ParquetFile(source, pre_buffer=False)
    schema = reader.schema_arrow
    if texts := [n for n, kind in zip(schema.names, schema.types, strict=True) if is_string(kind)]:
        reader = ParquetFile(
            source, metadata=reader.metadata, read_dictionary=texts, pre_buffer=False
        )
    return reader, schema, set(schema.names)


def _partition_keys(file: File) -> dict[str, pa.Array]:
    """What folders such as `host=web-1` say about each part."""
    paths = [Path(relpath(part, Path(file.name).expanduser())) for part in file.parts]
    folders = [f"/{path.parent.as_posix()}/" for path in paths]
    names = dict.fromkeys(x.partition("=")[0] for f in folders for x in f.split("/") if "=" in x)
    if not names:
        return {}
    from pyarrow import dataset

    hive = dataset.HivePartitioning(pa.schema([(name, pa.string()) for name in names]))
    found = [dataset.get_partition_keys(hive.parse(folder)) for folder in folders]
    keys = {}
    for name in names:
        texts = [values.get(name) for values in found]
        ids = as_written([text or "0" for text in texts])
        keys[name] = from_numpy(ids, np.array([text is not None for text in texts]))
    return keys


class ParquetColumns(Columns):
    """Among several files, columns go by name, and one that a file lacks is null there."""

    def __init__(self, file: File) -> None:
        self._open = lru_cache(_OPEN_FILES)(partial(_open, file))
        self._groups: list[_RowGroup] = []
        schemas, n_rows = [], 0
        for part in range(len(file.parts) or 1):
            reader, schema, _ = self._open(part)
            schemas += [schema] if reader.metadata.num_rows else []
            for number in range(reader.num_row_groups):
                if (size := reader.metadata.row_group(number).num_rows) > 0:
                    self._groups.append(_RowGroup(part, number, slice(n_rows, n_rows + size)))
                    n_rows += size
        if not self._groups or not schemas:
            raise file.error("the file holds no rows")
        require_memory(4.0 * n_rows, f"{file.name}: one column of it")
        if any(other != schemas[0] for other in schemas[1:]):
            schemas = [pa.unify_schemas(schemas, promote_options="permissive")]
        stored = schemas[0].names
        self._keys = {n: keys for n, keys in _partition_keys(file).items() if n not in stored}
        self._names = [*stored, *self._keys]
        self._types = [*schemas[0].types, *(keys.type for keys in self._keys.values())]
        super().__init__(self._names, [None] * len(self._names), n_rows)
        index = list(self._keys)
        with suppress(ValueError, KeyError, TypeError):
            index += schemas[0].pandas_metadata["index_columns"]
        self.index = [position for position, name in enumerate(self._names) if name in index]

    def _read(self, group: _RowGroup, positions: Sequence[int]) -> list[Any]:
        reader, _, stored = self._open(group.part)
        names, size = [self._names[p] for p in positions], group.rows.stop - group.rows.start
        present = [name for name in names if name in stored]
        table = reader.read_row_group(group.number, present, use_threads=False)
        if table.column_names != present:
            raise self.error(f"more than one column has a name among {present[:10]}; rename one")
        if present and table.num_rows != size:
            raise pa.ArrowInvalid("its rows are not as many as it says")
        read = dict(zip(present, table.columns, strict=True))
        for name, position in zip(names, positions, strict=True):
            if name in self._keys:
                read[name] = pa.chunked_array([pa.repeat(self._keys[name][group.part], size)])
            elif name not in read:
                read[name] = pa.chunked_array([pa.nulls(size, self._types[position])])
        return [read[name] for name in names]

    def type_of(self, position: int) -> pa.DataType:
        return self._types[position]

    def cells(self, position: int) -> pa.ChunkedArray:
        def read(group: _RowGroup) -> pa.ChunkedArray:
            (cells,) = self._read(group, [position])
            cells.validate(full=True)  # a damaged file may index past its dictionary
            return cells

        if self._arrays[position] is None:
            parts = in_threads(read, self._groups, self.n_rows)
            if any(part.type != parts[0].type for part in parts):
                parts = [part.cast(self._types[position]) for part in parts]
            chunks = [chunk for part in parts for chunk in part.chunks]
            self._arrays[position] = pa.chunked_array(chunks, parts[0].type)
        return self._arrays[position]

    def gather(self, positions: Sequence[int], dtype: Any, fill: Any = None) -> np.ndarray:
        gathered = np.empty((len(positions), self.n_rows), dtype)

        def copy(task: tuple[_RowGroup, slice]) -> None:
            group, places = task
            targets = gathered[places, group.rows]
            for cells, target in zip(self._read(group, positions[places]), targets, strict=True):
                to_numpy(cells, dtype, fill, target)

        tasks = []
        for group in self._groups:
            step = max(_TASK_CELLS // (group.rows.stop - group.rows.start), 1)
            tasks += [(group, slice(n, n + step)) for n in range(0, len(positions), step)]
        in_threads(copy, tasks, gathered.size)
        return gathered.T
