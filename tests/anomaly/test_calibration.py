"""`contamination` and severities speak of new normal rows."""

import numpy as np
import pytest

import fastx8 as fx
from fastx8.anomaly import ScoreDistribution
from tests.anomaly.references import KINDS, correlated, with_gaps

each_kind = pytest.mark.parametrize("kind", KINDS, ids=str)


def lognormal(n_rows, seed):
    return np.random.default_rng(seed).lognormal(size=(n_rows, 5))


def mostly_zero(n_rows, seed):
    X = lognormal(n_rows, seed)
    X[:, 1:] = np.log(X[:, 1:])
    X[np.random.default_rng([seed, 1]).random(n_rows) < 0.97, 0] = 0
    return X


def gappy(n_rows, seed):
    return with_gaps(lognormal(n_rows, seed), seed=seed + 100)


@pytest.mark.parametrize("n_components", [16, 64])
def test_a_large_mixture_raises_the_alarms_that_were_asked_for(n_components):
    X, new = (np.random.default_rng(n).normal(size=(n, 10)) for n in (2000, 20_000))
    assert 0.005 < fx.GaussianDetector("full", n_components).fit(X).is_anomaly(new).mean() < 0.02


@each_kind
@pytest.mark.parametrize("trim", [0, 0.05])
@pytest.mark.parametrize("make", [lognormal, mostly_zero, gappy])
def test_the_rate_holds_on_real_shapes(kind, trim, make):
    detector, new = fx.GaussianDetector(*kind, trim=trim).fit(make(20_000, 0)), make(60_000, 1)
    for share in (0.01, 0.001):
        flags = detector.set_threshold(contamination=share).is_anomaly(new)
        assert share / 2 < flags.mean() < 2 * share


@pytest.mark.parametrize("kind", [*KINDS[:2], ("full", 2)], ids=str)
@pytest.mark.parametrize(("n_rows", "n_features"), [(3, 2), (3, 8), (10, 2), (10, 8), (25, 4)])
def test_few_rows_raise_no_more_alarms_on_average(kind, n_rows, n_features):
    new, detector = correlated(2000, n_features, seed=1000), fx.GaussianDetector(*kind)
    rates = [
        detector.fit(correlated(n_rows, n_features, s)).is_anomaly(new).mean() for s in range(60)
    ]
    assert np.mean(rates) < 0.025
    assert detector.is_anomaly(new + 1000).all()


def test_one_row_is_too_few():
    with pytest.raises(ValueError, match="at least 2 rows"):
        fx.GaussianDetector().fit([[1.0, 2.0]])


@each_kind
def test_severity_is_how_rare_a_row_is_among_normal_ones(kind):
    detector, new = fx.GaussianDetector(*kind).fit(lognormal(20_000, 0)), lognormal(60_000, 1)
    severity = detector.severity(new)
    for level in (0.3, 1, 2, 3):
        assert np.log10((severity >= level).mean()) == pytest.approx(-level, abs=0.1 * level)
    assert ((severity > 2) == detector.is_anomaly(new)).mean() > 0.9995
    far = detector.severity([[1, 1, 1, 1, size] for size in (1e3, 1e4, 1e9, np.inf)])
    assert 4 < far[0] < far[1] < far[2] < 1000 < far[3]


def test_distributions_add_up_and_invert():
    distances = np.random.default_rng(0).exponential(size=5000)
    whole = ScoreDistribution.of(np.append(distances, np.inf))
    parts = ScoreDistribution.of(distances[:700]) + ScoreDistribution.of(distances[700:])
    np.testing.assert_array_equal(
        [parts.distances, parts.weights], [whole.distances, whole.weights]
    )
    shares = np.array([0.1, 0.01, 1e-4, 1e-7])
    found = np.array([whole.distance_at(share) for share in shares])
    np.testing.assert_allclose(found[:2], -np.log(shares[:2]), rtol=0.05)
    np.testing.assert_allclose(whole.severity(found), -np.log10(shares), atol=0.02)
