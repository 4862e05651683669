"""Ratings at scale"""

import json
import time
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

import fastx8 as fx
from benchmarks.rating_peers import ten_million
from tests.support import output_of, start_python

pytestmark = pytest.mark.large

WHOLE_RUN = """
import json, sys, time
import pyarrow.parquet
import fastx8 as fx

folder, seconds = sys.argv[1], {}

def timed(name, call):
    start = time.perf_counter()
    result = call()
    seconds[name] = time.perf_counter() - start
    return result

def write_lists(model):
    schema = model.recommend([]).to_arrow().schema
    with pyarrow.parquet.ParquetWriter(f"{folder}/top.parquet", schema) as file:
        for batch in model.recommend_batches():
            file.write_table(batch.to_arrow())

ratings = timed("read", lambda: fx.read_ratings(f"{folder}/ratings.parquet"))
timed("fit `sgd`", lambda: fx.Recommender("sgd", rank_by="rating").fit(ratings))
model = timed("fit the default", lambda: fx.Recommender().fit(ratings))
timed("save", lambda: model.save(f"{folder}/model.fx8"))
loaded = timed("load", lambda: fx.load(f"{folder}/model.fx8"))
timed("write all top tens", lambda: write_lists(loaded))
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) * 1024
print(json.dumps([seconds, peak]))
"""


@cache
def netflix_shape(small):
    shape = (4000, 500, 100_000) if small else (480_000, 17_800, 100_000_000)
    return fx.datasets.make_ratings(*shape)


@cache
def two_sizes(small):
    return [fx.Ratings.from_arrays(*data) for data in (ten_million(small)[0], netflix_shape(small))]


def test_whole_run(case, small, tmp_path):
    def run(data):
        pd.DataFrame(dict(zip(("user", "item", "rating"), data, strict=True))).to_parquet(
            tmp_path / "ratings.parquet"
        )
        return lambda: json.loads(output_of(start_python(WHOLE_RUN, tmp_path), timeout=3600))

    run(fx.datasets.make_ratings(4000, 500, 1_100_000))()
    data = netflix_shape(small)
    seconds, peak = case.once(
        "100M generated ratings, from Parquet to everyone's top ten", run(data)
    )
    for step, taken in seconds.items():
        case.figure(f"seconds to {step}", taken)
    case.figure("peak bytes a rating", peak / len(data.values), at_most=40)
    ratings = two_sizes(small)[1]
    held = sum(array.nbytes for array in (*ratings.by_user, ratings.user_ids, ratings.item_ids))
    case.figure("bytes a rating in `Ratings`", held / len(ratings), at_most=17)
    assert len(pd.read_parquet(tmp_path / "top.parquet")) > 9.9 * ratings.n_users


ONE_RATING_EACH = """
import sys
import numpy as np
import fastx8 as fx

def status(name):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if name in line) / 1000

def ratings(n):
    rng = np.random.default_rng(0)
    return fx.Ratings.from_arrays(np.arange(n), rng.integers(1000, size=n), rng.integers(1, 6, n))

fx.Recommender(n_iter=2).fit(ratings(20_000))
before = status("VmRSS")
model = fx.Recommender().fit(ratings(int(sys.argv[1])))
print(before, status("VmHWM"), model.predict([(-1, -1)])[0])
"""


def test_a_million_users_with_one_rating_each(case, small):
    output_of(start_python(ONE_RATING_EACH, 20_000))
    output = case.once(
        "Default fit, a million users with one rating each",
        lambda: output_of(start_python(ONE_RATING_EACH, 20_000 if small else 10**6)),
    )
    before, peak, typical = map(float, output.split())
    case.figure("peak MB", peak)
    case.figure("MB added to the process", peak - before, at_most=550)  # docs/scale.md says 520
    assert typical == pytest.approx(3, abs=0.1)


def sweep_seconds(fit):
    """The median time of a sweep, given a function of the callback."""
    ends = []
    fit(lambda _: ends.append(time.perf_counter()))
    return np.median(np.diff(ends))


@pytest.mark.parametrize(
    ("solver", "n_factors"), [("bayes", 30), ("als", 30), ("sgd", 30), ("sgd", 64), ("gd", 10)]
)
def test_growth(case, small, solver, n_factors):
    model = fx.Recommender(solver, "rating", n_factors, n_iter=5)

    def per_rating(ratings):
        return sweep_seconds(lambda callback: model.fit(ratings, callback=callback)) / len(ratings)

    smaller, larger = two_sizes(small)
    before = min(per_rating(smaller) for _ in range(2))
    work = f"`{solver}`, {n_factors} factors, 5 sweeps of 100M generated ratings"
    after = case.once(work, lambda: per_rating(larger))
    case.figure("ns a rating a sweep", after * 1e9)
    case.figure("times that at 10M", after / before, at_most=1.5)


@pytest.mark.parametrize("solver", ["bayes", "als", "sgd"])
def test_a_full_row_and_column(case, small, solver):
    users, items, values = fx.datasets.make_ratings(
        *(2000, 2000, 20_000) if small else (300_000, 300_000, 3_000_000)
    )
    everyone, star = np.arange(users.max() + 1), np.full(users.max() + 1, -1)
    ratings = fx.Ratings.from_arrays(
        np.r_[users, everyone, star],
        np.r_[items, star, everyone],
        np.resize(values, values.size + 2 * star.size),
    )

    def sweep(n_threads):
        model = fx.Recommender(solver, "rating", n_iter=6, n_threads=n_threads)
        return sweep_seconds(lambda callback: model.fit(ratings, callback=callback))

    work = f"`{solver}`, 3.6M generated ratings, with an item rated by all and a user who rated all"
    two = case.once(work, lambda: sweep(2))
    case.figure("speed-up of a sweep on 2 threads", sweep(1) / two, at_least=1.6)


@pytest.mark.parametrize("solver", ["als", "bayes"])
def test_two_workers(case, small, solver):
    train = ten_million(small)[0]
    frame = pd.DataFrame(dict(zip(("user", "item", "rating"), train, strict=True)))
    ratings, local = fx.Ratings.from_frame(frame), fx.Recommender(solver, n_threads=2)
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        parts = fx.distributed.partition_ratings(dd.from_pandas(frame, npartitions=8), client)
        fx.distributed.fit_recommender(fx.Recommender(solver, n_iter=2), parts)
        sent = []

        def count_bytes(_):
            sent.append(psutil.net_io_counters(pernic=True)["lo"].bytes_sent)

        spread = case.once(
            f"`{solver}` with the default ranking, 10M generated ratings, two one-thread workers",
            lambda: fx.distributed.fit_recommender(
                fx.Recommender(solver), parts, callback=count_bytes
            ),
        )
    fx.Recommender(solver, n_iter=1).fit(ratings)
    start = time.perf_counter()
    local.fit(ratings)
    case.figure(
        "times two threads' time", case.seconds / (time.perf_counter() - start), at_most=1.5
    )
    case.figure("MB moved a sweep", np.median(np.diff(sent)) / 1e6)
    np.testing.assert_allclose(spread.predict(ratings), local.predict(ratings), atol=1e-3)
