"""From an array, a frame or a file's columns to a `Table`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastx8.inputs.arrow import as_text
from fastx8.inputs.cells import (
    are_gaps,
    read_category,
    read_ids,
    read_labels,
    read_numbers,
    refuse_totals,
)
from fastx8.inputs.columns import Column, Columns, MissingColumnError, as_columns
from fastx8.inputs.ids import joined
from fastx8.inputs.matrices import as_matrix
from fastx8.inputs.pivot import pivot
from fastx8.inputs.schema import Schema, as_list, decide_schema
from fastx8.inputs.table import Table, TableColumns
from fastx8.inputs.times import dated, read_times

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
    source = _columns_or_table(data)
    if isinstance(source, Table):
        return _checked(_with_roles(source, features, time, by, label, carry, schema))
    if schema is not None:
        return _checked(_convert(source, schema, needs_times=True, needs_labels=False))
    features = _applicable(features, source)
    schema = decide_schema(source, features, time, by, label, carry)
    # A file is read to be used whole. A frame may have labels or times that nobody will ask for.
    needs_labels = label is not None or bool(source.source)
    table = _convert(source, schema, time is not None, needs_labels)
    if schema.value and features is not None:
        _check_series(source, table)
    return _checked(table)


def as_metrics(
    data: Any,
    features: Sequence[Column] | None = None,
    categories: Sequence[str] | None = None,
    *,
    schema: Schema | None = None,
) -> Table:
    """`as_table` for callers who need only the metrics and the categories.

    Given `features`, it looks at no other columns than those and any of `categories` that exist.
    """
    source = _columns_or_table(data)
    if isinstance(source, Table):
        if schema is not None:
            features, categories = schema.metrics, schema.categories
        table = _with_roles(source, features)
        unread = [n for n in categories or () if n not in table.categories and n in table.unscored]
        more = {name: read_category(table.unscored[name]) for name in unread}
        return _checked(replace(table, categories=table.categories | more) if more else table)
    if schema is None:
        features = _applicable(features, source)
        if features is not None and None not in (found := list(map(source.find, features))):
            source.positions_of(features, "features")  # refuses a column that comes twice
            schema = Schema([source.name_of(position or 0) for position in found])
        else:
            schema = decide_schema(source, features)
    if schema.value:
        table = _convert(source, schema, needs_times=True, needs_labels=False)
        if features is not None:
            _check_series(source, table)
        return _checked(table)
    wanted = schema.categories if categories is None else list(categories)
    bare = replace(schema, time=[], hosts=[], label=None, categories=wanted, left_out={})
    table = _convert(source, bare, needs_times=False, needs_labels=False)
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
    is_named = all(isinstance(name, str) for name in wanted)
    return (
        None if columns.names is None and is_named and None in map(columns.find, wanted) else wanted
    )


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
    is_empty = np.isnan(table.X).all(axis=0)
    if missing := [
        name for name, empty in zip(table.feature_names or [], is_empty, strict=True) if empty
    ]:
        raise MissingColumnError(
            str(columns.error(f"the long table lacks the metrics {missing[:10]}"))
        )


def _convert(columns: Columns, schema: Schema, needs_times: bool, needs_labels: bool) -> Table:
    """Read the columns by their schema. Times or labels that are not needed may be unreadable."""
    if columns.names is None and len(schema.columns) == columns.width:
        columns.names = schema.columns

    def present(names: Any) -> dict[str, int]:
        return {name: p for name in names if (p := columns.find(name)) is not None}

    metrics = columns.positions_of([schema.value] if schema.value else schema.metrics, "features")
    if not metrics and columns.source:
        raise columns.error("found no column of numbers to score; pass features=NAMES")
    others = present(schema.left_out)
    columns.load(range(columns.width), floats=metrics)
    columns.skip_blank_rows(keep_inner=not others)
    labels, times, left_out = None, (None, None, schema.day_first), dict(schema.left_out)
    if schema.label in others:
        position = others.pop(schema.label)
        try:
            labels = read_labels(columns, position)
        except ValueError as error:
            if needs_labels and not are_gaps(columns, as_text(columns.cells(position))).all():
                raise
            left_out[schema.label] = f"it holds labels that cannot be read: {error}"
    unscored = {name: columns.cells(position) for name, position in others.items()}
    for cells in unscored.values():
        refuse_totals(columns, cells)
    if schema.time:
        try:
            at = columns.positions_of(schema.time, "time")
            times = dated(read_times(columns, at, schema.day_first))  # type: ignore[assignment]
        except ValueError as error:
            if needs_times or schema.value:
                raise
            left_out[schema.time[0]] = f"it holds times that cannot be read: {error}"
    keys = [read_ids(columns, position) for position in columns.positions_of(schema.hosts, "by")]
    if len(keys) > 1:
        keys = [joined(keys, lambda *parts: "/".join(parts) if any(parts) else "")]
    categories = present(schema.categories)
    table = Table(
        read_numbers(columns, metrics) if metrics else np.empty((columns.n_rows, 0)),
        None if columns.names is None else list(map(columns.name_of, metrics)),
        labels,
        times[0],
        times[1],
        keys[0].sorted() if keys else None,
        {name: read_category(columns.cells(position)) for name, position in categories.items()},
        left_out,
        replace(schema, day_first=times[2]),
        unscored,
    )
    return _widened(columns, table, replace(schema, day_first=times[2])) if schema.value else table


def _widened(columns: Columns, long: Table, schema: Schema) -> Table:
    assert long.times is not None
    X, names, rows = pivot(columns, schema, long.X[:, 0].astype(float), long.times, long.hosts)
    # One reading stands for each row: an anomalous one, if there is any.
    readings = np.empty(len(X), int)
    readings[rows] = np.arange(len(rows))
    if long.labels is not None:
        readings[rows[long.labels == 1]] = np.flatnonzero(long.labels == 1)
    keys = {n: cells for n, cells in long.unscored.items() if n in (*schema.time, *schema.hosts)}
    wide = replace(long, unscored=keys)[readings]
    return replace(wide, X=X, feature_names=names, schema=replace(schema, metrics=names))


def _with_roles(
    table: Table,
    features: Sequence[Column] | None,
    time: Any = None,
    by: Any = None,
    label: Column | None = None,
    carry: Sequence[Column] = (),
    schema: Schema | None = None,
) -> Table:
    """A table with the roles that the caller gives. It keeps those that it has for the rest."""
    own = table.schema
    if schema is not None:
        features = schema.metrics
        has = {*table.unscored, *(table.feature_names or ())}
        time = schema.time if has >= {*schema.time} and own and own.time != schema.time else None
        by = schema.hosts if has >= {*schema.hosts} and own and own.hosts != schema.hosts else None
        time, by = time or bool(schema.time) or None, by or None
    if features is not None:
        features = as_list(features, "features")
        is_named = all(isinstance(name, str) for name in features)
        if features == table.feature_names or (table.feature_names is None and is_named):
            features = None
    time = None if time is True and table.times is not None else time
    label = None if own and label == own.label else label
    if features is time is by is label is None and not as_list(carry, "carry"):
        return table

    columns = TableColumns(table)
    if features is None:
        given = [c for c in (time, by, label, carry) if c is not None and not isinstance(c, bool)]
        taken = {columns.find(c) for each in given for c in as_list(each, "by", takes_one=True)}
        features = [columns.name_of(p) for p in range(table.X.shape[1]) if p not in taken]
    roles: Any = {"time": time, "by": by, "label": label}
    roles = {name: False if role is None else role for name, role in roles.items()}
    changed = decide_schema(columns, features, carry=carry, **roles)
    new = _convert(columns, changed, needs_times=True, needs_labels=True)
    kept: dict[str, Any] = {"left_out": new.left_out | table.left_out}
    for name in new.feature_names or ():
        kept["left_out"].pop(name, None)
    kept["categories"] = {n: k for n, k in table.categories.items() if n not in changed.hosts}
    if time is None:
        kept |= {"times": table.times, "zone": table.zone}
    if by is None:
        kept["hosts"] = table.hosts
    if label is None:
        kept["labels"] = table.labels
    if table.feature_names is None:
        kept["feature_names"] = None
    if own is not None:
        kept["schema"] = replace(
            own,
            metrics=changed.metrics,
            time=own.time if time is None else changed.time,
            hosts=own.hosts if by is None else changed.hosts,
            label=own.label if label is None else changed.label,
            categories=list(kept["categories"]),
            left_out=kept["left_out"],
        )
    return replace(new, **kept)
