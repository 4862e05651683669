"""Items' titles and features from a file."""

from typing import Any, Unpack
from unicodedata import normalize

from fastx8.inputs import (
    Column,
    ItemFeatures,
    as_item_features,
    as_text,
    item_column,
    read_item_ids,
    title_column,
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
        columns = open_columns(file, titles=True, wanted=[item, title])
        ids_at = item_column(columns, item)
        titles_at = title_column(columns, ids_at, title)
        if titles_at is None and columns.names is None and columns.width == 2:
            titles_at = 1 - ids_at
        if titles_at is None:
            among = (
                columns.names[:50] if columns.names else f"{columns.width} columns with no header"
            )
            raise file.error(f"found no title column among {among}; pass title=NAME")
        columns.load([ids_at, titles_at], integers=[] if ids_at == titles_at else [ids_at])
        codes, ids = read_item_ids(columns, ids_at)
        texts = as_text(columns.cells(titles_at)).to_pylist()
    keys, titles = ids[codes].tolist(), [normalize("NFC", text or "") for text in texts]
    found = dict(zip(keys, titles, strict=True))
    if len(found) < len(keys):
        for key, text in zip(keys, titles, strict=True):
            if found[key] != text:
                raise file.error(f"item {key!r} has two titles, {text!r} and {found[key]!r}")
    return found


def read_item_features(
    path: StrPath, *, item: Column | None = None, **options: Unpack[FileOptions]
) -> ItemFeatures:
    """Read the tags and numbers of items, with a row for each item or for each of its tags.

    Text is tags, with `A|B` as two. A title gives only its year, as in `Up (2009)`.

    Parameters
    ----------
    path : str or path
        A file in any format that `read_ratings` takes.
    item : str or int, optional
        The column of item ids, if it has no usual name.
    **options
        How the file is written; see `FileOptions`.

    Returns
    -------
    ItemFeatures

    Examples
    --------
    >>> len(read_item_features("data/movies.csv"))
    150
    """
    with open_file(path, **options) as file:
        return as_item_features(open_columns(file, titles=True, wanted=[item]), item)
