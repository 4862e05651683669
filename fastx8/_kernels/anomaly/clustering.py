"""k-means on a small sample, which gives a mixture its start.

It is seeded as in Arthur and Vassilvitskii, "k-means++: the advantages of careful seeding" (2007).
"""

import numpy as np

from fastx8._kernels.runtime import inline, kernel
from fastx8._kernels.runtime.vectors import at

_MAX_ROUNDS = 20


@inline
def _distances(columns: np.ndarray, point: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = 0
    for feature in range(len(columns)):
        column, middle = columns[feature], point[feature]
        for row in range(len(out)):
            out[row] += (column[row] - middle) * (column[row] - middle)


@inline
def _pick(weights: np.ndarray, target: float) -> int:
    for row in range(len(weights)):
        target -= weights[row]
        if target < 0:
            return row
    return 0


@kernel()
def cluster(rows: np.ndarray, columns: np.ndarray, draws: np.ndarray, labels: np.ndarray) -> float:
    """Label float32 `rows`, whose transpose is `columns`, and return the squared error.

    `draws[cluster, trial]` is uniform noise for greedy k-means++.
    """
    (n_rows, n_features), n_clusters = rows.shape, len(draws)
    centres = np.empty((n_clusters, n_features), np.float32)
    nearest, distances = np.empty(n_rows, np.float32), np.empty(n_rows, np.float32)
    sizes, error = np.empty(n_clusters, np.float32), np.inf
    for row in range(n_rows):
        nearest[row] = np.inf
    for own in range(n_clusters):
        best, least = int(draws[own, 0] * n_rows), np.inf
        if own > 0:
            for draw in draws[own]:
                candidate, left = _pick(nearest, draw * error), 0.0
                _distances(columns, rows[candidate], distances)
                for row in range(n_rows):
                    left += min(nearest[row], distances[row])
                if left < least:
                    best, least = candidate, left
        _distances(columns, rows[best], distances)
        error = 0.0
        for row in range(n_rows):
            nearest[row] = min(nearest[row], distances[row])
            error += nearest[row]
        for feature in range(n_features):
            centres[own, feature] = rows[best, feature]

    for step in range(_MAX_ROUNDS):
        for own in range(n_clusters):
            _distances(columns, centres[own], distances)
            for row in range(n_rows):
                closer = (own == 0) | (distances[row] < nearest[row])
                labels[row] = own if closer else at(labels, row)
                nearest[row] = distances[row] if closer else at(nearest, row)
            sizes[own] = 0
        before, error = error, 0.0
        for row in range(n_rows):
            error += nearest[row]
            sizes[labels[row]] += 1
            middle, point = centres[labels[row]], rows[row]
            rate = np.float32(1) / sizes[labels[row]]
            for feature in range(n_features):
                middle[feature] += (point[feature] - middle[feature]) * rate
        if step and error >= before * 0.999:
            break
    return error
