import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastx8 as fx


def requests(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    status = rng.choice(["ok", "slow", "error"], n_rows, p=[0.7, 0.2995, 0.0005])
    hosts = rng.choice(["web-1", "web-2"], n_rows)
    metrics = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    return metrics.assign(status=status, host=hosts)


FRAME, NEW = requests(20_000), requests(20_000, 1)


@pytest.mark.parametrize(
    "convert", [lambda f: f, pl.from_pandas, lambda f: f.astype({"status": "category"})]
)
def test_a_rare_or_unseen_value_is_flagged_and_named(convert):
    detector = fx.GaussianDetector().fit(convert(FRAME))
    assert detector.categories_ == {"status": ["error", "ok", "slow"]}
    assert list(detector.left_out_) == ["host"]
    assert 0.005 < detector.is_anomaly(convert(NEW)).mean() < 0.02
    rows = convert(
        NEW[:4].assign(a=0, b=0, c=0, d=0, host="new", status=["ok", "error", "?", None])
    )
    assert detector.is_anomaly(rows).tolist() == [False, True, True, False]
    share = 100 * (FRAME.status == "error").mean()
    assert detector.explain(rows).reasons()[1:3] == [
        f"status = 'error' (in {share:.2g}% of rows)",
        "status = '?' (never seen)",
    ]
    assert detector.is_anomaly(rows[2:3]).tolist() == [True]
    assert detector.explain(rows).to_arrow()["category"][3].as_py() == "error"


def test_rare_values_hide_no_move_in_a_metric():
    detector = fx.GaussianDetector(contamination=0.0002).fit(FRAME)
    assert detector.is_anomaly(NEW.assign(a=10)).all()


def test_rows_that_lack_the_column_count_as_gaps():
    detector = fx.GaussianDetector().fit(FRAME)
    expected = detector.score_samples(NEW.assign(status=None))
    for rows in (NEW[list("abcd")], NEW[list("abcd")].to_numpy()):
        np.testing.assert_array_equal(detector.score_samples(rows), expected)


def test_a_stream_learns_new_values():
    detector = fx.GaussianDetector().fit(FRAME[:1000])
    renamed = NEW.replace({"status": {"ok": "fine"}})
    assert detector.is_anomaly(renamed).mean() > 0.6
    assert detector.partial_fit(renamed).is_anomaly(renamed).mean() < 0.02


def test_plain_gaussians_score_no_categories():
    detector = fx.GaussianDetector(marginals="gaussian").fit(FRAME)
    assert (detector.categories_, sorted(detector.left_out_)) == ({}, ["host", "status"])
