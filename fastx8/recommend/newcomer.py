"""The history of someone who is not in the model, from what `recommend_for` is given."""

from collections.abc import Callable, Set
from typing import Any

import numpy as np

from fastx8.inputs import as_counts, as_ids, as_values
from fastx8.recommend.item_filter import listed_ids
from fastx8.recommend.rating_model import RatingModel
from fastx8.recommend.signals.history import History


def read_picks(
    picks: Any, find: Callable[[np.ndarray], np.ndarray], rating: RatingModel | None
) -> tuple[History, bool]:
    """One row of the items that `find` knows, and whether its values are ratings or counts.

    It is in item order, so that a mapping's own order cannot change the rounding. The items of a
    mapping or a set share one moment.
    """
    if hasattr(picks, "items"):
        given, is_rated = dict(picks.items()), rating is not None
        codes = find(as_ids(list(given), "items"))
        if rating is None:
            values = as_counts(list(given.values()))
            codes[values == 0] = -1
        else:
            values = as_values(list(given.values()), "ratings")
            rating.scale.including(values, rating.n_ratings)  # refuses a stray rating
        order = codes.argsort()[np.count_nonzero(codes < 0) :]
        row = codes[order], values[order], np.zeros(order.size, np.int64)
    else:
        counts: dict[int, int] = {}
        latest, is_rated = {}, False
        for step, code in enumerate(find(listed_ids(picks, "items")).tolist()):
            if code >= 0:
                counts[code], latest[code] = counts.get(code, 0) + 1, step
        known = sorted(counts)
        steps = [0] * len(known) if isinstance(picks, Set) else [latest[code] for code in known]
        values = np.array([counts[code] for code in known], np.float32)
        row = np.array(known, np.int32), values, np.array(steps, np.int64)
    return History(np.array([0, row[0].size]), *row), is_rated
