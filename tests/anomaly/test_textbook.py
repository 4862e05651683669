import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat
from scipy.stats import norm

import fastx8 as fx
from tests.anomaly.references import correlated, layouts, with_gaps


def test_the_courses_mean_and_variance(data_dir):
    mean, variance = fx.estimate_gaussian(loadmat(data_dir / "ex8/ex8data1.mat")["X"])
    np.testing.assert_allclose(mean, [14.11222578, 14.99771051], atol=1e-8, rtol=0)
    np.testing.assert_allclose(variance, [1.83263141, 1.70974533], atol=1e-8, rtol=0)


@pytest.mark.parametrize(
    ("name", "epsilon", "f1", "n_flagged", "best_f1"),
    [
        ("ex8data1", 8.999852631901394e-05, 0.875, 6, 0.875),
        ("ex8data2", 1.3786074982000237e-18, 0.6153846153846154, 117, 0.75),
    ],
)
def test_the_courses_thresholds(data_dir, name, epsilon, f1, n_flagged, best_f1):
    data = loadmat(data_dir / f"ex8/{name}.mat")
    gaussian = fx.estimate_gaussian(data["X"])
    density = fx.gaussian_density(data["Xval"], *gaussian)
    grid = fx.select_threshold(data["yval"], density, steps=1000)
    assert grid.epsilon == pytest.approx(epsilon, rel=1e-9, abs=0)
    assert grid.f1 == f1
    assert (fx.gaussian_density(data["X"], *gaussian) < grid.epsilon).sum() == n_flagged
    assert fx.select_threshold(data["yval"], density).f1 == best_f1
    assert fx.select_threshold(data["yval"], fx.log_density(data["Xval"], *gaussian)).f1 == best_f1
    detector = fx.GaussianDetector().fit(data["X"]).tune(data["Xval"], data["yval"])
    assert detector.tuning_.f1 == best_f1


def test_the_courses_eigenvalues(data_dir):
    eigenvalues = fx.principal_components(loadmat(data_dir / "ex8/ex8data2.mat")["X"]).eigenvalues
    assert eigenvalues[[0, 1, -2, -1]].round(4).tolist() == [1.3313, 1.2448, 0.7653, 0.7361]


@given(st.integers(2, 700), st.integers(1, 37), st.sampled_from([np.float64, np.float32]))
def test_every_layout_gives_the_reference_result(n_rows, n_features, dtype):
    X = correlated(n_rows, n_features).astype(dtype)
    mean, variance = X.mean(axis=0, dtype=float), X.astype(float).var(axis=0)
    cells = norm(mean, np.sqrt(variance)).logpdf(X)
    scores = fx.log_density(X, mean, variance)
    np.testing.assert_allclose(scores, cells.sum(axis=1), rtol=1e-12, atol=1e-12)
    for view in layouts(X):
        np.testing.assert_allclose(fx.estimate_gaussian(view), [mean, variance], rtol=1e-10)
        np.testing.assert_array_equal(fx.log_density(view, mean, variance), scores)
        np.testing.assert_allclose(fx.log_density(view, mean, variance, True), cells, atol=1e-12)
        np.testing.assert_array_equal(view, X)


def test_densities_follow_exp_into_overflow_and_underflow():
    X = np.linspace(0, 39, 1001)[:, None] * np.ones(3) * 1e-110
    gaussian = np.zeros(3), np.full(3, 1e-220)
    for per_feature in (False, True):
        with np.errstate(over="ignore"):
            expected = np.exp(fx.log_density(X, *gaussian, per_feature))
        found = fx.gaussian_density(X, *gaussian, per_feature)
        np.testing.assert_allclose(found, expected, rtol=2e-15, atol=1e-323)
    assert fx.gaussian_density(X, *gaussian)[[0, -1]].tolist() == [np.inf, 0]


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, bool, np.float16, object])
def test_other_dtypes_count_as_their_values(dtype):
    X = np.random.default_rng(0).integers(2, size=(50, 3))
    np.testing.assert_allclose(fx.estimate_gaussian(X.astype(dtype)), [X.mean(0), X.var(0)])


def test_chunks_add_up():
    X = np.random.default_rng(0).integers(100, size=(2**20 + 77, 2)).cumsum(axis=0)
    for table in (X, X.astype(float)):
        gaussian = fx.estimate_gaussian(table)
        np.testing.assert_allclose(gaussian, [X.mean(axis=0), X.var(axis=0)], rtol=1e-9)
        for per_feature in (False, True):
            last = fx.gaussian_density(table, *gaussian, per_feature)[-100:]
            np.testing.assert_array_equal(
                last, fx.gaussian_density(X[-100:], *gaussian, per_feature)
            )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_contiguous_input_is_not_copied(order, dtype):
    X = np.ones((1000, 400), dtype, order)
    X[0] = 0
    for _ in range(2):  # the first time compiles
        tracemalloc.start()
        fx.log_density(X, *fx.estimate_gaussian(X))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < X.nbytes * 0.7


