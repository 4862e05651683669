"""Workbooks, JSON, Arrow files and folders of Parquet files."""

import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastx8 as fx

TIMES = pd.to_datetime(["2024-01-31 00:00", "2024-01-31 00:01"])
METRICS = pd.DataFrame({"time": TIMES, "host": ["007", "é"], "cpu": [1.5, None], "mem": [2, 3]})
RATINGS = pd.DataFrame(
    {"user": [1, 2], "item": ["007", "x"], "rating": [4.5, 3], "title": ["Up", "9"]}
)


def as_json(**options):
    return lambda frame, path: frame.to_json(path, date_format="iso", **options)


WRITERS = {
    "workbook": lambda frame, path: frame.to_excel(path, index=False, engine="openpyxl"),
    "offset": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1, engine="openpyxl"),
    "arrow": pd.DataFrame.to_feather,
    "lines": as_json(orient="records", lines=True),
    "records": as_json(orient="records", indent=2),
    "columns": as_json(),
    "split": as_json(orient="split"),
    "table": as_json(orient="table", index=False),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_every_format_gives_the_same_result(tmp_path, write):
    write(METRICS, path := tmp_path / "file.xlsx")
    table = fx.read_table(path)
    assert (table.feature_names, table.hosts.ids.tolist()) == (["cpu", "mem"], ["007", "é"])
    assert_array_equal(table.X, [[1.5, 2], [np.nan, 3]])
    assert_array_equal(table.times, TIMES)
    write(RATINGS, path)
    ratings = fx.read_ratings(path)
    assert (ratings.user_ids.tolist(), ratings.values.tolist()) == ([1, 2], [4.5, 3])
    assert fx.read_items(path) == {"007": "Up", "x": "9"}


def test_sheets(tmp_path):
    book = openpyxl.Workbook()
    for name, rows in {
        "Good": [["Report"], [], ["cpu", "mem"], [1, 2]],
        "Notes": [["Exported on Monday"]],
        "Bad": [[], ["cpu", "mem"], [1, 2], ["x", 3]],
    }.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    with pytest.raises(ValueError, match=r"\['Good', 'Bad'\]; pass sheet="):
        fx.read_table(path)
    for sheet in ("good", 1):
        assert fx.read_table(path, sheet=sheet).feature_names == ["cpu", "mem"]
    with pytest.raises(ValueError, match=r"line 4, column 1 \('cpu'\): found 'x'"):
        fx.read_table(path, sheet="Bad")
    with pytest.raises(ValueError, match="no sheet 'Ugly'"):
        fx.read_table(path, sheet="Ugly")
    book["Good"]["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(ValueError, match="reaches to XFD1048576"):
        fx.read_table(path, sheet="Good")


@pytest.mark.parametrize("n_lines", [1, 5000])
@pytest.mark.parametrize("last", [{"cpu": {"user": 2}}, {"cpu": {"user": 2.5}, "new": 1}])
def test_json_lines_that_nest_or_change(file_of, n_lines, last):
    records = [{"at": "2024-01-31T12:00:00+02:00", "cpu": {"user": 1}}] * n_lines + [last]
    table = fx.read_table(file_of("\r\n".join(map(json.dumps, records))))
    assert (table.feature_names[0], table.X[-1, 0]) == ("cpu.user", last["cpu"]["user"])
    assert (len(table), table.X.shape[1], table.zone) == (n_lines + 1, len(last), "+02:00")


def prometheus(*labels):
    series = [
        {"metric": each, "values": [[1706695200, str(n)], [1706695215.5, "NaN"]]}
        for n, each in enumerate(labels)
    ]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": series}})


def test_a_prometheus_range_query(file_of):
    labels = [
        {"__name__": "cpu", "instance": host, "job": "node", "core": core}
        for host in ("a:9100", "b:9100")
        for core in "01"
    ]
    table = fx.read_table(file_of(prometheus(*labels, {"__name__": "up", "instance": "b:9100"})))
    assert table.feature_names == ["cpu{core=0}", "cpu{core=1}", "up"]
    assert_array_equal(table.X[:2], [[0, 1, np.nan], [2, 3, 4]])
    assert table.hosts.ids.tolist() == ["a:9100", "b:9100"]
    assert table.times[2] == np.datetime64("2024-01-31T10:00:15.5")
    assert fx.read_table(file_of(prometheus({}))).feature_names == ["value"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"cpu": 1}\n{"cpu": 2}\n{"cpu": \n', "line 3: this is not valid JSON"),
        ('{"cpu": 1}\n{"cpu": "down"}\n', r"row 2, column 1 \('cpu'\): found 'down'"),
        ('{"status": "error", "error": "bad range"}', "the query failed: 'bad range'"),
        (prometheus(), "no rows"),
        ('{"a": [1], "b": [1, 2]}', "not all of one length"),
        ('[{"a": 1}, 2]', "a list of records"),
        ("[" * 100_000, "cannot be read as json"),
        ("\n".join(f'{{"m{n}": 1}}' for n in range(20_001)), "20,001 columns; the limit"),
    ],
    ids=range(8),
)
def test_faults_in_json(file_of, content, message):
    with pytest.raises(ValueError, match=message):
        fx.read_table(file_of(content))


def test_parts_come_in_numeric_order(tmp_path):
    for n in range(12):
        pd.DataFrame({"cpu": [n]}).to_parquet(tmp_path / f"part.{n}.parquet")
    assert fx.read_table(tmp_path).X[:, 0].tolist() == list(range(12))


def test_every_row_of_a_partitioned_folder(tmp_path):
    frame = pd.DataFrame({"host": ["007", "a/b", "007"], "year": 2024, "cpu": [1, 2, 3]})
    frame.to_parquet(tmp_path, partition_cols=["year", "host"])
    pd.DataFrame({"cpu": []}, dtype=object).to_parquet(tmp_path / "0-empty.parquet")
    pd.DataFrame({"mem": [5], "cpu": [4.5]}).to_parquet(tmp_path / "z-0000")
    for name, content in {"._part.parquet": b"\0\5", "_SUCCESS": b"", "0.parquet": b""}.items():
        (tmp_path / name).write_bytes(content)
    table = fx.read_table(tmp_path)
    assert_array_equal(table.X, [[1, np.nan], [3, np.nan], [2, np.nan], [4.5, 5]])
    assert table.carried["host"].tolist() == ["007", "007", "a/b", ""]


def test_ids_from_the_names_of_folders(tmp_path):
    RATINGS.to_parquet(tmp_path, partition_cols=["user"])
    assert fx.read_ratings(tmp_path).user_ids.tolist() == [1, 2]


def test_a_zip_member_that_claims_gigabytes_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "rows.zip", "w") as archive:
        archive.writestr("rows.csv", "a,b\n1,2\n")
    content = bytearray(path.read_bytes())
    size_at = content.index(b"PK\x01\x02") + 20
    content[size_at : size_at + 4] = (2**32 - 2).to_bytes(4, "little")
    path.write_bytes(content)
    with pytest.raises(ValueError, match="larger than the archive"):
        fx.read_table(path)
