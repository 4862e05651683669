import os
import signal
import threading

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, Status

import fastx8 as fx
from fastx8._kernels.ratings.grouping import SparseRows
from fastx8.recommend import with_history

USERS, ITEMS, VALUES = fx.datasets.make_ratings(900, 400, 40_000)
FRAME = pd.DataFrame(
    {"userId": USERS * 7, "movie": [f"{item:04}" for item in ITEMS], "stars": VALUES}
)
TRAIN, TEST = FRAME[:36_000], fx.Ratings.from_frame(FRAME[36_000:])


def lazy(frame):
    return dd.from_pandas(frame, npartitions=11, sort=False)


def written(folder):
    return {name: column.to_numpy() for name, column in pd.read_parquet(folder).items()}


@pytest.mark.parametrize("solver", ["als", "bayes"])
def test_matches_one_machine(client, solver, tmp_path):
    lazy(TRAIN).to_parquet(tmp_path / "ratings")
    local = fx.Recommender(solver, n_iter=12).fit(TRAIN)
    spread = fx.distributed.fit_recommender(fx.Recommender(solver, n_iter=12), tmp_path / "ratings")
    np.testing.assert_allclose(spread.predict(TEST), local.predict(TEST), atol=1e-4)
    for name, array in spread._to_state().items():
        if name.startswith("rating") and name.endswith(("_vectors", "_link")):
            np.testing.assert_allclose(array, local._to_state()[name], atol=1e-3, err_msg=name)

    n_rows = fx.distributed.recommend_to_parquet(spread, tmp_path / "ratings", tmp_path / "top", 5)
    found, expected = written(tmp_path / "top"), with_history(spread, local.ratings_).recommend(n=5)
    assert n_rows == len(expected)
    assert len(list((tmp_path / "top").iterdir())) == 2
    np.testing.assert_equal(found, expected.to_dict())
    # The cluster holds out other ratings to learn its weights, so the lists are alike, not equal.
    ndcg = [
        fx.metrics.ranking_scores(with_history(model, local.ratings_), TEST).model.ndcg
        for model in (spread, local)
    ]
    assert ndcg[0] > 0.98 * ndcg[1]


def test_a_cluster_model_saves_and_says_what_it_lacks(client, tmp_path):
    fx.distributed.fit_recommender(fx.Recommender("als", n_iter=2), lazy(TRAIN)).save(
        tmp_path / "m"
    )
    model = fx.load(tmp_path / "m")
    assert (
        len(model.recommend_for({"0001": 5})) == len(model.recommend(0, include_rated=True)) == 10
    )
    for call in (model.recommend, lambda: model.update(TEST)):
        with pytest.raises(ValueError, match="does not hold its ratings"):
            call()


def test_lists_leave_out_ratings_that_the_model_has_not_seen(client, tmp_path):
    model = fx.Recommender("als").fit(TRAIN[(TRAIN.userId % 2 == 0) & (TRAIN.movie > "0050")])
    later = FRAME[FRAME.userId > 1000]
    options = {"n": 4, "min_ratings": 3, "exclude": ["0060"]}
    fx.distributed.recommend_to_parquet(model, lazy(later), tmp_path / "top", **options)
    rated = {user: [*rows.movie, "0060"] for user, rows in later.groupby("userId")}
    options["exclude"] = dict.fromkeys(model.user_ids_.tolist(), ("0060",)) | rated
    expected = with_history(model, fx.Ratings.from_frame(later)).recommend(
        include_rated=True, **options
    )
    np.testing.assert_equal(written(tmp_path / "top"), expected.to_dict())
    with pytest.raises(FileExistsError, match="new or empty folder"):
        fx.distributed.recommend_to_parquet(model, lazy(later), tmp_path / "top")


