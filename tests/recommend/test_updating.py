import copy
from concurrent.futures import ThreadPoolExecutor, wait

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


def rated(*rows):
    return fx.Ratings.from_arrays(*zip(*rows, strict=True))


@pytest.mark.parametrize("clock", [int, float, np.int32, lambda t: np.datetime64(t, "s")])
def test_an_earlier_rating_does_not_replace_a_later_one(clock, tmp_path):
    fitted = fx.Recommender().fit(rated((1, 10, 5, clock(200)), (2, 10, 3, clock(200))))
    fitted.save(tmp_path / "model")
    for model in (fitted, fx.load(tmp_path / "model")):
        before = model.predict([(1, 10)])
        model.update(rated((1, 10, 1, clock(100))))
        assert (model.ratings_.values.tolist(), model.predict([(1, 10)])) == ([5, 3], before)
        model.update(rated((0, 9, 2, clock(50)), (1, 10, 1, clock(199)), (2, 10, 4, clock(200))))
        assert model.ratings_.values.tolist() == [2, 5, 4]
        np.testing.assert_array_equal(model.ratings_.timestamps, [*map(clock, [50, 200, 200])])


timed = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(1, 5), st.integers(0, 4)),
    min_size=1,
)


@given(timed, timed, timed)
def test_timed_updates_merge_as_if_given_together(first, second, third):
    model = fx.Recommender("als", n_iter=1).fit(rated(*first))
    found = model.update(rated(*second)).update(rated(*third)).ratings_
    expected = rated(*first, *second, *third)
    for column in ("pairs", "values", "timestamps"):
        np.testing.assert_array_equal(getattr(found, column), getattr(expected, column))


def test_ratings_without_times_count_in_the_order_given(tmp_path):
    timed = fx.Recommender().fit(rated((1, 10, 5, 200))).update(rated((1, 10, 2)))
    assert timed.update(rated((1, 10, 1, 150))).ratings_.values.tolist() == [2]
    untimed = fx.Recommender().fit(rated((1, 10, 5), (2, 10, 4))).update(rated((1, 10, 2, 200)))
    untimed.save(tmp_path / "model")
    held = fx.load(tmp_path / "model").update(rated((1, 10, 1, 100), (2, 10, 3, 100))).ratings_
    assert (held.values.tolist(), held.timestamps.tolist()) == ([2, 3], [200, 100])
    assert untimed.ratings_.timestamps is None


@pytest.mark.parametrize("solver", ["bayes", "als", "sgd", "gd"])
def test_ratings_changed_back_and_forth_leave_the_predictions(solver, generated):
    train, test = generated
    model = fx.Recommender(solver, "rating", n_iter=30).fit(train)
    best = np.flatnonzero(train.values == 5)[:2]
    pairs, before = train.pairs[best], model.predict(test)
    high = model.predict(pairs)
    assert (model.update(pairs, [1, 1]).predict(pairs) < high).all()
    for values in [[3, 2], [1, 4], [5, 5]] * 30:
        model.update(pairs, values)
    np.testing.assert_allclose(model.predict(test), before, atol=1e-3)


def test_a_changed_rating_moves_an_item_that_has_no_other(fitted):
    model, pair = copy.copy(fitted).update([(3, "rare")], [1]), [(6, "rare")]
    low = model.predict(pair)
    assert model.update([(3, "rare")], [5]).predict(pair) > low + 0.3


@pytest.mark.parametrize("stray", [45, 10, -4])
def test_a_stray_rating_is_refused_and_one_just_past_the_range_is_taken(fitted, stray):
    model = copy.copy(fitted)
    with pytest.raises(ValueError, match=f"the rating {stray}, far off the model's scale"):
        model.update([(3, "i001"), (3, "i002")], [4, stray])
    with pytest.raises(ValueError, match="far off the model's scale"):
        model.recommend_for({"i001": stray})
    assert model._model is fitted._model
    assert model.update([(3, "i001")], [0.5]).rating_range_ == (0.5, 5)


def test_an_update_beside_a_fit_overwrites_neither(fitted):
    model, late = copy.copy(fitted).set_params(n_iter=2), []
    with ThreadPoolExecutor(1) as pool:

        def update_meanwhile(sweep):
            late.append(pool.submit(model.update, [(sweep.number, "late")], [3]))
            wait(late, timeout=0.05)

        model.fit(rated((7, "x", 1), (8, "x", 5)), callback=update_meanwhile)
    assert model.user_ids_.tolist() == [1, 2, 7, 8]
