"""Ratings cut into blocks of whole users and of whole items, which stay on the workers.

Each block is the result of a graph of pure tasks, so a lost worker's blocks are rebuilt.
"""

import os
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import dask.dataframe
import numpy as np
from distributed import Client, Future, get_client

from fastx8._kernels.ratings.grouping import SparseRows, count_keys, group
from fastx8.distributed.graphs import merged, shared, task
from fastx8.inputs import (
    IdIndex,
    Ratings,
    as_columns,
    as_values,
    encode,
    find_roles,
    read_interactions,
)
from fastx8.recommend import Scale

_LARGEST_BLOCK = 50_000_000
# Solving a row costs about as much as this many of its ratings.
_ROW_WORK = 20

Census = list[tuple[np.ndarray, np.ndarray]]


def block_edges(counts: np.ndarray, n_blocks: int) -> list[int]:
    """The bounds of up to `n_blocks` runs of rows with about equal work, none empty."""
    work = np.append(0, np.cumsum(counts + _ROW_WORK))
    return np.unique(work.searchsorted(np.linspace(0, work[-1], n_blocks + 1))).tolist()


def spread_over(client: Client, tasks: Sequence[Any]) -> list[Future]:
    """Compute the tasks on the workers in turn, one for each thread."""
    seats = [
        worker for worker, threads in sorted(client.nthreads().items()) for _ in range(threads)
    ]
    placed = []
    for n, each in enumerate(tasks):
        seat = {"workers": [seats[n % len(seats)]], "allow_other_workers": True}
        with dask.annotate(**seat if seats else {}):
            placed.append(task(*each))
    return client.compute(placed, optimize_graph=False)


def _rows_of(part: Any, names: list) -> Any:
    columns = as_columns(part)
    assert columns is not None
    given = dict(zip(("user", "item", "rating", "timestamp"), names, strict=False))
    return read_interactions(columns, find_roles(columns, given))


def _census(part: Any, names: list) -> Census:
    """The distinct users and items of a partition, with their counts."""
    coded = _rows_of(part, names[:2])[:2]
    return [(distinct, count_keys(codes, distinct.size)) for codes, distinct in coded]


def _merge_censuses(*censuses: Census) -> Census:
    sides = []
    for side in zip(*censuses, strict=True):
        ids, counts = map(np.concatenate, zip(*side, strict=True))
        codes, distinct = encode(ids, "ids")
        sides.append((distinct, np.bincount(codes, counts, distinct.size).astype(np.int64)))
    return sides


def _cut_by_user(part: Any, names: list, indexes: list[IdIndex], edges: list[int]) -> list:
    users, items, values, times, *_ = _rows_of(part, names)
    columns = [indexes[0].find(users.ids)[users.codes], indexes[1].find(items.ids)[items.codes]]
    columns += [as_values(values, str(names[2])), *([] if times is None else [times])]
    blocks = np.searchsorted(edges[1:-1], columns[0], "right").astype(np.uint16)
    order = np.argsort(blocks, kind="stable")
    cuts = np.cumsum(np.bincount(blocks, minlength=len(edges) - 1))[:-1]
    return [[column[rows] for column in columns] for rows in np.split(order, cuts)]


def _user_block(first: int, last: int, n_items: int, *pieces: list) -> Ratings:
    filled = [piece for piece in pieces if piece[0].size]
    users, *rest = map(np.concatenate, zip(*filled, strict=True))
    ids = {"user_ids": np.arange(first, last), "item_ids": np.arange(n_items)}
    return Ratings.from_codes(users - first, *rest, **ids)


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


