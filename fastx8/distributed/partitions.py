"""Ratings or events cut into blocks of whole users, which stay on the workers.

Each block is the result of a graph of pure tasks, so a lost worker's blocks are rebuilt.
"""

import os
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import dask.dataframe
import numpy as np
from distributed import Client, Future, get_client

from fastx8._base.caching import cached_property
from fastx8._kernels.ratings.grouping import SparseRows, count_keys, group
from fastx8.distributed.graphs import merged, shared, spread_over, task
from fastx8.inputs import (
    ByUser,
    Column,
    Columns,
    Events,
    IdIndex,
    Interactions,
    Keys,
    Ratings,
    as_columns,
    encode,
    find_event_roles,
    find_roles,
    read_interactions,
)
from fastx8.recommend import Scale

_LARGEST_BLOCK = 50_000_000
# Solving a row costs about as much as this many of its ratings.
_ROW_WORK = 20

# For users and for items: the distinct ids, and how many rows have each.
Census = list[tuple[np.ndarray, np.ndarray]]
Reader = Callable[[Any], Interactions]


def block_edges(counts: np.ndarray, n_blocks: int) -> list[int]:
    """The bounds of up to `n_blocks` runs of rows with about equal work, none empty."""
    work = np.append(0, np.cumsum(counts + _ROW_WORK))
    return np.unique(work.searchsorted(np.linspace(0, work[-1], n_blocks + 1))).tolist()


def _columns_of(part: Any) -> Columns:
    columns = as_columns(part)
    assert columns is not None
    return columns


def _read(part: Any, names: dict[str, str], **options: Any) -> Interactions:
    columns = _columns_of(part)
    rows = read_interactions(columns, find_roles(columns, names), **options)
    if "count" in names and rows.values is not None and not (is_event := rows.values > 0).all():
        times = None if rows.timestamps is None else rows.timestamps[is_event]
        keys = rows.users.take(is_event), rows.items.take(is_event)
        return Interactions(*keys, rows.values[is_event], times, 0, rows.id_columns)
    return rows


def _census(part: Any, read: Reader) -> Census:
    return [(ids, count_keys(codes, ids.size)) for codes, ids in read(part)[:2]]


def _merge_censuses(*censuses: Census) -> Census:
    sides = []
    # An empty partition cannot tell whether ids are integers or strings.
    filled = [census for census in censuses if census[0][0].size] or censuses
    for side in zip(*filled, strict=True):
        ids, counts = map(np.concatenate, zip(*side, strict=True))
        codes, distinct = encode(ids, "ids")
        sides.append((distinct, np.bincount(codes, counts, distinct.size).astype(np.int64)))
    return sides


def _cut_by_user(part: Any, read: Reader, indexes: list[IdIndex], edges: list[int]) -> list:
    """For each block: the user codes, item codes, values and times of the partition's rows."""
    users, items, values, times, *_ = read(part)
    codes = indexes[0].find(users.ids)[users.codes], indexes[1].find(items.ids)[items.codes]
    blocks = np.searchsorted(edges[1:-1], codes[0], "right").astype(np.uint16)
    order = np.argsort(blocks, kind="stable")
    cuts = np.cumsum(np.bincount(blocks, minlength=len(edges) - 1))[:-1]
    return [
        [None if column is None else column[rows] for column in (*codes, values, times)]
        for rows in np.split(order, cuts)
    ]


def _joined(pieces: tuple) -> Any:
    if all(piece is None for piece in pieces):
        return None
    if any(piece is None for piece in pieces):
        raise ValueError("some partitions have no times at all; timestamp=False reads no times")
    return np.concatenate(pieces)


def _user_block(
    kind: type[Ratings] | type[Events], first: int, last: int, n_items: int, *pieces: list
) -> ByUser:
    """The ratings or events of a run of users. Their ids are the codes that all blocks share."""
    filled = [piece for piece in pieces if piece[0].size]
    users, items, values, times = map(_joined, zip(*filled, strict=True))
    keys = Keys(users - first, np.arange(first, last)), Keys(items, np.arange(n_items))
    return kind.from_interactions(Interactions(*keys, values, times, 0, None))


