"""Lines that arrive a few at a time, from a pipe or a growing file."""

from typing import Unpack

from fastx8._base.lazy import pa
from fastx8.inputs import Columns
from fastx8.io.delimited import TextColumns
from fastx8.io.files import File, check_taken, identify, in_utf_8, starts_lines
from fastx8.io.json_files import json_lines
from fastx8.io.layout import SAMPLE_LINES, TextLayout, find_layout
from fastx8.io.lines import MAX_LINE_BYTES
from fastx8.io.options import FileOptions, check_options


class LineParser:
    """Parses each batch of a stream of text or JSON Lines by the layout of the first.

    Parameters
    ----------
    name : str
        What messages call the stream.
    **options
        As in `FileOptions`.

    Examples
    --------
    >>> from fastx8.inputs import as_table
    >>> parser = LineParser("the pipe")
    >>> parser.parse(b"cpu,mem\\n1,")
    >>> as_table(parser.parse(b"2\\ncpu,mem\\n3,4\\n")).X.tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """

    def __init__(self, name: str, **options: Unpack[FileOptions]) -> None:
        self._name, self._options = name, check_options(options)
        self._layout: TextLayout | None = None
        self._is_json = False
        # The whole lines that were last parsed, the first one's number, and what came after them.
        self._batch, self._start, self._rest = b"", 1, b""

    def parse(self, data: bytes) -> Columns | None:
        """The rows that `data` completes, or None. A bad row raises, and the parser goes on."""
        self._start += self._batch.count(b"\n")
        data = self._rest + data
        end = data.rfind(b"\n") + 1
        self._batch, self._rest = data[:end], data[end:]
        file = File(self._name, self._options)
        if len(self._rest) > MAX_LINE_BYTES:
            self._rest = b""
            raise file.error(f"a line is longer than the limit of {MAX_LINE_BYTES:,} bytes")
        with file.reading():
            if self._layout is None and not self._is_json and not self._find_format(file):
                self._batch, self._rest = b"", data
                return None
            file.content = in_utf_8(file, pa.py_buffer(self._batch))
            if self._layout is None:
                records = json_lines(file, self._start)
                return file.own(records) if records.n_rows else None
            columns = TextColumns(file, self._layout, self._start)
        return None if columns.is_empty else columns

    def rewind(self) -> list[bytes]:
        """Take back the last batch, as lines. Parsing them one by one finds the bad ones."""
        lines = (self._batch + self._rest).splitlines(keepends=True)
        self._batch = self._rest = b""
        return lines

    def _find_format(self, file: File) -> bool:
        """Whether the lines so far reach past any title and header, to a row of numbers."""
        # An error from here on is about no one row, so it leaves nothing to rewind.
        batch, self._batch = self._batch, b""
        if not batch.strip():
            return False
        if not starts_lines(batch[:100]):
            raise file.error(
                "a stream must be lines of text or JSON Lines, not packed and not in UTF-16"
            )
        identify(file, pa.py_buffer(batch))
        check_taken(file)
        self._is_json = file.format == "json"
        may_wait = batch.count(b"\n") < SAMPLE_LINES + (self._options.get("skip_rows") or 0)
        try:
            layout = None if self._is_json else find_layout(file)
        except ValueError as error:
            if may_wait and "no rows" in str(error):
                return False
            raise
        if layout is not None and (layout.has_numbers or not may_wait):
            self._layout = layout
        self._batch = batch
        return self._is_json or self._layout is not None
