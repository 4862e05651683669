"""Full covariance, mixtures and detection quality."""

import numpy as np
import pytest
from pyod.models.ecod import ECOD
from scipy.stats import multivariate_normal
from sklearn.covariance import EmpiricalCovariance
from sklearn.ensemble import IsolationForest
from sklearn.metrics import f1_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import fastx8 as fx
from benchmarks.hardware import fma_peak
from tests.anomaly.references import correlated

each_size = pytest.mark.parametrize(("n_rows", "n_features"), [(2_000_000, 11), (300_000, 100)])


def note_peak(case, X, n_passes):
    n_rows, n_features = X.shape
    rate = n_passes * n_rows * n_features * (n_features + 1) / 2 / case.seconds
    case.figure("GB/s", n_passes * X.nbytes / case.seconds / 1e9)
    case.figure("% of FMA peak", 100 * rate / fma_peak())


@each_size
def test_full_scoring(case, small, n_rows, n_features):
    X = correlated(1000 if small else n_rows, n_features)
    detector = fx.GaussianDetector("full", shrinkage=0).fit(X)
    gaussian = multivariate_normal(detector.means_[0], detector.covariances_[0])
    empirical = EmpiricalCovariance().fit(X)
    work = f"Full covariance, scoring {len(X):,} × {n_features}"
    ours = case.time(work, lambda: detector.score_samples(X))
    np.testing.assert_allclose(ours, case.peer("SciPy's `logpdf`", lambda: gaussian.logpdf(X), 3))
    distances = case.peer("scikit-learn's `mahalanobis`", lambda: empirical.mahalanobis(X), 3)
    np.testing.assert_allclose(ours, gaussian.logpdf(gaussian.mean) - distances / 2)
    note_peak(case, X, 1)


@each_size
def test_full_fit(case, small, n_rows, n_features):
    X = correlated(1000 if small else n_rows, n_features)
    work = f"Full covariance, fitting {len(X):,} × {n_features} and scoring it for the threshold"
    ours = case.time(work, lambda: fx.GaussianDetector("full").fit(X))
    theirs = case.peer("`EmpiricalCovariance`", lambda: EmpiricalCovariance().fit(X), 2)
    np.testing.assert_allclose(ours.covariances_[0], theirs.covariance_, atol=100 / len(X))
    note_peak(case, X, 2)


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_mixture_fit(case, small, covariance):
    X = correlated(5000 if small else 200_000, 20, regimes=8)
    peer = GaussianMixture(8, covariance_type=covariance, random_state=0)
    work = f"Mixture of 8, {covariance}, fitting {len(X):,} × 20"
    ours = case.time(work, lambda: fx.GaussianDetector(covariance, 8).fit(X))
    theirs = case.peer("scikit-learn's `GaussianMixture`", lambda: peer.fit(X), 5)
    case.figure(
        "mean log-likelihood over the peer's", ours.score(X) - theirs.score(X), at_least=-1e-3
    )


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_mixture_scoring(case, small, covariance):
    X = correlated(5000 if small else 200_000, 20, regimes=8)
    detector = fx.GaussianDetector(covariance, 8, shrinkage=0).fit(X)
    peer = GaussianMixture(8, covariance_type=covariance, means_init=detector.means_).fit(X)
    work = f"Mixture of 8, {covariance}, scoring {len(X):,} × 20"
    ours = case.time(work, lambda: detector.score_samples(X))
    theirs = case.peer("scikit-learn's `GaussianMixture`", lambda: peer.score_samples(X), 5)
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)


def isolation_forest(train):
    return IsolationForest(random_state=0).fit(train).score_samples


def nearest_neighbours(train):
    scaler = StandardScaler().fit(train)
    index = NearestNeighbors(n_neighbors=5, n_jobs=-1).fit(scaler.transform(train))
    return lambda X: -index.kneighbors(scaler.transform(X))[0][:, -1]


def ecod(train):
    model = ECOD().fit(train)
    return lambda X: -model.decision_function(X)


def split(path):
    """Normal rows of the first half, then the third and the last quarter with their labels."""
    with np.load(path) as table:
        order = np.random.default_rng(0).permutation(len(table["y"]))[:40_000]
        X, y = table["X"][order].astype(float), table["y"][order]
    half, quarters = len(y) // 2, len(y) * 3 // 4
    return (
        X[:half][y[:half] == 0],
        (X[half:quarters], y[half:quarters]),
        (X[quarters:], y[quarters:]),
    )


@pytest.mark.filterwarnings("ignore:Precision loss")
def test_select_detector(case, small, data_dir):
    paths = sorted((data_dir / "anomaly/adbench").glob("*.npz"), key=lambda p: p.stat().st_size)
    tables = [split(path) for path in paths[: 2 if small else None]]

    def ours():
        return [fx.select_detector(train, *val).is_anomaly(test[0]) for train, val, test in tables]

    def flags(peer):
        for train, (X_val, y_val), (X_test, _) in tables:
            score = peer(train)
            yield score(X_test) < fx.select_threshold(y_val, score(X_val)).epsilon

    def mean_f1(all_flags):
        return np.mean([f1_score(t[2][1], f) for t, f in zip(tables, all_flags, strict=True)])

    fx.select_detector(tables[0][0], *tables[0][1])
    work = f"`select_detector` on {len(tables)} ADBench tables"
    f1 = mean_f1(case.once(work, ours))
    case.figure("mean test F1", f1, at_least=0.62)
    peers = {"Isolation Forest": isolation_forest, "5-NN": nearest_neighbours, "ECOD": ecod}
    for name, peer in peers.items():
        case.figure(f"{name}'s", mean_f1(flags(peer)), at_most=round(f1, 4))


@pytest.mark.parametrize(("machine", "floor"), [("machine-1-6", 0.87), ("machine-2-7", 0.80)])
def test_server_machine_dataset(case, data_dir, machine, floor):
    train, test, labels = (
        np.loadtxt(data_dir / f"anomaly/smd/{machine}.{part}.csv.gz", delimiter=",")
        for part in ("train", "test", "test_label")
    )
    work = f"Full covariance on the Server Machine Dataset's {machine}, fitting and scoring"
    ours = case.time(work, lambda: fx.GaussianDetector("full").fit(train).score_samples(test))
    theirs = case.peer("Isolation Forest", lambda: isolation_forest(train)(test), 1)
    case.figure("best F1", fx.select_threshold(labels, ours).f1, at_least=floor)
    case.figure("Isolation Forest's", fx.select_threshold(labels, theirs).f1)
