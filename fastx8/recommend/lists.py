"""Turning a request for lists into calls of the top-N kernel, and its codes back into ids."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np

from fastx8._base.checks import check_integer, read_only, require_memory
from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8._kernels.recommend.tables import Embeddings
from fastx8._kernels.recommend.top_n import Barred, Queries, select_top
from fastx8._kernels.runtime import thread_limit
from fastx8.inputs import IdIndex, as_ids, as_values
from fastx8.recommend.factors import ITEMS, USERS
from fastx8.recommend.model import Model
from fastx8.recommend.ranking import Order
from fastx8.recommend.relevance import grade
from fastx8.recommend.results import Recommendations, SimilarItems

_NO_OFFSETS, _NO_ITEMS = read_only(np.zeros(0, np.int64)), read_only(np.zeros(0, np.int32))
_ONE_ENTRY = read_only(np.array([0, 1]))
_NOTHING_BARRED = Barred(_NO_OFFSETS, _NO_ITEMS, _NO_OFFSETS, _NO_ITEMS, _NO_ITEMS)
_FIRST_ROW, _NOBODY = np.zeros(1, np.int32), np.array([None])
_NO_MAPPING = "among and exclude must be sequences of items here; got a mapping"
# A batch is a fraction of a second and a few megabytes, whatever the catalogue's size and n.
_BATCH_PRODUCTS = 10**10
_BATCH_ENTRIES = 2**18


def _is_one_id(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__iter__")


def _listed(ids: Any, name: str) -> np.ndarray:
    """One id, or any iterable of them, as an array."""
    if _is_one_id(ids):
        ids = [ids]
    elif isinstance(ids, Set | Iterator | Mapping) or not hasattr(ids, "__len__"):
        ids = list(ids)
    return as_ids(ids, name)


class Request:
    """The options that all lists share, checked and turned into codes once."""

    def __init__(
        self,
        model: Model,
        n: int,
        among: Any,
        exclude: Any,
        min_ratings: int,
        order: Order = "preference",
    ) -> None:
        self.model, self.barred = model, _NOTHING_BARRED
        self.unknown_items: dict[Any, None] = {}
        self.per_user: dict[Any, np.ndarray] = {}
        self.min_ratings = check_integer("min_ratings", min_ratings, low=0)
        self.candidates: dict[Any, np.ndarray] | None = None
        if order == "similarity" and any(isinstance(x, Mapping) for x in (among, exclude)):
            raise TypeError(_NO_MAPPING)
        if isinstance(among, Mapping):
            self.candidates, among = self._by_user(among, "among"), []
        allowed = None if among is None else np.unique(self._known(among, "among"))
        self.catalogue = model.ranker.catalogue(self.min_ratings, allowed, order)
        sizes = [self.catalogue.items.size, *map(len, (self.candidates or {}).values())]
        self.n = min(check_integer("n", n), max(sizes))
        if exclude is None:
            return
        if isinstance(exclude, Mapping):
            self.per_user = self._by_user(exclude, "exclude")
        else:
            self.barred = self.barred._replace(shared=read_only(self._known(exclude, "exclude")))

    def _codes(self, items: np.ndarray) -> np.ndarray:
        codes = self.model.indexes[ITEMS].find(items)
        if -1 in codes.tolist():
            self.unknown_items.update(dict.fromkeys(items[codes < 0].tolist()))
        return codes

    def _known(self, items: Any, name: str) -> np.ndarray:
        codes = self._codes(_listed(items, name))
        return codes[codes >= 0]

    def _by_user(self, items: Mapping, name: str) -> dict[Any, np.ndarray]:
        # Finding the users refuses ids of the wrong kind, which would silently match nobody.
        self.model.indexes[USERS].find(list(items))
        return {user: np.unique(self._known(own, name)) for user, own in items.items()}

    def _select(self, queries: Queries, barred: Barred) -> tuple[np.ndarray, np.ndarray]:
        return select_top(self.catalogue, queries, barred, self.model.counts[ITEMS].size, self.n)

    def _select_among_own(self, ids: np.ndarray, queries: Queries, barred: Barred) -> np.ndarray:
        best, candidates = np.empty((ids.size, self.n), np.int32), self.candidates or {}
        for row, user in enumerate(ids.tolist()):
            catalogue = self.model.ranker.catalogue(
                self.min_ratings, candidates.get(user, _NO_ITEMS)
            )
            one = queries._replace(codes=queries.codes[row : row + 1])
            own = barred._replace(own_offsets=barred.own_offsets[row:])
            best[row] = select_top(catalogue, one, own, self.model.counts[ITEMS].size, self.n)[0]
        return best

    def _lists(
        self,
        ids: np.ndarray,
        queries: Queries,
        barred: Barred,
        unknown_users: list,
        newcomer: Embeddings | None = None,
    ) -> Recommendations:
        model = self.model
        if self.candidates is None:
            best = self._select(queries, barred)[0]
        else:
            best = self._select_among_own(ids, queries, barred)
        users, codes, items = ids.repeat(self.n), queries.codes.repeat(self.n), best.ravel()
        ranks = np.arange(1, self.n + 1, dtype=np.int32)
        if ids.size != 1:
            ranks = ranks[None].repeat(ids.size, axis=0).ravel()
        if self.n and -1 in best[:, -1].tolist():
            found = items >= 0
            users, codes, items, ranks = users[found], codes[found], items[found], ranks[found]
        ratings = model.rating.predict(codes, items, newcomer)
        item_ids = model.indexes[ITEMS].ids.take(items)
        return Recommendations(
            users, item_ids, ranks, ratings, unknown_users, list(self.unknown_items)
        )

    def leave_out(self, rated: SparseRows) -> None:
        """Bar each user's rated items; `rated` has a row for each user code."""
        self.barred = Barred(rated.offsets, rated.partners, *self.barred[2:])

    def for_users(self, ids: np.ndarray, codes: np.ndarray) -> Recommendations:
        barred = self.barred
        if self.per_user and ids.size:
            own = [self.per_user.get(user, _NO_ITEMS) for user in ids.tolist()]
            offsets = offsets_from(np.array([items.size for items in own]))
            barred = barred._replace(
                own_offsets=read_only(offsets), own=read_only(np.concatenate(own))
            )
        unknown = ids[codes < 0].tolist() if -1 in codes.tolist() else []
        return self._lists(ids, self.model.ranker.users(codes), barred, unknown)

    def batch_size(self) -> int:
        by_time = _BATCH_PRODUCTS // max(self.catalogue.tiles.size, 1)
        return max(min(by_time, _BATCH_ENTRIES // max(self.n, 1)), 256 if self.n < 1024 else 1)

    def batches(
        self,
        ids: np.ndarray,
        codes: np.ndarray,
        size: int | None = None,
        n_threads: int | None = None,
    ) -> Iterator[Recommendations]:
        size = size or self.batch_size()
        for start in range(0, ids.size, size):
            with thread_limit(n_threads):
                batch = self.for_users(ids[start : start + size], codes[start : start + size])
            yield batch

    def all_at_once(self, ids: np.ndarray, codes: np.ndarray) -> Recommendations:
        if ids.size <= 1 or ids.size <= self.batch_size():
            return self.for_users(ids, codes)
        most = ids.size * self.n
        require_memory(28 * most, f"listing {self.n:,} items for {ids.size:,} users at once")
        dtypes = ids.dtype, self.model.indexes[ITEMS].ids.dtype, np.int32, np.float64
        columns, filled, unknown_users = [np.empty(most, dtype) for dtype in dtypes], 0, []
        for batch in self.batches(ids, codes):
            for column, part in zip(columns, batch.to_dict().values(), strict=True):
                column[filled : filled + len(batch)] = part
            filled += len(batch)
            unknown_users += batch.unknown_users
        user, item, rank, rating = (column[:filled] for column in columns)
        return Recommendations(user, item, rank, rating, unknown_users, list(self.unknown_items))

    def for_newcomer(self, ratings: Any, include_rated: bool) -> Recommendations:
        if not hasattr(ratings, "items"):
            raise TypeError(f"ratings must map items to ratings; got {type(ratings).__name__}")
        if self.per_user or self.candidates is not None:
            raise TypeError(_NO_MAPPING)
        model, given = self.model, dict(ratings.items())
        values = model.rating.standardise(as_values(list(given.values()), "ratings"))
        items = self._codes(as_ids(list(given), "items"))
        # In item order, so that the mapping's own order cannot change the rounding.
        order = items.argsort()[np.count_nonzero(items < 0) :]
        items, values = read_only(items[order]), values[order]
        ranker, tastes = model.ranker, model.ranker.user_tastes
        if model.relevance is not None:
            tastes = model.relevance.fold_in(items, grade(values), ranker.item_gram).vectors
        user = model.rating.fold_in(items, values)
        queries = Queries(_FIRST_ROW, user.vectors, ranker.n_factors, tastes, ranker.common_taste)
        if not include_rated:
            self.leave_out(SparseRows(read_only(np.array([0, items.size])), items, values))
        return self._lists(_NOBODY, queries, self.barred, [], user)

    def similar_to(self, item: Any) -> SimilarItems:
        index = self.model.indexes[ITEMS]
        code = int(index.find([item])[0])
        if code < 0:
            raise ValueError(f"item {item!r} is not in the model; add its ratings with update")
        codes = np.array([code], np.int32)
        barred = self.barred._replace(own_offsets=_ONE_ENTRY, own=read_only(codes))
        best, scores = self._select(self.model.ranker.items(codes), barred)
        size = np.count_nonzero(best + 1)
        items, ranks = index.ids.take(best[0, :size]), np.arange(1, size + 1, dtype=np.int32)
        return SimilarItems(items, ranks, scores[0, :size].astype(float), list(self.unknown_items))


def find_users(index: IdIndex, users: Any, among: Any) -> tuple[np.ndarray, np.ndarray]:
    """The ids and codes of one user or of many; with None, of all that have candidates."""
    if users is None and isinstance(among, Mapping):
        users = list(among)
    if users is None:
        return index.ids, np.arange(len(index), dtype=np.int32)
    ids = _listed(users, "users")
    codes = index.find(ids)
    return ids.astype(index.ids.dtype, copy=False), codes
