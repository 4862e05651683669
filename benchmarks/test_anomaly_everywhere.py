"""Every anomaly call, on every way in.

The NumPy peers pick a frame's numeric columns first, as fastx8 does.
"""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.linalg import solve_triangular
from sklearn.metrics import precision_recall_curve
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler

import fastx8 as fx
from benchmarks.everywhere import time_cells
from tests.anomaly.references import grid_search

pytestmark = pytest.mark.filterwarnings("ignore:X .* feature names", "ignore:.*did not converge")

TINY_ROWS, USUAL_CELLS = 30, 100_000


def columns_of(X):
    return {f"m{position}": column for position, column in enumerate(X.T)}


TABLE_WAYS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "int64": lambda X: X.astype(np.int64),
    "pandas": lambda X: pd.DataFrame(columns_of(X)),
    "Polars": lambda X: pl.DataFrame(columns_of(X)),
}
COLUMN_WAYS = {
    "float64": np.asarray,
    "strided": lambda column: np.repeat(column, 2)[::2],
    "float32": lambda column: column.astype(np.float32),
    "int64": lambda column: column.astype(np.int64),
    "pandas": pd.Series,
    "Polars": pl.Series,
}


def metrics(n_rows, n_features, n_regimes):
    """Whole numbers, so that every dtype holds the same values."""
    rng = np.random.default_rng(0)
    regimes = (np.arange(n_rows) % n_regimes)[:, None] * 3000
    return (rng.normal(0, 100, (n_rows, n_features)) + regimes).round()


def numbers_in(table):
    """A frame's numeric columns, since fastx8 also leaves out the others."""
    if isinstance(table, pd.DataFrame):
        return table.select_dtypes("number").to_numpy()
    return (
        table.select(pl.selectors.numeric()).to_numpy()
        if isinstance(table, pl.DataFrame)
        else table
    )


def numpy_cells(X, mean, variance):
    return -0.5 * ((numbers_in(X) - mean) ** 2 / variance + np.log(2 * np.pi * variance))


def estimate_gaussian(X, table):
    def peer():
        values = numbers_in(table)
        # At equal accuracy: left alone, NumPy would sum float32 in float32.
        return values.mean(axis=0, dtype=float), values.var(axis=0, dtype=float)

    return partial(fx.estimate_gaussian, table), peer


def log_density(X, table):
    gaussian = X.mean(axis=0), X.var(axis=0)
    return partial(fx.log_density, table, *gaussian), lambda: numpy_cells(table, *gaussian).sum(1)


def cell_density(X, table):
    gaussian = X.mean(axis=0), X.var(axis=0)
    ours = partial(fx.gaussian_density, table, *gaussian, per_feature=True)
    return ours, lambda: np.exp(numpy_cells(table, *gaussian))


def principal_components(X, table):
    def peer():
        correlation = np.atleast_2d(np.corrcoef(numbers_in(table), rowvar=False))
        return np.linalg.eigh(correlation)[0][::-1]

    return lambda: fx.principal_components(table).eigenvalues, peer


def mixture(covariance, n_components):
    """The ridge lets scikit-learn factorise a singular covariance in float32."""
    start = "kmeans" if n_components > 1 else "random_from_data"
    return GaussianMixture(
        n_components, covariance_type=covariance, init_params=start, reg_covar=100, random_state=0
    )


def plain(*kind):
    """The same model as the peer's. test_detector.py times what the default adds."""
    return fx.GaussianDetector(*kind, marginals="gaussian")


def fit(kind, X, table):
    """Where rows are few, a mixture's threshold takes five folds. The peer then fits them too."""
    ours, peer = plain(*kind).fit(table), mixture(*kind)
    folds = np.arange(len(X)) % 5

    def theirs():
        if ours._fit.held_out:
            for fold in range(5):
                peer.fit(X[folds != fold]).score_samples(X[folds == fold])
        return peer.fit(table).weights_ @ peer.means_

    return lambda: ours.fit(table).weights_ @ ours.means_, theirs


def partial_fit(X, table):
    """The peer also scores the chunk, which is what a threshold needs."""
    ours, peer = plain().fit(table), StandardScaler().fit(table)

    def step():
        np.quantile(np.square(np.asarray(peer.partial_fit(table).transform(table))).sum(1), 0.99)
        return peer.mean_

    return lambda: ours.partial_fit(table).means_[0], step


def twin_of(detector):
    """scikit-learn's mixture with the detector's parameters."""
    peer = GaussianMixture(len(detector.weights_), covariance_type=detector.covariance)
    peer.weights_, peer.means_ = detector.weights_, detector.means_
    if detector.covariance == "diag":
        peer.precisions_cholesky_ = detector.covariances_**-0.5
    else:
        factors, identity = np.linalg.cholesky(detector.covariances_), np.eye(peer.means_.shape[1])
        inverses = [solve_triangular(factor, identity, lower=True).T for factor in factors]
        peer.precisions_cholesky_ = np.array(inverses)
    return peer


def peer_scores(peer, table):
    """Given integers, scikit-learn would truncate its own distances."""
    return peer.score_samples(
        table.astype(float) if getattr(table, "dtype", 0) == np.int64 else table
    )


def score(kind, X, table):
    detector = plain(*kind).fit(table)
    return partial(detector.score_samples, table), partial(peer_scores, twin_of(detector), table)


