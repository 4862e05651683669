"""Ways to split a sample into groups, from which EM starts a mixture."""

import numpy as np

from fastx8._kernels.anomaly.clustering import cluster
from fastx8._kernels.anomaly.moments import plain_moments
from fastx8.anomaly.mixture import Mixture

_RESTARTS, _MOST_FEATURES = 3, 64
# A feature's squared weight rises to this at most, and counts as bimodal from the second value.
_MOST_WEIGHT, _BIMODAL = 50.0, 2.0


def partitions(
    points: np.ndarray, n_groups: int, full: bool, rng: np.random.Generator
) -> list[np.ndarray]:
    """Labels for standardised points: by k-means, and by k-means that favours bimodal features.

    Plain k-means cuts across the direction that varies most, such as a load that many metrics
    follow, and so can miss two regimes that differ in one metric.
    """
    plain = _k_means(_sketch(points, rng), n_groups, rng)
    if full:
        whitener = Mixture.from_moments(plain_moments(points, True), 0.01).packed.whiteners()[0]
        points = np.einsum("ij,kj->ik", points, whitener)  # BLAS would leave threads spinning
    weights = _bimodality(points)
    if weights.max() < _BIMODAL:
        return [plain]
    kept = np.sort(np.argsort(-weights, kind="stable")[:_MOST_FEATURES])
    other = _k_means(points[:, kept] * np.sqrt(weights[kept]), n_groups, rng)
    is_same = len(np.unique(plain * n_groups + other)) == len(np.unique(other))
    return [other] if is_same else [plain, other]


def _sketch(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sums of features with random signs, which keep distances roughly as they are."""
    n_features = points.shape[1]
    if n_features <= 2 * _MOST_FEATURES:
        return points
    starts = np.arange(2 * _MOST_FEATURES) * n_features // (2 * _MOST_FEATURES)
    return np.add.reduceat(points * rng.choice([-1.0, 1.0], n_features), starts, axis=1)


def _bimodality(points: np.ndarray) -> np.ndarray:
    """2 / (kurtosis - skewness² - 1), which is 1 for a Gaussian and unbounded for two values."""
    centred = points - points.mean(axis=0)
    squares = centred * centred
    variance = np.maximum(squares.mean(axis=0), 1e-12)
    skewness = np.einsum("ij,ij->j", squares, centred) / len(points) / variance**1.5
    kurtosis = np.einsum("ij,ij->j", squares, squares) / len(points) / variance**2
    weights = 2 / np.maximum(kurtosis - skewness**2 - 1, 2 / _MOST_WEIGHT)
    return np.where(variance > 1e-12, weights, 0)


def _k_means(points: np.ndarray, n_groups: int, rng: np.random.Generator) -> np.ndarray:
    rows, columns = (np.ascontiguousarray(array, np.float32) for array in (points, points.T))
    labels, trials = np.zeros((_RESTARTS, len(rows)), np.int32), 2 + int(np.log(n_groups))
    errors = [cluster(rows, columns, rng.random((n_groups, trials)), own) for own in labels]
    return labels[np.argmin(errors)]
