"""How well alerts match labelled incidents, counted by events and not by rows."""

from typing import Any, NamedTuple

import numpy as np

from fastx8._kernels.monitor.incidents import QUIET_SECONDS
from fastx8._kernels.monitor.records import DAY, MINUTE
from fastx8.anomaly import anomaly_mask
from fastx8.inputs import Table, as_columns, as_text, parse_times
from fastx8.monitor.batch import Batch, by_host, to_seconds

_EARLY, _LATE = 5 * MINUTE, 30 * MINUTE


class AlertQuality(NamedTuple):
    """Alerts against labelled incidents, over all hosts.

    An incident is caught by an alert from 5 minutes before it to 30 after. Rows in alert at most
    30 minutes apart are one alert, which is false if it touches no such window.

    Attributes
    ----------
    f1 : float
        2 × caught / (caught + incidents + false).
    n_incidents, n_caught, n_false : int
    false_per_day : float
        False alerts a host and day.
    normal_in_alert : float
        The share of the rows outside every window that are in alert.
    """

    f1: float
    n_incidents: int
    n_caught: int
    n_false: int
    false_per_day: float
    normal_in_alert: float


def alert_quality(labels: Any, alerting: Any, times: Any, hosts: Any = None) -> AlertQuality:
    """Score any tool's alerts against labelled rows, by events.

    Parameters
    ----------
    labels, alerting : array-like of shape (n_rows,)
        1 or True for a row in an incident, and for a row in alert.
    times : array-like of shape (n_rows,)
    hosts : array-like of shape (n_rows,), optional

    Returns
    -------
    AlertQuality

    Examples
    --------
    >>> hours = np.datetime64("2025-03-01T00") + np.arange(6)
    >>> alert_quality([0, 1, 1, 0, 0, 0], [0, 0, 1, 0, 0, 1], hours).f1
    0.6666666666666666
    """
    n_rows = len(times)
    batch = Batch.of(Table(np.empty((n_rows, 0))), times, hosts)
    masks = anomaly_mask("labels", labels, n_rows), anomaly_mask("alerting", alerting, n_rows)
    return quality_of(batch, *masks)


def quality_of(batch: Batch, labels: np.ndarray, alerting: np.ndarray) -> AlertQuality:
    order, bounds = by_host(batch.codes, batch.seconds, len(batch.hosts))
    n_incidents = n_caught = n_false = n_normal = n_normal_alerting = 0
    days = 0.0
    for rows in filter(len, np.split(order, bounds[1:-1])):
        times, alerts = batch.seconds[rows], alerting[rows]
        edges = np.flatnonzero(np.diff(labels[rows], prepend=False, append=False))
        in_window = np.zeros(len(rows), bool)
        for first, stop in edges.reshape(-1, 2):
            low = np.searchsorted(times, times[first] - _EARLY)
            high = np.searchsorted(times, times[stop - 1] + _LATE, side="right")
            in_window[low:high] = True
            n_incidents, n_caught = n_incidents + 1, n_caught + bool(alerts[low:high].any())
        alert_of = np.cumsum(np.diff(times[alerts], prepend=-np.inf) > QUIET_SECONDS)
        n_false += len(set(alert_of.tolist()) - set(alert_of[in_window[alerts]].tolist()))
        n_normal += int((~in_window).sum())
        n_normal_alerting += int((alerts & ~in_window).sum())
        days += float(times[-1] - times[0]) / DAY
    f1 = 2 * n_caught / max(n_caught + n_incidents + n_false, 1)
    rates = n_false / days if days else 0.0, n_normal_alerting / max(n_normal, 1)
    return AlertQuality(f1, n_incidents, n_caught, n_false, *rates)


def labels_of(batch: Batch, incidents: Any) -> np.ndarray:
    """Which rows are in an incident: by a label a row, or by a table of hosts, starts and ends."""
    if incidents is None:
        raise ValueError("tuning needs incidents=, or a column of labels in the data")
    columns = as_columns(incidents)
    if columns is None or columns.width == 1:
        return anomaly_mask("incidents", incidents, len(batch.seconds))
    starts, ends = (
        to_seconds(parse_times(columns.cells(position), "incidents").values)
        for position in columns.positions_of(["start", "end"], "incidents")
    )
    schema, codes = batch.table.schema, [None] * columns.n_rows
    names = ["host", *(schema.hosts if schema else ())]
    found = [position for position in map(columns.find, names) if position is not None]
    if found and batch.table.hosts is not None:
        known: dict[str, Any] = {str(host): code for code, host in enumerate(batch.hosts)}
        codes = [known.get(host, -2) for host in as_text(columns.cells(found[0])).to_pylist()]
    elif len(batch.hosts) > 1:
        raise ValueError("incidents needs a column 'host', beside 'start' and 'end'")
    labels = np.zeros(len(batch.seconds), bool)
    for code, start, end in zip(codes, starts, ends, strict=True):
        is_during = (batch.seconds >= start) & ~(batch.seconds > end)  # an open one has no end
        labels |= is_during if code is None else is_during & (batch.codes == code)
    return labels
