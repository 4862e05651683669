"""Giving other roles to the columns of a `Table` that has already been read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastx8._base.lazy import pa
from fastx8.inputs.arrow import as_cells
from fastx8.inputs.columns import Column, Columns
from fastx8.inputs.convert import convert
from fastx8.inputs.schema import Schema, as_list, decide_schema
from fastx8.inputs.table import Table

# What each argument of `as_table` decides, in a table and in its schema.
_TABLE_FIELDS = {"time": ["times", "zone"], "by": ["hosts"], "label": ["labels"]}
_SCHEMA_FIELDS = {"time": ["time", "clock_counts"], "by": ["hosts"], "label": ["label"]}


def reassign(
    table: Table,
    features: Sequence[Column] | None,
    time: Any = None,
    by: Any = None,
    label: Column | None = None,
    carry: Sequence[Column] = (),
) -> Table:
    """A table with the roles that the caller gives. It keeps those that it has for the rest."""
    features = _other_features(table, features)
    if time is True and table.times is not None:
        time = None
    if table.schema and label == table.schema.label:
        label = None
    roles = {"time": time, "by": by, "label": label}
    changed = {argument: given for argument, given in roles.items() if given is not None}
    if features is None and not changed and not as_list(carry, "carry"):
        return table

    columns = _TableColumns(table)
    if features is None:
        features = columns.metrics_besides([*changed.values(), carry])
    schema = decide_schema(columns, features, carry=carry, **dict.fromkeys(roles, False) | changed)
    schema = replace(schema, day_first=table.schema.day_first if table.schema else None)
    return _merged(table, convert(columns, schema, needed=roles), list(changed))


def reassign_like(table: Table, schema: Schema) -> Table:
    """A table with the metrics of a schema, and with its time and hosts if it has those columns."""
    own, present = table.schema or schema, {*table.unscored, *(table.feature_names or ())}

    def if_other(names: list[str], own_names: list[str]) -> list[str] | None:
        return names if names and names != own_names and present.issuperset(names) else None

    time = if_other(schema.time, own.time) or (True if schema.time else None)
    return reassign(table, schema.metrics, time, by=if_other(schema.hosts, own.hosts))


def _other_features(table: Table, features: Sequence[Column] | None) -> list[Column] | None:
    """None if the table has just these features, or has no names to match theirs by."""
    if features is None:
        return None
    wanted = as_list(features, "features")
    if table.feature_names is None and all(isinstance(name, str) for name in wanted):
        return None
    return None if wanted == table.feature_names else wanted


def _merged(old: Table, new: Table, changed: list[str]) -> Table:
    """The metrics and `changed` roles of the new table, with all the rest of the old."""
    assert new.schema is not None
    metrics, hosts = new.schema.metrics, new.schema.hosts
    categories = {name: keys for name, keys in old.categories.items() if name not in hosts}
    left_out = {n: why for n, why in (old.left_out | new.left_out).items() if n not in metrics}
    schema = None
    if old.schema is not None:
        fields = {f: getattr(new.schema, f) for role in changed for f in _SCHEMA_FIELDS[role]}
        schema = replace(
            old.schema, metrics=metrics, categories=list(categories), left_out=left_out, **fields
        )
    return replace(
        old,
        X=new.X,
        feature_names=old.feature_names and new.feature_names,
        categories=categories,
        left_out=left_out,
        schema=schema,
        unscored=new.unscored,
        **{field: getattr(new, field) for role in changed for field in _TABLE_FIELDS[role]},
    )


class _TableColumns(Columns):
    """A table's metrics, followed by its unscored columns."""

    def __init__(self, table: Table) -> None:
        self._X, n_metrics = table.X, table.X.shape[1]
        names = table.feature_names or (table.schema and table.schema.metrics)
        names = [*(names or (f"column_{p}" for p in range(n_metrics))), *table.unscored]
        super().__init__(names, [None] * n_metrics + [*table.unscored.values()], len(table))

    def metrics_besides(self, arguments: list[Any]) -> list[Column]:
        """The metrics that none of the arguments names. Each is a column, several, or a flag."""
        lists = (as_list(x, "by", takes_one=True) for x in arguments if not isinstance(x, bool))
        taken = {self.find(column) for listed in lists for column in listed}
        return [self.name_of(p) for p in range(self._X.shape[1]) if p not in taken]

    def cells(self, position: int) -> pa.ChunkedArray:
        cells = self._arrays[position]
        return as_cells(self._X[:, position]) if cells is None else cells

    def is_numeric(self, position: int) -> bool:
        return position < self._X.shape[1] or super().is_numeric(position)

    def floats(self, positions: Sequence[int]) -> np.ndarray:
        if max(positions, default=0) >= self._X.shape[1]:
            return super().floats(positions)
        is_whole = list(positions) == list(range(self._X.shape[1]))
        return self._X if is_whole else self._X[:, positions]
