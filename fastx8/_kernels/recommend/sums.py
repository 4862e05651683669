"""Weighted sums of each user's and each item's ratings, in one pass."""

import numpy as np

from fastx8._kernels.runtime import kernel
from fastx8._kernels.runtime.vectors import at


@kernel()
def weighted_sums(
    by_user: tuple, user_weights: np.ndarray, item_weights: np.ndarray, centre: float
) -> tuple[np.ndarray, np.ndarray]:
    """(n_users, 2) and (n_items, 2): the sums of w and of w · (rating - centre) over each row.

    w is the weight of the rating's other side.
    """
    offsets, items, values = by_user
    of_users, of_items = np.zeros((user_weights.size, 2)), np.zeros((item_weights.size, 2))
    for user, user_weight in enumerate(user_weights):
        weights = ratings = 0.0
        for entry in range(offsets[user], offsets[user + 1]):
            item, value = np.uint32(at(items, entry)), at(values, entry) - centre
            weights += item_weights[item]
            ratings += item_weights[item] * value
            of_items[item, 0] += user_weight
            of_items[item, 1] += user_weight * value
        of_users[user, 0], of_users[user, 1] = weights, ratings
    return of_users, of_items
