"""How far predicted ratings fall from held-out ones."""

from typing import Any, NamedTuple

import numpy as np

from fastx8.inputs.ratings import Ratings, check_ratings
from fastx8.metrics.splits import k_folds
from fastx8.recommend import Recommender
from fastx8.recommend.model import codes_of


class RatingErrors(NamedTuple):
    """Errors over all `n_ratings`, of which `n_unseen` have a user or item that training lacked."""

    rmse: float
    mae: float
    n_ratings: int
    n_unseen: int
    n_unseen_users: int
    n_unseen_items: int


class CrossValidation(NamedTuple):
    """The folds' mean RMSE and MAE, and each fold's errors."""

    rmse: float
    mae: float
    folds: list[RatingErrors]


def rating_errors(recommender: Recommender, test: Ratings) -> RatingErrors:
    """RMSE and MAE on every test rating, and how many ratings, users and items were unseen."""
    model = recommender._fitted()
    errors = recommender.predict(check_ratings(test, "test")) - test.values
    unseen_users, unseen_items = (
        np.append(counts, 0)[codes] == 0
        for counts, codes in zip(model.counts, codes_of(test, model.indexes), strict=True)
    )
    return RatingErrors(
        float(np.sqrt(np.mean(errors**2))),
        float(np.mean(np.abs(errors))),
        len(test),
        int((unseen_users | unseen_items).sum()),
        np.unique(test.user_codes[unseen_users]).size,
        np.unique(test.item_codes[unseen_items]).size,
    )


def cross_validate(
    recommender: Recommender, ratings: Ratings, n_folds: int = 5, random_state: int | None = 0
) -> CrossValidation:
    """Fit a copy of `recommender` on each of `k_folds`, and measure its rating errors.

    >>> from fastx8.datasets import make_ratings
    >>> ratings = Ratings.from_arrays(*make_ratings(200, 100, 4000))
    >>> len(cross_validate(Recommender(solver="als"), ratings, n_folds=3).folds)
    3
    """
    params: dict[str, Any] = recommender.get_params() | {"rank_by": "rating"}
    copy = type(recommender)(**params)
    folds = [
        rating_errors(copy.fit(train), test)
        for train, test in k_folds(ratings, n_folds, random_state)
    ]
    rmse, mae = np.mean([(fold.rmse, fold.mae) for fold in folds], axis=0).tolist()
    return CrossValidation(rmse, mae, folds)
