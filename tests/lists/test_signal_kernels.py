"""The kernels behind the signals, against dense NumPy."""

import numpy as np
import pytest
from scipy.optimize import nnls

from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8._kernels.signals import views
from fastx8._kernels.signals.pairs import pair_sums, strongest
from fastx8._kernels.signals.picks import weighted_picks
from fastx8._kernels.signals.products import gram_times
from fastx8._kernels.signals.ridge import local_ridge
from fastx8._kernels.signals.search import add_gains
from fastx8.recommend import History, Scale
from fastx8.recommend.ranking.blend import Blend, People
from fastx8.recommend.signals.base import ItemVectors
from fastx8.recommend.signals.history import ticks
from fastx8.recommend.signals.pair_sums import to_scipy
from tests.lists.test_top_n import sparse


def picks(n_users, n_items, density, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(0.5, 2, (n_users, n_items)) * (rng.random((n_users, n_items)) < density)


def dense(rows, n_columns):
    return to_scipy(rows, n_columns).toarray()


def strongest_of(matrix, worth, keep):
    least = -np.sort(-matrix * worth)[:, [min(keep, len(worth)) - 1]]
    return np.where(matrix * worth >= least, matrix, 0)


@pytest.mark.parametrize("n_starts", [0, 1, 24, 512])
def test_picks_are_weighted_by_their_periods(n_starts):
    rng, rows = np.random.default_rng(0), sparse(picks(100, 40, 0.5) * np.resize([1, 1, -1], 40))
    starts, weights = 2 * np.arange(n_starts), rng.random((n_starts + 1, 3))
    times = rng.integers(-2, 2 * n_starts + 2, rows.values.size)
    times[0] = np.iinfo(np.int64).max
    expected = np.zeros((40, 3))
    amounts = rows.values.clip(0)[:, None] * weights[starts.searchsorted(times, "right")]
    np.add.at(expected, rows.partners, amounts)
    np.testing.assert_allclose(weighted_picks(rows, times, 40, starts, weights), expected)


@pytest.mark.parametrize("density", [0.01, 0.02, 0.4])
@pytest.mark.parametrize("keep", [1, 7, 500])
def test_pair_sums_keep_the_strongest_products(density, keep):
    X, worth = picks(150, 90, density), np.linspace(1, 2, 90)
    gram = X.T @ X
    np.fill_diagonal(gram, 0)
    expected = strongest_of(gram, worth, keep)
    np.testing.assert_allclose(dense(pair_sums(sparse(X), worth, keep), 90), expected, rtol=1e-5)
    np.testing.assert_allclose(dense(strongest(sparse(gram), worth, keep), 90), expected, rtol=1e-5)


def test_samples_stand_for_heavy_users_and_popular_items():
    X = (picks(1500, 1100, 0.6) > 0).astype("f")
    found, gram = pair_sums(sparse(X), np.ones(1100), 2000), X.T @ X
    ratios = found.values / gram[found.owners(), found.partners]
    assert ratios.size == 1100 * 1099
    assert ratios.mean() == pytest.approx(1, abs=0.01)
    assert 0 < ratios.std() < 0.15


def test_a_taper_pairs_only_nearby_entries():
    rng, taper = np.random.default_rng(0), np.array([0.1, 0.2, 9, 1, 0.5])
    visits = [rng.permutation(30)[: rng.integers(12)] for _ in range(60)]
    expected = np.zeros((30, 30))
    for visit in visits:
        for a, b in np.ndindex(visit.size, visit.size):
            if 0 < abs(b - a) <= 2:
                expected[visit[a], visit[b]] += taper[2 + b - a]
    items = np.concatenate(visits).astype(np.int32)
    rows = SparseRows.of(
        offsets_from(np.array([*map(len, visits)])), items, np.ones(items.size, "f")
    )
    np.testing.assert_allclose(dense(pair_sums(rows, np.ones(30), 30, taper), 30), expected, 1e-5)


@pytest.mark.parametrize("keep", [6, 39])
def test_local_ridge_is_non_negative_least_squares(keep):
    X, guess = picks(200, 40, 0.3), (np.linspace(1, 2, 40), np.linspace(3, 1, 40))
    gram, diagonal = pair_sums(sparse(X), np.ones(40), keep), 3 * (X**2).sum(axis=0) + 50
    weights = local_ridge(gram, diagonal, guess, 200)
    full = np.where(dense(gram, 40) > 0, dense(gram, 40), np.outer(*guess))
    np.fill_diagonal(full, diagonal)
    for item in range(40):
        row = slice(*gram.offsets[item : item + 2])
        near, own = gram.partners[row], weights[row]
        # At the solution, no weight can move in a direction that it is allowed to.
        gradient = gram.values[row] - own @ full[np.ix_(near, near)]
        assert own.min() >= 0
        np.testing.assert_allclose(np.where(own > 0, gradient, gradient.clip(0)), 0, atol=1e-3)
        if keep == 39:
            penalties = np.diag(np.sqrt(diagonal - (X**2).sum(axis=0))[near])
            problem = np.vstack([X[:, near], penalties]), np.append(X[:, item], np.zeros(near.size))
            np.testing.assert_allclose(own, nnls(*problem)[0], atol=1e-4)


@pytest.mark.parametrize("n_columns", [1, 32, 75])
def test_gram_times(n_columns):
    X, matrix = picks(70, 50, 0.1), np.random.default_rng(1).random((50, n_columns), "f")
    np.testing.assert_allclose(gram_times(sparse(X), matrix), X.T @ X @ matrix, rtol=1e-5)


def test_gains_are_the_discounts_at_the_hits_ranks():
    rng = np.random.default_rng(0)
    sizes, n_hits = rng.integers(5, 40, 100), rng.integers(0, 5, 100)
    offsets, steps = offsets_from(sizes), np.linspace(-1, 2, 8, dtype="f")
    scores, signal = rng.standard_normal((2, offsets[-1]), "f")
    discounts, gains = rng.random(10, "f"), np.zeros((8, 100), "f")
    add_gains((offsets, n_hits), scores, signal, steps, discounts, gains)
    for step, user in np.ndindex(gains.shape):
        order = np.argsort(-(scores + steps[step] * signal)[offsets[user] : offsets[user + 1]])[:10]
        expected = discounts[: order.size][order < n_hits[user]].sum()
        assert gains[step, user] == pytest.approx(expected, abs=1e-5)


def weights_in_view(name, values, times, scale=None):
    """Each entry's weight, read off a signal whose vectors are the identity."""
    n = len(values)
    signals = {"x": ItemVectors(np.eye(n, dtype="f"), np.ones(n, "f"))}
    history = History(np.array([0, n]), np.arange(n, dtype="i"), np.float32(values), times)
    ask = Blend(signals, {name: 1}, {}, n).asking(People.of(history, scale, {}))
    return ask(np.zeros(1, np.int32)).vectors[0]


def test_views_of_a_history():
    counts, times = [1, 3, 0.5, 1], np.array([-2.5, 7, -9, 7])
    np.testing.assert_allclose(weights_in_view("x", counts, times), 1)
    np.testing.assert_allclose(
        weights_in_view("x_often", counts, times), np.log([1, 3, 1, 1]), 1e-6
    )
    np.testing.assert_allclose(weights_in_view("x_last", counts, times), [0.25, 0.75, 0.125, 0.75])
    steps = np.random.default_rng(0).permutation(300)
    expected = np.where(steps < views.MOST_STEPS, 0.9**steps, 0)
    np.testing.assert_allclose(weights_in_view("x_recent", [1] * 300, -steps), expected, 1e-5)


def test_ratings_count_by_their_grades():
    stars = np.linspace(-3, 9, 50)
    expected = np.interp((stars - 3) / 2, views.RATINGS, views.GRADES)
    found = weights_in_view("x", stars, None, Scale(3.0, 2.0, -3.0, 9.0))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_ticks_sort_as_times_do():
    times = np.array([-np.inf, -1e9, -0.5, -0.0, 0.0, 1e-9, 3, 1.7e18])
    np.testing.assert_array_equal(np.sign(np.diff(ticks(times))), np.sign(np.diff(times)))
