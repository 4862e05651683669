"""The course's steps, as functions on arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastx8._kernels.anomaly.blocks import count_tasks
from fastx8._kernels.anomaly.components import correlate, orient
from fastx8._kernels.anomaly.densities import densities
from fastx8.anomaly.fitting import Kind, check_all_seen, check_size, single_moments
from fastx8.anomaly.inputs import as_rows
from fastx8.anomaly.moments import Moments
from fastx8.anomaly.rows import Rows, feature_label
from fastx8.inputs.libraries import library_of

_DIAGONAL, _FULL = Kind(full=False), Kind(full=True)
# Up to here QR iteration is the faster, and wakes no BLAS threads to spin beside ours.
_QR_FEATURES = 56


class PrincipalComponents(NamedTuple):
    """`eigenvalues` (features,), descending, and `components` (features, features), one a row."""

    eigenvalues: np.ndarray
    components: np.ndarray


def _moments(rows: Rows, kind: Kind) -> Moments:
    moments = single_moments(rows, kind)
    if moments.gappy:
        check_all_seen(moments, rows.names)
    return moments


def estimate_gaussian(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the population variance of each column of `X` (rows, features). Skips NaN.

    >>> estimate_gaussian([[1, 10], [3, 10]])
    (array([ 2., 10.]), array([1., 0.]))
    """
    check_size(rows := as_rows(X), _DIAGONAL)
    moments = _moments(rows, _DIAGONAL)
    return moments.means[0], moments.covariances[0]


def log_density(
    X: Any, mean: ArrayLike, variance: ArrayLike, per_feature: bool = False
) -> np.ndarray:
    """The log density of each row of `X` (rows, features), or of each cell with `per_feature`.

    `mean` and `variance` have one value a feature. A NaN counts as a typical value of its feature,
    and stays NaN with `per_feature`. A row with an infinity or with no values gets -inf.

    >>> log_density([[0.0, 0.0]], mean=[0, 0], variance=[1, 1]).round(4)
    array([-1.8379])
    """
    return _density(as_rows(X), mean, variance, per_feature, as_logs=True)


def gaussian_density(
    X: Any, mean: ArrayLike, variance: ArrayLike, per_feature: bool = False
) -> np.ndarray:
    """The exponential of `log_density`. With many features it underflows or overflows.

    >>> gaussian_density([[0.0, 1.0]], mean=[0, 0], variance=[1, 1], per_feature=True).round(4)
    array([[0.3989, 0.242 ]])
    """
    return _density(as_rows(X), mean, variance, per_feature, as_logs=False)


def _density(rows: Rows, mean: Any, variance: Any, per_feature: bool, as_logs: bool) -> np.ndarray:
    mean, variance = _vector("mean", mean, rows), _vector("variance", variance, rows)
    out = np.empty((rows.n_features, rows.n_rows) if per_feature else rows.n_rows)
    cost = rows.n_features + 2
    for start, flat, layout in rows.chunks(cost):
        n_tasks = count_tasks(layout[0], cost)
        if not densities(flat, layout, mean, variance, as_logs, out, start, n_tasks):
            worst = (np.isfinite(mean) & np.isfinite(variance) & (variance > 0)).argmin()
            raise ValueError(
                f"mean must be finite and variance positive; {feature_label(rows.names, worst)} "
                f"has {mean[worst]} and {variance[worst]}. GaussianDetector takes constant columns"
            )
    return out.T if per_feature else out


def _vector(name: str, values: Any, rows: Rows) -> np.ndarray:
    n_features = rows.n_features
    if rows.names and library_of(values) == "pandas" and set(rows.names) <= set(values.keys()):
        values = values[rows.names]  # such as another frame's `mean()`, in another order
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold one number a feature: {error}") from None
    if array.shape == (n_features,):
        return array
    if array.size != n_features or max(array.shape, default=1) != n_features:
        raise ValueError(f"X has {n_features} features, but {name} has the shape {array.shape}")
    return array.ravel()


def principal_components(X: Any) -> PrincipalComponents:
    """The eigenvalues and eigenvectors of the correlation matrix of `X` (rows, features).

    A constant column adds an eigenvalue of 0. Each component's largest entry is positive.

    >>> principal_components([[1, 2], [2, 4], [3, 6]]).eigenvalues.round(6)
    array([2., 0.])
    """
    rows = as_rows(X)
    check_size(rows, _FULL)
    is_wide = 2 * rows.n_rows <= rows.n_features and not np.isnan(rows.take(slice(None))).any()
    eigenvalues, vectors = _eigen_by_rows(rows) if is_wide else _eigen_by_features(rows)
    components = np.ascontiguousarray(vectors.T)
    orient(components)
    return PrincipalComponents(np.maximum(eigenvalues, 0), components)


def _eigen_by_features(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    moments = _moments(rows, _FULL if rows.n_features > 1 else _DIAGONAL)
    matrix = moments.covariances.reshape(rows.n_features, -1)
    correlate(matrix)
    if rows.n_features <= _QR_FEATURES:
        from scipy.linalg.lapack import dsyev

        eigenvalues, vectors, _ = dsyev(matrix.T, overwrite_a=True)
    else:
        eigenvalues, vectors = np.linalg.eigh(matrix)
    return eigenvalues[::-1], vectors[:, ::-1]


def _eigen_by_rows(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The rows' smaller Gram matrix has the same eigenvalues, but for zeros."""
    moments = _moments(rows, _DIAGONAL)
    lengths = np.sqrt(rows.n_rows * moments.variances + (moments.variances == 0))
    scaled = (rows.take(slice(None)) - moments.means) / lengths
    eigenvalues, vectors = np.linalg.eigh(scaled @ scaled.T)
    basis = np.linalg.qr(scaled.T @ vectors[:, ::-1], mode="complete").Q
    return np.pad(eigenvalues[::-1], (0, rows.n_features - rows.n_rows)), basis
