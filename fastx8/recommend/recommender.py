"""The recommender's public face."""

import math
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastx8._base.checks import check_integer, check_threads, read_only
from fastx8._base.estimator import Estimator, State
from fastx8._kernels.runtime import thread_limit
from fastx8.inputs.columns import as_frame, split_pairs
from fastx8.inputs.rating_values import as_values
from fastx8.inputs.ratings import Ratings
from fastx8.recommend.factors import ITEMS, USERS
from fastx8.recommend.lists import Request, find_users
from fastx8.recommend.model import Model, codes_of
from fastx8.recommend.results import Factors, Recommendations, SimilarItems
from fastx8.recommend.settings import check_settings
from fastx8.recommend.state import from_state, to_state
from fastx8.recommend.training import Callback, train
from fastx8.recommend.training_set import LocalTrainingSet
from fastx8.recommend.updating import updated

# Two updates at once would each start from the old model, and one would be lost.
_updating = threading.Lock()


def _as_ratings(X: Any, y: Any, name: str, id_columns: list | None = None) -> Ratings:
    if isinstance(X, Ratings):
        if y is not None:
            raise ValueError(f"{name} is a Ratings, which holds its own values; leave y out")
        return X
    if y is not None:
        users, items, columns = split_pairs(X, id_columns)
        ratings = Ratings.from_arrays(users, items, y)
        ratings.id_columns = columns
        return ratings
    frame = as_frame(X)
    if frame is not None:
        named = id_columns if id_columns and set(id_columns) <= set(frame.columns) else []
        return Ratings.from_frame(frame, *named)
    raise TypeError(
        f"{name} must be a Ratings, a frame of ratings, or (user, item) pairs with their values "
        f"beside them; got a {type(X).__name__} alone. For a matrix, use Ratings.from_matrix"
    )


