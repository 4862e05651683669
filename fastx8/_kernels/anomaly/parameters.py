"""A Gaussian mixture, packed in the form that kernels read."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from fastx8._kernels.anomaly.blocks import GROUP
from fastx8._kernels.anomaly.chunks import row_cost
from fastx8._kernels.anomaly.elementary import LOG_ROOT_2PI
from fastx8._kernels.runtime import inline, kernel
from fastx8._kernels.runtime.tiles import add_outer, repeat
from fastx8._kernels.runtime.vectors import LANES64, load, splat

# USUAL is the mean squared z-score in training: 1, less what the ridge took, and 0 for a constant.
MEAN, INVERSE_SD, LOG_PEAK, USUAL = range(4)
# SLOPES is the covariance in training of precision @ (row - mean).
PRECISION, SLOPES = range(2)
STRIP = 4
NO_GAP_TABLES = np.empty((0, 2, 0, 0))

# Below this LAPACK gains little, and its idle threads would spin while ours work.
_LAPACK_FEATURES = 256


class PackedMixture:
    """Gaussians with these covariances plus a diagonal `ridge` (components, features).

    The packed arrays follow this CPU's vector width, so a pickle holds only the arguments.

    - `terms[component, term, feature]` holds the four terms named above.
    - `peaks[component]` is the log of its weight times its density at its mean.
    - `strips[component, strip, feature, STRIP]` is the whitener, the inverse of the covariance's
      Cholesky factor, cut into strips of rows. It is None for diagonal covariances.
    """

    def __init__(
        self, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray, ridge: np.ndarray
    ) -> None:
        self._arguments = weights, means, covariances, ridge
        self.n_components, self.n_features = means.shape
        self.full = covariances.ndim == 3
        self.row_cost = row_cost(self.n_components, self.n_features, self.full)
        self.terms = terms = np.zeros((self.n_components, 4, self.n_features))
        self.strips = None
        terms[:, MEAN] = means
        with np.errstate(all="ignore"):
            if self.full:
                matrices = np.array(covariances, order="C")
                np.einsum("kii->ki", matrices)[...] += ridge
                _invert_cholesky(matrices)
                self.strips = _as_strips(matrices)
                terms[:, INVERSE_SD] = matrices.diagonal(axis1=1, axis2=2)
            else:
                variances = covariances + ridge
                terms[:, INVERSE_SD], terms[:, USUAL] = variances**-0.5, covariances / variances
            terms[:, LOG_PEAK] = np.log(terms[:, INVERSE_SD]) - LOG_ROOT_2PI
            self.peaks = np.log(weights) + terms[:, LOG_PEAK].sum(axis=1)
        if not np.isfinite(terms).all():
            raise ValueError("the covariance is beyond a float's range; rescale the columns of X")

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ...]]:
        return PackedMixture, self._arguments

    def whiteners(self) -> np.ndarray:
        """The whiteners of full covariances, as (components, features, features)."""
        assert self.strips is not None
        rows = self.strips.swapaxes(2, 3).reshape(self.n_components, -1, self.n_features)
        return np.ascontiguousarray(rows[:, : self.n_features])

    @cached_property
    def gap_tables(self) -> np.ndarray:
        """PRECISION and SLOPES as `[component, table, feature, padded feature]`, for gappy rows."""
        whiteners, side = self.whiteners(), self.n_features
        precision = whiteners.swapaxes(1, 2) @ whiteners
        tables = np.zeros((self.n_components, 2, side, side + -side % LANES64))
        tables[:, PRECISION, :, :side] = precision
        tables[:, SLOPES, :, :side] = precision @ self._arguments[2] @ precision
        return tables

    @cached_property
    def precision_strips(self) -> np.ndarray:
        return _as_strips(self.gap_tables[:, PRECISION, :, : self.n_features])


def _invert_cholesky(matrices: np.ndarray) -> None:
    """Replace each matrix by the inverse of its lower Cholesky factor, or by NaN if it has none."""
    if matrices.shape[1] < _LAPACK_FEATURES:
        _invert_small_cholesky(matrices)
        return
    from scipy.linalg import lapack

    for matrix in matrices:
        factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        matrix[:] = np.nan if failed else lapack.dtrtri(factor, overwrite_c=True)[0].T


def _as_strips(matrices: np.ndarray) -> np.ndarray:
    n_components, side, _ = matrices.shape
    strips = np.zeros((n_components, -(-side // STRIP), side, STRIP))
    for row in range(STRIP):
        part = matrices[:, row::STRIP]
        strips[:, : part.shape[1], :, row] = part
    return strips


@kernel()
def _invert_small_cholesky(matrices: np.ndarray) -> None:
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
