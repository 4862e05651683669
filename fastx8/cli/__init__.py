"""The command line. Its modules import nothing heavy until a command runs."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from fastx8 import __version__
from fastx8.cli import anomaly, ask, demo, evaluate, monitor, ratings, recommend, warm
from fastx8.cli.command import as_command

__all__ = ["main"]

_OBJECTS_PER_COLLECTION = 500_000


def _group(description: str, **commands: Any) -> typer.Typer:
    group = typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, function in commands.items():
        group.command(name)(as_command(function))
    return group


app = _group("Fast anomaly detection and recommending.", demo=demo.demo, warm=warm.warm)
app.add_typer(
    _group("Watch hosts over time, and report incidents.", fit=monitor.fit, watch=monitor.watch),
    name="monitor",
)
app.add_typer(
    _group("Find unusual rows in a table of metrics.", fit=anomaly.fit, score=anomaly.score),
    name="anomaly",
)
app.add_typer(
    _group(
        "Learn from ratings or events, and recommend items.",
        fit=ratings.fit,
        evaluate=evaluate.evaluate,
        recommend=recommend.recommend,
        similar=recommend.similar,
        predict=recommend.predict,
        update=ratings.update,
        forget=ratings.forget,
        ask=ask.ask,
    ),
    name="ratings",
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fastx8 {__version__}")
        raise typer.Exit


@app.callback()
def _top_level(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _fill_closed_streams() -> None:
    """Put the null device in place of a closed stream, whose number the next file would take."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code. Without `arguments`, the process is ours."""
    if arguments is None:
        # Searching Numba's many objects for garbage would take a fifth of a short run.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
        _fill_closed_streams()
    try:
        app(arguments, prog_name="fastx8")
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0