class Recommender(Estimator):
    """Predicts ratings and recommends items, by matrix factorisation.

    Parameters
    ----------
    solver : "bayes" is the most accurate and needs no tuning; "sgd" is the fastest; "als" is
        deterministic least squares; "gd" is the textbook's gradient descent.
    rank_by : "relevance" ranks by what a person is likely to pick and like; "rating" by
        predicted rating alone, and skips fitting the relevance model.
    n_factors : 1 to 256. None here and below lets the solver choose from the data's size.
    n_iter : sweeps over the ratings.
    reg : the penalty on the factors; not for "bayes".
    learning_rate : the step of "gd", or the first step of "sgd".
    random_state : the same seed gives the same model on any number of threads.
    n_threads : the most threads to use; None is every core that the process may use.

    >>> from fastx8.datasets import make_ratings
    >>> rec = Recommender().fit(Ratings.from_arrays(*make_ratings(200, 100, 4000)))
    >>> rec.recommend(7, n=3).rank.tolist()
    [1, 2, 3]
    """

    def __init__(
        self,
        solver: str = "bayes",
        rank_by: str = "relevance",
        n_factors: int | None = None,
        n_iter: int | None = None,
        reg: float | None = None,
        learning_rate: float | None = None,
        random_state: int | None = 0,
        n_threads: int | None = None,
    ) -> None:
        self.solver = solver
        self.rank_by = rank_by
        self.n_factors = n_factors
        self.n_iter = n_iter
        self.reg = reg
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.n_threads = n_threads

    def _fitted(self) -> Model:
        """Each call takes the model once, so an update meanwhile cannot mix old with new."""
        if "_model" not in self.__dict__:
            raise self._not_fitted()
        return self._model

    def _threads(self) -> Any:
        return thread_limit(check_threads(self.n_threads))

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        validation: Any = None,
        callback: Callback | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Fit to `Ratings`, to a frame of ratings, or to (n, 2) pairs with their ratings `y`.

        With `validation` ratings, every solver but "bayes" stops early and keeps its best sweep.
        `callback` gets a `Sweep` after each one, and stops training by returning True. Long work
        shows a progress bar in a terminal; `progress` forces it on or off. A fit that fails or is
        interrupted leaves the previous model in place.
        """
        settings = check_settings(self.get_params())
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function; got {callback!r}")
        with self._threads():
            ratings = _as_ratings(X, y, "X")
            if validation is not None:
                validation = _as_ratings(validation, None, "validation", ratings.id_columns)
            indexes = ratings.user_index, ratings.item_index
            data = LocalTrainingSet(ratings)
            model = train(data, indexes, settings, validation, callback, progress)
        self._model = replace(model, rated=ratings.by_user, id_columns=ratings.id_columns)
        return self

    def update(self, X: Any, y: Any = None) -> Self:
        """Take in new users, new items and changed ratings, given as to `fit`, without a full fit.

        A thread that reads meanwhile sees the old model or the new one.
        """
        with _updating, self._threads():
            model = self._fitted()
            self._model = updated(model, _as_ratings(X, y, "X", model.id_columns))
        return self

    def _codes(self, model: Model, pairs: Any) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(pairs, Ratings):
            return codes_of(pairs, model.indexes)
        users, items, _ = split_pairs(pairs, model.id_columns)
        return model.indexes[USERS].find(users), model.indexes[ITEMS].find(items)

    def predict(self, pairs: Any, return_std: bool = False) -> Any:
        """(n,) predicted ratings for n rows of (user, item), or for each rating of a `Ratings`.

        They are clipped to the range seen in training. An unseen user or item gets the baseline
        from what is known. `return_std` adds each rating's standard deviation, for "bayes".
        """
        model = self._fitted()
        with self._threads():
            codes = self._codes(model, pairs)
            predicted = model.rating.predict(model.scale, *codes)
        return (predicted, model.spread(*codes)) if return_std else predicted

    def score(self, X: Any, y: Any = None) -> float:
        """R² of the predictions, as scikit-learn's regressors give it: higher is better."""
        if y is None or isinstance(X, Ratings):
            X = _as_ratings(X, y, "X", self._fitted().id_columns)
            y = X.values
        truth, predicted = as_values(y, "y").astype(float), self.predict(X)
        if truth.size != predicted.size or not truth.size:
            raise ValueError(f"got {predicted.size} pairs and {truth.size} ratings to score")
        missed, variance = np.mean((truth - predicted) ** 2), truth.var()
        return float(1 - missed / variance) if variance else float(missed == 0)

    def _request(self, include_rated: bool, *options: Any) -> Request:
        request = Request(self._fitted(), *options)
        if not include_rated:
            request.leave_out(request.model.rated_rows())
        return request

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        among: Any = None,
        exclude: Any = None,
        min_ratings: int = 0,
        include_rated: bool = False,
    ) -> Recommendations:
        """The top `n` items for one user, for many, or with None for all. Ties go by item order.

        `among` keeps to the given items. `exclude` is items to leave out for everyone, or a
        mapping from user to items. `min_ratings` leaves out items with fewer ratings. A list is
        shorter than `n` when too few items are left. An unknown user gets the general list.
        """
        request = self._request(include_rated, n, among, exclude, min_ratings)
        with self._threads():
            return request.all_at_once(*find_users(request.model.indexes[USERS], users))

    def recommend_batches(
        self,
        users: Any = None,
        n: int = 10,
        *,
        among: Any = None,
        exclude: Any = None,
        min_ratings: int = 0,
        include_rated: bool = False,
        batch_size: int | None = None,
    ) -> Iterator[Recommendations]:
        """As `recommend`, for `batch_size` users at a time, all from the model as it is now."""
        request = self._request(include_rated, n, among, exclude, min_ratings)
        ids, codes = find_users(request.model.indexes[USERS], users)
        size = None if batch_size is None else check_integer("batch_size", batch_size)
        return request.batches(ids, codes, size, check_threads(self.n_threads))

    def recommend_for(
        self,
        ratings: Mapping[Any, float],
        n: int = 10,
        *,
        among: Any = None,
        exclude: Any = None,
        min_ratings: int = 0,
        include_rated: bool = False,
    ) -> Recommendations:
        """As `recommend`, for someone outside the model with these {item: rating}.

        The model is untouched. No ratings give the general list. Items that the model does not
        know are ignored, and listed in the result's `unknown_items`; its `user` is None.
        """
        request = Request(self._fitted(), n, among, exclude, min_ratings)
        with self._threads():
            return request.for_newcomer(ratings, include_rated)

    def similar_items(
        self,
        item: Any,
        n: int = 10,
        *,
        among: Any = None,
        exclude: Any = None,
        min_ratings: int = 0,
    ) -> SimilarItems:
        """The `n` items most like `item`: the factors' cosine, discounted for few ratings."""
        request = Request(self._fitted(), n, among, exclude, min_ratings, "similarity")
        with self._threads():
            return request.similar_to(item)

    def _factors(self, side: int) -> Factors:
        model = self._fitted()
        k, deviation = model.rating.n_factors, model.scale.deviation
        table = model.rating.sides[side].table[:-1].astype(float)
        factors, biases = table[:, :k] * math.sqrt(deviation), table[:, k] * deviation
        return Factors(model.indexes[side].ids, factors, biases)

    def user_factors(self) -> Factors:
        """A copy of the users' ids, (n_users, k) factors and biases."""
        return self._factors(USERS)

    def item_factors(self) -> Factors:
        """A copy of the items' ids, (n_items, k) factors and biases."""
        return self._factors(ITEMS)

    @property
    def ratings_(self) -> Ratings:
        """The ratings that the model has learned from, without their timestamps."""
        return self._fitted().ratings()

    @property
    def user_ids_(self) -> np.ndarray:
        """The known users, sorted."""
        return self._fitted().indexes[USERS].ids

    @property
    def item_ids_(self) -> np.ndarray:
        """The known items, sorted."""
        return self._fitted().indexes[ITEMS].ids

    @property
    def item_counts_(self) -> np.ndarray:
        """The number of ratings of each of `item_ids_`."""
        return read_only(self._fitted().counts[ITEMS])

    @property
    def mean_(self) -> float:
        """The mean of the ratings given to `fit`."""
        return self._fitted().scale.mean

    @property
    def n_factors_(self) -> int:
        return self._fitted().rating.n_factors

    @property
    def cost_history_(self) -> np.ndarray:
        """After each sweep: the textbook's cost for "gd", else half the squared training error."""
        return read_only(self._fitted().cost_history)

    @property
    def validation_history_(self) -> np.ndarray:
        """The validation RMSE after each sweep; empty without validation ratings."""
        return read_only(self._fitted().validation_history)

    def _to_state(self) -> State:
        return to_state(self._fitted())

    def _restore(self, state: State, version: int) -> None:
        self._model = from_state(state)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=False),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(categorical=True, string=True),
        )
