from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastx8 as fx
from fastx8.inputs import as_table, parse_times
from fastx8.inputs.times import as_dates

TEN = "2024-01-31T10:00"
SPELLINGS = [
    ("31/01/2024", "2024-01-31", None),
    ("1706695200.5", f"{TEN}:00.5", "UTC"),
    ("1706695200000", TEN, "UTC"),
    ("1706695200000001000", f"{TEN}:00.000001", "UTC"),
    ("2024-01-31t10:00:00z", TEN, "UTC"),
    ("2024-01-31 10:00", TEN, None),
    ("2024-01-31T12:00:00+02:00", TEN, "+02:00"),
    ("2024-01-31 10:00:00,250", f"{TEN}:00.25", None),
    ("2024-01-31 04:30:00 -0530 XST", TEN, "-05:30"),
    ("31/Jan/2024:11:00:00 +0100", TEN, "+01:00"),
    ("Wed, 31 Jan 2024 10:00:00 GMT", TEN, "UTC"),
    ("Wed Jan 31 10:00:00 CET 2024", TEN, None),
    ("January 31st, 2024 12:05 am", "2024-01-31T00:05", None),
    ("1/31/24 10:00 PM", "2024-01-31T22:00", None),
    ("01.02.2024 10:00", "2024-02-01T10:00", None),
    ("20240131T100000Z", TEN, "UTC"),
    ("45322.4166666667", TEN, None),
    ("2024-Jan-31 10:00", TEN, None),
    ("20240131", "2024-01-31", None),
    ("20240131100000", TEN, None),
]


@pytest.mark.parametrize(("text", "moment", "zone"), SPELLINGS)
def test_every_spelling_by_every_way_in(tmp_path, text, moment, zone):
    columns = {"user": [1], "item": [1], "rating": [3.5], "timestamp": [text]}
    pl.DataFrame(columns).write_csv(tmp_path / "t.csv")
    frames = [make(columns) for make in (pd.DataFrame, pl.DataFrame, pa.table)]
    for table in (fx.read_table(tmp_path / "t.csv"), *map(as_table, frames)):
        assert (table.times[0], table.zone) == (np.datetime64(moment), zone)
    for ratings in (
        fx.read_ratings(tmp_path / "t.csv"),
        fx.Ratings.from_arrays(*columns.values()),
        *map(fx.Ratings.from_frame, frames),
    ):
        assert as_dates(ratings.timestamps)[0] == np.datetime64(moment)


@given(
    st.lists(st.datetimes(datetime(1975, 1, 1), datetime(2060, 1, 1)), max_size=5),
    st.sampled_from(["%Y/%m/%d", "%d/%m/%Y", "%m-%d-%y", "%d %B %Y", "%a, %b %d %Y"]),
    st.sampled_from(["%H:%M:%S.%f", "%I:%M:%S.%f %p"]),
)
def test_what_python_spells_comes_back(moments, date, clock):
    moments = [datetime(2024, 1, 31), *moments]
    texts = [moment.strftime(f"{date} {clock}") for moment in moments]
    assert parse_times(texts).values.tolist() == moments


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["2024-01-31", "", None, "NA"], ["2024-01-31", "NaT", "NaT", "NaT"]),
        ([1706695200, None], [TEN, "NaT"]),
        (["23:59", "", "00:01"], ["1970-01-01T23:59", "NaT", "1970-01-02T00:01"]),
        (["Dec 31 23:59", "Jan 1 00:01"], ["1970-12-31T23:59", "1971-01-01T00:01"]),
        (["02/01/24 23:00", "02/02/24 00:00"], ["2024-02-01T23:00", "2024-02-02"]),
        ([datetime(2024, 1, 31, 10, tzinfo=UTC), None], [TEN, "NaT"]),
    ],
)
def test_gaps_and_parts_that_are_missing(values, expected):
    assert_array_equal(parse_times(values).values, np.array(expected, "datetime64[us]"))


def test_a_counting_clock_keeps_its_numbers():
    assert_array_equal(parse_times([0, 5, None]).values, [0, 5, np.nan])


def test_a_typed_zone_is_kept():
    times = parse_times(
        pd.to_datetime(pd.Series(["2024-01-31 11:00"])).dt.tz_localize("Europe/Paris")
    )
    assert (times.values[0], times.zone) == (np.datetime64(TEN), "Europe/Paris")


def test_a_date_and_a_time_of_day_are_joined():
    table = as_table(pl.DataFrame({"Time": ["10:00:00"], "Date": ["31/01/2024"], "cpu": [1]}))
    assert table.times[0] == np.datetime64(TEN)


def test_an_unclear_date_is_not_guessed():
    with pytest.raises(ValueError, match="day or the month first"):
        parse_times(["01/02/2024", "01/03/2024"])
    assert parse_times(["01/02/2024"], day_first=False).values[0] == np.datetime64("2024-01-02")


@pytest.mark.parametrize("text", ["2024-02-30", "2024-01-31 25:00", "soon", "?", "13/13/2024", "7"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(ValueError, match="in row 1"):
        parse_times(["2024-01-31", text])


def test_a_clock_that_counts_is_never_taken_for_unix_time():
    first = as_table(pl.DataFrame({"time": np.arange(0, 10**9, 10**7), "cpu": 0.5}))
    later = as_table(pl.DataFrame({"time": [10**9], "cpu": 0.5}), schema=first.schema)
    assert (first.times[-1], later.times[0]) == (99e7, 1e9)