class _Partitioned:
    """Block n holds the rows of the users from `user_edges[n]` to `user_edges[n + 1]`."""

    def __init__(
        self,
        kind: type[Ratings] | type[Events],
        data: Any,
        client: Client | None,
        find: Callable[[Columns], dict[str, int]],
        **options: Any,
    ) -> None:
        if isinstance(data, str | os.PathLike):
            data = dask.dataframe.read_parquet(os.path.abspath(os.path.expanduser(data)))
        if not isinstance(data, dask.dataframe.DataFrame):
            raise TypeError(
                f"{kind.noun} must be a Dask frame or a Parquet path; got {type(data).__name__}"
            )
        columns = _columns_of(data._meta)
        names = {role: columns.name_of(position) for role, position in find(columns).items()}
        self.client, self.id_columns = client or get_client(), [names["user"], names["item"]]
        # A role that is not among the columns is the frame's index, which comes along anyway.
        parts = data[[name for name in data.columns if str(name) in names.values()]].to_delayed()

        untimed = {role: name for role, name in names.items() if role != "timestamp"}
        censuses = [task(_census, part, partial(_read, names=untimed, **options)) for part in parts]
        census = self.client.compute(merged(_merge_censuses, censuses), sync=True)
        (user_ids, counts), (item_ids, _) = census
        if not user_ids.size:
            raise ValueError(f"got no {kind.noun}; at least one is needed")
        users, order = IdIndex.sorting(user_ids, "user")
        self.indexes = users, IdIndex.sorting(item_ids, "item")[0]

        self.n_rows, n_threads = int(counts.sum()), max(sum(self.client.nthreads().values()), 1)
        self.n_blocks = n_threads * -(-self.n_rows // (n_threads * _LARGEST_BLOCK))
        self.user_edges = block_edges(counts[order], self.n_blocks)
        common = (
            partial(_read, names=names, **options),
            shared(self.indexes),
            shared(self.user_edges),
        )
        cuts = [task(_cut_by_user, part, *common) for part in parts]
        calls = [
            (_user_block, kind, *span, item_ids.size, *(cut[number] for cut in cuts))
            for number, span in enumerate(pairwise(self.user_edges))
        ]
        self.blocks = spread_over(self.client, calls)


class PartitionedEvents(_Partitioned):
    """The result of `partition_events`. This process holds only the ids."""

    def __len__(self) -> int:
        return self.n_rows


def _describe(block: Ratings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return block.user_counts, block.item_counts, Scale.summarise(block.values)


def _standardised(block: Ratings, scale: Scale) -> SparseRows:
    return block.by_user.with_values(scale.standardise(block.values))


def _cut_by_item(block: SparseRows, first_user: int, edges: list[int]) -> list:
    by_item = group(block.partners, np.arange(edges[-1]), block.owners() + first_user, block.values)
    items, ends = by_item.owners(), by_item.offsets[edges]
    return [
        (items[a:b] - first, by_item.partners[a:b].copy(), by_item.values[a:b].copy())
        for first, (a, b) in zip(edges, pairwise(ends), strict=False)
    ]


def _item_block(n_items: int, *pieces: tuple) -> SparseRows:
    items, users, values = map(np.concatenate, zip(*pieces, strict=True))
    return group(items, np.arange(n_items), users, values)


class PartitionedRatings(_Partitioned):
    """The result of `partition_ratings`. This process holds only the ids and their counts.

    Attributes
    ----------
    n_replaced : int
        How many of the given ratings gave way to a later one for the same pair.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(Ratings, *args, **options)
        described = self.client.compute([task(_describe, each) for each in self.blocks], sync=True)
        user_counts, item_counts, summaries = zip(*described, strict=True)
        self.counts = np.concatenate(user_counts), np.sum(item_counts, axis=0)
        self.scale = Scale.of(np.concatenate(summaries))
        self.n_replaced = self.n_rows - len(self)
        self.edges = self.user_edges, block_edges(self.counts[1], self.n_blocks)

    @cached_property
    def by_user(self) -> list[Future]:
        """The blocks, standardised."""
        return spread_over(self.client, [(_standardised, each, self.scale) for each in self.blocks])

    @cached_property
    def by_item(self) -> list[Future]:
        """The same ratings in blocks of whole items."""
        firsts, edges = self.edges
        cuts = [
            task(_cut_by_item, *each, edges) for each in zip(self.by_user, firsts, strict=False)
        ]
        calls = [
            (_item_block, size, *(cut[number] for cut in cuts))
            for number, size in enumerate(np.diff(edges))
        ]
        return spread_over(self.client, calls)

    def __len__(self) -> int:
        return int(self.counts[0].sum())


def partition_ratings(
    ratings: Any,
    client: Client | None = None,
    *,
    user: Column | None = None,
    item: Column | None = None,
    rating: Column | None = None,
    timestamp: Column | None = None,
    missing: float | None = None,
    skip_blank: bool = False,
) -> PartitionedRatings:
    """Spread ratings over a cluster's workers.

    Parameters
    ----------
    ratings : Dask frame, or the path of a Parquet file or folder
    client : distributed.Client, optional
        By default the current one.
    user, item, rating, timestamp, missing, skip_blank
        As for `Ratings.from_frame`, which also says how repeated pairs are settled.

    Returns
    -------
    PartitionedRatings
        It serves any number of calls of `fit_recommender` and `recommend_to_parquet`.
    """
    given = {"user": user, "item": item, "rating": rating, "timestamp": timestamp}
    hint = ". For clicks or purchases, which have no ratings, call partition_events"
    find = partial(find_roles, given=given, hint=hint)
    return PartitionedRatings(ratings, client, find, missing=missing, skip_blank=skip_blank)


def partition_events(
    events: Any,
    client: Client | None = None,
    *,
    user: Column | None = None,
    item: Column | None = None,
    timestamp: Column | None = None,
    count: Column | None = None,
) -> PartitionedEvents:
    """Spread clicks, purchases or plays over a cluster's workers.

    Parameters
    ----------
    events : Dask frame, or the path of a Parquet file or folder
    client : distributed.Client, optional
        By default the current one.
    user, item, timestamp, count
        As for `Events.from_frame`, which also says which rows are skipped.

    Returns
    -------
    PartitionedEvents
        It serves any number of calls of `fit_recommender` and `recommend_to_parquet`.
    """
    find = partial(find_event_roles, user=user, item=item, timestamp=timestamp, count=count)
    return PartitionedEvents(Events, events, client, find, skip_blank=True)
