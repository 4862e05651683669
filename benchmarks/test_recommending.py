"""Recommending"""

import copy
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_limits

import fastx8 as fx
from benchmarks.hardware import fma_peak
from benchmarks.rating_peers import implicit_als, ten_million
from fastx8.metrics.ranking import score_lists
from fastx8.recommend import Recommendations
from tests.rating_sets import split_ratings

RELEVANCE_FACTORS = 30


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    with threadpool_limits(1, "blas"):
        yield


def implicit_ndcg(peer, rated, train, test, relevant):
    """Over the users whom training has seen, as implicit has no list for others."""
    liked = test.subset((test.values >= relevant) & np.isin(test.users, train.user_ids))
    users = train.user_ids.searchsorted(liked.user_ids)
    items = train.item_ids[peer.recommend(users, rated[users], N=10)[0].ravel()]
    ranks = np.tile(np.arange(1, 11), users.size)
    lists = Recommendations(liked.user_ids.repeat(10), items, ranks, ranks, [], [])
    return score_lists([lists], liked, 10, train.n_items).ndcg


@pytest.mark.parametrize(("name", "target"), [("ex8 movies", 0.38), ("ml-latest-small", 0.27)])
def test_list_quality(case, name, target):
    train, test = split_ratings(name)
    model = case.time(f"Fit with default settings, {name}", lambda: fx.Recommender().fit(train))
    scores = fx.metrics.ranking_scores(model, test, relevant=4)
    peer, rated = implicit_als(train, 32)
    peer.fit(rated, show_progress=False)
    theirs = implicit_ndcg(peer, rated, train, test, 4)
    case.figure("NDCG@10", scores.model.ndcg, at_least=target)
    case.figure("NDCG@10 of implicit's ALS", theirs, at_most=round(scores.model.ndcg / 1.05, 3))
    case.figure("NDCG@10 of the most popular", scores.popular.ndcg)


@pytest.mark.parametrize("name", ["ex8 movies", "ml-latest-small", "10M generated ratings"])
def test_relevance_fit(case, small, name):
    """The least rating model is fitted too, and its time counts against fastx8."""
    if name.startswith("10M"):
        train, test = (fx.Ratings.from_arrays(*part) for part in ten_million(small))
    else:
        train, test = split_ratings(name)
    model = fx.Recommender("als", n_factors=1, n_iter=1)
    case.time(f"Fit the relevance model, {name}", lambda: model.fit(train))
    peer, rated = implicit_als(train, RELEVANCE_FACTORS)

    def fit_peer():
        peer.user_factors = peer.item_factors = None
        peer.fit(rated, show_progress=False)

    case.peer("implicit's ALS", fit_peer, floor=2)
    theirs = implicit_ndcg(peer, rated, train, test, 4)
    ours = fx.metrics.ranking_scores(model, test, relevant=4).model.ndcg
    case.figure("NDCG@10", ours, at_least=round(theirs, 3))


@pytest.fixture(scope="module", params=["rating", "relevance"])
def served(request, small):
    """A model of the 10M set with 64 factors in all, and implicit's with as many."""
    train, rank_by = fx.Ratings.from_arrays(*ten_million(small)[0]), request.param
    n_factors = 64 if rank_by == "rating" else 64 - RELEVANCE_FACTORS
    model = fx.Recommender("sgd", rank_by, n_factors).fit(train)
    peer, rated = implicit_als(train, 64, iterations=3)
    peer.fit(rated, show_progress=False)
    return model, peer, rated, f"10M set, 64 factors, by {rank_by}"


def test_everyone(case, served):
    model, peer, rated, title = served
    users = np.arange(rated.shape[0])
    ours = case.time(f"Top 10 for all users, {title}", model.recommend)
    theirs, _ = case.peer("implicit", lambda: peer.recommend(users, rated, N=10), floor=2.5)
    assert len(ours) == (theirs >= 0).sum()
    # Above 1, the bound has skipped more than the arithmetic loses.
    products = 64 * rated.shape[0] * rated.shape[1]
    case.figure(
        "all scores' products over the FMA peak", products / case.seconds / (2 * fma_peak())
    )
    tracemalloc.start()
    again = model.recommend()
    beyond = tracemalloc.get_traced_memory()[1] - sum(c.nbytes for c in again.to_dict().values())
    tracemalloc.stop()
    case.figure("MB beyond model and result", beyond / 1e6, at_most=100)


def test_one_user(case, served):
    model, peer, rated, title = served
    codes = np.random.default_rng(0).choice(rated.shape[0], 200).tolist()
    users = model.ratings_.user_ids[codes].tolist()
    ours = case.time(
        f"Top 10 for 200 users, one call each, {title}", lambda: [model.recommend(u) for u in users]
    )
    # implicit is handed each user's row of ratings ready made.
    rows = [(code, rated[code]) for code in codes]
    theirs = case.peer("implicit", lambda: [peer.recommend(*row, N=10) for row in rows], floor=2)
    assert len(ours[0]) == len(theirs[0][0])
    case.figure("µs a call", case.seconds / len(users) * 1e6)


def test_newcomer(case, served):
    model, peer, rated, title = served
    ratings, rng = model.ratings_, np.random.default_rng(0)
    people, rows = [], []
    for code in rng.choice(np.flatnonzero(ratings.user_counts >= 20), 100):
        row = rated[code]
        row.data[rng.permutation(row.nnz)[20:]] = 0
        row.eliminate_zeros()
        stars = ratings.values[rated.indptr[code] :][:20].tolist()
        people.append(dict(zip(ratings.item_ids[row.indices].tolist(), stars, strict=True)))
        rows.append(row)
    work = f"`recommend_for` 100 people with 20 ratings each, {title}"
    ours = case.time(work, lambda: [model.recommend_for(person) for person in people])
    theirs = case.peer(
        "implicit",
        lambda: [peer.recommend(0, row, N=10, recalculate_user=True) for row in rows],
        floor=2,
    )
    assert len(ours[0]) == len(theirs[0][0])
    case.figure("µs a call", case.seconds / len(people) * 1e6)


def test_update(case, small):
    train, test = ten_million(small)
    ratings, new = fx.Ratings.from_arrays(*train), fx.Ratings.from_arrays(*(c[:1000] for c in test))
    model = fx.Recommender("sgd").fit(ratings)
    case.time("`update` the 10M set with 1,000 ratings", lambda: model.update(new))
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
