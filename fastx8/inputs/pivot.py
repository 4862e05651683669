"""A long table, with a row for each reading, as a wide one, with a column for each metric."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fastx8._base.checks import require_memory
from fastx8.inputs.cells import read_category
from fastx8.inputs.columns import Columns
from fastx8.inputs.ids import Keys, combined, encode, joined
from fastx8.inputs.table import Table

MAX_SERIES = 20_000


def pivot(columns: Columns, long: Table) -> Table:
    """Rows come in order of time and then of host. The metrics are the schema's, if it has any."""
    schema, times, hosts, values = long.schema, long.times, long.hosts, long.X[:, 0].astype(float)
    assert schema is not None
    assert times is not None
    columns.refuse(columns.positions_of(schema.time, "time")[0], np.isnan(times), "time")
    series = _series_of(columns, schema.series)
    names = schema.metrics or series.ids.tolist()
    if len(names) > MAX_SERIES:
        raise columns.error(
            f"{schema.series} name {len(names):,} metrics, and the limit is {MAX_SERIES:,}; "
            "name the columns that tell hosts apart with by="
        )
    rows = _rows_of(times, hosts)
    require_memory(8.0 * len(rows.ids) * len(names), "a column for each metric of a long table")

    place_of = {name: place for place, name in enumerate(names)}
    # Readings of metrics that are not wanted go to a spare last column.
    places = np.array([place_of.get(name, -1) for name in series.ids.tolist()], int)[series.codes]
    places[np.isnan(values)] = -1
    wide = np.full((len(rows.ids), len(names) + 1), np.nan, order="F")
    wide[rows.codes, places] = values
    if (lost := (wide[rows.codes, places] != values) & (places >= 0)).any():
        row = int(lost.argmax())
        raise columns.error(
            f"{names[places[row]]!r} has two values for one host at {times[row]}; "
            "name the columns that tell them apart with by="
        )

    keys = {n: cells for n, cells in long.unscored.items() if n in (*schema.time, *schema.hosts)}
    table = replace(long, unscored=keys)[_one_reading_each(rows, long.labels)]
    return replace(
        table, X=wide[:, :-1], feature_names=names, schema=replace(schema, metrics=names)
    )


def _rows_of(times: np.ndarray, hosts: Keys | None) -> Keys:
    """Each reading's row in the wide table."""
    moments = encode(times.view(np.int64), "times")
    moments = Keys(moments.codes, moments.ids.view(times.dtype)).sorted()
    return combined([moments.codes] + ([] if hosts is None else [hosts.codes])).sorted()


def _one_reading_each(rows: Keys, labels: np.ndarray | None) -> np.ndarray:
    """The reading that gives each row its time, host and label: an anomalous one, if any is."""
    readings = np.empty(len(rows.ids), int)
    readings[rows.codes] = np.arange(len(rows.codes))
    if labels is not None:
        readings[rows.codes[labels == 1]] = np.flatnonzero(labels == 1)
    return readings


def _series_of(columns: Columns, names: list[str]) -> Keys:
    """Each row's metric, in order of first appearance, such as `cpu` or `cpu{mode=idle}`."""
    positions = columns.positions_of(names, "the names of the metrics")
    parts = [read_category(columns.cells(position)) for position in positions]
    columns.refuse(positions[0], parts[0].codes < 0, "name")

    def spelled(metric: str, *tags: str) -> str:
        pairs = [f"{name}={tag}" for name, tag in zip(names[1:], tags, strict=True) if tag]
        return f"{metric}{{{','.join(pairs)}}}" if pairs else metric

    return joined(parts, spelled)
