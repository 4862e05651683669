"""The rows that a detector learns from or scores, here or on a cluster."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from fastx8.anomaly.counters import find_counters, rise_in_row_order
from fastx8.inputs import Keys, Schema, as_metrics, as_table

Sum = TypeVar("Sum")

# A sample of this many rows has about 40 beyond the outermost quantile of a column's map.
SAMPLE_ROWS = 2**14


class RowSource(ABC):
    """Rows in partitions. `GaussianDetector.fit` takes one, and reads it through two methods.

    Attributes
    ----------
    n_rows, n_features : int
    names : list of str or None
        The features' names.
    left_out : dict of str to str
        Why each other column is no feature.
    """

    n_rows: int
    n_features: int
    names: list[str] | None
    left_out: dict[str, str]

    @abstractmethod
    def reduce(self, function: Callable[..., Sum], *args: object) -> Sum:
        """Add up `function(partition, *args)` over the non-empty `MetricRows`, in order.

        Parameters
        ----------
        function : callable
        *args
        """

    @abstractmethod
    def take(self, positions: np.ndarray) -> "MetricRows":
        """Bring some of the rows here.

        Parameters
        ----------
        positions : ndarray of int
            Ascending and distinct.
        """


class MetricRows(RowSource):
    """Rows on this machine: a matrix `X` of metrics, and the columns of `categories`."""

    def __init__(
        self,
        X: np.ndarray,
        names: list[str] | None = None,
        categories: dict[str, Keys] | None = None,
        left_out: dict[str, str] | None = None,
    ) -> None:
        self.X, self.names = X, names
        self.categories, self.left_out = categories or {}, left_out or {}
        self.n_rows, self.n_features = X.shape

    @classmethod
    def for_fitting(cls, data: Any, schema: Schema | None = None) -> Self:
        """Choose the columns to learn: the metrics that are no counters, and the categories.

        Parameters
        ----------
        data : array, frame or Table
        schema : Schema, optional
            The columns' roles, if they were decided on other rows.
        """
        table = as_table(data, schema=schema)
        rows = cls(table.X, table.feature_names, table.categories, table.left_out)
        if rows.names is None:
            return rows
        names, positions = np.array(rows.names, object), spread_positions(rows.n_rows)
        if table.times is None:
            # Rows that were sorted by a metric look the same, so this is only a warning.
            _warn_of_counters(names[rise_in_row_order(table.X)], "later rows will all be flagged")
            return rows
        hosts = None if table.hosts is None else table.hosts.codes[positions]
        counters = find_counters(table.X[positions], table.times[positions], hosts)
        if counters.all():
            raise ValueError(
                f"the columns {rows.names[:10]} keep rising with time, as counters do, and X has "
                "no other metrics; pass their differences instead"
            )
        if not counters.any():
            return rows
        _warn_of_counters(names[counters], "they are not scored")
        left_out = rows.left_out | dict.fromkeys(names[counters], "it only rises with time")
        return cls(table.X[:, ~counters], names[~counters].tolist(), rows.categories, left_out)

    @classmethod
    def matching(cls, data: Any, names: list[str] | None, categories: Sequence[str] = ()) -> Self:
        """Read the columns that were chosen for an earlier fit.

        Parameters
        ----------
        data : array, frame or Table
            Columns that have no names are taken in their order.
        names : list of str or None
            The metrics.
        categories : list of str
            Those that `data` lacks are skipped.
        """
        if isinstance(data, cls):
            return data
        table = as_metrics(data, names, categories)
        return cls(table.X, table.feature_names, table.categories)

    def reduce(self, function: Callable[..., Sum], *args: object) -> Sum:
        return function(self, *args)

    def take(self, positions: np.ndarray | slice) -> "MetricRows":
        if not isinstance(positions, slice) and len(positions) == self.n_rows:
            return self
        categories = {
            name: Keys(keys.codes[positions], keys.ids) for name, keys in self.categories.items()
        }
        return MetricRows(self.X[positions], self.names, categories, self.left_out)


def spread_positions(n_rows: int, size: int = SAMPLE_ROWS) -> np.ndarray:
    """Choose a sample that is spread evenly over the rows, and is the same at every call.

    Parameters
    ----------
    n_rows : int
    size : int
        The most rows to choose.

    Returns
    -------
    ndarray of int
        Ascending positions. They are jittered, so that none keeps step with a cycle in the rows.
    """
    if n_rows <= size:
        return np.arange(n_rows)
    edges = np.arange(size + 1) * n_rows // size
    return edges[:-1] + (np.random.default_rng(0).random(size) * np.diff(edges)).astype(int)


def _warn_of_counters(names: np.ndarray, outcome: str) -> None:
    if len(names):
        warnings.warn(
            f"the columns {names[:10].tolist()} keep rising, as counters do, so {outcome}; "
            "pass their differences instead",
            stacklevel=4,
        )
