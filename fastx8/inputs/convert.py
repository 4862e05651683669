"""Reading columns by their schema."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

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
from fastx8.inputs.columns import Columns
from fastx8.inputs.ids import Keys, joined
from fastx8.inputs.pivot import pivot
from fastx8.inputs.schema import Schema
from fastx8.inputs.table import Table
from fastx8.inputs.times import dated, read_times


def convert(columns: Columns, schema: Schema, needed: Collection[str] = ()) -> Table:
    """Times or labels that cannot be read are left out, unless "time" or "label" is `needed`."""
    if columns.names is None and len(schema.columns) == columns.width:
        columns.names = schema.columns

    def present(names: Iterable[str]) -> dict[str, int]:
        return {name: p for name in names if (p := columns.find(name)) is not None}

    metrics = columns.positions_of([schema.value] if schema.value else schema.metrics, "features")
    if not metrics and columns.source:
        raise columns.error("found no column of numbers to score; pass features=NAMES")
    others = present(schema.left_out)
    columns.load(range(columns.width), floats=metrics)
    columns.skip_blank_rows(keep_inner=not others)
    unscored = {name: columns.cells(p) for name, p in others.items() if name != schema.label}
    for cells in unscored.values():
        refuse_totals(columns, cells)
    table = Table(
        read_numbers(columns, metrics) if metrics else np.empty((columns.n_rows, 0)),
        None if columns.names is None else list(map(columns.name_of, metrics)),
        hosts=_read_hosts(columns, schema.hosts),
        categories={
            n: read_category(columns.cells(p)) for n, p in present(schema.categories).items()
        },
        left_out=dict(schema.left_out),
        schema=schema,
        unscored=unscored,
    )
    if schema.label in others:
        try:
            table = replace(table, labels=read_labels(columns, others[schema.label]))
        except ValueError as error:
            texts = as_text(columns.cells(others[schema.label]))
            if "label" in needed and not are_gaps(columns, texts).all():
                raise
            table.left_out[schema.label] = f"it holds labels that cannot be read: {error}"
    if schema.time:
        try:
            table = _with_times(table, columns, schema)
        except ValueError as error:
            if "time" in needed or schema.value:
                raise
            table.left_out[schema.time[0]] = f"it holds times that cannot be read: {error}"
            table = replace(table, schema=replace(schema, time=[]))
    return pivot(columns, table) if schema.value else table


def _read_hosts(columns: Columns, names: list[str]) -> Keys | None:
    keys = [read_ids(columns, position) for position in columns.positions_of(names, "by")]
    if len(keys) > 1:
        return joined(keys, lambda *parts: "/".join(parts) if any(parts) else "").sorted()
    return keys[0].sorted() if keys else None


def _with_times(table: Table, columns: Columns, schema: Schema) -> Table:
    """The schema remembers how these times were read, so that later ones are read alike."""
    times = read_times(columns, columns.positions_of(schema.time, "time"), schema.day_first)
    if schema.clock_counts and times.values.dtype.kind != "M":
        times = times._replace(values=times.values.astype(float))
    else:
        times = dated(times)
    counts = times.values.dtype.kind == "f" and bool(np.isfinite(times.values).any())
    schema = replace(schema, day_first=times.day_first, clock_counts=schema.clock_counts or counts)
    return replace(table, times=times.values, zone=times.zone, schema=schema)
