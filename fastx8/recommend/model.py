"""A fitted model. It never changes, so what is derived from it cannot go stale."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8._kernels.recommend.tables import Embeddings
from fastx8._kernels.signals.queries import Queries
from fastx8.inputs import Events, IdIndex, Ratings
from fastx8.recommend.descriptions import Descriptions
from fastx8.recommend.factors import ITEMS, USERS
from fastx8.recommend.merging import codes_of
from fastx8.recommend.ranking.blend import People
from fastx8.recommend.ranking.ranking import Ranking
from fastx8.recommend.ranking.similarity import Similarity
from fastx8.recommend.rating_model import RatingModel
from fastx8.recommend.relevance import Relevance
from fastx8.recommend.shelves import Shelves
from fastx8.recommend.signals.base import Signal
from fastx8.recommend.signals.history import History, grade
from fastx8.recommend.signals.rating import item_factors, scale_of, signals_of


def factor_signals(rating: RatingModel | None, relevance: Relevance | None) -> dict[str, Signal]:
    signals = signals_of(rating)
    if relevance is not None:
        signals["relevance"] = item_factors(relevance.factorisation.sides[ITEMS])
    return signals


@dataclass(frozen=True, eq=False)
class Model:
    """Pairs are (users, items)."""

    indexes: tuple[IdIndex, ...]
    counts: tuple[np.ndarray, ...]
    id_columns: list | None
    # The ratings, or the events with repeats merged, under the same indexes.
    history: History
    # A fit on a cluster leaves them there, and keeps only a few of each user's.
    is_whole: bool
    # None for events.
    rating: RatingModel | None
    ranking: Ranking
    relevance: Relevance | None = None
    descriptions: Descriptions | None = None

    def __reduce__(self) -> tuple:
        # Shelves are packed for this CPU, so they stay behind.
        return Model, tuple(getattr(self, field.name) for field in fields(self))

    def require_whole(self) -> None:
        if not self.is_whole:
            raise ValueError(
                "this model was fitted on a cluster and does not hold its ratings or events; use "
                "fastx8.distributed, recommend_for, or recommend with include_rated=True"
            )

    def rating_model(self) -> RatingModel:
        if self.rating is None:
            raise ValueError(
                "this model was fitted on events, so it has no ratings to predict; "
                "its lists carry a score"
            )
        return self.rating

    def data(self) -> Ratings | Events:
        """The whole history under its ids."""
        self.require_whole()
        kind = Events if self.rating is None else Ratings
        users, items = self.indexes
        return kind(users, items, self.history.rows, self.history.times, id_columns=self.id_columns)

    @cached_property
    def similarity(self) -> Similarity:
        return Similarity(self.ranking.signals, self.counts[ITEMS])

    @cached_property
    def shelves(self) -> Shelves:
        return Shelves(self.ranking.blend, self.indexes[ITEMS], self.counts[ITEMS])

    @cached_property
    def similarity_shelves(self) -> Shelves:
        return Shelves(self.similarity, self.indexes[ITEMS], self.counts[ITEMS])

    @cached_property
    def people(self) -> People:
        factors = {}
        if self.rating is not None:
            factors["rating"] = self.rating.users.vectors
        if self.relevance is not None:
            factors["relevance"] = self.relevance.directions(
                self.relevance.factorisation.sides[USERS]
            )
        return People.of(self.history, scale_of(self.rating), factors)

    @cached_property
    def queries(self) -> Callable[[np.ndarray], Queries]:
        """The function from users' codes to their queries. The code -1 is someone unknown."""
        return self.ranking.blend.asking(self.people)

    def newcomer(self, history: History, is_rated: bool) -> tuple[Queries, Embeddings | None]:
        """The query for this one row of ratings or counts, and its row of the rating model."""
        scale, user, factors = scale_of(self.rating) if is_rated else None, None, {}
        if self.rating is not None:
            n_rated = history.items.size if is_rated else 0
            values = self.rating.scale.standardise(history.values[:n_rated])
            user = self.rating.fold_in(history.items[:n_rated], values)
            factors["rating"] = user.vectors
        if self.relevance is not None:
            row = self.relevance.fold_in(history.items, grade(history.values, scale))
            factors["relevance"] = self.relevance.directions(row)
        ask = self.ranking.blend.asking(People.of(history, scale, factors))
        return ask(np.zeros(1, np.int32)), user

    def with_history(self, data: Ratings | Events | None) -> "Model":
        """The same model with another history, less the entries with ids that it lacks."""
        if data is None:
            nothing = self.history.take(np.full(len(self.indexes[USERS]), -1))
            return replace(self, history=nothing, is_whole=False)
        self.check_kind(data)
        data = data.merged() if isinstance(data, Events) else data
        users, items = codes_of(data, self.indexes)
        known = (users >= 0) & (items >= 0)
        offsets = offsets_from(np.bincount(users[known], minlength=len(self.indexes[USERS])))
        rows = SparseRows.of(offsets, items[known], data.by_user.values[known])
        times = None if data.timestamps is None else data.timestamps[known]
        return replace(self, history=History(*rows, times), is_whole=True)

    def check_kind(self, data: Ratings | Events) -> None:
        if isinstance(data, Events) != (self.rating is None):
            kind = "Events" if self.rating is None else "Ratings"
            raise TypeError(f"this model was fitted on {kind}; got {type(data).__name__}")
