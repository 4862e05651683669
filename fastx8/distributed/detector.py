"""A detector on a Dask array or frame. Rows stay on the workers, and sums travel.

Every pass is a graph of pure tasks, so the scheduler recomputes whatever a lost worker held.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed, is_dask_collection
from distributed import Client, get_client

from fastx8.anomaly import GaussianDetector
from fastx8.anomaly.fitted import Fitted
from fastx8.anomaly.inputs import as_rows
from fastx8.anomaly.labels import anomaly_mask, as_column
from fastx8.anomaly.rows import Rows
from fastx8.anomaly.thresholds import Goal, Scored
from fastx8.distributed.graphs import merged, on_one_thread, shared


def fit_detector(
    detector: GaussianDetector, X: Any, client: Client | None = None
) -> GaussianDetector:
    """Fit any kind of detector on a Dask array (rows, features) or frame, and return it.

    `client` defaults to the current one. Each pass computes `X` again, unless it is persisted.
    """
    detector._kind()  # bad settings fail before the cluster does any work
    return detector._fit_source(_PartitionedRows(client or get_client(), _checked(X)))


def score_samples(detector: GaussianDetector, X: Any) -> Any:
    """Lazy log densities: a Dask array for an array, and a series with its index for a frame."""
    X, fit = _checked(X), detector._fit
    if isinstance(X, da.Array):
        fit.rows_to_score(np.empty((0, X.shape[1])))
        meta = np.empty(0)
        return X.map_blocks(_score, shared(fit), drop_axis=1, dtype=float, meta=meta)
    fit.rows_to_score(X._meta)
    return X.map_partitions(_score_series, shared(fit), meta=("score", "float64"))


def is_anomaly(detector: GaussianDetector, X: Any) -> Any:
    """Lazy flags, shaped as the result of `score_samples`."""
    return score_samples(detector, X) < detector.threshold_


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
    """Set exactly the threshold that `detector.tune` would, from counts, and return the detector.

    `y` is an array or a series, Dask or not, with the labels in the order of the rows of `X`.
    """
    goal, client = Goal(beta, min_precision), client or get_client()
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
    return detector._tune(_Partitions(client, parts), goal)


class _Partitions:
    def __init__(self, client: Client, parts: Sequence[Any]) -> None:
        self._client, self._parts = client, parts

    def reduce(self, function: Callable[..., Any], *args: Any) -> Any:
        call = shared((function, args))
        sums = [delayed(_apply)(call, part) for part in self._parts]
        return self._client.compute(merged(_add, sums), sync=True)


class _PartitionedRows(_Partitions):
    def __init__(self, client: Client, X: Any) -> None:
        parts = list(np.ravel(X.to_delayed()))
        if isinstance(X, da.Array):
            lengths = list(_with_known_rows(client, X).chunks[0])
        else:
            lengths = _lengths(client, parts)
        parts = [part for part, length in zip(parts, lengths, strict=True) if length]
        if not parts:
            raise ValueError("X has no rows to learn from")
        self._starts = np.cumsum([0, *filter(None, lengths)])
        self.n_rows = int(self._starts[-1])
        self.n_features, self.names = X.shape[1], None
        if not isinstance(X, da.Array):
            # One partition settles which columns are metrics, so that all agree.
            self.n_features, self.names = client.compute(delayed(_columns)(parts[0]), sync=True)
        names = shared(self.names)
        super().__init__(client, [delayed(as_rows)(part, names) for part in parts])

    def take(self, positions: np.ndarray) -> np.ndarray:
        groups = np.split(positions, positions.searchsorted(self._starts[1:-1]))
        rows = [
            delayed(Rows.take)(part, group - start)
            for part, group, start in zip(self._parts, groups, self._starts, strict=False)
            if len(group)
        ]
        return np.concatenate(self._client.compute(rows, sync=True))


def _checked(X: Any) -> Any:
    if isinstance(X, da.Array):
        as_rows(np.empty((0,) * min(X.ndim, 1) + X.shape[1:], X.dtype))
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


def _columns(part: Any) -> tuple[int, list[str] | None]:
    rows = as_rows(part)
    return rows.n_features, rows.names


def _score(part: Any, fit: Fitted) -> np.ndarray:
    return on_one_thread(fit.model.score, fit.rows_to_score(part))


def _score_series(part: Any, fit: Fitted) -> Any:
    import pandas

    return pandas.Series(_score(part, fit), part.index, name="score")


def _scored(scores: Any, labels: Any, anomaly_label: Any) -> Scored:
    return Scored(np.asarray(scores), anomaly_mask("y", labels, len(scores), anomaly_label))
