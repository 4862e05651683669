"""What the monitor takes for normal, and what it does not."""

import itertools

import numpy as np
import pandas as pd
import pytest

import fastx8 as fx
from fastx8._kernels.monitor import ordering
from fastx8._kernels.runtime import kernel
from tests.monitor.scenes import QUIET, at, during, fleet, host, spans, split, watched


def test_a_drop_to_the_nights_load_at_noon_is_an_incident_with_its_expected_value():
    data = host(18)
    data.loc[during(data, 16.5, 2.4), "load"] -= 700
    seen = watched(data, 14)
    assert spans(seen) == [(16.5, 16.6)]
    reason = seen.incidents[0].reasons[0]
    assert (reason.kind, reason.metric) == ("anomaly", "load")
    assert reason.expected == pytest.approx(reason.observed + 700, abs=60)
    assert "load = " in str(seen.incidents[0])


def test_a_small_host_does_not_pass_for_a_large_one():
    small = host(16, name="small", size=0.1, seed=1)
    small.loc[during(small, 15.5, 1), ["load", "cpu", "memory"]] *= 10
    seen = watched(fleet(host(16, name="large"), small), 14)
    assert [incident.host for incident in seen.incidents] == ["small"]


@pytest.mark.parametrize("step", [300, 3600])
@pytest.mark.parametrize("weeks", [3, 5])
def test_quiet_weekends_are_normal_and_such_a_weekday_is_not(step, weeks):
    day = 7 * weeks
    data = host(day + 14, step, weekend=0.4)
    data.loc[during(data, day + 9.5, 3), ["load", "cpu"]] *= 0.4
    assert spans(watched(data, day)) == [(day + 9.5, day + 9.6)]


def test_a_nightly_job_is_normal_and_the_same_at_noon_is_not():
    data = host(18, 60)
    is_job = (data.time.dt.hour == 2) & data.time.dt.minute.between(2, 33)
    data.loc[is_job | during(data, 16.5, 0.5), "cpu"] += 40
    assert spans(watched(data, 14)) == [(16.5, 16.5)]


def test_a_new_nightly_job_is_accepted_after_three_nights():
    data = host(24)
    data.loc[(data.time.dt.hour == 2) & (data.time > at(15)), "cpu"] += 60
    assert [start for start, _ in spans(watched(data, 14))] == [15.1, 16.1, 17.1]


def test_noise_that_grows_for_good_is_accepted():
    data = host(24)
    data["memory"] += (data.time >= at(15.4)) * np.random.default_rng(1).normal(0, 2000, len(data))
    ((start, end),) = spans(watched(data, 14))
    assert start == 15.4 < end < 16.5


def test_drift_is_followed():
    data = host(40)
    days = np.arange(len(data)) / 288
    data["memory"] += 15 * days + 40 * np.maximum(days - 20, 0)
    data["load"] *= 1 + days / 100
    assert spans(watched(data, 14)) == []


@pytest.mark.parametrize("step", [60, 300, 3600])
@pytest.mark.parametrize(("scale", "offset"), [(1, 500), (1, 1e6), (2, 0), (0.4, 0)])
def test_a_lasting_shift_alerts_once_and_leaves_the_monitor_alert(step, scale, offset):
    data = host(26, step)
    later = data.time >= at(15.4)
    data.loc[later, "load"] = data.load * scale + offset
    data.loc[during(data, 24.5, 1), "load"] -= 400 * scale
    (start, end), second = spans(watched(data, 14, alerts_per_day=0.005))
    assert (start, second[0]) == (15.4, 24.5)
    assert end < 16.5


@pytest.mark.parametrize("hours", [2, 12, 30])
def test_an_outage_neither_becomes_the_baseline_nor_blinds_the_monitor(hours):
    data = host(24)
    data.loc[during(data, 15.3, hours), "memory"] -= 3000
    data.loc[during(data, 17.35, 1), "memory"] -= 300
    assert [start for start, _ in spans(watched(data, 14))] == [15.3, pytest.approx(17.35, 0.01)]


@pytest.mark.parametrize("hours", [3, 12, 30, 60])
def test_an_outage_of_a_cycle_is_over_when_the_load_is_back(hours):
    data = host(24)
    data.loc[during(data, 15.3, hours), "load"] *= 0.01
    found = spans(watched(data, 14))
    assert found[0][0] == 15.3
    assert len(found) == 1
    assert found[0][1] <= 15.4 + hours / 24


@pytest.mark.parametrize("day", [0.5, 1.5, 8.5])
def test_an_outage_in_the_history_does_no_harm(day):
    data = host(18)
    data.loc[during(data, day, 3), "load"] = 0
    data.loc[during(data, 16.5, 1), "load"] *= 0.5
    assert spans(watched(data, 14)) == [(16.5, 16.5)]


