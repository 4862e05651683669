"""Turning a request for lists into calls of the top-N kernel, and its codes back into ids."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastx8._base.checks import check_flag, check_integer, check_number, require_memory
from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8._kernels.recommend.tables import Embeddings
from fastx8._kernels.runtime import thread_limit
from fastx8._kernels.signals.keys import Listed
from fastx8._kernels.signals.queries import Queries
from fastx8._kernels.signals.top_n import select_top
from fastx8.inputs import IdIndex
from fastx8.recommend.factors import ITEMS, USERS
from fastx8.recommend.item_filter import ItemFilter, is_one_id, listed_ids
from fastx8.recommend.model import Model
from fastx8.recommend.newcomer import read_picks
from fastx8.recommend.ranking.reasons import strongest_causes
from fastx8.recommend.ranking.selection import select_by_quota, select_candidates
from fastx8.recommend.results import Recommendations, SimilarItems
from fastx8.recommend.shelves import Shelves

_NO_ITEMS, _NOBODY, _FIRST_ROW = np.zeros(0, np.int32), np.array([None]), np.zeros(1, np.int32)
# A batch is a fraction of a second and some megabytes, whatever the catalogue's size and n.
_BATCH_PRODUCTS = 5 * 10**10
_BATCH_ENTRIES = 2**18
_BATCH_USERS = 2**12
# Up to this many excluded items are barred user by user, which spares packing a catalogue.
_FEW_EXCLUDED = 1000


def _rows(own: list[np.ndarray]) -> SparseRows:
    items = np.concatenate([_NO_ITEMS, *own])
    return SparseRows.of(offsets_from(np.array([row.size for row in own], int)), items, items)


def _beside(
    offsets: np.ndarray, items: np.ndarray, more: SparseRows
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's items, and then those of `more`."""
    return offsets + more.offsets, np.insert(
        items, offsets[1:].repeat(more.counts()), more.partners
    )


