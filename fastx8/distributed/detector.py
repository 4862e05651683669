"""A detector on a Dask array or frame. Rows stay on the workers, and sums travel.

Every pass is a graph of pure tasks, so the scheduler recomputes whatever a lost worker held.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import reduce
from operator import add
from typing import Any, TypeVar

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed, is_dask_collection
from distributed import Client, get_client

from fastx8 import anomaly
from fastx8.anomaly import (
    GaussianDetector,
    LabelledScores,
    MetricRows,
    RowSource,
    anomaly_mask,
    as_column,
    spread_positions,
    tune_on_scores,
)
from fastx8.distributed.graphs import merged, on_one_thread, shared
from fastx8.inputs import Schema, as_metrics, find_schema

Sum = TypeVar("Sum")


def fit_detector(
    detector: GaussianDetector,
    X: Any,
    client: Client | None = None,
    *,
    schema: Schema | None = None,
) -> GaussianDetector:
    """Fit any kind of detector on a cluster.

    Parameters
    ----------
    detector : GaussianDetector
    X : Dask array of shape (n_rows, n_features), or Dask frame
        Each pass computes it again, unless it is persisted.
    client : Client, optional
        By default, the current one.
    schema : Schema, optional
        The columns' roles, from `find_schema`. By default the first partition decides.

    Returns
    -------
    GaussianDetector
        The same detector.
    """
    return _detector(detector).fit(_PartitionedRows(client or get_client(), _checked(X), schema))


def select_detector(
    X: Any, client: Client | None = None, *, schema: Schema | None = None, **options: Any
) -> GaussianDetector:
    """Do as `fastx8.select_detector` on a cluster. A mixture is fitted here, to a sample.

    Parameters
    ----------
    X : Dask array of shape (n_rows, n_features), or Dask frame
    client : Client, optional
        By default, the current one.
    schema : Schema, optional
        As for `fit_detector`.
    **options
        As for `fastx8.select_detector`. Any labelled rows are on this machine.

    Returns
    -------
    GaussianDetector
    """
    return anomaly.select_detector(
        _PartitionedRows(client or get_client(), _checked(X), schema), **options
    )


def score_samples(detector: GaussianDetector, X: Any) -> da.Array | dd.Series:
    """Compute log densities lazily, with the detector as it is now.

    Parameters
    ----------
    detector : GaussianDetector
    X : Dask array of shape (n_rows, n_features), or Dask frame

    Returns
    -------
    Dask array of shape (n_rows,), or for a frame a Dask series with its index
    """
    X, detector = _checked(X), copy(_detector(detector))
    if isinstance(X, da.Array):
        meta = detector.score_samples(np.empty((0, X.shape[1])))
        return X.map_blocks(_score, shared(detector), drop_axis=1, dtype=float, meta=meta)
    meta = _score_series(dd.utils.make_meta(X), detector)
    return X.map_partitions(_score_series, shared(detector), meta=meta)


def is_anomaly(detector: GaussianDetector, X: Any) -> da.Array | dd.Series:
    """Flag rows lazily, with the detector as it is now.

    Parameters
    ----------
    detector : GaussianDetector
    X : Dask array of shape (n_rows, n_features), or Dask frame

    Returns
    -------
    Dask array of shape (n_rows,), or for a frame a Dask series with its index
    """
    detector = copy(_detector(detector))
    scores: Any = score_samples(detector, X)
    return scores < detector.threshold_


def tune_detector(
    detector: GaussianDetector,
    X: Any,
    y: Any,
    client: Client | None = None,
    *,
    beta: float = 1.0,
    min_precision: float | None = None,
    anomaly_label: Any = None,
) -> GaussianDetector:
    """Set exactly the threshold that `detector.tune` would, from counts.

    Parameters
    ----------
    detector : GaussianDetector
    X : Dask array of shape (n_rows, n_features), or Dask frame
    y : array or series, Dask or not
        The labels, in the order of the rows.
    client : Client, optional
        By default, the current one.
    beta, min_precision, anomaly_label
        As for `fastx8.select_threshold`.

    Returns
    -------
    GaussianDetector
        The same detector.
    """
    client = client or get_client()
    scores = client.persist(list(np.ravel(score_samples(detector, X).to_delayed())))
    lengths = _lengths(client, scores)
    if not is_dask_collection(y):
        y = da.from_array(np.asarray(y), chunks=-1)
    elif not isinstance(y, da.Array):
        columns = [delayed(as_column)("y", part) for part in y.to_delayed()]
        sizes = zip(columns, _lengths(client, columns), strict=True)
        y = da.concatenate([da.from_delayed(part, (size,), object) for part, size in sizes])
    y = _with_known_rows(client, y)
    if len(y) != sum(lengths):
        raise ValueError(f"y has {len(y):,} labels for {sum(lengths):,} rows")
    labels = y.rechunk((tuple(lengths), *y.shape[1:])).to_delayed().ravel()
    pairs = zip(scores, labels, strict=True)
    parts = client.persist([delayed(_scored)(*pair, anomaly_label) for pair in pairs])
    tune_on_scores(detector, _Partitions(client, parts), beta=beta, min_precision=min_precision)
    return detector


class _Partitions:
    def __init__(self, client: Client, parts: Sequence[Any]) -> None:
        self._client, self._parts = client, parts

    def reduce(self, function: Callable[..., Sum], *args: object) -> Sum:
        call = shared((function, args))
        sums = [delayed(_apply)(call, part) for part in self._parts]
        return self._client.compute(merged(_add, sums), sync=True)


class _PartitionedRows(_Partitions, RowSource):
    def __init__(self, client: Client, X: Any, schema: Schema | None) -> None:
        parts = list(np.ravel(X.to_delayed()))
        if isinstance(X, da.Array):
            lengths = list(_with_known_rows(client, X).chunks[0])
        else:
            lengths = _lengths(client, parts)
        self._client = client
        self._blocks = [part for part, length in zip(parts, lengths, strict=True) if length]
        if not self._blocks:
            raise ValueError("X has no rows to learn from")
        self._starts = np.cumsum([0, *filter(None, lengths)])
        self.n_rows = int(self._starts[-1])
        if isinstance(X, da.Array):
            chosen = MetricRows(np.empty((0, X.shape[1])))
        else:
            # The columns' roles are decided once, so that all partitions agree.
            schema = schema or client.compute(delayed(find_schema)(self._blocks[0]), sync=True)
            if schema.value is not None:
                raise ValueError("X has one row for each reading; pivot it to a column a metric")
            chosen = MetricRows.for_fitting(self._gather(spread_positions(self.n_rows)), schema)
        self.n_features, self.names, self.left_out = (
            chosen.n_features,
            chosen.names,
            chosen.left_out,
        )
        self._columns = self.names, list(chosen.categories)
        columns = shared(self._columns)
        super().__init__(client, [delayed(_matching)(part, columns) for part in self._blocks])

    def take(self, positions: np.ndarray) -> MetricRows:
        return _matching(self._gather(positions), self._columns)

    def _gather(self, positions: np.ndarray) -> np.ndarray | pd.DataFrame:
        groups = np.split(positions, positions.searchsorted(self._starts[1:-1]))
        tasks = [
            delayed(_take)(part, group - start)
            for part, group, start in zip(self._blocks, groups, self._starts, strict=False)
            if len(group)
        ]
        parts = self._client.compute(tasks, sync=True)
        return pd.concat(parts) if isinstance(parts[0], pd.DataFrame) else np.concatenate(parts)


def _detector(detector: object) -> GaussianDetector:
    if not isinstance(detector, GaussianDetector):
        raise TypeError(f"detector must be a GaussianDetector; got {type(detector).__name__}")
    return detector


def _checked(X: Any) -> Any:
    if isinstance(X, da.Array):
        as_metrics(np.empty((0,) * min(X.ndim, 1) + X.shape[1:], X.dtype))
        return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
    if not (is_dask_collection(X) and hasattr(X, "columns")):
        raise TypeError(f"X must be a Dask array or frame; got {type(X).__name__}")
    return X


def _with_known_rows(client: Client, array: da.Array) -> da.Array:
    with client.as_current():
        return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def _lengths(client: Client, parts: Any) -> list[int]:
    return client.compute([delayed(len)(part) for part in parts], sync=True)


def _apply(call: tuple[Callable[..., Any], tuple], part: Any) -> Any:
    return on_one_thread(call[0], part, *call[1])


def _add(*parts: Any) -> Any:
    return reduce(add, parts)


def _matching(part: Any, columns: tuple[list[str] | None, list[str]]) -> MetricRows:
    return MetricRows.matching(part, *columns)


def _take(part: np.ndarray | pd.DataFrame, positions: np.ndarray) -> np.ndarray | pd.DataFrame:
    return part.take(positions, axis=0)


def _score(part: Any, detector: GaussianDetector) -> np.ndarray:
    alone = copy(detector).set_params(n_threads=1)  # Dask decides how many tasks share a machine
    return alone.score_samples(part)


def _score_series(part: pd.DataFrame, detector: GaussianDetector) -> pd.Series:
    return pd.Series(_score(part, detector), part.index, name="score")


def _scored(scores: Any, labels: Any, anomaly_label: Any) -> LabelledScores:
    return LabelledScores(np.asarray(scores), anomaly_mask("y", labels, len(scores), anomaly_label))
