"""Whole jobs through each interface, at the usual size and ten times that

The shapes are not those that anything was tuned on. Each way in must give the first one's answer.
"""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastx8 as fx
from benchmarks.conftest import best_time
from fastx8.inputs import Table

pytestmark = pytest.mark.parametrize("times", [1, 10])


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ways_in(frame, read):
    """Calls that give the data as a frame, or read it from a file."""
    polars = pl.from_pandas(frame)
    polars.write_csv("data.csv")
    polars.write_parquet("data.parquet")
    return {
        "pandas": lambda: frame,
        "Polars": lambda: polars,
        "CSV": lambda: read("data.csv"),
        "Parquet": lambda: read("data.parquet"),
    }


def time_ways(case, ways, job, expected, commands):
    for way, data in ways.items():
        seconds, answer = best_time(lambda data=data: job(data()), case.budget)
        np.testing.assert_allclose(answer, expected, rtol=1e-4)
        case.figure(f"seconds from {way}", seconds)

    def run():
        for command in commands:
            words = [sys.executable, "-m", "fastx8", *command.split()]
            subprocess.run(words, check=True, capture_output=True)

    case.figure("seconds of the two commands", best_time(run, case.budget)[0])


def test_monitor(case, small, times):
    fleet = fx.datasets.make_fleet(2 if small else 17 * times, 9, 13, 120)
    frame = fleet.to_pandas().drop(columns="label")

    def job(data, **keys):
        monitor = fx.Monitor().fit(data, **keys)
        seen = monitor.watch(as_long(later) if data is long else later)
        return seen.severity[seen.hosts.argsort()]

    def as_long(wide):
        return wide.melt(["timestamp", "host"], var_name="metric")

    last = frame[frame.timestamp == frame.timestamp.max()]
    later = last.assign(timestamp=last.timestamp + pd.Timedelta("2min"))
    later.to_csv("later.csv", index=False)
    array, long = Table(fleet.X, fleet.feature_names), as_long(frame)
    work = f"Monitor: fit {len(frame):,} × 13 from an array, and watch a row a host"
    expected = case.time(work, lambda: job(array, times=fleet.times, hosts=fleet.hosts))
    ways = ways_in(frame, fx.read_table) | {"a long pandas frame": lambda: long}
    commands = ["monitor fit data.csv -o model", "monitor watch model later.csv"]
    time_ways(case, ways, job, expected, commands)


def test_detector(case, small, times):
    rng, n_rows = np.random.default_rng(0), 300 if small else 70_000 * times
    X = rng.lognormal(size=(n_rows, 17)) + rng.integers(3, size=(n_rows, 1))

    def job(data):
        return fx.select_detector(data).severity(data)

    work = f"`select_detector` and severities, {n_rows:,} × 17 from an array"
    expected = case.time(work, lambda: job(X))
    frame = pd.DataFrame(X).add_prefix("metric_")
    commands = ["anomaly fit data.csv -o model", "anomaly score model data.csv -o scores.csv"]
    time_ways(case, ways_in(frame, fx.read_table), job, expected, commands)


def test_lists(case, small, times):
    n_events = 5000 if small else 110_000 * times
    users, items, seconds = fx.datasets.make_events(n_events // 13, n_events // 70, n_events)
    users = np.strings.add("visitor-", users.astype(str)).astype(object)

    def job(events):
        if not isinstance(events, fx.Events):
            events = fx.Events.from_frame(events)
        return fx.Recommender().fit(events).recommend().item

    work = f"Fit {n_events:,} events with text ids from arrays, and list for all"
    expected = case.time(work, lambda: job(fx.Events.from_arrays(users, items, seconds)))
    frame = pd.DataFrame({"user": users, "item": items, "timestamp": seconds})
    commands = ["ratings fit data.csv -o model", "ratings recommend model -o lists.csv"]
    time_ways(case, ways_in(frame, fx.read_events), job, expected, commands)
