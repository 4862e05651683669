"""Whatever a caller passes as `X`, as `Rows`."""

from collections.abc import Sequence
from typing import Any

from fastx8.anomaly.rows import Rows
from fastx8.inputs import as_metrics


def as_rows(X: Any, names: Sequence[str] | None = None) -> Rows:
    """Check `X`. If it has column names, `names` picks and orders its columns."""
    if isinstance(X, Rows):
        return X
    table = as_metrics(X, names)
    return Rows(table.X, table.feature_names)
