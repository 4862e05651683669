"""Reasons, filters, the dial, audiences, vectors and deletion."""

import copy
from collections import Counter

import numpy as np
import pytest

import fastx8 as fx
from tests.support import ROOT


def everything(model, user, **options):
    return model.recommend(user, 10**6, **options)


@pytest.mark.parametrize("user", [3, -1])
def test_reasons_add_up_to_the_score(model, user):
    top = everything(model, user, include_rated=True)
    own = set(model.history_.items[model.history_.users == user].tolist())
    for place in (0, 1, 50, -1):
        reasons = model.explain(user, top.item[place])
        assert reasons.contribution.sum() == pytest.approx(top.score[place], abs=1e-5)
        assert (np.diff(reasons.contribution) <= 0).all()
        assert set(reasons.signal) <= model.weights_.keys()
        assert set(reasons.item) <= own | {None}
    assert len(reasons.to_arrow()) == len(reasons.to_polars()) == len(reasons.to_pandas())


def test_a_version_1_model_ranks_by_two_signals():
    model = fx.load(ROOT / "tests/io/version_1/recommender.fx8")
    top = model.recommend(1)
    reasons = model.explain(1, top.item[0])
    assert set(reasons.signal) == set(model.weights_) == {"rating", "relevance"}
    assert reasons.contribution.sum() == pytest.approx(top.score[0], rel=1e-5)
    assert model.forget(pairs=model.ratings_.pairs[:1], users=2).recommend(1).item[0] == top.item[0]


def test_because_of_is_the_history_item_that_adds_most(shop, monkeypatch):
    monkeypatch.setattr("fastx8.recommend.ranking.reasons._BATCH_SCORES", 50)
    top = shop.recommend([shop.user_ids_[3], -1, shop.user_ids_[8]], 4, because_of=True)
    for user, item, cause in zip(top.user, top.item, top.because_of, strict=True):
        by_item = shop.explain(user, item).to_pandas().groupby("item").contribution.sum()
        assert cause == (by_item.idxmax() if len(by_item) else None)
    assert (
        top.to_polars()["because_of"].null_count() == top.to_arrow()["because_of"].null_count == 4
    )
    assert shop.recommend(3).because_of is None


def test_a_prepared_filter_equals_the_plain_options(model):
    ids = model.item_ids_
    among, exclude = ids[::2], ids[::3]
    prepared = fx.ItemFilter(among, exclude)
    for options in ({}, {"min_ratings": 30}, {"niche": 0.5}):
        expected = model.recommend(among=among, exclude=exclude, **options).to_dict()
        np.testing.assert_equal(
            model.recommend(item_filter=prepared, **options).to_dict(), expected
        )
    both = model.recommend(3, among=ids[:12], item_filter=prepared, include_rated=True)
    assert set(both.item) == set(ids[[2, 4, 8, 10]])
    assert set(model.similar_items(ids[0], item_filter=prepared).item) <= set(among) - set(exclude)


def test_a_filter_follows_the_model_through_updates(shop):
    model, new_only = copy.copy(shop), fx.ItemFilter([-5, 10**6])
    assert len(model.recommend(3, item_filter=new_only)) == 0
    assert model.update([(9, -5)]).recommend(3, item_filter=new_only).item.tolist() == [-5]


def test_many_excluded_items_are_left_out_too(shop, monkeypatch):
    expected = shop.recommend(exclude=range(500)).to_dict()
    monkeypatch.setattr("fastx8.recommend.lists._FEW_EXCLUDED", 3)
    np.testing.assert_equal(shop.recommend(exclude=range(500)).to_dict(), expected)


@pytest.mark.parametrize(("most", "n"), [(1, 5), (2, 10), (1, 30)])
def test_at_most_so_many_of_a_category(shop, most, n):
    # One category holds nearly everything, so lists must reach far down.
    categories = {item: "main" if item % 50 else item % 7 for item in range(3, 905)} | {4: None}
    rules, users = fx.ItemFilter(categories=categories, per_category=most), [3, 8, -1]
    top = shop.recommend(users, n, item_filter=rules)
    own = shop.recommend(among=dict.fromkeys(users, shop.item_ids_), n=n, item_filter=rules)
    np.testing.assert_equal(own.to_dict(), top.to_dict())
    for user in users:
        expected, taken = [], Counter()
        for item in everything(shop, user).item.tolist():
            taken[categories.get(item)] += 1
            if categories.get(item) is None or taken[categories[item]] <= most:
                expected.append(item)
        assert top.item[top.user == user].tolist() == expected[:n]


