"""Events from a file with one a row."""

from typing import Unpack

from fastx8.inputs import Column, Events, find_event_roles, read_interactions
from fastx8.io.files import StrPath, open_file
from fastx8.io.formats import open_columns
from fastx8.io.options import FileOptions


def read_events(
    path: StrPath,
    *,
    user: Column | None = None,
    item: Column | None = None,
    timestamp: Column | None = None,
    count: Column | None = None,
    **options: Unpack[FileOptions],
) -> Events:
    """Read clicks, purchases or plays: a user and an item a row, with any times and counts.

    Parameters
    ----------
    path : str or path
        Any format that `read_ratings` takes, or "-" for standard input.
    user, item, timestamp, count : str or int, optional
        Columns by name or by position from 0. Left out, they are found by their usual names, or
        by their order and values if there is no header. `timestamp=False` and `count=False` ignore
        those columns.
    **options
        How the file is written; see `FileOptions`.

    Returns
    -------
    Events
        Its `n_skipped` counts the rows with a blank id or count, or a count of zero or less.

    Examples
    --------
    >>> read_events("data/ratings.csv").n_users
    200
    """
    with open_file(path, **options) as file:
        columns = open_columns(file, wanted=[user, item, timestamp, count])
        at = find_event_roles(columns, user, item, timestamp, count)
        read = read_interactions(columns, at, skip_blank=True)
        del columns  # sorting needs their memory
    with file.naming():
        return Events.from_interactions(read)
