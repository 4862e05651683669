"""The monitor: fitting, watching and tuning."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from fastx8._base.checks import check_flag, check_number, check_threads
from fastx8._base.estimator import Estimator, State
from fastx8._kernels.monitor.alerts import set_thresholds
from fastx8._kernels.runtime import thread_limit
from fastx8.inputs import Column, Schema, as_columns, as_table, parse_times
from fastx8.monitor.batch import Batch, Host, check_zone, to_seconds
from fastx8.monitor.evaluation import AlertQuality, labels_of, quality_of
from fastx8.monitor.fleet import Fleet
from fastx8.monitor.history import survey
from fastx8.monitor.results import Bands, Watched, as_incidents
from fastx8.monitor.watching import Policy, current_incidents, latest_time, replay_batch

_MOST_ALERTS_PER_DAY = 24.0
_RATES_TRIED = (0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 1.0, 1.5, 2.0, 4.0)


@dataclass(frozen=True)
class Watchlist:
    """A fitted monitor. Only the fleet changes as rows come."""

    fleet: Fleet
    policy: Policy
    schema: Schema | None
    names: list[str] | None
    # What a new host starts from.
    step: float
    counters: np.ndarray
    tuning: AlertQuality | None = None

    def enrol(self, batch: Batch) -> np.ndarray:
        """The fleet's code for each host of the batch. Hosts with no rows in it are not added."""
        codes = self.fleet.find(batch.hosts)
        if (codes < 0).any():
            is_new = (codes < 0) & (np.bincount(batch.codes + 1, minlength=len(codes) + 1)[1:] > 0)
            hosts = [batch.hosts[n] for n in np.flatnonzero(is_new)]
            self.fleet.add(hosts, self.step, self.counters, kept=codes[codes >= 0])
            codes[is_new] = self.fleet.find(hosts)
        return codes


