"""Fitting a recommender, and listing items for everyone, on a Dask cluster."""

import os
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

from distributed import Client, Future

from fastx8._base.atomic import replacing
from fastx8._base.checks import check_flag
from fastx8.distributed.graphs import Box
from fastx8.distributed.partitions import (
    PartitionedEvents,
    PartitionedRatings,
    partition_events,
    partition_ratings,
)
from fastx8.distributed.steps import Step
from fastx8.distributed.training_set import ClusterTrainingSet
from fastx8.distributed.user_blocks import ClusterBlocks
from fastx8.inputs import Events, IdIndex, Ratings, check_ratings
from fastx8.recommend import BlockedEvents, History, ItemFilter, Recommender, Sweep, with_history

Partitioned = PartitionedRatings | PartitionedEvents


def _partitioned(
    data: Any, client: Client | None, columns: dict[str, Any], partition: Callable[..., Partitioned]
) -> Partitioned:
    if not isinstance(data, Partitioned):
        return partition(data, client, **columns)
    if columns or client not in (None, data.client):
        name = next(iter(columns), "client")
        raise ValueError(f"the data is already partitioned, so leave out {name}=")
    return data


def fit_recommender(
    recommender: Recommender,
    ratings: Any,
    client: Client | None = None,
    *,
    validation: Ratings | None = None,
    callback: Callable[[Sweep], object] | None = None,
    progress: bool | None = None,
    **columns: Any,
) -> Recommender:
    """Fit a recommender to ratings or events that stay on a cluster.

    The fitted model does not hold them, so lists without the users' own items come from
    `recommend_to_parquet`.

    Parameters
    ----------
    recommender : Recommender
        Its solver must be "bayes" or "als".
    ratings : PartitionedRatings, PartitionedEvents, Dask frame or Parquet path
        A frame or a path goes through `partition_ratings`.
    client : distributed.Client, optional
        By default the current one.
    validation, callback, progress
        As for `Recommender.fit`.
    **columns
        The other arguments of `partition_ratings`.

    Returns
    -------
    Recommender
        The one that was given.
    """
    if (solver := recommender.solver) not in ("bayes", "als"):
        raise ValueError(f"on a cluster, solver must be 'bayes' or 'als'; got {solver!r}")
    if validation is not None:
        check_ratings(validation, "validation")
    parts = _partitioned(ratings, client, columns, partition_ratings)
    data: ClusterTrainingSet | BlockedEvents
    if isinstance(parts, PartitionedRatings):
        data = ClusterTrainingSet(parts)
    else:
        blocks = ClusterBlocks(parts.client, parts.blocks).map(History.of)
        data = BlockedEvents(parts.indexes, parts.id_columns, blocks)
    return recommender.fit(data, validation=validation, callback=callback, progress=progress)


def _write_lists(block: Ratings | Events, common: Box, own: Box) -> int:
    """Write the lists of a run of the model's users. The block's ids are codes into `indexes`."""
    import pyarrow.parquet

    (recommender, options, indexes), (span, path) = common.value, own.value
    owners = IdIndex(indexes[0].ids[block.user_ids], "user")
    history = type(block)(owners, indexes[1], block.by_user, block.timestamps)
    recommender, users = with_history(recommender, history), recommender.user_ids_[slice(*span)]
    schema, n_rows = recommender.recommend(users[:0], **options).to_arrow().schema, 0
    with replacing(path) as draft, pyarrow.parquet.ParquetWriter(draft, schema) as writer:
        for batch in recommender.recommend_batches(users, **options):
            writer.write_table(batch.to_arrow().cast(schema))
            n_rows += len(batch)
    return n_rows


def recommend_to_parquet(
    recommender: Recommender,
    ratings: Any,
    folder: str | os.PathLike[str],
    n: int = 10,
    client: Client | None = None,
    *,
    among: Any = None,
    exclude: Any = None,
    min_ratings: int = 0,
    include_rated: bool = False,
    item_filter: ItemFilter | None = None,
    niche: float = 0.0,
    **columns: Any,
) -> int:
    """Write the lists of all a model's users, a Parquet file for each block of users.

    Parameters
    ----------
    recommender : Recommender
        Fitted anywhere.
    ratings : PartitionedRatings, PartitionedEvents, Dask frame or Parquet path
        The users' histories: ratings or events, as the model was fitted on.
    folder : str or path
        New or empty, and with the same path on every worker.
    n, among, exclude, min_ratings, include_rated, item_filter, niche
        As for `Recommender.recommend`.
    client : distributed.Client, optional
        By default the current one.
    **columns
        The other arguments of `partition_ratings` or `partition_events`.

    Returns
    -------
    int
        The number of rows written.
    """
    options = {"n": n, "among": among, "exclude": exclude, "min_ratings": min_ratings}
    options |= {"item_filter": item_filter, "niche": niche}
    # This checks the options before the cluster does any work.
    has_ratings = recommender.recommend([], **options, include_rated=True).rating is not None
    options["include_rated"] = check_flag("include_rated", include_rated)
    target, users = Path(folder).expanduser().absolute(), recommender.user_ids_
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(f"{folder} is in use; the lists need a new or empty folder")
    partition = partition_ratings if has_ratings else partition_events
    parts = _partitioned(ratings, client, columns, partition)
    IdIndex(users, "user").find(parts.indexes[0].ids[:1])  # refuses ids of the other kind
    # Both sets of users are sorted, so each block of ratings answers for a run of the model's.
    firsts = users.searchsorted(parts.indexes[0].ids[parts.user_edges[1:-1]])
    spans = pairwise([0, *firsts.tolist(), users.size])
    common = Box((with_history(recommender, None), options, parts.indexes))
    own = [Box((span, target / f"part-{number:05}.parquet")) for number, span in enumerate(spans)]

    def start(submit: Callable, number: int, *boxes: Future) -> list[Future]:
        return [submit(_write_lists, *boxes)]

    target.mkdir(parents=True, exist_ok=True)
    step = Step(parts.client, parts.blocks, start, common, own)
    return sum(map(step.result, range(len(own))))
