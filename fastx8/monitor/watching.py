"""Taking a batch through the kernels, and finding the hosts that it left silent."""

from typing import NamedTuple

import numpy as np

from fastx8._base.checks import require_memory
from fastx8._kernels.anomaly.chunks import as_chunk
from fastx8._kernels.arrays import read_only
from fastx8._kernels.monitor.clock import LEAST_PAUSE, PATIENCE, unfold
from fastx8._kernels.monitor.records import DAY, INCIDENT, SILENT
from fastx8._kernels.monitor.replay import replay
from fastx8._kernels.runtime import new_queue, thread_count
from fastx8.monitor.batch import Batch, by_host, on_wall_clock
from fastx8.monitor.fleet import Fleet

# A kernel call takes about this many cells, which stay in the cache for all the hosts of a share.
_CHUNK_CELLS, _LEAST_RUN = 2**18, 16
# A silent host has left after a day, or after this many of its steps if that is longer.
_LEAVING_STEPS = 10
# What `is_reported_silent` says of a silence.
_OPENED, _CLOSED = 1, 2


class Policy(NamedTuple):
    alerts_per_day: float
    learning_seconds: float
    zone: str | None  # whose clock the cycles follow; None if the times are local as written


class Replayed(NamedTuple):
    severity: np.ndarray  # (rows,)
    closed: np.ndarray  # INCIDENT records
    bands: np.ndarray  # (3, rows or 0, metrics): observed, expected and spread


def replay_batch(
    fleet: Fleet, batch: Batch, codes: np.ndarray, policy: Policy, with_bands: bool = False
) -> Replayed:
    """Score and learn each row. `codes` are the fleet's for `batch.hosts`."""
    X, n_metrics = batch.table.X, batch.table.X.shape[1]
    require_memory(24.0 * X.size * with_bands, f"the bands of {len(X):,} rows")
    if policy.zone is None:
        local = batch.seconds
        times = unfold(fleet.arrays[0], np.append(codes, -1)[batch.codes], local)
    else:
        times, local = batch.seconds, on_wall_clock(batch.seconds, policy.zone)
    order, bounds = by_host(batch.codes, times, len(codes))
    tasks = np.flatnonzero(np.diff(bounds))
    _set_phases(fleet.hosts, codes[tasks], local[order[bounds[tasks]]])

    severity, closed = np.full(len(X), np.nan), [np.empty(0, INCIDENT)]
    bands = np.full((3, len(X) * with_bands, n_metrics), np.nan)
    settings = policy.alerts_per_day, policy.learning_seconds, policy.zone is None
    chunk, rows = as_chunk(X), (order, read_only(times), read_only(local))
    codes, starts, ends = codes[tasks], bounds[tasks], bounds[tasks + 1]
    while len(codes):
        # Each host takes a run of rows at a time, so that all threads have work.
        run = max(_CHUNK_CELLS // (n_metrics * len(codes)), _LEAST_RUN)
        stops = np.minimum(starts + run, ends)
        # A row closes at most an incident and a silence.
        room = np.empty((len(codes), 2 * (stops - starts).max()), INCIDENT)
        n_closed = np.empty(len(codes), np.int64)
        out, shares = (severity, bands, room, n_closed), (new_queue(), 2 * thread_count())
        replay(tuple(fleet.arrays), chunk, (codes, starts, stops, *rows), settings, out, shares)
        closed += [room[task, : n_closed[task]].copy() for task in np.flatnonzero(n_closed)]
        codes, starts, ends = (array[stops < ends] for array in (codes, stops, ends))
    _confirm_leaps(fleet.hosts)
    return Replayed(severity, np.concatenate(closed, dtype=INCIDENT), bands)


def _set_phases(hosts: np.ndarray, codes: np.ndarray, firsts: np.ndarray) -> None:
    """Keep a new host's rows clear of the edges of its slots, where jitter would move them."""
    if (is_new := hosts["n_rows"][codes] == 0).any():
        codes, firsts = codes[is_new], firsts[is_new]
        step = np.minimum(hosts["usual_gap"][codes], hosts["slot_seconds"][codes])
        hosts["phase"][codes] = step / 2 - firsts % step


def _confirm_leaps(hosts: np.ndarray) -> None:
    """Keep as a host's `lead` only the part of its leaps that no other host's clock has reached.

    So one wrong clock cannot make all other hosts look silent.
    """
    if len(hosts):
        last = hosts["last"] - hosts["clock_shift"]
        present = max(latest_time(hosts), np.sort(last)[-2:][0])
        hosts["lead"] = np.clip(last - present, 0, hosts["lead"])


def latest_time(hosts: np.ndarray) -> float:
    """The time of the newest row, as it was written, less any lead of its host's clock."""
    return float((hosts["last"] - hosts["clock_shift"] - hosts["lead"]).max(initial=-np.inf))


def current_incidents(hosts: np.ndarray, closed: np.ndarray, now: float | None) -> np.ndarray:
    """`closed`, the silences at the time `now` or of the newest row, and all that is still open."""
    closed = closed[closed["is_reported"] != _CLOSED]
    leaving = np.maximum(DAY, _LEAVING_STEPS * hosts["usual_gap"])
    is_silence = closed["kind"] == SILENT
    limits = closed["start"] + leaving[closed["host"]]
    closed["end"] = np.where(is_silence, np.minimum(closed["end"], limits), closed["end"])

    last = hosts["last"] - hosts["clock_shift"]
    # Around a clock change, one of these two is an hour too long.
    unheard = np.minimum(latest_time(hosts) - last, hosts["last"].max(initial=0) - hosts["last"])
    if now is not None:
        unheard = np.maximum(unheard, now - last)
    is_silent = unheard > np.maximum(PATIENCE * hosts["longest_gap"], LEAST_PAUSE)
    is_silent |= hosts["is_reported_silent"] == _OPENED
    is_silent &= (hosts["is_watched"] != 0) & (hosts["is_reported_silent"] != _CLOSED)

    incidents = hosts["incident"]
    is_open = incidents["is_open"] != 0
    incidents["is_open"][is_silent] = 0
    ongoing = incidents[is_open]
    ongoing["host"] = np.flatnonzero(is_open)
    incidents["is_reported"][is_open] = _OPENED

    codes = np.flatnonzero(is_silent)
    silences = np.zeros(len(codes), INCIDENT)
    silences["host"], silences["kind"], silences["peak"] = codes, SILENT, 1.0
    silences["start"] = silences["peak_time"] = last[codes] + hosts["usual_gap"][codes]
    silences["end"], silences["metrics"] = silences["start"] + leaving[codes], -1
    silences["is_open"] = (unheard - hosts["usual_gap"] < leaving)[codes]
    silences["is_reported"] = hosts["is_reported_silent"][codes]
    hosts["is_reported_silent"][codes] = np.where(silences["is_open"], _OPENED, _CLOSED)
    return np.concatenate([closed, ongoing, silences], dtype=INCIDENT)
