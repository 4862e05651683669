"""Batches, saving, size, tuning and the picture."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fastx8 as fx
from fastx8._base.model_file import read_model, write_model
from fastx8.inputs import as_table
from fastx8.monitor import alert_quality
from tests.monitor.scenes import QUIET, at, during, fleet, host, split


@pytest.fixture(scope="module")
def eventful():
    a, b = host(8, 900, "a"), host(8, 900, "b", seed=1)
    a.loc[during(a, 5.3, 2) | during(a, 6.2, 14), "load"] += 900
    a.loc[during(a, 7.3, 5), "cpu"] = np.nan
    b = b[~during(b, 5.4, 4) & ~during(b, 6.1, 30)]
    return split(fleet(a, b, host(3, 900, "c", seed=2, start=at(5))), 5)


def final(incidents):
    return {(i.host, i.start): (i.end, i.peak, i.why) for i in incidents}


@pytest.mark.parametrize("size", [1, 7, 200])
def test_any_batches_and_saves_give_the_same_answers(eventful, size, tmp_path):
    history, live = eventful
    whole = fx.Monitor().fit(history).watch(live)
    assert {i.reasons[0].kind for i in whole.incidents} == {"anomaly", "lost", "silent"}
    monitor, table, parts = fx.Monitor().fit(history), as_table(live), []
    for n, start in enumerate(range(0, len(live), size)):
        parts.append(monitor.watch(table[start : start + size]))
        if n % 40 == 1:
            monitor.save(tmp_path / "m.fx8")
            monitor = pickle.loads(pickle.dumps(fx.load(tmp_path / "m.fx8", mmap=True)))
    assert np.array_equal(
        np.concatenate([p.severity for p in parts]), whole.severity, equal_nan=True
    )
    incidents = [incident for part in parts for incident in part.incidents]
    assert final(incidents) == final(whole.incidents)
    assert sum(incident.is_new for incident in incidents) == len(whole.incidents)


def test_a_long_table_may_come_a_reading_at_a_time(eventful):
    history, live = (frame.melt(["time", "host"], var_name="metric") for frame in eventful)
    live = live[during(live, 5, 8)].sort_values(["time", "host"], kind="stable")
    whole, monitor = fx.Monitor().fit(history).watch(live), fx.Monitor().fit(history)
    found = [i for row in range(len(live)) for i in monitor.watch(live[row : row + 1]).incidents]
    assert final(found) == final(whole.incidents) != {}


def test_state_is_small_and_does_not_grow(tmp_path):
    data = fx.datasets.make_fleet(
        n_hosts=2, n_days=60, n_features=20, step_seconds=3600
    ).to_pandas()
    monitor, sizes = fx.Monitor().fit(data[:500]), []
    for rows in (data[500:600], data[600:]):
        monitor.watch(rows)
        monitor.save(tmp_path / "m.fx8")
        sizes.append((tmp_path / "m.fx8").stat().st_size)
    assert abs(sizes[0] - sizes[1]) < 200  # the checksums' digits
    assert sizes[1] < 2 * 100_000


def test_hosts_that_are_long_gone_make_room_for_new_ones():
    monitor = fx.Monitor().fit(host(3, 3600, "0"))
    for n in range(1, 40):
        monitor.watch(host(10, 3600, str(n), start=at(10 * n - 7)))
    assert len(monitor.hosts_) <= 6


@pytest.mark.parametrize("name", ["hosts.slot_seconds", "hosts.incident.metrics", "daily"])
def test_a_damaged_state_is_refused(eventful, name, tmp_path):
    fx.Monitor().fit(eventful[0]).save(path := tmp_path / "m.fx8")
    saved = read_model(path, False)
    bad = saved.state[name][:, :9] if name == "daily" else saved.state[name] + 7
    write_model(path, saved.kind, saved.params, saved.state | {name: bad})
    with pytest.raises(ValueError, match="not a valid Monitor"):
        fx.load(path)


def test_labelled_incidents_tune_the_rate():
    data, days = host(30), [16.5, 20.2, 24.7, 28.4]
    labels = sum(during(data, day, 1) for day in days)
    data["memory"] += 200 * labels
    history, live = split(data, 14)
    listed = pd.DataFrame({"host": "web", "start": map(at, days)})
    listed["end"] = listed.start + pd.Timedelta("55min")
    for fitted_on, rows, incidents in (
        (history, live, listed),
        (history, live, labels[live.index]),
        (data, data.assign(label=labels), None),
    ):
        monitor = fx.Monitor(alerts_per_day=4).fit(fitted_on).tune(rows, incidents)
        assert monitor.alerts_per_day < 0.2
        assert monitor.tuning_[:4] == (1.0, 4, 4, 0)
    monitor = fx.Monitor().fit(history).tune(live, listed)
    assert len(monitor.watch(live).incidents) == 4
    with pytest.raises(ValueError, match="no row is in a labelled incident"):
        monitor.tune(live, np.zeros(len(live)))


def test_alert_quality_counts_events():
    times = np.datetime64("2025-01-01T00:00") + np.arange(1441)
    labels, alerts = np.zeros((2, 1441), bool)
    labels[100:110] = labels[500:505] = labels[900] = True
    alerts[[95, 535, 700, 730, 761, 930]] = True
    assert alert_quality(labels, alerts, times) == (0.5, 3, 2, 3, 3.0, 4 / (1441 - 121))


def test_results_convert_to_frames(eventful):
    seen = fx.Monitor().fit(eventful[0]).watch(eventful[1])
    assert seen.to_polars().shape == (len(eventful[1]), 4)
    frame = seen.incidents.to_pandas()
    assert list(frame) == ["host", "start", "end", "peak", "reasons"]
    assert frame.start.is_monotonic_increasing


def test_the_picture_shows_the_metric_to_blame_in_its_band():
    data = host(16, name="$web$")
    data.loc[during(data, 15.5, 1), "memory"] += 900
    history, live = split(data, 14)
    seen = fx.Monitor(alerts_per_day=QUIET).fit(history).watch(live, bands=True)
    inside = np.abs(seen.bands.observed - seen.bands.expected) < 3 * seen.bands.spread
    assert inside[~seen.alerting].mean() > 0.99
    for about in (None, "$web$", seen.incidents[0]):
        ax = fx.plot.incidents(seen, about, n=1, ax=Figure().subplots())
        ax.figure.draw_without_rendering()
        _, panel = ax.child_axes
        assert panel.texts[0].get_text().strip() == "memory"
        assert panel.lines[0].get_ydata().max() == live.memory.max()
        assert (len(panel.collections), len(panel.patches)) == (1, 1)
    with pytest.raises(ValueError, match="bands=True"):
        fx.plot.incidents(fx.Monitor().fit(history).watch(live))