class Monitor(Estimator):
    """Watches the metrics of many hosts over time, and reports incidents.

    Each host and metric has its own baseline, with daily and weekly cycles. Every row is scored
    against a forecast from earlier rows only, and is then learned from.

    Parameters
    ----------
    time : column, or a date and a time column, optional
        Found by name if left out.
    by : column, list of columns or False, optional
        What tells hosts apart. Found by name if left out.
    alerts_per_day : float
        The false alerts to accept from each host a day, above 0 and up to 24.
    time_zone : str, optional
        For times in UTC or with offsets, the zone whose clock the cycles follow, such as
        "Europe/Paris". By default it is the zone of the history's times.
    n_threads : int, optional
        The most threads to use. Results do not depend on it.

    Attributes
    ----------
    hosts_ : list
    feature_names_in_ : ndarray of shape (n_features,)
    n_features_in_ : int
    counters_ : list
        The metrics that are scored as rates.
    step_ : timedelta64
        The usual time between a host's rows.
    learning_period_ : timedelta64
        How long a new host learns before it may alert. It also needs 30 rows.
    time_zone_ : str or None
        The zone that the cycles follow, or None if the times are local as written.
    bookmark : object
        Yours to set, to any value that JSON can hold, and saved with the monitor: how far the
        source of the rows has been read.
    schema_ : Schema or None
        What each column of the history was taken for.
    tuning_ : AlertQuality or None
        How the rate that `tune` chose did on the labelled rows.

    Examples
    --------
    >>> import fastx8 as fx
    >>> monitor = fx.Monitor(alerts_per_day=0.05).fit(fx.read_table("data/fleet_history.csv"))
    >>> seen = monitor.watch(fx.read_table("data/fleet_live.csv"))
    >>> [(i.host, i.reasons[0].metric) for i in seen.incidents if i.peak > 2]
    [('web-1', 'requests_per_s'), ('web-2', 'latency_ms'), ('web-3', 'memory_mb')]
    """

    bookmark: Any = None

    def __init__(
        self,
        time: Column | Sequence[Column] | None = None,
        by: Column | Sequence[Column] | bool | None = None,
        alerts_per_day: float = 0.5,
        time_zone: str | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.time = time
        self.by = by
        self.alerts_per_day = alerts_per_day
        self.time_zone = time_zone
        self.n_threads = n_threads

    def fit(self, history: Any, *, times: Any = None, hosts: Any = None) -> Self:
        """Learn each host's baselines and threshold. The history may hold unlabelled incidents.

        Parameters
        ----------
        history : frame, Table or array of shape (n_rows, n_features)
            Wide or long, in any order. Some host needs 30 rows over a day, or 1,000 over half an
            hour. Daily cycles take two days to show, and weekly ones two weeks.
        times, hosts : array-like of shape (n_rows,), optional
            For an array, which has no such columns.

        Returns
        -------
        self
        """
        time: Any = self.time
        if time is None and times is None and as_columns(history) is not None:
            time = True  # the column must be found, and be readable
        batch = Batch.of(as_table(history, time=time, by=self.by), times, hosts)
        with self._lock, thread_limit(check_threads(self.n_threads)):
            fitted = self._unfitted(batch)
            replay_batch(fitted.fleet, batch, fitted.fleet.find(batch.hosts), fitted.policy)
            self._fitted, self.bookmark = fitted, None
        return self

    def watch(
        self,
        rows: Any = None,
        *,
        times: Any = None,
        hosts: Any = None,
        now: Any = None,
        bands: bool = False,
    ) -> Watched:
        """Score new rows, then learn from them.

        Parameters
        ----------
        rows : frame, Table or array of shape (n_rows, n_features), optional
            With the history's columns. Each host's rows are taken in time order, and those that
            it has passed already are skipped. Leave it out to get only the open incidents.
        times, hosts : array-like of shape (n_rows,), optional
            For an array, which has no such columns.
        now : datetime, datetime64 or str, optional
            The present. Without it, a host is silent only if others have later rows.
        bands : bool
            Also give every metric's forecast, as `fastx8.plot.incidents` needs.

        Returns
        -------
        Watched
        """
        check_flag("bands", bands)
        with self._lock, thread_limit(check_threads(self.n_threads)):
            fitted = self._watchlist
            present = None if now is None else self._present(now)
            batch = self._batch(rows, times, hosts)
            codes, fleet = fitted.enrol(batch), fitted.fleet
            replayed = replay_batch(fleet, batch, codes, fitted.policy, bands)
            records = current_incidents(fleet.hosts, replayed.closed, present)
            metrics = self._metrics()
            incidents = as_incidents(records, fleet.ids, metrics, fleet.counters(records["host"]))
            is_learning = (codes >= 0) & (fleet.hosts["is_watched"][codes] == 0)
        assert batch.table.times is not None
        return Watched(
            replayed.severity,
            incidents,
            batch.table.times,
            [batch.hosts[n] for n in np.flatnonzero(is_learning)],
            Bands(replayed.bands[0], replayed.bands[1], replayed.bands[2], metrics)
            if bands
            else None,
            batch.codes,
            batch.hosts,
        )

    def tune(
        self, rows: Any, incidents: Any = None, *, times: Any = None, hosts: Any = None
    ) -> Self:
        """Set `alerts_per_day` to the rate with the best event F1, and keep that in `tuning_`.

        Parameters
        ----------
        rows : frame, Table or array of shape (n_rows, n_features)
            The history again, or rows that follow it. The monitor does not learn from them.
        incidents : frame or array-like of shape (n_rows,), optional
            A frame with `host`, `start` and `end`, or 1 for each row in an incident. By default,
            the labels in `rows`.
        times, hosts : array-like of shape (n_rows,), optional
            For an array, which has no such columns.

        Returns
        -------
        self
        """
        with self._lock, thread_limit(check_threads(self.n_threads)):
            fitted, batch = self._watchlist, self._batch(rows, times, hosts)
            if incidents is None:  # the history may have had no such column
                incidents = as_table(rows).labels
            labels = labels_of(batch, incidents)
            if not labels.any():
                raise ValueError("no row is in a labelled incident; set alerts_per_day= instead")
            codes = fitted.fleet.find(batch.hosts)
            own = fitted.fleet.take(codes[codes >= 0])
            is_history = np.nanmedian(batch.seconds) <= latest_time(own.hosts)
            start = self._unfitted(batch) if is_history else replace(fitted, fleet=own)
            qualities = {}
            for rate in _RATES_TRIED:
                trial = replace(start, fleet=start.fleet.take(range(len(start.fleet.ids))))
                set_thresholds(trial.fleet.hosts, rate)
                policy = fitted.policy._replace(alerts_per_day=rate)
                severity = replay_batch(trial.fleet, batch, trial.enrol(batch), policy).severity
                qualities[rate] = quality_of(batch, labels & (severity > 0), severity >= 1)
            # Of equally good rates, the middle one is farthest from both kinds of error.
            best = max(quality.f1 for quality in qualities.values())
            if not best:
                raise ValueError("no rate catches a labelled incident after the learning period")
            rates = [rate for rate, quality in qualities.items() if quality.f1 == best]
            self.set_alerts_per_day(rate := rates[len(rates) // 2])
            self._fitted = replace(self._fitted, tuning=qualities[rate])
        return self

    def set_alerts_per_day(self, alerts_per_day: float) -> Self:
        """Change the rate of a fitted monitor, from its next row on.

        Parameters
        ----------
        alerts_per_day : float

        Returns
        -------
        self
        """
        with self._lock:
            fitted, rate = self._watchlist, _check_rate(alerts_per_day)
            set_thresholds(fitted.fleet.hosts, rate)
            policy = fitted.policy._replace(alerts_per_day=rate)
            self._fitted = replace(fitted, policy=policy, tuning=None)
            self.alerts_per_day = alerts_per_day
        return self

    @property
    def hosts_(self) -> list[Host]:
        return list(self._watchlist.fleet.ids)

    @property
    def n_features_in_(self) -> int:
        return len(self._watchlist.counters)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self._watchlist.names is None:
            raise AttributeError("this monitor was fitted without feature names")
        return np.array(self._watchlist.names, object)

    @property
    def counters_(self) -> list[str | int]:
        metrics, is_counter = self._metrics(), self._watchlist.fleet.counters(slice(None))
        return [metrics[j] for j in np.flatnonzero(is_counter.any(axis=0))]

    @property
    def step_(self) -> np.timedelta64:
        return np.timedelta64(round(self._watchlist.step * 1000), "ms")

    @property
    def learning_period_(self) -> np.timedelta64:
        return np.timedelta64(round(self._watchlist.policy.learning_seconds), "s")

    @property
    def time_zone_(self) -> str | None:
        return self._watchlist.policy.zone

    @property
    def schema_(self) -> Schema | None:
        return self._watchlist.schema

    @property
    def tuning_(self) -> AlertQuality | None:
        return self._watchlist.tuning

    @property
    def _watchlist(self) -> Watchlist:
        try:
            return self._fitted
        except AttributeError:
            raise self._not_fitted() from None

    def _metrics(self) -> list[str | int]:
        return [*(self._watchlist.names or range(self.n_features_in_))]

    def _unfitted(self, history: Batch) -> Watchlist:
        """The history's hosts, before their first rows."""
        table, rate, zone = history.table, _check_rate(self.alerts_per_day), history.table.zone
        if self.time_zone is not None:
            check_zone(self.time_zone)
            if zone is None:
                raise ValueError("these times have no zone, so are local; leave time_zone= out")
            zone = self.time_zone
        found, fleet = survey(history), Fleet.empty(table.X.shape[1])
        present = np.flatnonzero(np.bincount(history.codes + 1)[1:])
        steps, counters = found.steps[present], found.counters[present]
        fleet.add([history.hosts[n] for n in present], steps, counters, kept=present[:0])
        policy = Policy(rate, found.learning_seconds, zone)
        usual = float(np.median(steps)), counters.mean(axis=0) >= 0.5
        return Watchlist(fleet, policy, table.schema, table.feature_names, *usual)

    def _batch(self, rows: Any, times: Any, hosts: Any) -> Batch:
        """Later rows, read as the history was."""
        fitted, width = self._watchlist, self.n_features_in_
        if rows is None:
            empty = replace(as_table(np.empty((0, width))), times=np.empty(0, "datetime64[us]"))
            return Batch.of(empty, times, hosts)
        if fitted.schema is None or times is not None or isinstance(rows, np.ndarray | list):
            table = as_table(rows, features=fitted.names)
        else:
            table = as_table(rows, schema=fitted.schema)
        batch = Batch.of(table, times, hosts)
        if table.X.shape[1] != width:
            raise ValueError(f"the rows have {table.X.shape[1]} metrics; the history had {width}")
        if (batch.table.hosts is None) != (fitted.fleet.ids[:1] == [None]):
            which = "no hosts" if batch.table.hosts is None else "hosts"
            raise ValueError(f"the rows have {which}, unlike the history")
        if not np.isnan(batch.seconds).all():
            self._check_zone(batch.table.zone, "the rows' times")
        return batch

    def _present(self, now: Any) -> float:
        parsed = parse_times(np.array([now]) if isinstance(now, np.datetime64) else [now], "now")
        if not isinstance(now, np.datetime64):  # which cannot say that it is in UTC
            self._check_zone(parsed.zone, "now")
        if np.isnan(seconds := to_seconds(parsed.values)[0]):
            raise ValueError(f"now must be a time; got {now!r}")
        return float(seconds)

    def _check_zone(self, zone: str | None, name: str) -> None:
        if (zone is None) != (self._watchlist.policy.zone is None):
            need = "have a zone or an offset" if zone is None else "be local, with no zone"
            raise ValueError(f"{name} must {need}, like the times of the history")

    def _to_state(self) -> State:
        with self._lock:  # `watch` changes the arrays in place
            fitted = self._watchlist
            return fitted.fleet.to_state() | {
                "policy": list(fitted.policy),
                "schema": fitted.schema and asdict(fitted.schema),
                "names": fitted.names,
                "bookmark": self.bookmark,
                "step": fitted.step,
                "counters": fitted.counters,
                "tuning": fitted.tuning and list(fitted.tuning),
            }

    def _restore(self, state: State, version: int) -> None:
        fleet, (rate, learning, zone) = Fleet.from_state(state), state["policy"]
        names, counters = state["names"], np.array(state["counters"], bool)
        width = fleet.n_metrics
        if counters.shape != (width,) or (names is not None and len(names) != width):
            raise ValueError("its metrics do not fit its baselines")
        self.bookmark = state["bookmark"]
        self._fitted = Watchlist(
            fleet,
            Policy(_check_rate(rate), check_number("learning period", learning, 0), zone),
            state["schema"] and Schema(**state["schema"]),
            names,
            check_number("step", state["step"], 0, open_low=True),
            counters,
            state["tuning"] and AlertQuality(*state["tuning"]),
        )


def _check_rate(alerts_per_day: Any) -> float:
    return check_number("alerts_per_day", alerts_per_day, 0, _MOST_ALERTS_PER_DAY, open_low=True)


def split_monitor(monitor: Monitor, hosts: Sequence[Host]) -> Monitor:
    """Copy the part of a monitor that watches some of its hosts, to run it elsewhere.

    Parameters
    ----------
    monitor : Monitor
    hosts : list
        Those that the monitor does not know are passed over.

    Returns
    -------
    Monitor
    """
    with monitor._lock:
        fitted, part = monitor._watchlist, Monitor(**monitor.get_params())
        codes = fitted.fleet.find(list(hosts))
        part._fitted = replace(fitted, fleet=fitted.fleet.take(codes[codes >= 0]))
    return part


def merge_monitors(monitors: Sequence[Monitor], into: Monitor | None = None) -> Monitor:
    """Join fitted monitors of the same metrics and different hosts.

    Parameters
    ----------
    monitors : list of Monitor
        The first one's settings are kept.
    into : Monitor, optional
        The monitor whose hosts they replace. By default a new one.

    Returns
    -------
    Monitor
    """
    first = monitors[0]
    if any(monitor._metrics() != first._metrics() for monitor in monitors):
        raise ValueError("the monitors watch different metrics")
    fleet = Fleet.joined([monitor._watchlist.fleet for monitor in monitors])
    merged = Monitor(**first.get_params()) if into is None else into
    with merged._lock:
        merged._fitted = replace(first._watchlist, fleet=fleet)
    return merged
