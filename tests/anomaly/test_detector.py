"""What every kind of detector promises."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import fastx8 as fx
from tests.anomaly import references
from tests.anomaly.references import KINDS, correlated, layouts, with_gaps

each_kind = pytest.mark.parametrize("kind", KINDS, ids=str)


@each_kind
@given(st.integers(1, 14), st.integers(1, 30), st.sampled_from([0, 0.3]))
def test_scores_match_the_reference(kind, n_features, n_rows, gap_share):
    detector = fx.GaussianDetector(*kind, shrinkage=0.05, marginals="gaussian").fit(
        correlated(300, n_features, regimes=2)
    )
    X = with_gaps(correlated(n_rows, n_features, seed=1, regimes=2), gap_share)
    expected = [references.score(detector, row) for row in X]
    np.testing.assert_allclose(detector.score_samples(X), expected, rtol=1e-9)


@pytest.mark.parametrize("n_features", [130, 259])
def test_wide_full_covariance_matches_the_reference(n_features):
    X = correlated(600, n_features)
    detector = fx.GaussianDetector("full", shrinkage=0).fit(X)
    np.testing.assert_allclose(detector.covariances_[0], np.cov(X.T, bias=True), atol=1e-11)
    rows = np.vstack([X[:2], with_gaps(X[:2])])
    expected = [references.score(detector, row) for row in rows]
    np.testing.assert_allclose(detector.score_samples(rows), expected, rtol=1e-9)


@each_kind
def test_a_score_depends_on_neither_batch_nor_layout(kind):
    detector = fx.GaussianDetector(*kind).fit(correlated(500, 7, regimes=3))
    X = correlated(400, 7, seed=1, regimes=3)
    X[300:] = with_gaps(X[300:])
    X[350, 0], X[351] = np.inf, np.nan
    scores = detector.score_samples(X)
    assert scores.tolist() == [detector.score_samples(row[None])[0] for row in X]
    for view in layouts(X):
        np.testing.assert_array_equal(detector.score_samples(view), scores)


@each_kind
def test_results_do_not_depend_on_the_threads(kind):
    X = correlated(30_000, 9, regimes=3)
    one, two = (fx.GaussianDetector(*kind, n_threads=n).fit(X) for n in (1, 2))
    assert one.threshold_ == two.threshold_
    np.testing.assert_array_equal(one.score_samples(X), two.score_samples(X))


@each_kind
@pytest.mark.parametrize("contamination", [0, 0.01, 0.2])
def test_contamination_is_the_share_flagged(kind, contamination):
    X = correlated(20_000, 4, regimes=3)
    detector = fx.GaussianDetector(*kind, contamination=contamination).fit(X)
    assert contamination * 0.99 <= detector.is_anomaly(X).mean() <= contamination
    changed = fx.GaussianDetector(*kind, contamination=0.4).fit(X)
    assert changed.set_threshold(contamination=contamination).threshold_ == detector.threshold_


@pytest.mark.parametrize(
    ("covariance", "n_rows", "n_features"),
    [("full", 100, 300), ("full", 100, 100), ("full", 400, 100), ("diag", 50, 300)],
)
def test_few_training_rows_do_not_flag_every_new_row(covariance, n_rows, n_features):
    detector = fx.GaussianDetector(covariance, contamination=0.1).fit(
        correlated(n_rows, n_features)
    )
    new = correlated(2000, n_features, seed=1)
    assert 0.03 < detector.is_anomaly(new).mean() < 0.25
    assert detector.is_anomaly(new + 3).all()


def test_a_threshold_is_never_left_over():
    X, y, _ = fx.datasets.make_server_metrics(2000)
    fresh = fx.GaussianDetector(marginals="gaussian").fit(X * 5)
    detector = fx.GaussianDetector(marginals="gaussian").fit(X).tune(X, y)
    assert detector.threshold_ == detector.tuning_.epsilon
    assert detector.tuning_ == fx.select_threshold(y, detector.score_samples(X))
    assert (detector.fit(X * 5).threshold_, detector.tuning_) == (fresh.threshold_, None)
    detector.tune(X * 5, y).set_threshold(contamination=0.01).partial_fit(X * 5)
    assert detector.tuning_ is None
    assert detector.threshold_ == pytest.approx(fresh.threshold_)
    detector.tune(X * 5, y).threshold_ = -3
    assert (detector.threshold_, detector.tuning_) == (-3, None)


@pytest.mark.parametrize(
    "choose",
    [
        lambda detector, X, y: detector.tune(X, y),
        lambda detector, X, y: detector.set_threshold(detector.threshold_ - 3),
        lambda detector, X, y: detector.set_threshold(contamination=0.001),
    ],
)
def test_a_stream_keeps_the_threshold_that_was_chosen(choose, tmp_path):
    normal = fx.datasets.make_server_metrics(20_000, anomaly_fraction=0).X
    X, y, _ = fx.datasets.make_server_metrics(5000, random_state=1)
    detector = choose(fx.GaussianDetector("full").fit(normal), X, y)
    flags = detector.is_anomaly(X)
    for _ in range(3):  # the same rows in another unit, with the old ones forgotten
        detector.save(tmp_path / "stream")
        detector = fx.load(tmp_path / "stream").partial_fit(normal * 10, half_life=100)
    np.testing.assert_array_equal(detector.is_anomaly(X * 10), flags)
    assert detector.tuning_ is None


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_contamination_may_be_less_than_one_training_row(covariance):
    new = correlated(200_000, 5, seed=99)
    detector = fx.GaussianDetector(covariance, contamination=1e-4)
    alarms = [detector.fit(correlated(300, 5, seed)).is_anomaly(new).mean() for seed in range(9)]
    assert 2e-5 < np.median(alarms) < 5e-4


def test_tuning_follows_the_goal():
    X, y, _ = fx.datasets.make_server_metrics(5000)
    detector = fx.GaussianDetector().fit(X)
    careful, eager = (detector.tune(X, y, beta=beta).tuning_ for beta in (0.3, 3))
    assert careful.precision > eager.precision
    assert careful.recall < eager.recall
    detector.tune(X, 1 - 2 * y, min_precision=0.95, anomaly_label=-1)
    assert y[detector.is_anomaly(X)].mean() >= 0.95


@each_kind
def test_a_columns_unit_changes_no_flag(kind):
    X, units = correlated(3000, 3, regimes=3), np.array([1e9, 1e-3, 1])
    plain, scaled = (fx.GaussianDetector(*kind).fit(X * u).is_anomaly(X * u) for u in (1, units))
    np.testing.assert_array_equal(plain, scaled)


def test_bytes_beside_ratios():
    X = np.array(
        [[1e9, 0.001], [3e9, 0.002], [2e9, 0.004], [2e9, 0.002], [2e9, 0.5], [9e11, 0.002]]
    )
    for unit in (1, [1e-9, 1e3]):
        flags = fx.GaussianDetector("full").fit((X * unit)[:3]).is_anomaly(X * unit)
        assert flags.tolist() == [False] * 4 + [True] * 2


def test_a_row_that_leaves_the_training_subspace_is_flagged():
    detector = fx.GaussianDetector("full").fit([[1, 1], [2, 2], [3, 3]])
    assert detector.is_anomaly([[3, 1], [2, 2], [3, 3]]).tolist() == [True, False, False]
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(140, 3)) @ rng.normal(size=(3, 200))
    detector = fx.GaussianDetector("full").fit(wide[:40])
    assert detector.is_anomaly(wide[40:]).mean() < 0.1
    assert detector.is_anomaly(wide[40:] + rng.normal(0, 0.3, (100, 200))).all()


@each_kind
@pytest.mark.parametrize("gap_share", [0, 0.2])
@pytest.mark.parametrize(("value", "moved"), [(0, 1e-6), (0.1, 0.1001), (1e9, 1e9 + 1)])
def test_a_constant_column_may_not_move(kind, gap_share, value, moved):
    X = correlated(1000, 4, regimes=3)
    X[:, 2] = value
    detector = fx.GaussianDetector(*kind).fit(with_gaps(X, gap_share))
    assert detector.is_anomaly(X.astype(np.float32)).mean() < 0.04
    X[:, 2] = moved
    assert np.isfinite(detector.score_samples(X)).all()
    assert detector.is_anomaly(X).all()
    assert (detector.explain(X).feature[:, 0] == 2).all()


def test_thresholds_work_on_many_narrow_features():
    X = np.random.default_rng(0).normal(0, 1e-3, (2000, 300))
    detector = fx.GaussianDetector().fit(X)
    assert detector.score_samples(detector.means_) == pytest.approx([1796.6], abs=1)
    X[:20] *= 2
    assert detector.tune(X, np.arange(2000) < 20).tuning_.f1 == 1


@each_kind
def test_infinite_and_empty_rows_are_flagged(kind):
    detector = fx.GaussianDetector(*kind).fit(correlated(300, 2))
    rows = [[np.inf, 0], [np.inf, -np.inf], [np.nan, -np.inf], [np.nan, np.nan], [1e308, -1e308]]
    for batch in (rows, *([row] for row in rows)):
        assert (detector.score_samples(batch) == -np.inf).all()
        assert (detector.predict(batch) == -1).all()
        assert (detector.decision_function(batch) < 0).all()
    assert detector.is_anomaly(np.empty((0, 2))).shape == (0,)


@each_kind
@given(arrays(float, st.tuples(st.integers(0, 14), st.integers(1, 5))), st.sampled_from([0, 0.3]))
def test_any_array_gives_an_answer_or_a_value_error(kind, X, trim):
    before = X.copy()
    detectors = [fx.GaussianDetector(*kind).fit(correlated(50, X.shape[1]))]
    try:
        detectors.append(fx.GaussianDetector(*kind, trim=trim).fit(X))
    except ValueError as error:
        assert "X" in str(error) or "column" in str(error)  # noqa: PT017
    for detector in detectors:
        assert np.isfinite(detector.threshold_)
        assert (detector.score_samples(X) < np.inf).all()
        blamed = detector.explain(X, n=9).feature
        assert (np.sort(blamed) == np.arange(X.shape[1])).all()
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"covariance": "tied"}, "covariance must be one of 'diag', 'full'"),
        ({"n_components": 0}, "n_components must be at least 1"),
        ({"n_components": 10**6}, "n_components must be at most 1,024"),
        ({"n_components": 4}, "3 rows, and needs at least 4"),
        ({"contamination": 0.7}, "contamination"),
        ({"trim": True}, "trim"),
        ({"n_threads": 0}, "n_threads"),
        ({"shrinkage": -1}, "shrinkage"),
        ({"pooling": "yes"}, "pooling must be a number"),
        ({"n_iter": 2.5}, "n_iter must be an integer"),
        ({"marginals": True}, "marginals must be one of"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fx.GaussianDetector(**settings).fit([[1, 1], [2, 2], [3, 3]])


def test_misuse_is_named():
    detector = fx.GaussianDetector()
    with pytest.raises(ValueError, match="not fitted"):
        detector.is_anomaly([[1, 2]])
    detector.fit([[1, 1], [2, 3]])
    with pytest.raises(ValueError, match=r"X has 1 features, .* expecting 2"):
        detector.is_anomaly([[1]])
    with pytest.raises(ValueError, match="contamination"):
        detector.tune([[1, 1], [2, 3]], [0, 0])
    with pytest.raises(ValueError, match="one value for each row; got 'label'"):
        detector.tune([[1, 1], [2, 3]], "label")
    with pytest.raises(ValueError, match="either"):
        detector.set_threshold()


@pytest.mark.parametrize(
    ("settings", "n_features", "message"),
    [
        (("full",), 200_000, "320 GB of memory; the limit is 20,000"),
        (("full", 1000), 20_000, "needs .* GB of memory"),
        (("diag",), 2_000_000, "the limit is 1,000,000"),
    ],
)
def test_what_cannot_fit_is_refused_before_any_work(settings, n_features, message):
    with pytest.raises(ValueError, match=message):
        fx.GaussianDetector(*settings).fit(np.broadcast_to(1.0, (10**9, n_features)))
