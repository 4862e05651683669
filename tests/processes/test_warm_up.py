"""After `fastx8 warm`, default settings compile nothing."""

import pytest

from fastx8._kernels.runtime.targets import vector_class
from tests.support import ROOT, run_python

WARM = "from fastx8.cli import main; print(main(['warm']))"

# Prints each kernel that has to be compiled.
RECORD = """
    import sys
    import numpy as np, pandas as pd
    from numba.core import event
    import fastx8 as fx

    class Printer(event.Listener):
        def on_start(self, compiling):
            if getattr(compiling.data["dispatcher"], "targetoptions", {}).get("nogil"):
                print(compiling.data["dispatcher"].__name__, compiling.data["args"])

        def on_end(self, compiling):
            pass

    event.register("numba:compile", Printer())
    data, scratch, rng = sys.argv[1], sys.argv[2], np.random.default_rng(1)
"""

ANOMALIES = """
    for shape in [(300, 1), (400, 150), (60_000, 7)]:
        X = np.exp(rng.normal(3, 0.5, shape))
        gappy = np.where(rng.random(shape) < 0.1, np.nan, X)
        forms = [X, X.astype("f4"), X.astype(int), np.asfortranarray(X), X[::2], pd.DataFrame(X)]
        for rows in (*forms, gappy):
            detector = fx.GaussianDetector().fit(rows)
            detector.tune(rows, np.arange(len(rows)) % 9 == 0).explain(rows)
            detector.severity(rows[:1]), detector.partial_fit(rows)
        for rows in forms:
            fx.gaussian_density(rows, *fx.estimate_gaussian(rows)), fx.principal_components(rows)
        fx.select_detector(gappy[:3000]).explain(gappy[:3000])
    table = fx.read_table(data + "/metrics_labelled.csv")
    fx.select_detector(fx.read_table(data + "/metrics.csv"), table, table.labels).is_anomaly(table)
    fx.threshold_curve(table.labels, -table.X[:, 0])

    fx.Monitor().fit(fx.read_table(data + "/fleet_history.csv")).save(scratch + "/monitor")
    fx.load(scratch + "/monitor").watch(fx.read_table(data + "/fleet_live.csv"))
    times = np.datetime64("2024-03-01") + np.arange(len(X)) // 20 * np.timedelta64(1, "h")
    fx.Monitor().fit(gappy.astype("f4"), times=times, hosts=np.arange(len(X)) % 20)
"""

RECOMMENDING = """
    def use(data, **more):
        train, test = fx.metrics.train_test_split(data)
        fx.Recommender().fit(train, **more).save(scratch + "/model")
        for mmap in (False, True):
            model = fx.load(scratch + "/model", mmap=mmap)
            user, items = model.user_ids_[0], model.item_ids_[:5]
            fx.metrics.ranking_scores(model, test)
            model.recommend(user, n=1000), model.recommend(n=3, niche=0.5, include_rated=True)
            model.recommend_for(items), model.recommend_for([]), model.similar_items(items[0])
            model.explain(user, items[0]), model.user_vectors(), model.item_vectors()
            if isinstance(data, fx.Ratings):
                model.predict(test, return_std=True)
            model.update(test).forget(items=items).recommend(user)

    features = fx.read_item_features(data + "/movies.csv")
    use(fx.read_ratings(data + "/ratings.csv"), item_features=features)
    users, items, values = fx.datasets.make_ratings(5000, 2000, 400_000)
    use(fx.Ratings.from_arrays(users.astype(str), items.astype("i2"), values / 3.0))
    days = np.datetime64("2024-01-01") + rng.integers(99, size=3000)
    use(fx.Ratings.from_arrays(users[:3000] % 90, items[:3000], values[:3000].astype(int), days))
    users, items, times = fx.datasets.make_events(5000, 3000, 100_000)
    use(fx.Events.from_arrays(users, items.astype(str), times / 7, rng.integers(1, 9, len(users))))
    use(fx.Events.from_arrays(users[:500], items[:500]))
"""


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    assert run_python(WARM, NUMBA_CACHE_DIR=folder).strip() == "0"
    return folder


@pytest.mark.parametrize("work", [ANOMALIES, RECOMMENDING], ids=["anomalies", "recommending"])
def test_nothing_compiles(cache, tmp_path, work):
    assert run_python(RECORD + work, ROOT / "data", tmp_path, NUMBA_CACHE_DIR=cache) == ""


@pytest.mark.skipif(vector_class() is None, reason="this CPU is of no standard class")
def test_the_cache_serves_another_cpu_of_the_class_from_a_read_only_folder(cache, tmp_path):
    work = """
    def refuse(name, arguments):
        if name in ("os.mkdir", "tempfile.mkdtemp") and str(arguments[0]).startswith(sys.argv[3]):
            raise PermissionError  # permissions do not bind root

    sys.addaudithook(refuse)
    fx.GaussianDetector().fit(rng.normal(size=(50_000, 5)))
    """
    other = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": vector_class().features}
    assert run_python(RECORD + work, "", "", cache, NUMBA_CACHE_DIR=cache, **other) == ""
    empty = tmp_path / "empty"
    assert run_python(RECORD + work, "", "", empty, NUMBA_CACHE_DIR=empty, NUMBA_OPT=0) != ""


def test_no_folder_for_the_cache_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    assert run_python(WARM, NUMBA_CACHE_DIR=tmp_path / "file").strip() == "1"
