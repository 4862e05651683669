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


def sparse(X, Theta, ratings, residual, reg):
    """The fastest peer, which works on the observed ratings alone. `residual` is its scratch."""
    users = np.repeat(np.arange(len(Theta)), np.diff(residual.indptr))
    products = np.einsum("nk,nk->n", X.take(residual.indices, 0), Theta.take(users, 0))
    residual.data = products - ratings
    cost = (residual.data @ residual.data + reg * (np.vdot(X, X) + np.vdot(Theta, Theta))) / 2
    return cost, residual.T @ Theta + reg * X, residual @ X + reg * Theta


def dense(X, Theta, Y, R, reg):
    return from_residual((X @ Theta.T - Y) * R, X, Theta, reg)


def test_cost_and_gradient(case, course):
    Y, R, X, Theta = course
    ratings = fx.Ratings.from_matrix(Y, mask=R)
    residual = ratings.to_sparse().astype(float)
    work = "`cost_and_gradient`, ex8 movies, 10 factors"
    ours = case.time(work, lambda: fx.cost_and_gradient(X, Theta, ratings, 10))
    for theirs in (
        case.peer(
            "`scipy.sparse`", lambda: sparse(X, Theta, ratings.values, residual, 10), floor=8
        ),
        case.peer("dense NumPy", lambda: dense(X, Theta, Y, R, 10), floor=25),
    ):
        for part, expected in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(part, expected, rtol=1e-9, atol=1e-9)


def test_gradient_steps(case, course, small):
    Y, R, _, _ = course
    ratings, steps = fx.Ratings.from_matrix(Y, mask=R), 10 if small else 500

    centred = (Y - (Y.sum(axis=1) / R.sum(axis=1))[:, None]) * R
    residual, observed = ratings.to_sparse().astype(float), centred[ratings.items, ratings.users]

    def descend(objective, *data):
        rng = np.random.default_rng(0)
        X, Theta = (rng.standard_normal((size, 10)) for size in Y.shape)
        for _ in range(steps):
            _, item_grad, user_grad = objective(X, Theta, *data, 10)
            X, Theta = X - 0.003 * item_grad, Theta - 0.003 * user_grad
        return objective(X, Theta, *data, 10)[0]

    model = fx.Recommender("gd", rank_by="rating", n_iter=steps)
    case.time(f"{steps} gradient steps, ex8 movies", lambda: model.fit(ratings))
    for cost in (
        case.peer("`scipy.sparse`", lambda: descend(sparse, observed, residual), floor=8),
        case.peer("dense NumPy", lambda: descend(dense, centred, R), floor=25),
    ):
        assert model.cost_history_[-1] == pytest.approx(cost)
