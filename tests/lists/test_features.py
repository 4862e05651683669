import copy

import numpy as np
import pandas as pd
import pytest

import fastx8 as fx
from tests.list_sets import Split, split

GENRES = np.arange(210) % 5


def described(kind, items):
    """Features that give away each item's genre."""
    if kind == "tags":
        return {item: [f"genre {GENRES[item]}", f"own {item}"] for item in items}
    if kind == "number":
        return pd.DataFrame({"item": items, "year": 1950 + 15 * GENRES[items], "same": 1.5})
    noise = np.random.default_rng(len(items)).normal(0, 0.1, (210, 60))
    vectors = np.random.default_rng(0).normal(size=(5, 60))[GENRES] + noise
    return {item: vectors[item] for item in items}


@pytest.fixture(scope="module", params=["tags", "number", "embedding"])
def fitted(request):
    """People who keep to one genre and like it. Items from 200 on have no ratings."""
    rng = np.random.default_rng(0)
    own = (np.arange(500) % 5)[:, None] == GENRES[:200]
    stars = np.rint(np.where(own, 4.3, 2.5) + rng.normal(0, 0.6, own.shape)).clip(1, 5)
    ratings = fx.Ratings.from_matrix(
        stars, "users", rng.random(own.shape) < np.where(own, 0.4, 0.04)
    )
    features = described(request.param, np.arange(205))
    return fx.Recommender(n_iter=40).fit(ratings, item_features=features), request.param


@pytest.mark.parametrize("later", [False, True])
def test_an_item_with_only_features_is_listed_predicted_and_similar(fitted, later, tmp_path):
    model, new = copy.copy(fitted[0]), np.arange(200, 205) + 5 * later
    if later:
        model.save(tmp_path / "model")
        model = fx.load(tmp_path / "model", mmap=True).update(
            item_features=described(fitted[1], new)
        )
    top = model.recommend(n=1, among=new)
    assert np.mean(GENRES[top.item] == top.user % 5) > 0.9
    assert model.predict([(0, new[0])]) > model.predict([(0, new[3])]) + 0.3
    assert (GENRES[model.similar_items(new[2]).item] == 2).all()
    assert model.similar_items(2, 1, among=new).item.tolist() == [new[2]]
    assert (GENRES[model.recommend_for([new[4]], 5).item] == 4).all()
    model.update([(0, new[0]), (0, 900)], [5, 4]).forget(users=0)
    assert new[0] in model.item_ids_
    assert 900 not in model.item_ids_


def test_features_that_cannot_be_used_are_refused(fitted):
    ratings = fitted[0].ratings_
    with pytest.raises(ValueError, match="describes no known item"):
        fx.Recommender().fit(ratings, item_features={-1: ["a"]})
    with pytest.raises(ValueError, match="needs solver='bayes'"):
        fx.Recommender("als", "rating").fit(ratings, item_features={1: ["a"]})
    with pytest.raises(ValueError, match="had no number 'price'"):
        fitted[0].update(item_features=pd.DataFrame({"item": [1], "price": [2.5]}))
    with pytest.raises(ValueError, match="fitted without item features"):
        fx.Recommender("als", "rating").fit(ratings).update(item_features={1: ["a"]})


def test_features_that_say_nothing_are_harmless(events):
    model = fx.Recommender().fit(events[0], item_features={1: ["a"], 2: ["b"], -1: []})
    plain = fx.Recommender().fit(events[0])
    np.testing.assert_equal(model.recommend().item, plain.recommend().item)


def test_tags_help_on_beauty_and_shuffled_tags_do_no_harm(data_dir):
    beauty, tags = split("Beauty, next item"), pd.read_csv(data_dir / "events/beauty/tags.csv.gz")
    shuffled = tags.assign(
        item=np.random.default_rng(0).permutation(tags.item.max() + 1)[tags.item]
    )
    models = (fx.Recommender().fit(beauty.train, item_features=f) for f in (tags, shuffled, None))
    real, useless, plain = (beauty.scores(beauty.lists_of(m).to_dict())[0] for m in models)
    assert real >= 0.063
    assert useless > 0.97 * plain


def test_held_out_films_rank_better_than_by_a_ridge_regression(data_dir):
    folder = data_dir / "ratings/ml-latest-small"
    table, films = (pd.read_csv(folder / f"{name}.csv") for name in ("ratings", "movies"))
    table.columns, ids = ["user", "item", "rating", "time"], films.movieId.to_numpy()
    train, test = table[table.item % 10 != 3].iloc[:, :3], table[table.item % 10 == 3]
    cold = Split(fx.Ratings.from_frame(train), test[test.rating >= 4].iloc[:, :2])
    features, is_new = fx.read_item_features(folder / "movies.csv"), ids % 10 == 3
    model = fx.Recommender().fit(cold.train, item_features=features)
    ours = cold.scores(cold.lists_of(model, among=ids[is_new]).to_dict())[0]

    years = films.title.str.extract(r"\((\d{4})\)\s*$")[0].astype(float)
    years = ((years - years.mean()) / years.std()).fillna(0)
    X = np.column_stack([films.genres.str.get_dummies(), years, np.ones(ids.size)])
    for penalty in (1, 10, 100):
        lists = []
        for user, own in train.groupby("user"):
            rated = X[ids.searchsorted(own.item)]
            gram = rated.T @ rated + penalty * np.eye(X.shape[1])
            weights = np.linalg.solve(gram, rated.T @ (own.rating - own.rating.mean()))
            best = ids[is_new][np.argsort(-X[is_new] @ weights)[:10]]
            lists.append(pd.DataFrame({"user": user, "item": best, "rank": range(1, 11)}))
        assert ours > 1.5 * cold.scores(pd.concat(lists))[0]
