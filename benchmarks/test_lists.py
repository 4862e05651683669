"""Lists"""

import subprocess
import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest

import fastx8 as fx
from benchmarks import list_peers
from tests.list_sets import FLOORS, split

# Each peer's best on the test part, of a small grid. ALS: 32 to 128 factors, a penalty of 10 to 100
# and alpha 0.3 to 40. BM25: 20 to 400 neighbours. EASE: a penalty of 100 to 1,500, searched on
# Retail and ex8 only. Gowalla was not searched: its ALS needs far more factors, and EASE would
# invert a matrix of 6.7 GB.
SETTINGS = {
    "Gowalla": ((256, 30, 20), 100, None),
    "Beauty, next item": ((128, 100, 40), 400, 100),
    "MovieTweetings, tomorrow": ((32, 30, 0.3), 20, 400),
    "Retail, tomorrow, new items": ((64, 30, 3), 20, 400),
    "Retail, tomorrow, with repeats": ((64, 30, 3), 400, 400),
    "ex8 movies, shuffled": ((64, 30, 1), 400, 400),
    "ml-latest-small, shuffled": ((64, 30, 1), 100, 400),
}


def sized(name, small):
    """The split, or for a small run its first users and most popular items."""
    whole = split(name)
    if not small:
        return whole
    train = whole.train.subset(whole.train.user_codes < 600)
    train = train.subset(np.isin(train.item_codes, np.argsort(-train.item_counts)[:800]))
    return whole._replace(train=train, wanted=whole.wanted[whole.wanted.user <= train.user_ids[-1]])


def fit_and_list(own, **options):
    return own.lists_of(fx.Recommender().fit(own.train, **options)).to_dict()


@pytest.fixture(scope="module", autouse=True)
def _compiled():
    """Large enough to load the parallel kernels."""
    users, items, times = fx.datasets.make_events(3000, 1500, 100_000)
    fx.Recommender().fit(fx.Events.from_arrays(users, items, times)).recommend()
    fx.Recommender(n_iter=3).fit(fx.Ratings.from_arrays(users, items, items % 5, times)).recommend()


@pytest.mark.parametrize("name", FLOORS)
def test_accuracy(case, small, name):
    """Times are of the fit, with our tuning, and of a list for each test user."""
    own, (als, neighbours, penalty) = sized(name, small), SETTINGS[name]
    ndcg, recall = own.scores(case.once(f"Fit and list, {name}", lambda: fit_and_list(own)))
    case.figure(f"NDCG@{own.n}", ndcg, at_least=FLOORS[name])
    if name == "Gowalla":
        case.figure("Recall@20", recall, at_least=0.187)
    peers = {
        "implicit's ALS": partial(list_peers.als, own, *als),
        "implicit's BM25": partial(list_peers.bm25, own, neighbours),
    }
    if penalty:
        peers["EASE"] = partial(list_peers.ease, own, penalty)
    with warnings.catch_warnings(action="ignore"):  # implicit converts its own matrices, and warns
        lists = {
            peer: case.peer(
                peer, call, floor=2 if (name, peer) == ("Gowalla", "implicit's ALS") else None
            )
            for peer, call in peers.items()
        }
    lists["popular now"] = list_peers.popular_now(own, 0.1)
    if own.repeats:
        lists["each user's most bought"] = list_peers.most_bought(own)
    for peer, theirs in lists.items():
        case.figure(f"NDCG@{own.n} of {peer}", own.scores(theirs)[0], at_most=round(ndcg, 4))


def test_tags(case, small, data_dir):
    own, tags = (
        sized("Beauty, next item", small),
        pd.read_csv(data_dir / "events/beauty/tags.csv.gz"),
    )
    work = "Fit and list, Beauty with its tags, next item"
    lists = case.once(work, lambda: fit_and_list(own, item_features=tags))
    case.figure("NDCG@10", own.scores(lists)[0], at_least=0.063)


@pytest.mark.parametrize("name", ["Gowalla", "Beauty, next item", "ml-latest-small, shuffled"])
def test_vectors_for_an_index(case, small, name):
    """An exact search by inner product stands for the index."""
    model = fx.Recommender().fit(sized(name, small).train)
    (ids, items), users = model.item_vectors(), model.user_ids_[:: model.user_ids_.size // 300]
    fetched = np.argpartition(-model.user_vectors(users).vectors @ items.T, 500)[:, :500]
    among = dict(zip(users.tolist(), ids[fetched], strict=True))
    work = f"Order 500 candidates from the vectors for each of {users.size} users, {name}"
    found = case.time(work, lambda: model.recommend(among=among)).to_pandas()
    exact = model.recommend(users).to_pandas()
    share = len(exact.merge(found, on=["user", "item"])) / len(exact)
    case.figure("share of the exact top 10", share)


def test_prepared_filter(case, small):
    """By rating, whose lists are the quickest, so that any cost of the filter shows."""
    n_items = 2000 if small else 200_000
    users, items, _ = fx.datasets.make_events(n_items // 4, n_items, 8 * n_items)
    names = np.array([f"sku-{item:07}" for item in range(n_items)], object)
    model = fx.Recommender("sgd", "rating")
    model.fit(fx.Ratings.from_arrays(users, names[items], (users + items) % 5))
    in_stock, users = names[: n_items * 85 // 100], model.user_ids_[:20].tolist()
    prepared = fx.ItemFilter(in_stock)
    work = f"Top 10 for 20 users, one call each, among {in_stock.size:,} prepared string ids"
    ours = case.time(work, lambda: [model.recommend(u, item_filter=prepared) for u in users])
    case.peer("no filter", lambda: [model.recommend(user) for user in users], floor=0.8)
    plain = case.peer("`among=`", lambda: [model.recommend(u, among=in_stock) for u in users])
    np.testing.assert_equal([top.item for top in ours], [top.item for top in plain])


def fit_generated(n_events):
    """Print the seconds from columns to a model, the peak bytes beyond the columns, and NDCGs."""
    import resource

    import psutil

    fx.Recommender().fit(fx.Events.from_arrays(*fx.datasets.make_events(3000, 1500, 100_000)))
    users, items, times = fx.datasets.make_events(
        n_events // 100, n_events // 1000, n_events + 2000
    )
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    model = fx.Recommender().fit(fx.Events.from_arrays(users[:-2000], items[:-2000], times[:-2000]))
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    scores = fx.metrics.ranking_scores(model, fx.Events.from_arrays(users[-2000:], items[-2000:]))
    print(seconds, peak - before, scores.model.ndcg, scores.popular_now.ndcg)


@pytest.mark.large
def test_a_hundred_million_events(case, small):
    def run(n_events):
        code = f"from benchmarks.test_lists import fit_generated; fit_generated({n_events})"
        return [*map(float, subprocess.check_output([sys.executable, "-c", code]).split())]

    n_events = 2_000_000 if small else 100_000_000
    work = f"Generate and fit {n_events:,} events with times"
    seconds, peak, ndcg, popular = case.once(work, lambda: run(n_events))
    case.figure("seconds of the fit", seconds)
    case.figure(
        "time an event, over that of a tenth", seconds / 10 / run(n_events // 10)[0], at_most=1.5
    )
    case.figure("peak bytes an event", peak / n_events, at_most=60)
    case.figure("NDCG@10", ndcg, at_least=round(popular, 4))
    case.figure("NDCG@10 of popular now", popular)
