"""What every command gets: groups of options, safe outputs, and errors without tracebacks."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import typer

from fastx8._base.atomic import descriptor_of
from fastx8.cli.messages import in_cli_terms
from fastx8.cli.output import note

# A command's paths are inputs, except under these names.
_OUTPUTS = ("out", "plot")
_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_FAILURE, _INTERRUPTED, _CLOSED_PIPE = 1, 130, 141
_MISTAKES = (ValueError, TypeError, LookupError, OSError, MemoryError, ImportError)


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Adapt a function for Typer. A parameter that is a dataclass becomes one option a field."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    def run(**given: Any) -> None:
        paths = {name: path for name, path in given.items() if isinstance(path, Path)}
        options = set(given)

        def report(prefix: str, problem: Exception, style: str = "") -> None:
            note(f"{prefix}: {in_cli_terms(problem, options, paths.values())}", style)

        try:
            _check_outputs(paths)
            for name, group in groups.items():
                fields = inspect.signature(group).parameters
                given[name] = group(**{field: given.pop(field) for field in fields})
            # A model or a table that is written to stdout must be all that is written there.
            takes_stdout = "out" in paths and descriptor_of(paths["out"]) == 1
            with (
                warnings.catch_warnings(),
                redirect_stdout(sys.stderr if takes_stdout else sys.stdout),
            ):
                warnings.showwarning = lambda warning, *_, **__: report("warning", warning)
                function(**given)
            sys.stdout.flush()
        except BrokenPipeError:
            raise typer.Exit(_CLOSED_PIPE) from None
        except KeyboardInterrupt:
            raise typer.Exit(_INTERRUPTED) from None
        except _MISTAKES as error:
            report("error", error, style="red")
            raise typer.Exit(_FAILURE) from None
        finally:
            _drop_unwritable_output()

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__doc__ = function.__doc__
    return run


def _drop_unwritable_output() -> None:
    """Python would try a failed write again as it exits, and print a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _check_outputs(given: dict[str, Path]) -> None:
    """Refuse now, not after the work, an output that cannot or must not be written."""
    paths = {name: path.expanduser() for name, path in given.items() if str(path) != "-"}
    for name in paths.keys() & _OUTPUTS:
        output = paths[name]
        for other in (path for other_name, path in paths.items() if other_name != name):
            if _overwrites(output, other):
                raise typer.BadParameter(f"--{name} would overwrite {other}; choose another file")
        if not output.parent.is_dir():
            raise typer.BadParameter(f"--{name}: there is no folder {output.parent}")
    if "plot" in given and given["plot"].suffix.lower() not in _PICTURES:
        raise typer.BadParameter(f"--plot must end in one of {', '.join(_PICTURES)}")


def _overwrites(output: Path, other: Path) -> bool:
    if output.suffix == ".parquet" and other.resolve() in output.resolve().parents:
        return True  # one of the parts that are read from that folder
    if output.exists() and other.exists():
        return output.samefile(other) and not output.is_char_device()  # a terminal is both ends
    return output.resolve() == other.resolve()