def test_the_dial_runs_from_popular_to_niche(model):
    lists = (model.recommend(niche=niche).item for niche in (-1, -0.3, 0, 0.3, 1))
    counts = [model.item_counts_[model.item_ids_.searchsorted(items)].mean() for items in lists]
    assert (np.diff(counts) < 0).all()


@pytest.mark.parametrize("include_rated", [False, True])
def test_the_likeliest_users_are_those_with_the_highest_scores(model, include_rated):
    item = model.item_ids_[model.item_counts_.argmax()]
    scored = model.recommend(among=[item], include_rated=include_rated)
    order, found = (
        np.argsort(-scored.score, kind="stable"),
        model.likeliest_users(item, 10**6, include_rated=include_rated),
    )
    np.testing.assert_equal((found.user, found.score), (scored.user[order], scored.score[order]))


def test_vectors_give_all_of_a_score_but_the_links(model):
    links = [name for name in model.weights_ if name.startswith(("links", "follows", "re", "rare"))]
    dense = copy.copy(model).set_weights(**dict.fromkeys(links, 0))
    (ids, items), (_, users) = model.item_vectors(), model.user_vectors([3, -1])
    for user, vector in zip([3, -1], users, strict=True):
        top = everything(dense, user)
        np.testing.assert_allclose(items[ids.searchsorted(top.item)] @ vector, top.score, atol=1e-5)


def test_many_items_get_the_lists_that_each_gets_alone(model):
    items = model.item_ids_[[40, 7, *range(100, 120)]]
    many = model.similar_items(items, 5)
    assert many.source.tolist() == items.repeat(5).tolist()
    alone = [model.similar_items(item, 5) for item in items]
    np.testing.assert_equal(many.item, np.concatenate([each.item for each in alone]))
    assert list(alone[0].to_dict()) == ["item", "rank", "similarity"]
    assert len(model.similar_items([])) == 0


def test_what_is_forgotten_is_in_neither_the_model_nor_its_file(tmp_path):
    users, items, values = fx.datasets.make_ratings(200, 100, 6000)
    users, items = (
        np.array([f"{name}-{n:03}" for n in ids]) for name, ids in (("u", users), ("i", items))
    )
    lonely = [("u-007", "i-secret")]
    model = fx.Recommender(n_iter=10).fit(np.c_[users, items], values).update(lonely, [5])
    before, pair = copy.copy(model), (users[0], items[0])
    model.forget(["u-007", "nobody"], "i-042", [pair, ("nobody", "i-001")]).save(tmp_path / "model")

    saved = (tmp_path / "model").read_bytes()
    assert [name in saved for name in (b"u-007", b"i-042", b"i-secret", b"u-008")] == [0, 0, 0, 1]
    kept = (users != "u-007") & (items != "i-042") & (np.arange(users.size) > 0)
    expected = fx.Ratings.from_arrays(users[kept], items[kept], values[kept])
    left = fx.load(tmp_path / "model").ratings_
    np.testing.assert_equal((left.pairs, left.values), (expected.pairs, expected.values))
    assert pair[1] in everything(model, pair[0]).item
    others = expected.pairs[expected.users != pair[0]]
    np.testing.assert_array_equal(model.predict(others), before.predict(others))
    assert (
        np.mean(
            np.equal(
                *(m.recommend(model.user_ids_, 1, include_rated=True).item for m in (model, before))
            )
        )
        > 0.9
    )


def test_forgetting_events_changes_the_list(shop):
    history = shop.history_
    model = copy.copy(shop).forget(pairs=history.subset(history.users == 3))
    np.testing.assert_equal(model.recommend(3).item, model.recommend_for([]).item)
    with pytest.raises(ValueError, match="forget everything"):
        model.forget(users=model.user_ids_)
    assert model.user_ids_.size == shop.user_ids_.size - 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rec: rec.forget(), "forget needs"),
        (lambda rec: rec.forget(users="3"), "ids are integers"),
        (lambda rec: rec.explain(3, -1), "item -1 is not in the model"),
        (lambda rec: rec.likeliest_users(-1), "item -1 is not in the model"),
        (lambda rec: rec.recommend(3, niche=2), "niche must be"),
        (lambda rec: rec.recommend(3, because_of="yes"), "because_of must be"),
        (lambda rec: rec.recommend(3, item_filter=[1]), "must be an ItemFilter"),
        (lambda rec: rec.recommend(3, item_filter=fx.ItemFilter(["1"])), "ids are integers"),
        (lambda rec: fx.ItemFilter(per_category=2), "go together"),
        (lambda rec: fx.ItemFilter(categories=[1], per_category=2), "must map items"),
    ],
)
def test_bad_arguments_are_refused(shop, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(shop)