def test_one_wild_reading_in_the_history_does_no_harm():
    data = host(18)
    data.loc[[700, 3000], "memory"] = 4294967295, np.inf
    data.loc[during(data, 16.5, 1), "memory"] += 400
    assert spans(watched(data, 14)) == [(16.5, 16.5)]


def test_a_metric_that_never_moved_moves_and_infinity_is_an_incident():
    data = host(18).assign(errors=0.0)
    data.loc[during(data, 15.5, 0.2), "errors"] = 1
    data.loc[during(data, 16.5, 0.05), "cpu"] = np.inf
    first, second = watched(data, 14).incidents
    assert first.why == "errors = 1 (expected 0)"
    assert second.reasons[0][:3] == ("anomaly", "cpu", np.inf)


@pytest.mark.parametrize(
    ("step", "days", "live"), [(1, 0.25, 0.05), (10, 3, 1), (3600, 21, 7), (86400, 120, 30)]
)
def test_any_step_from_a_second_to_a_day(step, days, live):
    data = host(days + live, step, weekend=0.5 if step == 86400 else 1)
    row = round((days + live / 2) * 86400 / step)
    data.loc[row : row + 1, "memory"] += 600
    (incident,) = watched(data, days, alerts_per_day=0.002).incidents
    assert incident.start == data.time[row]


def test_uneven_and_missing_times():
    data, rng = host(20, 60), np.random.default_rng(1)
    data.loc[during(data, 17.5, 2), "load"] *= 0.3
    data = data[rng.random(len(data)) < 0.2]
    data["time"] += pd.to_timedelta(rng.uniform(0, 30, len(data)), unit="s")
    assert spans(watched(data, 14)) == [(17.5, 17.6)]


@pytest.mark.parametrize("rate", [0.2, 0.5, 2])
def test_normal_rows_raise_about_the_alerts_asked_for(rate):
    data = fleet(*(host(42, name=f"h{n}", seed=n) for n in range(8)))
    seen = watched(data, 14, alerts_per_day=rate)
    assert 0.5 * rate < len(seen.incidents) / (8 * 28) < 1.25 * rate


def test_it_never_looks_ahead():
    history, live = split(host(16), 14)
    changed = live.copy()
    changed.loc[changed.index[300:], "load"] = 0
    a, b = (fx.Monitor().fit(history).watch(rows).severity for rows in (live, changed))
    assert np.array_equal(a[:300], b[:300])
    assert a[300] != b[300]


def test_units_and_threads_change_nothing():
    data = fleet(host(16), host(16, name="db", seed=1))
    plain = watched(data, 14, n_threads=1).severity
    assert np.array_equal(watched(data, 14).severity, plain)
    scaled = data.assign(load=data.load * 1e9, cpu=data.cpu / 1e6)
    assert watched(scaled, 14, alerts_per_day=QUIET).severity == pytest.approx(plain, rel=1e-3)


@kernel()
def median_of(values):
    return ordering.median_of_7(*values)


def test_the_median_network():
    assert {median_of(values) for values in itertools.permutations(np.arange(7.0))} == {3}


def test_many_metrics_are_each_forecast_as_if_alone():
    rng, data = np.random.default_rng(0), host(16, 900)
    X = data.load.to_numpy()[:, None] * rng.uniform(1, 9, 19) + rng.normal(0, 20, (len(data), 19))
    X[rng.random(X.shape) < 0.05] = np.nan
    X[900:1100, 3::5] += 5000  # a shift that is accepted, and then undone
    X[:, 9] = np.nancumsum(X[:, 9])

    def bands(columns):
        monitor = fx.Monitor().fit(X[:700, columns], times=data.time[:700])
        seen = monitor.watch(X[700:, columns], times=data.time[700:], bands=True)
        return np.array(seen.bands[:3])

    alone = np.concatenate([bands([j]) for j in range(19)], axis=2)
    np.testing.assert_array_equal(bands(slice(None)), alone)


def test_any_layout_of_an_array_gives_the_same_answers():
    data = host(3)
    X = data[["load", "cpu", "memory"]].to_numpy().round()
    wide = np.asfortranarray(np.repeat(X, 2, axis=1))
    first, *others = (
        fx.Monitor().fit(rows[:700], times=data.time[:700]).watch(rows[700:], times=data.time[700:])
        for rows in (X.copy("C"), wide[:, ::2], X[::-1].copy()[::-1], X.astype("f4"), X.astype(int))
    )
    assert all(np.array_equal(seen.severity, first.severity) for seen in others)
