from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal
from scipy import io

import fastx8 as fx

CLEAN = "Time,host,cpu,mem,is_anomaly\n1700000000,007,1.5,2e9,0\n1700000060,008,,3e9,1\n"
X = [[1.5, 2e9], [np.nan, 3e9]]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",,", ",N/A,"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",0\n", ",normal\n").replace(",1\n", ",Anomaly\n"),
        CLEAN.replace(",0\n", ",False\n,,,,\n").replace(",1\n", ",True\n"),
        "Exported by the dashboard\n,,Metrics,,\n" + CLEAN.replace("\n", ",\n"),
    ],
)
def test_metrics_labels_and_carried_columns(file_of, content):
    table = fx.read_table(file_of(content))
    assert_array_equal(table, X)
    assert table.feature_names == ["cpu", "mem"]
    assert table.labels.tolist() == [0, 1]
    carried = {name: cells.tolist() for name, cells in table.carried.items()}
    assert carried == {"Time": ["1700000000", "1700000060"], "host": ["007", "008"]}
    assert table[1:].carried["host"].tolist() == ["008"]


@pytest.mark.parametrize(
    ("name", "cells", "is_metric"),
    [
        ("region", ["eu", "us-1"], False),
        ("address", ["10.0.0.1", "192.168.100.200"], False),
        ("when", ["31 Jan 2024", "2024-02-01"], False),
        ("server_id", [1, 2], False),
        ("event_time", [1700000060, 1700000000], False),
        ("response_time", [17, 12], True),
        ("bytes", [1700000000, 1700000060], True),
        ("is_up", ["true", "false"], True),
        ("y", [0.5, 1], True),
    ],
)
def test_what_counts_as_a_metric(file_of, name, cells, is_metric):
    table = fx.read_table(file_of(f"cpu,{name}\n1,{cells[0]}\n2,{cells[1]}\n"))
    assert (name in table.feature_names, name in table.carried) == (is_metric, not is_metric)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["1,2", "3,timeout"], r"line 3, column 2 \('mem'\): found 'timeout'"),
        (["1,down"] * 300 + ["1,2"], "line 2, column 2 .*'down'"),
        (["1,2"] * 30_000 + ["1,down"], "line 30002, column 2 .*'down'"),
        (["1,45%", "2,50%"], "line 2, column 2 .*'45%'"),
        (['1,"1,234.5"'], "thousands separators"),
        (["ms,GB", "1,2", "3,4"], "line 2, column 1 .*'ms'"),
        (["1,2", "3,4", "5"], "line 4: expected 2 cells"),
        (["1,2,3", "4,5,6"], "line 2: expected 2 cells"),
    ],
)
def test_a_stray_word_is_an_error(file_of, rows, message):
    with pytest.raises(ValueError, match=message):
        fx.read_table(file_of("\n".join(["cpu,mem", *rows])))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("cpu,cpu\n1,2\n", "2 columns are named 'cpu'"),
        ("host,cpu\na,1\nb,2\nTotal,3\n", "holds totals"),
        ("cpu,label\n1,0\n2,\n", "line 3, column 2 .*a label is needed"),
        ("cpu\n1,5\n2,25\n", "line 2: expected 1 cells"),
        pytest.param("1," * 20_000 + "1", "20,001 columns; the limit", id="wide"),
        ("host,region\na,b\n", "no column of numbers"),
    ],
)
def test_other_faults(file_of, content, message):
    with pytest.raises(ValueError, match=message):
        fx.read_table(file_of(content))


def test_the_caller_can_name_columns(file_of):
    path = file_of("time,cpu,rack,bad\n5,1,7,0\n")
    table = fx.read_table(path, features=["CPU", 0], label="bad")
    assert (table.X.tolist(), table.feature_names) == ([[1, 5]], ["cpu", "time"])
    assert (list(table.carried), table.labels.tolist()) == (["rack"], [0])
    assert fx.read_table(path, carry=["rack"]).feature_names == ["cpu", "bad"]
    with pytest.raises(ValueError, match="no column 'disk' for features; the columns are"):
        fx.read_table(path, features=["disk"])


def test_details_above_the_header(file_of):
    table = fx.read_table(file_of("Host,web-1\nDate,Monday\n\ncpu,mem,disk\n1,2,3\n4,5,6\n"))
    assert table.feature_names == ["cpu", "mem", "disk"]


def test_na_is_a_gap_only_among_numbers(file_of):
    table = fx.read_table(file_of("region,cpu,disk\nNA,NA,\n,,\nEU,2,\n"))
    assert_array_equal(table.X, [[np.nan, np.nan], [2, np.nan]])
    assert table.carried["region"].tolist() == ["NA", "EU"]


