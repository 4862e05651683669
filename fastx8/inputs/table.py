"""A table of metrics, with its times, hosts and labels."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastx8._base.caching import cached_property
from fastx8._base.lazy import pa
from fastx8.inputs.arrow import distinct, from_numpy
from fastx8.inputs.ids import Keys
from fastx8.inputs.schema import Schema


@dataclass(frozen=True, eq=False)
class Table:
    """Metrics, with what is known about each row. Detectors and monitors take the table itself.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_features)
        The metrics, with NaN for a gap.
    feature_names : list of str or None
        None if the columns had no names.
    labels : ndarray of shape (n_rows,) or None
    times : ndarray of shape (n_rows,) or None
        datetime64[us] with NaT for a gap, or floats if the clock only counts.
    zone : str or None
        None if `times` are a wall clock, as written. Otherwise they are in UTC, and this is the
        zone that they came in, such as "UTC", "+02:00" or "Europe/Paris".
    hosts : Keys or None
        Each row's host is `hosts.ids[hosts.codes]`, or unknown where its code is -1.
    categories : dict of str to Keys
        Text or categorical columns with few values.
    left_out : dict of str to str
        Why each column that is not in `X` is not.
    schema : Schema or None
        What each column was taken for. It reads later rows in the same way.
    unscored : dict of str to pyarrow.ChunkedArray
        The columns that are neither metrics nor the labels, as they came.

    Examples
    --------
    >>> import fastx8 as fx
    >>> table = fx.read_table("data/metrics.csv")
    >>> table[:60]
    <Table: 60 rows of 8 metrics>
    >>> table.left_out
    {'timestamp': 'it holds times', 'host': 'it says which host'}
    """

    X: np.ndarray
    feature_names: list[str] | None = None
    labels: np.ndarray | None = None
    times: np.ndarray | None = None
    zone: str | None = None
    hosts: Keys | None = None
    categories: dict[str, Keys] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    schema: Schema | None = None
    unscored: dict[str, pa.ChunkedArray] = field(default_factory=dict)

    @cached_property
    def carried(self) -> dict[str, np.ndarray]:
        """The `unscored` columns as text, with "" for a missing cell."""
        coded = {name: distinct(cells) for name, cells in self.unscored.items()}
        return {name: np.array(texts, object)[codes] for name, (codes, texts) in coded.items()}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.X, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | np.ndarray) -> Table:
        """Some of the rows, by slice, positions or mask."""
        if isinstance(rows, slice) and rows.step is None:
            unscored = {name: cells[rows] for name, cells in self.unscored.items()}
        else:
            positions = np.arange(len(self))[rows]
            unscored = {name: c.take(from_numpy(positions)) for name, c in self.unscored.items()}
        return replace(
            self,
            X=self.X[rows],
            labels=None if self.labels is None else self.labels[rows],
            times=None if self.times is None else self.times[rows],
            hosts=None if self.hosts is None else self.hosts.take(rows),
            categories={name: keys.take(rows) for name, keys in self.categories.items()},
            unscored=unscored,
        )

    def __repr__(self) -> str:
        labelled = "" if self.labels is None else "labelled "
        return f"<Table: {len(self):,} {labelled}rows of {self.X.shape[1]:,} metrics>"
