import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fastx8 as fx
from tests.anomaly.references import KINDS, correlated, with_gaps

X = correlated(9000, 4, regimes=3)
UNEVEN = ((4000, 0, 1, 2999, *[200] * 10), (3, 1))


def assert_same_model(found, expected):
    np.testing.assert_allclose(found.score_samples(X), expected.score_samples(X), rtol=1e-8)
    assert found.threshold_ == pytest.approx(expected.threshold_, rel=1e-8)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_every_kind_matches_one_machine(client, kind):
    found = fx.distributed.fit_detector(
        fx.GaussianDetector(*kind), da.from_array(X, UNEVEN), client
    )
    assert_same_model(found, fx.GaussianDetector(*kind).fit(X))


def test_gaps_and_trimming_match_one_machine(client):
    gappy, settings = (
        np.vstack([X[:3000], with_gaps(X[3000:])]),
        {"covariance": "full", "trim": 0.05},
    )
    rows = da.from_array(gappy, (3000, 4))
    unknown_sizes = rows[~(rows[:, 0] > 1e9)]
    found = fx.distributed.fit_detector(fx.GaussianDetector(**settings), unknown_sizes)
    assert_same_model(found, fx.GaussianDetector(**settings).fit(gappy))


@pytest.mark.filterwarnings("ignore:.*keep rising")
@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_real_columns_get_the_same_protection_as_on_one_machine(client, covariance):
    rng, n_rows = np.random.default_rng(0), 20_000
    frame = pd.DataFrame(
        {
            "timestamp": 1_700_000_000 + 60 * (np.arange(n_rows) // 2),
            "host": np.tile(["a", "b"], n_rows // 2),
            "region": rng.choice(["eu", "us"], n_rows),
            "sent": np.tile([0, 1e6], n_rows // 2) + np.arange(n_rows),
            "latency": rng.lognormal(size=n_rows),
            "errors": rng.poisson(0.005, n_rows),
            "cpu": np.where(np.arange(n_rows) == 15_001, 2.0**32, rng.normal(100, 5, n_rows)),
        }
    )
    lazy, local = dd.from_pandas(frame, npartitions=4), fx.GaussianDetector(covariance).fit(frame)
    found = fx.distributed.fit_detector(fx.GaussianDetector(covariance), lazy)
    assert (found.left_out_, found.categories_) == (local.left_out_, {"region": ["eu", "us"]})
    assert "sent" in found.left_out_
    scores = fx.distributed.score_samples(found, lazy).compute() - found.threshold_
    np.testing.assert_allclose(scores, local.decision_function(frame), atol=1e-3)
    assert found.is_anomaly(frame[:50].assign(cpu=1000)).all()


def test_a_detector_is_selected_as_on_one_machine(client):
    found = fx.distributed.select_detector(da.from_array(X[:300], (100, 4)), contamination=0.05)
    assert_same_model(found, fx.select_detector(X[:300], contamination=0.05))


def test_frames_are_matched_by_name_and_keep_their_index(client):
    frame = pd.DataFrame(X, np.arange(9000) * 2, list("abcd")).assign(host="web", label=X[:, 0] > 8)
    lazy = dd.from_pandas(frame, npartitions=4)
    detector = fx.distributed.fit_detector(fx.GaussianDetector("full", 2), lazy)
    assert_same_model(detector, fx.GaussianDetector("full", 2).fit(frame))
    flags = fx.distributed.is_anomaly(detector, lazy[list("dcba")]).compute()
    pd.testing.assert_series_equal(
        flags, pd.Series(detector.is_anomaly(X), frame.index, name="score")
    )
    expected = fx.select_threshold(frame.label, detector.score_samples(X))
    assert fx.distributed.tune_detector(detector, lazy, lazy.label).tuning_ == expected
    with pytest.raises(ValueError, match=r"lacks .*'d'"):
        fx.distributed.score_samples(detector, lazy[list("abc")])


def test_scores_are_lazy_and_keep_the_model_that_they_were_given(client, tmp_path):
    def note(block):
        (tmp_path / "read").touch()
        return block

    detector = fx.GaussianDetector("full").fit(X)
    rows = da.from_array(X, UNEVEN).map_blocks(note, meta=X[:0])
    lazy, expected = fx.distributed.score_samples(detector, rows), detector.score_samples(X)
    detector.fit(X * 2)
    assert not (tmp_path / "read").exists()
    np.testing.assert_array_equal(lazy.compute(), expected)


@pytest.mark.parametrize("goal", [{}, {"beta": 0.5}, {"min_precision": 0.7}])
def test_tuning_is_exact(client, goal):
    y = np.random.default_rng(0).random(9000) < 0.4
    rows = (X + y[:, None] * [0, 0, 0, 4]).round(1)
    detector = fx.GaussianDetector("full").fit(X)
    expected = detector.tune(rows, y, **goal).tuning_
    for labels in (y, da.from_array(y[:, None], 777)):
        fx.distributed.tune_detector(detector.fit(X), da.from_array(rows, UNEVEN), labels, **goal)
        assert detector.tuning_ == expected


def test_labels_may_be_partitioned_otherwise_than_rows(client, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(state=np.where(X[:, 0] > 8, "bad", "ok"))
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path)
    lazy, detector = dd.read_parquet(tmp_path), fx.GaussianDetector().fit(frame)
    expected = detector.tune(frame, frame.state, anomaly_label="bad").tuning_
    fx.distributed.tune_detector(detector.fit(frame), lazy, lazy.state, anomaly_label="bad")
    assert detector.tuning_ == expected


def test_a_worker_killed_in_mid_fit_changes_nothing(client, tmp_path):
    def die_on_the_third_pass(block, block_id=None):
        if block_id[0] == 1:
            with open(tmp_path / "passes", "a") as log:
                print(os.getpid(), file=log)
            if len((tmp_path / "passes").read_text().split()) == 3:
                os.kill(os.getpid(), signal.SIGKILL)
        return block

    rows = da.from_array(X, (1500, 4))
    expected = fx.distributed.fit_detector(fx.GaussianDetector("full", 3), rows)
    fatal = rows.map_blocks(die_on_the_third_pass, meta=X[:0])
    found = fx.distributed.fit_detector(fx.GaussianDetector("full", 3), fatal)
    processes = (tmp_path / "passes").read_text().split()
    assert processes[2] not in processes[3:] != []
    np.testing.assert_array_equal(found.decision_function(X), expected.decision_function(X))


def test_bad_input_is_named(client):
    detector, rows = fx.GaussianDetector().fit(X), da.from_array(X, (3000, 4))
    with pytest.raises(TypeError, match="Dask array or frame; got ndarray"):
        fx.distributed.fit_detector(detector, X)
    with pytest.raises(TypeError, match=r"use fastx8\.distributed"):
        detector.fit(rows)
    with pytest.raises(ValueError, match="no rows"):
        fx.distributed.fit_detector(detector, rows[:0])
    with pytest.raises(ValueError, match="the limit is 20,000"):
        fx.distributed.fit_detector(
            fx.GaussianDetector("full"), da.zeros((10**6, 200_000), chunks=(10**5, -1))
        )
    with pytest.raises(ValueError, match="3 features"):
        fx.distributed.score_samples(detector, rows[:, :3])
    with pytest.raises(ValueError, match="2 labels for 9,000 rows"):
        fx.distributed.tune_detector(detector, rows, [0, 1])
    with pytest.raises(ValueError, match="contamination"):
        fx.distributed.tune_detector(detector, rows, np.zeros(9000))