class PartitionedRatings:
    """The result of `partition_ratings`. This process holds only the ids and their counts.

    Pairs are (users, items). Block n of a side holds the standardised ratings of its rows from
    `edges[n]` to `edges[n + 1]`.
    """

    def __init__(self, client: Client, frame: Any, names: list) -> None:
        self.client, self.id_columns = client, names[:2]
        parts = frame[[name for name in names if name in frame.columns]].to_delayed()
        census = merged(_merge_censuses, [task(_census, part, names) for part in parts])
        (user_ids, given_counts), (item_ids, _) = client.compute(census, sync=True)
        if not user_ids.size:
            raise ValueError("got no ratings; at least one is needed")
        users, order = IdIndex.sorting(user_ids, "user")
        self.indexes = users, IdIndex.sorting(item_ids, "item")[0]

        n_given, n_threads = int(given_counts.sum()), max(sum(client.nthreads().values()), 1)
        n_blocks = n_threads * -(-n_given // (n_threads * _LARGEST_BLOCK))
        user_edges = block_edges(given_counts[order], n_blocks)
        self.blocks = self._gather_users(parts, names, user_edges)
        described = [task(_describe, block) for block in self.blocks]
        user_counts, item_counts, summaries = zip(
            *client.compute(described, sync=True), strict=True
        )
        self.counts = np.concatenate(user_counts), np.sum(item_counts, axis=0)
        self.scale = Scale.of(np.concatenate(summaries))
        self.n_replaced = n_given - len(self)

        self.edges = user_edges, block_edges(self.counts[1], n_blocks)

    def _gather_users(self, parts: list, names: list, edges: list[int]) -> list[Future]:
        common, n_items = (shared(self.indexes), shared(edges)), len(self.indexes[1])
        cut = [task(_cut_by_user, part, names, *common) for part in parts]
        spans = enumerate(pairwise(edges))
        return spread_over(
            self.client, [(_user_block, *s, n_items, *(c[n] for c in cut)) for n, s in spans]
        )

    @cached_property
    def by_user(self) -> list[Future]:
        return spread_over(self.client, [(_standardised, each, self.scale) for each in self.blocks])

    @cached_property
    def by_item(self) -> list[Future]:
        firsts, edges = self.edges
        cut = [task(_cut_by_item, *each, edges) for each in zip(self.by_user, firsts, strict=False)]
        sizes = enumerate(np.diff(edges))
        return spread_over(
            self.client, [(_item_block, size, *(c[n] for c in cut)) for n, size in sizes]
        )

    def __len__(self) -> int:
        return int(self.counts[0].sum())


def partition_by_user(
    ratings: Any,
    client: Client | None,
    user: Any = None,
    item: Any = None,
    rating: Any = None,
    timestamp: Any = None,
) -> PartitionedRatings:
    """The half of `partition_ratings` that lists need."""
    if isinstance(ratings, PartitionedRatings):
        return ratings
    if isinstance(ratings, str | os.PathLike):
        ratings = dask.dataframe.read_parquet(os.path.abspath(ratings))
    if not isinstance(ratings, dask.dataframe.DataFrame):
        raise TypeError(
            f"ratings must be a Dask frame or a Parquet path; got {type(ratings).__name__}"
        )
    columns = as_columns(ratings._meta)
    assert columns is not None
    given = {"user": user, "item": item, "rating": rating, "timestamp": timestamp}
    at = find_roles(columns, given)
    names = [columns.name_of(at[role]) for role in given if role in at]
    return PartitionedRatings(client or get_client(), ratings, names)


def partition_ratings(
    ratings: Any,
    client: Client | None = None,
    *,
    user: Any = None,
    item: Any = None,
    rating: Any = None,
    timestamp: Any = None,
) -> PartitionedRatings:
    """Spread a Dask frame of ratings, or a Parquet file or folder, over the cluster's workers.

    Columns are found, and repeated pairs settled, as by `Ratings.from_frame`. The result serves
    any number of calls of `fit_recommender` and `recommend_to_parquet`.
    """
    parts = partition_by_user(ratings, client, user, item, rating, timestamp)
    for block in parts.by_item:
        block.exception()  # waits; Dask's own `wait` needs the client to be the default one
    return parts
