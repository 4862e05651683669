"""Streams of real columns, and changes from several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastx8 as fx
from fastx8._kernels.anomaly.chunks import split_rows_with_gaps
from fastx8.anomaly.quantiles import ColumnQuantiles
from tests.anomaly.references import correlated, with_gaps

each_covariance = pytest.mark.parametrize("covariance", ["diag", "full"])


def test_the_quantiles_of_parts_add_up_to_those_of_the_whole():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.lognormal(size=20_000), rng.normal(size=20_000), rng.poisson(0.1, 20_000)]
    )
    first, *others = (ColumnQuantiles.of(part, len(part)) for part in np.split(X, 20))
    merged, whole = sum(others, first), ColumnQuantiles.of(X, len(X))
    np.testing.assert_allclose(merged.values[:2], whole.values[:2], rtol=0.15, atol=0.05)
    assert (merged.values[2, :14] == 0).all()
    np.testing.assert_array_equal(merged.extremes, whole.extremes)


@each_covariance
@pytest.mark.parametrize("chunk_rows", [10, 2000])
def test_a_stream_follows_skewed_columns_to_a_new_level(covariance, chunk_rows):
    old, drifted, new = np.exp(np.random.default_rng(0).normal(size=(3, 8000, 3)))
    detector = fx.GaussianDetector(covariance).fit(old)
    for start in range(0, len(drifted), chunk_rows):
        detector.partial_fit(1000 + drifted[start : start + chunk_rows], half_life=300)
    assert 0.003 < detector.is_anomaly(1000 + new).mean() < 0.03
    assert detector.is_anomaly(old).all()


@each_covariance
@pytest.mark.parametrize("marginals", ["auto", "gaussian"])
def test_a_column_that_stays_blank_is_a_gap(covariance, marginals):
    X = correlated(1000, 3)
    detector = fx.GaussianDetector(covariance, marginals=marginals).fit(X)
    blank = X * [1, 1, np.nan]
    for _ in range(110):
        detector.partial_fit(blank, half_life=100)
    assert detector.is_anomaly(blank).mean() < 0.03
    assert detector.is_anomaly(X).mean() < 0.1
    assert detector.partial_fit(X, half_life=100).is_anomaly(X).mean() < 0.03


def test_a_saved_stream_holds_no_row_and_goes_on_as_before(tmp_path):
    X = np.exp(correlated(3000, 3))
    detector = fx.GaussianDetector("full").fit(X[:2000]).partial_fit(X[2000:2050])
    detector.save(tmp_path / "stream")
    assert not any(row.tobytes() in (tmp_path / "stream").read_bytes() for row in X[2001:2010])
    loaded = fx.load(tmp_path / "stream").partial_fit(X[2050:])
    np.testing.assert_allclose(
        loaded.score_samples(X), detector.partial_fit(X[2050:]).score_samples(X)
    )


def test_rows_from_all_threads_count():
    X, detector = correlated(40_000, 3), fx.GaussianDetector()

    def learn(chunk):
        detector.partial_fit(chunk).set_threshold(contamination=0.02)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(learn, np.split(X, 200)))
    np.testing.assert_allclose(detector.means_[0], X.mean(axis=0), rtol=1e-10)


def test_wide_rows_with_gaps_go_to_a_kernel_a_few_at_a_time():
    """Ctrl-C waits for a kernel, and each of these rows takes milliseconds."""
    first, *_ = split_rows_with_gaps(with_gaps(np.zeros((500, 1000)), 0.3), n_components=1)
    assert first.stop < 100
