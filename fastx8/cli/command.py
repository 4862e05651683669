"""What every command gets: groups of options, safe outputs, and errors without tracebacks."""

import inspect
import os
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import typer

from fastx8.cli.output import note

# A command's paths are inputs, except under these names.
_OUTPUTS = ("out", "plot")
_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_FAILURE, _INTERRUPTED, _CLOSED_PIPE = 1, 130, 141
# The library's messages suggest arguments; here they are options.
_OPTION_NAMES = {
    "timestamp=False": "--no-timestamp",
    "float('nan')": "nan",
    "n_factors": "factors",
    "n_iter": "iterations",
    "n_components": "components",
    "as anomaly_label": "as --anomaly-label",
}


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
        known = set(given)
        try:
            _check_outputs(given)
            for name, group in groups.items():
                fields = inspect.signature(group).parameters
                given[name] = group(**{field: given.pop(field) for field in fields})
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
                function(**given)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the last flush
            raise typer.Exit(_CLOSED_PIPE) from None
        except KeyboardInterrupt:
            raise typer.Exit(_INTERRUPTED) from None
        except (ValueError, TypeError, LookupError, OSError, MemoryError, ImportError) as error:
            note(f"error: {_in_cli_terms(error, known)}", style="red")
            raise typer.Exit(_FAILURE) from None

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__doc__ = function.__doc__
    return run


def _in_cli_terms(error: Exception, options: set[str]) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    message = str(error.args[0] if isinstance(error, KeyError) else error) or type(error).__name__
    for argument, option in _OPTION_NAMES.items():
        message = message.replace(argument, option)
    return re.sub(
        r"(?<!\S)(\w+)= ?",
        lambda found: f"--{found[1].replace('_', '-')} " if found[1] in options else found[0],
        message,
    )


def _check_outputs(given: dict[str, Any]) -> None:
    """Refuse now, not after the work, an output that cannot or must not be written."""
    paths = {name: path.expanduser() for name, path in given.items() if isinstance(path, Path)}
    for name in paths.keys() & _OUTPUTS:
        output = paths[name]
        for other in (path for other_name, path in paths.items() if other_name != name):
            if _overwrites(output, other):
                raise typer.BadParameter(f"--{name} would overwrite {other}; choose another file")
        if not output.parent.is_dir():
            raise typer.BadParameter(f"--{name}: there is no folder {output.parent}")
        if name == "plot" and output.suffix.lower() not in _PICTURES:
            raise typer.BadParameter(f"--plot must end in one of {', '.join(_PICTURES)}")


def _overwrites(output: Path, other: Path) -> bool:
    if other.is_dir() and output.suffix == ".parquet" and _overwrites(output.parent, other):
        return True  # one of the parts that are read from that folder
    if output.exists() and other.exists():
        return output.samefile(other)
    return output.resolve() == other.resolve()
