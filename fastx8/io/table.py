"""A table of metrics from a file, with its labels and the columns that only identify a row."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastx8.inputs.schema import LABELS, is_identifier
from fastx8.io.arrays import main_variable, pick_variable, read_arrays
from fastx8.io.columns import Columns, open_columns
from fastx8.io.files import File, StrPath, open_file
from fastx8.io.names import WEAK_LABELS, first_named

Column = str | int

_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


@dataclass(frozen=True, eq=False)
class Table:
    """Metrics `X` (n_rows, n_features), with NaN for a gap. A detector takes the table itself.

    `labels` (n_rows,) is None if the file has none. `carried` holds, as text, the columns that are
    never scored: timestamps, hosts, ids and any that has no number in it.
    """

    X: np.ndarray
    feature_names: list[str] | None = None
    labels: np.ndarray | None = None
    carried: dict[str, np.ndarray] = field(default_factory=dict)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.X, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | np.ndarray) -> "Table":
        """Some of the rows, by slice, positions or mask."""
        labels = None if self.labels is None else self.labels[rows]
        carried = {name: cells[rows] for name, cells in self.carried.items()}
        return Table(self.X[rows], self.feature_names, labels, carried)

    def __repr__(self) -> str:
        labelled = "" if self.labels is None else "labelled "
        return f"<Table: {len(self):,} {labelled}rows of {self.X.shape[1]:,} metrics>"


def read_table(
    path: StrPath,
    *,
    features: Sequence[Column] | None = None,
    carry: Sequence[Column] = (),
    label: Column | None = None,
    variable: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
) -> Table:
    """Read metrics from CSV or other text, Parquet, .mat, .npy or .npz, plain or gzip.

    Columns go by name or by position from 0. `features` names the metrics, and all others are then
    carried; `carry` names more columns to carry; `label` names the labels, or is False for none.
    Left out, each is found by its usual name. `variable` picks an array in a .mat or .npz file.

    >>> table = read_table("data/metrics_labelled.csv")
    >>> table.X.shape, list(table.carried), int(table.labels.sum())
    ((600, 8), ['timestamp', 'host'], 24)
    """
    for argument, given in (("features", features), ("carry", carry)):
        if isinstance(given, str):
            raise TypeError(f"{argument} must be a list of columns; got {given!r}")
    with open_file(path) as file:
        if file.holds_arrays:
            return _from_variables(file, features, carry, label, variable)
        options = {"separator": separator, "header": header, "encoding": encoding}
        with open_columns(file, decimal, **options) as columns:
            return _from_columns(columns, features, carry, label)


def read_labels(path: StrPath) -> np.ndarray:
    """The labels in a file of their own: its label column, or else its last."""
    from fastx8.io import fields

    with open_file(path) as file:
        if file.holds_arrays:
            variables = read_arrays(file)
            return np.ravel(variables[main_variable(file, variables, None, "y")])
        with open_columns(file) as columns:
            (position,) = _label_position(columns, None, set()) or [columns.width - 1]
            columns.fetch([position])
            columns.skip_blank_rows()
            return fields.labels(columns, position)


def _from_columns(
    columns: Columns,
    features: Sequence[Column] | None,
    carry: Sequence[Column],
    label: Column | None,
) -> Table:
    from fastx8.io import fields

    metrics = [columns.position_of(column, "features") for column in features or ()]
    taken = {*metrics, *(columns.position_of(column, "carry") for column in carry)}
    free = [p for p in range(columns.width) if p not in taken and not _identifies_rows(columns, p)]
    columns.fetch(range(columns.width), free if features is None else metrics)
    labelled = _label_position(columns, label, taken)
    others = [p for p in range(columns.width) if p not in labelled and not columns.is_void(p)]
    if features is None:
        metrics = [p for p in sorted({*free} & {*others}) if fields.holds_numbers(columns, p)]
    if not metrics:
        raise columns.file.error("found no column of numbers to score; pass features=NAMES")
    carried = sorted({*others} - {*metrics})
    names = [name or f"column_{p}" for p, name in enumerate(columns.names or [""] * columns.width)]
    for name, n_uses in Counter(names[p] for p in (*metrics, *carried)).most_common(1):
        if n_uses > 1:
            raise columns.file.error(f"{n_uses} columns are named {name!r}; rename one")

    columns.skip_blank_rows(keep_inner=not carried and not labelled)
    table = Table(
        fields.numbers(columns, metrics).T,
        [names[p] for p in metrics] if columns.names else None,
        fields.labels(columns, *labelled) if labelled else None,
        {names[p]: fields.text(columns, p) for p in carried},
    )
    for texts in table.carried.values():
        columns.refuse_totals(texts)
    return table


def _label_position(columns: Columns, label: Column | None, taken: set[int]) -> list[int]:
    from fastx8.io import fields

    if label is not None:
        return [] if label is False else [columns.position_of(label, "label")]
    names = ["" if p in taken else name for p, name in enumerate(columns.names or [])]
    if (position := first_named(names, LABELS)) is not None:
        return [position] if fields.has_values(columns, position) else []
    if (position := first_named(names, WEAK_LABELS)) is not None:
        values = fields.label_values(columns, position)
        values = values[~np.isnan(values)]
        if values.size and ((values == 0) | (values == 1)).all():
            return [position]
    return []


def _identifies_rows(columns: Columns, position: int) -> bool:
    def numbers() -> list[float]:
        return [float(cell) for cell in columns.sample_of(position) if _PLAIN.fullmatch(cell)]

    if columns.names is None:  # only its values can show that the first column is a clock
        is_rising = position == 0 and len(numbers()) > 1 and numbers() == sorted(set(numbers()))
        return is_rising and is_identifier("event time", numbers)
    name = columns.names[position]
    return is_identifier(name, numbers) if name else position == 0  # the index that pandas writes


def _from_variables(
    file: File,
    features: Sequence[Column] | None,
    carry: Sequence[Column],
    label: Column | None,
    variable: str | None,
) -> Table:
    variables = read_arrays(file)
    name = main_variable(file, variables, variable, "X")
    X = variables[name]
    if not isinstance(X, np.ndarray) or X.dtype.kind not in "biuf" or X.ndim not in (1, 2):
        raise file.error(f"{name} must be a dense matrix of numbers; got {X.dtype} of {X.shape}")
    X = X[:, None] if X.ndim == 1 else X
    if label is None and name.startswith("X"):
        label = next((n for n in (f"y{name[1:]}", f"Y{name[1:]}") if n in variables), None)
    labels = None
    if label is not None and label is not False:
        labels = np.ravel(pick_variable(file, variables, str(label), "label"))
        if len(labels) != len(X):
            raise file.error(
                f"{label} has {len(labels):,} labels for the {len(X):,} rows of {name}"
            )
    if features is None and not carry:
        return Table(X, labels=labels)
    for column in (*(features or ()), *carry):
        if not re.fullmatch("[0-9]{1,9}", str(column)) or int(column) >= X.shape[1]:
            raise file.lacks(f"{name} has the columns 0 to {X.shape[1] - 1}; got {column!r}")
    carried = [int(column) for column in carry]
    metrics = [int(column) for column in features or sorted({*range(X.shape[1])} - {*carried})]
    texts = {f"column_{p}": X[:, p].astype(str).astype(object) for p in carried}
    return Table(X[:, metrics], labels=labels, carried=texts)
