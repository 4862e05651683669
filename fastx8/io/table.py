"""A table of metrics from a file, with its labels and the columns that only identify a row."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastx8._frames import LABELS, is_identifier
from fastx8.io import fields
from fastx8.io.arrays import main_variable, pick_variable, read_arrays
from fastx8.io.columns import Columns, read_columns
from fastx8.io.files import File, StrPath, open_file
from fastx8.io.names import WEAK_LABELS, first_named
from fastx8.io.sql import literal

Column = str | int

# A number however it is written, with or without a unit: 12, 1.234,5, 45%, 12 ms, $3, true.
_MEASUREMENT = (
    r"\s*([-+$€£<>]?\s*[.,]?\p{Nd}+([,'’\pZ]\p{Nd}{3})*(\.\p{Nd}{3})*?([.,]\p{Nd}*)?(e[-+]?\d+)?"
    r"\pZ*[\pL%/°]{0,6}|[-+]?inf(inity)?|true|false|#(div/0|value|num|ref)!)\s*"
)
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NUMERIC = re.compile(r"\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL[(\d,)]*|BOOLEAN")
_IP_ADDRESS = r"\d{1,3}(\.\d{1,3}){3}"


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
    for argument, columns in (("features", features), ("carry", carry)):
        if isinstance(columns, str):
            raise TypeError(f"{argument} must be a list of columns; got {columns!r}")
    with open_file(path) as file:
        if file.holds_arrays:
            return _from_variables(file, features, carry, label, variable)
        options = {"separator": separator, "header": header, "encoding": encoding}
        return read_columns(
            file, lambda columns: _from_columns(columns, features, carry, label, decimal), **options
        )


def read_labels(path: StrPath) -> np.ndarray:
    """The labels in a file of their own: its label column, or else its last."""

    def from_columns(columns: Columns) -> np.ndarray:
        (position,) = _label_position(columns, None, set()) or [columns.width - 1]
        return columns.read([fields.labels(position)])[0]

    with open_file(path) as file:
        if file.holds_arrays:
            variables = read_arrays(file)
            return np.ravel(variables[main_variable(file, variables, None, "y")])
        return read_columns(file, from_columns)


def _from_columns(
    columns: Columns,
    features: Sequence[Column] | None,
    carry: Sequence[Column],
    label: Column | None,
    decimal: str | None,
) -> Table:
    metrics = [columns.position_of(column, "features") for column in features or ()]
    taken = {*metrics, *(columns.position_of(column, "carry") for column in carry)}
    labelled = _label_position(columns, label, taken)
    others = [p for p in range(columns.width) if p not in labelled and not columns.is_void(p)]
    if features is None:
        metrics = _metrics_among(columns, [p for p in others if p not in taken])
    if not metrics:
        raise columns.file.error("found no column of numbers to score; pass features=NAMES")
    carried = sorted({*others} - {*metrics})
    names = [name or f"column_{p}" for p, name in enumerate(columns.names or [""] * columns.width)]
    for name, n_uses in Counter(names[p] for p in (*metrics, *carried)).most_common(1):
        if n_uses > 1:
            raise columns.file.error(f"{n_uses} columns are named {name!r}; rename one")

    wanted = fields.numbers(columns, metrics, decimal)
    wanted += [*map(fields.text, carried), *map(fields.labels, labelled)]
    cells = columns.read(wanted, keep_blank_rows=len(wanted) == len(metrics))
    table = Table(
        np.array(cells[: len(metrics)]).T,
        [names[p] for p in metrics] if columns.names else None,
        cells[-1] if labelled else None,
        {names[p]: texts for p, texts in zip(carried, cells[len(metrics) :], strict=False)},
    )
    for texts in table.carried.values():
        columns.refuse_totals(texts)
    return table


def _label_position(columns: Columns, label: Column | None, taken: set[int]) -> list[int]:
    if label is not None:
        return [] if label is False else [columns.position_of(label, "label")]
    names = ["" if p in taken else name for p, name in enumerate(columns.names or [])]
    if (position := first_named(names, LABELS)) is not None:
        return [position] if columns.any_cell(f"NOT {fields.is_gap(position)}") else []
    if (position := first_named(names, WEAK_LABELS)) is not None:
        other = f"coalesce({fields.labels(position).value}, 0) NOT IN (0, 1)"
        is_readable = columns.any_cell(f"({fields.labels(position).value}) IS NOT NULL")
        fractional = f"TRY_CAST(c{position} AS DOUBLE) % 1 <> 0"
        if is_readable and not columns.any_cell(f"{other} OR {fractional}"):
            return [position]
    return []


def _metrics_among(columns: Columns, positions: list[int]) -> list[int]:
    """Any number makes a column a metric, so that a stray word in it is an error."""
    unkeyed = [position for position in positions if not _identifies_rows(columns, position)]
    texts = [position for position in unkeyed if columns.types[position] == "VARCHAR"]
    unsure = [p for p in texts if not any(map(_PLAIN.fullmatch, columns.sample_of(p)))]
    typed = [position for position in unkeyed if _NUMERIC.fullmatch(columns.types[position])]
    return sorted({*typed, *texts} - _wordy(columns, unsure))


def _wordy(columns: Columns, positions: list[int]) -> set[int]:
    """Those of some text columns that hold words and, in the whole file, no number."""
    if not positions:
        return set()
    cells = ", ".join(f"c{position}" for position in positions)
    stacked = f"SELECT unnest({positions}) AS position, unnest([{cells}]) AS c0 FROM {{rows}}"
    measured = f"regexp_full_match({fields.word_in(0)}, {literal(_MEASUREMENT)})"
    address = f"regexp_full_match({fields.word_in(0)}, {literal(_IP_ADDRESS)})"
    query = (
        f"SELECT position FROM (SELECT DISTINCT * FROM ({stacked})) WHERE NOT {fields.is_gap(0)} "
        f"GROUP BY position HAVING NOT bool_or({measured} AND NOT {address})"
    )
    return {position for (position,) in columns.run(query).fetchall()}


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
