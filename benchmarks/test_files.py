"""Files and saved models."""

import os
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastx8 as fx
from benchmarks.sample_files import RATING_SHAPES, metrics_file, ratings_file


def pandas_ratings(path):
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    return fx.Ratings.from_arrays(*(frame[name].to_numpy() for name in frame))


@pytest.mark.parametrize("n_ratings", RATING_SHAPES)
@pytest.mark.parametrize(
    ("suffix", "ids"),
    [("csv", "integer"), ("csv", "string"), ("parquet", "integer"), ("parquet", "string")],
)
def test_read_ratings(case, small, tmp_path, suffix, ids, n_ratings):
    path = ratings_file(tmp_path / f"ratings.{suffix}", 1000 if small else n_ratings, ids)
    ours = case.time(
        f"`read_ratings`, {n_ratings:,} in {suffix}, {ids} ids", lambda: fx.read_ratings(path)
    )
    floor = 1 / 1.5 if (suffix, n_ratings) == ("csv", 10_000_000) else None
    theirs = case.peer("pandas, then `from_arrays`", lambda: pandas_ratings(path), floor)
    assert np.array_equal(ours.item_ids, theirs.item_ids)
    assert (ours.to_sparse() != theirs.to_sparse()).nnz == 0


@pytest.mark.parametrize(
    "shape", [(100, 11), (200_000, 11), (2_000_000, 11), (2000, 2000)], ids=str
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_read_table(case, small, tmp_path, suffix, shape):
    path = metrics_file(tmp_path / f"metrics.{suffix}", *((100, 11) if small else shape))
    read = pd.read_csv if suffix == "csv" else pd.read_parquet
    work = f"`read_table`, {shape[0]:,} × {shape[1]:,} in {suffix}"
    table = case.time(work, lambda: fx.read_table(path))
    assert np.allclose(table.X, case.peer("pandas", lambda: read(path).to_numpy()))


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_read_a_long_table(case, small, tmp_path, suffix):
    n_minutes, path = 5 if small else 2500, tmp_path / f"long.{suffix}"
    minutes = np.datetime64("2024-01-01T00:00") + np.arange(n_minutes)
    keys = {"time": minutes.astype(str), "host": [f"web-{n:02}" for n in range(40)]}
    keys["metric"] = [f"m{n}" for n in range(10)]
    long = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame(index=False)
    long["value"] = np.random.default_rng(0).normal(50, 9, len(long)).round(4)
    (pl.DataFrame.write_csv if suffix == "csv" else pl.DataFrame.write_ndjson)(
        pl.from_pandas(long), path
    )

    def pivoted():
        frame = pd.read_csv(path) if suffix == "csv" else pd.read_json(path, lines=True)
        frame["time"] = pd.to_datetime(frame["time"])
        return frame.pivot(index=["time", "host"], columns="metric", values="value")

    work = f"`read_table`, a long table of {len(long):,} readings in {suffix}"
    table, wide = case.time(work, lambda: fx.read_table(path)), case.peer("pandas", pivoted)
    assert np.allclose(table.X, wide)
    assert np.array_equal(table.times, wide.index.get_level_values("time"))


@pytest.mark.parametrize("n_items", [100, 10_000, 1_000_000])
def test_read_items(case, small, tmp_path, n_items):
    titles, path = fx.datasets.make_titles(100 if small else n_items), tmp_path / "movies.csv"
    pl.DataFrame({"movieId": titles.keys(), "title": titles.values()}).write_csv(path)
    assert case.time(f"`read_items`, {n_items:,} in csv", lambda: fx.read_items(path)) == titles
    assert case.peer("pandas", lambda: pd.read_csv(path, index_col=0)["title"].to_dict()) == titles


@pytest.mark.parametrize("n_ratings", RATING_SHAPES)
def test_save_and_load(case, small, tmp_path, n_ratings):
    size, path = 1000 if small else n_ratings, tmp_path / "model"
    ratings = fx.Ratings.from_arrays(*fx.datasets.make_ratings(*RATING_SHAPES[size], size))
    model = fx.Recommender(solver="sgd", n_iter=1).fit(ratings)

    def ours():
        model.save(path)
        return fx.load(path)

    def pickled():
        with open(path, "wb") as file:
            pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)
            file.flush()
            os.fsync(file.fileno())
        with open(path, "rb") as file:
            return pickle.load(file)

    loaded = case.time(f"`save` and `load`, a recommender of {n_ratings:,} ratings", ours)
    case.figure("MB", path.stat().st_size / 1e6)
    unpickled = case.peer("pickle with fsync, which checks nothing", pickled)
    assert np.array_equal(loaded.predict(ratings.pairs[:99]), unpickled.predict(ratings.pairs[:99]))
