"""Fitting a recommender, and listing items for everyone, on a Dask cluster."""

import os
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

from distributed import Client

from fastx8._base.atomic import replacing
from fastx8._base.checks import check_flag
from fastx8.distributed.graphs import shared, task
from fastx8.distributed.partitions import partition_by_user, partition_ratings
from fastx8.distributed.training_set import ClusterTrainingSet
from fastx8.inputs import IdIndex, Ratings, check_ratings
from fastx8.recommend import Recommender, Sweep, with_history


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
    """As `recommender.fit`, for the solvers "bayes" and "als". Returns the recommender.

    `ratings` and `columns` are as for `partition_ratings`, or its result. The fitted model does not
    hold the ratings, so lists without rated items come from `recommend_to_parquet`.
    """
    if (solver := recommender.solver) not in ("bayes", "als"):
        raise ValueError(f"on a cluster, solver must be 'bayes' or 'als'; got {solver!r}")
    if validation is not None:
        check_ratings(validation, "validation")
    data = ClusterTrainingSet(partition_ratings(ratings, client, **columns))
    return recommender.fit(data, validation=validation, callback=callback, progress=progress)


def _write_lists(
    recommender: Recommender,
    options: dict[str, Any],
    span: tuple[int, int],
    block: Ratings,
    indexes: tuple[IdIndex, IdIndex],
    path: Path,
) -> int:
    """Write the lists of a run of the model's users. The block's ids are codes into `indexes`."""
    import pyarrow.parquet

    rated_by = IdIndex(indexes[0].ids[block.user_ids], "user")
    ratings = Ratings(rated_by, indexes[1], block.by_user, block.timestamps)
    recommender, users = with_history(recommender, ratings), recommender.user_ids_[slice(*span)]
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
    **columns: Any,
) -> int:
    """Write `recommender.recommend` for all its users, a file for each block; return the rows.

    `ratings`, as for `fit_recommender`, say what each user has rated. `folder` must be new or
    empty, and have the same path on every worker.
    """
    options = {"n": n, "among": among, "exclude": exclude, "min_ratings": min_ratings}
    recommender.recommend([], **options, include_rated=True)  # checks the options
    options["include_rated"] = check_flag("include_rated", include_rated)
    target, users = Path(folder).expanduser().absolute(), recommender.user_ids_
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(f"{folder} is in use; the lists need a new or empty folder")
    parts = partition_by_user(ratings, client, **columns)
    IdIndex(users, "user").find(parts.indexes[0].ids[:1])  # refuses ids of the other kind
    # Both sets of users are sorted, so each block of ratings answers for a run of the model's.
    firsts = users.searchsorted(parts.indexes[0].ids[parts.edges[0][1:-1]])
    spans = pairwise([0, *firsts.tolist(), users.size])
    common, indexes = (
        (shared(with_history(recommender, None)), shared(options)),
        shared(parts.indexes),
    )
    writes = [
        task(_write_lists, *common, span, block, indexes, target / f"part-{number:05}.parquet")
        for number, (block, span) in enumerate(zip(parts.blocks, spans, strict=True))
    ]
    target.mkdir(parents=True, exist_ok=True)
    return sum(parts.client.compute(writes, sync=True))
