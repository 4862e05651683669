"""The recommender's public face."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import numpy as np

from fastx8._base.checks import check_flag, check_integer, check_threads, read_only
from fastx8._base.estimator import Estimator, State
from fastx8._kernels.runtime import thread_limit
from fastx8.inputs import Events, Ratings, as_ids, as_item_features, as_values
from fastx8.recommend.arguments import as_events, as_ratings, pair_codes
from fastx8.recommend.audience import likeliest_users
from fastx8.recommend.factors import ITEMS, USERS
from fastx8.recommend.forgetting import forgotten
from fastx8.recommend.item_filter import Id, Ids, ItemFilter, listed_ids
from fastx8.recommend.lists import Request, find_users, known_codes
from fastx8.recommend.merging import standard_times, unknown_time
from fastx8.recommend.model import Model
from fastx8.recommend.ranking.reasons import contributions
from fastx8.recommend.results import (
    Factors,
    IndexVectors,
    LikelyUsers,
    Reasons,
    Recommendations,
    SimilarItems,
)
from fastx8.recommend.settings import check_settings, refuse_rating_settings
from fastx8.recommend.solvers.sweeps import Callback
from fastx8.recommend.state import from_state, to_state
from fastx8.recommend.training import BlockedEvents, train_on_events, train_on_ratings
from fastx8.recommend.training_set import LocalTrainingSet, TrainingSet
from fastx8.recommend.updating import with_entries, with_features

if TYPE_CHECKING:
    from sklearn.utils import Tags


class Recommender(Estimator):
    """Recommends items from ratings or events, and predicts ratings.

    A list is ordered by a weighted sum of signals, such as what goes with the person's history
    and what is popular now. The weights are learned from the training data. Ratings also get a
    matrix factorisation, to which `solver`, `n_factors`, `n_iter`, `reg` and `learning_rate` apply.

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
    use_time : bool
        Whether the ranking uses the timestamps, if there are any.

    Attributes
    ----------
    user_ids_, item_ids_ : ndarray
        The known users and items, sorted.
    user_counts_, item_counts_ : ndarray
        The number of items of each user, and of users of each item.
    weights_ : dict of str to float
        The weight of each signal; see `set_weights`.
    history_ : Ratings or Events
        All that the model has learned from, with repeats merged.
    ratings_ : Ratings
        The same, for a model of ratings.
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
        use_time: bool = True,
    ) -> None:
        self.solver = solver
        self.rank_by = rank_by
        self.n_factors = n_factors
        self.n_iter = n_iter
        self.reg = reg
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.n_threads = n_threads
        self.use_time = use_time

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
        item_features: Any = None,
        validation: Any = None,
        callback: Callback | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Learn from ratings or events. A fit that fails or is stopped leaves the previous model.

        Parameters
        ----------
        X : Ratings, Events, frame, or array-like of shape (n, 2)
            A frame must hold ratings. An array is (user, item) pairs.
        y : array-like of shape (n,), optional
            The pairs' ratings.
        item_features : mapping, frame or ItemFeatures, optional
            {item: tags} or {item: vector}; a table of tags, categories and numbers; or what
            `read_item_features` gives. An item that has only features can be listed too.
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
        features = None if item_features is None else as_item_features(item_features)
        with self._lock, self._threads():
            if isinstance(X, Events | BlockedEvents):
                refuse_rating_settings(settings, y=y, validation=validation, callback=callback)
                model = train_on_events(X, features, settings, progress)
            else:
                data = X if isinstance(X, TrainingSet) else LocalTrainingSet(as_ratings(X, y, "X"))
                if validation is not None:
                    validation = as_ratings(validation, None, "validation", data.id_columns)
                model = train_on_ratings(data, features, settings, validation, callback, progress)
            if features is not None:
                model = with_features(model, features)
            self._model = model
        return self

    def update(self, X: Any = None, y: Any = None, *, item_features: Any = None) -> Self:
        """Take in new users, items, ratings or events, without a full fit.

        The next list of each of these users reflects them. The counts of events add up.

        A rating replaces the model's own for that pair, unless its timestamp is earlier. One that
        lies far outside the range seen so far is refused, and the model stays as it was. A thread
        that reads meanwhile sees the old model or the new one.

        Parameters
        ----------
        X, y
            As for `fit`. A model of events also takes a frame of events, or pairs alone or with
            their counts. Entries without timestamps are as late as any so far.
        item_features : optional
            As for `fit`, for new or changed items. Tags that the fit did not have are ignored.

        Returns
        -------
        self
        """
        if X is None and (item_features is None or y is not None):
            raise ValueError("update needs ratings or events, or item_features=")
        with self._lock, self._threads():
            model = self._fitted()
            if item_features is not None:
                model = with_features(model, as_item_features(item_features))
            if X is not None and model.rating is None:
                model = with_entries(model, as_events(X, y, model.id_columns))
            elif X is not None:
                model = with_entries(model, as_ratings(X, y, "X", model.id_columns))
            self._model = model
        return self

    def forget(self, users: Ids | None = None, items: Ids | None = None, pairs: Any = None) -> Self:
        """Remove users, items or single entries, without a full fit. Unknown ids are ignored.

        The model then holds neither their ids nor their entries, and nor does a file that it is
        saved to. A user or item that loses its last entry goes too. What was learned about the
        other items still reflects them until the next `fit`.

        Parameters
        ----------
        users, items : id or iterable of ids, optional
        pairs : array-like of shape (n, 2), frame, Ratings or Events, optional
            Rows of (user, item). All events of a pair go.

        Returns
        -------
        self
        """
        if users is None and items is None and pairs is None:
            raise ValueError("forget needs users=, items= or pairs=")
        with self._lock, self._threads():
            model = self._fitted()
            user_codes, item_codes = (
                index.find(listed_ids([] if ids is None else ids, f"{index.role}s"))
                for index, ids in zip(model.indexes, (users, items), strict=True)
            )
            both = pair_codes(model, [] if pairs is None else pairs)
            self._model = forgotten(model, user_codes, item_codes, both)
        return self

    def set_weights(self, **weights: float) -> Self:
        """Change some of the ranking's weights, until the next `fit`.

        Parameters
        ----------
        **weights : float
            By their names in `weights_`. At weight 1, a signal gives its best item for a user a
            score of about 1. Zero turns it off, and saves its time.

        Returns
        -------
        self
        """
        with self._lock:
            model = self._fitted()
            self._model = replace(model, ranking=model.ranking.with_weights(weights))
        return self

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
            codes = pair_codes(model, pairs)
            predicted = model.rating_model().predict(*codes)
        return (predicted, model.rating_model().std(*codes)) if return_std else predicted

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
            X = as_ratings(X, y, "X", self._fitted().id_columns)
            y = X.values
        truth, predicted = as_values(y, "y").astype(float), self.predict(X)
        if truth.size != predicted.size or not truth.size:
            raise ValueError(f"got {predicted.size} pairs and {truth.size} ratings to score")
        missed, variance = np.mean((truth - predicted) ** 2), truth.var()
        return float(1 - missed / variance) if variance else float(missed == 0)

    def _request(self, *options: Any) -> Request:
        model = self._fitted()
        request = Request(model, model.shelves, *options)
        if not request.include_rated:
            model.require_whole()
        return request

    def recommend(
        self,
        users: Ids | None = None,
        n: int = 10,
        *,
        among: Ids | Mapping[Any, Ids] | None = None,
        exclude: Ids | Mapping[Any, Ids] | None = None,
        min_ratings: int = 0,
        include_rated: bool = False,
        item_filter: ItemFilter | None = None,
        niche: float = 0.0,
        because_of: bool = False,
    ) -> Recommendations:
        """List each user's best items. Lists are exact, with ties in item order.

        Parameters
        ----------
        users : id or iterable of ids, optional
            By default everyone, or the users of an `among` mapping. An unknown user gets the
            general list.
        n : int
            A list is shorter when too few items are left.
        among, exclude : iterable of ids, or mapping from user to ids, optional
            The only items that may be listed, and items that may not.
        min_ratings : int
            Leave out items with fewer users.
        include_rated : bool
            Allow items of the user's own history, as for things that are bought again.
        item_filter : ItemFilter, optional
            Rules that many calls share, and limits by category.
        niche : float
            From -1, which favours popular items, to 1, which favours rare ones.
        because_of : bool
            Name the item of the history that adds most to each score.

        Returns
        -------
        Recommendations
        """
        request = self._request(
            n, among, exclude, min_ratings, item_filter, niche, include_rated, because_of
        )
        with self._threads():
            return request.all_at_once(*find_users(request.model.indexes[USERS], users, among))

    def recommend_batches(
        self,
        users: Ids | None = None,
        n: int = 10,
        *,
        among: Ids | Mapping[Any, Ids] | None = None,
        exclude: Ids | Mapping[Any, Ids] | None = None,
        min_ratings: int = 0,
        include_rated: bool = False,
        item_filter: ItemFilter | None = None,
        niche: float = 0.0,
        because_of: bool = False,
        batch_size: int | None = None,
    ) -> Iterator[Recommendations]:
        """As `recommend`, some users at a time, all from the model as it is now.

        Parameters
        ----------
        users, n, among, exclude, min_ratings, item_filter, niche, include_rated, because_of
            As for `recommend`.
        batch_size : int, optional
            The users in a batch.

        Returns
        -------
        iterator of Recommendations
        """
        request = self._request(
            n, among, exclude, min_ratings, item_filter, niche, include_rated, because_of
        )
        ids, codes = find_users(request.model.indexes[USERS], users, among)
        size = None if batch_size is None else check_integer("batch_size", batch_size)
        return request.batches(ids, codes, size, check_threads(self.n_threads))

    def recommend_for(
        self,
        ratings: Mapping[Any, float] | Ids,
        n: int = 10,
        *,
        among: Ids | None = None,
        exclude: Ids | None = None,
        min_ratings: int = 0,
        include_rated: bool = False,
        item_filter: ItemFilter | None = None,
        niche: float = 0.0,
        because_of: bool = False,
    ) -> Recommendations:
        """List items for someone who is not in the model, which stays as it is.

        Parameters
        ----------
        ratings : mapping or iterable of ids
            A basket or a visit, oldest first; or {item: rating}, or for a model of events
            {item: count}. Nothing gives the general list. Unknown items are ignored.
        n, among, exclude, min_ratings, item_filter, niche, include_rated, because_of
            As for `recommend`, but with no mappings.

        Returns
        -------
        Recommendations
            Its `user` is None.
        """
        model = self._fitted()
        request = Request(
            model,
            model.shelves,
            n,
            among,
            exclude,
            min_ratings,
            item_filter,
            niche,
            include_rated,
            because_of,
        )
        with self._threads():
            return request.for_newcomer(ratings)

    def similar_items(
        self,
        item: Ids,
        n: int = 10,
        *,
        among: Ids | None = None,
        exclude: Ids | None = None,
        min_ratings: int = 0,
        item_filter: ItemFilter | None = None,
    ) -> SimilarItems:
        """List the items that are most like an item, by their links and their vectors.

        Parameters
        ----------
        item : id or iterable of ids
            Several items get a list each.
        n, among, exclude, min_ratings, item_filter
            As for `recommend`, but with no mappings.

        Returns
        -------
        SimilarItems
        """
        model = self._fitted()
        request = Request(
            model, model.similarity_shelves, n, among, exclude, min_ratings, item_filter
        )
        with self._threads():
            return request.similar_to(item)

    def likeliest_users(self, item: Id, n: int = 10, *, include_rated: bool = False) -> LikelyUsers:
        """List the users in whose lists an item scores highest.

        Parameters
        ----------
        item : id
        n : int
        include_rated : bool
            Allow users who already have the item in their history.

        Returns
        -------
        LikelyUsers
        """
        model, n = self._fitted(), check_integer("n", n)
        if not check_flag("include_rated", include_rated):
            model.require_whole()
        code = known_codes(model.indexes[ITEMS], as_ids([item], "item")).item()
        with self._threads():
            return likeliest_users(model, code, n, include_rated)

    def explain(self, user: Id, item: Id) -> Reasons:
        """Split an item's score for a user among the signals and the items of their history.

        Parameters
        ----------
        user, item : id
            An unknown user is explained as in the general list.

        Returns
        -------
        Reasons
            They add up to the `score` that `recommend` gives at `niche=0`.
        """
        model = self._fitted()
        codes = (
            model.indexes[USERS].find([user]),
            known_codes(model.indexes[ITEMS], as_ids([item], "item")),
        )
        with self._threads():
            parts = contributions(model.ranking, model.people, *codes)
        ids = model.indexes[ITEMS].ids
        return Reasons(
            np.array([name for name, _, _ in parts], object),
            np.array([None if source < 0 else ids.item(source) for _, source, _ in parts], object),
            np.array([amount for _, _, amount in parts], float),
        )

    def item_vectors(self) -> IndexVectors:
        """Export the ranking's item vectors, for an index that searches by inner product.

        They hold all of the score but the links. So fetch a few hundred candidates with
        `user_vectors`, and order those with `recommend(among={user: items})`.

        Returns
        -------
        IndexVectors
            They hold until the weights or the model change.
        """
        model = self._fitted()
        return IndexVectors(model.indexes[ITEMS].ids, model.ranking.blend.item_vectors())

    def user_vectors(self, users: Ids | None = None) -> IndexVectors:
        """Give the queries for an index of `item_vectors`.

        Parameters
        ----------
        users : id or iterable of ids, optional
            By default everyone. An unknown user's vector finds the general list.

        Returns
        -------
        IndexVectors
        """
        model = self._fitted()
        ids, codes = find_users(model.indexes[USERS], users)
        with self._threads():
            vectors = model.queries(codes).vectors
        return IndexVectors(ids, np.column_stack([vectors, np.ones(ids.size, np.float32)]))

    def _factors(self, side: int) -> Factors:
        model = self._fitted()
        return Factors(model.indexes[side].ids, *model.rating_model().in_rating_units(side))

    def user_factors(self) -> Factors:
        """Copy the users' side of the rating model.

        Returns
        -------
        Factors
            The ids, (n_users, n_factors) factors and (n_users,) biases.
        """
        return self._factors(USERS)

    def item_factors(self) -> Factors:
        """Copy the items' side of the rating model. To rank with an index, use `item_vectors`.

        Returns
        -------
        Factors
            The ids, (n_items, n_factors) factors and (n_items,) biases.
        """
        return self._factors(ITEMS)

    @property
    def weights_(self) -> dict[str, float]:
        """A copy of the ranking's weights, by name."""
        return dict(self._fitted().ranking.weights)

    @property
    def ratings_(self) -> Ratings:
        """`history_`, for a model of ratings."""
        history = self.history_
        if not isinstance(history, Ratings):
            raise ValueError("this model was fitted on events; they are in history_")
        return history

    @property
    def history_(self) -> Ratings | Events:
        """All that the model has learned from; with timestamps, if all came with one."""
        history = self._fitted().data()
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
        """The number of items of each of `user_ids_`."""
        return read_only(self._fitted().counts[USERS])

    @property
    def item_counts_(self) -> np.ndarray:
        """The number of users of each of `item_ids_`."""
        return read_only(self._fitted().counts[ITEMS])

    @property
    def mean_(self) -> float:
        """The mean of the ratings given to `fit`."""
        return self._fitted().rating_model().scale.mean

    @property
    def rating_range_(self) -> tuple[float, float]:
        """The lowest and the highest rating so far."""
        scale = self._fitted().rating_model().scale
        return scale.low, scale.high

    @property
    def n_factors_(self) -> int:
        """The number of factors of the rating model."""
        return self._fitted().rating_model().factorisation.n_factors

    @property
    def cost_history_(self) -> np.ndarray:
        """After each sweep: the textbook's cost for "gd", else half the squared training error."""
        return read_only(self._fitted().rating_model().cost_history)

    @property
    def validation_history_(self) -> np.ndarray:
        """The validation RMSE after each sweep; empty without validation ratings."""
        return read_only(self._fitted().rating_model().validation_history)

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


def with_history(recommender: Recommender, ratings: Ratings | Events | None) -> Recommender:
    """A copy that only makes lists, for users who have given `ratings`. It learns nothing.

    A worker of a cluster gets the model without any ratings, and adds those of its own users.
    """
    twin = copy(recommender)
    twin._model = recommender._fitted().with_history(ratings)
    return twin
