"""What `watch` gives: a severity for each row, and incidents with their reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastx8._base.tabular import Tabular
from fastx8._kernels.monitor.readings import LARGEST
from fastx8._kernels.monitor.records import ANOMALY, LOST, SILENT, STUCK
from fastx8.anomaly import describe
from fastx8.monitor.batch import Host, to_times

_KINDS = {ANOMALY: "anomaly", STUCK: "stuck", LOST: "lost", SILENT: "silent"}


class Reason(NamedTuple):
    """One cause of an incident. `str` gives it in words.

    Attributes
    ----------
    kind : {"anomaly", "rate", "stuck", "lost", "silent"}
        "rate" is an anomaly in a counter, whose values are then its rise a second.
    metric : str, int or None
        A name, or a position where there are none. None for a silent host.
    observed, expected : float
        At the incident's peak. NaN where they do not apply.
    n_others : int
        How many more metrics were stuck or lost at the same time.
    """

    kind: str
    metric: str | int | None = None
    observed: float = np.nan
    expected: float = np.nan
    n_others: int = 0

    def __str__(self) -> str:
        if self.metric is None:
            return "the host is silent"
        name = self.metric if isinstance(self.metric, str) else f"column {self.metric}"
        others = f" (and {self.n_others} more stuck or lost)" if self.n_others else ""
        if self.kind == "stuck":
            return f"{name} is stuck at {self.observed:.6g}{others}"
        if self.kind == "lost":
            return f"{name} has no values{others}"
        return describe(name + "/s" * (self.kind == "rate"), self.observed, self.expected)


@dataclass(frozen=True)
class Incident:
    """A stretch of time in which one host needed attention. Its host and start identify it.

    Attributes
    ----------
    host : str, int or None
        None if the data has no hosts.
    start : datetime64
        In UTC if the data's times have a zone, and otherwise as written.
    end : datetime64 or None
        The last time in alert, or None while the incident is open.
    peak : float
        The highest severity so far.
    reasons : tuple of Reason
        The metrics most to blame at the peak, and any stuck or lost one; the likeliest first.
    is_new : bool
        Whether no earlier call has reported it.
    """

    host: Host
    start: np.datetime64
    end: np.datetime64 | None
    peak: float
    reasons: tuple[Reason, ...]
    is_new: bool = True

    @property
    def why(self) -> str:
        """The reasons in one line."""
        return "; ".join(map(str, self.reasons))

    def __str__(self) -> str:
        start, end = (
            "now" if time is None else np.datetime_as_string(time, "s")
            for time in (self.start, self.end)
        )
        host = "" if self.host is None else f"{self.host}, "
        return f"{host}{start} to {end}, peak {self.peak:.1f}: {self.why}"


class Incidents(Tabular, list[Incident]):
    """A list of `Incident`, in order of start, that also converts to a frame."""

    def to_dict(self) -> dict[str, np.ndarray]:
        """Give the columns `host`, `start`, `end` (NaT while open), `peak` and `reasons`.

        Returns
        -------
        dict of str to ndarray
        """
        hosts = [incident.host for incident in self]
        are_numbers = set(map(type, hosts)) == {int}
        names = ["" if host is None else str(host) for host in hosts]
        return {
            "host": np.array(hosts) if are_numbers else np.array(names, object),
            "start": np.array([incident.start for incident in self], "datetime64[us]"),
            "end": np.array([incident.end for incident in self], "datetime64[us]"),
            "peak": np.array([incident.peak for incident in self], float),
            "reasons": np.array([incident.why for incident in self], object),
        }


class Bands(NamedTuple):
    """Each metric against its forecast, as arrays of shape (n_rows, n_features).

    Attributes
    ----------
    observed : ndarray
        The readings; for a counter, its rise a second.
    expected, spread : ndarray
        The forecast and its standard deviation.
    metrics : list of str or int
        The columns' names, or their positions.
    """

    observed: np.ndarray
    expected: np.ndarray
    spread: np.ndarray
    metrics: list[str | int]


@dataclass(frozen=True, eq=False, repr=False)
class Watched(Tabular):
    """What a monitor saw in some rows. Arrays have one value a row, in the order given.

    Attributes
    ----------
    severity : ndarray of shape (n_rows,)
        The row's score as a multiple of its host's threshold, so 1 and above is in alert. It is 0
        while a host is learning, and NaN for a skipped row.
    incidents : Incidents
        Those that closed in these rows, and all that are open, on any host.
    times : ndarray of shape (n_rows,)
    learning : list
        The hosts in these rows that are still too new to alert.
    bands : Bands or None
        Only if `watch` was asked for them.
    """

    severity: np.ndarray
    incidents: Incidents
    times: np.ndarray
    learning: list[Host]
    bands: Bands | None
    _codes: np.ndarray
    _ids: list[Host]

    @property
    def alerting(self) -> np.ndarray:
        """Whether each row is in alert."""
        return self.severity >= 1

    @property
    def skipped(self) -> np.ndarray:
        """Whether each row was late, repeated, far in the future, or had no time or host."""
        return np.isnan(self.severity)

    @property
    def hosts(self) -> np.ndarray:
        """Each row's host."""
        return np.array([*self._ids, None], object)[self._codes]

    def to_dict(self) -> dict[str, np.ndarray]:
        """Give the columns `time`, `host` (as text), `severity` and `alerting`.

        Returns
        -------
        dict of str to ndarray
        """
        names = ["" if host is None else str(host) for host in (*self._ids, None)]
        keys = {"time": self.times, "host": np.array(names, object)[self._codes]}
        return keys | {"severity": self.severity, "alerting": self.alerting}

    def __repr__(self) -> str:
        rows = f"{len(self.severity):,} rows, {self.alerting.sum():,} in alert"
        return f"<Watched: {rows}, {len(self.incidents):,} incidents>"


def as_incidents(
    records: np.ndarray, ids: list[Host], metrics: Sequence[str | int], counters: np.ndarray
) -> Incidents:
    """Name the hosts and metrics of the kernels' records. `counters` has a row for each record."""
    found = Incidents()
    if not len(records):
        return found
    columns: dict[str, Any] = {name: records[name].tolist() for name in records.dtype.names or ()}
    starts, ends = to_times(records["start"]), to_times(records["end"])
    for n, code in enumerate(columns["host"]):
        kind, reasons = columns["kind"][n], []
        if kind == SILENT:
            reasons.append(Reason("silent"))
        elif kind != ANOMALY:
            value = columns["fault_value"][n] if kind == STUCK else np.nan
            metric, n_others = metrics[columns["fault_metric"][n]], columns["n_faults"][n] - 1
            reasons.append(Reason(_KINDS[kind], metric, value, n_others=n_others))
        blamed = (columns[name][n] for name in ("metrics", "observed", "expected"))
        for j, observed, expected in zip(*blamed, strict=True):
            if j >= 0:
                observed *= np.inf if abs(observed) >= LARGEST else 1
                word = "rate" if counters[n, j] else "anomaly"
                reasons.append(Reason(word, metrics[j], observed, expected))
        if kind == STUCK and not reasons[0].observed:  # a drop to zero is likelier an outage
            reasons.append(reasons.pop(0))
        end, is_new = None if columns["is_open"][n] else ends[n], not columns["is_reported"][n]
        found.append(Incident(ids[code], starts[n], end, columns["peak"][n], (*reasons,), is_new))
    found.sort(key=lambda incident: (incident.start, str(incident.host)))
    return found
