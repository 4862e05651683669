from unittest import mock

import numpy as np
import pytest

import fastx8 as fx


def lists_of(result):
    lists = {}
    for user, item in zip(result.user.tolist(), result.item.tolist(), strict=True):
        lists.setdefault(user, []).append(item)
    return lists


def test_rating_order_follows_unclipped_scores(generated):
    train = generated[0]
    model = fx.Recommender("als", "rating", reg=0.5).fit(train)
    users, items = model.user_factors(), model.item_factors()
    scores = users.factors @ items.factors.T + items.biases
    scores[train.user_codes, train.item_codes] = -np.inf
    top = model.recommend(n=3)
    assert (top.rating == 5).sum() > 100
    chosen = scores[users.ids.searchsorted(top.user), items.ids.searchsorted(top.item)]
    best = -np.sort(-scores, axis=1)[:, :3]
    np.testing.assert_allclose(chosen, best[np.isfinite(best)], atol=1e-5)


def test_one_many_all_and_batches_agree(fitted):
    everyone = fitted.recommend(n=4)
    lists = lists_of(everyone)
    np.testing.assert_array_equal(
        everyone.rating, fitted.predict(np.column_stack([everyone.user, everyone.item]))
    )
    assert fitted.recommend(3, 4).rank.tolist() == [1, 2, 3, 4]
    assert lists_of(fitted.recommend(np.int32(3), 4)) == {3: lists[3]}
    assert list(lists_of(fitted.recommend([9, 3], 4)).items()) == [(9, lists[9]), (3, lists[3])]
    assert len(fitted.recommend([])) == 0
    batches = list(fitted.recommend_batches(n=4, batch_size=250))
    assert len(batches) == 3
    assert {user: items for batch in batches for user, items in lists_of(batch).items()} == lists
    with mock.patch("fastx8.recommend.lists._BATCH_ENTRIES", 1):
        np.testing.assert_equal(fitted.recommend(n=4).to_dict(), everyone.to_dict())


def test_options_filter_the_full_order(fitted, generated):
    train = generated[0]
    full = fitted.recommend(3, n=10**9, include_rated=True).item.tolist()
    assert sorted(full) == train.item_ids.tolist()
    rated = set(train.items[train.users == 3])
    unrated = [item for item in full if item not in rated]
    common = set(train.item_ids[train.item_counts >= 200])

    def top(**options):
        return fitted.recommend(3, 5, **options).item.tolist()

    assert top() == unrated[:5]
    assert top(among=set(unrated[3:7]) | rated) == unrated[3:7]
    assert top(among=[]) == []
    assert top(exclude=unrated[0]) == top(exclude={3: unrated[:1], 6: full}) == unrated[1:6]
    assert top(min_ratings=200) == [item for item in unrated if item in common][:5]
    both = lists_of(fitted.recommend([6, 3], 5, exclude={6: full}))
    assert both == {3: unrated[:5]}
    assert fitted.recommend(3, among=["?", "i001"], exclude=["!"]).unknown_items == ["?", "!"]


def test_short_lists_are_not_padded():
    model = fx.Recommender().fit(fx.Ratings.from_arrays(list("abb"), list("xxy"), [1, 2, 3]))
    assert lists_of(model.recommend(n=5)) == {"a": ["y"]}


def test_strangers_get_the_general_list(fitted, generated):
    train, general = generated[0], fitted.recommend_for({})
    counts = train.item_counts[train.item_ids.searchsorted(general.item)]
    assert counts.min() > np.median(train.item_counts)
    assert general.rating.mean() > train.values.mean()
    stranger = fitted.recommend([3, -1])
    assert stranger.unknown_users == [-1]
    assert lists_of(stranger)[-1] == general.item.tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda rec: rec.predict([("3", "i001")]),
        lambda rec: rec.predict([(3, 1)]),
        lambda rec: rec.recommend("3"),
        lambda rec: rec.recommend(3, among=[1]),
        lambda rec: rec.recommend(3, exclude={"3": ["i001"]}),
        lambda rec: rec.recommend_for({1: 5}),
        lambda rec: rec.similar_items(1),
        lambda rec: rec.update([("3", "i001")], [5]),
    ],
)
def test_ids_of_the_wrong_kind_are_refused(fitted, call):
    with pytest.raises(TypeError, match=r"but the known (user|item) ids are"):
        call(fitted)


