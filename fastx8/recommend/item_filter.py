"""Which items a list may hold, prepared once for many calls."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np

from fastx8._base.checks import check_integer
from fastx8.inputs import IdIndex, as_ids
from fastx8.recommend.ranking.selection import Quota

Id = int | str | np.integer
Ids = Id | Iterable[Id]


def is_one_id(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__iter__")


def listed_ids(ids: Any, name: str) -> np.ndarray:
    """One id, or any iterable of them, as an array."""
    if is_one_id(ids):
        ids = [ids]
    elif not isinstance(ids, list) and (
        isinstance(ids, Set | Iterator | Mapping) or not hasattr(ids, "__len__")
    ):
        ids = list(ids)
    return as_ids(ids, name)


class ItemFilter:
    """Rules for lists that are checked and looked up once, and then cost almost nothing.

    It holds ids, so it serves any model, also after `update`. Ids that a model lacks are ignored.

    Parameters
    ----------
    among : iterable of ids, optional
        The only items that may be listed.
    exclude : iterable of ids, optional
        Items that are never listed.
    categories : mapping from item to category, optional
        Items that it lacks, or maps to None, have no category and no limit.
    per_category : int, optional
        The most items of one category in a list. It goes with `categories`.

    Examples
    --------
    >>> import fastx8 as fx
    >>> rec = fx.Recommender().fit(fx.Events.from_arrays(*fx.datasets.make_events(300, 100, 5000)))
    >>> aisles = {item: item % 3 for item in range(100)}
    >>> varied = fx.ItemFilter(among=range(50), categories=aisles, per_category=1)
    >>> sorted(item % 3 for item in rec.recommend(7, item_filter=varied).item.tolist())
    [0, 1, 2]
    """

    def __init__(
        self,
        among: Ids | None = None,
        exclude: Ids | None = None,
        categories: Mapping[Any, Hashable] | None = None,
        per_category: int | None = None,
    ) -> None:
        if isinstance(among, Mapping) or isinstance(exclude, Mapping):
            raise TypeError("among and exclude must be sequences of items here; got a mapping")
        self._among = None if among is None else listed_ids(among, "among").copy()
        self._exclude = listed_ids([] if exclude is None else exclude, "exclude").copy()
        if (categories is None) != (per_category is None):
            raise ValueError("categories= and per_category= go together; got only one of them")
        self._most = None if per_category is None else check_integer("per_category", per_category)
        if categories is not None and not hasattr(categories, "items"):
            raise TypeError(
                f"categories must map items to categories; got {type(categories).__name__}"
            )
        # NaN, which is how a frame says "none", is not equal to itself.
        given = {
            i: c
            for i, c in (categories.items() if categories is not None else ())
            if c is not None and c == c
        }
        numbers: dict[Hashable, int] = {}
        self._categorised = as_ids(list(given), "the items of categories")
        self._categories = np.array(
            [numbers.setdefault(c, len(numbers)) for c in given.values()], np.int32
        )

    def _resolve(self, index: IdIndex) -> tuple[np.ndarray, Quota | None]:
        """The mask of the index's items that may be listed, and the limit on categories."""
        # The extra last place takes the code -1 of unknown ids.
        allowed = np.full(len(index) + 1, self._among is None)
        if self._among is not None:
            allowed[index.find(self._among)] = True
        allowed[index.find(self._exclude)] = False
        if self._most is None:
            return allowed[:-1], None
        codes, categories = index.find(self._categorised), np.full(len(index), -1, np.int32)
        categories[codes[codes >= 0]] = np.unique(
            self._categories[codes >= 0], return_inverse=True
        )[1]
        return allowed[:-1], Quota(categories, self._most)
