import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from fastx8 import Ratings
from fastx8._kernels.ratings import texts
from fastx8._kernels.ratings.hashing import factorize
from fastx8.inputs.ids import encode


def triples(ratings):
    columns = ratings.users, ratings.items, ratings.values
    return list(zip(*(column.tolist() for column in columns), strict=True))


any_integers = st.sampled_from([-(2**63), -5, 0, 1, 2, 2**32, 2**63 - 1])
any_strings = st.sampled_from(["", "0120735", "120735", "a", "a\0", "é"])


@given(
    st.lists(
        st.tuples(any_integers, any_strings, st.sampled_from([-4, 0, 0.1, 5]), st.integers(0, 3)),
        min_size=1,
    ),
    st.booleans(),
)
def test_matches_a_dictionary_in_which_the_later_rating_wins(rows, timed):
    users, items, values, times = zip(*rows, strict=True)
    ratings = Ratings.from_arrays(users, items, values, times if timed else None)
    latest = {row[:2]: row for row in (sorted(rows, key=lambda row: row[3]) if timed else rows)}
    expected = sorted(latest.values())
    assert triples(ratings) == [row[:3] for row in expected]
    assert ratings.n_replaced == len(rows) - len(latest)
    assert ratings.user_ids.tolist() == sorted(set(users))
    assert ratings.item_ids.tolist() == sorted(set(items))
    if timed:
        assert ratings.timestamps.tolist() == [row[3] for row in expected]


def test_large_input_matches_pandas():
    rng = np.random.default_rng(0)
    users, items = rng.integers(90_000, size=1_200_000) * 2**20, rng.integers(300, size=1_200_000)
    frame = pd.DataFrame({"user": users, "item": items, "rating": rng.random(users.size)})
    expected = frame.drop_duplicates(["user", "item"], keep="last").sort_values(["user", "item"])
    ratings = Ratings.from_frame(frame)
    np.testing.assert_array_equal(ratings.pairs, expected[["user", "item"]])
    np.testing.assert_array_equal(ratings.values, expected["rating"])
    np.testing.assert_array_equal(ratings.item_counts, np.bincount(expected["item"]))


def test_is_immutable_and_independent_of_its_inputs():
    users, values = np.array([1, 2]), np.float32([3, 4])
    built = Ratings.from_arrays(users, users, values)
    users[:], values[:] = 9, 9
    for ratings in (built, pickle.loads(pickle.dumps(built))):
        assert triples(ratings) == [(1, 1, 3), (2, 2, 4)]
        for array in (ratings.values, ratings.user_ids, ratings.item_codes):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0


