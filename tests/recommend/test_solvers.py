"""One contract for every solver."""

import _thread
import pickle
import signal

import numpy as np
import pytest

import fastx8 as fx
from fastx8.metrics import rating_errors

each_solver = pytest.mark.parametrize("solver", ["bayes", "als", "sgd", "gd"])
from_arrays = fx.Ratings.from_arrays


def quick(solver, **settings):
    return fx.Recommender(solver, **{"n_iter": 200 if solver == "gd" else 20} | settings)


def item_mean_rmse(train, test):
    means = np.bincount(train.item_codes, train.values) / train.item_counts
    known = test.subset(np.isin(test.items, train.item_ids))
    return np.sqrt(np.mean((means[train.item_ids.searchsorted(known.items)] - known.values) ** 2))


@each_solver
def test_learns(solver, generated):
    train, test = generated
    model = fx.Recommender(solver).fit(train)
    assert rating_errors(model, test).rmse < 0.95 * item_mean_rmse(train, test)
    assert model.cost_history_[-1] < model.cost_history_[0]
    predicted = model.predict(test.pairs)
    assert 1 <= predicted.min() < predicted.max() <= 5


@pytest.mark.parametrize("solver", ["bayes", "als", "sgd"])
@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e12, 0), (0.1, 1e9)])
def test_the_rating_scale_changes_nothing(solver, factor, shift, generated):
    train, test = generated
    rescaled = from_arrays(train.users, train.items, train.values.astype(float) * factor + shift)
    plain, scaled = (quick(solver, n_iter=5).fit(r).predict(test) for r in (train, rescaled))
    np.testing.assert_allclose((scaled - shift) / factor, plain, atol=1e-3)


@pytest.mark.parametrize("solver", ["bayes", "als", "sgd"])
@pytest.mark.parametrize("n_factors", [1, 7, 17, 256])
def test_any_factor_count(solver, n_factors, generated):
    train, test = generated
    model = fx.Recommender(solver, "rating", n_factors, n_iter=12).fit(train)
    assert model.item_factors().factors.shape == (train.n_items, n_factors)
    assert rating_errors(model, test).rmse < item_mean_rmse(train, test)


@each_solver
def test_the_seed_alone_decides_the_model(solver, generated):
    one, two, other = (
        quick(solver, n_threads=threads, random_state=seed).fit(generated[0])
        for threads, seed in [(1, 5), (2, 5), (2, 6)]
    )
    np.testing.assert_equal(one._to_state(), two._to_state())
    np.testing.assert_equal(one.recommend().to_dict(), two.recommend().to_dict())
    assert (one.cost_history_ != other.cost_history_).any()


@each_solver
def test_factors_give_the_predictions(solver, generated):
    train = generated[0]
    model = quick(solver).fit(train)
    users, items = model.user_factors(), model.item_factors()
    scores = model.mean_ + users.biases[:, None] + items.biases + users.factors @ items.factors.T
    expected = scores[users.ids.searchsorted(train.users), items.ids.searchsorted(train.items)]
    np.testing.assert_allclose(model.predict(train), expected.clip(1, 5), atol=1e-5)


@each_solver
def test_unseen_ids_get_the_baseline(solver, generated):
    train = generated[0]
    model = quick(solver).fit(train)
    means = np.bincount(train.item_codes, train.values) / train.item_counts
    for_stranger = model.predict([(-1, item) for item in train.item_ids])
    assert np.corrcoef(for_stranger, means)[0, 1] > 0.9
    assert model.predict([(-1, "new")])[0] == pytest.approx(means.mean(), abs=0.35)
    errors = rating_errors(model, from_arrays([0, 0, -1, -1], ["i001", "?", "i001", "?"], [3] * 4))
    assert errors[2:] == (4, 3, 1, 1, np.isin("i001", train.items[train.users == 0]))


@each_solver
@pytest.mark.parametrize(
    "ratings",
    [
        from_arrays(["a"], ["x"], [3]),
        from_arrays([1, 1, 1], [1, 2, 3], [1, 2, 5]),
        from_arrays([1, 1, 2], [1, 2, 1], [4, 4, 4]),
        from_arrays(list("aab"), list("xyx"), [0, 0, -4]),
        from_arrays([1, 1, 2, 2], [1, 2, 1, 2], [1, 1, 1, 700]),
        fx.Ratings.from_matrix([[5, np.nan, 1], [np.nan] * 3, [2, np.nan, 4]]),
    ],
)
def test_degenerate_ratings_give_finite_answers(solver, ratings):
    model = fx.Recommender(solver).fit(ratings)
    everything = model.recommend(n=10, include_rated=True)
    assert len(everything) == ratings.n_users * ratings.n_items
    for predicted in (everything.rating, model.recommend_for({ratings.items[0]: 2}).rating):
        assert ((ratings.values.min() <= predicted) & (predicted <= ratings.values.max())).all()
    assert np.isfinite(model.similar_items(ratings.items[0]).similarity).all()


@pytest.mark.parametrize("solver", ["bayes", "als", "sgd"])
def test_one_wild_rating_leaves_a_finite_model(solver, generated):
    train, test = generated
    values = np.append(1e9, train.values[1:])
    assert np.isfinite(quick(solver).fit(train.pairs, values).predict(test)).all()


