"""Reading columns into a `Table`, each as its schema says."""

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
from fastx8.inputs.times import dated, holds_times, read_times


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
        None if columns.names is None else columns.names_of(metrics),
        hosts=_read_hosts(columns, schema.hosts),
        categories={
            n: read_category(columns.cells(p)) for n, p in present(schema.categories).items()
        },
        left_out=dict(schema.left_out),
        schema=schema,
        unscored=unscored,
    )
    if schema.label in others:
        table = _with_labels(table, columns, others[schema.label], "label" in needed)
    if schema.time:
        table = _with_times(table, columns, schema, "time" in needed or bool(schema.value))
    return pivot(columns, table) if schema.value else table


def _read_hosts(columns: Columns, names: list[str]) -> Keys | None:
    keys = [read_ids(columns, position) for position in columns.positions_of(names, "by")]
    if len(keys) > 1:
        return joined(keys, lambda *parts: "/".join(parts) if any(parts) else "").sorted()
    return keys[0].sorted() if keys else None


def _with_labels(table: Table, columns: Columns, position: int, is_needed: bool) -> Table:
    try:
        return replace(table, labels=read_labels(columns, position))
    except ValueError as error:
        if is_needed and not are_gaps(columns, as_text(columns.cells(position))).all():
            raise
        reason = {columns.name_of(position): f"it holds labels that cannot be read: {error}"}
        return replace(table, left_out=table.left_out | reason)


def _with_times(table: Table, columns: Columns, schema: Schema, is_needed: bool) -> Table:
    """The schema remembers how these times were read, so that later ones are read alike."""
    positions = columns.positions_of(schema.time, "time")
    try:
        times = read_times(columns, positions, schema.day_first)
    except ValueError as error:
        if is_needed:
            raise
        if holds_times(columns, positions[0]):  # a word below the times marks a summary
            refuse_totals(columns, columns.cells(positions[0]), pattern=r"\D+")
        reason = {schema.time[0]: f"it holds times that cannot be read: {error}"}
        return replace(table, left_out=table.left_out | reason, schema=replace(schema, time=[]))
    if schema.clock_counts and times.values.dtype.kind != "M":
        times = times._replace(values=times.values.astype(float))
    else:
        times = dated(times)
    counts = times.values.dtype.kind == "f" and bool(np.isfinite(times.values).any())
    schema = replace(schema, day_first=times.day_first, clock_counts=schema.clock_counts or counts)
    return replace(table, times=times.values, zone=times.zone, schema=schema)
