"""Ways to hold ratings or events out. Events are cut one by one, before repeats are merged."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from fastx8._base.checks import check_integer, check_number, check_seed
from fastx8.inputs import Events, Ratings

Data = TypeVar("Data", Ratings, Events)


def check_data(data: Ratings | Events, name: str = "ratings") -> Ratings | Events:
    if not isinstance(data, Ratings | Events):
        raise TypeError(
            f"{name} must be a Ratings or an Events, as from Ratings.from_frame(df); "
            f"got {type(data).__name__}"
        )
    return data


def _shuffled(ratings: Data, random_state: int | None) -> np.ndarray:
    return np.random.default_rng(check_seed(random_state)).permutation(len(check_data(ratings)))


def _fraction(test_fraction: float) -> float:
    return check_number("test_fraction", test_fraction, 0, 1, open_low=True)


def _split(ratings: Data, held_out: np.ndarray) -> tuple[Data, Data]:
    if held_out.all() or not held_out.any():
        raise ValueError(
            f"this split holds out {held_out.sum():,} of {len(ratings):,} {ratings.noun}; "
            "change test_fraction so that both parts get some"
        )
    return ratings.subset(~held_out), ratings.subset(held_out)


def has_time_order(ratings: Ratings | Events) -> bool:
    times = check_data(ratings).timestamps
    return times is not None and times.min() < times.max()


def train_test_split(
    ratings: Data, test_fraction: float = 0.2, random_state: int | None = 0
) -> tuple[Data, Data]:
    """Hold out the latest share if there are times, and else a random one.

    A model in use predicts the future. A random split lets it learn from that, and flatters it.

    Parameters
    ----------
    ratings : Ratings or Events
    test_fraction : float
        The share to hold out.
    random_state : int or None
        The seed of a random split.

    Returns
    -------
    train, test : Ratings or Events

    Examples
    --------
    >>> events = Events.from_arrays([1, 1, 2, 2], [7, 8, 7, 7], timestamps=[10, 20, 30, 40])
    >>> train_test_split(events, 0.25)[1].timestamps.tolist()
    [40]
    """
    seed = check_seed(random_state)
    if has_time_order(ratings):
        return time_split(ratings, test_fraction)
    return random_split(ratings, test_fraction, seed)


def random_split(
    ratings: Data, test_fraction: float = 0.2, random_state: int | None = 0
) -> tuple[Data, Data]:
    """Hold out a random share of all.

    Parameters
    ----------
    ratings : Ratings or Events
    test_fraction : float
        The share to hold out.
    random_state : int or None
        The seed of the choice.

    Returns
    -------
    train, test : Ratings or Events

    Examples
    --------
    >>> train, test = random_split(Ratings.from_arrays(range(10), range(10), range(10)))
    >>> len(train), len(test)
    (8, 2)
    """
    order = _shuffled(ratings, random_state)
    return _split(ratings, order < round(_fraction(test_fraction) * order.size))


def user_split(
    ratings: Data, test_fraction: float = 0.2, random_state: int | None = 0
) -> tuple[Data, Data]:
    """Hold out a random share of each user's. Everyone keeps at least one for training.

    Parameters
    ----------
    ratings : Ratings or Events
    test_fraction : float
        The share to hold out.
    random_state : int or None
        The seed of the choice.

    Returns
    -------
    train, test : Ratings or Events
    """
    order = _shuffled(ratings, random_state)
    counts = ratings.user_counts
    quotas = np.minimum(np.floor(_fraction(test_fraction) * counts + 0.5), counts - 1)
    # Sorting leaves each user's ratings in their own span, in random order within it.
    places = np.argsort(ratings.user_codes * np.int64(order.size) + order)
    return _split(ratings, places < np.repeat(np.cumsum(counts) - counts + quotas, counts))


def time_split(ratings: Data, test_fraction: float = 0.2) -> tuple[Data, Data]:
    """Hold out the latest share. Those of one moment stay together.

    Parameters
    ----------
    ratings : Ratings or Events
    test_fraction : float
        The share to hold out.

    Returns
    -------
    train, test : Ratings or Events
    """
    times = check_data(ratings).timestamps
    if times is None:
        raise ValueError(f"time_split needs {ratings.noun} with timestamps; these have none")
    last_trained = max(times.size - round(_fraction(test_fraction) * times.size) - 1, 0)
    cut = np.partition(times, last_trained)[last_trained]
    # If the cut falls in the last moment, that moment is the test.
    is_last = last_trained < times.size - 1 and cut == times.max()
    return _split(ratings, times >= cut if is_last else times > cut)


def k_folds(
    ratings: Data, n_folds: int = 5, random_state: int | None = 0
) -> Iterator[tuple[Data, Data]]:
    """Make random splits, which between them hold out each rating or event once.

    Parameters
    ----------
    ratings : Ratings or Events
    n_folds : int
    random_state : int or None
        The seed of the choice.

    Returns
    -------
    iterator of (train, test)
    """
    order = _shuffled(ratings, random_state)
    folds = order % check_integer("n_folds", n_folds, 2, order.size)
    return (_split(ratings, folds == fold) for fold in range(n_folds))
