"""What a test set has in common with the data that a model learned from."""

import numpy as np

from fastx8.inputs import ByUser


def holds(data: ByUser, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Whether `data` has each pair of a user and an item, given as its codes or -1."""
    starts, stops = data.by_user.offsets[users], data.by_user.offsets[users + 1]
    stops[users < 0] = 0
    # A binary search of all the users' sorted rows at once.
    ends, partners = stops.copy(), data.by_user.partners
    while (open_ := np.flatnonzero(starts < stops)).size:
        middles = (starts[open_] + stops[open_]) // 2
        is_below = partners[middles] < items[open_]
        starts[open_[is_below]] = middles[is_below] + 1
        stops[open_[~is_below]] = middles[~is_below]
    return (starts < ends) & (partners.take(starts, mode="clip") == items)


def also_in(train: ByUser, test: ByUser) -> np.ndarray:
    """Whether each pair of `test` is in `train` too."""
    users = train.user_index.find(test.user_ids)[test.user_codes]
    return holds(train, users, train.item_index.find(test.item_ids)[test.item_codes])
