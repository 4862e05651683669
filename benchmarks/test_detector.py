"""Full covariance, mixtures and detection quality."""

from functools import cache, partial

import numpy as np
import pytest
from joblib import parallel_config
from pyod.models.ecod import ECOD
from scipy.stats import multivariate_normal
from sklearn.covariance import EmpiricalCovariance
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, f1_score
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


@pytest.mark.parametrize("shape", ["normal", "skewed"])
def test_default_fit(case, small, shape):
    X = np.random.default_rng(0).normal(size=(2000 if small else 2_000_000, 11))
    X = np.exp(X) if shape == "skewed" else X
    peer = GaussianMixture(covariance_type="diag", init_params="random_from_data", random_state=0)
    work = f"`GaussianDetector()`, fitting {len(X):,} × 11 {shape} columns"
    ours = case.time(work, lambda: fx.GaussianDetector().fit(X))
    theirs = case.peer("scikit-learn's `GaussianMixture`", lambda: peer.fit(X), 5)
    np.testing.assert_allclose(ours.means_, theirs.means_, rtol=0.05, atol=1e-9)


def test_scoring_skewed_columns(case, small):
    train, X = np.split(
        np.random.default_rng(0).lognormal(size=(60_000 if small else 2_050_000, 11)), [50_000]
    )
    detector, peer = (
        fx.GaussianDetector().fit(train),
        GaussianMixture(covariance_type="diag").fit(train),
    )
    work = f"`GaussianDetector()`, scoring {len(X):,} × 11 skewed columns"
    ours = case.time(work, lambda: detector.score_samples(X))
    case.peer("scikit-learn's `GaussianMixture`", lambda: peer.score_samples(X), 5)
    # The logarithms of these columns are normal, so their squares say what is right.
    assert np.corrcoef(ours, np.square(np.log(X)).sum(axis=1))[0, 1] < -0.95


def test_selecting_and_scoring_many_rows(case, small):
    n_train, n_new = (600, 3000) if small else (200_000, 1_000_000)
    train, X = np.split(correlated(n_train + n_new, 20, regimes=8), [n_train])
    is_moved = np.arange(n_new) % 100 == 0
    X[is_moved, :3] += 6
    fx.select_detector(train[:600]).score_samples(X[:20_000])
    work = f"`select_detector(X)` on {n_train:,} × 20, then scoring {n_new:,} rows"
    ours = case.time(work, lambda: fx.select_detector(train).score_samples(X))
    theirs = case.peer("Isolation Forest", lambda: isolation_forest(train)(X), 2)
    precisions = [average_precision_score(is_moved, -scores) for scores in (ours, theirs)]
    case.figure("average precision", precisions[0], at_least=precisions[1])
    case.figure("average precision of Isolation Forest", precisions[1])


def isolation_forest(train):
    forest = IsolationForest(random_state=0, n_jobs=-1).fit(train)

    def score(X):
        with parallel_config("threading", n_jobs=-1):  # scoring ignores the forest's own n_jobs
            return forest.score_samples(X)

    return score


def nearest_neighbours(train):
    scaler = StandardScaler().fit(train)
    index = NearestNeighbors(n_neighbors=5, n_jobs=-1).fit(scaler.transform(train))
    return lambda X: -index.kneighbors(scaler.transform(X))[0][:, -1]


def ecod(train):
    model = ECOD().fit(train)
    return lambda X: -model.decision_function(X)


PEERS = {"Isolation Forest": isolation_forest, "5-NN": nearest_neighbours, "ECOD": ecod}


@cache
def adbench(data_dir, small):
    """The normal rows of each shuffled table's first half, and its second half with labels."""
    paths = sorted((data_dir / "anomaly/adbench").glob("*.npz"), key=lambda p: p.stat().st_size)
    tables = {}
    for path in paths[: 2 if small else None]:
        with np.load(path) as table:
            order = np.random.default_rng(0).permutation(len(table["y"]))[:40_000]
            X, y = table["X"][order].astype(float), table["y"][order]
        half = len(y) // 2
        tables[path.stem.partition("_")[2]] = X[:half][y[:half] == 0], X[half:], y[half:]
    return tables


WAYS = {
    "`select_detector(X)`": fx.select_detector,
    "`GaussianDetector()`": lambda X: fx.GaussianDetector().fit(X),
}


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize(("title", "floor"), [*zip(WAYS, (0.62, 0.49), strict=True)])
def test_adbench_with_no_labels(case, small, data_dir, title, floor):
    tables = adbench(data_dir, small).values()

    def scores(fit):
        return [fit(train)(X) for train, X, _ in tables]

    def precision(all_scores):
        pairs = zip(tables, all_scores, strict=True)
        return np.mean([average_precision_score(table[2], -found) for table, found in pairs])

    WAYS[title](correlated(3000, 20)).score_samples(correlated(50_000, 20))
    work = f"{title} on {len(tables)} ADBench tables, with no labels"
    ours = precision(case.once(work, lambda: scores(lambda X: WAYS[title](X).score_samples)))
    case.figure("average precision", ours, at_least=floor)
    for name, peer in PEERS.items():
        theirs = precision(case.peer(name, partial(scores, peer)))
        must_lead = "select" in title or name != "5-NN"
        case.figure(f"average precision of {name}", theirs, at_most=ours if must_lead else None)


@pytest.mark.parametrize("title", WAYS)
@pytest.mark.parametrize("share", [0.01, 0.001])
def test_adbench_false_alarms(case, small, data_dir, title, share):
    """Bounds apply where the rows suffice: where 10 of the training rows would be flagged.

    At 0.1% there is no lower one, since a single repeated row can make up more than that.
    """
    tables = adbench(data_dir, small)
    work = f"{title}, % of each ADBench table's new normal rows flagged at {share:.1%}"
    detectors = case.once(work, lambda: [WAYS[title](train) for train, _, _ in tables.values()])
    for (name, (train, X, y)), detector in zip(tables.items(), detectors, strict=True):
        flags = detector.set_threshold(contamination=share).is_anomaly(X[y == 0])
        bounds = (0.5 if share == 0.01 else None, 200 * share) if share * len(train) >= 10 else ()
        case.figure(f"{name} ({len(train):,} rows)", 100 * flags.mean(), *bounds)


@pytest.mark.filterwarnings("ignore:Precision loss")
def test_adbench_with_labels(case, small, data_dir):
    """The third quarter of each table chooses the model and the threshold; the last one tests."""
    tables = [
        (train, *zip(np.split(X, [len(y) // 2]), np.split(y, [len(y) // 2]), strict=True))
        for train, X, y in adbench(data_dir, small).values()
    ]

    def ours():
        return [fx.select_detector(train, *val).is_anomaly(test[0]) for train, val, test in tables]

    def flags(peer):
        found = []
        for train, (X_val, y_val), (X_test, _) in tables:
            score = peer(train)
            found.append(score(X_test) < fx.select_threshold(y_val, score(X_val)).epsilon)
        return found

    def mean_f1(all_flags):
        return np.mean([f1_score(t[2][1], f) for t, f in zip(tables, all_flags, strict=True)])

    fx.select_detector(tables[0][0], *tables[0][1])
    f1 = mean_f1(case.once(f"`select_detector` on {len(tables)} ADBench tables, with labels", ours))
    case.figure("test F1", f1, at_least=0.64)
    for name, peer in PEERS.items():
        case.figure(
            f"test F1 of {name}", mean_f1(case.peer(name, partial(flags, peer))), at_most=f1
        )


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
    case.figure("best F1 of Isolation Forest", fx.select_threshold(labels, theirs).f1)
