import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastx8 as fx

triples = st.lists(
    st.tuples(st.integers(0, 6), st.sampled_from("abcdef"), st.sampled_from([1, 2.1, 5])),
    min_size=1,
)


@given(triples, triples, st.sampled_from(["bayes", "als", "sgd", "gd"]))
def test_ratings_merge_as_if_given_together(old, new, solver):
    first, second, both = (
        fx.Ratings.from_arrays(*zip(*rows, strict=True)) for rows in (old, new, old + new)
    )
    model = fx.Recommender(solver, n_iter=30).fit(first).update(second)
    np.testing.assert_array_equal(model.ratings_.pairs, both.pairs)
    np.testing.assert_array_equal(model.ratings_.values, both.values)
    top = model.recommend()
    assert len(top) == both.n_users * both.n_items - len(both)
    assert np.isfinite(top.rating).all()


def test_a_repeated_rating_changes_no_prediction_and_a_changed_one_does(fitted, generated):
    train, test = generated
    mine = train.subset(train.users == 3)
    repeated = copy.copy(fitted).update(mine)
    np.testing.assert_allclose(repeated.predict(test), fitted.predict(test), atol=1e-3)
    soured = copy.copy(fitted).update(mine.pairs, np.ones(len(mine)))
    assert soured.predict(mine).mean() < 1.6 < fitted.predict(mine).mean()


def test_nothing_derived_goes_stale(fitted, generated):
    model, fans = copy.copy(fitted), generated[0].user_ids[:300]
    favourite = model.recommend(fans[0], min_ratings=1).item[0]
    model.similar_items("i001")
    spread = model.predict([(fans[0], "hit")], return_std=True)[1]
    model.update([*((fan, "hit") for fan in fans), (fans[0], favourite), (1, "hit")], [6] * 302)
    assert favourite not in model.recommend(fans[0], min_ratings=1).item
    assert "hit" in model.recommend(generated[0].user_ids[300:], min_ratings=1).item
    assert "hit" in model.similar_items("i001", n=1000).item
    assert model.recommend(1).unknown_users == []
    predicted, new_spread = model.predict([(fans[0], "hit")], return_std=True)
    assert predicted[0] > 5
    assert new_spread < spread
    assert "hit" not in fitted.ratings_.item_ids


def test_a_refused_update_loses_nothing(fitted):
    model = copy.copy(fitted)
    with pytest.raises(ValueError, match="far off the model's scale of 1 to 5"):
        model.update([(3, "i001")], [1e12])
    assert model._model is fitted._model


def test_readers_see_whole_models_and_no_update_is_lost(fitted):
    changes = [([(-n, f"a{n}"), (3, f"a{n}")], [5, 5]) for n in range(1, 9)]
    rehearsal, valid = copy.copy(fitted), set()

    def answer(model):
        top = model.recommend(6)
        return tuple(top.item), tuple(top.rating)

    for change in changes:
        valid |= {answer(rehearsal), answer(rehearsal.update(*change))}
    model, racing = copy.copy(fitted), copy.copy(fitted)
    with ThreadPoolExecutor(8) as pool:
        writer = pool.submit(lambda: [model.update(*change) for change in changes])
        assert set(pool.map(answer, [model] * 2000)) <= valid
        writer.result()
        list(pool.map(lambda change: racing.update(*change), changes))
    assert len(racing.ratings_) == len(model.ratings_) == len(fitted.ratings_) + 16
