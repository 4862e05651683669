import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fastx8 as fx

TUNED = "anomaly fit metrics.csv --validation metrics_labelled.csv -o d.fx8"


def test_fit_and_score_give_what_the_library_gives(cli):
    assert "Not scored: timestamp, host" in cli("anomaly fit metrics.csv -o d.fx8").err
    rows = cli("anomaly score d.fx8 metrics_labelled.csv").rows
    table = fx.read_table("metrics_labelled.csv")
    detector = fx.GaussianDetector().fit(fx.read_table("metrics.csv"))
    flags = detector.is_anomaly(table)
    assert rows.columns == ["row", "timestamp", "host", "label", "anomaly", "score", "reasons"]
    assert rows["score"].to_list() == detector.score_samples(table).tolist()
    assert rows["anomaly"].to_list() == flags.tolist()
    assert rows["reasons"].drop_nulls().to_list() == detector.explain(table[flags]).reasons()


def test_labels_select_and_tune(cli):
    assert "kinds tried" in cli(f"{TUNED} --plot threshold.png").out
    flagged = cli("anomaly score d.fx8 metrics_labelled.csv --flagged --plot scores.svg").rows
    assert flagged["label"].sum() >= 23
    assert len(flagged) <= 25
    assert Path("threshold.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in Path("scores.svg").read_text()


def test_one_labelled_file_is_halved(cli):
    outcome = cli("anomaly fit metrics_labelled.csv -o d.fx8 --covariance full")
    assert "from 288 rows" in outcome.err
    assert "300 other rows, of which 12 are anomalies" in outcome.err
    assert fx.load("d.fx8").tuning_.f1 > 0.9


def test_labels_in_their_own_file_or_under_another_name(cli):
    cli(TUNED)
    expected = fx.load("d.fx8").threshold_
    labelled = pl.read_csv("metrics_labelled.csv")
    labelled.drop("label").write_csv("bare.csv")
    np.savetxt("labels.txt", 1 - 2 * labelled["label"].to_numpy())
    labelled.rename({"label": "paged"}).write_csv("paged.csv")
    fit = "anomaly fit metrics.csv -o other.fx8 --validation"
    for rest in ("bare.csv --labels labels.txt --anomaly-label -1", "paged.csv --label paged"):
        cli(f"{fit} {rest}")
        assert fx.load("other.fx8").threshold_ == expected
    assert "--anomaly-label" in cli(f"{fit} bare.csv --labels labels.txt", code=1).err
    assert "have no labels" in cli(f"{fit} bare.csv", code=1).err


def test_contamination_wins_over_labels(cli):
    cli("anomaly fit metrics_labelled.csv -o d.fx8 --contamination 0.1")
    assert fx.load("d.fx8").tuning_ is None


def test_the_courses_file_brings_its_own_labels(cli, data_dir):
    cli(f"anomaly fit {data_dir}/ex8/ex8data2.mat -o d.fx8 --covariance diag")
    assert fx.load("d.fx8").tuning_.f1 == pytest.approx(0.75)


def test_columns_are_matched_by_name(cli):
    cli("anomaly fit metrics.csv -o d.fx8 --features cpu_percent,latency_ms")
    frame = pl.read_csv("metrics.csv")
    frame[:, ::-1].rename(str.upper).with_columns(score=1).write_csv("other.csv")
    frame.select("cpu_percent", "latency_ms").write_csv("bare.csv", include_header=False)
    frame.drop("latency_ms").write_csv("less.csv")
    expected = cli("anomaly score d.fx8 metrics.csv").rows["score"]
    for name in ("other.csv", "bare.csv"):
        assert cli(f"anomaly score d.fx8 {name}").rows["score"].equals(expected)
    assert "'latency_ms'" in cli("anomaly score d.fx8 less.csv", code=1).err


def test_every_format_holds_the_same_rows(cli):
    cli(TUNED)
    score = "anomaly score d.fx8 metrics_labelled.csv --flagged"
    expected = cli(score).rows["row"].to_list()
    assert [row["row"] for row in json.loads(cli(f"{score} --format json").out)] == expected
    lines = cli(f"{score} --format table").out.splitlines()
    assert [int(line.split()[0]) for line in lines[1:]] == expected
    for name, read in (
        ("csv", pl.read_csv),
        ("jsonl", pl.read_ndjson),
        ("parquet", pl.read_parquet),
    ):
        assert cli(f"{score} -o out.{name}").out == ""
        assert read(f"out.{name}")["row"].to_list() == expected
    assert len(cli(f"{score} --threshold -1e9").rows) == 0
