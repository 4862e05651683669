import csv
import io
import json

import numpy as np
import polars as pl
import pytest

from fastx8.io.writing import write_batches

TEXTS = ["0120735", "=1+1", "@SUM(A1)", "-5", "-2+3", 'a,"b"\nc', "'); DROP TABLE batch; --", "千"]
BATCH = {"id": np.array(TEXTS, object), 'the "score"': np.arange(8) / 4}
EMPTY = {name: cells[:0] for name, cells in BATCH.items()}


def written(batches, format):
    write_batches(batches, sink := io.BytesIO(), format)
    return sink.getvalue()


@pytest.mark.parametrize(
    ("format", "read"),
    [("parquet", pl.read_parquet), ("json", pl.read_json), ("jsonl", pl.read_ndjson)],
)
def test_batches_join_up_with_text_unchanged(format, read):
    frame = read(io.BytesIO(written([EMPTY, BATCH, EMPTY, BATCH], format)))
    assert frame.to_dict(as_series=False) == {name: [*cells] * 2 for name, cells in BATCH.items()}


def test_a_spreadsheet_finds_no_formula():
    batch = {"=name": BATCH["id"]}
    rows = list(csv.reader(io.StringIO(written([batch, batch], "csv").decode())))
    safe = ["0120735", "'=1+1", "'@SUM(A1)", "-5", "'-2+3", *TEXTS[5:]]
    assert [row[0] for row in rows] == ["'=name", *safe, *safe]


def test_csv_quotes_only_what_needs_it_and_keeps_floats_floats():
    batch = {"id": np.array(["a", "", "b,c"], object), "x": np.array([4, np.nan, -np.inf])}
    assert written([batch], "csv") == b'id,x\na,4.0\n,\n"b,c",-inf\n'


def test_json_stays_valid():
    assert json.loads(written([EMPTY], "json")) == []
    batch = {"x": np.array([-np.inf, np.nan, 0.1], np.float32)}
    assert json.loads(written([batch], "json")) == [{"x": None}, {"x": None}, {"x": 0.1}]
