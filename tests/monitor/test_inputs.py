"""Data as it comes: its shapes, its clocks and its faults."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastx8 as fx
from tests.monitor.scenes import QUIET, at, during, fleet, host, spans, split, watched

METRICS = ["load", "cpu", "memory"]


@pytest.fixture(scope="module")
def two():
    return fleet(host(6, name="a"), host(6, name="b", seed=1))


def test_every_way_in_gives_the_same_answer(two, tmp_path):
    history, live = split(two, 5)
    expected = fx.Monitor().fit(history).watch(live).severity

    def as_file(frame):
        frame.to_csv(tmp_path / "rows.csv", index=False)
        return fx.read_table(tmp_path / "rows.csv")

    def as_long(frame):
        return frame.melt(["time", "host"], var_name="metric")

    for convert in (pl.from_pandas, as_file, as_long, lambda frame: frame.set_index("time")):
        severity = fx.Monitor().fit(convert(history)).watch(convert(live)).severity
        assert severity == pytest.approx(expected, rel=1e-4)
    monitor = fx.Monitor().fit(history[METRICS].to_numpy(), times=history.time, hosts=history.host)
    seen = monitor.watch(live[METRICS].to_numpy(), times=live.time, hosts=live.host)
    assert np.array_equal(seen.severity, expected)


def test_shuffled_rows_are_answered_in_the_order_given(two):
    history, live = split(two, 5)
    order = np.random.default_rng(0).permutation(len(live))
    plain = fx.Monitor().fit(history).watch(live)
    shuffled = fx.Monitor().fit(history.sample(frac=1, random_state=0)).watch(live.iloc[order])
    assert np.array_equal(shuffled.severity, plain.severity[order])
    assert shuffled.hosts.tolist() == live.host.iloc[order].tolist()


def test_late_repeated_blank_and_stray_rows_are_skipped_and_teach_nothing(two):
    history, live = split(two, 5)
    expected = fx.Monitor().fit(history).watch(live).severity
    monitor = fx.Monitor().fit(history)
    monitor.watch(live[:100])
    odd = live[[*live]][96:100].assign(load=0.0)
    odd.loc[odd.index[:2], "time"] = pd.NaT, pd.Timestamp("2099-01-01")
    seen = monitor.watch(pd.concat([odd, live[:10], live[100:101].assign(host=None)]))
    assert seen.skipped.all()
    assert not seen.alerting.any()
    assert np.array_equal(monitor.watch(live[100:]).severity, expected[100:])
    assert len(monitor.watch(live[:0]).severity) == 0


@pytest.mark.parametrize("first_day", ["2025-03-14", "2025-10-10"])
@pytest.mark.parametrize("form", ["aware", "naive", "utc"])
def test_cycles_follow_the_wall_clock_across_a_change(first_day, form):
    data = host(20, start=pd.Timestamp(first_day, tz="Europe/Paris"))
    data.loc[data.time.dt.hour.between(9, 16), "cpu"] += 30
    row = int(np.flatnonzero(data.time.dt.tz_localize(None).diff() != "5min")[1]) + 3
    data.loc[row, "memory"] += 900  # in the repeated hour, or just after the skipped one
    if form != "aware":
        data["time"] = (
            data.time.dt.tz_convert("UTC") if form == "utc" else data.time.dt.tz_localize(None)
        )
    monitor = fx.Monitor(alerts_per_day=QUIET, time_zone="Europe/Paris" if form == "utc" else None)
    seen = monitor.fit(data[: 14 * 288]).watch(data[14 * 288 :])
    assert not seen.skipped.any()
    assert [incident.start for incident in seen.incidents] == [data.time[row].to_datetime64()]


def test_counters_become_rates_and_a_reset_is_no_incident():
    data = host(20)
    data.loc[during(data, 18.5, 1), "load"] *= 0.2
    boots = (data.time >= at(5.2)).astype(int) + (data.time >= at(16.2))
    data["load"] = 300 * data.load.groupby(boots).cumsum()
    history, live = split(data, 14)
    monitor = fx.Monitor(alerts_per_day=QUIET).fit(history)
    seen = monitor.watch(live)
    assert monitor.counters_ == ["load"]
    assert spans(seen) == [(18.5, 18.5)]
    assert seen.incidents[0].reasons[0].expected == pytest.approx(1000, abs=50)
    assert seen.incidents[0].why.startswith("load/s = ")


@pytest.mark.parametrize(("value", "why"), [(4000, "is stuck at 4000"), (np.nan, "has no values")])
def test_a_stuck_or_lost_metric_is_one_incident(value, why):
    data = host(18)
    data.loc[data.time >= at(15.5), "memory"] = value
    (incident,) = watched(data, 14).incidents
    assert incident.why == f"memory {why}"
    assert at(15.5) < incident.start < at(15.55)


def test_a_metric_that_comes_hourly_is_not_lost():
    data = host(18)
    data.loc[data.time.dt.minute > 0, "memory"] = np.nan
    assert spans(watched(data, 14)) == []


def test_a_silent_host_is_an_incident_until_it_returns():
    other = host(16, name="db", seed=1)
    history, live = split(fleet(host(16), other[~during(other, 15.2, 4.8)]), 14)
    monitor = fx.Monitor(alerts_per_day=QUIET).fit(history)
    before, after = split(live, 15.3)
    (opened,) = monitor.watch(before).incidents
    assert (opened.host, opened.end, opened.is_new) == ("db", None, True)
    assert opened.why == "the host is silent"
    seen = monitor.watch(after)
    assert spans(seen) == [(15.2, 15.4)]
    assert (seen.incidents[0].start, seen.incidents[0].is_new) == (opened.start, False)


@pytest.mark.parametrize("n_hosts", [2, 4])
def test_one_row_from_the_future_hides_no_rows_and_silences_no_other_host(n_hosts):
    data = fleet(*(host(6, name=f"h{n}", seed=n) for n in range(n_hosts)))
    data.loc[during(data, 5.1, 0.5) & (data.host == "h0"), "memory"] += 900
    history, live = split(data, 5)
    monitor = fx.Monitor(alerts_per_day=QUIET).fit(history)
    seen = monitor.watch(live[:1].assign(time=at(5.4)))
    assert {incident.host for incident in seen.incidents} == {"h0"}
    seen = monitor.watch(live)
    assert not seen.skipped.any()
    assert [span for span, i in zip(spans(seen), seen.incidents, strict=True) if i.is_new] == [
        (5.1, 5.1)
    ]


@pytest.mark.parametrize("from_day", [0, 5.2])
def test_a_clock_that_runs_ahead_silences_no_other_host(from_day):
    ahead, dying = host(6, name="ahead"), host(5.7, name="dying", seed=1)
    ahead["lead"] = pd.to_timedelta((ahead.time >= at(from_day)) * 3, unit="h")
    data = fleet(ahead, dying, host(6, seed=2)).fillna({"lead": pd.Timedelta(0)})
    stamped = data.assign(time=data.time + data.lead).drop(columns="lead")
    monitor = fx.Monitor(alerts_per_day=QUIET).fit(stamped[data.time < at(5)])
    hours = stamped[data.time >= at(5)].groupby(data.time.dt.hour)
    incidents = [i for _, rows in hours for i in monitor.watch(rows).incidents if i.is_new]
    assert [(i.host, i.why) for i in incidents if i.host != "ahead"] == [
        ("dying", "the host is silent")
    ]


def test_the_only_host_is_silent_by_the_clock():
    monitor = fx.Monitor(alerts_per_day=QUIET).fit(host(5))
    assert monitor.watch(now=at(5.001)).incidents == []
    assert spans(monitor.watch(now="2025-01-11 03:00")) == [(5.0, None)]


def test_a_host_joins_learns_and_leaves():
    new = host(9, name="new", size=5, seed=2, start=at(15))
    new.loc[during(new, 16.5, 1) | during(new, 22.5, 1), "memory"] *= 1.5
    history, live = split(fleet(host(28), new), 14)
    monitor = fx.Monitor(alerts_per_day=QUIET).fit(history)
    assert monitor.learning_period_ == np.timedelta64(2, "D")
    before, after = split(live, 16.9)
    seen = monitor.watch(before)
    assert (seen.learning, seen.incidents) == (["new"], [])
    seen = monitor.watch(after)
    assert (seen.learning, spans(seen)) == ([], [(22.5, 22.5), (24.0, 25.0)])
    assert monitor.watch().incidents == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:20], "too little history"),
        (lambda data: data[:200], "too little history"),
        (lambda data: data[:0], "too little history|no one time"),
        (lambda data: data.drop(columns="time"), "time="),
        (lambda data: data[METRICS].to_numpy(), "needs times"),
        (lambda data: data.assign(time=np.arange(len(data))), "only count"),
        (lambda data: fleet(data, data, data).drop(columns="host"), "by="),
    ],
)
def test_a_history_that_cannot_serve_is_a_clear_error(two, change, message):
    with pytest.raises(ValueError, match=message):
        fx.Monitor().fit(change(two))


@pytest.mark.parametrize(
    "settings",
    [{"alerts_per_day": 0}, {"alerts_per_day": "1"}, {"time_zone": "Mars"}, {"time_zone": "UTC"}],
)
def test_bad_settings(two, settings):
    with pytest.raises((ValueError, TypeError), match=next(iter(settings))):
        fx.Monitor(**settings).fit(two)


def test_rows_unlike_the_history_are_refused(two):
    history, live = split(two, 5)
    with pytest.raises(ValueError, match="not fitted"):
        fx.Monitor().watch(live)
    monitor = fx.Monitor().fit(history)
    with pytest.raises(ValueError, match="cpu"):
        monitor.watch(live.drop(columns="cpu"))
    with pytest.raises(ValueError, match="no zone"):
        monitor.watch(live.assign(time=live.time.dt.tz_localize("UTC")))
    with pytest.raises(ValueError, match="2 metrics"):
        monitor.watch(live[METRICS[:2]].to_numpy(), times=live.time, hosts=live.host)
    with pytest.raises(ValueError, match="no hosts"):
        monitor.watch(live[METRICS].to_numpy(), times=live.time)
    assert not monitor.watch(live).skipped.any()