def test_a_clock_without_a_header(file_of):
    table = fx.read_table(file_of("1700000000,1.5\n1700000060,2\n"))
    assert (table.X.tolist(), list(table.carried)) == ([[1.5], [2]], ["column_0"])


def test_rows_without_values_keep_their_place(file_of):
    assert_array_equal(fx.read_table(file_of("1,2\n,\n3,4\n,\n")), [[1, 2], [np.nan] * 2, [3, 4]])
    assert_array_equal(fx.read_table(file_of("cpu\n1\n\n3\n\n")), [[1], [np.nan], [3]])
    assert_array_equal(fx.read_table(file_of("NA,,3\n4,5,6\n")), [[np.nan, np.nan, 3], [4, 5, 6]])


@pytest.mark.parametrize("index", [False, True])
def test_what_pandas_writes_for_an_array(file_of, index):
    assert_array_equal(fx.read_table(file_of(pd.DataFrame(X).to_csv(index=index))), X)


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e8, 1e8)),
    st.sampled_from([",", ";", "\t", " "]),
    st.booleans(),
)
def test_numbers_survive_exactly(tmp_path_factory, matrix, separator, has_header):
    path = tmp_path_factory.mktemp("table") / "x.txt"
    names = [f"m{n}" for n in range(matrix.shape[1])] if has_header else None
    np.savetxt(path, matrix, delimiter=separator, header=separator.join(names or []))
    table = fx.read_table(path)
    assert_array_equal(table.X, matrix)
    assert table.feature_names == names


def test_parquet(tmp_path):
    columns = {"seen": [datetime(2024, 1, 31)] * 2, "cpu": [1.5, None], "up": [True, False]}
    pl.DataFrame(columns | {"tags": [[1], [2]], "y": [0, 1]}).write_parquet(tmp_path / "t.parquet")
    table = fx.read_table(tmp_path / "t.parquet")
    assert_array_equal(table.X, [[1.5, 1], [np.nan, 0]])
    assert table.labels.tolist() == [0, 1]
    assert list(table.carried) == ["seen", "tags"]
    assert table.carried["seen"][0] == "2024-01-31 00:00:00"


@pytest.mark.parametrize(
    ("cells", "texts"),
    [
        (pl.Series([0.1, 1, None], dtype=pl.Float32), ["0.1", "1.0", ""]),
        (pl.Series([b"a", b"\xff", None]), ["a", r"\xFF", ""]),
        (pl.Series(["b", None, " a "], dtype=pl.Categorical), ["b", "", "a"]),
        (
            pl.Series([0, 1500, None], dtype=pl.Datetime("ms", "UTC")),
            ["1970-01-01 00:00:00+00", "1970-01-01 00:00:01.5+00", ""],
        ),
    ],
)
def test_parquet_types_as_text(tmp_path, cells, texts):
    pl.DataFrame({"key": cells, "cpu": 1}).write_parquet(tmp_path / "t.parquet", row_group_size=2)
    assert fx.read_table(tmp_path / "t.parquet", carry=["key"]).carried["key"].tolist() == texts


@pytest.mark.parametrize("shape", [(70_000, 3), (300, 500)])
def test_large_tables_are_put_together_in_order(tmp_path, shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    matrix[matrix > 2] = np.nan
    frame = pl.DataFrame(matrix, orient="row", nan_to_null=True)
    frame.write_csv(tmp_path / "t.csv")
    frame.write_parquet(tmp_path / "t.parquet", row_group_size=shape[0] // 3)
    for name in ("t.csv", "t.parquet"):
        assert_array_equal(fx.read_table(tmp_path / name), matrix)


def test_arrays(tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert isinstance(fx.read_table(tmp_path / "x.npy").X, np.memmap)
    assert fx.read_table(tmp_path / "x.npy", features=[1]).X.tolist() == [[2e9], [3e9]]
    io.savemat(tmp_path / "x.mat", {"X": np.eye(3), "Xval": X, "yval": [[0], [1]]})
    assert fx.read_table(tmp_path / "x.mat").labels is None
    validation = fx.read_table(tmp_path / "x.mat", variable="Xval")
    assert_array_equal(validation, X)
    assert validation.labels.tolist() == [0, 1]
    np.savez(tmp_path / "two.npz", a=X, b=X)
    with pytest.raises(ValueError, match=r"\['a', 'b'\]; pass variable="):
        fx.read_table(tmp_path / "two.npz")


def test_real_files(data_dir):
    path = data_dir / "anomaly" / "smd" / "machine-1-6.test.csv.gz"
    assert_array_equal(fx.read_table(path), np.loadtxt(path, delimiter=","))
    assert fx.read_table(data_dir / "anomaly/adbench/29_Pima.npz").labels.sum() == 268
