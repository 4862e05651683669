"""Mixtures, gaps, dirty data and fitting in pieces."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

import fastx8 as fx
from fastx8._kernels.anomaly.moments import em_step
from tests.anomaly.references import KINDS, correlated, with_gaps
from tests.support import run_python

each_kind = pytest.mark.parametrize("kind", KINDS, ids=str)
each_covariance = pytest.mark.parametrize("covariance", ["diag", "full"])


def memory_metrics(n_rows, seed):
    """Two ordinary metrics, used + free = total, and ten constants."""
    X = correlated(n_rows, 4, seed)
    return np.column_stack([X, X[:, 2] + X[:, 3], np.tile(np.arange(10), (n_rows, 1))])


@each_covariance
@given(st.integers(1, 13), st.integers(20, 600))
def test_a_step_of_em_matches_the_reference(covariance, n_features, n_rows):
    detector = fx.GaussianDetector(covariance, 3).fit(correlated(200, n_features))
    X = correlated(n_rows, n_features, seed=1)
    components = zip(detector.weights_, detector.means_, detector.covariances_, strict=True)
    logs = [np.log(w) + multivariate_normal(*rest).logpdf(X) for w, *rest in components]
    step = em_step(X, detector._fit.model.mixture.packed)
    assert step.log_likelihood == pytest.approx(np.logaddexp.reduce(logs).sum())
    for k, weights in enumerate(softmax(logs, axis=0)):
        if weights.sum() > 0.1:
            expected = np.atleast_2d(np.cov(X.T, aweights=weights, bias=True))
            expected = expected if covariance == "full" else expected.diagonal()
            assert step.weights[k] == pytest.approx(weights.sum())
            np.testing.assert_allclose(step.means[k], weights @ X / weights.sum(), atol=1e-6)
            np.testing.assert_allclose(step.covariances[k], expected, atol=1e-6)


@each_covariance
def test_a_mixture_is_as_likely_as_scikit_learns(covariance):
    X = correlated(20_000, 6, regimes=5)
    theirs = GaussianMixture(5, covariance_type=covariance, random_state=0).fit(X).score(X)
    first, again = (fx.GaussianDetector(covariance, 5).fit(X).score(X) for _ in range(2))
    assert first == again > theirs - 1e-3


@each_covariance
def test_a_mixture_sees_between_and_within_its_regimes(covariance):
    night, day = np.random.default_rng(0).normal(size=(2, 5000, 2))
    detector = fx.GaussianDetector(covariance, 2).fit(np.vstack([night, 1000 + day]))
    flags = detector.is_anomaly([[0, 0], [1000, 1000], [500, 500], [0, 1000], [0, 6]])
    assert flags.tolist() == [False, False, True, True, True]


@pytest.mark.parametrize("seed", range(4))
def test_a_regime_in_one_metric_is_found_beside_a_shared_load(seed):
    X, _, _ = fx.datasets.make_server_metrics(5000, anomaly_fraction=0, random_state=seed)
    X[::3, 3] += 4e9
    detector = fx.GaussianDetector("full", 2, random_state=seed).fit(X)
    assert np.ptp(detector.means_[:, 3]) == pytest.approx(4e9, rel=0.02)


@each_covariance
def test_pooling_steadies_a_small_component(covariance):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(980, 2)), rng.normal(50, 0.1, (20, 2))])
    plain = {"shrinkage": 0, "marginals": "gaussian"}
    alone, pooled = (fx.GaussianDetector(covariance, 2, pooling=n, **plain).fit(X) for n in (0, 20))
    small, average = alone.weights_.argmin(), np.average(alone.covariances_, 0, alone.weights_)
    np.testing.assert_allclose(
        pooled.covariances_[small], (alone.covariances_[small] + average) / 2
    )


def test_a_wide_mixture_finds_its_regimes():
    X = np.random.default_rng(0).normal(size=(900, 1000)) + np.arange(900)[:, None] % 3
    means = fx.GaussianDetector(n_components=3).fit(X).means_.mean(axis=1)
    assert np.sort(means) == pytest.approx([0, 1, 2], abs=0.01)


@each_covariance
def test_components_without_rows_are_dropped(covariance):
    detector = fx.GaussianDetector(covariance, 8).fit(np.tile([[0, 0], [1, 5]], (20, 1)))
    assert detector.weights_.tolist() == [0.5, 0.5]
    assert detector.is_anomaly([[0, 0], [1, 5], [0, 5]]).tolist() == [False, False, True]


@each_kind
@pytest.mark.parametrize("train_gaps", [0, 0.2])
@pytest.mark.parametrize("make", [lambda n, seed: correlated(n, 8, seed), memory_metrics])
def test_gaps_raise_few_false_alarms_and_hide_no_spike(kind, train_gaps, make):
    detector = fx.GaussianDetector(*kind).fit(with_gaps(make(5000, 0), train_gaps))
    X = make(40_000, 1)
    gappy = with_gaps(X, seed=1)
    assert 0.006 < detector.is_anomaly(X).mean() < 0.02
    assert detector.is_anomaly(gappy).mean() <= 1.5 * detector.is_anomaly(X).mean()
    gappy[:, 0] = X[:, 0].mean() + 9 * X[:, 0].std()
    assert detector.is_anomaly(gappy).all()


def test_a_full_fit_with_gaps_keeps_exact_relations():
    X = memory_metrics(10_000, 0)
    detector = fx.GaussianDetector("full").fit(with_gaps(X))
    np.testing.assert_allclose(detector.covariances_[0], np.cov(X.T), atol=0.05)
    X[:, 4] += 0.2
    assert detector.is_anomaly(X).all()


def test_gaps_that_follow_another_feature_do_not_bias_a_full_fit():
    X = correlated(20_000, 1) + np.random.default_rng(1).normal(0, 0.5, (20_000, 2))
    gappy = X.copy()
    gappy[X[:, 0] > X[:, 0].mean(), 1] = np.nan
    assert fx.GaussianDetector("full").fit(gappy).means_[0] == pytest.approx(X.mean(0), abs=0.05)


@each_kind
def test_empty_training_rows_count_for_nothing(kind):
    X = correlated(4000, 3, regimes=3)
    detector = fx.GaussianDetector(*kind).fit(np.vstack([np.full((900, 3), np.nan), X]))
    assert detector.is_anomaly(X).sum() == pytest.approx(40, abs=1)


@each_covariance
def test_a_regime_may_lack_a_column(covariance):
    night, day = np.random.default_rng(0).normal(size=(2, 2000, 3))
    night[:, 2] = np.nan
    detector = fx.GaussianDetector(covariance, 2).fit(np.vstack([night, 50 + day]))
    assert detector.is_anomaly([[0, 0, np.nan], [50, 50, 50], [50, 50, 60]]).tolist() == [0, 0, 1]


@each_kind
@pytest.mark.parametrize("trim", [0, 0.05])
def test_a_column_may_be_all_but_empty(kind, trim):
    X = correlated(40_000, 3, regimes=2)
    X[2:, 2], X[:2, 0] = np.nan, 1e3
    detector = fx.GaussianDetector(*kind, trim=trim).fit(X)
    assert 0.006 < detector.is_anomaly(X).mean() < 0.02


@each_kind
@pytest.mark.parametrize("distance", [25, 1e6])
def test_trimming_keeps_old_incidents_out_of_the_baseline(kind, distance):
    X, new = (correlated(6000, 5, seed, regimes=min(kind[1], 2)) for seed in (0, 1))
    X[:300, :2] += distance
    incidents = X[:300]
    assert fx.GaussianDetector(*kind).fit(X).is_anomaly(incidents).mean() < 0.3
    detector = fx.GaussianDetector(*kind, trim=0.1).fit(X)
    assert detector.is_anomaly(incidents).mean() > 0.99
    assert 0.004 < detector.is_anomaly(new).mean() < 0.02


@each_kind
@pytest.mark.parametrize("usual", [0, 0.3, 8])
def test_trimming_may_leave_columns_constant(kind, usual):
    X = np.column_stack([correlated(20_000, 3), np.full((20_000, 4), float(usual))])
    X[:60, 3:] += np.random.default_rng(0).random((60, 4))
    detector = fx.GaussianDetector(*kind, trim=0.01, marginals="gaussian").fit(X)
    assert (detector.means_[:, 3:] == usual).all()
    assert detector.is_anomaly(X[:60]).all()
    assert detector.is_anomaly(X[60:]).mean() == pytest.approx(0.01, abs=0.003)


@pytest.mark.parametrize("sentinel", [1e5, 1e6, 1e7, 2.0**32, 2.0**63])
def test_trimming_takes_sentinel_values_out_of_related_columns(sentinel):
    X = memory_metrics(20_000, 0)
    X[:400, 2:5] = sentinel * np.array([1, 1, 2])
    detector = fx.GaussianDetector("full", trim=0.05).fit(X)
    np.testing.assert_allclose(detector.covariances_[0], np.cov(X[400:].T), atol=0.1)


@each_kind
def test_trimming_clean_data_raises_few_more_alarms(kind):
    detector = fx.GaussianDetector(*kind, trim=0.2).fit(correlated(10_000, 5))
    assert 0.006 < detector.is_anomaly(correlated(20_000, 5, seed=1)).mean() < 0.02


@each_covariance
@pytest.mark.parametrize("chunk_rows", [1, 7, 1000])
def test_chunks_give_the_model_of_one_fit(covariance, chunk_rows):
    X = 1e6 + memory_metrics(3000, 0)
    X = with_gaps(X) if covariance == "diag" else X
    whole, pieces = fx.GaussianDetector(covariance).fit(X), fx.GaussianDetector(covariance)
    for start in range(0, len(X), chunk_rows):
        pieces.partial_fit(X[start : start + chunk_rows])
    np.testing.assert_allclose(pieces.score_samples(X), whole.score_samples(X), rtol=1e-6)
    assert pieces.is_anomaly(X).mean() == pytest.approx(0.01, abs=0.003)


def test_chunks_with_gaps_come_close_to_one_full_fit():
    X = with_gaps(correlated(10_000, 5))
    whole, pieces = fx.GaussianDetector("full").fit(X), fx.GaussianDetector("full")
    for chunk in np.split(X, 10):
        pieces.partial_fit(chunk)
    np.testing.assert_allclose(pieces.covariances_, whole.covariances_, atol=0.02)


@each_covariance
def test_a_column_may_start_late(covariance):
    X = correlated(2000, 2)
    X[:1000, 1] = np.nan
    detector = fx.GaussianDetector(covariance).partial_fit(X[:1000])
    with pytest.raises(ValueError, match="column 1 has no values"):
        detector.is_anomaly(X)
    detector.partial_fit(np.full((5, 2), np.nan)).partial_fit(X[1000:]).partial_fit(X[:0])
    np.testing.assert_allclose(detector.means_[0], np.nanmean(X, axis=0), atol=0.05)
    assert detector.is_anomaly(X).mean() < 0.02


@each_covariance
def test_forgetting_follows_a_drift(covariance):
    old = correlated(1000, 3)
    detector = fx.GaussianDetector(covariance).fit(old).partial_fit(old + 30, half_life=1000)
    np.testing.assert_allclose(detector.means_[0], old.mean(axis=0) + 20)
    for _ in range(5):
        detector.partial_fit(old + 30, half_life=100)
    assert detector.is_anomaly(old).all()
    assert detector.is_anomaly(old + 30).mean() == pytest.approx(0.01, abs=0.002)


def test_partial_fit_refuses_what_it_cannot_do():
    X = correlated(50, 2)
    with pytest.raises(ValueError, match="n_components=1"):
        fx.GaussianDetector(n_components=2).partial_fit(X)
    with pytest.raises(ValueError, match="changed since fit"):
        fx.GaussianDetector().fit(X).set_params(covariance="full").partial_fit(X)
    detector = fx.GaussianDetector().fit(X)
    with pytest.raises(ValueError, match="infinity"):
        detector.partial_fit([[np.inf, 1]])
    np.testing.assert_allclose(detector.means_[0], X.mean(axis=0))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the heap apart from files")
@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_a_memory_map_larger_than_the_heap_fits_and_scores(tmp_path, dtype):
    code = """
        import resource, sys, numpy as np, psutil, fastx8 as fx
        X = np.lib.format.open_memmap(sys.argv[1], "w+", sys.argv[2], (1_000_000, 50))
        X[:5000] = np.random.default_rng(0).integers(100, size=(5000, 50))
        X = np.load(sys.argv[1], mmap_mode="r")
        fx.GaussianDetector("full").fit(X[:50_000]).is_anomaly(X[:50_000])
        limit = psutil.Process().memory_info().data + X.nbytes // 3
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        print(fx.GaussianDetector("full").fit(X).is_anomaly(X).nonzero()[0].tolist()[-1])
    """
    assert run_python(code, tmp_path / "X.npy", dtype) == "4999\n"
