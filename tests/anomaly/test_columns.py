"""Each column is judged on its own terms, by every kind of detector and in streams."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastx8 as fx
from fastx8._kernels.anomaly.columns import MAX_KNOTS, apply_steps_to, pack_steps
from tests.anomaly.references import KINDS, correlated, with_gaps


def streamed(covariance, chunk_rows):
    def fit(X):
        detector = fx.GaussianDetector(covariance)
        for start in range(0, len(X), chunk_rows):
            detector.partial_fit(X[start : start + chunk_rows])
        return detector

    return fit


WAYS = {str(kind): fx.GaussianDetector(*kind).fit for kind in KINDS} | {
    "stream": streamed("diag", 20),
    "full stream": streamed("full", 500),
}
each_way = pytest.mark.parametrize("fit", WAYS.values(), ids=WAYS)


@given(st.integers(0, 100), st.integers(1, 40))
def test_a_map_is_linear_between_its_knots_and_beyond(seed, n_rows):
    rng = np.random.default_rng(seed)
    knots, images = np.sort(rng.normal(size=(2, 1, MAX_KNOTS)))
    X = np.vstack([rng.normal(0, 2, (n_rows, 2)), [[0, np.nan], [0, np.inf], [9, knots[0, 5]]]])
    found = apply_steps_to(X, pack_steps(np.array([1]), knots, images))
    slopes, values = np.diff(images[0]) / np.diff(knots[0]), X[:, 1]
    beyond = values - values.clip(knots.min(), knots.max())
    expected = np.interp(values, knots[0], images[0]) + beyond * slopes[np.where(beyond > 0, -1, 0)]
    np.testing.assert_allclose(found, np.column_stack([X[:, 0], expected]), atol=1e-12)


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("n_rows", [40, 1000, 30_000])
def test_normal_columns_score_as_under_plain_gaussians(kind, n_rows):
    X, new = with_gaps(correlated(n_rows, 6), 0.02), 3 * correlated(500, 6, seed=1)
    auto, plain = (fx.GaussianDetector(*kind, marginals=m).fit(X) for m in ("auto", "gaussian"))
    np.testing.assert_array_equal(auto.score_samples(new), plain.score_samples(new))


@pytest.mark.parametrize("fit", [*WAYS.values(), fx.select_detector], ids=[*WAYS, "selected"])
@pytest.mark.parametrize(("rate", "n_counters"), [(0.005, 3), (0.001, 12)])
def test_rare_counters_hide_no_other_move(fit, rate, n_counters):
    rng = np.random.default_rng(0)
    X, new = np.dstack(
        [rng.normal(size=(2, 10_000, 5)), rng.poisson(rate, (2, 10_000, n_counters))]
    )
    detector = fit(X)
    assert 0.005 < detector.is_anomaly(new).mean() < 0.02
    assert detector.is_anomaly(new + 10 * np.eye(5 + n_counters)[0]).mean() > 0.95
    assert detector.is_anomaly(new + 200 * np.eye(5 + n_counters)[-1]).mean() > 0.95


@each_way
@pytest.mark.parametrize(
    ("n_rows", "n_features", "glitches"),
    [(10_080, 1, [5000]), (10_080, 9, [0]), (300, 3, [7]), (5000, 3, range(3, 5000, 200))],
)
@pytest.mark.parametrize("glitch", [4294967295, -1e6, 900])
def test_glitches_do_not_blind_their_column(fit, n_rows, n_features, glitches, glitch):
    X, new = np.random.default_rng(0).normal(100, 5, (2, n_rows, n_features))
    X[list(glitches), 0] = glitch
    detector = fit(X)
    assert detector.is_anomaly(new).mean() < 0.03
    for value in (0, 1000):
        new[:, 0] = value
        assert detector.is_anomaly(new).all()
    assert detector.explain(new[:1]).expected[0, 0] == pytest.approx(100, abs=8)


@pytest.mark.parametrize("fit", [*WAYS.values(), fx.select_detector], ids=[*WAYS, "selected"])
@pytest.mark.parametrize("sizes", [(8, 40), (6, 8)])
def test_a_few_old_incidents_hide_no_new_one(fit, sizes):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 5000, 5))
    X[::200, :2] += rng.uniform(*sizes, (25, 2))
    assert fit(X).is_anomaly(new + np.array([10, 0, 0, 0, 0])).mean() > 0.95


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_glitch_outside_the_sample_is_not_learned(kind):
    X = np.random.default_rng(0).normal(100, 5, (200_000, 2))
    X[123_457, 0] = 2.0**32
    assert fx.GaussianDetector(*kind).fit(X).is_anomaly([[0, 100], [1000, 100]]).all()


@each_way
@pytest.mark.parametrize("draw", ["lognormal", "exponential", "gamma"])
def test_a_skewed_metric_that_drops_to_zero_is_flagged(fit, draw):
    rng = np.random.default_rng(0)
    X, new = getattr(rng, draw)(2 if draw == "gamma" else 1, size=(2, 4000, 10))
    detector = fit(X)
    assert 0.004 < detector.is_anomaly(new).mean() < 0.025
    new[:, 3] = 0
    assert detector.is_anomaly(new).mean() > 0.99
    assert (detector.explain(new).feature[:, 0] == 3).mean() > 0.99


@each_way
def test_a_constant_that_moves_is_flagged_on_the_scale_of_other_rows(fit):
    X = np.column_stack([correlated(2000, 3), np.zeros(2000)])
    detector, moved = fit(X), X + np.array([0, 0, 0, 0.01])
    incident = X + np.array([30, 0, 0, 0])
    assert detector.is_anomaly(moved).all()
    assert detector.score_samples(moved).min() > detector.score_samples(incident).max()
    assert detector.explain(moved[:1], n=1).reasons() == ["column 3 = 0.01 (expected 0)"]


def test_explanations_and_means_stay_in_the_columns_units():
    X = np.random.default_rng(0).lognormal(3, 1, (10_000, 2))
    detector = fx.GaussianDetector().fit(X)
    why = detector.explain([[20, 5000]])
    assert (why.feature[0, 0], why.observed[0, 0]) == (1, 5000)
    assert why.expected[0, 0] == pytest.approx(np.median(X[:, 1]), rel=0.05)
    np.testing.assert_allclose(detector.means_[0], X.mean(axis=0), rtol=0.02)
    errors = fx.GaussianDetector().fit(X > 200)
    assert errors.explain([[0, 30]]).reasons() == ["column 1 = 30 (expected 0)"]


@pytest.mark.parametrize("fit", [WAYS["('full', 1)"], WAYS["full stream"]])
def test_heavy_tails_keep_an_exact_relation(fit):
    X = np.random.default_rng(0).lognormal(0, 1.3, (10_000, 3))
    X[:, 2] = X[:, 0] + X[:, 1]
    detector = fit(X)
    X[:, 2] += 1
    assert detector.is_anomaly(X).mean() > 0.99


@pytest.mark.parametrize("n_hosts", [1, 7])
def test_a_column_that_rises_with_time_is_never_scored_as_a_level(n_hosts):
    rng, n_times = np.random.default_rng(0), 600
    sent = rng.uniform(0, 1e9, n_hosts) + rng.poisson(1e3, (n_times, n_hosts)).cumsum(axis=0)
    sent[200:, 0] -= sent[199, 0]  # a restart
    minutes = np.arange(n_times).repeat(n_hosts)
    frame = pd.DataFrame(
        {
            "timestamp": 1_700_000_000 + 60 * minutes,
            "host": np.tile([f"web-{n}" for n in range(n_hosts)], n_times),
            "cpu": rng.normal(50, 5, sent.size),
            "queue": minutes % 40,
            "sent": sent.ravel(),
            "failures": rng.poisson(0.1, sent.shape).cumsum(axis=0).ravel(),
        }
    )
    with pytest.warns(UserWarning, match=r"\['sent', 'failures'\] keep rising"):
        detector = fx.GaussianDetector().fit(frame[minutes < 400].sample(frac=1, random_state=0))
    assert detector.feature_names_in_.tolist() == ["cpu", "queue"]
    assert detector.left_out_["sent"] == "it only rises with time"
    assert detector.is_anomaly(frame[minutes >= 400]).mean() < 0.04
    with pytest.raises(ValueError, match="differences"):
        fx.GaussianDetector().fit(frame[["timestamp", "host", "sent"]])


def test_a_pickle_holds_nothing_that_depends_on_the_cpu():
    X = with_gaps(np.exp(correlated(500, 5)))
    detector = fx.GaussianDetector("full", 2).fit(X)
    detector.explain(X)
    pickled = pickle.dumps(detector)
    assert b"strips" not in pickled
    assert b"gap_tables" not in pickled
