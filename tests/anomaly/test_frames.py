from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastx8 as fx
from tests.anomaly.references import correlated

each_library = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
CPU, MEM = (correlated(200, 2) * [1, 1e9]).T


class Named:
    def __init__(self, columns):
        self.feature_names, self.columns = list(columns), list(columns.values())

    def __array__(self, dtype=None, copy=None):
        return np.column_stack(self.columns)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, Named])
def test_columns_are_matched_by_name(make):
    X = np.column_stack([CPU, MEM])
    expected = fx.GaussianDetector("full").fit(X).score_samples(X)
    detector = fx.GaussianDetector("full").fit(make({"cpu": CPU, "mem": MEM}))
    assert detector.feature_names_in_.tolist() == ["cpu", "mem"]
    for table in (make({"mem": MEM, "extra": MEM, "cpu": CPU}), X):
        np.testing.assert_array_equal(detector.score_samples(table), expected)
    detector.partial_fit(make({"mem": MEM, "cpu": CPU}))
    np.testing.assert_allclose(detector.means_[0], X.mean(axis=0))
    with pytest.raises(ValueError, match=r"lacks .*\['mem'\]"):
        detector.score_samples(make({"cpu": CPU, "memory": MEM}))
    assert not hasattr(detector.fit(X), "feature_names_in_")


@each_library
def test_times_hosts_and_labels_are_never_scored(make):
    minutes = np.arange(200)
    columns = {
        "when": minutes.astype("datetime64[m]").astype("datetime64[us]"),
        "Timestamp": 1.7e9 + 60 * minutes,
        "event_time": 1_700_000_000_000 + minutes,
        "time": minutes,
        "host": minutes % 3,
        "rack_id": minutes % 5,
        "region": ["eu", "us"] * 100,
        "label": minutes % 2,
        "cpu": CPU,
        "response_time": MEM / 1e9,
    }
    detector = fx.GaussianDetector().fit(make(columns))
    assert detector.feature_names_in_.tolist() == ["cpu", "response_time"]
    with pytest.raises(ValueError, match="not features"):
        detector.fit(make({"region": ["eu", "us"]}))


@each_library
def test_nulls_are_gaps_in_every_kind_of_column(make):
    columns = {
        "count": [1, None, 3],
        "up": [True, None, False],
        "price": [Decimal("1.5"), None, Decimal("2.5")],
        "text": ["1", None, "5"],
        "wait": np.array([1000, "NaT", 3000], "timedelta64[ms]"),
    }
    assert fx.estimate_gaussian(make(columns))[0].tolist() == [2, 0.5, 2, 3, 2]
    assert fx.estimate_gaussian(make({"count": [1, None, 3]}))[0] == [2]


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_pandas_extension_types(backend):
    frame = pd.DataFrame({"a": [1, None, 3], "b": [0.5, 1.5, None], "c": [True, False, None]})
    frame = frame.convert_dtypes(dtype_backend=backend)
    assert fx.estimate_gaussian(frame)[0].tolist() == [2, 1, 0.5]
    assert fx.estimate_gaussian(frame[["a", "b"]])[0].tolist() == [2, 1]


@each_library
def test_a_stray_word_is_an_error_and_not_a_lost_column(make):
    with pytest.raises(ValueError, match="'cpu' must hold numbers; got 'down'"):
        fx.GaussianDetector().fit(make({"cpu": ["1", "down", "3"], "mem": [1, 2, 3]}))


@each_library
def test_a_long_frame_is_read_in_chunks(make):
    X = np.random.default_rng(0).normal(size=(2**20 + 5, 2))
    frame = make({"a": X[:, 0], "b": X[:, 1]})
    by_name, plain = (fx.GaussianDetector(n_components=2).fit(table) for table in (frame, X))
    np.testing.assert_array_equal(by_name.score_samples(frame), plain.score_samples(X))


def test_a_frame_without_names_counts_as_an_array():
    X = np.column_stack([CPU, MEM])
    assert not hasattr(fx.GaussianDetector().fit(pd.DataFrame(X)), "feature_names_in_")
    detector = fx.GaussianDetector().fit(pd.DataFrame(X, columns=["cpu", "mem"]))
    np.testing.assert_array_equal(detector.predict(pd.DataFrame(X)), detector.predict(X))


@pytest.mark.parametrize(
    "labels", [[101, 205], [1, 0], ["cpu", 7], pd.MultiIndex.from_product([["a"], ["min", "max"]])]
)
def test_labels_that_are_no_strings_are_matched_too(labels):
    frame = pd.DataFrame(np.column_stack([CPU, MEM]), columns=labels)
    detector = fx.GaussianDetector().fit(frame)
    assert detector.feature_names_in_.tolist() == [str(label) for label in labels]
    np.testing.assert_array_equal(
        detector.score_samples(frame.iloc[:, ::-1]), detector.score_samples(frame.to_numpy())
    )


def test_a_rate_per_host_is_a_metric():
    frame = pd.DataFrame({"load_per_host": CPU, "hitsPerId": MEM, "source_host": 1})
    assert list(fx.GaussianDetector().fit(frame).feature_names_in_) == list(frame)[:2]


@each_library
def test_blank_text_is_a_gap(make):
    frame = make({"cpu": ["", " ", "", "1", "3"], "note": [""] * 5})
    assert fx.estimate_gaussian(frame)[0].tolist() == [2]


@pytest.mark.filterwarnings("error")
def test_a_counter_is_pointed_out():
    sent = np.tile(np.cumsum(np.abs(CPU[:100])), 2)  # with one restart
    frame = pd.DataFrame({"cpu": CPU, "sent": sent, "daily": np.sin(np.arange(200) / 30)})
    with pytest.warns(UserWarning, match=r"\['sent'\] keep rising.*differences"):
        fx.GaussianDetector().fit(frame)
    fx.GaussianDetector().fit(frame.assign(sent=frame.sent.diff()))


def test_a_frames_own_means_are_matched_by_name():
    frame = pd.DataFrame({"cpu": CPU, "mem": MEM})
    gaussian = frame.mean(), frame.var()
    np.testing.assert_allclose(
        fx.log_density(frame[["mem", "cpu"]], *gaussian), fx.log_density(frame, *gaussian)
    )


@pytest.mark.parametrize(
    ("X", "advice"),
    [
        ({"cpu": 1.0}, r"DataFrame\(\[X\]\)"),
        ([{"cpu": 1.0}], "records"),
        (pd.Series({"cpu": 1.0}), "to_frame"),
        (pl.LazyFrame({"cpu": [1.0]}), "collect"),
        ("metrics.csv", "read_table"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_no_table_is_told_how_to_become_one(X, advice):
    with pytest.raises(ValueError, match=advice):
        fx.GaussianDetector().fit(X)
