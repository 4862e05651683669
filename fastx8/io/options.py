"""The options that all readers share, and which formats take which."""

import codecs
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from fastx8._base.checks import check_choice, check_flag, check_integer, check_number


class FileOptions(TypedDict, total=False):
    """How to read a file. Each is found from the file unless it is given, and None is not given.

    Attributes
    ----------
    separator : str
        Between cells. A space stands for any run of spaces and tabs.
    decimal : {".", ","}
    encoding : str
    header : bool
        Whether a row names the columns.
    skip_rows : int
        How many lines to skip at the top.
    skip_lines : str
        A regular expression. Lines that hold a match are skipped.
    names : list of str
        A name for each column, in place of any header.
    gaps : list of str
        More spellings of a missing value.
    units : dict of str to float
        What each ending of a number multiplies it by, such as `{"k": 1024, "%": 1}`.
    escape : str
        The character that stands before a quote inside a cell.
    day_first : bool
        Whether 01/02/2024 is in February.
    sheet : str or int
        The sheet of a workbook, by name or by position from 0.
    variable : str
        The array in a .mat or .npz file.
    """

    separator: str | None
    decimal: str | None
    encoding: str | None
    header: bool | None
    skip_rows: int | None
    skip_lines: str | None
    names: Sequence[str] | None
    gaps: Sequence[str] | None
    units: Mapping[str, float] | None
    escape: str | None
    day_first: bool | None
    sheet: str | int | None
    variable: str | None


_CELLS = {"decimal", "gaps", "units", "day_first"}
_ROWS = {"header", "skip_rows", "skip_lines", "names"}
TAKEN_BY = {
    "text": {*_CELLS, *_ROWS, "separator", "encoding", "escape"},
    "excel": {*_CELLS, *_ROWS, "sheet"},
    "json": {*_CELLS, "encoding"},
    "parquet": {"day_first"},
    "arrow": {"day_first"},
    "numpy": {"variable"},
    "mat": {"variable"},
}
_FORMS = {
    "separator": (r"[\t !#-~]{1,4}", "1 to 4 ASCII characters"),
    "escape": (r"[!#-~]", "one character, such as a backslash"),
}


def check_options(options: Mapping[str, Any]) -> FileOptions:
    """The options that are given."""
    if unknown := options.keys() - FileOptions.__annotations__:
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        _check_option(name, value)
    return given  # type: ignore[return-value]


def _check_option(name: str, value: Any) -> None:
    if name in ("header", "day_first"):
        check_flag(name, value)
    elif name == "decimal":
        check_choice(name, value, (".", ","))
    elif name == "skip_rows" or (name == "sheet" and not isinstance(value, str)):
        check_integer(name, value, low=0)
    elif name in ("names", "gaps"):
        if not isinstance(value, list | tuple) or not all(isinstance(v, str) for v in value):
            raise TypeError(f"{name} must be a list of strings; got {value!r}")
    elif name == "units":
        if not isinstance(value, Mapping) or not all(isinstance(unit, str) for unit in value):
            raise TypeError(f"units must map endings to factors, as {{'k': 1000}}; got {value!r}")
        for unit, factor in value.items():
            check_number(f"the factor of {unit!r}", factor)
    elif not isinstance(value, str):
        raise TypeError(f"{name} must be a string; got {value!r}")
    elif name in _FORMS and not re.fullmatch(_FORMS[name][0], value):
        raise ValueError(f"{name} must be {_FORMS[name][1]}; got {value!r}")
    elif name in ("encoding", "skip_lines"):
        try:
            (codecs.lookup if name == "encoding" else re.compile)(value)
        except (LookupError, re.error) as error:
            raise ValueError(f"{name}={value!r} cannot be used: {error}") from None
