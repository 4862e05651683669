"""What the default ranking learns, and how it takes in and keeps what it is given."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

import fastx8 as fx
from fastx8._base.model_file import write_model
from fastx8.recommend import BlockedEvents, History, with_history
from fastx8.recommend.signals.history import LocalBlocks
from tests.list_sets import FLOORS, split


def ndcg(model, test, **options):
    return fx.metrics.ranking_scores(model, test, **options).model.ndcg


@pytest.mark.parametrize("name", FLOORS)
def test_default_lists_reach_their_floors(name):
    own = split(name)
    found, recall = own.scores(own.lists_of(fx.Recommender().fit(own.train)).to_dict())
    assert found >= FLOORS[name]
    assert name != "Gowalla" or recall >= 0.187


def test_time_is_used_and_can_be_turned_off(events, shop):
    train, test = events
    timeless = fx.Recommender(use_time=False).fit(train)
    unstamped = fx.Recommender().fit(fx.Events.from_arrays(train.users, train.items))
    np.testing.assert_equal(timeless.recommend().to_dict(), unstamped.recommend().to_dict())
    assert "popular_now" in shop.weights_.keys() - timeless.weights_.keys()
    assert ndcg(shop, test) > 1.05 * ndcg(timeless, test)


def test_only_the_order_of_times_matters(events):
    train = events[0]
    lists = [
        fx.Recommender().fit(fx.Events.from_arrays(train.users, train.items, times)).recommend()
        for times in (train.timestamps.astype("datetime64[s]"), np.log(train.timestamps) - 21.27)
    ]
    np.testing.assert_equal(lists[0].to_dict(), lists[1].to_dict())


@pytest.fixture(scope="module")
def courses():
    """Visits that never return, each a few lessons of one course in order."""
    rng = np.random.default_rng(0)
    items = rng.integers(200, size=(3000, 1)) + np.arange(4)
    return fx.Recommender().fit(
        fx.Events.from_arrays(np.arange(3000).repeat(4), items.ravel(), np.arange(12_000))
    )


def test_a_visit_is_read_oldest_first(courses):
    assert courses.weights_["follows_last"] > 0.3
    assert courses.recommend_for([20, 50], 1).item.tolist() == [51]
    assert courses.recommend_for(iter([50, 20]), 1).item.tolist() == [21]
    assert courses.recommend_for([20, 50, 999, 20], 1).item.tolist() == [21]
    assert courses.recommend_for(20, 1).item.tolist() == [21]
    together = courses.recommend_for({50, 20}).to_dict()
    np.testing.assert_equal(courses.recommend_for({50: 1, 20: 1, 90: 0}).to_dict(), together)


def test_update_changes_the_next_list_at_once(courses):
    model = copy.copy(courses).update([(7, 120), (5000, 30)])
    assert 121 in set(model.recommend(7, 2).item) - set(courses.recommend(7, 2).item)
    assert model.recommend(5000, 1).item.tolist() == [31]
    model.update(fx.Events.from_arrays([7, 7], [120, 160], [-5, 20_000], [2, 1]))
    assert 161 in model.recommend(7, 2).item
    history = model.history_
    own = (history.users == 7) & (history.items == 120)
    assert (history.counts[own].tolist(), history.timestamps[own].tolist()) == ([3], [11_999])


def test_an_item_that_update_brings_is_listed_and_linked(courses):
    users = np.arange(4000, 4060)
    model = copy.copy(courses).update([(user, item) for user in users for item in (-1, 77)])
    assert model.recommend_for([], 3).item.tolist()[:2] in ([77, -1], [-1, 77])
    assert model.similar_items(-1, 1).item.tolist() == [77]
    assert model.recommend_for([20], 1, exclude=[-1, 77]).item.tolist() == [21]


def test_a_newcomer_gets_the_list_of_a_user_with_the_same_visit(shop):
    visit = shop.item_ids_[[5, 90, 5, 300]]
    model = copy.copy(shop).update(fx.Events.from_arrays([-1] * 4, visit, 2**31 + np.arange(4)))
    for repeats in (False, True):
        own = model.recommend(-1, include_rated=repeats)
        np.testing.assert_equal(model.recommend_for(visit, include_rated=repeats).score, own.score)


def test_what_was_bought_often_comes_first_where_repeats_are_allowed():
    rng = np.random.default_rng(0)
    users, staples = rng.integers(300, size=9000), rng.integers(500, size=300)
    items = np.where(rng.random(9000) < 0.3, staples[users], rng.integers(500, size=9000))
    model = fx.Recommender().fit(fx.Events.from_arrays(users, items, np.arange(9000)))
    assert np.mean(model.recommend(n=1, include_rated=True).item == staples) > 0.95
    assert not np.any(model.recommend(n=1).item == staples)


def test_heavy_counts_do_no_harm(events):
    pairs, test = events[0].merged(), events[1]
    counts = np.ceil(np.random.default_rng(0).pareto(0.4, len(pairs))).clip(max=1e12)
    columns = pairs.users, pairs.items, pairs.timestamps
    heavy, plain = (
        fx.Recommender().fit(fx.Events.from_arrays(*columns, c)) for c in (counts, None)
    )
    assert ndcg(heavy, test) > 0.98 * ndcg(plain, test)


def test_weights_can_be_read_and_set(shop):
    model = copy.copy(shop).set_weights(**dict.fromkeys(shop.weights_, 0) | {"popular": 2})
    assert model.weights_["popular"] == 2 != shop.weights_["popular"]
    top = model.recommend(3, 20, include_rated=True)
    counts = model.item_counts_[model.item_ids_.searchsorted(top.item)]
    assert counts.tolist() == sorted(model.item_counts_, reverse=True)[:20]
    assert top.score[0] == pytest.approx(2, rel=0.2)
    with pytest.raises(ValueError, match="no weight 'rating'; it has links"):
        model.set_weights(popular=1, rating=1)
    with pytest.raises(TypeError, match="links must be a number"):
        model.set_weights(links="1")
    assert model.weights_["popular"] == 2


def test_the_thread_count_changes_nothing(monkeypatch):
    monkeypatch.setattr("fastx8._kernels.runtime.compiling.PARALLEL_WORK", 1)
    sparse = fx.Events.from_arrays(*fx.datasets.make_events(5000, 5000, 40_000))
    with threadpool_limits(1, "blas"):
        one = fx.Recommender(n_threads=1).fit(sparse)
    two = fx.Recommender(n_threads=2).fit(sparse)
    np.testing.assert_equal(one._to_state(), two._to_state())
    np.testing.assert_equal(one.recommend().to_dict(), two.recommend().to_dict())


def test_blocks_of_users_give_as_good_a_ranking(monkeypatch):
    ratios = []
    for seed in range(4):  # one set this small gives a ratio that is 1% off by chance
        events = fx.Events.from_arrays(*fx.datasets.make_events(1500, 900, 40_000, seed))
        train, test = fx.metrics.time_split(events)
        whole, indexes = fx.Recommender().fit(train), (train.user_index, train.item_index)
        with monkeypatch.context() as patch:
            patch.setattr("fastx8.recommend.signals.history._BLOCK_ENTRIES", 7000)
            blocks = LocalBlocks.of(History.of(train))
            spread = fx.Recommender().fit(BlockedEvents(indexes, None, blocks))
        assert len(blocks.blocks) == 5
        np.testing.assert_array_equal(spread.user_counts_, whole.user_counts_)
        ratios.append(ndcg(with_history(spread, train), test) / ndcg(whole, test))
    assert np.mean(ratios) > 0.98
    # It keeps only each user's latest events, which carry most of a list.
    lists = [
        m.recommend(include_rated=True, n=1).item for m in (spread, with_history(spread, train))
    ]
    assert np.mean(lists[0] == lists[1]) > 0.7


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.integers(0, 6), st.integers(0, 2)),
        min_size=1,
        max_size=120,
    ),
    st.booleans(),
    st.booleans(),
)
def test_any_tiny_data_gives_whole_finite_lists(rows, is_timed, is_rated):
    users, items, steps = zip(*rows, strict=True)
    times = steps if is_timed else None
    if is_rated:
        model = fx.Recommender(n_iter=3).fit(fx.Ratings.from_arrays(users, items, steps, times))
    else:
        model = fx.Recommender().fit(fx.Events.from_arrays(users, items, times))
    top = model.recommend(n=9, because_of=True)
    assert np.isfinite(top.score).all()
    assert len(top) == len(set(users)) * len(set(items)) - len({row[:2] for row in rows})
    assert len(model.similar_items(items[0], 9)) == len(set(items)) - 1


def test_a_handful_of_baskets_is_enough():
    baskets = ["tea milk", "tea milk", "tea milk sugar", "beer nuts", "beer nuts", "beer chips"]
    pairs = [(n, item) for n, basket in enumerate(baskets) for item in basket.split()]
    model = fx.Recommender().fit(fx.Events.from_arrays(*zip(*pairs, strict=True)))
    assert model.recommend_for(["tea"], 2).item.tolist() == ["milk", "sugar"]
    assert model.recommend_for(["chips"], 1).item.tolist() == ["beer"]


@pytest.mark.parametrize("mmap", [False, True])
def test_a_saved_or_pickled_model_answers_alike(model, tmp_path, mmap):
    def answers(rec):
        items = rec.item_ids_[:3]
        asked = rec.recommend(), rec.recommend_for(items), rec.similar_items(items)
        return rec.weights_, [result.to_dict() for result in asked]

    model.save(tmp_path / "model")
    loaded = fx.load(tmp_path / "model", mmap=mmap)
    np.testing.assert_equal(answers(loaded), answers(model))
    np.testing.assert_equal(answers(pickle.loads(pickle.dumps(loaded))), answers(model))
    assert loaded.forget(users=3).recommend(3).unknown_users == [3]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("signal_links_partners", lambda array: array + 1000),
        ("signal_links_offsets", lambda array: array[::-1].copy()),
        ("signal_low_rank_vectors", lambda array: array[1:]),
        ("signal_popular_scores", lambda array: array * np.nan),
        ("features_partners", lambda array: -1 - array),
        ("weights", lambda array: 0 * array),
        ("weight_names", lambda names: ["other", *names[1:]]),
    ],
)
def test_a_damaged_ranking_is_refused(shop, tmp_path, name, damage):
    state = shop._to_state()
    write_model(tmp_path / "model", "Recommender", {}, state | {name: damage(state[name])})
    with pytest.raises(ValueError, match="not a valid Recommender"):
        fx.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rec: rec.predict([(1, 1)]), "no ratings to predict"),
        (lambda rec: rec.item_factors(), "no ratings to predict"),
        (lambda rec: rec.ratings_, "history_"),
        (lambda rec: rec.update(fx.Ratings.from_arrays([1], [1], [5])), "fitted on Events"),
        (lambda rec: rec.update(), "update needs"),
        (lambda rec: rec.recommend_for({1: -2}), "negative"),
        (lambda rec: fx.Recommender(n_factors=8).fit(rec.history_), "leave out n_factors="),
        (lambda rec: fx.Recommender("als").fit(rec.history_), "leave out solver="),
        (lambda rec: fx.Recommender(rank_by="rating").fit(rec.history_), "leave out rank_by="),
        (lambda rec: fx.Recommender(use_time="no").fit(rec.history_), "use_time must be"),
    ],
)
def test_what_makes_no_sense_for_events_is_refused(shop, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(shop)
