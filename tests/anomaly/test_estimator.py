"""scikit-learn's protocol, pickle and saved files."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_outlier_detector
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fastx8 as fx
from tests.anomaly.references import KINDS, correlated, with_gaps


@pytest.mark.filterwarnings("ignore:.*(does not inherit from|Skipping check)")
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_check_estimator(kind):
    # These two want `contamination` to be a share of the training rows, which a mixture flatters.
    of_new_rows = dict.fromkeys(["check_outliers_train", "check_outliers_fit_predict"], "new rows")
    excused = of_new_rows if kind[1] > 1 else {}
    check_estimator(fx.GaussianDetector(*kind), expected_failed_checks=excused)


def test_pipelines_and_searches():
    X = correlated(900, 3, regimes=3)
    pipeline = make_pipeline(StandardScaler(), fx.GaussianDetector(marginals="gaussian"))
    assert is_outlier_detector(pipeline)
    assert (clone(pipeline).fit_predict(X) == -1).sum() == 9
    assert np.isfinite(cross_val_score(pipeline, X)).all()
    grid = {"covariance": ["diag", "full"], "n_components": [1, 3]}
    search = GridSearchCV(fx.GaussianDetector(), grid).fit(X)
    assert search.best_params_ == {"covariance": "full", "n_components": 3}


def test_a_search_can_score_against_labels():
    def f1(detector, X, y):
        return f1_score(y, detector.is_anomaly(X))

    X, y, _ = fx.datasets.make_server_metrics(3000, anomaly_fraction=0.05)
    search = GridSearchCV(fx.GaussianDetector(), {"contamination": [0.001, 0.05, 0.4]}, scoring=f1)
    assert search.fit(X, y).best_params_ == {"contamination": 0.05}


def answers(detector, X):
    yield from (detector.decision_function(X), detector.score_samples(X), detector.tuning_)
    yield from (*vars(detector.explain(X)).values(), detector.severity(X), detector.left_out_)
    yield from (detector.get_params(), detector.comparison_, detector.covariances_)
    yield detector.set_threshold(contamination=0.2).threshold_
    if detector.n_components == 1:
        yield detector.partial_fit(X, half_life=99).decision_function(X)


@pytest.mark.parametrize("kind", [*KINDS, None], ids=str)
@pytest.mark.parametrize("pickled", [False, True])
def test_a_copy_answers_bit_for_bit(kind, pickled, tmp_path):
    X, y, names = fx.datasets.make_server_metrics(600, 7)
    X = pd.DataFrame(with_gaps(X, 0.05), columns=names).assign(zone=["a", "b"] * 300)
    original = fx.GaussianDetector(*kind).fit(X).tune(X, y) if kind else fx.select_detector(X, X, y)
    original.save(tmp_path / "model")
    copy = pickle.loads(pickle.dumps(original)) if pickled else fx.load(tmp_path / "model")
    np.testing.assert_equal(*(list(answers(one, X.iloc[:, ::-1])) for one in (copy, original)))


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_damaged_state_is_refused(kind):
    X, y, names = fx.datasets.make_server_metrics(300, 3)
    X = pd.DataFrame(X, columns=names)
    state = fx.GaussianDetector(*kind).fit(X).tune(X, y)._to_state()
    for name, value in state.items():
        faults = ["text", [[1]], np.ones((2, 2, 2, 2)), np.empty(0), np.nan]
        if isinstance(value, np.ndarray) and value.size:
            faults += [np.concatenate([value, value], axis=-1), np.zeros(value.shape, np.int64)]
            faults += [np.full(value.shape, np.nan)]
        for fault in faults:
            with pytest.raises(ValueError, match="the detector's"):
                fx.GaussianDetector()._restore(state | {name: fault}, 2)
