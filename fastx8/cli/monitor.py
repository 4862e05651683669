"""`fastx8 monitor fit` and `fastx8 monitor watch`."""

import json
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fastx8 as fx
from fastx8.cli.following import (
    FileTail,
    RowReader,
    from_pipe,
    is_live,
    is_read_whole,
    rotated_rest,
)
from fastx8.cli.inputs import ModelFile, ModelOut, ReadingOptions, TableOptions, Threads
from fastx8.cli.output import new_axes, note, save_plot, say, working

if TYPE_CHECKING:
    from fastx8.inputs import Table
    from fastx8.monitor import Incident, Monitor, Watched

_INCIDENT_OPEN = 3
_SAVE_SECONDS = 60.0
_ROW = "{:6}  {:12}  {:20}  {:20}  {:>6}  {}"

Rate = Annotated[
    float | None, typer.Option(help="The false alerts to accept from each host a day (0.5).")
]


class EventFormat(StrEnum):
    table = "table"
    jsonl = "jsonl"


def fit(
    history: Annotated[Path, typer.Argument(help="Metrics, with times.", metavar="HISTORY")],
    out: ModelOut,
    reading: TableOptions,
    alerts_per_day: Rate = None,
    incidents: Annotated[
        Path | None, typer.Option(help="Tune the rate on this table of host, start and end.")
    ] = None,
    time_zone: Annotated[
        str | None, typer.Option(help="The clock that cycles follow, such as Europe/Paris.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Learn each host's baselines. With labels or --incidents, also tune the alert rate."""
    from fastx8.io import open_columns, open_file

    if incidents is not None and alerts_per_day is not None:
        raise typer.BadParameter("--alerts-per-day and --incidents each set the rate")
    table = reading.read(history)
    rate = {} if alerts_per_day is None else {"alerts_per_day": alerts_per_day}
    monitor = fx.Monitor(time_zone=time_zone, n_threads=threads).set_params(**rate)
    with working("Fitting"):
        monitor.fit(table)
        if incidents is not None:
            with open_file(incidents) as file:
                monitor.tune(table, open_columns(file))
        elif not rate and table.labels is not None and (table.labels == 1).any():
            monitor.tune(table)
    monitor.save(out)
    sizes = f"{monitor.n_features_in_:,} metrics of {len(monitor.hosts_):,} hosts"
    say(f"Learned {sizes} from {len(table):,} rows, one every {monitor.step_.item()}.")
    if table.left_out:
        say(f"Not scored: {', '.join(table.left_out)}.")
    if monitor.counters_:
        say(f"Counters, scored as rates: {', '.join(map(str, monitor.counters_))}.")
    say(f"A new host learns for {monitor.learning_period_.item()} before it may alert.")
    if best := monitor.tuning_:
        say(
            f"Tuned: {best.n_caught} of {best.n_incidents} labelled incidents caught, "
            f"with {best.n_false} false alerts."
        )
    say(f"Saved {monitor!r} to {out}.")


def watch(
    model: ModelFile,
    data: Annotated[
        Path, typer.Argument(help="A file, or - or a pipe for live rows.", metavar="DATA")
    ],
    reading: ReadingOptions,
    format: Annotated[
        EventFormat | None, typer.Option(help="By default table in a terminal, else jsonl.")
    ] = None,
    save: Annotated[bool, typer.Option(help="Keep what is learned, in MODEL.")] = True,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit with 3 if an incident is open at the end.")
    ] = False,
    clock: Annotated[
        bool, typer.Option("--clock", help="Judge silence by this machine's clock too.")
    ] = False,
    alerts_per_day: Rate = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the worst host of a file.")] = None,
) -> None:
    """Print each incident as it opens and closes. Rows that the model has passed are skipped."""
    if plot is not None and is_live(data):
        raise typer.BadParameter("--plot needs a file, not a live stream")
    if save and is_live(model):
        raise typer.BadParameter("a model from a pipe cannot be saved; pass --no-save")
    options = reading.file_options()
    with _alone_with(model, save):
        monitor = fx.load(model, fx.Monitor)
        if monitor.schema_ is None or not monitor.schema_.time:
            raise ValueError(f"{model} was fitted to an array, so it knows no columns to read")
        if alerts_per_day is not None:
            monitor.set_alerts_per_day(alerts_per_day)
        format = format or (EventFormat.table if sys.stdout.isatty() else EventFormat.jsonl)
        session = WatchSession(monitor, model if save else None, format, clock)
        reader = RowReader(str(data), monitor.schema_, options)
        if plot is not None or is_read_whole(data):
            seen = session.watch(_whole_table(data, monitor, options), bands=plot is not None)
        elif is_live(data):
            session.follow(from_pipe(data, reader))
        else:
            with open(data, "rb") as file:
                tail = FileTail(file, monitor.bookmark)
                if monitor.bookmark and not tail.is_resumed:
                    old_reader = RowReader(f"{data} before its rotation", monitor.schema_, options)
                    session.follow(rotated_rest(data, monitor.bookmark, old_reader))
                session.follow(tail.tables(reader))
                if session.n_rows or reader.is_resumed:
                    monitor.bookmark = tail.bookmark()
                elif tail.n_lines > 1:
                    raise ValueError(f"no row of {data} could be read")
        if reader.n_bad and not session.n_rows and not reader.is_resumed:
            raise ValueError(f"no row of {data} could be read")
        n_open = session.finish()
    if plot is not None:
        save_plot(fx.plot.incidents(seen, ax=new_axes()), plot)
    if exit_code and n_open:
        raise typer.Exit(_INCIDENT_OPEN)


def _whole_table(path: Path, monitor: "Monitor", options: dict[str, Any]) -> "Table":
    from fastx8.inputs import as_table
    from fastx8.io import open_columns, open_file

    with working(f"Reading {path}"), open_file(path, **options) as file:
        return as_table(open_columns(file), schema=monitor.schema_)


@contextmanager
def _alone_with(model: Path, saves: bool) -> Iterator[None]:
    """Refuse a second watch of a model, as from cron while the last still runs."""
    if not saves or sys.platform == "win32":
        yield
        return
    import fcntl

    # Saving replaces the model's file, so the lock is on one beside it.
    target = model.resolve()
    with open(target.with_name(f".{target.name}.lock"), "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(f"another watch is using {model}") from None
        yield


class WatchSession:
    """Prints incidents before it saves, so that a crash may repeat one but never loses one."""

    def __init__(
        self, monitor: "Monitor", path: Path | None, format: EventFormat, clock: bool
    ) -> None:
        self._monitor, self._path, self._format, self._clock = monitor, path, format, clock
        self._saved_at, self._is_unsaved, self._has_printed = time.monotonic(), False, False
        self._learning: set[str] = set()
        self.n_rows = self._n_skipped = 0

    def follow(self, tables: Iterable["Table | None"]) -> None:
        """Watch until the tables end, or until a signal, which takes effect between batches."""
        stops: list[int] = []
        signals = (signal.SIGINT, signal.SIGTERM)
        handlers = [signal.signal(each, lambda got, _: stops.append(got)) for each in signals]
        try:
            for table in tables:
                self._take(table)
                if stops:
                    self._save()
                    raise typer.Exit(128 + stops[0])
                if self._is_unsaved and time.monotonic() - self._saved_at > _SAVE_SECONDS:
                    self._save()
        finally:
            for each, handler in zip(signals, handlers, strict=True):
                signal.signal(each, handler)

    def watch(self, table: "Table | None", **options: Any) -> "Watched":
        seen = self._monitor.watch(table, **options)
        self.n_rows += len(seen.severity)
        self._n_skipped += int(seen.skipped.sum())
        self._is_unsaved |= table is not None
        for host in seen.learning:
            if str(host) not in self._learning:
                self._learning.add(str(host))
                period = self._monitor.learning_period_.item()
                note(f"{host!r} is new, and raises no alert in its first {period}.")
        events = [(i.start, "open", i) for i in seen.incidents if i.is_new]
        events += [(i.end, "closed", i) for i in seen.incidents if i.end is not None]
        for _, event, incident in sorted(events, key=lambda event: event[0]):
            self._print(event, incident)
        if events:
            sys.stdout.flush()
            self._is_unsaved, self._saved_at = True, self._saved_at - 0.9 * _SAVE_SECONDS
        return seen

    def finish(self) -> int:
        """Save, and count the open incidents."""
        n_open = sum(i.end is None for i in self.watch(None, now=self._now()).incidents)
        self._save()
        skipped = f", of which {self._n_skipped:,} were not new" if self._n_skipped else ""
        note(f"Watched {self.n_rows:,} rows{skipped}. Open incidents: {n_open:,}.")
        return n_open

    def _take(self, table: "Table | None") -> None:
        if table is None:
            if self._clock:
                self.watch(None, now=self._now())
            return
        try:
            self.watch(table)
        except ValueError as error:  # such as a time with no zone among times with one
            if not self.n_rows:
                raise
            note(f"warning: skipped {len(table):,} rows: {error}")

    def _now(self) -> datetime | None:
        if not self._clock:
            return None
        return datetime.now(None if self._monitor.time_zone_ is None else UTC)

    def _save(self) -> None:
        if self._path is not None:
            self._monitor.save(self._path)
        self._saved_at, self._is_unsaved = time.monotonic(), False

    def _print(self, event: str, incident: "Incident") -> None:
        zone = "" if self._monitor.time_zone_ is None else "Z"
        start = f"{incident.start.astype('datetime64[s]')}{zone}"
        is_over = event == "closed" and incident.end is not None
        end = f"{incident.end.astype('datetime64[s]')}{zone}" if is_over else None  # type: ignore[union-attr]
        if self._format == EventFormat.table:
            if not self._has_printed:
                say(_ROW.format("event", "host", "start", "end", "peak", "reasons"), "bold")
            host, peak = "" if incident.host is None else str(incident.host), f"{incident.peak:.1f}"
            say(_ROW.format(event, host, start, end or "", peak, incident.why))
        else:
            reasons = [
                {"kind": r.kind, "metric": r.metric}
                | {"observed": _finite(r.observed), "expected": _finite(r.expected)}
                for r in incident.reasons
            ]
            record = {"event": event, "host": incident.host, "start": start, "end": end}
            details = {"peak": incident.peak, "why": incident.why, "reasons": reasons}
            print(json.dumps(record | details))
        self._has_printed = True


def _finite(number: float) -> float | None:
    return number if abs(number) < float("inf") else None
