"""A Gaussian mixture, in the form that kernels read.

- `terms[component, term, feature]` holds the four terms named below.
- `peaks[component]` is the log of its weight times its density at its mean.
- `strips[component, strip, feature, STRIP]` is a square matrix, cut into strips of rows. For
  scoring it is the whitener, the inverse of the covariance's Cholesky factor. None if diagonal.
- `gap_tables[component, table, feature, padded feature]` holds the two matrices named below. None
  until a full covariance meets a gap.
"""

import math
from typing import Any

import numpy as np

from fastx8._kernels.anomaly.blocks import GROUP
from fastx8._kernels.anomaly.elementary import LOG_ROOT_2PI, log
from fastx8._kernels.runtime import inline, kernel
from fastx8._kernels.runtime.tiles import add_outer, repeat
from fastx8._kernels.runtime.vectors import LANES64, lane, load, load_first, splat, total, where

# USUAL is the mean squared z-score in training: 1, less what shrinkage took, and 0 for a constant.
MEAN, INVERSE_SD, LOG_PEAK, USUAL = range(4)
# SLOPES is the covariance in training of precision @ (row - mean).
PRECISION, SLOPES = range(2)
STRIP = 4


@kernel()
def fill_terms(terms: np.ndarray, peaks: np.ndarray) -> bool:
    """Finish terms that hold variances in place of INVERSE_SD, and add their log peaks to `peaks`.

    Returns whether all means are finite and all variances finite and positive.
    """
    n_features, valid = terms.shape[2], True
    for component in range(len(terms)):
        own = terms[component]
        for feature in range(n_features):
            variance = own[INVERSE_SD, feature]
            valid &= (variance > 0) & (variance < np.inf) & (abs(own[MEAN, feature]) < np.inf)
            own[INVERSE_SD, feature] = 1 / math.sqrt(variance)
        for first in range(0, n_features, LANES64):
            inverse = load_first(own[INVERSE_SD], first, n_features - first, LANES64)
            logs = where(inverse > 0.0, log(inverse) - LOG_ROOT_2PI, 0.0)
            peaks[component] += total(logs)
            for side in range(min(LANES64, n_features - first)):
                own[LOG_PEAK, first + side] = lane(logs, side)
    return valid


@kernel()
def whiten(matrices: np.ndarray) -> None:
    """Replace each positive definite matrix by the inverse of its lower Cholesky factor."""
    side = matrices.shape[1]
    for matrix in matrices:
        # Row operations that would clear the lower triangle build the inverse in its place.
        for pivot in range(side):
            source = matrix[pivot]
            scale = 1 / math.sqrt(source[pivot])
            source[pivot] = 1.0
            for column in range(side):
                source[column] *= scale
            for row in range(pivot + 1, side):
                target, factor = matrix[row], source[row]
                target[pivot] = 0.0
                for column in range(side):
                    target[column] -= factor * source[column]
            for column in range(pivot + 1, side):
                source[column] = 0.0


@inline
def strip_product(strip: np.ndarray, depth: int, block: np.ndarray, row: int) -> Any:
    """A strip's first `depth` columns times a group of rows: a tile of STRIP vectors."""
    tile = repeat(splat(0.0, GROUP), STRIP)
    for feature in range(depth):
        values = load(block, feature * block.shape[1] + row, GROUP)
        tile = add_outer(tile, strip, feature * STRIP, 1, values)
    return tile
