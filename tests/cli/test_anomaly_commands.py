import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fastx8 as fx

TUNED = "anomaly fit metrics.csv --validation metrics_labelled.csv -o d.fx8"


def test_fit_and_score_give_what_the_library_gives(cli):
    assert "Not scored: timestamp, as it holds times" in cli("anomaly fit metrics.csv -o d.fx8").err
    rows = cli("anomaly score d.fx8 metrics_labelled.csv").rows
    table = fx.read_table("metrics_labelled.csv")
    detector = fx.select_detector(fx.read_table("metrics.csv"))
    flags = detector.is_anomaly(table)
    assert rows.columns[:4] == ["row", "timestamp", "host", "label"]
    assert rows.columns[4:] == ["anomaly", "score", "reasons", "severity"]
    assert rows["severity"].to_list() == detector.severity(table).round(2).tolist()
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


def test_one_labelled_file_with_no_times_is_halved(cli):
    pl.read_csv("metrics_labelled.csv").drop("timestamp").write_csv("untimed.csv")
    outcome = cli("anomaly fit untimed.csv -o d.fx8 --covariance full")
    assert "from 288 rows" in outcome.err
    assert "300 other rows, of which 12 are anomalies" in outcome.err
    assert fx.load("d.fx8").tuning_.f1 > 0.9


@pytest.mark.parametrize("incidents", [slice(300, None, 40), slice(0, 500, 20)])
def test_labelled_rows_with_times_are_split_by_time(cli, incidents):
    rng = np.random.default_rng(0)
    X, label = rng.normal(size=(3000, 3)), np.zeros(3000, int)
    X[:, 0] += np.arange(3000) / 500  # a slow drift, which a random half would not show
    X[incidents, 1:], label[incidents] = 12, 1
    frame = pl.DataFrame(X, ["a", "b", "c"]).with_columns(
        timestamp=1_700_000_000 + 60 * np.arange(3000), label=label
    )
    frame[rng.permutation(2000)].write_csv("past.csv")
    cli("anomaly fit past.csv -o d.fx8 --covariance diag")
    detector = fx.load("d.fx8")
    assert detector.means_[0, 0] == pytest.approx(1, abs=0.2)  # all the rows have a mean of 2
    assert (detector.is_anomaly(frame[2000:]) == label[2000:]).mean() > 0.99


def test_categories_are_scored_and_named(cli):
    frame = pl.read_csv("metrics.csv").with_columns(region=np.tile(["eu", "us"], 720))
    frame.write_csv("regions.csv")
    frame[:1].with_columns(region=pl.lit("mars")).write_csv("new.csv")
    assert "categories: region" in cli("anomaly fit regions.csv -o d.fx8 --covariance full").err
    (reason,) = cli("anomaly score d.fx8 new.csv --flagged").rows["reasons"]
    assert reason.startswith("region = 'mars' (never seen)")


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
