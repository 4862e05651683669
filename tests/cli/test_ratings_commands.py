from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fastx8 as fx


@pytest.fixture
def model(cli):
    cli("ratings fit ratings.csv -o m.fx8")
    return fx.load("m.fx8")


def test_fit_passes_its_settings_on(cli):
    settings = "--solver als --factors 3 --iterations 4 --reg 2 --rank-by rating --seed 5"
    cli(f"ratings fit ratings.csv -o m.fx8 {settings} --plot cost.png")
    expected = fx.Recommender("als", "rating", n_factors=3, n_iter=4, reg=2.0, random_state=5)
    assert fx.load("m.fx8").get_params() == expected.get_params()
    assert Path("cost.png").read_bytes().startswith(b"\x89PNG")


def test_replaced_ratings_are_reported(cli):
    Path("r.csv").write_text("a,x,2\na,x,5\nb,x,1\n")
    assert "1 more were replaced" in cli("ratings fit r.csv -o m.fx8").err


def test_recommend_for_all_in_batches(cli, model, monkeypatch):
    monkeypatch.setattr("fastx8.cli.recommend._ROWS_PER_BATCH", 64)
    cli("ratings recommend m.fx8 -n 3 --titles movies.csv -o top.parquet")
    rows, top, titles = (
        pl.read_parquet("top.parquet"),
        model.recommend(n=3),
        fx.read_items("movies.csv"),
    )
    for name in ("user", "item", "rank", "rating", "score"):
        assert rows[name].to_list() == getattr(top, name).tolist()
    assert rows["title"].to_list() == [titles[item] for item in top.item]


def test_recommend_for_some(cli, model):
    options = "--user 9 --user 2 --among 1 --among 2 --among 3 --exclude 2 --include-rated"
    rows = cli(f"ratings recommend m.fx8 {options}").rows
    assert rows["user"].to_list() == [9, 9, 2, 2]
    assert set(rows["item"]) == {1, 3}
    assert "no user '009'" in cli("ratings recommend m.fx8 --user 009", code=1).err


def test_text_ids_find_their_titles(cli):
    Path("r.dat").write_text("1::0120735::7\n2::120735::3\n3::5::1\n")
    Path("t.dat").write_text("120735::Plain\n5::Five\n")
    cli("ratings fit r.dat -o m.fx8")
    outcome = cli("ratings recommend m.fx8 --user 3 --titles t.dat")
    assert {tuple(line.split(",")[2:5:2]) for line in outcome.out.split()[1:]} == {
        ("0120735", ""),
        ("120735", "Plain"),
    }
    assert "1 of the model's 3 items have no title" in outcome.err


def test_evaluate_a_split_or_a_saved_model(cli):
    train, test = fx.metrics.random_split(fx.read_ratings("ratings.csv"))
    model = fx.Recommender().fit(train)
    model.save("m.fx8")
    pl.DataFrame({"user": test.users, "item": test.items, "rating": test.values}).write_csv("t.csv")
    for arguments in ("ratings.csv", "m.fx8 t.csv"):
        figures = dict(cli(f"ratings evaluate {arguments}").rows[:, :2].rows())
        assert figures["rmse"] == fx.metrics.rating_errors(model, test).rmse
        assert figures["ndcg@10"] == fx.metrics.ranking_scores(model, test).model.ndcg


def test_evaluate_by_folds_and_by_time(cli):
    assert cli("ratings evaluate ratings.csv --folds 3").rows["fold"].to_list() == [1, 2, 3]
    assert "timestamps" in cli("ratings evaluate ratings.csv --split time", code=1).err


def test_ask_asks_again_after_a_typo(cli, model):
    items = "--item 1 --item 2 --item 3 --item 4 --item 5"
    outcome = cli(f"ratings ask m.fx8 --titles movies.csv {items}", typed="fiev\n7\n5\n\n0\n1,5\n")
    assert outcome.err.count(fx.read_items("movies.csv")[1]) == 3
    assert outcome.rows["item"].to_list() == model.recommend_for({1: 5, 4: 1.5}).item.tolist()


