"""A frame's metrics, as numbers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fastx8.inputs.libraries import column_names, is_native, is_plain
from fastx8.inputs.schema import are_metric_names, is_identifier

_SAMPLE = 100


def _first_cells(frame: Any, name: Any) -> list[Any]:
    return frame.get_column(name).drop_nulls().head(_SAMPLE).to_list()


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True


def _is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


def plain_metrics(
    native: Any, most_cells: int, known: Sequence[str] | None
) -> tuple[np.ndarray, list[str]] | None:
    """The values and names of a small frame whose every column is `known`, or plainly a metric."""
    if not is_native(native):
        return None
    names = column_names(native)
    try:
        are_metrics = names == known or are_metric_names(names)
    except TypeError:  # a name is no string
        return None
    if are_metrics and 0 < len(native) * len(names) <= most_cells and is_plain(native):
        return native.to_numpy(), names
    return None


def _holds_numbers(frame: Any, name: Any, dtype: Any) -> bool:
    """Text that is mostly numbers counts, so that a stray word is an error, not a lost metric."""
    import narwhals as nw

    if dtype in (nw.String, nw.Object, nw.Unknown):
        cells = _first_cells(frame, name)
        filled = [cell for cell in cells if not _is_blank(cell)] or cells
        return 2 * sum(map(_is_number, filled)) >= len(filled)
    return dtype.is_numeric() or dtype in (nw.Boolean, nw.Duration)


def metric_columns(frame: Any) -> list[Any]:
    """The columns of a Narwhals frame that a detector learns."""

    def numbers(name: Any) -> list[float]:
        return [float(cell) for cell in _first_cells(frame, name) if _is_number(cell)]

    names = frame.columns
    if not is_plain(frame.to_native()):
        names = [name for name, kind in frame.schema.items() if _holds_numbers(frame, name, kind)]
    return [name for name in names if not is_identifier(str(name), partial(numbers, name))]


def frame_values(frame: Any) -> np.ndarray:
    """A Narwhals frame of metrics as a numeric array, with NaN for null. Durations are seconds."""
    import narwhals as nw

    if is_plain(frame.to_native()):
        return frame.to_native().to_numpy()
    values = np.empty(frame.shape, order="F")
    for position, column in enumerate(frame.iter_columns()):
        if column.dtype == nw.Duration:
            values[:, position] = column.to_numpy() / np.timedelta64(1, "s")
        elif column.dtype.is_numeric() or column.dtype == nw.Boolean:
            values[:, position] = column.cast(nw.Float64).to_numpy()
        else:
            cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
            for row, (cell, is_null) in enumerate(cells):
                is_gap = is_null or _is_blank(cell)
                if not (is_gap or _is_number(cell)):
                    raise ValueError(f"the column {column.name!r} must hold numbers; got {cell!r}")
                values[row, position] = np.nan if is_gap else float(cell)
    return values
