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
