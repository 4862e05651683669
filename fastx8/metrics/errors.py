"""How far predicted ratings fall from held-out ones."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fastx8.inputs import IdIndex, Ratings, check_ratings
from fastx8.metrics.overlap import also_in
from fastx8.metrics.splits import k_folds
from fastx8.recommend import Recommender


class RatingErrors(NamedTuple):
    """The result of `rating_errors`.

    Attributes
    ----------
    rmse, mae : float
        Over all the test ratings.
    n_ratings : int
    n_unseen : int
        Test ratings with a user or an item that training lacked.
    n_unseen_users, n_unseen_items : int
        How many such users and items there are.
    n_trained : int or None
        Test pairs that were also trained on, which flatter the errors. None for a model that was
        fitted on a cluster, as it does not hold its ratings.
    """

    rmse: float
    mae: float
    n_ratings: int
    n_unseen: int
    n_unseen_users: int
    n_unseen_items: int
    n_trained: int | None


class CrossValidation(NamedTuple):
    """The result of `cross_validate`.

    Attributes
    ----------
    rmse, mae : float
        The means over the folds.
    folds : list of RatingErrors
    """

    rmse: float
    mae: float
    folds: list[RatingErrors]


def _unseen(index: IdIndex, known: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.append(counts, 0)[IdIndex(known, index.role).find(index.ids)] == 0


def rating_errors(recommender: Recommender, test: Ratings) -> RatingErrors:
    """Measure RMSE and MAE on every test rating, those with unseen users and items too.

    Parameters
    ----------
    recommender : Recommender
        Fitted to ratings.
    test : Ratings

    Returns
    -------
    RatingErrors
    """
    errors = recommender.predict(check_ratings(test, "test")) - test.values
    users = _unseen(test.user_index, recommender.user_ids_, recommender.user_counts_)
    items = _unseen(test.item_index, recommender.item_ids_, recommender.item_counts_)
    n_trained = None
    with suppress(ValueError):  # a model fitted on a cluster has no `ratings_`
        n_trained = int(also_in(recommender.ratings_, test).sum())
    return RatingErrors(
        float(np.sqrt(np.mean(errors**2))),
        float(np.mean(np.abs(errors))),
        len(test),
        int(np.sum(users[test.user_codes] | items[test.item_codes])),
        int(np.count_nonzero(test.user_counts[users])),
        int(np.count_nonzero(test.item_counts[items])),
        n_trained,
    )


def cross_validate(
    recommender: Recommender, ratings: Ratings, n_folds: int = 5, random_state: int | None = 0
) -> CrossValidation:
    """Fit a copy of `recommender` on each of `k_folds`, and measure its rating errors.

    Parameters
    ----------
    recommender : Recommender
        Only its settings are used.
    ratings : Ratings
    n_folds : int
    random_state : int or None
        The seed of the folds.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> from fastx8.datasets import make_ratings
    >>> ratings = Ratings.from_arrays(*make_ratings(200, 100, 4000))
    >>> len(cross_validate(Recommender(solver="als"), ratings, n_folds=3).folds)
    3
    """
    copy = type(recommender)(**recommender.get_params()).set_params(rank_by="rating")
    folds = [
        rating_errors(copy.fit(train), test)
        for train, test in k_folds(check_ratings(ratings), n_folds, random_state)
    ]
    rmse, mae = np.mean([(fold.rmse, fold.mae) for fold in folds], axis=0).tolist()
    return CrossValidation(rmse, mae, folds)