def tune(X, table):
    detector, y = plain().fit(table), np.arange(len(X)) % 2
    peer = twin_of(detector)
    return lambda: detector.tune(table, y).tuning_.f1, lambda: best_f1(y, peer_scores(peer, table))


def explain(X, table):
    detector = plain("full").fit(table)
    mean, precision = detector.means_[0], np.linalg.inv(detector.covariances_[0])

    def peer():
        values = numbers_in(table)
        errors = (values - mean) @ precision / precision.diagonal()
        deviations = errors * np.sqrt(precision.diagonal())
        worst = np.argsort(-np.abs(deviations), axis=1)[:, :3]
        return [np.take_along_axis(a, worst, 1) for a in (values, values - errors, deviations)][2]

    return lambda: detector.explain(table).deviation, peer


def best_f1(labels, scores):
    precision, recall, _ = precision_recall_curve(labels, -np.asarray(scores))
    return np.max(2 * precision * recall / (precision + recall + 1e-300))


NUMPY, MIXTURE = "NumPy", "`GaussianMixture`"
# By title: the peer, the pair of calls, and whether it is cubic in the features.
TABLE_CALLS = {
    "`estimate_gaussian`": (NUMPY, estimate_gaussian, False),
    "`log_density`": (NUMPY, log_density, False),
    "`gaussian_density`, per feature": (NUMPY, cell_density, False),
    "`principal_components`": (NUMPY, principal_components, True),
    "`fit`, diagonal": (MIXTURE, partial(fit, ("diag", 1)), False),
    "`fit`, full": (MIXTURE, partial(fit, ("full", 1)), True),
    "`fit`, mixture of 3": (MIXTURE, partial(fit, ("diag", 3)), False),
    "`partial_fit`": ("`StandardScaler` and NumPy", partial_fit, False),
    "`score_samples`, diagonal": (MIXTURE, partial(score, ("diag", 1)), False),
    "`score_samples`, full": (MIXTURE, partial(score, ("full", 1)), True),
    "`score_samples`, mixture of 3": (MIXTURE, partial(score, ("diag", 3)), False),
    "`tune`": (f"{MIXTURE} and `precision_recall_curve`", tune, False),
    "`explain`, full": (NUMPY, explain, True),
}


def agree(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0.01, atol=0.01 * np.mean(np.abs(expected)))


def compare(case, work, peer_name, ways, sizes, pair_for):
    case.budget /= 200
    case.time(f"{work}, against {peer_name}", pair_for(next(iter(ways)), sizes[1])[0])
    _, usual, tenfold = time_cells(case, ways, sizes, pair_for, case.budget, agree).T
    # Leaving the cache can double the time of a row; quadratic work would show as 10.
    case.figure("median growth", np.median(tenfold / usual) / 10, at_most=3)


@pytest.mark.parametrize("n_features", [3, 37, 2000])
@pytest.mark.parametrize("title", TABLE_CALLS)
def test_table_call(case, small, title, n_features):
    peer_name, make_pair, cubic = TABLE_CALLS[title]
    n_features = min(n_features, 60) if small else n_features
    usual = TINY_ROWS if small else max(USUAL_CELLS // (n_features + 2), 100)
    sizes, n_regimes = (TINY_ROWS, usual, 10 * usual), 3 if "mixture" in title else 1
    tables = {n_rows: metrics(n_rows, n_features, n_regimes) for n_rows in sizes}
    # Reading a wide table is nothing beside factorising its covariance, so one way in tells all.
    ways = ["C"] if cubic and n_features > 1000 else TABLE_WAYS

    def pair_for(way, n_rows):
        return make_pair(tables[n_rows], TABLE_WAYS[way](tables[n_rows]))

    compare(case, f"{title}, {usual:,} × {n_features:,}", peer_name, ways, sizes, pair_for)


def exact_search(labels, scores):
    return lambda: fx.select_threshold(labels, scores).f1, partial(best_f1, labels, scores)


def grid(labels, scores):
    ours = partial(fx.select_threshold, labels, scores, 20)
    return lambda: ours().f1, lambda: grid_search(labels == 1, np.asarray(scores), 20)[1]


def curve(labels, scores):
    return lambda: fx.threshold_curve(labels, scores).f1.max(), partial(best_f1, labels, scores)


THRESHOLD_CALLS = {
    "`select_threshold`": ("`precision_recall_curve`", exact_search),
    "`select_threshold(steps=20)`": ("the NumPy loop", grid),
    "`threshold_curve`": ("`precision_recall_curve`", curve),
}


@pytest.mark.parametrize(
    ("about", "share", "spread"),
    [("50% anomalies", 2, 1e6), ("heavily tied", 50, 2), ("labels unrelated to scores", 10, -1e6)],
)
@pytest.mark.parametrize("title", THRESHOLD_CALLS)
def test_threshold_call(case, small, title, about, share, spread):
    peer_name, make_pair = THRESHOLD_CALLS[title]
    usual = 100 if small else USUAL_CELLS // 2

    def pair_for(way, n_rows):
        labels = (np.arange(n_rows) % share == 0).astype(int)
        scores = np.random.default_rng(0).normal(size=n_rows) - 2 * labels * (spread > 0)
        return make_pair(labels, COLUMN_WAYS[way]((scores * spread).round()))

    sizes = TINY_ROWS, usual, 10 * usual
    compare(case, f"{title}, {usual:,} rows, {about}", peer_name, COLUMN_WAYS, sizes, pair_for)
