"""How good the top-N lists are, beside lists of the most popular items."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastx8._base.checks import check_flag, check_integer, check_number
from fastx8.inputs import ByUser, Events, Ratings
from fastx8.metrics.baselines import popular, popular_now, same_for_all
from fastx8.metrics.overlap import also_in, holds
from fastx8.metrics.splits import check_data
from fastx8.recommend import Recommender

_BATCH_ENTRIES = 2**20
# The ends of the rating scale are taken this far in, so that stray ratings cannot move them.
_STRAY_SHARE = 0.001

# The entries of some lists: each one's user and item as ids, and its rank from 1.
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]


class ListScores(NamedTuple):
    """How good one way of listing is.

    Attributes
    ----------
    precision, recall, ndcg : float
        Means over the users.
    coverage : float
        The share of all known items that some list holds.
    """

    precision: float
    recall: float
    ndcg: float
    coverage: float


class RankingScores(NamedTuple):
    """The result of `ranking_scores`.

    Attributes
    ----------
    model, popular : ListScores
        Of the model's lists, and of listing the items that most users had in training.
    n_users : int
        The users with a relevant test item, over whom the scores are averaged.
    relevant : float or None
        The least rating that made a hit; None for events.
    popular_now : ListScores or None
        Of listing those that most had of late; None if training had no times.
    n_new_users : int
        Those of `n_users` that training lacked. They got the general list.
    n_trained : int
        Relevant test pairs that were trained on. No list could hold them, so they were left out.
    """

    model: ListScores
    popular: ListScores
    n_users: int
    relevant: float | None
    popular_now: ListScores | None
    n_new_users: int
    n_trained: int


def score_lists(batches: Iterable[Entries], liked: ByUser, n: int, n_items: int) -> ListScores:
    """Score lists of up to `n` for the users of `liked`, whose items are the relevant ones."""
    hits, gains, shown = np.zeros(liked.n_users), np.zeros(liked.n_users), set()
    for user_ids, item_ids, ranks in batches:
        users = liked.user_index.find(user_ids)
        hit = holds(liked, users, liked.item_index.find(item_ids))
        np.add.at(hits, users[hit], 1)
        np.add.at(gains, users[hit], 1 / np.log2(ranks[hit] + 1))
        shown.update(item_ids.tolist())
    wanted = np.minimum(liked.user_counts, n)
    ideal = np.cumsum(1 / np.log2(np.arange(wanted.max()) + 2))[wanted - 1]
    means = (float(np.mean(x)) for x in (hits / n, hits / liked.user_counts, gains / ideal))
    return ListScores._make([*means, len(shown) / n_items])


def _usual_threshold(ratings: np.ndarray) -> float:
    """Three quarters of the way up the scale, but no higher than the upper quartile."""
    sample = np.sort(ratings[:: max(ratings.size // 10**6, 1)])
    n_stray = min(int(_STRAY_SHARE * sample.size) + 1, sample.size // 10)
    low, high = float(sample[n_stray]), float(sample[-1 - n_stray])
    return min(low + 0.75 * (high - low), float(sample[3 * sample.size // 4]))


def _baseline_lists(
    order: np.ndarray, train: ByUser, users: np.ndarray, n: int, include_rated: bool
) -> Iterator[Entries]:
    n = min(n, order.size)
    size = max(_BATCH_ENTRIES // n, 1)
    for ids in np.split(users, range(size, users.size, size)):
        top = same_for_all(order, n, train.user_index.find(ids), None if include_rated else train)
        rows, places = np.nonzero(top >= 0)
        yield ids[rows], train.item_ids[top[rows, places]], places + 1


def ranking_scores(
    recommender: Recommender,
    test: Ratings | Events,
    n: int = 10,
    relevant: float | None = None,
    *,
    include_rated: bool = False,
) -> RankingScores:
    """Measure precision, recall, NDCG and coverage, for a model and for lists of popular items.

    Parameters
    ----------
    recommender : Recommender
        Fitted on one machine.
    test : Ratings or Events
        Every test event is a hit.
    n : int
        The length of each list.
    relevant : float, optional
        The least test rating that is a hit. By default that is three quarters of the way up the
        training scale, which is 4 on a scale of 1 to 5, but no more than the upper quartile.
    include_rated : bool
        Let lists hold what a user had in training, and count it as a hit if it comes again.

    Returns
    -------
    RankingScores

    Examples
    --------
    >>> import fastx8 as fx
    >>> ratings = fx.Ratings.from_arrays(*fx.datasets.make_ratings(200, 100, 4000))
    >>> train, test = fx.metrics.random_split(ratings)
    >>> ranking_scores(fx.Recommender().fit(train), test).relevant
    4.0
    """
    train, n = recommender.history_, check_integer("n", n)
    include_rated = check_flag("include_rated", include_rated)
    if isinstance(test := check_data(test, "test"), Events):
        if relevant is not None:
            raise ValueError("every test event is a hit, so leave out relevant=")
        test = test.merged()
        is_hit = np.ones(len(test), bool)
    else:
        if relevant is None:
            relevant = _usual_threshold((train if isinstance(train, Ratings) else test).values)
        relevant = check_number("relevant", relevant)
        is_hit = test.values >= np.float64(relevant)
        if not is_hit.any():
            raise ValueError(f"no test rating reaches relevant={relevant:g}; pass a lower value")
    is_trained = is_hit & also_in(train, test) & (not include_rated)
    if (is_hit == is_trained).all():
        raise ValueError(
            f"all {is_hit.sum():,} relevant test pairs were trained on, so no list can hold them; "
            "test on data that the model has not seen, or pass include_rated=True"
        )
    liked = test.subset(is_hit & ~is_trained)

    def baseline(order: np.ndarray) -> ListScores:
        lists = _baseline_lists(order, train, liked.user_ids, n, include_rated)
        return score_lists(lists, liked, n, train.n_items)

    batches = recommender.recommend_batches(liked.user_ids, n, include_rated=include_rated)
    recent = popular_now(train)
    counts = np.append(train.user_counts, 0)[train.user_index.find(liked.user_ids)]
    return RankingScores(
        score_lists(((top.user, top.item, top.rank) for top in batches), liked, n, train.n_items),
        baseline(popular(train)),
        liked.n_users,
        relevant,
        None if recent is None else baseline(recent),
        int(np.count_nonzero(counts == 0)),
        int(is_trained.sum()),
    )
