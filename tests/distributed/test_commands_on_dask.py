"""`--scheduler`, against the same commands on one machine."""

import io

import numpy as np
import polars as pl
import pytest

import fastx8 as fx
from fastx8.cli import main
from fastx8.recommend import with_history
from tests.support import ROOT


@pytest.fixture
def run(cluster, tmp_path, monkeypatch):
    """Runs a command on the cluster, in a folder with each sample as two Parquet files."""
    monkeypatch.chdir(tmp_path)
    for name in ("metrics", "metrics_labelled", "ratings"):
        frame = pl.read_csv(ROOT / "data" / f"{name}.csv")
        (tmp_path / name).mkdir()
        frame[:250].write_parquet(tmp_path / name / "a.parquet")
        frame[250:].write_parquet(tmp_path / name / "b.parquet")
    return lambda command: main([*command.split(), "--scheduler", cluster.scheduler_address])


def test_anomaly_fit(run):
    assert run("anomaly fit metrics -o d.fx8 --covariance full") == 0
    table = fx.read_table("metrics")
    expected = fx.GaussianDetector("full").fit(table).score_samples(table)
    np.testing.assert_allclose(fx.load("d.fx8").score_samples(table), expected)


def test_anomaly_fit_with_labels(run):
    assert run("anomaly fit metrics_labelled -o d.fx8") == 0
    table = fx.read_table("metrics_labelled")
    expected = fx.select_detector(table[table.labels == 0]).tune(table, table.labels)
    assert fx.load("d.fx8").threshold_ == pytest.approx(expected.threshold_)


def test_text_files_are_refused(run, capsys):
    assert run(f"anomaly fit {ROOT}/data/metrics.csv -o d.fx8") == 1
    assert "needs a Parquet file" in capsys.readouterr().err


def test_ratings_fit_and_recommend(run, monkeypatch):
    assert run("ratings fit ratings -o m.fx8 --solver als") == 0
    assert run("ratings recommend m.fx8 --ratings ratings -n 3 --exclude 7 -o top.parquet") == 0
    ratings = fx.read_ratings("ratings")
    local = fx.Recommender("als").fit(ratings)
    predicted = fx.load("m.fx8").predict(ratings)
    np.testing.assert_allclose(predicted, local.predict(ratings), atol=1e-2)
    rows = pl.read_parquet("top.parquet/*.parquet").sort("user", "rank")
    expected = with_history(fx.load("m.fx8"), ratings).recommend(n=3, exclude=[7])
    assert rows["item"].to_list() == expected.item.tolist()
    assert run("ratings recommend m.fx8 -o other.parquet") == 2

    monkeypatch.setattr("sys.stdin", io.StringIO("5\n"))
    assert main(["ratings", "ask", "m.fx8"]) == 0


def test_events_fit_and_recommend(run):
    pl.read_parquet("ratings/*").select(pl.nth(0, 1)).write_parquet("clicks.parquet")
    assert run("ratings fit clicks.parquet -o m.fx8") == 0
    assert run("ratings recommend m.fx8 --ratings clicks.parquet -n 3 -o top.parquet") == 0
    rows = pl.read_parquet("top.parquet/*.parquet")
    expected = with_history(fx.load("m.fx8"), fx.read_events("clicks.parquet")).recommend(n=3)
    assert rows.equals(expected.to_polars())
    assert run("ratings fit clicks.parquet -o m.fx8 --separator ;") == 1
