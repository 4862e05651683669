"""How good the top-N lists are, beside a list of the most popular items."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastx8._base.checks import check_integer, check_number
from fastx8.inputs.ratings import Ratings, check_ratings
from fastx8.recommend import Recommendations, Recommender
from fastx8.recommend.factors import ITEMS, USERS
from fastx8.recommend.lists import Request, find_users


class ListScores(NamedTuple):
    """Means over the users, and the share of all known items that some list holds."""

    precision: float
    recall: float
    ndcg: float
    coverage: float


class RankingScores(NamedTuple):
    """Over the `n_users` with a test rating of `relevant` or more."""

    model: ListScores
    popular: ListScores
    n_users: int
    relevant: float


def score_lists(
    batches: Iterable[Recommendations], liked: Ratings, n: int, n_items: int
) -> ListScores:
    """Score lists of up to `n` for the users of `liked`, whose items are the relevant ones."""
    keys = liked.user_codes * np.int64(liked.n_items) + liked.item_codes
    hits, gains, shown = np.zeros(liked.n_users), np.zeros(liked.n_users), set()
    for batch in batches:
        users, items = liked.user_index.find(batch.user), liked.item_index.find(batch.item)
        asked = users * np.int64(liked.n_items) + items
        hit = (items >= 0) & (keys.take(keys.searchsorted(asked), mode="clip") == asked)
        np.add.at(hits, users[hit], 1)
        np.add.at(gains, users[hit], 1 / np.log2(batch.rank[hit] + 1))
        shown.update(batch.item.tolist())
    wanted = np.minimum(liked.user_counts, n)
    ideal = np.cumsum(1 / np.log2(np.arange(wanted.max()) + 2))[wanted - 1]
    means = (float(np.mean(x)) for x in (hits / n, hits / liked.user_counts, gains / ideal))
    return ListScores._make([*means, len(shown) / n_items])


def ranking_scores(
    recommender: Recommender, test: Ratings, n: int = 10, relevant: float | None = None
) -> RankingScores:
    """Precision, recall, NDCG and coverage at `n`, with rated training items left out of the lists.

    A test rating of `relevant` or more is a hit. By default that is three quarters of the way up
    the training scale: 4 on a scale of 1 to 5. Users unseen in training get the general list.
    """
    model, n = recommender._fitted(), check_integer("n", n)
    if relevant is None:
        relevant = model.scale.low + 0.75 * (model.scale.high - model.scale.low)
    relevant = check_number("relevant", relevant)
    mask = check_ratings(test, "test").values >= np.float64(relevant)
    if not mask.any():
        raise ValueError(f"no test rating reaches relevant={relevant:g}; pass a lower value")
    liked, n_items = test.subset(mask), len(model.indexes[ITEMS])

    by_popularity = Request(model, n, None, None, 0, order="popularity")
    by_popularity.leave_out(model.rated_rows())
    popular = by_popularity.batches(*find_users(model.indexes[USERS], liked.user_ids))
    return RankingScores(
        score_lists(recommender.recommend_batches(liked.user_ids, n), liked, n, n_items),
        score_lists(popular, liked, n, n_items),
        liked.n_users,
        relevant,
    )
