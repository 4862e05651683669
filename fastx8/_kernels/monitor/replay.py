"""The way of a row: past the clock, against the forecast, and into an incident."""

from typing import Any

import numpy as np

from fastx8._kernels.monitor.alerts import BLOCK_SECONDS, end_block
from fastx8._kernels.monitor.baseline import WARM_UP_SLOTS, forecast, learn, shift_seconds
from fastx8._kernels.monitor.clock import is_stray, longest_pause, patience
from fastx8._kernels.monitor.incidents import is_quiet, note_fault, raise_alert, write_silence
from fastx8._kernels.monitor.readings import fault_of, take_reading
from fastx8._kernels.monitor.records import ANOMALY, HOUR
from fastx8._kernels.monitor.scoring import score_value
from fastx8._kernels.monitor.weekly import start_hour
from fastx8._kernels.runtime import claim, helper, inline, kernel, prange

# A host learns for at least this many rows before it may alert.
LEAST_ROWS = 30
_TILE = 64


@inline
def _copy_tile(X: np.ndarray, order: np.ndarray, out: np.ndarray, tile: int) -> None:
    for row in range(tile * _TILE, min((tile + 1) * _TILE, len(order))):
        for j in range(X.shape[1]):
            out[row, j] = X[order[row], j]


@kernel(work=lambda X, order, out: out.size)
def gather(X: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = X[order]`, as float64, so that `replay` is compiled for one kind of array."""
    for tile in prange((len(order) + _TILE - 1) // _TILE):
        _copy_tile(X, order, out, tile)


@helper
def _enter_slot(host: Any, metrics: np.ndarray, cycles: tuple, slot: int) -> None:
    daily, streaks, hours = cycles
    stride = int(max(host.slot_seconds / HOUR, 1.0))
    hour = int(slot * host.slot_seconds // HOUR) // stride * stride
    if host.n_rows:
        learn(host, metrics, daily, streaks)
        host.n_slots += 1
        if hour > host.hour:
            start_hour(host, metrics, hours, hour)
    else:
        host.hour = hour
    host.slot = slot
    forecast(host, metrics, daily)


@inline
def _pass_time(host: Any, metrics: np.ndarray, time: float, is_silence: bool) -> None:
    """Learn the host's pace from the gap since its last row."""
    gap = time - host.last
    host.longest_gap = longest_pause(host.longest_gap, gap)
    rate = max(1 / host.n_rows, 0.01)
    host.usual_gap += rate * (min(gap, 3 * host.usual_gap) - host.usual_gap)
    if is_silence:  # it is not the metrics that were lost or stuck
        for j in range(len(metrics)):
            if not (metrics[j].is_counter and metrics[j].seen_at == host.last):
                metrics[j].seen_at += gap - host.usual_gap
            metrics[j].changed_at += gap - host.usual_gap


@inline
def _check_sensors(host: Any, metrics: np.ndarray, code: int, time: float) -> bool:
    """Raise an alert if metrics were stuck or lost by the host's last time."""
    n_faults, first, first_kind = 0, 0, ANOMALY
    for j in range(len(metrics)):
        kind = fault_of(metrics[j], host, time, shift_seconds(host))
        if kind != ANOMALY:
            if not n_faults:
                first, first_kind = j, kind
            n_faults += 1
    if n_faults:
        host.score = 0.0
        raise_alert(host, metrics, code, 1.0)
        note_fault(host.incident, first_kind, first, metrics[first].reading, n_faults)
    return n_faults > 0


@helper
def _replay_host(state: tuple, rows: tuple, settings: tuple, out: tuple, task: int) -> None:
    hosts, all_metrics, all_daily, all_streaks, all_hours = state
    codes, bounds, X, times, local_times = rows
    alerts_per_day, learning_seconds, reports_local = settings
    severity, expected, spread, closed, n_closed = out
    code = codes[task]
    host, metrics, daily = hosts[code], all_metrics[code], all_daily[code]
    cycles = daily, all_streaks[code], all_hours[code]
    place = 2 * bounds[task]  # a row closes at most an incident and a silence

    for row in range(bounds[task], bounds[task + 1]):
        time, severity[row] = times[row], np.nan
        if host.n_rows and (time < host.last or is_stray(host, time)):
            continue
        position = (local_times[row] + host.phase) / host.slot_seconds
        # A row at the host's last time may bring more metrics, as the lines of a long table do.
        if not host.n_rows or time > host.last:
            clock_shift = time - local_times[row] if reports_local else 0.0
            if host.n_rows:
                is_silence = time - host.last > patience(host.longest_gap)
                if host.incident.is_open and (is_silence or is_quiet(host, time)):
                    host.incident.is_open = 0
                    closed[place] = host.incident
                    place += 1
                if is_silence and host.is_watched:
                    write_silence(closed[place], host, code, time - clock_shift)
                    place += 1
                _pass_time(host, metrics, time, is_silence and host.n_rows > 1)
            else:
                host.first, is_silence = time, False
            if int(np.floor(position)) != host.slot or not host.n_rows:
                _enter_slot(host, metrics, cycles, int(np.floor(position)))
            if (block := int(time // BLOCK_SECONDS)) != host.block:
                if host.block_rows:
                    end_block(host, alerts_per_day)
                host.block = block
            host.n_rows += 1
            host.block_rows += host.n_slots > WARM_UP_SLOTS
            before, host.last, host.clock_shift = host.last, time, clock_shift
            host.is_reported_silent = 0
            is_old = time - host.first >= learning_seconds
            host.is_watched |= is_old and host.n_rows > LEAST_ROWS and host.n_blocks > 0
            host.is_faulty = (
                host.is_watched and not is_silence and _check_sensors(host, metrics, code, before)
            )
            host.score, severity[row] = 0.0, 0.0

        phase, score, n_new = position - host.slot - 0.5, host.score, 0
        for j in range(len(metrics)):
            m, reading = metrics[j], X[row, j]
            if reading == reading and (m.seen_at < time or not m.n_values):
                n_new += 1
                value = take_reading(m, reading, time)
                m.value, m.surprise = value, 0.0
                if value == value:
                    score_value(m, daily, j, value, phase, time)
                score += m.surprise
        if not n_new and severity[row] != 0:  # a repeat
            continue
        host.score = score
        if host.block_rows:
            host.block_peak = max(host.block_peak, score)
        severity[row] = max(score / host.threshold, host.is_faulty) if host.is_watched else 0.0
        if host.is_watched and score >= host.threshold:
            raise_alert(host, metrics, code, severity[row])
        if len(expected):
            for j in range(len(metrics)):
                m = metrics[j]
                is_known = m.n_slots >= WARM_UP_SLOTS
                X[row, j] = m.value if m.seen_at == time else np.nan
                expected[row, j] = m.center + m.slope * phase if is_known else np.nan
                spread[row, j] = 1 / m.inverse_sd if is_known else np.nan
    n_closed[task] = place - 2 * bounds[task]


@helper
def _replay_tasks(state: tuple, rows: tuple, settings: tuple, out: tuple, queue: Any) -> None:
    for task in claim(queue, len(rows[0])):
        _replay_host(state, rows, settings, out, task)


@kernel(work=lambda state, rows, *_: 20 * rows[2].size if len(rows[0]) > 1 else 0)
def replay(state: tuple, rows: tuple, settings: tuple, out: tuple, queue: Any) -> None:
    """Score and learn the rows `bounds[t]:bounds[t + 1]` of the host `codes[t]`, for each task t.

    `times` only go forward, while `local_times` place a row in its cycles. Task t writes the
    incidents that it closes from `closed[2 * bounds[t]]` on. Unless `expected` and `spread` are
    empty they are filled, and the readings in `X` are replaced by the values that were scored.
    """
    for _ in prange(len(rows[0])):
        _replay_tasks(state, rows, settings, out, queue)
