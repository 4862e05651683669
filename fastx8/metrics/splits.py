"""Ways to hold ratings out. Each gives (train, test)."""

from collections.abc import Iterator

import numpy as np

from fastx8._base.checks import check_integer, check_number, check_seed
from fastx8.inputs import Ratings, check_ratings

Split = tuple[Ratings, Ratings]


def _shuffled(ratings: Ratings, random_state: int | None) -> np.ndarray:
    return np.random.default_rng(check_seed(random_state)).permutation(len(check_ratings(ratings)))


def _fraction(test_fraction: float) -> float:
    return check_number("test_fraction", test_fraction, 0, 1, open_low=True)


def _split(ratings: Ratings, held_out: np.ndarray) -> Split:
    if held_out.all() or not held_out.any():
        raise ValueError(
            f"this split holds out {held_out.sum():,} of {len(ratings):,} ratings; "
            "change test_fraction so that both parts get some"
        )
    return ratings.subset(~held_out), ratings.subset(held_out)


def random_split(
    ratings: Ratings, test_fraction: float = 0.2, random_state: int | None = 0
) -> Split:
    """Hold out a random share of all ratings.

    >>> train, test = random_split(Ratings.from_arrays(range(10), range(10), range(10)))
    >>> len(train), len(test)
    (8, 2)
    """
    order = _shuffled(ratings, random_state)
    return _split(ratings, order < round(_fraction(test_fraction) * order.size))


def user_split(ratings: Ratings, test_fraction: float = 0.2, random_state: int | None = 0) -> Split:
    """Hold out a random share of each user's ratings. Everyone keeps at least one for training."""
    order = _shuffled(ratings, random_state)
    counts = ratings.user_counts
    quotas = np.minimum(np.floor(_fraction(test_fraction) * counts + 0.5), counts - 1)
    # Sorting leaves each user's ratings in their own span, in random order within it.
    places = np.argsort(ratings.user_codes * np.int64(order.size) + order)
    return _split(ratings, places < np.repeat(np.cumsum(counts) - counts + quotas, counts))


def time_split(ratings: Ratings, test_fraction: float = 0.2) -> Split:
    """Hold out the latest share of the ratings. Those made at one moment stay together."""
    times = check_ratings(ratings).timestamps
    if times is None:
        raise ValueError("time_split needs ratings with timestamps; these have none")
    last_trained = max(times.size - round(_fraction(test_fraction) * times.size) - 1, 0)
    return _split(ratings, times > np.partition(times, last_trained)[last_trained])


def k_folds(ratings: Ratings, n_folds: int = 5, random_state: int | None = 0) -> Iterator[Split]:
    """`n_folds` random splits, which between them hold out each rating once."""
    order = _shuffled(ratings, random_state)
    folds = order % check_integer("n_folds", n_folds, 2, order.size)
    return (_split(ratings, folds == fold) for fold in range(n_folds))
