import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastx8.datasets import make_ratings, make_server_metrics, make_titles


@given(st.integers(1, 60), st.integers(1, 60), st.floats(0, 1), st.integers(0, 99))
def test_ratings_are_distinct_pairs_at_any_density(n_users, n_items, density, seed):
    n_ratings = max(1, round(density * n_users * n_items))
    users, items, values = make_ratings(n_users, n_items, n_ratings, seed)
    assert len(set(zip(users, items, strict=True))) == len(values) == n_ratings
    assert set(users) <= set(range(n_users))
    assert set(items) <= set(range(n_items))
    assert set(values) <= {1, 2, 3, 4, 5}
    assert n_ratings < n_users or len(set(users)) == n_users


def test_ratings_are_unsorted_and_heavy_tailed():
    users, items, values = make_ratings(3000, 2000, 200_000)
    assert (users.dtype, items.dtype, values.dtype) == (np.int32, np.int32, np.float32)
    assert 0.45 < np.mean(np.diff(users) > 0) < 0.55
    for ids in (users, items):
        counts = np.bincount(ids)
        assert counts.max() > 15 * np.median(counts)


def test_a_wide_sparse_shape_needs_no_dense_matrix():
    assert len(make_ratings(200_000, 200_000, 1000).values) == 1000


def test_more_ratings_than_pairs_are_refused():
    with pytest.raises(ValueError, match="n_ratings must be at most 6; got 7"):
        make_ratings(2, 3, 7)


@pytest.mark.parametrize(
    "generate",
    [
        lambda seed: make_ratings(50, 40, 500, seed).items,
        lambda seed: make_server_metrics(random_state=seed).X,
        lambda seed: list(make_titles(20, seed).values()),
    ],
)
def test_the_seed_decides_everything(generate):
    assert np.array_equal(generate(1), generate(1))
    assert not np.array_equal(generate(1), generate(2))


def test_labelled_rows_are_the_unusual_ones():
    X, y, names = make_server_metrics(5000, 19, anomaly_fraction=0.1)
    assert y.sum() == 500
    assert len(set(names)) == 19
    deviation = np.abs((X - X[y == 0].mean(0)) / X[y == 0].std(0)).max(1)
    assert deviation[y == 1].min() > np.median(deviation[y == 0])


def test_titles_stay_distinct_in_a_large_catalogue():
    assert len({title[:-7] for title in make_titles(6000).values()}) == 6000
