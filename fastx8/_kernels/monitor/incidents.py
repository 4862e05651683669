"""Rows in alert, gathered into incidents. A host has at most one open."""

from typing import Any

import numpy as np

from fastx8._kernels.monitor.records import ANOMALY, MINUTE, N_REASONS, SILENT
from fastx8._kernels.runtime import helper, inline
from fastx8._kernels.runtime.groups import GROUP, member

# An incident closes when its host has been out of alert for this long.
QUIET_SECONDS = 30 * MINUTE
_LEAST_SHARE = 0.15  # of the top reason's score, for another metric to be a reason too


@inline
def is_quiet(host: Any, time: float) -> bool:
    return time - host.alerted_at > max(QUIET_SECONDS, 1.5 * host.usual_gap)


@helper
def _start(incident: Any, code: int, start: float, kind: int) -> None:
    incident.host, incident.kind, incident.start = code, kind, start
    incident.is_open, incident.is_reported, incident.n_faults = 1, 0, 0
    incident.peak = 0.0
    for rank in range(N_REASONS):
        incident.metrics[rank] = -1


@helper
def write_silence(incident: Any, host: Any, code: int, end: float) -> None:
    """The incident of a host that has come back at `end`."""
    _start(incident, code, host.last + host.usual_gap - host.clock_shift, SILENT)
    incident.is_open, incident.is_reported = 0, host.is_reported_silent
    incident.end, incident.peak_time, incident.peak = end, incident.start, 1.0


@helper
def raise_alert(host: Any, metrics: np.ndarray, code: int, severity: float) -> None:
    """Open an incident or add to it. At a new peak, blame the most surprising metrics."""
    incident, time = host.incident, host.last - host.clock_shift
    if not incident.is_open:
        _start(incident, code, time, ANOMALY)
    host.alerted_at, incident.end = host.last, time
    if severity <= incident.peak:
        return
    incident.peak, incident.peak_time = severity, time
    if host.score < host.threshold:  # the alert is for a stuck or a lost metric alone
        return
    least = 1.0
    for rank in range(N_REASONS):
        best, most = -1, least
        for j in range(GROUP * len(metrics)):
            m, is_taken = member(metrics, j), False
            for earlier in range(rank):
                is_taken |= incident.metrics[earlier] == j
            if m.seen_at == host.last and m.surprise > most and not is_taken:
                best, most = j, m.surprise
        incident.metrics[rank] = best
        if best >= 0:
            incident.observed[rank] = member(metrics, best).value
            incident.expected[rank] = member(metrics, best).expected
            least = max(least, most**_LEAST_SHARE)


@inline
def note_fault(incident: Any, kind: int, metric: int, value: float, n_faults: int) -> None:
    """An incident keeps its first stuck or lost metric, and counts the most at one time."""
    if incident.kind == ANOMALY:
        incident.kind, incident.fault_metric, incident.fault_value = kind, metric, value
    incident.n_faults = max(incident.n_faults, n_faults)
