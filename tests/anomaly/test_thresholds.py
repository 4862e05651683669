import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastx8 as fx
from tests.anomaly.references import grid_search, quality


@st.composite
def problems(draw, sizes=(2, 9, 100, 3000)):
    """Labels and scores: rare or common anomalies, well or not at all separated, tied or not."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    labels = rng.random(draw(st.sampled_from(sizes))) < draw(st.sampled_from([0.02, 0.5, 0.9]))
    labels[:2] = True, False
    scores = rng.normal(size=len(labels)) - labels * draw(st.sampled_from([-1, 0, 2, 20]))
    scores = scores.round(draw(st.sampled_from([0, 2, 12])))
    scores = np.exp(20 * scores) if draw(st.booleans()) else scores
    return labels, scores


def all_cuts(labels, scores, beta=1):
    return np.array([quality(labels, scores <= cut, beta) for cut in np.unique(scores)])


@given(problems(), st.sampled_from([1, 0.5, 2]))
def test_exact_search_finds_the_first_best_cut(problem, beta):
    labels, scores = problem
    best = fx.select_threshold(labels, scores, beta=beta)
    flagged = scores < best.epsilon
    assert best[1:] == quality(labels, flagged)
    assert (
        flagged.sum()
        == (scores <= np.unique(scores)[all_cuts(*problem, beta)[:, 0].argmax()]).sum()
    )
    if not flagged.all():
        assert best.epsilon == pytest.approx((scores[flagged].max() + scores[~flagged].min()) / 2)


@given(problems(), st.sampled_from([0, 0.5, 0.9, 1]))
def test_best_recall_at_a_required_precision(problem, required):
    _, precision, recall = all_cuts(*problem).T
    attainable = recall[precision >= required].max(initial=0)
    if attainable == 0:
        with pytest.raises(ValueError, match="no threshold reaches min_precision"):
            fx.select_threshold(*problem, min_precision=required)
    else:
        best = fx.select_threshold(*problem, min_precision=required)
        assert (best.recall, best.precision) == (attainable, precision[recall == attainable].max())


@given(problems(), st.sampled_from([2, 8, 9, 65, 1000]))
def test_grid_gives_the_answer_of_the_loop(problem, steps):
    assert fx.select_threshold(*problem, steps)[:2] == grid_search(*problem, steps)


@given(problems(), st.sampled_from([None, 70]))
def test_curve_holds_the_quality_at_each_epsilon(problem, steps):
    labels, scores = problem
    epsilon, *columns = fx.threshold_curve(labels, scores, steps)
    assert len(epsilon) == (steps or len(np.unique(scores)))
    np.testing.assert_array_equal(
        np.transpose(columns), [quality(labels, scores < e) for e in epsilon]
    )


@given(problems(sizes=[150_001]))
def test_search_in_many_rounds_and_on_threads_agrees_with_the_curve(problem):
    curve = fx.threshold_curve(*problem)
    assert fx.select_threshold(*problem) == tuple(column[curve.f1.argmax()] for column in curve)


@pytest.mark.parametrize(
    "scores", [[5.0, 5.0, 5.0], [0, 5e-324, 1e-323], [1, 1 + 2e-16, 1 + 4e-16]]
)
def test_a_grid_finer_than_floats_still_matches_the_loop(scores):
    problem = np.array([True, False, False]), np.array(scores)
    assert fx.select_threshold(*problem, 1000)[:2] == grid_search(*problem, 1000)


def test_an_outlying_score_does_not_hide_the_best_cut():
    assert fx.select_threshold([1, 1, 0, 0, 0], [1, 2, 3, 4, 1e6]) == (2.5, 1, 1, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_epsilon_separates_neighbouring_floats(dtype):
    for scores in ([1, np.nextafter(dtype(1), dtype(2))], [-np.inf, 0], [0, 1e-45]):
        scores = np.array(scores, dtype)
        assert (scores < fx.select_threshold([1, 0], scores).epsilon).tolist() == [True, False]
        assert (scores < fx.select_threshold([0, 1], scores).epsilon).all()


@pytest.mark.parametrize(
    "labels",
    [[[1], [0], [0]], [True, False, False], [1.0, 0.0, 0.0], pd.Series([1, 0, 0], dtype="Int8")],
)
def test_labels_may_take_any_usual_form(labels):
    assert fx.select_threshold(labels, pl.Series([1, 2, 3])) == (1.5, 1, 1, 1)


def test_the_caller_can_say_which_label_marks_an_anomaly():
    assert fx.select_threshold([1, 1, -1], [3, 2, 1], anomaly_label=-1).epsilon == 1.5
    assert fx.select_threshold(["ok", "bad", "bad"], [3, 2, 1], anomaly_label="bad").epsilon == 2.5
    assert fx.select_threshold([True, True, False], [3, 2, 1], anomaly_label=False).epsilon == 1.5


@pytest.mark.parametrize(
    ("labels", "density", "options", "message"),
    [
        ([0, 0], [1, 2], {}, "contamination"),
        ([], [], {}, "contamination"),
        ([1, 1], [1, 2], {}, "every row"),
        ([1, 1, -1], [1, 2, 3], {}, "got -1.* anomaly_label"),
        (["a", "b"], [1, 2], {}, "anomaly_label"),
        ([1, np.nan], [1, 2], {}, "got nan"),
        ([1, np.nan], [1, 2], {"anomaly_label": 1}, "missing label"),
        (pd.Series([True, None], dtype="boolean"), [1, 2], {}, "missing label"),
        ([1, 0], [1, 2, 3], {}, "2 labels for 3 rows"),
        ([1, 0], [[1, 2], [3, 4]], {}, r"density .* got \(2, 2\)"),
        ([1, 0], [1, np.nan], {}, "holds nan"),
        ([1, 0], [1, np.inf], {}, "log_density"),
        ([1, 0], [-np.inf, -np.inf], {"steps": 10}, "finite range"),
        ([1, 0], [1, 2], {"steps": 1}, "steps must be at least 2"),
        ([1, 0], [1, 2], {"steps": 10**12}, "steps must be at most"),
        ([1, 0], [1, 2], {"beta": 0}, "beta"),
        ([1, 0], [1, 2], {"beta": 2, "min_precision": 0.5}, "not both"),
    ],
)
def test_bad_input_is_named(labels, density, options, message):
    with pytest.raises(ValueError, match=message):
        fx.select_threshold(labels, density, **options)
