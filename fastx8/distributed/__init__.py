"""Fitting and scoring on a Dask cluster, with the kernels that one machine uses."""

from importlib.util import find_spec

if not (find_spec("dask") and find_spec("distributed")):
    raise ModuleNotFoundError("fastx8.distributed needs Dask: pip install 'fastx8[dask]'")

from fastx8.distributed.detector import (
    fit_detector,
    is_anomaly,
    score_samples,
    select_detector,
    tune_detector,
)
from fastx8.distributed.monitor import fit_monitor, watch
from fastx8.distributed.partitions import (
    PartitionedEvents,
    PartitionedRatings,
    partition_events,
    partition_ratings,
)
from fastx8.distributed.recommender import fit_recommender, recommend_to_parquet

__all__ = [
    "PartitionedEvents",
    "PartitionedRatings",
    "fit_detector",
    "fit_monitor",
    "fit_recommender",
    "is_anomaly",
    "partition_events",
    "partition_ratings",
    "recommend_to_parquet",
    "score_samples",
    "select_detector",
    "tune_detector",
    "watch",
]
