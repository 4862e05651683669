"""What differs between the libraries that frames come from."""

from typing import Any

import numpy as np

_PLAIN = {"Float64", "Float32", "Int64", "Int32"}


def library_of(table: Any) -> str:
    return type(table).__module__.partition(".")[0]


def is_native(table: Any) -> bool:
    """Whether this is a pandas or Polars frame.

    These two are asked directly: Narwhals' wrappers cost more than all the work on a small frame.
    """
    return type(table).__name__ == "DataFrame" and library_of(table) in ("pandas", "polars")


def wrapped(table: Any) -> Any:
    """`table` as a Narwhals frame, or None if it is no frame."""
    if isinstance(table, np.ndarray | list | tuple):
        return None
    import narwhals

    frame = narwhals.from_native(table, eager_only=True, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame) else None


def column_names(frame: Any) -> list[Any]:
    names = frame.columns
    return names if isinstance(names, list) else np.asarray(names.values, object).tolist()


def holds_plain_numbers(dtype: Any) -> bool:
    """Whether a column of this type becomes a numeric array by its own `to_numpy`."""
    return dtype.kind in "fiu" if isinstance(dtype, np.dtype) else type(dtype).__name__ in _PLAIN


def is_plain(native: Any) -> bool:
    """Whether this is a pandas or Polars frame of nothing but plain numbers."""
    if not is_native(native):
        return False
    if library_of(native) == "polars":
        return all(kind.__name__ in _PLAIN for kind in set(map(type, native.dtypes)))
    dtypes = native.dtypes.values.tolist()
    # Counting goes by identity, which is far quicker than hashing thousands of equal dtypes.
    alike = dtypes and dtypes.count(dtypes[0]) == len(dtypes)
    return all(map(holds_plain_numbers, dtypes[:1] if alike else set(dtypes)))
