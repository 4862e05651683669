"""Labels, as a mask of the anomalies."""

from typing import Any

import numpy as np


def anomaly_mask(name: str, labels: Any, n_rows: int, anomaly_label: Any = None) -> np.ndarray:
    """Check labels, and mark the anomalies among them.

    Parameters
    ----------
    name : str
        What errors call the labels.
    labels : array of shape (n_rows,) or (n_rows, 1)
        1 or True marks an anomaly, and 0 or False a normal row.
    n_rows : int
    anomaly_label : optional
        Another mark for an anomaly. Every other label is then normal.

    Returns
    -------
    bool ndarray of shape (n_rows,)
    """
    if np.ndim(anomaly_label) != 0:
        raise TypeError(f"anomaly_label must be one label; got {anomaly_label!r}")
    values = as_column(name, labels)
    if len(values) != n_rows:
        raise ValueError(f"{name} has {len(values):,} labels for {n_rows:,} rows")
    if values.dtype == bool and anomaly_label is None:
        return values
    plain = str | int | float | np.generic
    if (values.dtype == object and not all(isinstance(label, plain) for label in values)) or (
        anomaly_label is not None and (values != values).any()
    ):
        raise ValueError(f"{name} has a missing label; each row needs one")
    if anomaly_label is not None:
        return np.asarray(values == anomaly_label, bool)
    mask = np.asarray(values == 1, bool)
    if np.count_nonzero(values != 0) > np.count_nonzero(mask):
        found = list(dict.fromkeys(map(repr, values[~mask & (values != 0)][:1000].tolist())))
        raise ValueError(
            f"{name} must hold 1 for an anomaly and 0 for a normal row; got {', '.join(found[:5])}"
            ". For other labels, pass the one that marks an anomaly as anomaly_label="
        )
    return mask


def check_both_kinds(n_anomalies: int, n_rows: int) -> None:
    if n_anomalies == 0:
        raise ValueError(
            "the labels mark no anomaly, so no threshold can be chosen from them; check any "
            "anomaly_label, or without labelled anomalies set contamination on a GaussianDetector"
        )
    if n_anomalies == n_rows:
        raise ValueError("the labels mark every row as an anomaly; some normal rows are needed")


def as_column(name: str, values: Any) -> np.ndarray:
    """Take one value for each row as a flat array.

    Parameters
    ----------
    name : str
        What errors call the values.
    values : array of shape (n_rows,) or (n_rows, 1)
    """
    column = np.asarray(values)
    if column.ndim == 0:
        raise ValueError(f"{name} must hold one value for each row; got {values!r:.60}")
    if column.ndim != 1 and column.shape[1:] != (1,):
        raise ValueError(f"{name} must have the shape (rows,) or (rows, 1); got {column.shape}")
    return column.reshape(-1)
