"""Files from every release must load for good. Never write those in version_*/ again.

For a new format version, `python -m tests.io.test_saved_models FOLDER` writes a new set.
"""

import copy
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import fastx8 as fx
from fastx8._base.model_file import write_model
from tests.support import ROOT

ROWS = [[14, 15, 48], [14, 15, 5], [25, np.nan, 48]]


def detector():
    features = ["latency_ms", "throughput_mb_s", "cpu_percent"]
    table = fx.read_table(ROOT / "data" / "metrics_labelled.csv", features=features)
    fitted = fx.GaussianDetector("full", n_components=2).fit(table[table.labels == 0])
    return fitted.tune(table, table.labels)


def recommender():
    users, items, values = fx.datasets.make_ratings(20, 12, 150)
    ratings = fx.Ratings.from_arrays(users, [f"film {item}" for item in items], values)
    return fx.Recommender(n_factors=3).fit(ratings)


def shop():
    users, items, times = fx.datasets.make_events(40, 15, 400)
    tags = {item: [f"aisle {item % 3}"] for item in range(16)}
    return fx.Recommender().fit(fx.Events.from_arrays(users, items, times), item_features=tags)


def hourly(first, last):
    """A daily cycle with a fixed ripple, and its times."""
    hours = np.arange(first, last)
    values = 10 + 3 * np.sin(hours * np.pi / 12) + 0.2 * np.sin(hours**2.0)
    return values[:, None], np.datetime64("2024-01-01T00") + hours


def monitor():
    values, times = hourly(0, 200)
    return fx.Monitor().fit(values, times=times)


def answers(model):
    if isinstance(model, fx.Monitor):
        values, times = hourly(200, 206)
        values[3] += 20
        seen = copy.deepcopy(model).watch(values, times=times)
        return {"severity": seen.severity.tolist(), "alerting": seen.alerting.tolist()}
    if isinstance(model, fx.Recommender) and isinstance(model.history_, fx.Events):
        top = model.recommend(1, n=3)
        similar = model.similar_items(15, n=3).similarity
        return {
            "list": top.item.tolist(),
            "scores": top.score.tolist(),
            "similar": similar.tolist(),
        }
    if isinstance(model, fx.GaussianDetector):
        return {
            "scores": model.score_samples(ROWS).tolist(),
            "flags": model.is_anomaly(ROWS).tolist(),
            "blamed": model.explain(ROWS, 1).feature.ravel().tolist(),
        }
    predicted, std = model.predict([(1, "film 2"), (99, "film 3")], return_std=True)
    return {
        "predicted": predicted.tolist(),
        "std": std.tolist(),
        "list": model.recommend(1, n=3).item.tolist(),
        "newcomer": model.recommend_for({"film 1": 5}, n=3).item.tolist(),
    }


MAKERS = detector, recommender, shop, monitor
PINNED = ["version_1/detector", "version_1/recommender"]
PINNED += [f"version_2/{make.__name__}" for make in MAKERS]


@pytest.mark.parametrize("name", PINNED)
def test_a_pinned_file_gives_its_answers(name):
    path = Path(__file__).parent / f"{name}.fx8"
    found = answers(fx.load(path))
    for question, expected in json.loads(path.with_suffix(".json").read_text()).items():
        is_number = isinstance(expected[0], float)
        assert found[question] == (pytest.approx(expected, rel=1e-5) if is_number else expected)


@pytest.mark.parametrize("make", MAKERS)
def test_a_loaded_model_is_the_same_model(tmp_path, make):
    (model := make()).save(first := tmp_path / "first")
    (loaded := fx.load(first)).save(second := tmp_path / "second")
    assert (loaded.get_params(), answers(loaded)) == (model.get_params(), answers(model))
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize(
    ("kind", "params", "message"),
    [
        ("load", {}, "holds a 'load'"),
        ("Recommender", {"fit": 1}, "not a valid Recommender: .*no setting 'fit'"),
        ("GaussianDetector", {}, "not a valid GaussianDetector"),
    ],
)
def test_a_file_cannot_choose_what_runs(tmp_path, kind, params, message):
    write_model(tmp_path / "model", kind, params, {})
    with pytest.raises(ValueError, match=message):
        fx.load(tmp_path / "model")


if __name__ == "__main__":
    for make in MAKERS:
        path = Path(sys.argv[1], f"{make.__name__}.fx8")
        (model := make()).save(path)
        path.with_suffix(".json").write_text(json.dumps(answers(model), indent=1) + "\n")