Y = np.array([[5.0, 0, 0], [0, 0, -4]])
RATED = np.array([[1, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("matrix", "options"),
    [
        (Y, {"mask": RATED}),
        (Y.T, {"mask": RATED.T, "rows": "users"}),
        (np.where(RATED, Y, np.nan), {}),
        (np.where(RATED, Y, 99), {"missing": 99}),
        (np.ma.array(Y, mask=1 - RATED), {}),
        (scipy.sparse.coo_array(([2, 3, 0, -4], ([0, 0, 0, 1], [0, 0, 1, 2]))), {}),
    ],
)
def test_matrix_forms_agree(matrix, options):
    assert triples(Ratings.from_matrix(matrix, **options)) == [(0, 0, 5), (1, 0, 0), (2, 1, -4)]


def test_the_padding_of_a_block_matrix_is_no_rating():
    blocks = scipy.sparse.bsr_array(np.array([[5.0, 0], [0, 3]]), blocksize=(2, 2))
    assert triples(Ratings.from_matrix(blocks)) == [(0, 0, 5), (1, 1, 3)]


def test_matrix_keeps_unrated_rows_and_counts_from_first_id():
    ratings = Ratings.from_matrix(Y, missing=0, first_id=1)
    assert ratings.user_ids.tolist() == [1, 2, 3]
    assert ratings.user_counts.tolist() == [1, 0, 1]
    np.testing.assert_array_equal(ratings.to_sparse().toarray(), Y.T)


def test_zeros_in_a_bare_matrix_are_ambiguous():
    with pytest.raises(ValueError, match='does 0 mean "not rated"'):
        Ratings.from_matrix(Y)
    assert len(Ratings.from_matrix(Y, missing=np.nan)) == 6


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_go_by_column_name(table):
    dates = np.array(["2024-03-01", "2024-01-01", "2024-02-01"], "datetime64[us]")
    columns = {"Rating": [2, 5, 1], "movieId": [7, 7, 8], "User ID": ["a", "a", "b"], "date": dates}
    assert triples(Ratings.from_frame(table(columns))) == [("a", 7, 2), ("b", 8, 1)]
    swapped = Ratings.from_frame(table(columns), user="movieId", item="User ID")
    assert triples(swapped) == [(7, "a", 2), (8, "b", 1)]
    with pytest.raises(ValueError, match="'user' has a missing value in row 1"):
        Ratings.from_frame(table({"user": ["a", None], "item": [1, 2], "rating": [1, 2]}))
    with pytest.raises(ValueError, match="no item column"):
        Ratings.from_frame(table({"user": [1], "thing": [1], "rating": [1]}))


LONG_TABLES = [
    pd.DataFrame,
    lambda columns: pd.DataFrame(columns, dtype=object),
    lambda columns: pd.DataFrame(columns).astype({"user": "category", "item": "string"}),
    pl.DataFrame,
    lambda columns: pl.DataFrame(columns).cast({"user": pl.Categorical}),
    pa.table,
]


@pytest.mark.parametrize("table", LONG_TABLES)
def test_long_columns_of_strings(table):
    rng = np.random.default_rng(0)
    users, items = (rng.integers(500, size=20_000).astype(str).tolist() for _ in range(2))
    columns = {"user": users, "item": items, "rating": rng.random(20_000)}
    latest = {row[:2]: row for row in zip(*columns.values(), strict=True)}
    assert triples(Ratings.from_frame(table(columns))) == sorted(latest.values())
    users[77] = None
    with pytest.raises(ValueError, match="'user' has a missing value in row 77"):
        Ratings.from_frame(table(columns))


@given(st.lists(st.text() | st.text("ab", min_size=6, max_size=18) | st.just("\ud800"), min_size=1))
def test_strings_are_numbered_as_a_set_would(ids):
    codes, distinct = encode(np.array(ids * 2, object), "ids")
    assert distinct[codes].tolist() == ids * 2
    assert len(distinct) == len(set(ids))


def test_strings_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(texts, "factorize", lambda keys: factorize(np.minimum(keys, 0) >> 63))
    ids = ["the first long id", "the other long id", "the first long id"]
    codes, distinct = encode(ids, "ids")
    assert distinct[codes].tolist() == ids


def test_times_with_a_zone_and_missing_ratings_in_a_frame():
    times = pd.to_datetime(["2024-03-01", "2024-01-01"]).tz_localize("Asia/Tokyo")
    frame = pd.DataFrame({"user": 1, "item": 2, "rating": [3.0, 4.0], "time": times})
    assert triples(Ratings.from_frame(frame)) == [(1, 2, 3)]
    with pytest.raises(ValueError, match="'rating' has a missing value in row 1"):
        Ratings.from_frame(frame.assign(rating=[3, np.nan]))


def test_subset_drops_ids_left_without_ratings():
    ratings = Ratings.from_arrays([1, 1, 2, 3], list("xyxz"), [1, 2, 3, 4], [9, 8, 7, 6])
    part = ratings.subset([False, True, False, True])
    assert triples(part) == [(1, "y", 2), (3, "z", 4)]
    assert (part.n_users, part.n_items, part.timestamps.tolist()) == (2, 2, [8, 6])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (([], [], []), "no ratings"),
        (([1, 2], [1], [1, 2]), "one length"),
        (
            ([7, "7"], [1, 2], [1, 2]),
            "users must be all integers or all strings.*'7' at position 1",
        ),
        (([1, 2], ["a", None], [1, 2]), "items .* found None at position 1"),
        ((np.array([1, np.nan]), [1, 2], [1, 2]), "found nan at position 1"),
        ((np.array([1.5, 2]), [1, 2], [1, 2]), "found 1.5"),
        (([2**64, 1], [1, 2], [1, 2]), "as strings"),
        ((np.float32([2**24, 1]), [1, 2], [1, 2]), "as strings"),
        (([1, 2], [1, 2], [1, np.nan]), "found nan at position 1"),
        (([1, 2], [1, 2], [np.inf, 1]), "found inf at position 0"),
        (([1, 2], [1, 2], ["1", "2"]), "must be numbers"),
        (([1, 2], [1, 2], [1, 2], ["01/02/2024", "x"]), "ISO dates"),
    ],
)
def test_bad_columns_are_named(columns, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Ratings.from_arrays(*columns)


def test_codes_are_checked():
    with pytest.raises(ValueError, match="item_codes must lie from 0 to 0"):
        Ratings.from_codes([0], [1], [1], user_ids=[5], item_ids=[5])
    with pytest.raises(ValueError, match="found 'a' twice"):
        Ratings.from_codes([0], [1], [1], user_ids=[5], item_ids=["a", "a"])
