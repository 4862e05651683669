"""Ratings from a file: one a row, or as a matrix."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from fastx8._base.checks import check_choice, check_flag
from fastx8.inputs import (
    GAPS,
    Column,
    Columns,
    Interactions,
    Ratings,
    as_list,
    as_written,
    check_missing,
    encode,
    find_roles,
    is_known,
    is_time,
    matrix_entries,
    named,
    read_ids,
    read_interactions,
    read_numbers,
    refuse_totals,
    usual_column,
)
from fastx8.io.arrays import holds_columns, main_variable, read_arrays
from fastx8.io.files import File, StrPath, open_file
from fastx8.io.formats import open_columns
from fastx8.io.layout import NUMBER
from fastx8.io.options import FileOptions

_EVENTS = "read_events reads clicks, plays or purchases, which have no ratings"
_YEAR_1990 = 631_152_000


def read_ratings(
    path: StrPath,
    *,
    user: Column | None = None,
    item: Column | None = None,
    rating: Column | None = None,
    timestamp: Column | None = None,
    missing: float | None = None,
    skip_blank: bool = False,
    rows: str | None = None,
    ignore: Sequence[Column] = (),
    **options: Unpack[FileOptions],
) -> Ratings:
    """Read ratings, one a row or as a matrix.

    Parameters
    ----------
    path : str or path
        Text, JSON, Excel, Parquet, Arrow, .mat, .npy or .npz, plain or packed; a folder of
        Parquet files; or "-" for standard input.
    user, item, rating, timestamp : str or int, optional
        Columns by name or by position from 0. Left out, they are found by their usual names, or
        are in this order if there is no header. `timestamp=False` reads no times.
    missing : float, optional
        The value that means "not rated" besides an empty cell, or NaN for none. Unless the header
        or the arguments name a rating column, it also says that the file is a matrix.
    skip_blank : bool
        Skip the rows with a blank user, item or rating, instead of refusing them.
    rows : {"users", "items"}, optional
        What a matrix's rows are: users, or in a .mat file items.
    ignore : list of columns
        The columns of a matrix to leave out.
    **options
        How the file is written; see `FileOptions`.

    Returns
    -------
    Ratings
        Its `n_skipped` counts the rows that `missing` and `skip_blank` left out.

    Examples
    --------
    >>> ratings = read_ratings("data/ratings.csv")
    >>> len(ratings), ratings.n_users
    (8000, 200)
    """
    rows = None if rows is None else check_choice("rows", rows, ("users", "items"))
    missing = None if missing is None else check_missing(missing)
    check_flag("skip_blank", skip_blank)
    ignore = as_list(ignore, "ignore")
    given = {"user": user, "item": item, "rating": rating, "timestamp": timestamp}
    is_named = item is not None or rating is not None
    with open_file(path, **options) as file:
        if file.holds_arrays:
            variables = read_arrays(file)
            may_be_list = rows is None and (missing is None or is_named)
            if not holds_columns(file, variables) and not (
                may_be_list and _lists_ratings(file, variables, is_named)
            ):
                file.refuse_unused(
                    "a matrix in an array", **given, skip_blank=skip_blank, ignore=ignore
                )
                return _from_array(file, variables, missing, rows)
        columns = open_columns(file)
        with file.naming():
            is_named |= all(
                usual_column(columns.names or [], r) is not None for r in ("user", "rating")
            )
        if rows is not None or (missing is not None and not is_named):
            keys = given.pop((rows or "users")[:-1])
            file.refuse_unused("a matrix", **given, skip_blank=skip_blank)
            return _from_wide(file, columns, keys, missing, rows or "users", ignore)
        file.refuse_unused("a file with one rating a row", ignore=ignore)
        read = _from_rows(columns, given, skip_blank, missing)
        del columns  # sorting needs their memory
    with file.naming():
        return Ratings.from_interactions(read)


def _from_rows(
    columns: Columns, given: dict[str, Any], skip_blank: bool, missing: float | None
) -> Interactions:
    hint = f". For a matrix of users × items, pass missing=VALUE and rows='users'; {_EVENTS}"
    at = find_roles(columns, given, hint=hint)
    if columns.names is None and given["rating"] is None:
        head = columns.head(at["rating"])
        if head and all(
            is_time(x) or (NUMBER.fullmatch(x) and "," not in x and _is_unix(x)) for x in head
        ):
            raise columns.error(
                f"column {at['rating'] + 1} holds times, such as {head[0]!r}; {_EVENTS}. "
                f"If they are ratings, pass rating={at['rating']}"
            )
    return read_interactions(columns, at, skip_blank, missing)


def _is_unix(number: str) -> bool:
    return number.count(".") < 2 and float(number) > _YEAR_1990


def _from_wide(
    file: File,
    columns: Columns,
    ids: Column | None,
    missing: float | None,
    rows: str,
    ignore: Sequence[Column],
) -> Ratings:
    ignored = set(columns.positions_of(ignore, "ignore"))
    kept = [p for p in range(columns.width) if p not in ignored and not columns.is_void(p)]
    role = rows[:-1]
    keys = _row_ids_among(columns, kept, role) if ids is None else columns.positions_of([ids], role)
    kept = [position for position in kept if position not in keys]
    if not kept:
        raise file.error("no column is left to hold ratings")
    columns.load([*keys, *kept], kept)
    columns.skip_blank_rows(keep_inner=not keys)
    row_codes = row_ids = np.arange(columns.n_rows)
    for position in keys:
        refuse_totals(columns, columns.cells(position))
        row_codes, row_ids = read_ids(columns, position)
        columns.refuse(position, row_codes < 0, "id")
    cells = read_numbers(columns, kept)
    column_ids = np.arange(len(kept))
    if columns.names:
        column_ids = as_written([columns.names[position] for position in kept])

    with file.naming():
        at_row, at_column, values, _ = matrix_entries(cells, None, missing)
        column_codes, column_ids = encode(column_ids, "the header")
        sides = [(row_codes[at_row], row_ids), (column_codes[at_column], column_ids)]
        (users, user_ids), (items, item_ids) = sides if rows == "users" else sides[::-1]
        return Ratings.from_codes(users, items, values, user_ids=user_ids, item_ids=item_ids)


def _row_ids_among(columns: Columns, positions: list[int], role: str) -> list[int]:
    """The column of a wide matrix that has the ids of its rows, if there is one."""
    if columns.names and positions:
        names = [columns.names[position] for position in positions]
        found = named(names, f"{role}id {role} id")
        if found or not names[0] or is_known(names[0]):
            return [positions[found[0] if found else 0]]
    cells = [cell for position in positions[:1] for cell in columns.head(position)]
    words = [cell for cell in cells if cell.lower() not in GAPS and cell not in columns.gaps]
    return positions[:1] if words and not any(map(NUMBER.fullmatch, cells)) else []


def _lists_ratings(file: File, variables: dict[str, Any], is_named: bool) -> bool:
    """Whether an array is rows of user, item and so on, and not a matrix of a few items."""
    name = main_variable(file, variables, "Y")
    matrix = variables[name]
    if not isinstance(matrix, np.ndarray) or matrix.ndim != 2 or (name == "Y" and "R" in variables):
        return False
    if matrix.shape[1] == 2:  # ids have no gaps or fractions
        return matrix.dtype.kind != "f" or bool((matrix == np.floor(matrix)).all() and matrix.all())
    return is_named or matrix.shape[1] in (3, 4)


def _from_array(
    file: File, variables: dict[str, Any], missing: float | None, rows: str | None
) -> Ratings:
    name = main_variable(file, variables, "Y")
    mask, is_mat = variables.get("R") if name == "Y" else None, file.format == "mat"
    rows = rows or ("items" if is_mat or mask is not None else "users")
    with file.naming():
        return Ratings.from_matrix(variables[name], rows, mask, missing, first_id=int(is_mat))
