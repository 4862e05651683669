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
    holds_times,
    is_known,
    leading_numbers,
    matrix_entries,
    named,
    read_interactions,
    read_numbers,
    read_strict_ids,
    refuse_totals,
    usual_column,
)
from fastx8.io.arrays import holds_columns, main_variable, read_arrays
from fastx8.io.files import File, StrPath, open_file
from fastx8.io.formats import open_columns
from fastx8.io.layout import NUMBER
from fastx8.io.options import FileOptions

_LIST_ROLES = "user", "item", "rating"
_EVENTS = "read_events reads clicks, plays or purchases, which have no ratings"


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
        or the arguments name the columns of a list, it also says that the file is a matrix.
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
    with open_file(path, **options) as file:
        if file.holds_arrays and _holds_matrix(file, given, missing, rows):
            file.refuse_unused(
                "a matrix in an array", **given, skip_blank=skip_blank, ignore=ignore
            )
            return _from_array(file, missing, rows)
        columns = open_columns(file)
        if rows is not None or (missing is not None and not _names_a_list(file, columns, given)):
            ids = given.pop("item" if rows == "items" else "user")
            file.refuse_unused("a matrix", **given, skip_blank=skip_blank)
            if rows is None and not ignore:
                _refuse_likely_list(columns, missing)
            return _from_wide(file, columns, ids, missing, rows or "users", ignore)
        file.refuse_unused("a file with one rating a row", ignore=ignore)
        read = _from_rows(columns, given, skip_blank, missing)
        del columns  # sorting needs their memory
    with file.naming():
        return Ratings.from_interactions(read)


def _names_a_list(file: File, columns: Columns, given: dict[str, Any]) -> bool:
    """Whether the arguments or the header show one rating a row. A matrix has users too."""
    if given["item"] is not None or given["rating"] is not None:
        return True
    with file.naming():
        found = {r for r in _LIST_ROLES if usual_column(columns.names or [], r) is not None}
    if given["user"] is not None:
        found.add("user")
    # Among many titles, one may be a word such as "Game".
    return len(found) > 1 and ("rating" in found or columns.width <= 4)


def _refuse_likely_list(columns: Columns, missing: float | None) -> None:
    """A matrix has one scale. A list's items are never missing, and far above its ratings."""
    if columns.width not in (3, 4):
        return
    items, ratings = leading_numbers(columns, 1), leading_numbers(columns, 2)
    ratings = abs(ratings[ratings != missing])
    is_full = len(items) == len(columns.head(0)) and missing not in items
    if is_full and ratings.size and items.max(initial=0) > max(2 * ratings.max(), 10):
        raise columns.error(
            "this may be a matrix, but column 2 looks like item ids. If each row is one rating, "
            "pass user=0, item=1 and rating=2; if it is a matrix, pass rows='users'"
        )


def _from_rows(
    columns: Columns, given: dict[str, Any], skip_blank: bool, missing: float | None
) -> Interactions:
    hint = f". For a matrix of users × items, pass missing=VALUE and rows='users'; {_EVENTS}"
    at = find_roles(columns, given, hint=hint)
    position = at["rating"]
    if columns.names is None and given["rating"] is None and holds_times(columns, position):
        raise columns.error(
            f"column {position + 1} holds times, such as {columns.head(position)[0]!r}; {_EVENTS}. "
            f"If they are ratings, pass rating={position}"
        )
    return read_interactions(columns, at, skip_blank, missing)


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
        row_codes, row_ids = read_strict_ids(columns, position)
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


def _holds_matrix(
    file: File, given: dict[str, Any], missing: float | None, rows: str | None
) -> bool:
    """Whether an array file holds a matrix of ratings, and not columns of user, item and so on."""
    variables = read_arrays(file)
    if holds_columns(file, variables):
        return False
    is_named = given["item"] is not None or given["rating"] is not None
    if rows is not None or (missing is not None and not is_named):
        return True
    name = main_variable(file, variables, "Y")
    matrix = variables[name]
    if not isinstance(matrix, np.ndarray) or matrix.ndim != 2 or (name == "Y" and "R" in variables):
        return True
    if matrix.shape[1] == 2:  # ids have no gaps or fractions
        return matrix.dtype.kind == "f" and not (
            (matrix == np.floor(matrix)).all() and matrix.all()
        )
    return not is_named and matrix.shape[1] not in (3, 4)


def _from_array(file: File, missing: float | None, rows: str | None) -> Ratings:
    variables = read_arrays(file)
    name = main_variable(file, variables, "Y")
    mask, is_mat = variables.get("R") if name == "Y" else None, file.format == "mat"
    rows = rows or ("items" if is_mat or mask is not None else "users")
    with file.naming():
        return Ratings.from_matrix(variables[name], rows, mask, missing, first_id=int(is_mat))
