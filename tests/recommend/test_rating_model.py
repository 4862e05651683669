"""The rating model with item features, and without what it was told to forget."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import fastx8 as fx
from fastx8.recommend.merging import merge_ratings
from fastx8.recommend.rating_fit import fit_rating_model
from fastx8.recommend.rating_update import forgotten_rating_model, updated_rating_model
from fastx8.recommend.saved import rating_model_state, read_rating_model
from fastx8.recommend.settings import check_settings
from fastx8.recommend.training_set import LocalTrainingSet
from tests.rating_sets import columns, shuffled_split


def fit(ratings, features=None):
    settings = check_settings(fx.Recommender().get_params())
    features = None if features is None else csr_array(np.float32(features))
    return fit_rating_model(LocalTrainingSet(ratings), settings, item_features=features)


def rmse(predicted, test):
    return np.sqrt(np.mean((predicted - test.values) ** 2))


def error(model, test):
    return rmse(model.predict(test.user_codes, test.item_codes), test)


@pytest.fixture(scope="module")
def movies(data_dir):
    """The genres and the year of every film, and a function that makes ratings of them all."""
    table = pd.read_csv(data_dir / "ratings/ml-latest-small/movies.csv")
    years = table.title.str.extract(r"\((\d{4})\)\s*$")[0].astype(float)
    genres, years = table.genres.str.get_dummies(), ((years - years.mean()) / years.std()).fillna(0)
    ids = table.movieId.to_numpy()

    def as_ratings(users, items, values):
        every = {"user_ids": np.arange(1, 611), "item_ids": ids}
        return fx.Ratings.from_codes(users - 1, ids.searchsorted(items), values, **every)

    return np.column_stack([genres, years]), as_ratings


def ridge_predictions(train, test, features, reg=30):
    """A bias for each user, one regression for everyone, and one for each user on what is left."""
    design, mean = np.column_stack([features, np.ones(len(features))]), train.values.mean()

    def ridge(x, y):
        return np.linalg.solve(x.T @ x + reg * np.eye(x.shape[1]), x.T @ y)

    biases = mean + np.bincount(train.user_codes, train.values - mean) / (train.user_counts + 3)
    x, y = design[train.item_codes], train.values - biases[train.user_codes]
    common, cuts = ridge(x, y), np.cumsum(train.user_counts)[:-1]
    own = np.array([*map(ridge, np.split(x, cuts), np.split(y - x @ common, cuts))]) + common
    scores = np.sum(own[test.user_codes] * design[test.item_codes], axis=1)
    return (biases[test.user_codes] + scores).clip(0.5, 5)


def test_items_without_ratings_are_predicted_better_than_by_ridge_regression(movies, data_dir):
    (features, as_ratings), data = movies, columns("ml-latest-small")
    held_out = data[1] % 10 == 3
    train, test = (as_ratings(*(c[part] for c in data)) for part in (~held_out, held_out))
    described = fx.read_item_features(data_dir / "ratings/ml-latest-small/movies.csv")
    rated = train.subset(np.ones(len(train), bool))  # without the items that have no ratings
    model = fx.Recommender(rank_by="rating").fit(rated, item_features=described)
    assert rmse(model.predict(test), test) < rmse(ridge_predictions(train, test, features), test)


def test_real_features_help_and_useless_ones_do_no_harm(movies):
    features, as_ratings = movies
    train, test = (as_ratings(*part) for part in shuffled_split(columns("ml-latest-small")))
    useless = np.random.default_rng(0).permutation(features)
    plain, helped, misled = (error(fit(train, each), test) for each in (None, features, useless))
    assert helped < plain - 0.003
    assert misled < plain + 0.003


@pytest.fixture(scope="module")
def two_genres():
    """Even users like even items, and odd users odd ones. An item's feature is its parity."""
    rng = np.random.default_rng(0)
    stars = np.where(np.add.outer(np.arange(200), np.arange(60)) % 2, 2, 4)
    stars = stars + rng.normal(0, 0.5, stars.shape)
    ratings = fx.Ratings.from_matrix(stars, "users", rng.random(stars.shape) < 0.3)
    return ratings, fit(ratings, np.eye(2)[np.arange(60) % 2])


def test_an_update_places_new_items_by_their_features(two_genres):
    ratings, model = two_genres
    model = read_rating_model(rating_model_state(model), model.counts, 2)
    ids = {"user_ids": [0], "item_ids": [60, 61, 62, 63]}
    merge = merge_ratings(ratings, fx.Ratings.from_codes([0, 0], [2, 3], [3, 3], **ids))
    model = updated_rating_model(model, merge, csr_array(np.eye(2)[np.arange(64) % 2]))
    for user, sign in ((2, 1), (3, -1)):
        predicted = model.predict(np.full(4, user, np.int32), np.arange(60, 64, dtype=np.int32))
        assert (sign * (predicted[::2] - predicted[1::2]) > 1).all()


def test_a_user_who_loses_ratings_is_as_a_newcomer_with_the_rest(two_genres):
    ratings, model = two_genres
    sources, user = (np.arange(1, 200), np.arange(60)), np.array([4])
    left = ratings.by_user.take(user + 1)
    left = left.where(np.arange(left.values.size) < 3)
    smaller = forgotten_rating_model(
        model, sources, (model.counts[0][1:], model.counts[1]), user, left
    )
    newcomer = model.fold_in(left.partners, model.standardise(left.values))
    np.testing.assert_allclose(smaller.users.vectors[user], newcomer.vectors, atol=1e-5)
    np.testing.assert_array_equal(smaller.users.vectors[:4], model.users.vectors[1:5])
