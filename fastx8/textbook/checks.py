"""What a table of metrics needs for any Gaussian to be fitted to it."""

import numpy as np

from fastx8._base.checks import require_memory

MAX_FULL_FEATURES = 20_000


def check_size(n_rows: int, n_features: int, full: bool, n_components: int = 1) -> None:
    """Refuse a fit that cannot be done, before reading a row.

    Parameters
    ----------
    n_rows, n_features : int
    full : bool
        Whether covariances are full, and not diagonal.
    n_components : int
    """
    if n_rows == 0:
        raise ValueError("X has 0 rows; at least one is needed to learn from")
    if n_rows < n_components:
        raise ValueError(f"X has {n_rows} rows, and needs at least {n_components}: one a component")
    if full and n_features > MAX_FULL_FEATURES:
        raise ValueError(
            f"a full covariance of {n_features:,} features takes {8 * n_features**2 / 1e9:,.0f} GB "
            f"of memory; the limit is {MAX_FULL_FEATURES:,} features: use covariance='diag'"
        )
    cells = n_components * n_features * (n_features if full else 2)
    require_memory(80 * cells, "a model of this many features and components")


def check_finite(variances: np.ndarray, names: list[str] | None) -> None:
    """Refuse a column whose variance overflowed.

    Parameters
    ----------
    variances : ndarray of shape (n_components, n_features)
    names : list of str or None
    """
    if not (finite := np.isfinite(variances)).all():
        raise ValueError(
            f"{column_label(names, finite.all(axis=0).argmin())} of X holds an infinity or a value "
            "beyond 1e150, which cannot be learned; use NaN for a missing value"
        )


def check_seen(counts: np.ndarray, names: list[str] | None) -> None:
    """Refuse a column that has only gaps.

    Parameters
    ----------
    counts : ndarray of shape (n_components, n_features)
    names : list of str or None
    """
    if not counts.all() and not (seen := counts.any(axis=0)).all():
        raise ValueError(
            f"{column_label(names, seen.argmin())} has no values to learn from; leave it out"
        )


def column_label(names: list[str] | None, position: np.integer) -> str:
    return f"column {position if names is None else repr(names[position])}"
