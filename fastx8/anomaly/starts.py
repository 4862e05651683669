"""Ways to split a sample into groups, from which EM starts a mixture."""

from collections.abc import Iterator

import numpy as np

from fastx8._kernels.anomaly.clustering import cluster
from fastx8.anomaly.mixture import Mixture
from fastx8.anomaly.moments import summarise
from fastx8.anomaly.rows import Rows

_RESTARTS = 3
# A feature's squared weight rises to this at most, and counts as bimodal from the second value.
_MOST_WEIGHT, _BIMODAL = 50.0, 2.0


def partitions(
    points: np.ndarray, n_groups: int, full: bool, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Labels for standardised points: by k-means, and by k-means that favours bimodal features.

    Plain k-means cuts across the direction that varies most, such as a load that many metrics
    follow, and so can miss two regimes that differ in one metric.
    """
    yield _k_means(points, n_groups, rng)
    if full:
        whitener = Mixture.from_moments(summarise(Rows(points), True), 0.01).whitener()[0]
        points = np.einsum("ij,kj->ik", points, whitener)  # BLAS would leave threads spinning
    weights = _bimodality(points)
    if weights.max() >= _BIMODAL:
        yield _k_means(points * np.sqrt(weights), n_groups, rng)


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