@pytest.mark.parametrize("timed", [False, True])
def test_repeated_pairs_across_partitions_keep_the_later(client, timed):
    frame = pd.concat([TRAIN, TRAIN[:5000].assign(stars=0.1)], ignore_index=True)
    if timed:
        frame["time"] = np.random.default_rng(0).integers(3, size=len(frame))
    parts = fx.distributed.partition_ratings(
        lazy(frame.assign(n=frame.index // 4000)).query("n != 5")
    )
    expected = fx.Ratings.from_frame(frame[frame.index // 4000 != 5])
    assert (len(parts), parts.n_replaced) == (len(expected), 5000)
    values = np.concatenate([block.values for block in client.gather(parts.by_user)])
    np.testing.assert_array_equal(values, parts.scale.standardise(expected.values))


def test_ratings_stay_spread_and_in_place(client):
    def blocks_held(dask_worker):
        return {
            key: len(v.values) for key, v in dask_worker.data.items() if isinstance(v, SparseRows)
        }

    seen = []
    model = fx.Recommender(rank_by="rating", n_iter=6)
    fx.distributed.fit_recommender(
        model, lazy(TRAIN), callback=lambda _: seen.append(client.run(blocks_held))
    )
    assert all(held == seen[0] for held in seen)
    first, second = seen[0].values()
    assert len(first) == len(second)
    assert not first.keys() & second.keys()
    assert max(*first.values(), *second.values()) < 0.6 * len(TRAIN)


@pytest.mark.parametrize(("solver", "delay"), [("bayes", 0), ("bayes", 0.03), ("als", 0.01)])
def test_a_worker_killed_in_mid_fit_changes_nothing(client, solver, delay):
    expected = fx.distributed.fit_recommender(fx.Recommender(solver, n_iter=8), lazy(TRAIN))
    victim = min(client.run(os.getpid).values())

    def kill(sweep):
        if sweep.number == 3:
            threading.Timer(delay, os.kill, (victim, signal.SIGKILL)).start()

    found = fx.distributed.fit_recommender(
        fx.Recommender(solver, n_iter=8), lazy(TRAIN), callback=kill
    )
    assert victim not in client.run(os.getpid).values()
    np.testing.assert_equal(found._to_state(), expected._to_state())


def test_a_client_that_is_not_the_default(cluster, tmp_path):
    with Client(cluster, set_as_default=False) as client:
        model = fx.distributed.fit_recommender(fx.Recommender(n_iter=3), lazy(TRAIN), client)
        assert fx.distributed.recommend_to_parquet(model, lazy(TRAIN), tmp_path, 1, client) > 800


def set_status(status, dask_worker):
    dask_worker.memory_manager.memory_pause_fraction = False  # else it would resume by itself
    dask_worker.status = Status[status]


@pytest.mark.parametrize("delay", [0, 0.02])
@pytest.mark.parametrize("leaves", ["paused", "retired"])
def test_the_fit_goes_on_without_a_paused_or_retired_worker(cluster, client, leaves, delay):
    expected = fx.distributed.fit_recommender(fx.Recommender(n_iter=8), lazy(TRAIN))
    worker = min(client.nthreads())
    leave = {
        "paused": lambda: client.run(set_status, "paused", workers=[worker]),
        "retired": lambda: client.retire_workers([worker], close_workers=False, remove=False),
    }
    timer = threading.Timer(delay, leave[leaves])

    def interrupt(sweep):
        if sweep.number == 3:
            timer.start()
            timer.join(None if delay == 0 else 0)

    try:
        found = fx.distributed.fit_recommender(
            fx.Recommender(n_iter=8), lazy(TRAIN), callback=interrupt
        )
        assert len(cluster.scheduler.running) == 1
    finally:
        timer.join()
        client.run(set_status, "running", workers=[worker])
    np.testing.assert_equal(found._to_state(), expected._to_state())


def test_the_user_may_be_the_index_of_a_parquet_file(client, tmp_path):
    TRAIN.set_index("userId").to_parquet(tmp_path / "ratings.parquet")
    model = fx.Recommender("als", "rating", n_iter=2)
    found = fx.distributed.fit_recommender(model, tmp_path / "ratings.parquet").predict(TEST)
    np.testing.assert_allclose(found, model.fit(TRAIN).predict(TEST), atol=1e-4)


def test_rows_that_are_not_rated_can_be_skipped(client):
    frame = TRAIN.assign(stars=TRAIN.stars.where(TRAIN.movie != "0007", -1))
    parts = fx.distributed.partition_ratings(lazy(frame), missing=-1)
    expected = fx.Ratings.from_frame(frame, missing=-1)
    assert (len(parts), len(parts.indexes[1])) == (len(expected), expected.n_items)
    with pytest.raises(ValueError, match="already partitioned, so leave out rating="):
        fx.distributed.fit_recommender(fx.Recommender(), parts, rating="stars")


@pytest.mark.parametrize("columns", [["user", "item"], ["user", "item", "time", "quantity"]])
def test_events_are_listed_as_well_as_on_one_machine(client, columns, tmp_path):
    train, test = fx.metrics.time_split(
        fx.Events.from_arrays(*fx.datasets.make_events(1500, 400, 40_000))
    )
    quantities = np.random.default_rng(0).choice([-1, 1, 1, 1, 3], len(train))
    frame = pd.DataFrame(
        {"user": train.users, "item": train.items, "time": train.timestamps, "quantity": quantities}
    ).sample(frac=1, random_state=0)[columns]
    events, parts = fx.Events.from_frame(frame), fx.distributed.partition_events(lazy(frame))
    assert len(parts) == len(events)
    assert max(client.gather(client.map(len, parts.blocks))) < 0.6 * len(events)
    local, spread = fx.Recommender().fit(events), fx.Recommender()
    fx.distributed.fit_recommender(spread, parts)
    np.testing.assert_array_equal(spread.item_counts_, local.item_counts_)
    ndcgs = [
        fx.metrics.ranking_scores(model, test).model.ndcg
        for model in (with_history(spread, events), local)
    ]
    assert ndcgs[0] > 0.98 * ndcgs[1]
    fx.distributed.recommend_to_parquet(spread, lazy(frame), tmp_path, 3)
    np.testing.assert_equal(
        written(tmp_path), with_history(spread, events).recommend(n=3).to_dict()
    )


def test_bad_input_is_named(client):
    fit = fx.distributed.fit_recommender
    with pytest.raises(ValueError, match="must be 'bayes' or 'als'"):
        fit(fx.Recommender("sgd"), lazy(TRAIN))
    with pytest.raises(TypeError, match="Dask frame or a Parquet path"):
        fit(fx.Recommender(), TRAIN)
    with pytest.raises(ValueError, match=r"no rating column.*call partition_events"):
        fit(fx.Recommender(), lazy(TRAIN[["userId", "movie"]]))
    with pytest.raises(ValueError, match="no ratings"):
        fit(fx.Recommender(), lazy(TRAIN)[lazy(TRAIN).stars > 9])
    with pytest.raises(ValueError, match="'stars' has a missing value"):
        fit(fx.Recommender(), lazy(TRAIN.assign(stars=TRAIN.stars.where(TRAIN.index != 9))))


def test_workers_on_a_cpu_of_another_vector_width_give_the_same_model():
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    narrow = {"env": {"NUMBA_CPU_NAME": "generic"}, "n_workers": 1, "threads_per_worker": 2}
    model = fx.Recommender(rank_by="rating", n_factors=17, n_iter=4)
    with (
        LocalCluster(host="127.0.0.1", **options, **narrow) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        assert set(client.run(lambda: os.environ["NUMBA_CPU_NAME"]).values()) == {"generic"}
        found = fx.distributed.fit_recommender(model, lazy(TRAIN), client).predict(TEST)
    np.testing.assert_allclose(found, model.fit(TRAIN).predict(TEST), atol=1e-3)
