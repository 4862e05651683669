import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastx8 as fx


def rows_of(events):
    times = [None] * len(events) if events.timestamps is None else events.timestamps.tolist()
    return [
        *zip(
            events.users.tolist(), events.items.tolist(), times, events.counts.tolist(), strict=True
        )
    ]


@given(
    st.lists(st.tuples(*[st.integers(0, 3)] * 2, st.integers(-9, 9), st.integers(1, 5)), min_size=1)
)
def test_repeats_are_kept_until_merged(rows):
    events = fx.Events.from_arrays(*zip(*rows, strict=True))
    assert rows_of(events) == sorted(rows, key=lambda row: row[:2])
    pairs = pd.DataFrame(rows).groupby([0, 1]).agg({2: "max", 3: "sum"}).reset_index()
    assert rows_of(events.merged()) == [*pairs.itertuples(index=False, name=None)]


def test_every_way_in_gives_the_same_events(tmp_path):
    expected = [(0, 1, None, 2), (2, 0, None, 1)]
    counts = np.array([[0, 2], [0, 0], [1, 0]])
    frame = {"customer": [2, 0], "product": [0, 1], "quantity": [1, 2]}
    pd.DataFrame(frame).to_csv(tmp_path / "log.csv", sep=";", index=False)
    for events in (
        fx.Events.from_arrays([2, 0, 1], [0, 1, 1], counts=[1, 2, 0]),
        fx.Events.from_matrix(counts, "users"),
        fx.Events.from_matrix(scipy.sparse.coo_array(counts.T)),
        fx.Events.from_frame(pd.DataFrame(frame)),
        fx.Events.from_frame(pl.DataFrame(frame)),
        pickle.loads(pickle.dumps(fx.read_events(tmp_path / "log.csv"))),
    ):
        assert rows_of(events) == expected


def test_anonymous_rows_and_returns_are_skipped_and_counted(tmp_path):
    (path := tmp_path / "log.csv").write_text("user,item,qty\n1,a,2\n,b,1\n2,a,-1\n1,a,1\n")
    events = fx.read_events(path)
    assert (rows_of(events), events.n_skipped) == ([(1, "a", None, 2), (1, "a", None, 1)], 2)
    assert events.user_ids.tolist() == [1]
    assert len(fx.read_events(path, count=False)) == 3


def test_the_shop_export_reads_as_it_is(data_dir):
    events = fx.read_events(data_dir / "events/retail/online_retail.csv.gz")
    assert (len(events), events.n_users, events.timestamps.dtype.kind) == (397_924, 4339, "M")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1,7\n", {}, (None, 1)),
        ("1,7,1700000000\n", {}, (1_700_000_000, 1)),
        ("1,7,3,1700000000\n", {}, (1_700_000_000, 3)),
        ("1,7,1700000000,3\n", {}, (1_700_000_000, 3)),
        ("1,7,3\n", {"timestamp": 2}, (3, 1)),
        ("1,7,3\n", {"count": 2}, (None, 3)),
    ],
)
def test_with_no_header_the_values_tell_times_from_counts(tmp_path, text, options, expected):
    (path := tmp_path / "log.csv").write_text(text)
    assert rows_of(fx.read_events(path, **options)) == [(1, 7, *expected)]


def test_small_numbers_with_no_header_need_a_word(tmp_path):
    (path := tmp_path / "log.csv").write_text("1,7,3\n")
    with pytest.raises(ValueError, match="pass timestamp=2 or count=2"):
        fx.read_events(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "no events"),
        (([1], [1], None, [0]), "no events"),
        (([1, 2], [1]), "one length"),
        (([1], [1], [1, 2]), "one length"),
        (([1], [1], None, [-1]), "not be negative"),
        (([1], [1], None, [np.nan]), "counts must be finite"),
    ],
)
def test_bad_columns_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        fx.Events.from_arrays(*arguments)
