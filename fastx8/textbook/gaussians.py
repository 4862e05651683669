"""The anomaly detection of exercise 8 in Andrew Ng's Machine Learning course, step by step."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastx8._base.checks import check_flag
from fastx8._kernels.anomaly.densities import score_cells
from fastx8._kernels.anomaly.moments import Moments, em_step, plain_moments
from fastx8._kernels.anomaly.parameters import PackedMixture
from fastx8._kernels.anomaly.scoring import score
from fastx8.inputs import Table, as_metrics
from fastx8.textbook.checks import check_finite, check_seen, check_size, column_label

_MAX_EM_STEPS, _EM_TOLERANCE = 100, 1e-3


class PrincipalComponents(NamedTuple):
    """The result of `principal_components`.

    Attributes
    ----------
    eigenvalues : ndarray of shape (n_features,)
        Descending.
    components : ndarray of shape (n_features, n_features)
        One a row.
    """

    eigenvalues: np.ndarray
    components: np.ndarray


def estimate_gaussian(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Take the mean and the population variance of each column, skipping NaN.

    Parameters
    ----------
    X : array, frame or Table of shape (n_rows, n_features)

    Returns
    -------
    mean, variance : ndarray of shape (n_features,)

    Examples
    --------
    >>> estimate_gaussian([[1, 10], [3, 10]])
    (array([ 2., 10.]), array([1., 0.]))
    """
    moments = _moments(as_metrics(X, categories=()), full=False)
    return moments.means[0], moments.covariances[0]


def _moments(table: Table, full: bool) -> Moments:
    check_size(len(table), table.X.shape[1], full)
    moments = plain_moments(table.X, full)
    check_finite(moments.variances, table.feature_names)
    check_seen(moments.counts, table.feature_names)
    return moments