def test_ask_starts_with_the_best_known(cli, model):
    best_known = model.ratings_.item_ids[model.ratings_.item_counts.argmax()]
    outcome = cli("ratings ask m.fx8", typed="q\n5\n")
    assert f"Item {best_known}: " in outcome.err
    assert outcome.rows["item"].to_list() == model.recommend_for({}).item.tolist()


@pytest.fixture
def clicks(cli):
    """Generated events as a frame, with times from 2024."""
    events = fx.Events.from_arrays(*fx.datasets.make_events(300, 120, 6000))
    seconds = 1_704_067_200 + events.timestamps.argsort().argsort()
    return pl.DataFrame({"user": events.users, "item": events.items, "time": seconds, "plays": 2})


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("width", [2, 3, 4])
def test_a_file_without_ratings_holds_events(cli, clicks, width, header):
    clicks[:, :width].write_csv("e.csv", include_header=header)
    assert "Read 6,000 events" in cli("ratings fit e.csv -o m.fx8").err
    rows = cli("ratings recommend m.fx8 --because-of").rows
    top = fx.Recommender().fit(fx.Events.from_frame(clicks[:, :width])).recommend()
    assert rows.columns == ["user", "rank", "item", "score", "because_of"]
    assert rows["item"].to_list() == top.item.tolist()


def test_a_column_that_might_hold_ratings_is_not_dropped_in_silence(cli, clicks):
    clicks.rename({"plays": "grade"}).write_csv("e.csv")
    assert "--events reads clicks" in cli("ratings fit e.csv -o m.fx8", code=1).err
    assert "6,000 events" in cli("ratings fit e.csv -o m.fx8 --events").err
    cli("ratings fit e.csv -o m.fx8 --count grade")
    assert fx.load("m.fx8").history_.counts.sum() == 12_000
    assert "no --rating" in cli("ratings fit e.csv -o m.fx8 --events --rating grade", code=2).err
    assert "--solver" in cli("ratings fit e.csv -o m.fx8 --events --solver als", code=1).err


@pytest.mark.parametrize("repeats", [False, True])
def test_evaluate_splits_by_time_and_shows_popular_now(cli, clicks, repeats):
    clicks.write_csv("e.csv")
    outcome = cli("ratings evaluate e.csv" + " --include-rated" * repeats)
    train, test = fx.metrics.time_split(fx.Events.from_frame(clicks))
    found = fx.metrics.ranking_scores(fx.Recommender().fit(train), test, include_rated=repeats)
    assert outcome.rows.columns == ["measure", "model", "most_popular", "popular_now"]
    ndcgs = found.model.ndcg, found.popular.ndcg, found.popular_now.ndcg
    assert outcome.rows.row(2) == pytest.approx(("ndcg@10", *ndcgs))
    assert "testing on the latest 1,200" in outcome.err
    assert (
        f"{found.n_users - found.n_new_users} known users and {found.n_new_users} new"
        in outcome.err
    )


def test_evaluate_says_when_the_test_was_trained_on(cli, model):
    outcome = cli("ratings evaluate m.fx8 ratings.csv", code=1)
    assert "8,000 test ratings were trained on" in outcome.err
    assert "no list can hold them" in outcome.err


def test_ask_takes_picks_for_a_model_of_events(cli, clicks):
    fx.Recommender().fit(fx.Events.from_frame(clicks)).save("m.fx8")
    rows = cli("ratings ask m.fx8 --item 1 --item 2 --item 3", typed="1\n0\n1\n").rows
    assert rows["item"].to_list() == fx.load("m.fx8").recommend_for({1: 1, 3: 1}).item.tolist()


