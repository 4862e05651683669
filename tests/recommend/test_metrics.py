import numpy as np
import pytest

import fastx8 as fx
from fastx8 import metrics


def pairs(ratings):
    return set(map(tuple, ratings.pairs.tolist()))


@pytest.fixture(scope="module")
def timed():
    users, items, values = fx.datasets.make_ratings(100, 60, 1000)
    return fx.Ratings.from_arrays(users, items, values, np.arange(1000) // 7)


@pytest.mark.parametrize("split", [metrics.random_split, metrics.user_split, metrics.time_split])
def test_splits_partition_the_ratings(split, timed):
    train, test = split(timed, 0.3)
    assert pairs(train) | pairs(test) == pairs(timed)
    assert len(train) + len(test) == len(timed)
    assert len(test) == pytest.approx(300, abs=15)
    assert pairs(split(timed, 0.3)[1]) == pairs(test)
    with pytest.raises(ValueError, match="both parts get some"):
        split(timed, 1e-9)


def test_user_split_takes_each_users_share(timed):
    train, _ = metrics.user_split(timed, 0.5)
    np.testing.assert_array_equal(train.user_counts, np.maximum(timed.user_counts // 2, 1))
    assert pairs(metrics.user_split(timed, 0.5, random_state=1)[0]) != pairs(train)


def test_time_split_holds_out_the_future(timed, generated):
    train, test = metrics.time_split(timed)
    assert train.timestamps.max() < test.timestamps.min()
    with pytest.raises(ValueError, match="needs ratings with timestamps"):
        metrics.time_split(generated[0])


def test_cross_validation_holds_out_each_rating_once(timed):
    folds = list(metrics.k_folds(timed, 3))
    assert sorted(pair for _, test in folds for pair in pairs(test)) == sorted(pairs(timed))
    model = fx.Recommender("als")
    result = metrics.cross_validate(model, timed, 3)
    assert not model.__sklearn_is_fitted__()
    errors = [model.fit(train).predict(test) - test.values for train, test in folds]
    assert result.rmse == pytest.approx(np.mean([np.sqrt(np.mean(e**2)) for e in errors]))
    assert result.mae == pytest.approx(np.mean([np.abs(e).mean() for e in errors]))


def test_ranking_scores_match_their_definitions(fitted, generated):
    train, test = generated
    by_popularity = train.item_ids[np.argsort(-train.item_counts, kind="stable")]

    def popular(user):
        return by_popularity[~np.isin(by_popularity, train.items[train.users == user])][:5]

    scores, discounts = metrics.ranking_scores(fitted, test, n=5), 1 / np.log2(np.arange(2, 7))
    liked = test.subset(test.values >= 4)
    assert (scores.relevant, scores.n_users) == (4, liked.n_users)
    for found, ranker in [
        (scores.model, lambda u: fitted.recommend(u, 5).item),
        (scores.popular, popular),
    ]:
        rows, shown = [], set()
        for user in liked.user_ids:
            wanted, top = liked.items[liked.users == user], ranker(user)
            hits = np.isin(top, wanted)
            gain = discounts[: top.size] @ hits / discounts[: wanted.size].sum()
            rows.append((hits.sum() / 5, hits.sum() / wanted.size, gain))
            shown |= set(top)
        assert found == pytest.approx((*np.mean(rows, axis=0), len(shown) / train.n_items))


def test_the_usual_split_is_by_time_if_there_are_times(timed, generated):
    assert pairs(metrics.train_test_split(timed)[1]) == pairs(metrics.time_split(timed)[1])
    train = generated[0]
    at_once = fx.Ratings.from_arrays(train.users, train.items, train.values, [7] * len(train))
    for untimed in (train, at_once):
        assert pairs(metrics.train_test_split(untimed)[1]) == pairs(metrics.random_split(train)[1])


def test_a_split_by_time_parts_the_repeats_of_an_event():
    events = fx.Events.from_arrays([1, 1, 1, 2], [7, 7, 7, 8], [1, 2, 3, 3])
    train, test = metrics.time_split(events, 0.25)
    assert (train.merged().counts.tolist(), pairs(test)) == ([2], {(1, 7), (2, 8)})


@pytest.mark.parametrize("repeats", [False, True])
def test_scores_of_events_match_their_definitions(repeats):
    train, test = metrics.time_split(fx.Events.from_arrays(*fx.datasets.make_events(150, 40, 3000)))
    model, had = fx.Recommender().fit(train), pairs(train)
    scores = metrics.ranking_scores(model, test, 3, include_rated=repeats)
    wanted = pairs(test) if repeats else pairs(test) - had
    users, merged = sorted({user for user, _ in wanted}), train.merged()
    assert (scores.n_users, scores.n_trained) == (len(users), len(pairs(test) - wanted))
    assert scores.n_new_users == len(set(users) - set(train.user_ids))
    n_later = (merged.timestamps[:, None] < merged.timestamps).sum(axis=1)
    recency = np.bincount(merged.item_codes, 0.5 ** (n_later / (0.02 * len(merged))))

    def by(counts):
        order = train.item_ids[np.argsort(-counts, kind="stable")]
        return lambda user: [item for item in order if repeats or (user, item) not in had][:3]

    for found, ranker in [
        (scores.model, lambda user: model.recommend(user, 3, include_rated=repeats).item),
        (scores.popular, by(merged.item_counts)),
        (scores.popular_now, by(recency)),
    ]:
        hits = sum((user, item) in wanted for user in users for item in ranker(user))
        assert found.precision == pytest.approx(hits / 3 / len(users))
    with pytest.raises(ValueError, match="leave out relevant="):
        metrics.ranking_scores(model, test, relevant=1)


def test_test_ratings_that_were_trained_on_are_counted_and_are_no_misses(fitted, generated):
    train, test = generated
    leaked = train.subset(np.arange(len(train)) % 5 == 0)
    columns = ((getattr(part, c) for part in (test, leaked)) for c in ("users", "items", "values"))
    mixed = fx.Ratings.from_arrays(*(np.concatenate([*column]) for column in columns))
    assert metrics.rating_errors(fitted, mixed).n_trained == len(leaked)
    clean = metrics.ranking_scores(fitted, test)
    n_liked = np.sum(leaked.values >= 4)
    assert metrics.ranking_scores(fitted, mixed) == clean._replace(n_trained=n_liked)
    with pytest.raises(ValueError, match="relevant test pairs were trained on"):
        metrics.ranking_scores(fitted, leaked)


@pytest.mark.parametrize("stray", [50, -50])
def test_a_stray_rating_does_not_move_the_hit_threshold(generated, stray):
    train, test = generated
    model = fx.Recommender("als", "rating", n_iter=1).fit(train.pairs, [stray, *train.values[1:]])
    assert metrics.ranking_scores(model, test).relevant == 4


def test_a_quarter_of_heavy_tailed_counts_are_hits(generated):
    plays = np.ceil(np.random.default_rng(0).lognormal(2, 2, len(generated[0])))
    ratings = fx.Ratings.from_arrays(generated[0].users, generated[0].items, plays)
    train, test = metrics.random_split(ratings)
    scores = metrics.ranking_scores(fx.Recommender("als", "rating", n_iter=1).fit(train), test)
    assert np.mean(test.values >= scores.relevant) == pytest.approx(0.25, abs=0.02)