@pytest.mark.parametrize(("solver", "rate"), [("gd", 0.5), ("sgd", 50)])
def test_divergence_says_what_to_change_and_keeps_the_old_model(solver, rate, generated):
    train, test = generated
    model = quick(solver).fit(train)
    before = model.predict(test)
    with pytest.raises(ValueError, match=f"diverged.*learning_rate well below {rate}"):
        model.set_params(learning_rate=rate, reg=0).fit(train)
    np.testing.assert_array_equal(model.predict(test), before)


@each_solver
def test_callback_sees_each_sweep_and_can_stop(solver, generated):
    train, test = generated
    seen = []
    model = quick(solver).fit(
        train, validation=test, callback=lambda s: seen.append(s) or s.number == 3
    )
    assert [sweep.number for sweep in seen] == [1, 2, 3]
    assert [sweep.cost for sweep in seen] == model.cost_history_.tolist()
    assert [sweep.validation_rmse for sweep in seen] == model.validation_history_.tolist()


@pytest.mark.parametrize(("answer", "n_sweeps"), [(np.True_, 1), (np.False_, 4), (1, 4)])
def test_only_a_true_boolean_stops_training(generated, answer, n_sweeps):
    model = fx.Recommender("als", n_iter=4).fit(generated[0], callback=lambda _: answer)
    assert len(model.cost_history_) == n_sweeps


@pytest.mark.parametrize(("given", "used"), [(None, 14), (5, 5)])
def test_the_model_tells_its_number_of_factors(generated, given, used):
    model = fx.Recommender("als", "rating", given, n_iter=1).fit(generated[0])
    assert model.n_factors_ == model.item_factors().factors.shape[1] == used


@pytest.fixture
def _ctrl_c_raises():
    """A shell's background jobs start with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@each_solver
@pytest.mark.usefixtures("_ctrl_c_raises")
def test_interrupt_lands_between_sweeps(solver, generated):
    model, seen = quick(solver), []
    with pytest.raises(KeyboardInterrupt):
        model.fit(
            generated[0], callback=lambda sweep: (seen.append(sweep), _thread.interrupt_main())
        )
    assert len(seen) == 1
    with pytest.raises(ValueError, match="not fitted"):
        model.recommend()


@pytest.mark.parametrize("solver", ["als", "sgd", "gd"])
def test_early_stopping_keeps_the_best_sweep(solver, generated):
    train, test = generated
    model = fx.Recommender(solver, "rating", 10, n_iter=5000, reg=0.1).fit(train, validation=test)
    history = model.validation_history_
    assert history.argmin() < history.size - 1 < 4999
    assert rating_errors(model, test).rmse == pytest.approx(history.min())


@each_solver
@pytest.mark.parametrize("rank_by", ["relevance", "rating"])
def test_saved_and_pickled_models_answer_alike(solver, rank_by, generated, tmp_path):
    train, test = generated
    model = quick(solver, rank_by=rank_by, n_iter=20).fit(train)
    model.save(tmp_path / "model.fx8")
    copies = fx.load(tmp_path / "model.fx8"), pickle.loads(pickle.dumps(model))

    def answers(rec):
        return [
            rec.predict(test, return_std=solver == "bayes"),
            rec.recommend().to_dict(),
            rec.recommend_for({"i001": 5, "i002": 1}).to_dict(),
            rec.similar_items("i001").to_dict(),
            rec.cost_history_,
            rec.update(test).recommend().to_dict(),
        ]

    expected = answers(model)
    for copy in copies:
        np.testing.assert_equal(answers(copy), expected)


def test_a_long_chain_is_no_worse_than_the_default(generated):
    train, test = generated
    default, long = (fx.Recommender(rank_by="rating", n_iter=n).fit(train) for n in (None, 1200))
    assert rating_errors(long, test).rmse < rating_errors(default, test).rmse + 0.0005


def test_uncertainty_grows_as_ratings_get_fewer(fitted, generated):
    train = generated[0]
    busiest = train.user_ids[np.argsort(train.user_counts)[-50:]]
    known = fitted.predict([(user, "i001") for user in busiest], return_std=True)[1]
    assert known.mean() < fitted.predict([(-1, "i001")], return_std=True)[1][0]
    with pytest.raises(ValueError, match="needs solver='bayes'"):
        quick("als").fit(train).predict(train, return_std=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"solver": "svd"}, "solver must be one of"),
        ({"rank_by": None}, "rank_by must be one of"),
        ({"reg": 1}, "solver='bayes' takes no reg"),
        ({"solver": "als", "learning_rate": 1}, "takes no learning_rate"),
        ({"solver": "als", "reg": 0}, "reg must be"),
        ({"n_factors": 257}, "n_factors must be at most 256"),
        ({"n_iter": 2.5}, "n_iter must be an integer"),
        ({"n_threads": 0}, "n_threads must be at least 1"),
    ],
)
def test_bad_settings_are_named(settings, message, generated):
    with pytest.raises((ValueError, TypeError), match=message):
        fx.Recommender(**settings).fit(generated[0])
