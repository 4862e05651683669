"""Beside a busy core

`scipy.optimize.minimize` calls the gradient just after BLAS, whose idle threads still spin.
"""

import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

import fastx8 as fx
from fastx8._kernels.runtime import thread_limit

SPINNER = "import time\nend = time.time() + 60\nwhile time.time() < end: pass"


def gradient(rng):
    ratings = fx.Ratings.from_arrays(*fx.datasets.make_ratings(943, 1682, 100_000))
    factors = [rng.normal(size=(n, 10)) for n in (ratings.n_items, ratings.n_users)]
    return lambda: fx.cost_and_gradient(*factors, ratings, 10)[1]


def density(rng):
    X = rng.normal(size=(300_000, 11))
    return lambda: fx.log_density(X, np.zeros(11), np.ones(11))


def top_n(rng):
    ratings = fx.Ratings.from_arrays(*fx.datasets.make_ratings(943, 1682, 100_000))
    model = fx.Recommender("als", "rating").fit(ratings)
    return lambda: model.recommend().item


@contextmanager
def after_blas():
    square = np.ones((200, 200))
    yield lambda: square @ square


@contextmanager
def beside_a_process():
    with subprocess.Popen([sys.executable, "-c", SPINNER]) as spinner:
        try:
            yield lambda: None
        finally:
            spinner.kill()


def mean_time(call, before, seconds):
    """The mean, since the best round is the one in which nothing got in the way."""
    times, end = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        before()
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return np.mean(times)


@pytest.mark.parametrize(
    ("name", "make_call"),
    [("`cost_and_gradient`", gradient), ("`log_density`", density), ("`recommend`", top_n)],
)
def test_no_slower_than_one_thread(case, name, make_call):
    call = make_call(np.random.default_rng(0))
    answer = case.time(f"{name} on idle cores", call)
    for situation in (after_blas, beside_a_process):
        with situation() as before:
            threaded = mean_time(call, before, case.budget)
            with thread_limit(1):
                assert np.array_equal(call(), answer)
                alone = mean_time(call, before, case.budget)
        title = f"times one thread's time, {situation.__name__.replace('_', ' ')}"
        case.figure(title.replace("blas", "BLAS"), threaded / alone, at_most=1.1)
