"""The textbook's collaborative-filtering cost, its gradient, and the gradient check."""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from fastx8._base.checks import check_number, check_seed
from fastx8._kernels.recommend.gradient import Objective
from fastx8._kernels.recommend.tables import MAX_FACTORS
from fastx8.inputs import Ratings, check_ratings

# An optimiser calls `cost_and_gradient` over and over on the same ratings.
_objectives: WeakKeyDictionary[Ratings, Objective] = WeakKeyDictionary()


def _as_factors(factors: ArrayLike, n_rows: int, role: str) -> np.ndarray:
    array = np.asarray(factors)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{role}_factors must be numbers; got dtype {array.dtype}")
    if array.ndim != 2 or len(array) != n_rows or not 1 <= array.shape[1] <= MAX_FACTORS:
        raise ValueError(
            f"{role}_factors must have a row for each of the {n_rows} {role}s and 1 to "
            f"{MAX_FACTORS} columns; got shape {array.shape}"
        )
    return np.ascontiguousarray(array, np.float64)


def cost_and_gradient(
    item_factors: ArrayLike, user_factors: ArrayLike, ratings: Ratings, reg: float = 0.0
) -> tuple[float, np.ndarray, np.ndarray]:
    """Compute the course's cost, J = ½ Σ (θ·x - y)² + (reg / 2)(Σ‖x‖² + Σ‖θ‖²), and its gradient.

    Parameters
    ----------
    item_factors : array-like of shape (n_items, k)
        In the order of `ratings.item_ids`.
    user_factors : array-like of shape (n_users, k)
        In the order of `ratings.user_ids`.
    ratings : Ratings
        The first sum runs over these alone, as they are.
    reg : float
        The course's λ.

    Returns
    -------
    cost : float
    item_gradient : ndarray of shape (n_items, k)
    user_gradient : ndarray of shape (n_users, k)

    Examples
    --------
    >>> cost_and_gradient([[2.0]], [[3.0]], Ratings.from_arrays([1], [1], [5]), reg=0)
    (0.5, array([[3.]]), array([[2.]]))
    """
    check_ratings(ratings)
    items = _as_factors(item_factors, ratings.n_items, "item")
    users = _as_factors(user_factors, ratings.n_users, "user")
    if items.shape[1] != users.shape[1]:
        raise ValueError(
            f"item_factors has {items.shape[1]} columns and user_factors {users.shape[1]}; "
            "they must have as many"
        )
    reg = check_number("reg", reg, low=0)
    if ratings not in _objectives:
        _objectives[ratings] = Objective(ratings.by_user, ratings.n_items)
    result = _objectives[ratings].evaluate(items, users, reg)
    if not math.isfinite(result[0]):
        raise ValueError("item_factors and user_factors must be finite and small enough to square")
    return result


class GradientCheck(NamedTuple):
    """The result of `check_gradient`.

    Attributes
    ----------
    difference : float
        ‖numeric - analytic‖ / ‖numeric + analytic‖, below 1e-9 when all is well.
    numeric, analytic : ndarray of shape (27,)
        The two gradients, items first.
    """

    difference: float
    numeric: np.ndarray
    analytic: np.ndarray


def check_gradient(reg: float = 1.5, random_state: int | None = 0) -> GradientCheck:
    """Compare the gradient with central differences on 4 items, 5 users and 3 factors.

    Parameters
    ----------
    reg : float
        The course's λ.
    random_state : int or None
        The seed of the small random problem.

    Returns
    -------
    GradientCheck

    Examples
    --------
    >>> check_gradient().difference < 1e-9
    True
    """
    n_items, n_users, n_factors, step = 4, 5, 3, 1e-4
    rng = np.random.default_rng(check_seed(random_state))
    truth = rng.random((n_items, n_factors)) @ rng.random((n_factors, n_users))
    half = rng.permutation(truth.size).reshape(truth.shape) % 2
    ratings = Ratings.from_matrix(truth, mask=half)
    point = rng.standard_normal((n_items + n_users, n_factors))

    def evaluate(factors: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        return cost_and_gradient(factors[:n_items], factors[n_items:], ratings, reg)

    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    rises = [evaluate(point + nudge)[0] - evaluate(point - nudge)[0] for nudge in nudges]
    numeric = np.array(rises) / (2 * step)
    analytic = np.concatenate(evaluate(point)[1:]).ravel()
    difference = np.linalg.norm(numeric - analytic) / np.linalg.norm(numeric + analytic)
    return GradientCheck(float(difference), numeric, analytic)