@pytest.mark.parametrize(
    ("text", "users", "among"),
    [
        ("3\n1\n9999\n", [2], [1, 3]),
        ("title,movieId\nA,3\nB,1\n", [2], [1, 3]),
        ("2,3\n9,1\n2,5\n", None, {2: [3, 5], 9: [1]}),
        ("item,user\n3,2\n1,9\nnew,9\n", None, {2: [3], 9: [1]}),
    ],
)
def test_candidates_from_a_file(cli, model, text, users, among):
    Path("c.csv").write_text(text)
    command = "ratings recommend m.fx8 --among-file c.csv --include-rated"
    rows = cli(command + (" --user 2" if users else "")).rows
    assert (
        rows["item"].to_list()
        == model.recommend(users, among=among, include_rated=True).item.tolist()
    )


def test_similar(cli, model):
    rows = cli("ratings similar m.fx8 --item 3 --item 1 -n 2 --exclude 7 --titles movies.csv").rows
    assert rows.columns == ["source", "rank", "item", "similarity", "title"]
    assert rows["item"].to_list() == model.similar_items([3, 1], 2, exclude=[7]).item.tolist()
    assert len(cli("ratings similar m.fx8 -n 1").rows) == model.item_ids_.size


@pytest.mark.parametrize("text", ["9,3\n2,9999\n9,3\n", "item,user,x\n3,9,a\n9999,2,b\n3,9,c\n"])
def test_predict_keeps_the_rows_in_order(cli, model, text):
    Path("p.csv").write_text(text)
    outcome, pairs = cli("ratings predict m.fx8 p.csv --std"), [(9, 3), (2, 9999), (9, 3)]
    assert outcome.rows[:, :2].rows() == pairs
    np.testing.assert_allclose(outcome.rows[:, 2:].to_numpy().T, model.predict(pairs, True))
    assert "1 of the 2 items are unknown" in outcome.err


def test_update_replaces_the_model_or_writes_another(cli, model):
    Path("new.csv").write_text("user,item,rating\n9001,3,5\n")
    cli("ratings update m.fx8 new.csv -o other.fx8")
    assert (9001 in fx.load("m.fx8").user_ids_, 9001 in fx.load("other.fx8").user_ids_) == (0, 1)
    cli("ratings update m.fx8 new.csv")
    assert fx.load("m.fx8").predict([(9001, 4)]) == model.update([(9001, 3)], [5]).predict(
        [(9001, 4)]
    )
    before = Path("m.fx8").read_bytes()
    Path("new.csv").write_text("1,3,45\n")
    assert "far off the model's scale" in cli("ratings update m.fx8 new.csv", code=1).err
    assert Path("m.fx8").read_bytes() == before


def test_update_and_forget_with_text_ids_that_look_like_numbers(cli):
    Path("e.csv").write_text("user,item\nann,007\nann,12\n5,12\n5,9\nbo,9\n")
    Path("more.csv").write_text("5,100\n6,9\n")
    cli("ratings fit e.csv -o m.fx8")
    cli("ratings update m.fx8 more.csv")
    assert fx.load("m.fx8").item_ids_.tolist() == ["007", "100", "12", "9"]
    outcome = cli("ratings forget m.fx8 --user ann --user nobody --pairs more.csv")
    assert "no user 'nobody'" in outcome.err
    assert "Removed 4 pairs" in outcome.err
    assert fx.load("m.fx8").history_.pairs.tolist() == [["5", "12"], ["5", "9"], ["bo", "9"]]
    assert b"ann" not in Path("m.fx8").read_bytes()


def test_item_features_in_fit_and_update(cli):
    Path("f.csv").write_text("item,genres\n" + "".join(f"{n},g{n % 3}\n" for n in range(1, 160)))
    Path("g.csv").write_text("item,genres\n900,g1\n")
    cli("ratings fit ratings.csv -o m.fx8 --item-features f.csv")
    cli("ratings update m.fx8 --item-features g.csv")
    assert {159, 900} <= set(fx.load("m.fx8").item_ids_)
