"""Finding the user, item, rating and time columns of a frame or a file."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fastx8.inputs.ids import as_ids, encode
from fastx8.inputs.libraries import (
    column_names,
    holds_plain_numbers,
    is_native,
    library_of,
    wrapped,
)

_MANY_ROWS = 2_000

USUAL_NAMES = {
    "user": ("user", "customer", "reviewer", "member", "person", "uid"),
    "item": ("item", "movie", "product", "book", "joke", "film", "isbn", "asin", "iid"),
    "rating": ("rating", "score", "stars", "value", "overall", "bookrating"),
    "timestamp": ("timestamp", "time", "date", "datetime", "ts", "ratedat", "createdat"),
}


def usual_column(names: Sequence[Any], role: str) -> Any:
    """The column with the most usual name for `role`, in any case or spelling; else None."""
    return _usual_column(tuple(names), role)


@lru_cache(64)
def _usual_column(names: tuple, role: str) -> Any:
    plain = [re.sub(r"[\W_]", "", str(name)).lower() for name in names]
    for usual in USUAL_NAMES[role]:
        for spelling in (f"{usual}id", usual):
            found = [name for name, text in zip(names, plain, strict=True) if text == spelling]
            if len(found) > 1:
                raise ValueError(f"the columns {found} could each be the {role}; pass {role}=NAME")
            if found:
                return found[0]
    return None


def find_column(names: Sequence[Any], role: str, given: Any = None) -> Any:
    """The column that the caller named, or the usual one. Only a timestamp may be absent."""
    if given is False and role == "timestamp":
        return None
    if given is not None and given not in names:
        raise ValueError(f"{role}={given!r} is not a column; the columns are {list(names)}")
    found = usual_column(names, role) if given is None else given
    if found is None and role != "timestamp":
        raise ValueError(f"found no {role} column among {list(names)}; pass {role}=NAME")
    return found


def rating_columns(
    names: Sequence[Any], user: Any, item: Any, rating: Any, timestamp: Any
) -> list[Any]:
    """The names of the user, item and rating columns, and of the timestamps if there are any."""
    given = {"user": user, "item": item, "rating": rating, "timestamp": timestamp}
    found = (find_column(names, role, name) for role, name in given.items())
    return [name for name in found if name is not None]


def as_frame(data: Any) -> Any:
    """`data` as a frame that the functions here can read, or None if it is no frame."""
    return data if is_native(data) else wrapped(data)


def _column(frame: Any, name: Any) -> Any:
    return frame[name] if is_native(frame) else frame.get_column(name)


def _complete(column: Any, name: Any) -> Any:
    """The column as a Narwhals series, checked for nulls."""
    import narwhals

    series = narwhals.from_native(column, series_only=True)
    if series.null_count():
        row = series.is_null().arg_true()[0]
        raise ValueError(f"the column {name!r} has a missing value in row {row}; drop or fill it")
    return series


def column_values(frame: Any, name: Any) -> np.ndarray:
    column = _column(frame, name)
    if holds_plain_numbers(column.dtype):
        values = column.to_numpy()
        if values.dtype.kind != "f" or not np.isnan(values).any():
            return values
    return _complete(column, name).to_numpy()


def column_codes(frame: Any, name: Any) -> tuple[np.ndarray, np.ndarray]:
    """`encode` for a column of ids."""
    column, label = _column(frame, name), f"the column {name!r}"
    in_numpy = isinstance(column.dtype, np.dtype) or holds_plain_numbers(column.dtype)
    if not in_numpy and len(column) >= _MANY_ROWS:
        import narwhals

        # A library numbers its own strings sooner than it can hand them to Python.
        series = _complete(column, name)
        if library_of(column) == "pandas":
            codes, distinct = column.array.factorize()
            return codes.astype(np.int32), as_ids(distinct.to_numpy(), label)
        if series.dtype in (narwhals.String, narwhals.Categorical, narwhals.Enum):
            series = series.cast(narwhals.String)
            ids = series.unique().to_list()
            codes = series.replace_strict(ids, range(len(ids)), return_dtype=narwhals.Int32)
            return codes.to_numpy(), np.array(ids, object)
    try:
        return encode(column.to_numpy(), label)
    except (TypeError, ValueError):
        _complete(column, name)  # a null is the likeliest cause, and has a plainer message
        raise


def split_pairs(pairs: Any, names: Sequence[Any] | None = None) -> tuple[Any, Any, list | None]:
    """The user and item columns of n rows of (user, item), and their names if they have any.

    A frame's columns go by `names`, then by their usual names, and only then by position.
    """
    frame = as_frame(pairs)
    if frame is None:
        table = np.asarray(pairs, dtype=None if hasattr(pairs, "__array__") else object)
        if table.shape == (0,):
            table = table.reshape(0, 2)
        if table.ndim != 2 or table.shape[1] != 2:
            raise ValueError(f"pairs must be n rows of (user, item); got shape {table.shape}")
        return table[:, 0], table[:, 1], None
    columns = column_names(frame)
    if names is None or not set(names) <= set(columns):
        user, item = (usual_column(columns, role) for role in ("user", "item"))
        if user is not None and item is not None:
            names = [user, item]
        elif len(columns) == 2:
            names = columns[::-1] if columns[1] == user or columns[0] == item else columns
        else:
            wanted = list(names or ("user", "item"))
            raise ValueError(f"pairs needs the columns {wanted}; got {columns}")
    return _column(frame, names[0]).to_numpy(), _column(frame, names[1]).to_numpy(), list(names)
