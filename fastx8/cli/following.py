"""The new rows of a pipe or a growing file, for `fastx8 monitor watch`."""

import glob
import os
import select
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from fastx8.cli.output import note

if TYPE_CHECKING:
    from fastx8.inputs import Columns, Schema, Table

_BLOCK_BYTES = 2**23
_MARK_BYTES = 4096
_WAIT_SECONDS = 1.0
_BAD_ROWS_SHOWN = 20
# Files that may begin like lines of text, but are written whole.
_WHOLE = (".json", ".mat")


def is_read_whole(path: Path) -> bool:
    from fastx8.io import starts_lines

    if str(path) == "-" or not path.is_file():
        return path.is_dir()
    with open(path, "rb") as file:
        return path.suffix.lower() in _WHOLE or not starts_lines(file.read(100))


def is_live(path: Path) -> bool:
    return str(path) == "-" or not stat.S_ISREG(path.stat().st_mode)


class RowReader:
    """Turns bytes into tables. A bad row is reported and passed over."""

    def __init__(self, name: str, schema: "Schema", options: dict[str, Any]) -> None:
        from fastx8.io import LineParser

        self._parser, self._schema = LineParser(name, **options), schema
        self._has_rows = self.is_resumed = False
        self.n_bad = 0

    def skip(self, data: bytes) -> None:
        """Learn the layout from lines that were handled on an earlier run."""
        with suppress(ValueError):
            self._parser.parse(data)
        self._has_rows = self.is_resumed = True

    def tables(self, data: bytes) -> Iterator["Table"]:
        try:
            columns = self._parser.parse(data)
            table = None if columns is None else self._as_table(columns)
        except ValueError as error:
            yield from self._retry(error)
            return
        if table is not None:
            self._has_rows = True
            yield table

    def _retry(self, error: ValueError) -> Iterator["Table"]:
        """Halve the batch until the bad lines stand alone."""
        from fastx8.io import MissingColumnError

        if isinstance(error, MissingColumnError) and not self._has_rows:
            raise error  # this is no bad row, but other data
        lines = self._parser.rewind()
        if sum(line.endswith(b"\n") for line in lines) > 1:
            yield from self.tables(b"".join(lines[: len(lines) // 2]))
            yield from self.tables(b"".join(lines[len(lines) // 2 :]))
            return
        self.n_bad += 1
        if self.n_bad <= _BAD_ROWS_SHOWN or self.n_bad % 1000 == 0:
            note(f"warning: skipped bad row {self.n_bad:,}: {error}")
        # An empty line keeps the count of lines, and a half-written one is given back.
        rest = b"".join(line for line in lines[1:] if not line.endswith(b"\n"))
        with suppress(ValueError):
            self._parser.parse(b"\n" + rest)

    def _as_table(self, columns: "Columns") -> "Table":
        """A metric that JSON Lines leave out is a gap."""
        import numpy as np

        from fastx8.inputs import as_table

        schema = self._schema
        present = columns.names and [n for n in schema.metrics if columns.find(n) is not None]
        if schema.value or columns.is_text or not present or present == schema.metrics:
            return as_table(columns, schema=schema)
        table = as_table(columns, schema=replace(schema, metrics=present))
        X = np.full((len(table), len(schema.metrics)), np.nan)
        X[:, list(map(schema.metrics.index, present))] = table.X
        return replace(table, X=X, feature_names=schema.metrics, schema=schema)


def from_pipe(path: Path, reader: RowReader) -> Iterator["Table | None"]:
    """Rows as they come, and None each second while none do."""
    source = sys.stdin.fileno() if str(path) == "-" else path
    with open(source, "rb", buffering=0, closefd=source is path) as pipe:
        while True:
            if os.name == "posix" and not select.select([pipe], [], [], _WAIT_SECONDS)[0]:
                yield None
            elif data := pipe.read(_BLOCK_BYTES):
                yield from reader.tables(data)
            else:
                yield from reader.tables(b"\n")  # the last line is whole now
                return


class FileTail:
    """The whole lines of a file after a bookmark, if that still fits the file.

    A file that was rotated or rewritten is read from its start, and the monitor skips the rows
    that it has passed. The bookmark only saves reading those again.
    """

    def __init__(self, file: BinaryIO, bookmark: Any) -> None:
        self._file, self._offset, self.n_lines = file, 0, 0
        if isinstance(bookmark, list) and bookmark and type(bookmark[0]) is int:
            self._offset = min(max(bookmark[0], 0), os.fstat(file.fileno()).st_size)
            if self.bookmark() != bookmark:
                self._offset = 0

    @property
    def is_resumed(self) -> bool:
        return self._offset > 0

    def bookmark(self) -> list[int]:
        """The offset, with checksums of the file's first bytes and of those just before it."""
        size = min(self._offset, _MARK_BYTES)
        return [
            self._offset,
            *(zlib.crc32(self._read(at, size)) for at in (0, self._offset - size)),
        ]

    def tables(self, reader: RowReader) -> Iterator["Table"]:
        if self._offset:
            head = self._read(0, min(self._offset, 2**16))
            reader.skip(head[: head.rfind(b"\n") + 1])
        while data := self._read(self._offset, _BLOCK_BYTES):
            end = data.rfind(b"\n") + 1
            if not end and len(data) < _BLOCK_BYTES:
                note("The last line is not whole yet, and waits for the next run.")
                return
            yield from reader.tables(data[:end] or data)
            self._offset += end or len(data)
            self.n_lines += data.count(b"\n")

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


def rotated_rest(path: Path, bookmark: Any, reader: RowReader) -> Iterator["Table"]:
    """The unread rows of the file that `path` was until a rotation, such as `log.csv.1`."""
    for other in sorted(path.parent.glob(f"{glob.escape(path.stem)}*")):
        if other.is_file() and os.access(other, os.R_OK):
            with open(other, "rb") as file:
                if (tail := FileTail(file, bookmark)).is_resumed:
                    yield from tail.tables(reader)
                    return
