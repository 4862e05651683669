"""Item titles from a file."""

from typing import Any
from unicodedata import normalize

import numpy as np

from fastx8.inputs.columns import usual_column
from fastx8.inputs.ids import as_ids
from fastx8.io.arrays import pick_variable, read_arrays
from fastx8.io.columns import Columns, open_columns
from fastx8.io.files import File, StrPath, open_file
from fastx8.io.names import TITLES, first_named


def read_items(
    path: StrPath,
    *,
    item: str | int | None = None,
    title: str | int | None = None,
    separator: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
) -> dict[Any, str]:
    """Read a title for each item id, as in movies.csv, movies.dat, u.item or movie_ids.txt.

    `item` and `title` give columns by name or by position from 0; left out, they are found by
    their usual names, or are the first two if there is no header.

    >>> titles = read_items("data/movies.csv")
    >>> len(titles), type(titles[1])
    (150, <class 'str'>)
    """
    with open_file(path) as file:
        if file.holds_arrays:
            ids, titles = _from_variables(file, item, title)
        else:
            if header is None and any(
                isinstance(c, str) and not c.isdigit() for c in (item, title)
            ):
                header = True  # with no numbers in the file, nothing else would show it
            options = {"separator": separator, "header": header, "encoding": encoding}
            with open_columns(file, None, titles=True, **options) as columns:
                ids, titles = _from_columns(columns, item, title)
    keys, titles = ids.tolist(), [normalize("NFC", text or "") for text in titles]
    found = dict(zip(keys, titles, strict=True))
    for key, text in zip(keys, titles, strict=True) if len(found) < len(keys) else ():
        if found[key] != text:
            raise file.error(f"item {key!r} has two titles, {text!r} and {found[key]!r}")
    return found


def _usual_positions(file: File, names: list[str]) -> dict[str, int | None]:
    with file.naming():
        item = usual_column(names, "item")
    return {
        "item": first_named(names, ("id", "ids", "sku")) if item is None else names.index(item),
        "title": first_named(names, (*TITLES, "titles")),
    }


def _no_column(file: File, role: str, names: list[str]) -> ValueError:
    return file.error(f"found no {role} column among {names[:50]}; pass {role}=NAME")


def _from_columns(columns: Columns, item: Any, title: Any) -> tuple[np.ndarray, list[str]]:
    from fastx8.io import fields
    from fastx8.io.arrow import as_text

    usual = (
        _usual_positions(columns.file, columns.names) if columns.names else {"item": 0, "title": 1}
    )
    at = []
    for role, given in (("item", item), ("title", title)):
        column = usual[role] if given is None else given
        if column is None:
            raise _no_column(columns.file, role, columns.names or [])
        at.append(columns.position_of(column, role))
    columns.fetch(at, integers=[] if at[0] == at[1] else at[:1])
    columns.skip_blank_rows()
    codes, ids = fields.ids(columns, at[0])
    return ids[codes], as_text(columns.cells(at[1])).to_pylist()


def _from_variables(file: File, item: Any, title: Any) -> tuple[np.ndarray, list[str]]:
    variables = read_arrays(file)
    names = list(variables)
    usual = _usual_positions(file, [name.removesuffix("s") for name in names])
    found = []
    for role, given in (("item", item), ("title", title)):
        position = usual[role]
        if given is None and position is None:
            raise _no_column(file, role, names)
        name = names[position or 0] if given is None else given
        found.append(np.ravel(pick_variable(file, variables, name, role)))
    ids, titles = found
    if len(ids) != len(titles):
        raise file.error(f"it has {len(ids)} ids and {len(titles)} titles")
    # MATLAB pads the rows of a character array, and wraps each string of a cell array.
    with file.naming():
        ids = as_ids(ids, "item")
    return ids, ["".join(map(str, np.ravel(text))).strip() for text in titles]
