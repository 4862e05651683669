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
from fastx8.inputs.schema import Schema, as_list, decide_schema
from fastx8.inputs.table import Table, TableColumns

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
    if schema is not None and (features, *roles.values(), [*carry]) != (None,) * 4 + ([],):
        raise ValueError("schema= gives every column its role; leave the other arguments out")
    source = _columns_or_table(data)
    if isinstance(source, Table):
        if schema is not None:
            features, roles = schema.metrics, _roles_unlike(source, schema)
        return _checked(_with_roles(source, features, carry=carry, **roles))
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
        table = _with_roles(source, features)
        unread = [n for n in categories or () if n not in table.categories and n in table.unscored]
        more = {name: read_category(table.unscored[name]) for name in unread}
        return _checked(replace(table, categories=table.categories | more) if more else table)
    features = _applicable(features, source)
    if features is not None and None not in map(source.find, features):
        schema = Schema(list(map(source.name_of, source.positions_of(features, "features"))))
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
    names = np.array(table.feature_names, object)
    if missing := names[np.isnan(table.X).all(axis=0)].tolist():
        problem = f"the long table lacks the metrics {missing[:10]}"
        raise MissingColumnError(str(columns.error(problem)))


def _roles_unlike(table: Table, schema: Schema) -> dict[str, Any]:
    """The time and hosts of a schema, where a table has those columns in other roles."""
    own, present = table.schema or schema, {*table.unscored, *(table.feature_names or ())}
    roles: dict[str, Any] = {"time": True} if schema.time else {}
    for argument, ours, theirs in (
        ("time", own.time, schema.time),
        ("by", own.hosts, schema.hosts),
    ):
        if theirs and theirs != ours and present.issuperset(theirs):
            roles[argument] = theirs
    return roles


def _with_roles(
    table: Table,
    features: Sequence[Column] | None,
    time: Any = None,
    by: Any = None,
    label: Column | None = None,
    carry: Sequence[Column] = (),
) -> Table:
    """A table with the roles that the caller gives. It keeps those that it has for the rest."""
    own = table.schema
    if features is not None:
        features = as_list(features, "features")
        is_named = all(isinstance(name, str) for name in features)
        if features == table.feature_names or (table.feature_names is None and is_named):
            features = None
    time = None if time is True and table.times is not None else time
    label = None if own and label == own.label else label
    if features is time is by is label is None and not as_list(carry, "carry"):
        return table

    columns, roles = TableColumns(table), {"time": time, "by": by, "label": label}
    if features is None:
        given = [c for c in (*roles.values(), carry) if c is not None and not isinstance(c, bool)]
        taken = {columns.find(c) for each in given for c in as_list(each, "by", takes_one=True)}
        features = [columns.name_of(p) for p in range(table.X.shape[1]) if p not in taken]
    unchanged = {name: False for name, role in roles.items() if role is None}
    schema = decide_schema(columns, features, carry=carry, **roles | unchanged)
    new = convert(columns, replace(schema, day_first=own.day_first if own else None), roles)

    # What each role gives to a table, and to its schema.
    parts = {"time": ["times", "zone"], "by": ["hosts"], "label": ["labels"]}
    fields = {"time": ["time", "clock_counts"], "by": ["hosts"], "label": ["label"]}
    left_out = {
        n: why for n, why in (table.left_out | new.left_out).items() if n not in schema.metrics
    }
    kept: dict[str, Any] = {
        "categories": {n: keys for n, keys in table.categories.items() if n not in schema.hosts},
        "feature_names": table.feature_names and new.feature_names,
        "left_out": left_out,
        "schema": None,
    }
    if own is not None:
        changed = {f: getattr(new.schema, f) for r in roles.keys() - unchanged for f in fields[r]}
        changed |= {"categories": list(kept["categories"]), "left_out": left_out}
        kept["schema"] = replace(own, metrics=schema.metrics, **changed)
    return replace(new, **kept, **{p: getattr(table, p) for role in unchanged for p in parts[role]})
