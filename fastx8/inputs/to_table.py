"""From an array, a frame or a file's columns to a `Table`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastx8.inputs.cells import read_category
from fastx8.inputs.columns import Column, Columns, MissingColumnError, as_columns
from fastx8.inputs.convert import convert
from fastx8.inputs.matrices import as_matrix
from fastx8.inputs.reassign import reassign, reassign_like
from fastx8.inputs.schema import Schema, as_list, decide_schema
from fastx8.inputs.table import Table

MAX_FEATURES = 1_000_000


def as_table(
    data: Any,
    *,
    features: Sequence[Column] | None = None,
    time: Column | Sequence[Column] | bool | None = None,
    by: Column | Sequence[Column] | bool | None = None,
    label: Column | None = None,
    carry: Sequence[Column] = (),
    schema: Schema | None = None,
) -> Table:
    """Give the columns of an array, a frame or a table their roles.

    Columns go by name or by position from 0. A role that is left out is found by the columns'
    names and values, and False says that there is none.

    Parameters
    ----------
    data : array, pandas, Polars or Arrow table, Table or Columns
        A numeric array is all metrics, and is not copied.
    features : list of columns, optional
        The metrics, in order. Names do not apply to data that has none.
    time : column, a date and a time column, or bool, optional
        True says that one must be found, and be readable.
    by : column or list of columns, optional
        What tells hosts apart.
    label : column, optional
    carry : list of columns
        More columns to leave unscored.
    schema : Schema, optional
        The schema of earlier rows, in place of all the other arguments.

    Returns
    -------
    Table
        A long table (time, host, metric, value) comes back wide, in order of time and host.

    Examples
    --------
    >>> import polars as pl
    >>> long = {"time": [0, 0, 1, 1], "metric": ["cpu", "mem"] * 2, "value": [5, 70, 6, 71]}
    >>> table = as_table(pl.DataFrame(long))
    >>> table.feature_names, table.X.tolist(), table.times.tolist()
    (['cpu', 'mem'], [[5.0, 70.0], [6.0, 71.0]], [0.0, 1.0])
    """
    roles: dict[str, Any] = {"time": time, "by": by, "label": label}
    if schema is not None and (carry or any(x is not None for x in (features, time, by, label))):
        raise ValueError("schema= gives every column its role; leave the other arguments out")
    source = _columns_or_table(data)
    if isinstance(source, Table) and schema is not None:
        return _checked(reassign_like(source, schema))
    if isinstance(source, Table):
        return _checked(reassign(source, features, carry=carry, **roles))
    if schema is not None:
        return _checked(convert(source, schema, ["time"]))
    features = _applicable(features, source)
    schema = decide_schema(source, features, carry=carry, **roles)
    # A file is read to be used whole. A frame may have labels that nobody will ask for.
    needed = [name for name, role in roles.items() if role is not None]
    table = convert(source, schema, [*needed, "label"] if source.source else needed)
    if schema.value and features is not None:
        _check_series(source, table)
    return _checked(table)


def as_metrics(
    data: Any, features: Sequence[Column] | None = None, categories: Sequence[str] | None = None
) -> Table:
    """`as_table` for callers who need only the metrics and the categories.

    Given `features`, it looks at no other columns than those and any of `categories` that exist.
    """
    source = _columns_or_table(data)
    if isinstance(source, Table):
        table = reassign(source, features)
        unread = [n for n in categories or () if n not in table.categories and n in table.unscored]
        more = {name: read_category(table.unscored[name]) for name in unread}
        return _checked(replace(table, categories=table.categories | more) if more else table)
    features = _applicable(features, source)
    if features is not None and (
        features == source.names or None not in map(source.find, features)
    ):
        schema = Schema(source.names_of(source.positions_of(features, "features")))
    else:
        schema = decide_schema(source, features)
    if schema.value:
        return as_table(source, features=features)
    wanted = schema.categories if categories is None else list(categories)
    table = convert(source, Schema(schema.metrics, categories=wanted))
    return _checked(replace(table, left_out=schema.left_out, schema=schema))


def find_schema(data: Any, **roles: Any) -> Schema | None:
    """The schema that `as_table` gives `data`, with the same arguments. An array has none."""
    return as_table(data, **roles).schema


def _columns_or_table(data: Any) -> Columns | Table:
    if isinstance(data, Table):
        return data
    if (columns := as_columns(data)) is not None:
        return columns
    X, names = as_matrix(data), getattr(data, "feature_names", None)
    if names is not None:
        names = [str(name) for name in names]
        if not len(names) == len(set(names)) == X.shape[1]:
            raise ValueError(
                f"X needs a distinct name for each of {X.shape[1]} columns; got {names}"
            )
    return Table(X, names)


def _applicable(features: Sequence[Column] | None, columns: Columns) -> list[Column] | None:
    """Data with no names is matched to named features by position, which the caller checks."""
    if features is None:
        return None
    wanted = as_list(features, "features")
    if columns.names is None and all(isinstance(name, str) for name in wanted):
        return None if None in map(columns.find, wanted) else wanted
    return wanted


def _checked(table: Table) -> Table:
    n_rows, n_features = table.X.shape
    if n_features == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape=({n_rows}, 0)) while a minimum of 1 is required. "
            "Timestamps, ids and text are not features"
        )
    if n_features > MAX_FEATURES:
        raise ValueError(f"X has {n_features:,} features; the limit is {MAX_FEATURES:,}")
    return table


def _check_series(columns: Columns, table: Table) -> None:
    """A feature that the caller named must have readings in a long table."""
    names = np.array(table.feature_names, object)
    if missing := names[np.isnan(table.X).all(axis=0)].tolist():
        problem = f"the long table lacks the metrics {missing[:10]}"
        raise MissingColumnError(str(columns.error(problem)))