@pytest.mark.parametrize(
    "rating", [np.nan, np.inf, "5", None, 1e20, pytest.param(10**400, id="huge")]
)
def test_bad_newcomer_ratings_are_refused(fitted, rating):
    with pytest.raises((ValueError, TypeError), match="rating"):
        fitted.recommend_for({"i001": 4, "i002": rating})


def test_newcomer_leaves_the_model_alone_and_hears_of_unknown_items(fitted):
    before = fitted.recommend().to_dict()
    favourite = fitted.recommend_for({}).item[0]
    top = fitted.recommend_for({favourite: 5, "?": 1, "i002": np.float32(2)})
    assert top.unknown_items == ["?"]
    assert favourite not in top.item
    np.testing.assert_equal(
        fitted.recommend_for({"i002": 2, favourite: 5}).to_dict(), top.to_dict()
    )
    np.testing.assert_equal(fitted.recommend().to_dict(), before)


@pytest.fixture(scope="module")
def genres():
    """Five genres of twenty items. People mostly watch one, and rate the others lower."""
    rng = np.random.default_rng(0)
    own = (np.arange(1000) % 5)[:, None] == np.arange(100) // 20
    stars = np.rint(np.where(own, 4, 3) + rng.normal(0, 0.8, own.shape)).clip(1, 5)
    watched = rng.random(own.shape) < np.where(own, 0.5, 0.04)
    return fx.Recommender().fit(fx.Ratings.from_matrix(stars, "users", watched))


@pytest.mark.parametrize(("stars", "from_that_genre"), [(5, 10), (4, 10), (2, 0), (1, 0)])
def test_only_liked_items_pull_their_genre_in(genres, stars, from_that_genre):
    top = genres.recommend_for(dict.fromkeys(range(20, 25), stars))
    assert (top.item // 20 == 1).sum() == from_that_genre


def test_similar_items_share_a_genre(genres):
    similar = genres.similar_items(45, n=19)
    assert set(similar.item) == set(range(40, 60)) - {45}
    assert (np.diff(similar.similarity) <= 0).all()
    assert 0.3 < similar.similarity[0] <= 1
    assert set(genres.similar_items(45, among=[45, 46, 47, 3], exclude=[47]).item) == {46, 3}
    with pytest.raises(ValueError, match="item 100 is not in the model"):
        genres.similar_items(100)


def test_results_convert_to_frames(fitted):
    top = fitted.recommend([3, 6], 2)
    expected = {name: column.tolist() for name, column in top.to_dict().items()}
    assert list(expected) == ["user", "item", "rank", "rating", "score"]
    assert top.to_pandas().to_dict("list") == expected
    assert top.to_polars().to_dict(as_series=False) == expected
    assert top.to_arrow().to_pydict() == expected
    assert fitted.recommend([]).to_polars().schema == top.to_polars().schema
    assert fitted.recommend_for({}, 2).to_polars()["user"].to_list() == [None, None]


def test_among_may_give_each_user_their_own_candidates(fitted):
    own = {6: ["i200", "i010", "i033"], 3: ["i005", "i006"], -1: "i007"}
    expected = {
        user: fitted.recommend(user, among=items, include_rated=True).item.tolist()
        for user, items in own.items()
    }
    assert lists_of(fitted.recommend(among=own, include_rated=True)) == expected
    top = fitted.recommend([9, 3, 6], 2, among=own, exclude={3: ["i005"]}, include_rated=True)
    assert lists_of(top) == {3: ["i006"], 6: expected[6][:2]}
    with pytest.raises(TypeError, match="mapping"):
        fitted.recommend_for({}, among=own)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("include_rated", lambda rec: rec.recommend(3, include_rated="no")),
        ("include_rated", lambda rec: rec.recommend_batches(3, include_rated=1)),
        ("include_rated", lambda rec: rec.recommend_for({}, include_rated=None)),
        ("return_std", lambda rec: rec.predict([(3, "i001")], return_std="no")),
        ("progress", lambda rec: fx.Recommender().fit(rec.ratings_, progress="no")),
        ("n", lambda rec: rec.recommend(3, n=2.5)),
    ],
)
def test_options_of_the_wrong_kind_are_refused(fitted, name, call):
    with pytest.raises(TypeError, match=f"{name} must be"):
        call(fitted)
