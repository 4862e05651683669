"""The way of a row: past the clock, against the forecast, and into an incident."""

import math
from typing import Any

import numpy as np

from fastx8._kernels.anomaly.chunks import Chunk
from fastx8._kernels.monitor.alerts import BLOCK_SECONDS, end_block
from fastx8._kernels.monitor.baseline import WARM_UP_SLOTS, forecast, learn
from fastx8._kernels.monitor.clock import is_stray, longest_pause, patience
from fastx8._kernels.monitor.gathering import prefetch_row
from fastx8._kernels.monitor.incidents import is_quiet, note_fault, raise_alert, write_silence
from fastx8._kernels.monitor.readings import faults_of
from fastx8._kernels.monitor.records import ANOMALY, DAY, HOUR, N_SLOTS
from fastx8._kernels.monitor.scoring import score_row
from fastx8._kernels.monitor.shifts import shift_seconds
from fastx8._kernels.monitor.weekly import start_hour
from fastx8._kernels.runtime import claim, helper, inline, kernel, prange
from fastx8._kernels.runtime.groups import GROUP, group, member, only
from fastx8._kernels.runtime.vectors import bits, lane, prefetch_span, trailing_zeros

# A host learns for at least this many rows before it may alert.
LEAST_ROWS = 30


@helper
def _enter_slot(host: Any, metrics: np.ndarray, cycles: tuple, slot: int) -> None:
    daily, streaks, hours = cycles
    stride = int(max(host.slot_seconds / HOUR, 1.0))
    hour = int(slot * host.slot_seconds // HOUR) // stride * stride
    if host.n_rows:
        learn(host, metrics, daily, streaks)
        host.n_slots += 1
        if hour != host.hour:
            start_hour(host, metrics, hours, hour)
    else:
        host.hour = hour
    host.slot = slot
    forecast(host, metrics, daily)


@inline
def _ends_silence(host: Any, time: float) -> bool:
    return host.n_rows > 1 and time - host.last > patience(host.longest_gap)


@inline
def _pass_time(host: Any, metrics: np.ndarray, time: float, is_silence: bool) -> None:
    """Learn the host's pace from the gap since its last row."""
    gap = time - host.last
    host.longest_gap = longest_pause(host.longest_gap, gap)
    rate = max(1 / host.n_rows, 0.01)
    host.usual_gap += rate * (min(gap, 3 * host.usual_gap) - host.usual_gap)
    host.leapt_from = 0.0
    if is_silence:  # it is not the metrics that were lost or stuck
        host.leapt_from, host.lead = host.last, host.lead + gap
        for first in range(0, GROUP * len(metrics), GROUP):
            m = group(metrics, first)
            only(m, (m.is_counter == 0) | (m.seen_at != host.last)).seen_at += gap - host.usual_gap
            m.changed_at += gap - host.usual_gap


@inline
def _take_back_leap(host: Any, metrics: np.ndarray) -> None:
    """The rows go on from before the last one, so its time was wrong and must not hide them."""
    gap = host.last - host.leapt_from
    host.last, host.leapt_from, host.alerted_at = host.leapt_from, 0.0, 0.0
    host.lead = max(host.lead - gap, 0.0)
    for first in range(0, GROUP * len(metrics), GROUP):
        m = group(metrics, first)
        m.seen_at -= gap
        m.changed_at -= gap


@inline
def _check_sensors(host: Any, metrics: np.ndarray, code: int, time: float) -> None:
    """Raise an alert if metrics were stuck or lost by the host's last time."""
    n_faults, faulty, kind = 0, 0, ANOMALY
    for first in range(0, GROUP * len(metrics), GROUP):
        kinds = faults_of(group(metrics, first), host, time, shift_seconds(host))
        lanes = bits(kinds != ANOMALY)
        if lanes and not n_faults:
            faulty, kind = first + trailing_zeros(lanes), int(lane(kinds, trailing_zeros(lanes)))
        while lanes:
            n_faults, lanes = n_faults + 1, lanes & (lanes - 1)
    if n_faults:
        host.is_faulty = 1
        raise_alert(host, metrics, code, 1.0)
        note_fault(host.incident, kind, faulty, member(metrics, faulty).reading, n_faults)


@helper
def _close_incidents(host: Any, code: int, time: float, shift: float, closed: np.ndarray) -> int:
    """Write the incidents that are over by `time` to `closed`, and count them."""
    n_closed, is_silence = 0, _ends_silence(host, time)
    if host.incident.is_open and (is_silence or is_quiet(host, time)):
        host.incident.is_open = 0
        closed[0] = host.incident
        n_closed = 1
    if is_silence and host.is_watched:
        write_silence(closed[n_closed], host, code, time - shift)
        n_closed += 1
    return n_closed


@inline
def _advance(
    host: Any, metrics: np.ndarray, cycles: tuple, code: int, moment: tuple, settings: tuple
) -> None:
    """Move a host on to a later time, and learn from all that has ended by then."""
    time, shift, slot = moment
    alerts_per_day, learning_seconds, _ = settings
    before, is_silence = host.last, _ends_silence(host, time)
    if host.n_rows:
        _pass_time(host, metrics, time, is_silence)
    else:
        host.first = host.lead = time
    is_new_slot = slot != host.slot or host.n_rows == 0
    if is_new_slot:
        _enter_slot(host, metrics, cycles, slot)
    block = int(time / BLOCK_SECONDS)
    if block != host.block and host.block_rows:
        end_block(host, alerts_per_day)
    host.block, host.last, host.clock_shift = block, time, shift
    host.n_rows += 1
    if host.n_slots > WARM_UP_SLOTS:
        host.block_rows += 1
    if time - host.first >= learning_seconds and host.n_rows > LEAST_ROWS and host.n_blocks:
        host.is_watched = 1
    is_due = is_new_slot or host.is_faulty > 0
    host.is_reported_silent = host.is_faulty = 0
    host.score = 0.0
    if host.is_watched and is_due and not is_silence:
        _check_sensors(host, metrics, code, before)


@inline
def _write_bands(host: Any, metrics: np.ndarray, phase: float, bands: np.ndarray, row: int) -> None:
    for j in range(bands.shape[2]):
        m = member(metrics, j)
        if m.seen_at == host.last:
            bands[0, row, j] = m.value
        if m.n_slots >= WARM_UP_SLOTS:
            bands[1, row, j], bands[2, row, j] = m.center + m.slope * phase, 1 / m.inverse_sd


@inline
def _replay_host(
    state: tuple, X: Chunk, runs: tuple, settings: tuple, out: tuple, task: int
) -> None:
    hosts, all_metrics, all_daily, all_streaks, all_hours = state
    codes, starts, ends, order, times, local_times = runs
    severity, bands, closed, n_closed = out
    code, reports_local = codes[task], settings[2]
    host, metrics, daily = hosts[code], all_metrics[code], all_daily[code]
    cycles = daily, all_streaks[code], all_hours[code]
    n_closed[task] = 0

    for position in range(starts[task], ends[task]):
        row = order[position]
        time = times[row]
        prefetch_row(X, order[min(position + 2, len(order) - 1)])
        if host.leapt_from and host.leapt_from < time < (host.leapt_from + host.last) / 2:
            _take_back_leap(host, metrics)
        if host.n_rows and (time < host.last or is_stray(host, time)):
            continue
        slot = (local_times[row] + host.phase) / host.slot_seconds
        is_later = time > host.last or host.n_rows == 0
        if is_later:
            shift = time - local_times[row] if reports_local else 0.0
            if host.incident.is_open or _ends_silence(host, time):
                room = closed[task, n_closed[task] :]
                n_closed[task] += _close_incidents(host, code, time, shift, room)
            _advance(host, metrics, cycles, code, (time, shift, math.floor(slot)), settings)
        # A row at the host's last time may bring more metrics, as the lines of a long table do.
        phase = slot - host.slot - 0.5
        if not score_row(host, metrics, daily, X, row, phase) and not is_later:
            continue
        if host.block_rows:
            host.block_peak = max(host.block_peak, host.score)
        severity[row] = 0.0
        if host.is_watched:
            severity[row] = max(host.score / host.threshold, float(host.is_faulty))
            if host.score >= host.threshold:
                raise_alert(host, metrics, code, severity[row])
        if bands.size:
            _write_bands(host, metrics, phase, bands, row)


@inline
def _prefetch_host(state: tuple, code: int, slot: int) -> None:
    """With one row a host, the time goes to waiting for its state. Hosts mostly share a `slot`."""
    hosts, metrics, daily, streaks, _ = state
    n_metrics = daily.shape[2]
    prefetch_span(hosts, code, 1)
    prefetch_span(metrics, code * metrics.shape[1], metrics.shape[1])
    prefetch_span(daily, (code * N_SLOTS + slot) * n_metrics, 3 * n_metrics)
    prefetch_span(streaks, (code * N_SLOTS + slot) * n_metrics, n_metrics)


@helper
def _replay_shares(
    state: tuple, X: Chunk, runs: tuple, settings: tuple, out: tuple, shares: tuple
) -> None:
    codes, (queue, n_shares) = runs[0], shares
    for share in claim(queue, n_shares):
        for task in range(share * len(codes) // n_shares, (share + 1) * len(codes) // n_shares):
            if task + 1 < len(codes):
                host = state[0][codes[task]]
                _prefetch_host(state, codes[task + 1], host.slot % int(DAY / host.slot_seconds))
            _replay_host(state, X, runs, settings, out, task)


def _work(state: tuple, X: Chunk, runs: tuple, settings: tuple, out: tuple, *_: Any) -> int:
    n_hosts, n_metrics = len(runs[0]), X[3]
    return 5 * out[2].size * n_metrics if n_hosts > 1 else 0


@kernel(work=_work)
def replay(state: tuple, X: Chunk, runs: tuple, settings: tuple, out: tuple, shares: tuple) -> None:
    """Score and learn the rows `order[starts[t]:ends[t]]` of the host `codes[t]`, for each task t.

    `times` only go forward, while `local_times` place a row in its cycles. Task t writes the
    incidents that it closes to `closed[t]`. `bands` may be empty. Threads claim shares of
    neighbouring hosts, whose readings mostly lie in the same cache lines.
    """
    for _ in prange(shares[1]):
        _replay_shares(state, X, runs, settings, out, shares)
