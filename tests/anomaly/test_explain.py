import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastx8 as fx
from tests.anomaly.references import KINDS, conditional, correlated, with_gaps

each_kind = pytest.mark.parametrize("kind", KINDS, ids=str)


@each_kind
@given(st.integers(1, 7), st.sampled_from([1, 14]), st.sampled_from([0, 0.3]))
def test_expected_values_are_conditional_means(kind, n_features, n_rows, gap_share):
    detector = fx.GaussianDetector(*kind).fit(correlated(300, n_features))
    X = with_gaps(correlated(n_rows, n_features, seed=1), gap_share)
    why = detector.explain(X, n=n_features)
    np.testing.assert_array_equal(why.observed, np.take_along_axis(X, why.feature, 1))
    assert (np.diff(np.nan_to_num(abs(why.deviation), nan=-1)) <= 0).all()
    for row in {0, n_rows - 1}:
        means, squares = np.transpose([conditional(detector, X[row], f) for f in why.feature[row]])
        np.testing.assert_allclose(why.expected[row], means, rtol=1e-7)
        np.testing.assert_allclose(
            why.deviation[row], np.sign(why.observed[row] - means) * squares**0.5, atol=1e-6
        )


def test_a_wide_explanation_matches_the_precision_matrix():
    detector = fx.GaussianDetector("full").fit(correlated(900, 601))
    X, precision = correlated(250, 601, seed=1), np.linalg.inv(detector.covariances_[0])
    deviations = (X - detector.means_) @ precision / np.sqrt(precision.diagonal())
    why = detector.explain(X)
    np.testing.assert_array_equal(why.feature, np.argsort(-abs(deviations))[:, :3])
    np.testing.assert_allclose(why.deviation, np.take_along_axis(deviations, why.feature, 1))


@each_kind
def test_an_explanation_does_not_depend_on_the_batch(kind):
    X = with_gaps(correlated(9000, 6, regimes=3), 0.02)
    detector = fx.GaussianDetector(*kind).fit(X)
    among_all, alone = detector.explain(X), detector.explain(X[-33:])
    np.testing.assert_array_equal(among_all.deviation[-33:], alone.deviation)


def test_a_broken_sum_is_blamed_though_each_value_is_usual():
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(50, 5, (5000, 3)), columns=["cpu", "used", "free"]
    )
    frame["total"] = frame.used + frame.free
    row = pd.DataFrame({"total": [103], "free": 50, "used": 50, "cpu": 56})
    why = fx.GaussianDetector("full").fit(frame).explain(row)
    assert dict(zip(why.feature[0], why.expected[0].round(1), strict=True)) == {
        "used": 53,
        "free": 53,
        "total": 100,
    }
    assert "total = 103 (expected 100)" in why.reasons()[0]


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_a_mixture_expects_what_the_rows_regime_has(covariance):
    night, day = np.random.default_rng(0).normal(size=(2, 2000, 4))
    why = (
        fx.GaussianDetector(covariance, 2)
        .fit(np.vstack([night, 20 + day]))
        .explain([[0, 20, 0, 0]])
    )
    assert why.feature[0, 0] == 1
    assert why.expected[0, 0] == pytest.approx(0, abs=0.2)
    assert why.deviation[0, 0] > 10 > 2 > abs(why.deviation[0, 1])


@each_kind
def test_infinities_come_first_and_gaps_last(kind):
    detector = fx.GaussianDetector(*kind).fit(correlated(300, 3))
    why = detector.explain([[np.nan, 100, -np.inf], [np.nan] * 3])
    assert why.feature[0].tolist() == [2, 1, 0]
    assert np.isfinite(why.expected).all()
    assert why.reasons()[0].startswith("column 2 = -inf (expected")
    assert why.reasons()[1] == "no values"


@each_kind
def test_many_features_come_in_the_order_of_a_few(kind):
    detector = fx.GaussianDetector(*kind).fit(correlated(500, 40))
    X = with_gaps(correlated(30, 40, seed=1), 0.05)
    X[0, 7] = np.inf
    few, many = detector.explain(X, n=32), detector.explain(X, n=40)
    np.testing.assert_array_equal(many.feature[:, :32], few.feature)
    np.testing.assert_array_equal(many.expected[:, :32], few.expected)
    assert (np.isnan(many.observed[:, -1]) == np.isnan(X).any(axis=1)).all()


def test_reasons_show_enough_digits_to_differ():
    why = fx.GaussianDetector().fit([[1e9], [1e9]]).explain([[1e9 + 1]])
    assert why.reasons() == ["column 0 = 1000000001 (expected 1000000000)"]


@pytest.mark.parametrize("convert", ["to_pandas", "to_polars", "to_arrow"])
def test_an_explanation_converts_to_frames(convert):
    frame = pd.DataFrame({"a": [1, 3], "b": [10, 30]})
    table = getattr(fx.GaussianDetector().fit(frame).explain(frame * [1, 9]), convert)()
    assert table.shape == (4, 6)
    assert np.asarray(table["feature"]).tolist() == ["b", "a", "b", "a"]
    assert np.asarray(table["rank"]).tolist() == [1, 2, 1, 2]


def test_an_empty_explanation_keeps_its_types():
    frame = pd.DataFrame({"a": [1, 3]})
    detector = fx.GaussianDetector().fit(frame)
    assert (
        detector.explain(frame[:0]).to_arrow().schema == detector.explain(frame).to_arrow().schema
    )
