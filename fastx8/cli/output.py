"""Tables for people, files for programs, and notes on stderr. Users' text is never markup."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fastx8._base.atomic import descriptor_of, replacing
from fastx8._base.progress import steps_with_progress
from fastx8._base.text import printable

_ROWS_PER_TABLE = 1000


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    jsonl = "jsonl"
    parquet = "parquet"


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def _console(file: Any = None) -> Console:
    file = file or sys.stdout
    if hasattr(file, "reconfigure"):  # a title need not fit the terminal's encoding
        file.reconfigure(errors="backslashreplace")
    return _Console(file=file, width=None if file.isatty() else 1000)


def say(text: object = "", style: str = "") -> None:
    _console().print(Text(printable(text), style), soft_wrap=True)


def note(text: object, style: str = "", end: str = "\n") -> None:
    _console(sys.stderr).print(Text(printable(text), style), soft_wrap=True, end=end)


@contextmanager
def working(description: str) -> Iterator[None]:
    """A spinner on stderr, in a terminal, for work that cannot count its steps."""
    with _console(sys.stderr).status(Text(printable(description))):
        yield


def counting(batches: Iterable[Any], total: int, description: str) -> Iterator[Any]:
    """Pass batches on, under a progress bar if they take long."""
    steps = steps_with_progress(total, description)
    return (batch for _, batch in zip(steps, batches, strict=True))


def show_table(columns: dict[str, Any], file: Any = None) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    cells = [list(values) for values in columns.values()]
    for name, values in zip(columns, cells, strict=True):
        is_text = not values or isinstance(values[0], str)
        table.add_column(
            Text(printable(name)), justify="left" if is_text else "right", overflow="fold"
        )
    for row in zip(*cells, strict=True):
        table.add_row(*(Text(printable(_cell(value))) for value in row))
    _console(file).print(table)


def _cell(value: Any) -> str:
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return f"{value:.3f}" if 0.01 <= abs(value) < 1e6 or not value else f"{value:.3g}"
    return str(value)


def save_plot(ax: Any, path: Path) -> None:
    with replacing(path) as file:
        ax.figure.savefig(file, format=path.suffix[1:].lower(), dpi=120)


def new_axes() -> Any:
    """Axes on a figure of their own, which needs no screen."""
    from matplotlib.figure import Figure

    return Figure(figsize=(8, 5.5), layout="constrained").subplots()


@dataclass
class Destination:
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Write to this file, not to stdout.")
    ] = None
    format: Annotated[
        Format | None,
        typer.Option(help="By default from the name of --out; else table in a terminal, or csv."),
    ] = None

    def __post_init__(self) -> None:
        descriptor = None if self.out is None else descriptor_of(self.out)
        if self.out is None and sys.__stdout__ is None:
            raise ValueError("standard output is closed; pass --out FILE")
        is_stream = self.out is None or descriptor is not None
        is_terminal = sys.stdout.isatty() if descriptor is None else os.isatty(descriptor)
        if self.format is None and is_stream:
            self.format = Format.table if is_terminal else Format.csv
        elif self.format is None and self.out is not None:
            suffix = self.out.suffix[1:].lower()
            if suffix not in Format.__members__:
                raise typer.BadParameter(
                    "--out must end in .csv, .json, .jsonl or .parquet; or pass --format"
                )
            self.format = Format(suffix)
        if self.format == Format.parquet and is_stream and is_terminal:
            raise typer.BadParameter("--format parquet is not for a terminal; pass --out FILE")

    def write(self, batches: Iterable[dict[str, Any]]) -> None:
        if self.out is None:
            self._write(batches, sys.stdout)
            return
        with replacing(self.out) as file:
            self._write(batches, text := io.TextIOWrapper(file, "utf-8", write_through=True))
            text.detach()

    def _write(self, batches: Iterable[dict[str, Any]], file: Any) -> None:
        from fastx8.io import write_batches

        if self.format != Format.table:
            write_batches(
                map(_for_terminal, batches) if file.isatty() else batches,
                file.buffer,
                str(self.format),
            )
            return
        for batch in batches:
            for start in range(0, len(next(iter(batch.values()))), _ROWS_PER_TABLE):
                rows = slice(start, start + _ROWS_PER_TABLE)
                show_table({name: cells[rows] for name, cells in batch.items()}, file)


def _for_terminal(batch: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    clean = np.frompyfunc(printable, 1, 1)
    return {printable(n): clean(c) if c.dtype == object else c for n, c in batch.items()}