def log_density(
    X: Any,
    mean: ArrayLike,
    variance: ArrayLike,
    per_feature: bool = False,
    *,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Compute the log density of each row under independent Gaussians.

    Parameters
    ----------
    X : array, frame or Table of shape (n_rows, n_features)
        A NaN counts as a typical value of its feature.
    mean, variance : array of shape (n_features,)
    per_feature : bool
        Give the log density of each cell. A NaN then stays NaN.
    out : float64 ndarray of shape (n_rows,), optional
        Where to write the rows' results. Using it again saves the cost of fresh memory.

    Returns
    -------
    ndarray of shape (n_rows,), or (n_rows, n_features) with `per_feature`
        A row with an infinity or with no values gets -inf.

    Examples
    --------
    >>> log_density([[0.0, 0.0]], mean=[0, 0], variance=[1, 1]).round(4)
    array([-1.8379])
    """
    return _density(X, mean, variance, per_feature, out, as_logs=True)


def gaussian_density(
    X: Any, mean: ArrayLike, variance: ArrayLike, per_feature: bool = False
) -> np.ndarray:
    """Compute the exponential of `log_density`. With many features it underflows or overflows.

    Parameters
    ----------
    X, mean, variance, per_feature
        As for `log_density`.

    Returns
    -------
    ndarray of shape (n_rows,), or (n_rows, n_features) with `per_feature`

    Examples
    --------
    >>> gaussian_density([[0.0, 1.0]], mean=[0, 0], variance=[1, 1], per_feature=True).round(4)
    array([[0.3989, 0.242 ]])
    """
    return _density(X, mean, variance, per_feature, None, as_logs=False)


def _density(
    X: Any, mean: Any, variance: Any, per_feature: bool, out: np.ndarray | None, as_logs: bool
) -> np.ndarray:
    table = as_metrics(X, categories=())
    mean, variance = _vector("mean", mean, table), _vector("variance", variance, table)
    if not (valid := np.isfinite(mean) & np.isfinite(variance) & (variance > 0)).all():
        worst = valid.argmin()
        raise ValueError(
            f"mean must be finite and variance positive; {column_label(table.feature_names, worst)}"
            f" has {mean[worst]} and {variance[worst]}. GaussianDetector takes constant columns"
        )
    gaussian = PackedMixture(np.ones(1), mean[None], variance[None], np.zeros((1, 1)))
    if out is not None and (per_feature or not _can_hold(out, table.X)):
        raise ValueError(
            f"out must be a writable, contiguous float64 array of the shape ({len(table)},) that "
            "is no part of X, and is not taken with per_feature="
        )
    if check_flag("per_feature", per_feature):
        return score_cells(table.X, gaussian, as_logs=as_logs)
    return score(table.X, gaussian, as_logs=as_logs, out=out)


def _can_hold(out: object, X: np.ndarray) -> bool:
    return (
        isinstance(out, np.ndarray)
        and (out.dtype, out.shape) == (np.float64, X.shape[:1])
        and out.flags.carray
        and not np.may_share_memory(out, X)
    )


def _vector(name: str, values: Any, table: Table) -> np.ndarray:
    names, n_features = table.feature_names, table.X.shape[1]
    if names and hasattr(values, "reindex") and set(names) <= set(values.keys()):
        values = values[names]  # a pandas frame's `mean()`, perhaps in another order
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold one number a feature: {error}") from None
    if array.size != n_features or max(array.shape, default=1) != n_features:
        raise ValueError(f"X has {n_features} features, but {name} has the shape {array.shape}")
    return array.ravel()


def principal_components(X: Any) -> PrincipalComponents:
    """Find the eigenvalues and eigenvectors of the correlation matrix.

    Parameters
    ----------
    X : array, frame or Table of shape (n_rows, n_features)
        A constant column adds an eigenvalue of 0.

    Returns
    -------
    PrincipalComponents
        Each component's largest entry is positive.

    Examples
    --------
    >>> principal_components([[1, 2], [2, 4], [3, 6]]).eigenvalues.round(6)
    array([2., 0.])
    """
    table = as_metrics(X, categories=())
    check_size(len(table), table.X.shape[1], full=True)
    is_wide = 2 * len(table) <= table.X.shape[1] and not np.isnan(table.X).any()
    eigenvalues, vectors = _eigen_by_rows(table) if is_wide else _eigen_by_features(table)
    components = np.ascontiguousarray(vectors.T)
    components[components.max(axis=1) < -components.min(axis=1)] *= -1
    return PrincipalComponents(np.maximum(eigenvalues, 0), components)


def _eigen_by_features(table: Table) -> tuple[np.ndarray, np.ndarray]:
    moments = _moments(table, full=True)
    if not moments.full:
        moments = _covariance_with_gaps(table.X, moments.as_full())
    sds = np.sqrt(moments.variances[0])
    sds = np.where(sds > 0, sds, np.inf)
    eigenvalues, vectors = np.linalg.eigh(moments.covariances[0] / sds / sds[:, None])
    return eigenvalues[::-1], vectors[:, ::-1]


def _covariance_with_gaps(X: np.ndarray, moments: Moments) -> Moments:
    """EM, from independent columns. A small ridge keeps exact relations invertible."""
    variances = np.where(moments.variances > 0, moments.variances, 1.0)
    ridge = np.clip(0.1 * X.shape[1] / len(X), 1e-6, 0.1) * variances
    for _ in range(_MAX_EM_STEPS):
        gaussian = PackedMixture(np.ones(1), moments.means, moments.covariances, ridge)
        before, moments = moments, em_step(X, gaussian)
        change = (moments.covariances - before.covariances) / variances**0.5 / variances.T**0.5
        if abs(change).max() < _EM_TOLERANCE:
            break
    return moments


def _eigen_by_rows(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The rows' smaller Gram matrix has the same eigenvalues, but for zeros."""
    moments, (n_rows, n_features) = _moments(table, full=False), table.X.shape
    lengths = np.sqrt(np.where(moments.variances > 0, n_rows * moments.variances, 1.0))
    scaled = (table.X - moments.means) / lengths
    eigenvalues, vectors = np.linalg.eigh(scaled @ scaled.T)
    basis = np.linalg.qr(scaled.T @ vectors[:, ::-1], mode="complete").Q
    return np.pad(eigenvalues[::-1], (0, n_features - n_rows)), basis
