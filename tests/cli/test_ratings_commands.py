from pathlib import Path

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
    for name in ("user", "item", "rank", "rating"):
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
    assert {tuple(line.split(",")[2::2]) for line in outcome.out.split()[1:]} == {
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