@pytest.mark.parametrize("column", [np.float32([10000, 10001, 10002]), 1e9 + np.arange(3)])
def test_a_large_mean_costs_no_precision(column):
    assert fx.estimate_gaussian(column[:, None])[1] == pytest.approx([2 / 3], rel=1e-14)


def test_log_densities_may_go_into_the_callers_array():
    X, out = correlated(100, 2), np.empty(100)
    assert fx.log_density(X, [0, 0], [1, 1], out=out) is out
    np.testing.assert_array_equal(out, fx.log_density(X, [0, 0], [1, 1]))
    for wrong in (out[1:], out.astype(np.float32), np.empty(200)[::2], X.ravel()[:100], [0] * 100):
        with pytest.raises(ValueError, match="out must be"):
            fx.log_density(X, [0, 0], [1, 1], out=wrong)


def test_gaps_leave_the_principal_components_about_the_same():
    X = correlated(20_000, 5)
    found = fx.principal_components(with_gaps(X)).eigenvalues
    np.testing.assert_allclose(found, fx.principal_components(X).eigenvalues, atol=0.03)


def test_many_narrow_features_have_a_finite_log_density():
    score = fx.log_density(np.zeros((1, 300)), np.zeros(300), np.full(300, 1e-6))
    assert score.round(1) == [1796.6]


def test_gaps_are_skipped_and_never_look_normal():
    X = with_gaps(correlated(500, 4))
    np.testing.assert_allclose(fx.estimate_gaussian(X), [np.nanmean(X, 0), np.nanvar(X, 0)])
    masked = np.ma.masked_array(np.nan_to_num(X, nan=99), np.isnan(X))
    np.testing.assert_array_equal(fx.estimate_gaussian(masked), fx.estimate_gaussian(X))
    rows = [[np.nan, 0], [1, 0], [np.nan, np.nan], [np.inf, -np.inf]]
    gappy, typical, *hopeless = fx.log_density(rows, [0, 0], [1, 1])
    assert gappy == pytest.approx(typical)
    assert hopeless == [-np.inf, -np.inf]


@given(st.integers(2, 30) | st.integers(2, 600), st.integers(1, 110))
def test_principal_components_diagonalise_the_correlation(n_rows, n_features):
    X = correlated(n_rows, n_features) * np.logspace(-6, 9, n_features)
    eigenvalues, components = fx.principal_components(X)
    assert (np.diff(eigenvalues) <= 0).all()
    np.testing.assert_allclose(components @ components.T, np.eye(n_features), atol=1e-10)
    rebuilt = components.T * eigenvalues @ components
    np.testing.assert_allclose(rebuilt, np.atleast_2d(np.corrcoef(X.T)), atol=1e-10)


def test_a_constant_column_adds_no_variance():
    eigenvalues = fx.principal_components([[1, 0.1], [2, 0.1], [4, 0.1]]).eigenvalues
    assert eigenvalues == pytest.approx([1, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fx.estimate_gaussian([1.0, 2.0]), r"shape \(rows, features\); got \(2,\)"),
        (lambda: fx.estimate_gaussian(np.empty((0, 2))), "0 rows"),
        (lambda: fx.estimate_gaussian([["a"]]), "must hold numbers"),
        (lambda: fx.estimate_gaussian([[1, np.inf], [1, 2]]), "column 1 .* infinity"),
        (lambda: fx.estimate_gaussian([[1, 1e200], [1, 2]]), "column 1 .* beyond"),
        (lambda: fx.principal_components([[1, 3], [2, np.inf]]), "column 1 .* infinity"),
        (lambda: fx.estimate_gaussian([[1, np.nan]]), "column 1 has no values"),
        (lambda: fx.log_density([[1]], [0], [1], "no"), "per_feature must be True or False"),
        (lambda: fx.log_density([[1, 2]], [0], [1, 1]), r"2 features, but mean .* \(1,\)"),
        (lambda: fx.log_density([[1, 2]], [0, 0], np.eye(2)), r"variance .* \(2, 2\)"),
        (lambda: fx.log_density([[1, 2]], [0, 0], [1, 0]), "positive; column 1"),
        (lambda: fx.log_density([[1, 2]], [np.nan, 0], [1, 1]), "finite .* column 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("dtype", [float, int])
def test_densities_of_a_table_that_takes_several_chunks_and_tasks(dtype):
    X = np.random.default_rng(0).integers(-5, 5, (2**20 + 77, 2)).astype(dtype)
    cells = np.exp(-((X - [0, 1]) ** 2) / 8) / np.sqrt(8 * np.pi)
    np.testing.assert_allclose(fx.gaussian_density(X, [0, 1], [4, 4]), cells.prod(axis=1))
    np.testing.assert_allclose(fx.gaussian_density(X, [0, 1], [4, 4], per_feature=True), cells)
