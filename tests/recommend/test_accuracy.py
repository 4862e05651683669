"""Accuracy on the public rating sets, with default settings."""

from functools import cache

import numpy as np
import pytest

import fastx8 as fx
from fastx8.metrics import ranking_scores, rating_errors
from tests.rating_sets import NAMES, columns, shuffled_split, split_ratings

MOVIELENS = NAMES[:2]


@cache
def default_fit(name):
    train, test = split_ratings(name)
    return fx.Recommender().fit(train), test


@pytest.mark.parametrize(
    ("name", "target"), list(zip(NAMES, [0.879, 0.803, 1.507, 3.968], strict=True))
)
def test_rmse_intervals_and_lists(name, target):
    model, test = default_fit(name)
    assert rating_errors(model, test).rmse <= target
    predicted, spread = model.predict(test, return_std=True)
    assert 0.87 <= np.mean(np.abs(predicted - test.values) < 1.645 * spread) <= 0.93
    scores = ranking_scores(model, test)
    assert scores.model.ndcg > scores.popular.ndcg


@pytest.mark.parametrize(("name", "target"), list(zip(MOVIELENS, [0.38, 0.27], strict=True)))
def test_ndcg(name, target):
    assert ranking_scores(*default_fit(name), relevant=4).model.ndcg >= target


def test_lists_hold_few_obscure_items():
    model, _ = default_fit("ex8 movies")
    ratings = model.ratings_
    counts = ratings.item_counts[ratings.item_ids.searchsorted(model.recommend().item)]
    assert np.mean(counts < 5) < 0.01


@pytest.mark.parametrize("name", MOVIELENS)
def test_fold_in_comes_close_to_a_full_fit(name):
    (full, test), train = default_fit(name), split_ratings(name)[0]
    newcomers = train.user_ids[::8]
    without = fx.Recommender().fit(train.subset(~np.isin(train.users, newcomers)))
    errors = []
    for user in newcomers:
        mine, asked = train.users == user, test.users == user
        truth = dict(zip(test.items[asked], test.values[asked], strict=True))
        top = without.recommend_for(
            dict(zip(train.items[mine], train.values[mine], strict=True)), 10**6, among=[*truth]
        )
        fitted = full.predict([(user, item) for item in top.item])
        errors.append(np.array([top.rating, fitted]) - [truth[item] for item in top.item])
    folded, refitted = np.sqrt(np.mean(np.concatenate(errors, axis=1) ** 2, axis=1))
    assert folded < refitted + 0.01


@pytest.mark.parametrize("by_user", [False, True])
@pytest.mark.parametrize("name", MOVIELENS)
def test_update_comes_close_to_a_full_fit(name, by_user):
    (full, test), train = default_fit(name), shuffled_split(columns(name))[0]
    if by_user:
        # The last ratings are then mostly those of people who are new.
        train = [column[np.argsort(train[0], kind="stable")] for column in train]
    cut = int(0.95 * len(train[0]))
    early, late = (
        fx.Ratings.from_arrays(*(c[s] for c in train)) for s in (slice(cut), slice(cut, None))
    )
    model = fx.Recommender().fit(early)
    stale = rating_errors(model, test).rmse
    fresh = rating_errors(model.update(late), test).rmse
    assert fresh < min(stale, rating_errors(full, test).rmse + 0.01)
    assert ranking_scores(model, test).model.ndcg > ranking_scores(full, test).model.ndcg - 0.01


@pytest.mark.parametrize("side", [0, 1], ids=["users", "items"])
def test_unseen_ids_are_predicted_without_bias_and_with_honest_intervals(side):
    data = columns("ml-latest-small")
    held_out = data[side] % 10 == 3
    train, test = (fx.Ratings.from_arrays(*(c[s] for c in data)) for s in (~held_out, held_out))
    predicted, std = fx.Recommender(rank_by="rating").fit(train).predict(test, return_std=True)
    assert abs(np.mean(predicted - test.values)) < 0.1
    assert np.mean(np.abs(predicted - test.values) < 1.645 * std) >= 0.85
