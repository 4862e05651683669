"""Recommending"""

import copy
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
import pytest
from threadpoolctl import threadpool_limits

import fastx8 as fx
from benchmarks.rating_peers import implicit_als, ten_million
from tests.list_sets import Split
from tests.rating_sets import split_ratings


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    with threadpool_limits(1, "blas"):
        yield


def with_our_factors(model):
    """implicit's ALS holding the rating model's factors, with the item biases as one more."""
    ratings, users, items = model.ratings_, model.user_factors(), model.item_factors()
    peer, rated = implicit_als(ratings, model.n_factors_ + 1)
    peer.user_factors = np.column_stack([users.factors, np.ones(len(users.ids))]).astype("f")
    peer.item_factors = np.column_stack([items.factors, items.biases]).astype("f")
    return peer, rated


@pytest.mark.parametrize("name", ["ml-latest-small", "MovieTweetings", "10M generated ratings"])
def test_everyone_by_rating(case, small, name):
    is_generated = name.startswith("10M")
    train = (
        fx.Ratings.from_arrays(*ten_million(small)[0]) if is_generated else split_ratings(name)[0]
    )
    model = fx.Recommender("sgd", "rating", 63).fit(train)
    peer, rated = with_our_factors(model)
    ours = case.time(f"Top 10 for all users by rating, 63 factors, {name}", model.recommend)
    users = np.arange(train.n_users)
    theirs, _ = case.peer("implicit", lambda: peer.recommend(users, rated, N=10), floor=2.5)
    # Near ties may fall either way in float32.
    assert np.mean(ours.item == train.item_ids[theirs[theirs >= 0]]) > 0.995


@pytest.fixture(scope="module")
def served(small):
    """The default ranking of the 10M set, implicit's ALS with 64 factors, and its test."""
    train, test = (fx.Ratings.from_arrays(*part) for part in ten_million(small))
    model = fx.Recommender("sgd").fit(train)
    peer, rated = implicit_als(train, 64, iterations=5)
    peer.fit(rated, show_progress=False)
    liked = test.subset((test.values >= 4) & np.isin(test.users, train.user_ids))
    return model, peer, rated, Split(train, pd.DataFrame(liked.pairs, columns=["user", "item"]))


def test_everyone(case, served):
    model, peer, rated, split = served
    users = np.arange(rated.shape[0])
    ours = case.time("Top 10 for all users, 10M generated ratings", model.recommend)
    theirs, _ = case.peer("implicit's ALS", lambda: peer.recommend(users, rated, N=10), floor=3)
    rows, places = np.nonzero(theirs >= 0)
    lists = {"user": model.user_ids_[rows], "item": model.item_ids_[theirs[rows, places]]}
    their_ndcg = split.scores(lists | {"rank": places + 1})[0]
    case.figure("NDCG@10", split.scores(ours.to_dict())[0], at_least=round(their_ndcg, 4))
    case.figure("NDCG@10 of implicit's ALS", their_ndcg)
    tracemalloc.start()
    again = model.recommend()
    beyond = tracemalloc.get_traced_memory()[1] - sum(c.nbytes for c in again.to_dict().values())
    tracemalloc.stop()
    case.figure("MB beyond model and result", beyond / 1e6, at_most=100)


def test_one_user(case, served):
    model, peer, rated, _ = served
    codes = np.random.default_rng(0).choice(rated.shape[0], 200).tolist()
    users = model.user_ids_[codes].tolist()
    work = "Top 10 for 200 users, one call each, 10M generated ratings"
    ours = case.time(work, lambda: [model.recommend(user) for user in users])
    # implicit is handed each user's row of ratings ready made.
    rows = [(code, rated[code]) for code in codes]
    case.peer("implicit's ALS", lambda: [peer.recommend(*row, N=10) for row in rows], floor=1)
    np.testing.assert_equal(np.concatenate([top.item for top in ours]), model.recommend(users).item)
    case.figure("µs a call", case.seconds / len(users) * 1e6)


@pytest.mark.parametrize("given", ["items", "ratings"])
def test_newcomer(case, served, given):
    model, peer, rated, _ = served
    ratings, rng = model.ratings_, np.random.default_rng(0)
    people, rows = [], []
    for code in rng.choice(np.flatnonzero(ratings.user_counts >= 20), 100):
        row = rated[code]
        row.data[rng.permutation(row.nnz)[20:]] = 0
        stars = ratings.values[rated.indptr[code] + np.flatnonzero(row.data)].tolist()
        row.eliminate_zeros()
        items = ratings.item_ids[row.indices].tolist()
        people.append(items if given == "items" else dict(zip(items, stars, strict=True)))
        rows.append(row)
    work = f"`recommend_for` 100 people with 20 {given} each, 10M generated ratings"
    ours = case.time(work, lambda: [model.recommend_for(person) for person in people])
    case.peer(
        "implicit's ALS",
        lambda: [peer.recommend(0, row, N=10, recalculate_user=True) for row in rows],
        floor=1 if given == "items" else None,
    )
    for person, top in zip(people[:5], ours, strict=False):
        whole = model.recommend_for(person, ratings.n_items, include_rated=True).item.tolist()
        assert top.item.tolist() == [item for item in whole if item not in person][:10]
    case.figure("µs a call", case.seconds / len(people) * 1e6)


def test_update(case, small):
    train, test = ten_million(small)
    ratings, new = fx.Ratings.from_arrays(*train), fx.Ratings.from_arrays(*(c[:1000] for c in test))
    model = fx.Recommender("sgd").fit(ratings)
    case.time("`update` the 10M set with 1,000 ratings", lambda: model.update(new))
    assert not set(model.recommend(new.users[0], 10**6).item) & set(new.items[:1])
    case.peer("fitting `sgd` again", lambda: fx.Recommender("sgd").fit(ratings), floor=1)


def test_serving_while_updating(case, small):
    """Every answer must be that of one of the models that the updates pass through."""
    ratings = fx.Ratings.from_arrays(*fx.datasets.make_ratings(2000, 1000, 100_000))
    model, n_calls = fx.Recommender("als").fit(ratings), 800 if small else 100_000
    changes = [([(n % 20, n), (-n, n)], [5, 1]) for n in range(1, 201)]

    def answer(recommender, user):
        top = recommender.recommend(user)
        return user, top.item.tobytes(), top.rating.tobytes()

    rehearsal = copy.copy(model)
    valid = {answer(rehearsal, user) for user in range(20)}
    for change in changes:
        rehearsal.update(*change)
        valid |= {answer(rehearsal, user) for user in range(20)}
    memory, done = [], threading.Event()

    def write():
        for change in changes:
            model.update(*change)
            memory.append(psutil.Process().memory_info().rss)
            done.wait(0.02)

    def read(_):
        return all(answer(model, n % 20) in valid for n in range(n_calls // 8))

    def serve():
        with ThreadPoolExecutor(9) as pool:
            writer, right = pool.submit(write), list(pool.map(read, range(8)))
            done.set()
            writer.result()
        return right

    assert all(case.once(f"{n_calls:,} lists from 8 threads while another updates", serve))
    case.figure(
        "MB of growth after the first 10 updates", (memory[-1] - memory[10]) / 1e6, at_most=10
    )
