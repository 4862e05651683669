"""Ratings from a file: one a row, or as a matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastx8._base.checks import check_choice
from fastx8.inputs.columns import usual_column
from fastx8.inputs.ids import encode
from fastx8.inputs.rating_values import as_values, matrix_entries
from fastx8.inputs.ratings import Ratings
from fastx8.io.arrays import main_variable, pick_variable, read_arrays
from fastx8.io.columns import Columns, in_threads, open_columns
from fastx8.io.files import File, StrPath, open_file
from fastx8.io.names import GAPS, NUMBER, first_named, is_usual

Column = str | int


def read_ratings(
    path: StrPath,
    *,
    user: Column | None = None,
    item: Column | None = None,
    rating: Column | None = None,
    timestamp: Column | None = None,
    missing: float | None = None,
    rows: str | None = None,
    ignore: Sequence[Column] = (),
    variable: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
) -> Ratings:
    """Read ratings from CSV or other text, Parquet, .mat, .npy or .npz, plain or gzip.

    `user`, `item`, `rating` and `timestamp` give columns by name or by position from 0; left out,
    they are found by their usual names, or in that order if there is no header. `timestamp=False`
    reads no times.

    `missing` says that the file is a wide matrix, and which value besides an empty cell means "not
    rated" (NaN for none). Its `rows` are "users", or in a .mat file "items", and the columns in
    `ignore` are left out. `variable` picks an array in a .mat or .npz file.

    >>> ratings = read_ratings("data/ratings.csv")
    >>> len(ratings), ratings.n_users
    (8000, 200)
    """
    if rows is not None:
        check_choice("rows", rows, ("users", "items"))
    given = {"user": user, "item": item, "rating": rating, "timestamp": timestamp}
    with open_file(path) as file:
        if file.holds_arrays:
            return _from_variables(file, given, missing, rows, variable)
        options = {"separator": separator, "header": header, "encoding": encoding}
        with open_columns(file, decimal, **options) as columns:
            if missing is not None or rows is not None:
                return _from_wide(columns, missing, rows or "users", ignore)
            read = _from_rows(columns, given)
        # Sorting comes after the columns are closed, because it needs their memory.
        (users, user_ids), (items, item_ids), *rest = read
        with file.naming():
            return Ratings.from_codes(users, items, *rest, user_ids=user_ids, item_ids=item_ids)


def _positions(columns: Columns, given: dict[str, Any]) -> dict[str, int]:
    wide = "for a matrix of users × items, pass missing=VALUE"
    width = columns.width - columns.is_void(columns.width - 1)
    if columns.names is None and width > 4 and given["rating"] is None:
        raise columns.file.error(
            f"it has {columns.width} columns and no header; pass user=, item= and rating= "
            f"as positions from 0, or {wide}"
        )
    found = {
        role: columns.position_of(column, role)
        for role, column in given.items()
        if column is not None and column is not False
    }
    unnamed = [role for role, column in given.items() if column is None]
    free = [position for position in range(width) if position not in found.values()]
    if columns.names is None:
        found |= dict(zip(unnamed, free if width <= 4 else [], strict=False))
    else:
        names = [columns.names[position] for position in free]
        with columns.file.naming():
            usual = {role: usual_column(names, role) for role in unnamed}
        found |= {role: free[names.index(name)] for role, name in usual.items() if name}
    for role in ("user", "item", "rating"):
        if role not in found:
            among = columns.names[:50] if columns.names else f"its {columns.width} columns"
            raise columns.file.error(
                f"found no {role} column among {among}; pass {role}=NAME, or {wide}"
            )
    if len(set(found.values())) < len(found):
        raise ValueError(f"user, item, rating and timestamp must differ; got the positions {found}")
    return found


def _from_rows(columns: Columns, given: dict[str, Any]) -> list[Any]:
    """The coded users and items, the ratings, and any times."""
    from fastx8.io import fields
    from fastx8.io.times import times

    at = _positions(columns, given)
    columns.fetch(list(at.values()), [at["rating"]], [at[r] for r in at if r != "rating"])
    columns.skip_blank_rows()

    def read_role(role: str) -> Any:
        if role != "rating":
            return fields.ids(columns, at[role])
        (values,) = fields.numbers(columns, [at[role]], gaps=False)
        with columns.file.naming():
            return as_values(values, "the ratings")

    read = in_threads(read_role, ["user", "item", "rating"], columns.n_rows)
    if "timestamp" in at and fields.has_values(columns, at["timestamp"]):
        read.append(times(columns, at["timestamp"]))
    return read


def _from_wide(
    columns: Columns, missing: float | None, rows: str, ignore: Sequence[Column]
) -> Ratings:
    from fastx8.io import fields

    ignored = {columns.position_of(column, "ignore") for column in ignore}
    kept = [p for p in range(columns.width) if p not in ignored and not columns.is_void(p)]
    keys = _row_ids_among(columns, kept, rows)
    kept = [position for position in kept if position not in keys]
    if not kept:
        raise columns.file.error("no column is left to hold ratings")
    columns.fetch([*keys, *kept], kept)
    columns.skip_blank_rows(keep_inner=not keys)
    row_codes, row_ids = fields.ids(columns, *keys) if keys else (np.arange(columns.n_rows),) * 2
    cells = fields.numbers(columns, kept)
    columns.refuse_totals(row_ids[row_codes])
    column_ids = np.arange(len(kept))
    if columns.names:
        column_ids = fields.as_written([columns.names[position] for position in kept])

    with columns.file.naming():
        at_row, at_column, values, _ = matrix_entries(cells.T, None, missing)
        column_codes, column_ids = encode(column_ids, "the header")
        sides = [(row_codes[at_row], row_ids), (column_codes[at_column], column_ids)]
        (users, user_ids), (items, item_ids) = sides if rows == "users" else sides[::-1]
        return Ratings.from_codes(users, items, values, user_ids=user_ids, item_ids=item_ids)


def _row_ids_among(columns: Columns, positions: list[int], rows: str) -> list[int]:
    """The column of a wide matrix that has the ids of its rows, if there is one."""
    if columns.names and positions:
        names, role = [columns.names[position] for position in positions], rows[:-1]
        named = first_named(names, (f"{role}id", role, "id"))
        if named is not None or not names[0] or is_usual(names[0]):
            return [positions[named or 0]]
    cells = [cell.lower() for position in positions[:1] for cell in columns.sample_of(position)]
    is_text = not {*cells} <= {*GAPS} and not any(map(NUMBER.fullmatch, cells))
    return positions[:1] if is_text else []


def _from_variables(
    file: File, given: dict[str, Any], missing: float | None, rows: str | None, variable: str | None
) -> Ratings:
    variables = read_arrays(file)
    singular = {name.removesuffix("s"): name for name in variables}
    with file.naming():
        names = {
            role: singular.get(usual_column(list(singular), role)) if column is None else column
            for role, column in given.items()
        }
    if variable is None and all(names[role] for role in ("user", "item", "rating")):
        flat = [pick_variable(file, variables, name, role) for role, name in names.items() if name]
        with file.naming():
            return Ratings.from_arrays(*map(np.ravel, flat))

    name = main_variable(file, variables, variable, "Y")
    matrix, mask = variables[name], variables.get("R") if name == "Y" else None
    is_mat = file.format == "mat"
    with file.naming():
        if mask is None and missing is None and rows is None and _lists_ratings(matrix):
            return Ratings.from_arrays(*matrix.T)
        rows = rows or ("items" if is_mat or mask is not None else "users")
        return Ratings.from_matrix(matrix, rows, mask, missing, first_id=int(is_mat))


def _lists_ratings(matrix: Any) -> bool:
    """Rows of user, item, rating and perhaps a time, as opposed to a matrix of 3 or 4 items."""
    return isinstance(matrix, np.ndarray) and matrix.shape[1:] in ((3,), (4,))
