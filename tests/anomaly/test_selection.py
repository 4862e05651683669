import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import average_precision_score

import fastx8 as fx
from tests.anomaly.references import correlated, with_gaps


def two_regimes(n_rows, seed, n_anomalies=0):
    """Anomalies lie midway between the regimes, where one Gaussian is densest."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) < n_anomalies
    return rng.normal(size=(n_rows, 3)) + np.where(y, 0, rng.choice([-9, 9], n_rows))[:, None], y


@pytest.mark.parametrize("n_rows", [600, 30_000])
def test_the_simplest_best_kind_comes_back_tuned(n_rows):
    (X, _), (X_val, y_val) = two_regimes(n_rows, 0), two_regimes(500, 1, 20)
    detector = fx.select_detector(X, X_val, y_val)
    settings = {"covariance": "diag", "n_components": 2, "shrinkage": None, "pooling": 0}
    assert detector.comparison_[0] == settings | {"average_precision": 1, "f1": 1}
    assert detector.comparison_[-1]["n_components"] == 1
    again = clone(detector).fit(X).tune(X_val, y_val)
    assert (again.threshold_, again.comparison_) == (detector.threshold_, None)
    X_test, y_test = two_regimes(500, 2, 20)
    np.testing.assert_array_equal(detector.is_anomaly(X_test), y_test)


def test_frames_gaps_and_options_carry_through():
    X, y, names = fx.datasets.make_server_metrics(1500, 4, 0.05)
    frame = pd.DataFrame(with_gaps(X, 0.1), columns=names)
    options = {"anomaly_label": -1, "min_precision": 0.99, "trim": 0.1}
    detector = fx.select_detector(frame[:300], frame[names[::-1]], 1 - 2 * y, **options)
    assert (detector.feature_names_in_.tolist(), detector.trim) == (names, 0.1)
    assert y[detector.is_anomaly(frame)].mean() >= 0.99
    expected = average_precision_score(y, -np.maximum(detector.score_samples(frame), -1e300))
    assert detector.comparison_[0]["average_precision"] == pytest.approx(expected)


@pytest.mark.parametrize(("shape", "n_kinds"), [((15, 2), 3), ((45, 2), 11), ((5, 3000), 1)])
def test_only_kinds_that_the_size_supports_are_tried(shape, n_kinds):
    X = np.random.default_rng(0).normal(size=shape)
    assert len(fx.select_detector(X, X, np.arange(len(X)) % 2).comparison_) == n_kinds


@pytest.mark.parametrize("n_rows", [600, 70_000])
def test_no_labels_are_needed(n_rows):
    detector = fx.select_detector(two_regimes(n_rows, 0)[0], contamination=0.02)
    X, y = two_regimes(20_000, 1, 100)
    assert detector.is_anomaly(X[y]).all()
    assert 0.01 < detector.is_anomaly(X[~y]).mean() < 0.04
    assert (detector.tuning_, detector.comparison_) == (None, None)


def test_bad_input_is_named():
    X = correlated(50, 2)
    with pytest.raises(ValueError, match="together"):
        fx.select_detector(X, X)
    with pytest.raises(ValueError, match="need labelled rows"):
        fx.select_detector(X, beta=2)
    with pytest.raises(ValueError, match="only one"):
        fx.select_detector(X, X, np.arange(50) % 2, contamination=0.1)
    with pytest.raises(ValueError, match="contamination"):
        fx.select_detector(X, X, np.zeros(50))
    with pytest.raises(ValueError, match=r"1 features, .* expecting 2"):
        fx.select_detector(X, X[:, :1], np.arange(50) % 2)
    with pytest.raises(ValueError, match="0 rows"):
        fx.select_detector(X[:0], X, np.arange(50) % 2)


@pytest.mark.parametrize(("machine", "floor"), [("machine-1-6", 0.87), ("machine-2-7", 0.80)])
def test_full_covariance_finds_real_incidents(data_dir, machine, floor):
    train, test, labels = (
        pd.read_csv(data_dir / f"anomaly/smd/{machine}.{part}.csv.gz", header=None)
        for part in ("train", "test", "test_label")
    )
    assert fx.GaussianDetector("full").fit(train).tune(test, labels).tuning_.f1 >= floor
