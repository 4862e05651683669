"""Generated star ratings with the heavy tails and the noise of the public movie sets."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from fastx8._base.checks import check_integer, check_seed, require_memory
from fastx8.inputs import MAX_IDS

_N_FACTORS = 32
_RATINGS_PER_BATCH = 2**14

# Standard deviations of log activity and log popularity, near those of MovieLens 10M.
_ACTIVITY_SPREAD = 1.15
_POPULARITY_SPREAD = 1.9

# The parts of a rating, in stars.
_MEAN = 3.6
_USER_BIAS = 0.42
_ITEM_BIAS = 0.42
_TASTE = 0.55
_NOISE = 0.74


class GeneratedRatings(NamedTuple):
    """One entry a rating, in random order: int32 ids from 0, and float32 stars from 1 to 5."""

    users: np.ndarray
    items: np.ndarray
    values: np.ndarray


def make_ratings(
    n_users: int, n_items: int, n_ratings: int, random_state: int | None = 0
) -> GeneratedRatings:
    """Generate exactly `n_ratings` ratings of distinct (user, item) pairs.

    Activity and popularity are log-normal. A rating is a user bias plus an item bias plus 32
    factors of falling strength plus noise, rounded to whole stars; people lean towards items that
    they will like. Every user appears if there are enough ratings; an obscure item may get none.
    Time and memory grow with the number of ratings and of ids, never with their product.

    Parameters
    ----------
    n_users, n_items, n_ratings : int
    random_state : int or None
        The seed.

    Returns
    -------
    GeneratedRatings
        Its `users`, `items` and `values` are the arguments of `Ratings.from_arrays`.

    Examples
    --------
    >>> users, items, values = make_ratings(n_users=500, n_items=300, n_ratings=20_000)
    >>> len(values), float(values.min()), float(values.max())
    (20000, 1.0, 5.0)
    """
    n_users = check_integer("n_users", n_users, high=MAX_IDS)
    n_items = check_integer("n_items", n_items, high=MAX_IDS)
    n_ratings = check_integer("n_ratings", n_ratings, high=n_users * n_items)
    require_memory(20 * n_ratings + 400 * (n_users + n_items), f"generating {n_ratings:,} ratings")
    rng = np.random.default_rng(check_seed(random_state))
    counts = _activity(rng, n_users, n_items, n_ratings)
    people = _Population(rng, n_users, n_items)

    result = GeneratedRatings(*(np.empty(n_ratings, t) for t in (np.int32, np.int32, np.float32)))
    slots = rng.permutation(n_ratings)
    starts = np.concatenate([[0], np.cumsum(counts)])
    first = 0
    while first < n_users:
        last = min(int(np.searchsorted(starts, starts[first] + _RATINGS_PER_BATCH)), n_users)
        users = np.repeat(np.arange(first, last), counts[first:last])
        nth = np.arange(starts[first], starts[last]) - starts[users]
        items = people.choose(users, nth, counts[users])
        for column, batch in zip(result, (users, items, people.rate(users, items)), strict=True):
            column[slots[starts[first] : starts[last]]] = batch
        first = last
    return result


def _activity(rng: np.random.Generator, n_users: int, n_items: int, n_ratings: int) -> np.ndarray:
    """Each user's number of ratings: at most `n_items`, and `n_ratings` in all."""
    weights = rng.lognormal(0, _ACTIVITY_SPREAD, n_users)
    counts = np.full(n_users, int(n_ratings >= n_users))
    while missing := n_ratings - counts.sum():
        weights[counts == n_items] = 0
        open_users = np.flatnonzero(weights)
        counts[open_users] += rng.multinomial(missing, weights[open_users] / weights.sum())
        np.minimum(counts, n_items, out=counts)
    return counts


class _Population:
    """Users in communities of similar taste, each with its own order of popularity."""

    def __init__(self, rng: np.random.Generator, n_users: int, n_items: int) -> None:
        def normal(*shape: int) -> np.ndarray:
            return rng.standard_normal(shape, dtype=np.float32)

        n_communities = min(n_users // 20, 2**22 // n_items, 250) + 2
        strength = 1 / np.sqrt(np.arange(1, _N_FACTORS + 1, dtype=np.float32))
        strength /= np.linalg.norm(strength)
        centres, popularity = normal(n_communities, _N_FACTORS), normal(n_items)

        self.rng = rng
        self.community = rng.integers(n_communities, size=n_users)
        self.user_factors = 0.6 * centres[self.community] + 0.8 * normal(n_users, _N_FACTORS)
        self.item_factors = strength * normal(n_items, _N_FACTORS)
        self.user_bias = _USER_BIAS * normal(n_users)
        self.item_bias = _ITEM_BIAS * (0.3 * popularity + 0.95 * normal(n_items)) - 0.2
        self.noise = _NOISE * np.exp(0.2 * normal(n_users))
        appeal = popularity + 0.4 * np.einsum("ck,ik->ci", centres, self.item_factors)
        self.charts = np.argsort(-appeal, axis=1, kind="stable").astype(np.int32)

    def choose(self, users: np.ndarray, nth: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Each user's `nth` of `counts` items. Places in the chart rise strictly: none repeats."""
        quantile = (nth + self.rng.random(len(users))) / counts
        spare = self.charts.shape[1] - counts
        skipped = ndtr(ndtri(quantile) - _POPULARITY_SPREAD) * (spare + 1)
        return self.charts[self.community[users], nth + np.minimum(skipped.astype(int), spare)]

    def rate(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        factors = self.user_factors.take(users, axis=0), self.item_factors.take(items, axis=0)
        stars = _TASTE * np.einsum("rk,rk->r", *factors)
        stars += _MEAN + self.user_bias[users] + self.item_bias[items]
        stars += self.noise[users] * self.rng.standard_normal(len(users), dtype=np.float32)
        return np.clip(np.rint(stars), 1, 5)
