"""The textbook's collaborative filtering"""

import numpy as np
import pytest
import scipy.io

import fastx8 as fx


@pytest.fixture(scope="module")
def course(data_dir):
    movies = scipy.io.loadmat(data_dir / "ex8" / "ex8_movies.mat")
    params = scipy.io.loadmat(data_dir / "ex8" / "ex8_movieParams.mat")
    arrays = movies["Y"], movies["R"], params["X"], params["Theta"]
    return [np.ascontiguousarray(array, float) for array in arrays]


def from_residual(residual, X, Theta, reg):
    cost = (np.vdot(residual, residual) + reg * (np.vdot(X, X) + np.vdot(Theta, Theta))) / 2
    return cost, residual @ Theta + reg * X, residual.T @ X + reg * Theta


def dense(X, Theta, Y, R, reg):
    return from_residual((X @ Theta.T - Y) * R, X, Theta, reg)


def test_cost_and_gradient(case, course):
    Y, R, X, Theta = course
    ratings = fx.Ratings.from_matrix(Y, mask=R)
    users, items, residual = (
        ratings.user_codes,
        ratings.item_codes,
        ratings.to_sparse().astype(float),
    )

    def sparse():
        residual.data = (
            np.einsum("nk,nk->n", X.take(items, 0), Theta.take(users, 0)) - ratings.values
        )
        cost = (residual.data @ residual.data + 10 * (np.vdot(X, X) + np.vdot(Theta, Theta))) / 2
        return cost, residual.T @ Theta + 10 * X, residual @ X + 10 * Theta

    work = "`cost_and_gradient`, ex8 movies, 10 factors"
    ours = case.time(work, lambda: fx.cost_and_gradient(X, Theta, ratings, 10))
    for theirs in (
        case.peer("dense NumPy", lambda: dense(X, Theta, Y, R, 10), floor=25),
        case.peer("`scipy.sparse`", sparse, floor=8),
    ):
        for part, expected in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(part, expected, rtol=1e-9, atol=1e-9)


def test_gradient_steps(case, course, small):
    Y, R, _, _ = course
    ratings, steps = fx.Ratings.from_matrix(Y, mask=R), 10 if small else 500

    def descend():
        centred = (Y - (Y.sum(axis=1) / R.sum(axis=1))[:, None]) * R
        rng = np.random.default_rng(0)
        X, Theta = (rng.standard_normal((size, 10)) for size in Y.shape)
        for _ in range(steps):
            _, item_grad, user_grad = dense(X, Theta, centred, R, 10)
            X, Theta = X - 0.003 * item_grad, Theta - 0.003 * user_grad
        return dense(X, Theta, centred, R, 10)[0]

    model = fx.Recommender("gd", rank_by="rating", n_iter=steps)
    case.time(f"{steps} gradient steps, ex8 movies", lambda: model.fit(ratings))
    assert model.cost_history_[-1] == pytest.approx(case.peer("dense NumPy", descend, floor=25))
