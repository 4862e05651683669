"""Finding the user, item, rating and time columns of a frame or a file."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fastx8._ids import encode

_MANY_ROWS = 10_000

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


def as_frame(data: Any) -> Any:
    """`data` as a Narwhals frame, or None if it is no frame."""
    if isinstance(data, np.ndarray | list | tuple):
        return None
    import narwhals

    frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame) else None


def column_values(frame: Any, name: Any) -> np.ndarray:
    column = frame.get_column(name)
    values = column.to_numpy()
    # An integer array has no way to hold a gap.
    if values.dtype.kind not in "iu" and column.null_count():
        row = column.is_null().arg_true()[0]
        raise ValueError(f"the column {name!r} has a missing value in row {row}; drop or fill it")
    return values


def column_codes(frame: Any, name: Any) -> tuple[np.ndarray, np.ndarray]:
    """`encode` for a column of ids."""
    if len(frame) >= _MANY_ROWS and not frame.implementation.is_pandas_like():
        import narwhals

        column = frame.get_column(name)
        # Polars and Arrow number their own strings sooner than they can hand them to Python.
        if column.dtype == narwhals.String and not column.null_count():
            ids = column.unique().to_list()
            codes = column.replace_strict(ids, range(len(ids)), return_dtype=narwhals.Int32)
            return codes.to_numpy(), np.array(ids, object)
    return encode(column_values(frame, name), f"the column {name!r}")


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
    columns = frame.columns
    if names is None or not set(names) <= set(columns):
        user, item = (usual_column(columns, role) for role in ("user", "item"))
        if user is not None and item is not None:
            names = [user, item]
        elif len(columns) == 2:
            names = columns[::-1] if columns[1] == user or columns[0] == item else columns
        else:
            wanted = list(names or ("user", "item"))
            raise ValueError(f"pairs needs the columns {wanted}; got {columns}")
    return column_values(frame, names[0]), column_values(frame, names[1]), list(names)
