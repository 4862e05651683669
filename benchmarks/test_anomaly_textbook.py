"""Densities and thresholds."""

import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve
from sklearn.mixture import GaussianMixture

import fastx8 as fx
from benchmarks.hardware import bandwidth
from tests.anomaly.references import correlated, grid_search
from tests.support import run_python


def diagonal_peer(X):
    return GaussianMixture(covariance_type="diag", reg_covar=0, init_params="random").fit(X[:5000])


def note_bandwidth(case, X, floor=None):
    case.figure("GB/s", X.nbytes / case.seconds / 1e9)
    case.figure("% of read bandwidth", 100 * X.nbytes / case.seconds / bandwidth(), at_least=floor)


def labelled_scores(n_rows):
    rng = np.random.default_rng(0)
    labels = (rng.random(n_rows) < 0.02).astype(int)
    return labels, rng.normal(size=n_rows) - 3 * labels


@pytest.mark.parametrize(
    ("n_rows", "n_features", "floor"), [(2_000_000, 11, 15), (300_000, 100, 8)]
)
def test_log_density(case, small, n_rows, n_features, floor):
    X = correlated(1000 if small else n_rows, n_features)
    peer = diagonal_peer(X)
    gaussian = peer.means_[0], peer.covariances_[0]
    ours = case.time(
        f"`log_density`, {len(X):,} × {n_features}", lambda: fx.log_density(X, *gaussian)
    )
    theirs = case.peer("scikit-learn's `GaussianMixture`", lambda: peer.score_samples(X), floor)
    np.testing.assert_allclose(ours, theirs, rtol=1e-10)
    note_bandwidth(case, X)


@pytest.mark.parametrize(("n_rows", "n_features"), [(2_000_000, 11), (300_000, 100)])
def test_estimate_gaussian(case, small, n_rows, n_features):
    X = correlated(1000 if small else n_rows, n_features)
    ours = case.time(
        f"`estimate_gaussian`, {len(X):,} × {n_features}", lambda: fx.estimate_gaussian(X)
    )
    theirs = case.peer("NumPy's `mean` and `var`", lambda: (X.mean(axis=0), X.var(axis=0)), 5)
    np.testing.assert_allclose(ours, theirs, rtol=1e-10)
    note_bandwidth(case, X)


def test_log_density_into_a_given_array(case, small):
    X = correlated(1000 if small else 1_500_000, 13)
    peer, out = diagonal_peer(X), np.empty(len(X))
    gaussian = peer.means_[0], peer.covariances_[0]
    work = f"`log_density(out=)`, {len(X):,} × 13"
    ours = case.time(work, lambda: fx.log_density(X, *gaussian, out=out))
    np.testing.assert_allclose(ours, peer.score_samples(X), rtol=1e-10)
    note_bandwidth(case, X, 75)


def test_one_row(case):
    X = correlated(1000, 11)
    detector, peer, row = fx.GaussianDetector().fit(X), diagonal_peer(X), X[:1]
    ours = case.time("Score one row of 11 with a detector", lambda: detector.score_samples(row))
    theirs = case.peer("scikit-learn's `GaussianMixture`", lambda: peer.score_samples(row))
    case.figure("µs", 1e6 * case.seconds, at_most=100)
    np.testing.assert_allclose(ours, theirs)


def test_grid_sweep(case, small):
    labels, scores = labelled_scores(1000 if small else 1_000_000)
    density, mask = np.exp(scores), labels == 1
    work = f"`select_threshold(steps=1000)`, {len(labels):,} rows"
    ours = case.time(work, lambda: fx.select_threshold(labels, density, steps=1000))
    assert ours[:2] == case.peer("the NumPy loop", lambda: grid_search(mask, density, 1000), 300)


def test_exact_search(case, small):
    labels, scores = labelled_scores(1000 if small else 5_000_000)
    work, negated = f"`select_threshold`, exact, {len(labels):,} rows, 2% anomalies", -scores
    ours = case.time(work, lambda: fx.select_threshold(labels, scores))
    precision, recall, _ = case.peer(
        "`precision_recall_curve`", lambda: precision_recall_curve(labels, negated), 20
    )
    assert ours.f1 == pytest.approx(np.max(2 * precision * recall / (precision + recall + 1e-300)))


def test_start_up(case, small, tmp_path):
    fx.GaussianDetector().fit(correlated(100, 3)).save(tmp_path / "model")
    code = "import sys, fastx8; print(fastx8.load(sys.argv[1]).is_anomaly([[99.0, 0.0, 0.0]]))"
    case.budget *= 3
    work = "A new process imports fastx8, loads a detector and scores a row"
    assert case.time(work, lambda: run_python(code, tmp_path / "model")) == "[ True]\n"
    case.peer("importing `sklearn.mixture`", lambda: run_python("import sklearn.mixture"), 1)
