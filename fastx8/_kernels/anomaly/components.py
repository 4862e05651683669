"""The steps before and after an eigen-decomposition, which in NumPy outlast a small one."""

import math

import numpy as np

from fastx8._kernels.runtime import kernel


@kernel()
def correlate(matrix: np.ndarray) -> None:
    """Turn covariances into correlations, in place. A constant's stay zero."""
    scales = np.empty(len(matrix))
    for i in range(len(matrix)):
        scales[i] = 1 / math.sqrt(matrix[i, i]) if matrix[i, i] > 0 else 0.0
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[i, j] = matrix[i, j] * scales[i] * scales[j]


@kernel()
def orient(vectors: np.ndarray) -> None:
    """Make each row's largest entry positive, in place."""
    for vector in vectors:
        largest = 0.0
        for value in vector:
            largest = value if abs(value) > abs(largest) else largest
        for i in range(len(vector) * (largest < 0)):
            vector[i] = -vector[i]
