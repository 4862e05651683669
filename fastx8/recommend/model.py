"""A fitted model. It never changes, so what is derived from it cannot go stale."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8.inputs import IdIndex, Ratings
from fastx8.recommend.factors import Factorisation
from fastx8.recommend.merging import codes_of, merge_ratings
from fastx8.recommend.ranking import Ranker
from fastx8.recommend.rating_model import RatingModel
from fastx8.recommend.rating_update import updated_rating_model
from fastx8.recommend.relevance import updated_relevance


@dataclass(frozen=True, eq=False)
class Model:
    """Pairs are (users, items)."""

    indexes: tuple[IdIndex, ...]
    counts: tuple[np.ndarray, ...]
    id_columns: list | None
    # The training ratings, under the same indexes. A fit on a cluster leaves them there.
    history: Ratings | None
    rating: RatingModel
    relevance: Factorisation | None

    def __reduce__(self) -> tuple:
        # The ranker is packed for this CPU, so it stays behind.
        return Model, tuple(getattr(self, field.name) for field in fields(self))

    def held_history(self) -> Ratings:
        if self.history is None:
            raise ValueError(
                "this model was fitted on a cluster and does not hold its ratings; use "
                "fastx8.distributed, recommend_for, or recommend with include_rated=True"
            )
        return self.history

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(self.rating.factorisation, self.relevance, self.counts)

    def with_history(self, ratings: Ratings | None) -> "Model":
        """The same model with other ratings as its history, less those with ids that it lacks."""
        if ratings is None:
            return replace(self, history=None)
        users, items = codes_of(ratings, self.indexes)
        known = (users >= 0) & (items >= 0)
        offsets = offsets_from(np.bincount(users[known], minlength=len(self.indexes[0])))
        rows = SparseRows(offsets, items[known], ratings.values[known])
        times = None if ratings.timestamps is None else ratings.timestamps[known]
        return replace(self, history=Ratings(self.indexes[0], self.indexes[1], rows, times))

    def updated(self, new: Ratings) -> "Model":
        """A new model that also knows these ratings."""
        merge = merge_ratings(self.held_history(), new)
        rating = updated_rating_model(self.rating, merge)
        relevance = self.relevance and updated_relevance(self.relevance, merge, rating.scale)
        users, items = merge.indexes
        history = Ratings(users, items, merge.by_user, merge.times, id_columns=self.id_columns)
        return Model(merge.indexes, merge.counts, self.id_columns, history, rating, relevance)