class Request:
    """The options that all lists share, checked and turned into codes once."""

    def __init__(
        self,
        model: Model,
        shelves: Shelves,
        n: int,
        among: Any,
        exclude: Any,
        min_ratings: int,
        item_filter: ItemFilter | None,
        niche: float = 0.0,
        include_rated: bool = False,
        because_of: bool = False,
    ) -> None:
        self.model, self.scorer = model, shelves.scorer
        self.include_rated = check_flag("include_rated", include_rated)
        self.because_of = check_flag("because_of", because_of)
        if item_filter is not None and not isinstance(item_filter, ItemFilter):
            raise TypeError(f"item_filter must be an ItemFilter; got {type(item_filter).__name__}")
        self.unknown_items: dict[Any, None] = {}
        self.candidates: dict[Any, np.ndarray] | None = None
        self.excluded = _NO_ITEMS
        self.excluded_by_user: dict[Any, np.ndarray] = {}
        mask = None if among is None and exclude is None else self._narrow(among, exclude)
        min_ratings = check_integer("min_ratings", min_ratings, low=0)
        self.shelf = shelves.get(
            item_filter, min_ratings, check_number("niche", niche, -1, 1), mask
        )
        self.n = min(check_integer("n", n), self.shelf.room)
        if self.candidates is not None:
            self.n = min(self.n, max(map(len, self.candidates.values()), default=0))

    def _narrow(self, among: Any, exclude: Any) -> np.ndarray | None:
        """Note what holds user by user, and return any mask of the items that everyone may get."""
        mask, n_items = None, len(self.model.indexes[ITEMS])
        if isinstance(among, Mapping):
            self.candidates = self._by_user(among, "among")
        elif among is not None:
            mask = np.zeros(n_items, bool)
            mask[self._known(among, "among")] = True
        if isinstance(exclude, Mapping):
            self.excluded_by_user = self._by_user(exclude, "exclude")
        elif exclude is not None:
            self.excluded = self._known(exclude, "exclude")
        if self.excluded.size > _FEW_EXCLUDED:
            mask = np.ones(n_items, bool) if mask is None else mask
            mask[self.excluded], self.excluded = False, _NO_ITEMS
        return mask

    def _codes(self, items: np.ndarray) -> np.ndarray:
        codes = self.model.indexes[ITEMS].find(items)
        if -1 in codes.tolist():
            self.unknown_items.update(dict.fromkeys(items[codes < 0].tolist()))
        return codes

    def _known(self, items: Any, name: str) -> np.ndarray:
        codes = self._codes(listed_ids(items, name))
        return codes[codes >= 0]

    def _by_user(self, items: Mapping, name: str) -> dict[Any, np.ndarray]:
        # Finding the users refuses ids of the wrong kind, which would silently match nobody.
        self.model.indexes[USERS].find(list(items))
        return {user: np.unique(self._known(own, name)) for user, own in items.items()}

    def _refuse_mappings(self) -> None:
        if self.excluded_by_user or self.candidates is not None:
            raise TypeError("among and exclude must be sequences of items here; got a mapping")

    def _select(self, ids: np.ndarray, queries: Queries) -> Listed:
        barred = queries.offsets, queries.history
        if self.include_rated:
            barred = np.zeros_like(queries.offsets), queries.history[:0]
        if self.excluded.size or self.excluded_by_user:
            own = [self.excluded_by_user.get(user, self.excluded) for user in ids.tolist()]
            barred = _beside(*barred, _rows(own))
        catalogue, quota, _ = self.shelf
        problem = catalogue, self.scorer.parts, queries
        if self.candidates is not None:
            own = [self.candidates.get(user, _NO_ITEMS) for user in ids.tolist()]
            return select_candidates(
                *problem, SparseRows(*barred, barred[1]), self.n, quota, _rows(own)
            )
        if quota is not None:
            return select_by_quota(*problem, SparseRows(*barred, barred[1]), self.n, quota)
        return select_top(*problem, barred, self.n)

    def _lists(
        self,
        ids: np.ndarray,
        codes: np.ndarray,
        queries: Queries,
        newcomer: Embeddings | None = None,
    ) -> Recommendations:
        model, item_ids = self.model, self.model.indexes[ITEMS].ids
        top, ratings, because_of = self._select(ids, queries), None, None
        if model.rating is not None:
            ratings = model.rating.predict(codes[top.users], top.items, newcomer)
        if self.because_of:
            causes = strongest_causes(model.ranking.blend, queries, top)
            because_of = item_ids[causes].astype(object)
            because_of[causes < 0] = None
        return Recommendations(
            ids[top.users],
            item_ids.take(top.items),
            top.ranks,
            ratings,
            top.scores,
            because_of,
            ids[codes < 0].tolist() if -1 in codes.tolist() else [],
            list(self.unknown_items),
        )

    def for_users(self, ids: np.ndarray, codes: np.ndarray) -> Recommendations:
        return self._lists(ids, codes, self.model.queries(codes))

    def batch_size(self) -> int:
        by_time = _BATCH_PRODUCTS // max(self.shelf.catalogue.items.size * self.scorer.depth, 1)
        size = min(by_time, _BATCH_ENTRIES // max(self.n, 1), _BATCH_USERS)
        return max(size, 256 if self.n < 1024 else 1)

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
        require_memory(44 * most, f"listing {self.n:,} items for {ids.size:,} users at once")
        result, filled = self.for_users(ids[:0], codes[:0]), 0
        columns = {name: np.empty(most, empty.dtype) for name, empty in result.to_dict().items()}
        for batch in self.batches(ids, codes):
            for name, part in batch.to_dict().items():
                columns[name][filled : filled + len(batch)] = part
            filled += len(batch)
            result.unknown_users += batch.unknown_users
        for name, column in columns.items():
            setattr(result, name, column[:filled])
        return result

    def for_newcomer(self, picks: Any) -> Recommendations:
        self._refuse_mappings()
        history, is_rated = read_picks(picks, self._codes, self.model.rating)
        return self._lists(_NOBODY, _FIRST_ROW, *self.model.newcomer(history, is_rated))

    def similar_to(self, items: Any) -> SimilarItems:
        self._refuse_mappings()
        ids, index = listed_ids(items, "items"), self.model.indexes[ITEMS]
        codes = known_codes(index, ids)
        require_memory(40 * ids.size * self.n, f"listing {self.n:,} items for {ids.size:,} at once")
        parts, size = [], self.batch_size()
        for start in range(0, max(ids.size, 1), size):
            batch = codes[start : start + size]
            top = self._select(ids[start : start + size], self.model.similarity.queries(batch))
            parts.append(top._replace(users=batch[top.users]))
        sources, similar, ranks, scores = map(np.concatenate, zip(*parts, strict=True))
        return SimilarItems(
            None if is_one_id(items) else index.ids[sources],
            index.ids[similar],
            ranks,
            scores.clip(-1, 1),
            list(self.unknown_items),
        )


def known_codes(index: IdIndex, ids: np.ndarray) -> np.ndarray:
    codes = index.find(ids)
    if codes.min(initial=0) < 0:
        unknown = ids[codes < 0].tolist()[0]
        raise ValueError(f"{index.role} {unknown!r} is not in the model; add it with update")
    return codes


def find_users(index: IdIndex, users: Any, among: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """The ids and codes of one user or of many; with None, of all that have candidates."""
    if users is None and isinstance(among, Mapping):
        users = list(among)
    if users is None:
        return index.ids, np.arange(len(index), dtype=np.int32)
    ids = listed_ids(users, "users")
    codes = index.find(ids)
    return ids.astype(index.ids.dtype, copy=False), codes
