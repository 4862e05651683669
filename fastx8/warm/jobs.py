"""Small jobs that between them call every kernel that default settings can reach."""

import tempfile
from pathlib import Path

import numpy as np

from fastx8._kernels.runtime.compiling import compile_twins
from fastx8.anomaly import GaussianDetector, select_detector, select_threshold
from fastx8.datasets import make_events, make_ratings
from fastx8.inputs import Events, Ratings
from fastx8.io import load
from fastx8.monitor import Monitor
from fastx8.recommend import ItemFilter, Recommender
from fastx8.textbook import cost_and_gradient, log_density, principal_components


def _detector() -> None:
    X = np.random.default_rng(0).lognormal(size=(500, 3))
    labels = X[:, 0] > 4
    for covariance in ("diag", "full"):
        for n_components in (1, 2):
            GaussianDetector(covariance, n_components).fit(X).tune(X, labels).explain(X)
    select_detector(X).explain(X)
    principal_components(X)
    log_density(X, np.ones(3), np.ones(3), per_feature=True)
    select_threshold(labels, log_density(X, np.ones(3), np.ones(3)), steps=10)


def _monitor() -> None:
    X = np.random.default_rng(0).normal(size=(3000, 2))
    times = np.datetime64("2024-01-01") + np.arange(len(X)) * np.timedelta64(5, "m")
    monitor = Monitor().fit(X, times=times)
    monitor.watch(X, times=times + (times[-1] - times[0]), bands=True)
    monitor.set_alerts_per_day(1)


def _use(recommender: Recommender) -> None:
    """Make every kind of call, on the model itself and on a mapped copy, which is read-only."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        recommender.save(path := Path(folder, "model"))
        for model in (recommender, load(path, Recommender, mmap=True)):
            users, items = model.user_ids_[:3].tolist(), model.item_ids_[:3].tolist()
            model.recommend(because_of=True)
            model.recommend(among={users[0]: items})
            model.recommend(users, item_filter=ItemFilter(items, None, {items[0]: 0}, 1))
            model.recommend_for(dict.fromkeys(items, 3))
            model.similar_items(items)
            model.likeliest_users(items[0])
            model.update(list(zip(users, items, strict=True)), [3, 3, 3])
            model.forget(users=users[0], pairs=[(users[1], items[1])])


def _lists() -> None:
    # Enough items that some have more links than are kept.
    users, items, times = make_events(600, 1500, 40_000)
    tags = {item: [str(item % 5)] for item in range(100)}
    _use(Recommender().fit(Events.from_arrays(users, items, times), item_features=tags))
    _use(Recommender().fit(Events.from_arrays(users.astype(str), items.astype(str))))


def _rating_model() -> None:
    users, items, values = make_ratings(200, 100, 4000)
    # Ids and ratings are kept as narrow as holds them, and each width has its own kernels.
    for ids in (users.astype(np.int32), users.astype(np.int64)):
        for stars in (values, values.astype(float) + 0.1):
            ratings = Ratings.from_arrays(ids, items, stars)
    factors = (np.ones((n_rows, 10)) for n_rows in (ratings.n_items, ratings.n_users))
    cost_and_gradient(next(factors), next(factors), ratings, 1.0)
    for n_factors in (None, 30):  # the defaults for small and for large data
        _use(Recommender(rank_by="rating", n_factors=n_factors).fit(ratings))


def _lists_from_ratings() -> None:
    users, items, values = make_ratings(200, 100, 4000)
    tags = {item: [str(item % 5)] for item in range(100)}
    timed = Ratings.from_arrays(users, items, values, np.arange(len(values)))
    _use(Recommender().fit(timed, item_features=tags))
    _use(Recommender().fit(Ratings.from_arrays(users, items, values.astype(float) + 0.1)))


# The longest come first. The last shares most of its kernels with earlier ones.
JOBS = {
    "lists": _lists,
    "rating model": _rating_model,
    "detector": _detector,
    "monitor": _monitor,
    "lists from ratings": _lists_from_ratings,
}


def run(job: str) -> None:
    """Run one job. Its inputs are small, so the kernels for large ones are compiled apart."""
    JOBS[job]()
    compile_twins()
