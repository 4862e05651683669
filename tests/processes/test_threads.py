"""Threads and forks, each in a new process: Numba's faults here abort or hang the interpreter."""

import sys

import pytest

from tests.support import ROOT, run_python, start_python

SET_UP = """
    import numba, numpy as np, fastx8 as fx
    X = np.random.default_rng(0).normal(size=(100_000, 11))
    ratings = fx.Ratings.from_arrays(*fx.datasets.make_ratings(1000, 500, 60_000))
"""


@pytest.fixture(scope="module", params=["workqueue", "omp", "tbb"])
def layer(request):
    """The environment for one of Numba's threading layers."""
    env = {"NUMBA_THREADING_LAYER": request.param, "NUMBA_NUM_THREADS": 2}
    probe = start_python("import numba; numba.get_num_threads()", **env)
    probe.communicate()
    if probe.returncode:
        pytest.skip(f"the {request.param} layer is not installed")
    return env


def test_eight_threads_score_at_once(layer):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    from scipy.stats import norm

    mean, variance = fx.estimate_gaussian(X)
    recommender = fx.Recommender(n_iter=3).fit(ratings)
    lists = recommender.recommend().item

    def score(shift):
        expected = norm.logpdf(X, mean + shift, np.sqrt(variance)).sum(1)
        for _ in range(20):
            assert np.allclose(fx.log_density(X, mean + shift, variance), expected)
            assert np.array_equal(recommender.recommend().item, lists)

    with ThreadPoolExecutor(8) as pool:
        print(len(list(pool.map(score, range(8)))), numba.threading_layer())
    """
    assert run_python(SET_UP + code, **layer).split() == ["8", layer["NUMBA_THREADING_LAYER"]]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_pool_fits_again(layer):
    code = """
    import multiprocessing, sys

    def fit(_):
        scores = fx.GaussianDetector().fit(X).score_samples(X)
        predicted = fx.Recommender(n_iter=3).fit(ratings).predict(ratings.pairs)
        return scores.sum(), predicted.sum(), len(fx.read_ratings(sys.argv[1]))

    expected = fit(0)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(pool.map_async(fit, range(4)).get(timeout=400) == [expected] * 4)
    """
    assert run_python(SET_UP + code, ROOT / "data" / "ratings.csv", **layer).strip() == "True"


def test_results_do_not_depend_on_the_thread_count():
    code = """
    import hashlib

    mean, variance = fx.estimate_gaussian(X)
    scores = fx.log_density(X, mean, variance)
    labels = scores + X[:, 0] < -22
    factors = X[: ratings.n_items, :10], X[-ratings.n_users :, :10]
    results = [mean, variance, scores, *fx.cost_and_gradient(*factors, ratings, 1.5)]
    results += [fx.select_threshold(labels, scores, steps=steps).epsilon for steps in (None, 1000)]
    results.append(fx.GaussianDetector("full", n_components=3).fit(X[:30_000]).score_samples(X))
    for solver in ("bayes", "als", "sgd", "gd"):
        recommender = fx.Recommender(solver=solver, n_iter=3).fit(ratings)
        results += [recommender.predict(ratings.pairs), recommender.recommend().item]
    print([hashlib.sha256(np.asarray(result).tobytes()).hexdigest()[:8] for result in results])
    """
    one, two, five = (run_python(SET_UP + code, NUMBA_NUM_THREADS=n) for n in (1, 2, 5))
    assert one == two == five


def test_no_thread_starts_before_large_work_and_the_setting_is_put_back():
    code = """
        import contextlib, numba, numpy as np, fastx8 as fx
        X = np.random.default_rng(0).normal(size=(100_000, 11))
        fx.GaussianDetector().fit(X[:20]).is_anomaly(X[:1])
        with contextlib.suppress(ValueError):
            print("started", numba.threading_layer())
        fx.GaussianDetector(n_threads=2).fit(X)
        print(numba.get_num_threads())
    """
    assert run_python(code, NUMBA_NUM_THREADS=3).strip() == "3"


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity")
def test_affinity_caps_the_threads():
    code = """
        import os
        os.environ.pop("NUMBA_NUM_THREADS", None)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        from fastx8._kernels.runtime import thread_count
        print(thread_count())
    """
    assert run_python(code).strip() == "1"
