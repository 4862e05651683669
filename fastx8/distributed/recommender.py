"""Fitting a recommender, and listing items for everyone, on a Dask cluster."""

import os
from copy import copy
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client

from fastx8._base.atomic import replacing
from fastx8._kernels.ratings.grouping import SparseRows, offsets_from
from fastx8.distributed.graphs import shared, task
from fastx8.distributed.partitions import partition_by_user, partition_ratings
from fastx8.distributed.training_set import ClusterTrainingSet
from fastx8.inputs.ratings import Ratings, check_ratings
from fastx8.recommend import Recommender
from fastx8.recommend.factors import ITEMS, USERS
from fastx8.recommend.lists import Request
from fastx8.recommend.settings import check_settings
from fastx8.recommend.training import Callback, train


def fit_recommender(
    recommender: Recommender,
    ratings: Any,
    client: Client | None = None,
    *,
    validation: Ratings | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    **columns: Any,
) -> Recommender:
    """As `recommender.fit`, for the solvers "bayes" and "als". Returns the recommender.

    `ratings` and `columns` are as for `partition_ratings`, or its result. The fitted model does not
    hold the ratings, so lists without rated items come from `recommend_to_parquet`.
    """
    settings = check_settings(recommender.get_params())
    if settings.solver not in ("bayes", "als"):
        raise ValueError(f"on a cluster, solver must be 'bayes' or 'als'; got {settings.solver!r}")
    if validation is not None:
        check_ratings(validation, "validation")
    parts = partition_ratings(ratings, client, **columns)
    model = train(
        ClusterTrainingSet(parts), parts.indexes, settings, validation, callback, progress
    )
    recommender._model = replace(model, id_columns=parts.id_columns)
    return recommender


def _in_model_codes(
    block: SparseRows, users: np.ndarray, items: np.ndarray, n_users: int
) -> SparseRows:
    """The block with a row for each of the model's users, less the ids that the model lacks."""
    partners = items[block.partners]
    known = SparseRows(block.offsets, partners, block.values)
    known = known.where((partners >= 0) & np.repeat(users >= 0, block.counts()))
    counts = np.zeros(n_users, np.int64)
    counts[users[users >= 0]] = known.counts()[users >= 0]
    return SparseRows.of(offsets_from(counts), known.partners, known.values)


def _write_lists(request: Request, span: tuple[int, int], path: Path, *rated: Any) -> int:
    import pyarrow.parquet

    request, ids = copy(request), request.model.indexes[USERS].ids
    if rated:
        block, users, items = rated
        request.leave_out(_in_model_codes(block, users, items, ids.size))
    codes, n_rows = np.arange(*span, dtype=np.int32), 0
    schema = request.for_users(ids[:0], codes[:0]).to_arrow().schema
    with replacing(path) as draft, pyarrow.parquet.ParquetWriter(draft, schema) as writer:
        for batch in request.batches(ids[codes], codes):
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
    model, target = replace(recommender._fitted(), rated=None), Path(folder).expanduser().absolute()
    request = Request(model, n, among, exclude, min_ratings)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(f"{folder} is in use; the lists need a new or empty folder")
    parts = partition_by_user(ratings, client, **columns)
    users, items = (model.indexes[s].find(parts.indexes[s].ids) for s in (USERS, ITEMS))
    # Both sets of users are sorted, so each block of ratings answers for a run of the model's.
    edges = parts.edges[USERS]
    firsts = model.indexes[USERS].ids.searchsorted(parts.indexes[USERS].ids[edges[1:-1]])
    spans = pairwise([0, *firsts.tolist(), len(model.indexes[USERS])])
    common, item_codes, writes = shared(request), shared(items), []
    for number, (block, span) in enumerate(zip(parts.by_user, spans, strict=True)):
        own = users[edges[number] : edges[number + 1]]
        rated = () if include_rated else (block, shared(own), item_codes)
        writes.append(
            task(_write_lists, common, span, target / f"part-{number:05}.parquet", *rated)
        )
    target.mkdir(parents=True, exist_ok=True)
    return sum(parts.client.compute(writes, sync=True))
