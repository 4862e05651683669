"""The user, item, value and time columns of ratings and events, from a frame or a file."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastx8._base.checks import check_flag
from fastx8._base.pool import in_threads
from fastx8.inputs.cells import read_numbers, read_strict_ids
from fastx8.inputs.columns import Column, Columns, as_columns
from fastx8.inputs.ids import Keys
from fastx8.inputs.names import usual_column
from fastx8.inputs.rating_values import check_missing
from fastx8.inputs.times import read_times

_SKIP = "skip_blank=True skips rows with a blank"


class Interactions(NamedTuple):
    """Rows of ratings or events, in the order given.

    `values` are the ratings or counts, if there are any. `n_skipped` rows were left out, and
    `id_columns` are the names of the user and item columns, if they had any.
    """

    users: Keys
    items: Keys
    values: np.ndarray | None
    timestamps: np.ndarray | None
    n_skipped: int
    id_columns: list[str] | None

    def check_not_all_skipped(self, noun: str) -> None:
        if self.n_skipped and not len(self.users.codes):
            raise ValueError(
                f"got no {noun}: in all {self.n_skipped:,} rows an id or the value is missing"
            )


def find_roles(
    columns: Columns,
    given: Mapping[str, Column | None],
    optional: Collection[str] = ("timestamp",),
    hint: str = "",
) -> dict[str, int]:
    """The position of the column for each role, such as "user" or "count".

    A role that `given` leaves at None is found by its usual names or, with no header, by its
    place in `given`. One that is `optional` may be absent, which False also says. `hint` ends the
    error for a role that is not found.
    """
    found = {
        role: columns.positions_of([column], role)[0]
        for role, column in given.items()
        if column is not None and not (column is False and role in optional)
    }
    unnamed = [role for role, column in given.items() if column is None]
    width = columns.width - (columns.width > 0 and columns.is_void(columns.width - 1))
    free = [position for position in range(width) if position not in found.values()]
    if columns.names is None:
        found |= dict(zip(unnamed, free if width <= len(given) else [], strict=False))
    else:
        for role in unnamed:
            try:
                usual = usual_column([columns.names[position] for position in free], role)
            except ValueError as error:
                raise columns.error(str(error)) from None
            if usual is not None:
                found[role] = free.pop(usual)
    for role in given:
        if role not in found and role not in optional:
            among = columns.names[:50] if columns.names else f"{width} columns with no header"
            way = "NAME" if columns.names else "POSITION"
            raise columns.error(f"found no {role} column among {among}; pass {role}={way}{hint}")
    if len(set(found.values())) < len(found):
        raise columns.error(f"{', '.join(found)} must be different columns; got {found}")
    return found


def read_interactions(
    columns: Columns, at: Mapping[str, int], skip_blank: bool = False, missing: float | None = None
) -> Interactions:
    """Read the columns that `find_roles` found.

    `skip_blank` leaves out the rows with a blank id or value, and `missing` those whose value is
    that number or blank. Any other blank is an error.
    """
    check_flag("skip_blank", skip_blank)
    value = at.get("rating", at.get("count"))
    floats = [] if value is None else [value]
    columns.load(list(at.values()), floats, [p for p in at.values() if p != value])
    columns.skip_blank_rows()

    def read(position: int) -> Any:
        if position == value:
            return read_numbers(columns, [position])[:, 0]
        return read_strict_ids(columns, position, allow_blank=True)

    users, items, *rest = in_threads(read, [at["user"], at["item"], *floats], columns.n_rows)
    values = rest[0] if rest else None
    is_kept = _kept_rows(columns, at, users, items, values, skip_blank, missing)
    if "count" in at and values is not None:
        _refuse_thousands(columns, at["count"], values)
    times = _read_timestamps(columns, at["timestamp"], is_kept) if "timestamp" in at else None

    n_skipped = columns.n_rows - int(np.count_nonzero(is_kept))
    if n_skipped:
        users, items = users.take(is_kept), items.take(is_kept)
        values, times = (None if column is None else column[is_kept] for column in (values, times))
    id_columns = columns.names and [columns.names[at[role]] for role in ("user", "item")]
    return Interactions(users, items, values, times, n_skipped, id_columns)


def _kept_rows(
    columns: Columns,
    at: Mapping[str, int],
    users: Keys,
    items: Keys,
    values: np.ndarray | None,
    skip_blank: bool,
    missing: float | None,
) -> np.ndarray:
    """A mask of the rows that are not skipped. Raises for a blank in any of them."""
    value = at.get("rating", at.get("count"))
    is_kept = np.ones(columns.n_rows, bool)
    if values is not None and missing is not None:
        is_kept &= (values != check_missing(missing)) & ~np.isnan(values)
    for keys, role in ((users, "user"), (items, "item")):
        if skip_blank:
            is_kept &= keys.codes >= 0
        elif keys.codes.min(initial=0) < 0:
            columns.refuse(at[role], is_kept & (keys.codes < 0), "id", _SKIP)
    if value is not None and values is not None and not np.isfinite(values).all():
        if skip_blank:
            is_kept &= ~np.isnan(values)
        columns.refuse(value, is_kept & np.isinf(values), "finite number")
        columns.refuse(value, is_kept & np.isnan(values), "finite number", _SKIP)
    return is_kept


def _refuse_thousands(columns: Columns, position: int, counts: np.ndarray) -> None:
    """Among whole counts that all stay below 1000, `1.200` is more likely 1200 than 1.2."""
    if not columns.is_text or columns.decimal is not None:
        return
    is_fraction = counts > np.floor(counts)
    if not 0 < 2 * np.count_nonzero(is_fraction) <= len(counts) or (counts >= 1000).any():
        return
    cell = columns.locate(position, int(is_fraction.argmax()))[1].strip()
    if re.fullmatch(r"\d{1,3}\.\d{3}", cell) and counts[is_fraction].min() > 1:
        hint = "write it without thousands separators, or pass decimal='.' if it is a fraction"
        columns.refuse(position, is_fraction, "count", hint)


def _read_timestamps(columns: Columns, position: int, is_kept: np.ndarray) -> np.ndarray | None:
    """A column with no time in it at all counts as absent."""
    try:
        times = read_times(columns, [position]).values
        if times.dtype.kind != "i" and (is_gap := ~np.isfinite(times)).any():
            if is_gap.all():
                return None
            columns.refuse(position, is_gap & is_kept, "time")
    except ValueError as error:
        raise ValueError(f"{error}; timestamp=False reads no times") from None
    return times


def split_pairs(pairs: Any, names: Sequence[Any] | None = None) -> tuple[Any, Any, list | None]:
    """The user and item columns of n rows of (user, item), and their names if they have any.

    A frame's columns go by `names`, then by their usual names, and only then by position.
    """
    columns = as_columns(pairs)
    if columns is None:
        table = np.asarray(pairs, dtype=None if hasattr(pairs, "__array__") else object)
        if table.shape == (0,):
            table = table.reshape(0, 2)
        if table.ndim != 2 or table.shape[1] != 2:
            raise ValueError(f"pairs must be n rows of (user, item); got shape {table.shape}")
        return table[:, 0], table[:, 1], None
    labels = columns.names or list(map(str, range(columns.width)))
    user, item = (usual_column(labels, role) for role in ("user", "item"))
    if names is not None and set(map(str, names)) <= set(labels):
        user, item = (labels.index(str(name)) for name in names)
    elif user is None or item is None:
        if columns.width - len(columns.index) != 2:
            wanted = list(names or ("user", "item"))
            raise ValueError(f"pairs needs the columns {wanted}; got {labels}")
        user, item = (1, 0) if user == 1 or item == 0 else (0, 1)
    return _ids_of(columns, user), _ids_of(columns, item), [labels[user], labels[item]]


def _ids_of(columns: Columns, position: int) -> np.ndarray:
    if columns.is_numeric(position):  # plain integers need no numbering
        numbers = columns.floats([position])[:, 0]
        if numbers.dtype.kind == "i":
            return numbers
    codes, ids = read_strict_ids(columns, position)
    return ids[codes]
