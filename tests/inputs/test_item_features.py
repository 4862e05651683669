import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastx8 as fx
from fastx8.inputs import as_item_features

TAGS = {7: ["comedy", "drama"], 8: [], 9: ["drama"]}


def tags_of(features):
    names = np.split(features.tag_names[features.tags.partners], features.tags.offsets[1:-1])
    return dict(zip(features.index.ids.tolist(), map(list, names), strict=True))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "columns",
    [
        {"movieId": [9, 8, 7], "genres": ["drama", None, "drama | comedy"]},
        {"id": [7, 8, 9], "tags": [["drama", "comedy", "drama"], [], ["drama"]]},
        {"user": [1, 2, 1, 3], "item": [7, 9, 7, 8], "tag": ["drama", "drama", "comedy", ""]},
    ],
)
def test_wide_and_long_tables_agree(make, columns):
    assert tags_of(as_item_features(make(columns))) == TAGS


def test_mappings():
    assert tags_of(as_item_features({9: "drama", 7: {"drama", "comedy"}, 8: ()})) == TAGS
    features = as_item_features({"b": np.array([1, 2]), "a": [0.5, 3], "c": []})
    assert_array_equal(features.numbers, [[0.5, 3], [1, 2], [np.nan, np.nan]])
    assert tags_of(features) == {"a": [], "b": [], "c": []}


def test_each_kind_of_column(tmp_path):
    frame = pl.DataFrame(
        {
            "sku": ["b", "a"],
            "title": ["Up (2009)", "Heat"],
            "brand": [3, 4],
            "colour": ["red", "blue"],
            "price": [9, None],
            "added": ["2024-01-31", "2024-02-01"],
        }
    )
    frame.write_csv(tmp_path / "items.csv")
    for features in (as_item_features(frame), fx.read_item_features(tmp_path / "items.csv")):
        assert tags_of(features) == {
            "a": ["brand=4", "colour=blue"],
            "b": ["brand=3", "colour=red"],
        }
        assert features.number_names == ["year of title", "price"]
        assert_array_equal(features.numbers, [[np.nan, np.nan], [2009, 9]])
    embedded = as_item_features(frame.select("sku", text=pl.Series([[1.0, 2.0], [3.0, 4.0]])))
    assert embedded.numbers.tolist() == [[3, 4], [1, 2]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({1: 5}, "item 1 needs a list"),
        ({1: ["a", 0.5]}, "all tags or all floats"),
        ({1: [0.5], 2: [0.5, 1.5]}, "2 numbers in one row, and 1 in row 0"),
        ({1: [np.inf]}, "finite"),
        ({1: ["a"], "2": ["b"]}, "all integers or all strings"),
        ({}, "no tags or numbers"),
        (pl.DataFrame({"item": [1, 1], "price": [0.5, 1.5]}), "item 1 has two values of 'price'"),
        (pl.DataFrame({"code": [1], "tag": ["a"]}), "pass item="),
        ("movies.csv", "read_item_features"),
    ],
    ids=str,
)
def test_faults_are_named(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_item_features(data)


def test_real_files(data_dir):
    movies = fx.read_item_features(data_dir / "ratings/ml-latest-small/movies.csv")
    assert (len(movies), len(movies.tag_names), movies.numbers[0, 0]) == (9742, 20, 1995)
    tweeted = fx.read_item_features(data_dir / "ratings/movietweetings/movies.dat")
    assert tags_of(tweeted)["0002844"] == ["Crime", "Drama"]
    beauty = fx.read_item_features(data_dir / "events/beauty/tags.csv.gz")
    assert (len(beauty), len(beauty.tag_names), beauty.number_names) == (12_101, 637, [])
