"""A column has the same role by every way in."""

import json
import pickle
from dataclasses import asdict
from decimal import Decimal

import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastx8 as fx
from fastx8.inputs import MissingColumnError, Schema, as_metrics, as_table

N = 240
ROW = np.arange(N)
RNG = np.random.default_rng(0)
START = np.datetime64("2024-01-31T10:00", "us")
MINUTES = START + ROW * np.timedelta64(1, "m")

# Each column, and what it is.
COLUMNS = {
    "cpu_host": (RNG.normal(50, 5, N), "metric"),
    "connections_to_host": (RNG.poisson(0.1, N), "metric"),
    "busiest_host": (RNG.poisson(100, N), "metric"),
    "cpu_time": (RNG.normal(2e9, 1e7, N), "metric"),
    "queue_time": (RNG.normal(1.7e9, 1e7, N).round(), "metric"),
    "time": (RNG.poisson(20, N), "metric"),
    "id": (RNG.integers(90, 101, N), "metric"),
    "cpu_id": (RNG.integers(90, 101, N), "metric"),
    "start_time": (RNG.poisson(20, N), "metric"),
    "node": (RNG.random(N), "metric"),
    "anomaly": (RNG.random(N), "metric"),
    "y": (RNG.integers(3, size=N), "metric"),
    "up": (RNG.random(N) < 0.5, "metric"),
    "gappy": (np.where(ROW % 7, RNG.random(N), np.nan), "metric"),
    "tcp_timestamp_errors": (RNG.poisson(3, N), "metric"),
    "bytes_to_date": (RNG.normal(5e7, 1e6, N), "metric"),
    "restarts_host": (1 * (ROW % 50 == 7), "metric"),
    "failures_host": (0 * ROW, "metric"),
    "time_ms": (RNG.poisson(20, N), "metric"),
    "Time (s)": (ROW / 2, "time"),
    "step": (ROW, "time"),
    "timestamp_(min)": (ROW, "time"),
    "ts": (RNG.permutation(1_706_700_000 + 60 * ROW), "time"),
    "arrival_time": (1.7e12 + ROW, "time"),
    "when": (MINUTES, "time"),
    "seen": (np.array([f"{13 + n % 9}/01/2024" for n in ROW]), "time"),
    "host": (np.array(["web-1", "web-2"] * (N // 2)), "host"),
    "source_host": (ROW % 3, "host"),
    "rack_id": (RNG.integers(5, size=N), "id"),
    "index": (RNG.permutation(N), "id"),
    "target": (RNG.integers(2, size=N), "label"),
    "region": (RNG.choice(["eu", "us", "5xx"], N, p=[0.5, 0.4, 0.1]), "categories"),
    "commit": (
        np.array([f"{2**30 + n * 7919:x}{'abcdefgh' * (n % 9 > 0)}" for n in range(N)]),
        "no numbers",
    ),
}


def through_file(write, suffix):
    def way(columns, folder):
        write(pd.DataFrame(columns), path := folder / f"table.{suffix}")
        return fx.read_table(path)

    return way


FRAMES = {"pandas": pd.DataFrame, "Polars": pl.DataFrame, "Arrow": pa.table}
WAYS = {
    "csv": through_file(lambda frame, path: frame.to_csv(path, index=False), "csv"),
    "parquet": through_file(pd.DataFrame.to_parquet, "parquet"),
    **{
        name: lambda columns, _, make=make: as_table(make(columns)) for name, make in FRAMES.items()
    },
}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
each_library = pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)


@each_way
def test_names_and_values_decide_together(way, tmp_path):
    table = way({name: values for name, (values, _) in COLUMNS.items()}, tmp_path)
    assert table.feature_names == [name for name, (_, role) in COLUMNS.items() if role == "metric"]
    assert table.left_out.keys() == COLUMNS.keys() - set(table.feature_names)
    for name, reason in table.left_out.items():
        assert COLUMNS[name][1] in reason, name
    assert_array_equal(table.labels, COLUMNS["target"][0])
    assert list(table.categories) == ["region"]


@settings(max_examples=15, deadline=None)
@given(st.lists(st.sampled_from(list(COLUMNS)[1:]), unique=True))
def test_every_way_in_gives_the_same_model(tmp_path_factory, names):
    columns = {name: COLUMNS[name][0] for name in [*names, "cpu_host"]}
    folder = tmp_path_factory.mktemp("ways")
    first, *others = (way(columns, folder) for way in WAYS.values())
    expected = fx.GaussianDetector().fit(first).score_samples(first)
    for table in others:
        assert (table.feature_names, table.left_out) == (first.feature_names, first.left_out)
        for part in ("X", "times", "labels", "hosts"):
            np.testing.assert_equal(getattr(table, part), getattr(first, part))
    for make in FRAMES.values():
        frame = make(columns)
        assert_allclose(fx.GaussianDetector().fit(frame).score_samples(frame), expected)
    parts = dask.dataframe.from_pandas(pd.DataFrame(columns), npartitions=3).partitions
    tables = [as_table(part.compute(scheduler="sync"), schema=first.schema) for part in parts]
    assert_array_equal(np.concatenate([table.X for table in tables]), first.X)


@each_way
def test_a_word_among_numbers_is_an_error(way, tmp_path):
    with pytest.raises(ValueError, match=r"latency.*'timeout'"):
        way({"cpu": range(300), "latency": ["timeout"] * 60 + ["12", "13"] * 120}, tmp_path)


def test_durations_and_large_integers(tmp_path):
    columns = {"wait": np.array([1500, 2], "timedelta64[ms]"), "bytes": [2**53 + 2, 2**60 + 1]}
    for way in WAYS.values():
        assert way(columns, tmp_path).X.tolist() == [[1.5, 2**53 + 2], [0.002, 2**60]]


@pytest.mark.parametrize("n_rows", [10, 3000])
@pytest.mark.parametrize(
    "typed",
    [
        lambda ids: pa.array(ids).dictionary_encode(),
        lambda ids: pa.array(map(Decimal, ids), pa.decimal64(10)),
        lambda ids: pa.array(ids, pa.uint8()),
        lambda ids: pa.array(ids, pa.float32()),
    ],
)
def test_ids_of_any_numeric_type_are_integers(tmp_path, typed, n_rows):
    users = [n % 5 for n in range(n_rows)]
    table = pa.table({"user": typed(users), "item": range(n_rows), "rating": [3] * n_rows})
    assert fx.Ratings.from_frame(table).user_ids.tolist() == [0, 1, 2, 3, 4]
    if pa.types.is_decimal(table["user"].type):  # older Arrows write only wide decimals
        table = table.set_column(0, "user", table["user"].cast(pa.decimal128(10)))
    pq.write_table(table, tmp_path / "r.parquet")
    assert fx.read_ratings(tmp_path / "r.parquet").user_ids.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("users", [[7, "7"], ["7"] * 200 + [7], pd.Categorical([7, "a"])])
def test_a_frame_may_not_mix_types_of_ids(users):
    frame = pd.DataFrame({"user": users, "item": 1, "rating": 5})
    for build in (fx.Ratings.from_frame, fx.Events.from_frame):
        with pytest.raises(TypeError, match="'user' must be all integers or all strings"):
            build(frame)


def test_a_pandas_index_is_a_key(tmp_path):
    frame = pd.DataFrame({"user": [7, 8], "item": [1, 2], "rating": [4, 5]}).set_index("user")
    assert fx.Ratings.from_frame(frame).user_ids.tolist() == [7, 8]
    index = pd.MultiIndex.from_arrays([MINUTES[:2], [0.5, 0.7]], names=[None, "step"])
    (frame := pd.DataFrame({"cpu": [1, 2]}, index)).to_parquet(tmp_path / "t.parquet")
    for table in (as_table(frame), fx.read_table(tmp_path / "t.parquet")):
        assert table.feature_names == ["cpu"]
        assert_array_equal(table.times, MINUTES[:2])


def test_arrays_are_not_copied(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(3, dtype=np.float32))
    for X in (np.load(tmp_path / "x.npy", mmap_mode="r"), np.eye(4, dtype=int)[:, ::2]):
        assert np.shares_memory(as_table(X).X, X)
        assert np.shares_memory(as_metrics(X, ["any", "names"]).X, X)


def hosts_of(table):
    return [table.hosts.ids[code] if code >= 0 else None for code in table.hosts.codes]


@each_way
def test_hosts_take_as_many_keys_as_they_need(way, tmp_path):
    columns = {"time": [0] * 4, "ip": list("xxyy"), "device": list("abab"), "host": list("mmnn")}
    assert hosts_of(way(columns | {"io": ROW[:4]}, tmp_path)) == ["m/a", "m/b", "n/a", "n/b"]
    assert hosts_of(way({"host": [7, None, 3], "io": ROW[:3]}, tmp_path)) == [7, None, 3]


LONG = {
    "timestamp": MINUTES[[1, 1, 0, 0, 0, 0]],
    "host": list("aabaaa"),
    "metric": ["mem", "cpu", "cpu", "cpu", "mem", "mem"],
    "unit": list("B%%%BB"),
    "value": [1, 2, 3, 4, 5, 5],
}


@each_way
def test_a_long_table_gets_a_column_for_each_metric(way, tmp_path):
    table = way(LONG, tmp_path)
    assert (table.feature_names, hosts_of(table)) == (["mem", "cpu"], ["a", "b", "a"])
    assert_array_equal(table.X, [[5, 4], [np.nan, 3], [1, 2]])
    assert_array_equal(table.times, MINUTES[[0, 0, 1]])
    assert table.carried["host"].tolist() == ["a", "b", "a"]
    later = as_table(pl.DataFrame(LONG)[2:3], schema=table.schema)
    assert_array_equal(later.X, [[np.nan, 3]])


@each_way
@pytest.mark.parametrize("names", [("metric_name", "avg"), ("signal", "value")])
def test_a_long_table_under_other_names(way, tmp_path, names):
    columns = {"clock": [1.7e9, 1.7e9], names[0]: ["cpu", "mem"], names[1]: [1, 2]}
    assert way(columns, tmp_path).feature_names == ["cpu", "mem"]


def test_a_long_table_with_no_times_is_not_pooled():
    frame = pl.DataFrame(LONG).drop("timestamp")
    with pytest.raises(ValueError, match=r"long table, but it has no times.*features="):
        as_table(frame)
    assert as_table(frame, features=["value"]).X.shape == (6, 1)
    assert as_table(frame.filter(metric="cpu")).feature_names == ["value"]


def test_dates_are_a_better_clock_than_a_count():
    assert as_table(pl.DataFrame({"step": ROW, "when": MINUTES, "cpu": 1})).schema.time == ["when"]


def test_the_caller_has_the_last_word_on_a_long_table():
    frame = pl.DataFrame(LONG)
    assert as_table(frame, features=["value"]).X.shape == (6, 1)
    assert as_metrics(frame, ["cpu"]).X.tolist() == [[4], [3], [2]]
    with pytest.raises(MissingColumnError, match=r"lacks the metrics \['disk'\]"):
        as_metrics(frame, ["cpu", "disk"])
    with pytest.raises(ValueError, match=r"'mem' has two values .* by="):
        as_table(frame.with_columns(value=ROW[:6]))
    with pytest.raises(ValueError, match=r"long table, but \['core'\] hold numbers too"):
        as_table(frame.with_columns(core=ROW[:6]))
    assert len(as_table(frame.with_columns(core=ROW[:6]), by=["host", "core"])) == 6


@each_library
def test_a_schema_reads_later_rows_as_it_did_the_first(make):
    first = {
        "date": ["31/01/2024"] * 4,
        "id": [97, 98, 97, 99],
        "zone": ["eu"] * 4,
        "y": [0, 1] * 2,
    }
    schema = Schema(**json.loads(json.dumps(asdict(as_table(make(first)).schema))))
    later = as_table(make({"zone": ["us"], "id": [1], "date": ["01/02/2024"]}), schema=schema)
    assert (later.X.tolist(), later.labels) == ([[1]], None)
    assert later.categories["zone"].ids.tolist() == ["us"]
    assert later.times[0] == np.datetime64("2024-02-01")


@each_library
def test_what_is_only_found_may_be_unreadable(make):
    frame = make({"date": ["2024-01-31", "soon"], "label": [1, None], "cpu": [1, 2]})
    table = as_table(frame)
    assert table.times is table.labels is None
    assert "'soon'" in table.left_out["date"]
    for needed in ({"time": True}, {"label": "label"}):
        with pytest.raises(ValueError, match="in row 1"):
            as_table(frame, **needed)


def test_a_table_can_be_given_other_roles():
    columns = {"when": MINUTES[:4], "zone": ["eu", "us"] * 2, "rack": [1, 1, 2, 2], "cpu": ROW[:4]}
    table = pickle.loads(pickle.dumps(as_table(pl.DataFrame(columns))))
    assert as_table(table, time=True) is table
    regrouped = as_table(table[[3, 0]], by=["zone", "rack"])
    assert (regrouped.feature_names, hosts_of(regrouped)) == (["cpu"], ["us/2", "eu/1"])
    assert_array_equal(regrouped.times, MINUTES[[3, 0]])
    assert hosts_of(as_table(table[:1], schema=regrouped.schema)) == ["eu/1"]
    assert as_metrics(table, ["cpu", "rack"]).X[3].tolist() == [3, 2]


@pytest.mark.parametrize(
    "roles",
    [{"features": "cpu"}, {"carry": "cpu"}, {"label": True}, {"by": True}, {"time": 0.5}],
    ids=str,
)
def test_a_role_of_the_wrong_kind_is_an_error(roles):
    with pytest.raises(TypeError, match=f"{next(iter(roles))} must be"):
        as_table(pl.DataFrame({"cpu": [1.5], "mem": [2.5]}), **roles)


def test_columns_of_mixed_objects_and_string_views():
    mixed = pd.DataFrame({"cpu": pd.Series([2.5, "1", pd.NA], dtype=object)})
    assert_array_equal(as_table(mixed).X[:, 0], [2.5, 1, np.nan])
    viewed = pa.table({"cpu": [1, 2], "note": pa.array(["x", "y"], pa.string_view())})
    assert as_table(viewed)[[1, 0]].carried["note"].tolist() == ["y", "x"]


def test_a_feature_cannot_also_be_carried():
    with pytest.raises(ValueError, match="'cpu' is among the features"):
        as_table(pl.DataFrame({"cpu": [1.5], "mem": [2.5]}), features=["cpu"], carry=["cpu"])
