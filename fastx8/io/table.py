"""A table of metrics from a file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from fastx8.inputs import Column, Table, as_list, as_table, decide_schema
from fastx8.inputs import read_labels as labels_in
from fastx8.io.arrays import holds_columns, main_variable, pick_variable, read_arrays
from fastx8.io.files import File, StrPath, open_file
from fastx8.io.formats import open_columns
from fastx8.io.options import FileOptions


def read_table(
    path: StrPath,
    *,
    features: Sequence[Column] | None = None,
    carry: Sequence[Column] = (),
    label: Column | None = None,
    time: Column | Sequence[Column] | bool | None = None,
    by: Column | Sequence[Column] | bool | None = None,
    **options: Unpack[FileOptions],
) -> Table:
    """Read metrics, with any times, hosts and labels.

    Columns go by name or by position from 0. A role that is left out is found by the columns'
    names and values, and False says that there is none.

    Parameters
    ----------
    path : str or path
        Text, JSON, Excel, Parquet, Arrow, .mat, .npy or .npz, plain or packed; a folder of
        Parquet files; or "-" for standard input.
    features : list of columns, optional
        The metrics. All other columns are then carried.
    carry : list of columns
        More columns to leave unscored.
    label : column, optional
    time : column, a date and a time column, or bool, optional
        True says that one must be found, and be readable.
    by : column or list of columns, optional
        What tells hosts apart.
    **options
        How the file is written; see `FileOptions`.

    Returns
    -------
    Table

    Examples
    --------
    >>> table = read_table("data/metrics_labelled.csv")
    >>> table.X.shape, list(table.carried), int(table.labels.sum())
    ((600, 8), ['timestamp', 'host'], 24)
    """
    roles = {"features": features, "carry": carry, "label": label, "time": time, "by": by}
    with open_file(path, **options) as file:
        return table_in(file, roles)


def table_in(file: File, roles: dict[str, Any], known: list[str] | None = None) -> Table:
    """The table in an open file. `roles` are the arguments of `as_table`.

    `known` names a model's metrics. They are the features, unless `roles` gives others or the
    file has no names, in which case its metrics stand for them by position.
    """
    features = roles.get("features")
    if file.holds_arrays and not holds_columns(file, variables := read_arrays(file)):
        return _from_matrix(file, variables, **roles)
    columns = open_columns(file)
    if features is None and known is not None and columns.names is not None:
        roles = roles | {"features": known}
        return replace(as_table(columns, **roles), feature_names=known)  # whatever their case
    if features is not None and columns.names is None:
        columns.positions_of(as_list(features, "features"), "features")
    return as_table(columns, **roles)


def read_labels(path: StrPath) -> np.ndarray:
    """Read labels from a file of their own: its label column, or else its last.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    ndarray of shape (n_rows,)
    """
    with open_file(path) as file:
        if file.holds_arrays:
            variables = read_arrays(file)
            return np.ravel(variables[main_variable(file, variables, "y")])
        columns = open_columns(file)
        label = decide_schema(columns, features=[], time=False, by=False).label
        columns.skip_blank_rows()
        return labels_in(columns, *columns.positions_of([label or columns.width - 1], "label"))


def _from_matrix(
    file: File, variables: dict[str, Any], label: Column | None = None, **roles: Any
) -> Table:
    name = main_variable(file, variables, "X")
    X = variables[name]
    if not isinstance(X, np.ndarray) or X.dtype.kind not in "biuf" or X.ndim not in (1, 2):
        raise file.error(f"{name} must be a dense matrix of numbers; got {X.dtype} of {X.shape}")
    table = Table(X[:, None] if X.ndim == 1 else X)
    if label is None and name.startswith("X"):
        label = next((n for n in (f"y{name[1:]}", f"Y{name[1:]}") if n in variables), None)
    if isinstance(label, str) and not label.isdecimal():
        labels = np.ravel(pick_variable(file, variables, label, "label"))
        if len(labels) != len(X):
            raise file.error(f"{label} has {len(labels):,} labels for {len(X):,} rows of {name}")
        table, label = replace(table, labels=labels), None

    def position(column: Any) -> Any:
        if isinstance(column, list | tuple):
            return list(map(position, column))
        if isinstance(column, str) and not column.isdecimal():
            raise file.lacks(
                f"{name} has only the columns 0 to {table.X.shape[1] - 1}; got {column!r}"
            )
        return int(column) if isinstance(column, str) else column

    given = {role: position(columns) for role, columns in roles.items()}
    with file.naming():
        return as_table(table, label=position(label), **given)
