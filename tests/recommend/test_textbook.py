"""The course's collaborative filtering: its known answers, and a dense reference."""

import numpy as np
import pytest
import scipy.io
from hypothesis import example, given
from hypothesis import strategies as st

import fastx8 as fx

EXAMPLE_PERSON = {1: 4.1, 98: 4.5, 7: 1.5, 12: 4.7, 55: 3, 64: 5, 66: 3.5, 69: 5, 183: 3, 225: 3.8}


@pytest.fixture(scope="module")
def course(data_dir):
    files = (data_dir / "ex8" / name for name in ("ex8_movies.mat", "ex8_movieParams.mat"))
    return {name: array for file in files for name, array in scipy.io.loadmat(file).items()}


@pytest.mark.parametrize(
    ("n_items", "n_users", "k", "reg", "answer"),
    [
        (5, 4, 3, 0, 22.224603725685675),
        (5, 4, 3, 1.5, 31.34405624427422),
        (1682, 943, 10, 10, 73939.06338139766),
    ],
)
def test_known_costs(course, n_items, n_users, k, reg, answer):
    Y, R = (course[name][:n_items, :n_users] for name in "YR")
    factors = course["X"][:n_items, :k], course["Theta"][:n_users, :k]
    cost, _, _ = fx.cost_and_gradient(*factors, fx.Ratings.from_matrix(Y, mask=R), reg)
    assert cost == pytest.approx(answer, rel=1e-12)


def test_example_person_gets_the_textbook_list(course):
    movies = fx.Ratings.from_matrix(course["Y"], mask=course["R"], first_id=1)
    ratings = fx.Ratings.from_arrays(
        [*movies.users, *[944] * len(EXAMPLE_PERSON)],
        [*movies.items, *EXAMPLE_PERSON],
        [*movies.values, *EXAMPLE_PERSON.values()],
    )
    model = fx.Recommender("gd", rank_by="rating").fit(ratings)
    assert len(model.cost_history_) == 500
    assert 38_900 < model.cost_history_[-1] < 39_150
    assert set(model.recommend(944).item) == {
        814,
        1122,
        1189,
        1201,
        1293,
        1467,
        1500,
        1536,
        1599,
        1653,
    }


@pytest.mark.parametrize("seed", range(3))
def test_gradient_check(seed):
    check = fx.check_gradient(random_state=seed)
    assert check.difference < 1e-9
    assert check.numeric.shape == (27,)
    assert np.linalg.norm(check.analytic) > 1


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([1, 3, 10, 37]), st.floats(0, 1))
@example(40, 7001, 3, 0.08)  # large enough that the users, the items or both are cut into panels
@example(7001, 40, 3, 0.08)
@example(4100, 4200, 3, 0.08)
def test_matches_dense_formulas(n_items, n_users, k, density):
    rng = np.random.default_rng(n_items)
    X, Theta, Y = (rng.normal(size=s) for s in ((n_items, k), (n_users, k), (n_items, n_users)))
    R = rng.random(Y.shape) < density
    R[0, 0] = True
    errors = (X @ Theta.T - Y) * R
    cost, item_grad, user_grad = fx.cost_and_gradient(
        np.asfortranarray(X), Theta, fx.Ratings.from_matrix(Y, mask=R), 0.7
    )
    assert cost == pytest.approx(((errors**2).sum() + 0.7 * ((X**2).sum() + (Theta**2).sum())) / 2)
    np.testing.assert_allclose(item_grad, errors @ Theta + 0.7 * X, atol=1e-9)
    np.testing.assert_allclose(user_grad, errors.T @ X + 0.7 * Theta, atol=1e-9)


@pytest.mark.parametrize(
    ("items", "users", "message"),
    [
        (np.ones((3, 2)), np.ones((1, 2)), r"each of the 2 items.*\(3, 2\)"),
        (np.ones((2, 2)), np.ones((1, 3)), "2 columns and user_factors 3"),
        (np.ones((2, 300)), np.ones((1, 300)), "1 to 256 columns"),
        (np.full((2, 3), np.nan), np.ones((1, 3)), "must be finite"),
    ],
)
def test_bad_factors_are_named(items, users, message):
    with pytest.raises(ValueError, match=message):
        fx.cost_and_gradient(items, users, fx.Ratings.from_arrays([1, 1], [1, 2], [3, 4]))
