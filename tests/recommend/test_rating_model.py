"""The rating model with item features, and without what it was told to forget."""

import numpy as np
import pandas as pd
import pytest

import fastx8 as fx
from tests.rating_sets import columns, split_ratings


def fit(ratings, features=None):
    return fx.Recommender(rank_by="rating").fit(ratings, item_features=features)


def rmse(predicted, test):
    return np.sqrt(np.mean((predicted - test.values) ** 2))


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
    assert rmse(fit(rated, described).predict(test), test) < rmse(
        ridge_predictions(train, test, features), test
    )


def test_real_features_help_and_useless_ones_do_no_harm(data_dir):
    real = pd.read_csv(data_dir / "ratings/ml-latest-small/movies.csv")
    useless = real.assign(movieId=np.random.default_rng(0).permutation(real.movieId))
    train, test = split_ratings("ml-latest-small")
    plain, helped, misled = (rmse(fit(train, f).predict(test), test) for f in (None, real, useless))
    assert helped < plain - 0.003
    assert misled < plain + 0.003


def parities(items):
    return {item: ["odd" if item % 2 else "even"] for item in items}


@pytest.fixture
def two_genres():
    """Even users like even items, and odd users odd ones."""
    rng = np.random.default_rng(0)
    stars = np.where(np.add.outer(np.arange(200), np.arange(60)) % 2, 2, 4)
    stars = stars + rng.normal(0, 0.5, stars.shape)
    ratings = fx.Ratings.from_matrix(stars, "users", rng.random(stars.shape) < 0.3)
    return fit(ratings, parities(range(60)))


def test_an_update_places_new_items_by_their_features(two_genres, tmp_path):
    two_genres.save(tmp_path / "model")
    model = fx.load(tmp_path / "model")
    model.update([(0, 62), (0, 63)], [3, 3], item_features=parities(range(60, 64)))
    for user, sign in ((2, 1), (3, -1)):
        predicted = model.predict([(user, item) for item in range(60, 64)])
        assert (sign * (predicted[::2] - predicted[1::2]) > 1).all()


def test_a_user_who_loses_ratings_is_as_a_newcomer_with_the_rest(two_genres):
    own = two_genres.ratings_.subset(two_genres.ratings_.users == 5)
    others = two_genres.predict([(4, 7), (6, 7)])
    model = two_genres.forget(users=[0], pairs=own.pairs[3:])
    newcomer = model.recommend_for(dict(zip(own.items[:3], own.values[:3], strict=True)))
    predicted = model.predict([(5, item) for item in newcomer.item])
    np.testing.assert_allclose(predicted, newcomer.rating, atol=1e-4)
    np.testing.assert_array_equal(model.predict([(4, 7), (6, 7)]), others)
