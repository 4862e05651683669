"""Frames, scikit-learn and saved state."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastx8 as fx

FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_are_matched_by_name(table, fitted, generated):
    train, test = generated
    users, items = test.users, test.items.tolist()
    expected = fitted.predict(test.pairs)
    np.testing.assert_array_equal(
        fitted.predict(table({"Item": items, "x": users, "userId": users})), expected
    )
    odd = table({"u": train.users, "i": train.items.tolist(), "r": train.values})
    for model in (
        clone(fitted).fit(fx.Ratings.from_frame(odd, user="u", item="i", rating="r")),
        clone(fitted).fit(table({"u": train.users, "i": train.items.tolist()}), train.values),
    ):
        np.testing.assert_array_equal(model.predict(table({"i": items, "u": users})), expected)
    whole = table({"rating": train.values, "item": train.items.tolist(), "user": train.users})
    np.testing.assert_array_equal(clone(fitted).fit(whole).predict(test), expected)


def test_score_is_r_squared(fitted, generated):
    test = generated[1]
    expected = r2_score(test.values.astype(float), fitted.predict(test))
    assert fitted.score(test) == fitted.score(test.pairs, test.values) == pytest.approx(expected)


def test_works_in_scikit_learn(generated):
    X, y = generated[0].pairs, generated[0].values
    pipeline = make_pipeline(FunctionTransformer(), fx.Recommender("als", "rating"))
    assert cross_val_score(pipeline, pd.DataFrame(X), y, cv=FOLDS).min() > 0.2
    grid = {"recommender__reg": [1e-3, 9, 1e5]}
    search = GridSearchCV(pipeline, grid, cv=FOLDS, scoring="neg_root_mean_squared_error").fit(X, y)
    assert search.best_params_ == {"recommender__reg": 9}
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_[-1]).predict(X)


def test_a_bare_matrix_is_pointed_to_from_matrix():
    with pytest.raises(TypeError, match="from_matrix"):
        fx.Recommender().fit(np.ones((4, 3)))


def damaged(value):
    yield from (None, "text", -1)
    if isinstance(value, np.ndarray) and value.size:
        yield value[None]
        yield value.astype(bool)
        if value.dtype.kind == "f":
            yield np.full_like(value, np.nan)


def test_every_entry_of_a_saved_state_is_checked(fitted):
    state = fitted._to_state()
    cases = [(name, bad) for name, value in state.items() for bad in damaged(value)]
    cases += [(name, state[name][1:]) for name in state if "vectors" in name or "counts" in name]
    cases += [("rated_items", state["rated_items"] + 1), ("item_ids", state["item_ids"][::-1])]
    for name, bad in cases:
        if (name, bad is None) != ("id_columns", True):
            with pytest.raises((TypeError, ValueError), match=r"must|impossible"):
                fx.Recommender()._restore(state | {name: bad}, 2)
