"""A monitor on a cluster. Hosts are independent, so each partition takes whole hosts."""

from dataclasses import replace
from typing import Any

import dask
import dask.dataframe as dd

from fastx8.distributed.graphs import Box, task
from fastx8.inputs import Schema, as_table, find_schema
from fastx8.monitor import Incidents, Monitor, merge_monitors, split_monitor


def fit_monitor(monitor: Monitor, history: dd.DataFrame) -> Monitor:
    """Fit a monitor to a Dask frame, with its hosts spread over the workers.

    Parameters
    ----------
    monitor : Monitor
        It is fitted in place, as by `monitor.fit`.
    history : dask.dataframe.DataFrame
        Wide or long, with a column of hosts. One host's rows must fit in a worker's memory.

    Returns
    -------
    Monitor
    """
    _check(monitor, history)
    firsts = (part.head(10_000) for part in history.partitions)
    if (first := next(filter(len, firsts), None)) is None:
        raise ValueError("too little history: the frame has no rows")
    schema = find_schema(first, time=monitor.time or True, by=monitor.by)
    parts = _by_host(history, schema)
    assert schema is not None
    if schema.value:  # a partition of a long table may lack some metrics
        open_ended = Box(replace(schema, metrics=[]))
        found = dask.compute(*(task(_metrics_in, part, open_ended) for part in parts))
        names = [*schema.metrics, *(name for names in found for name in names)]
        schema = replace(schema, metrics=list(dict.fromkeys(names)))
    settings = Box((monitor.get_params(), schema))
    results = dask.compute(*(task(_fit, part, settings) for part in parts))
    fitted = [result for result in results if isinstance(result, Monitor)]
    if not fitted:
        raise next(result for result in results if result is not None)
    merge_monitors(fitted, into=monitor)
    # Partitions with only young hosts cannot be fitted alone. Their hosts join as new ones.
    for part, result in zip(parts, results, strict=True):
        if isinstance(result, ValueError):
            monitor.watch(part.compute())
    return monitor


def watch(monitor: Monitor, rows: dd.DataFrame) -> Incidents:
    """Take a fitted monitor through the rows of a Dask frame, as `monitor.watch` does.

    Parameters
    ----------
    monitor : Monitor
        It learns from the rows, in place. Nothing else may use it meanwhile.
    rows : dask.dataframe.DataFrame

    Returns
    -------
    Incidents
        Those that closed in these rows, and all that are open.
    """
    _check(monitor, rows)
    schema = monitor.schema_
    parts = dask.persist(*_by_host(rows, schema))
    groups = dask.compute(*(task(_hosts_in, part, Box(schema)) for part in parts))
    calls = [
        task(_watch, part, Box(split_monitor(monitor, hosts)))
        for part, hosts in zip(parts, groups, strict=True)
        if hosts
    ]
    results = dask.compute(*calls)
    present = {str(host) for hosts in groups for host in hosts}
    absent = split_monitor(monitor, [host for host in monitor.hosts_ if str(host) not in present])
    merge_monitors([absent, *(part for part, _ in results)], into=monitor)

    # Only now is it known which hosts fell silent while those of other partitions went on.
    first_seen = {(str(i.host), i.start): i for _, found in results for i in found}
    latest = {(str(i.host), i.start): i for i in monitor.watch().incidents}
    for key in latest.keys() & first_seen.keys():
        latest[key] = replace(latest[key], is_new=first_seen[key].is_new)
    merged = first_seen | latest
    return Incidents(merged[key] for key in sorted(merged, key=lambda key: key[::-1]))


def _check(monitor: Monitor, frame: dd.DataFrame) -> None:
    if not isinstance(monitor, Monitor):
        raise TypeError(f"monitor must be a Monitor; got {type(monitor).__name__}")
    if not isinstance(frame, dd.DataFrame):
        raise TypeError(f"the rows must be a Dask frame; got {type(frame).__name__}")


def _by_host(frame: dd.DataFrame, schema: Schema | None) -> list[Any]:
    if schema is None or not schema.hosts:
        raise ValueError(
            "a cluster shares out hosts, and there are none; name their column with by="
        )
    if not {*schema.hosts, *schema.time} <= set(frame.columns):
        frame = frame.reset_index()
    return list(frame.shuffle(on=schema.hosts, shuffle_method="tasks").to_delayed())


def _metrics_in(part: Any, schema: Box) -> list[str]:
    return as_table(part, schema=schema.value).feature_names or [] if len(part) else []


def _hosts_in(part: Any, schema: Box) -> list[Any]:
    hosts = as_table(part, schema=schema.value).hosts if len(part) else None
    return [] if hosts is None else hosts.ids.tolist()


def _fit(part: Any, settings: Box) -> Monitor | ValueError | None:
    params, schema = settings.value
    if not len(part):
        return None
    try:
        return Monitor(**params).fit(as_table(part, schema=schema))
    except ValueError as error:
        if not str(error).startswith("too little history"):
            raise
        return error


def _watch(part: Any, boxed: Box) -> tuple[Monitor, list[Any]]:
    monitor = split_monitor(boxed.value, boxed.value.hosts_)  # a task may run twice
    return monitor, list(monitor.watch(part).incidents)
