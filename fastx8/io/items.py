"""Item titles from a file."""

import re
from typing import Any, Unpack
from unicodedata import normalize

from fastx8.inputs import (
    FLOAT,
    GAPS,
    Column,
    Columns,
    as_text,
    find_roles,
    is_time,
    named,
    read_ids,
)
from fastx8.io.files import StrPath, open_file
from fastx8.io.formats import open_columns
from fastx8.io.options import FileOptions


def read_items(
    path: StrPath,
    *,
    item: Column | None = None,
    title: Column | None = None,
    **options: Unpack[FileOptions],
) -> dict[Any, str]:
    """Read a title for each item id, as in movies.csv, movies.dat, u.item or movie_ids.txt.

    Parameters
    ----------
    path : str or path
        A file in any format that `read_ratings` takes.
    item, title : str or int, optional
        Columns by name or by position from 0. Left out, they are found by their usual names.
        With no header they are the first column, and the first other one that holds words.
    **options
        How the file is written; see `FileOptions`.

    Returns
    -------
    dict
        From item id to title.

    Examples
    --------
    >>> titles = read_items("data/movies.csv")
    >>> len(titles), type(titles[1])
    (150, <class 'str'>)
    """
    with open_file(path, **options) as file:
        is_named = any(isinstance(c, str) and not c.isdigit() for c in (item, title))
        if is_named and "names" not in file.options:
            file.options.setdefault("header", True)  # with no numbers, nothing else would show it
        columns = open_columns(file, titles=True)
        ids_at = item_column(columns, item)
        if title is None and columns.names is None:
            others = [position for position in range(columns.width) if position != ids_at]
            title = next((p for p in others if _holds_words(columns, p)), 1 - min(ids_at, 1))
        titles_at = find_roles(columns, {"title": title})["title"]
        columns.load([ids_at, titles_at], integers=[] if ids_at == titles_at else [ids_at])
        columns.skip_blank_rows()
        codes, ids = read_ids(columns, ids_at)
        columns.refuse(ids_at, codes < 0, "id")
        texts = as_text(columns.cells(titles_at)).to_pylist()
    keys, titles = ids[codes].tolist(), [normalize("NFC", text or "") for text in texts]
    found = dict(zip(keys, titles, strict=True))
    if len(found) < len(keys):
        for key, text in zip(keys, titles, strict=True):
            if found[key] != text:
                raise file.error(f"item {key!r} has two titles, {text!r} and {found[key]!r}")
    return found


def item_column(columns: Columns, item: Column | None) -> int:
    """The position of a catalogue's ids, which may be named just `id`."""
    try:
        return find_roles(columns, {"item": 0 if item is columns.names is None else item})["item"]
    except ValueError:
        if item is None and (found := named(columns.names or [], "id ids")):
            return found[0]
        raise


def _holds_words(columns: Columns, position: int) -> bool:
    """Years, dates and numbers are no titles, though one title may be "1984"."""
    head = columns.head(position)
    words = [
        x for x in head if not re.fullmatch(FLOAT, x) and not is_time(x) and x.lower() not in GAPS
    ]
    return 2 * len(words) >= len(head) > 0
