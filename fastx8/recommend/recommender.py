"""The recommender's public face."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import numpy as np

from fastx8._base.checks import check_flag, check_integer, check_threads, read_only
from fastx8._base.estimator import Estimator, State
from fastx8._kernels.runtime import thread_limit
from fastx8.inputs import Ratings, as_columns, as_values, split_pairs
from fastx8.recommend.factors import ITEMS, USERS
from fastx8.recommend.lists import Request, find_users
from fastx8.recommend.merging import codes_of, standard_times, unknown_time
from fastx8.recommend.model import Model
from fastx8.recommend.results import Factors, Recommendations, SimilarItems
from fastx8.recommend.settings import check_settings
from fastx8.recommend.solvers.sweeps import Callback
from fastx8.recommend.state import from_state, to_state
from fastx8.recommend.training import train
from fastx8.recommend.training_set import LocalTrainingSet, TrainingSet

if TYPE_CHECKING:
    from sklearn.utils import Tags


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
    frame = as_columns(X)
    if frame is not None:
        named = id_columns if id_columns and set(id_columns) <= set(frame.names or ()) else []
        return Ratings.from_frame(frame, *named)
    raise TypeError(
        f"{name} must be a Ratings, a frame of ratings, or (user, item) pairs with their values "
        f"beside them; got a {type(X).__name__} alone. For a matrix, use Ratings.from_matrix"
    )


class Recommender(Estimator):
    """Predicts ratings and recommends items, by matrix factorisation.

    Parameters
    ----------
    solver : {"bayes", "sgd", "als", "gd"}
        "bayes" is the most accurate and needs no tuning; "sgd" is the fastest; "als" is
        deterministic least squares; "gd" is the textbook's gradient descent.
    rank_by : {"relevance", "rating"}
        "relevance" ranks by what a person is likely to pick and like. "rating" ranks by the
        predicted rating alone, and fits sooner.
    n_factors : int, optional
        1 to 256. None, here and below, lets the solver choose from the data's size.
    n_iter : int, optional
        Sweeps over the ratings.
    reg : float, optional
        The penalty on the factors; not for "bayes".
    learning_rate : float, optional
        The step of "gd", or the first step of "sgd".
    random_state : int or None
        The same seed gives the same model on any number of threads.
    n_threads : int, optional
        The most threads to use; by default every core that the process may use.

    Attributes
    ----------
    user_ids_, item_ids_ : ndarray
        The known users and items, sorted.
    user_counts_, item_counts_ : ndarray
        The number of ratings of each.
    ratings_ : Ratings
        All that the model has learned from.
    mean_ : float
        The mean of the ratings given to `fit`.
    rating_range_ : (float, float)
        The lowest and the highest rating so far.
    n_factors_ : int
    cost_history_, validation_history_ : ndarray of shape (n_sweeps,)

    Examples
    --------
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

    def _threads(self) -> thread_limit:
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
        """Learn from ratings. A fit that fails or is interrupted leaves the previous model.

        Parameters
        ----------
        X : Ratings, frame, or array-like of shape (n, 2)
            Ratings; a pandas, Polars or Arrow table of them; or (user, item) pairs.
        y : array-like of shape (n,), optional
            The pairs' ratings.
        validation : Ratings or frame, optional
            With these, every solver but "bayes" stops early and keeps its best sweep.
        callback : callable, optional
            Gets a `Sweep` after each one, and stops training by returning True.
        progress : bool, optional
            Forces the progress bar on or off. By default long work shows one in a terminal.

        Returns
        -------
        self
        """
        settings = check_settings(self.get_params())
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function; got {callback!r}")
        if progress is not None:
            progress = check_flag("progress", progress)
        with self._lock, self._threads():
            data = X if isinstance(X, TrainingSet) else LocalTrainingSet(_as_ratings(X, y, "X"))
            if validation is not None:
                validation = _as_ratings(validation, None, "validation", data.id_columns)
            self._model = train(data, settings, validation, callback, progress)
        return self

    def update(self, X: Any, y: Any = None) -> Self:
        """Take in new users, new items and changed ratings, without a full fit.

        A rating replaces the model's own for that pair, unless its timestamp is earlier. One that
        lies far outside the range seen so far is refused, and the model stays as it was. A thread
        that reads meanwhile sees the old model or the new one.

        Parameters
        ----------
        X, y
            As for `fit`.

        Returns
        -------
        self
        """
        with self._lock, self._threads():
            model = self._fitted()
            self._model = model.updated(_as_ratings(X, y, "X", model.id_columns))
        return self

    def _codes(self, model: Model, pairs: Any) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(pairs, Ratings):
            return codes_of(pairs, model.indexes)
        users, items, _ = split_pairs(pairs, model.id_columns)
        return model.indexes[USERS].find(users), model.indexes[ITEMS].find(items)

    @overload
    def predict(self, pairs: Any, return_std: Literal[False] = False) -> np.ndarray: ...
    @overload
    def predict(self, pairs: Any, return_std: Literal[True]) -> tuple[np.ndarray, np.ndarray]: ...
    @overload
    def predict(
        self, pairs: Any, return_std: bool
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]: ...

    def predict(
        self, pairs: Any, return_std: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Predict ratings. An unseen user or item is taken for a typical one.

        Parameters
        ----------
        pairs : array-like of shape (n, 2), frame or Ratings
            Rows of (user, item).
        return_std : bool
            Also give each rating's standard deviation; only for the solver "bayes".

        Returns
        -------
        ratings : ndarray of shape (n,)
            Clipped to `rating_range_`.
        std : ndarray of shape (n,)
            Only with `return_std`.
        """
        model, return_std = self._fitted(), check_flag("return_std", return_std)
        with self._threads():
            codes = self._codes(model, pairs)
            predicted = model.rating.predict(*codes)
        return (predicted, model.rating.std(*codes)) if return_std else predicted

    def score(self, X: Any, y: Any = None) -> float:
        """Measure the predictions as scikit-learn's regressors do.

        Parameters
        ----------
        X, y
            Test ratings, given as to `fit`.

        Returns
        -------
        float
            R², so higher is better.
        """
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
        if not check_flag("include_rated", include_rated):
            request.leave_out(request.model.held_history().by_user)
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

        `among` keeps to the given items and `exclude` leaves them out; each may be a mapping from
        user to items. `min_ratings` leaves out items with fewer ratings. A list is shorter than
        `n` when too few items are left. An unknown user gets the general list.
        """
        request = self._request(include_rated, n, among, exclude, min_ratings)
        with self._threads():
            return request.all_at_once(*find_users(request.model.indexes[USERS], users, among))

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
        ids, codes = find_users(request.model.indexes[USERS], users, among)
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
            return request.for_newcomer(ratings, check_flag("include_rated", include_rated))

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
        return Factors(model.indexes[side].ids, *model.rating.in_rating_units(side))

    def user_factors(self) -> Factors:
        """Copy the users' side of the rating model.

        Returns
        -------
        Factors
            The ids, (n_users, n_factors) factors and (n_users,) biases.
        """
        return self._factors(USERS)

    def item_factors(self) -> Factors:
        """Copy the items' side of the rating model.

        Returns
        -------
        Factors
            The ids, (n_items, n_factors) factors and (n_items,) biases.
        """
        return self._factors(ITEMS)

    @property
    def ratings_(self) -> Ratings:
        """The ratings that the model has learned from; with timestamps, if all came with one."""
        history = self._fitted().held_history()
        times = history.timestamps
        if times is not None and times.min() == unknown_time(standard_times(times[:0]).dtype):
            history = copy(history)
            history.timestamps = None
        return history

    @property
    def user_ids_(self) -> np.ndarray:
        """The known users, sorted."""
        return self._fitted().indexes[USERS].ids

    @property
    def item_ids_(self) -> np.ndarray:
        """The known items, sorted."""
        return self._fitted().indexes[ITEMS].ids

    @property
    def user_counts_(self) -> np.ndarray:
        """The number of ratings by each of `user_ids_`."""
        return read_only(self._fitted().counts[USERS])

    @property
    def item_counts_(self) -> np.ndarray:
        """The number of ratings of each of `item_ids_`."""
        return read_only(self._fitted().counts[ITEMS])

    @property
    def mean_(self) -> float:
        """The mean of the ratings given to `fit`."""
        return self._fitted().rating.scale.mean

    @property
    def rating_range_(self) -> tuple[float, float]:
        """The lowest and the highest rating so far."""
        scale = self._fitted().rating.scale
        return scale.low, scale.high

    @property
    def n_factors_(self) -> int:
        """The number of factors of the rating model."""
        return self._fitted().rating.factorisation.n_factors

    @property
    def cost_history_(self) -> np.ndarray:
        """After each sweep: the textbook's cost for "gd", else half the squared training error."""
        return read_only(self._fitted().rating.cost_history)

    @property
    def validation_history_(self) -> np.ndarray:
        """The validation RMSE after each sweep; empty without validation ratings."""
        return read_only(self._fitted().rating.validation_history)

    def _to_state(self) -> State:
        return to_state(self._fitted())

    def _restore(self, state: State, version: int) -> None:
        self._model = from_state(state, version)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=False),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(categorical=True, string=True),
        )


def with_history(recommender: Recommender, ratings: Ratings | None) -> Recommender:
    """A copy that only makes lists, for users who have given `ratings`. It learns nothing.

    A worker of a cluster gets the model without any ratings, and adds those of its own users.
    """
    twin = copy(recommender)
    twin._model = recommender._fitted().with_history(ratings)
    return twin
