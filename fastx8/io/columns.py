"""What the columns of text and Parquet files have in common: names, cells, and errors."""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from fastx8._kernels.runtime.threads import thread_count
from fastx8.io.files import File
from fastx8.io.names import plain

_TOTALS = ("total", "totals", "sum", "grandtotal")
# Starting threads takes longer than converting fewer cells.
_THREADED_CELLS = 2**17
# Arrow keeps the memory that it has used, which only speeds up the next small file.
_KEPT_CELLS = 2**23
PIECE_CELLS = 2**16

# Gives which of the columns asked for, from which row, and their cells end to end in one array.
Piece = Callable[[], Iterator[tuple[slice, int, Any]]]


class Columns(ABC):
    """Call `fetch` and `skip_blank_rows`, and then the functions in `fields`."""

    n_rows = 0

    def __init__(
        self, file: File, names: list[str] | None, width: int, decimal: str | None
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {decimal!r}")
        file.check_width(width)
        self.file, self.names, self.width, self.decimal = file, names, width, decimal
        self.is_text = file.format == "text"

    @abstractmethod
    def sample_of(self, position: int) -> list[str]:
        """The first cells of a column that are filled, as text."""

    @abstractmethod
    def type_of(self, position: int) -> Any:
        """The Arrow type of a column's cells."""

    @abstractmethod
    def cells(self, position: int) -> Any:
        """A whole column, as a chunked Arrow array."""

    @abstractmethod
    def pieces(self, positions: Sequence[int]) -> list[Piece]:
        """Some columns in parts, which threads can load at the same time."""

    @abstractmethod
    def locate(self, position: int, row: int) -> tuple[str, str]:
        """How messages name a row, and the text of its cell."""

    @abstractmethod
    def fetch(
        self, positions: Sequence[int], floats: Sequence[int] = (), integers: Sequence[int] = ()
    ) -> None:
        """Say which columns will be read, and which of them may hold floats or integers."""

    @abstractmethod
    def skip_blank_rows(self, keep_inner: bool = False) -> None:
        """A row with no cell filled is no row, except with `keep_inner` before the last."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the file and its cells."""

    def gather(self, positions: Sequence[int], convert: Callable, dtype: Any) -> np.ndarray:
        """One row for each column, of what `convert` makes of its Arrow arrays."""
        gathered = np.empty((len(positions), self.n_rows), dtype)

        def fill(piece: Piece) -> None:
            for places, row, cells in piece():
                target = gathered[places, row:]
                values = convert(cells).reshape(len(target), -1)
                target[:, : values.shape[1]] = values

        in_threads(fill, self.pieces(positions), gathered.size)
        return gathered

    def title_of(self, position: int) -> str:
        """How messages name a column."""
        name = self.names[position] if self.names else ""
        return f"column {position + 1}" + (f" ({name!r})" if name else "")

    def position_of(self, column: str | int, argument: str) -> int:
        """A column that the caller gave by name, in any case, or by position from 0."""
        names = self.names or []
        if isinstance(column, str):
            matches = [c for c, name in enumerate(names) if name == column]
            matches = matches or [c for c, name in enumerate(names) if plain(name) == plain(column)]
            if len(matches) == 1:
                return matches[0]
            if matches:
                raise self.file.error(f"{len(matches)} columns are named {column!r}; rename one")
        if re.fullmatch("[0-9]{1,9}", str(column)) and int(column) < self.width:
            return int(column)
        known = f"the columns are {names[:50]}" if names else "there is no header"
        raise self.file.lacks(
            f"found no column {column!r} for {argument}; {known}, "
            f"at positions 0 to {self.width - 1}"
        )

    def is_void(self, position: int) -> bool:
        """No name and no values: what a separator at the end of each line leaves."""
        unnamed = not self.names[position] if self.names else position == self.width - 1
        if not unnamed or self.sample_of(position):
            return False
        from fastx8.io.arrow import distinct

        return not any(distinct(self.cells(position))[1])

    def refuse(self, position: int, faulty: np.ndarray, need: str | Callable[[str], str]) -> None:
        """Raise for the first `faulty` row, if any. `need` may depend on the cell's text."""
        if faulty.any():
            place, cell = self.locate(position, int(faulty.argmax()))
            found = repr(cell[:80]) if cell.strip() else "an empty cell"
            problem = f"found {found}; {need(cell) if callable(need) else need}"
            raise self.file.error(problem, f"{place}, {self.title_of(position)}")

    def refuse_totals(self, keys: np.ndarray) -> None:
        """A spreadsheet's last row of sums, which `keys` show, would pass for data."""
        last = keys[-1]
        if self.is_text and plain(str(last)) in _TOTALS and last not in keys[:-1]:
            raise self.file.error(f"the last row, {last!r}, holds totals; remove it")


def in_threads(work: Callable[[Any], Any], tasks: Sequence[Any], n_cells: int) -> list[Any]:
    """Each task's result. The threads end with the call, so a forked child misses none."""
    n_threads = min(thread_count(), len(tasks))
    if n_cells < _THREADED_CELLS or n_threads < 2:
        return list(map(work, tasks))
    results, queue = [None] * len(tasks), enumerate(tasks)

    def drain() -> None:  # a future for each task would cost more than a small task does
        try:
            for number, task in queue:
                results[number] = work(task)
        finally:
            deque(queue, 0)  # after an error, the other threads stop too

    with ThreadPoolExecutor(n_threads - 1) as pool:
        helpers = [pool.submit(drain) for _ in range(n_threads - 1)]
        drain()
        for helper in helpers:
            helper.result()
    return results


@contextmanager
def open_columns(file: File, decimal: str | None = None, **text_options: Any) -> Iterator[Columns]:
    import pyarrow as pa

    columns: Columns
    try:
        if file.format == "text":
            from fastx8.io.delimited import TextColumns

            columns = TextColumns(file, decimal, **text_options)
        else:
            from fastx8.io.parquet import ParquetColumns

            columns = ParquetColumns(file, decimal)
        with closing(columns):
            yield columns
        if columns.n_rows * columns.width > _KEPT_CELLS:
            pa.default_memory_pool().release_unused()
    except (pa.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        reason = str(error).partition("\n")[0]
        raise file.error(f"it cannot be read as {file.format} ({reason})") from None
