"""Generated clicks, with communities of taste, short visits, repeats and changing fashions."""

from typing import NamedTuple

import numpy as np

from fastx8._base.checks import check_integer, check_seed, require_memory
from fastx8.inputs import MAX_IDS

_BATCH = 2**20
_YEAR_2024, _SECONDS = 1_704_067_200, 365 * 86_400
_ACTIVITY_SPREAD = 1.0
_ITEMS_PER_COMMUNITY = 200
# The chances that an event goes on with the same visit, and that a visit starts among the user's
# own community's items or with what is in fashion. Other visits start anywhere.
_GOES_ON, _OWN_COMMUNITY, _IN_FASHION = 0.6, 0.6, 0.2


class GeneratedEvents(NamedTuple):
    """One entry an event, in time order: int32 ids from 0, and Unix times over a year."""

    users: np.ndarray
    items: np.ndarray
    timestamps: np.ndarray


def make_events(
    n_users: int, n_items: int, n_events: int, random_state: int | None = 0
) -> GeneratedEvents:
    """Generate clicks. Within a visit, each item leads on to one of a few others.

    Parameters
    ----------
    n_users, n_items : int
        The ids to draw from. A quiet user or an obscure item may get no event.
    n_events : int
    random_state : int or None

    Returns
    -------
    GeneratedEvents
        The arguments of `Events.from_arrays`.

    Examples
    --------
    >>> users, items, timestamps = make_events(n_users=500, n_items=300, n_events=20_000)
    >>> len(items), bool((timestamps[1:] >= timestamps[:-1]).all())
    (20000, True)
    """
    n_users = check_integer("n_users", n_users, high=MAX_IDS)
    n_items = check_integer("n_items", n_items, high=MAX_IDS)
    n_events = check_integer("n_events", n_events)
    require_memory(16 * n_events + 32 * (n_users + n_items), f"generating {n_events:,} events")
    rng = np.random.default_rng(check_seed(random_state))
    activity = rng.lognormal(0, _ACTIVITY_SPREAD, n_users).cumsum()
    # An item's place in the order of popularity, modulo their number, is its community.
    n_communities = min(n_items // _ITEMS_PER_COMMUNITY + 4, n_items)
    ids = rng.permutation(n_items).astype(np.int32)

    def skewed(limit: int, size: int) -> np.ndarray:
        return (limit * rng.random(size) ** 3).astype(np.int64)

    result = GeneratedEvents(*(np.empty(n_events, t) for t in (np.int32, np.int32, np.int64)))
    for first in range(0, n_events, _BATCH):
        elapsed = np.arange(first, min(first + _BATCH, n_events)) / n_events
        is_start = rng.random(elapsed.size) >= _GOES_ON
        is_start[0] = True
        starts, visits = np.flatnonzero(is_start), is_start.cumsum() - 1
        users = activity.searchsorted(rng.random(starts.size) * activity[-1])
        kind = rng.random(starts.size)
        own = skewed(n_items // n_communities, starts.size) * n_communities + users % n_communities
        fashion = (elapsed[starts] * n_items / 20).astype(np.int64) - skewed(30, starts.size)
        opening = np.select(
            [kind < _OWN_COMMUNITY, kind < _OWN_COMMUNITY + _IN_FASHION],
            [own, fashion],
            skewed(n_items, starts.size),
        )
        walked = (1 + skewed(8, elapsed.size)).cumsum()
        places = opening[visits] + (walked - walked[starts][visits]) * n_communities
        batch = users[visits], ids[places % n_items], _YEAR_2024 + elapsed * _SECONDS
        for column, values in zip(result, batch, strict=True):
            column[first : first + _BATCH] = values
    return result
