"""Rows with missing values under a full covariance.

Filling the gaps with their conditional means leaves a row exactly the Mahalanobis distance of its
observed part. The gaps' conditional covariance is the inverse of their corner of the precision.
"""

import math
from typing import NamedTuple

import numpy as np

from fastx8._kernels.anomaly.blocks import put, round_up
from fastx8._kernels.anomaly.elementary import LOG_ROOT_2PI
from fastx8._kernels.anomaly.parameters import PRECISION, SLOPES
from fastx8._kernels.runtime import helper, inline
from fastx8._kernels.runtime.vectors import LANES64, at, fma, load, splat, store, total


class Gaps(NamedTuple):
    """Scratch space that remembers the last pattern, since real gaps come in runs."""

    features: np.ndarray  # the missing ones
    covariance: np.ndarray  # theirs, given the rest: flat, with rows padded to whole vectors
    pattern: np.ndarray  # the component and the number of gaps that all this is for
    terms: np.ndarray  # their conditional log peak, and their usual squared distance
    row: np.ndarray
    fills: np.ndarray


@helper
def new_gaps(n_features: int) -> Gaps:
    padded = round_up(n_features, LANES64)
    features, pattern = np.empty(padded, np.int64), np.empty(2, np.int64)
    pattern[0] = -1
    return Gaps(
        features,
        np.empty(padded * padded),
        pattern,
        np.empty(2),
        np.empty(padded),
        np.empty(padded),
    )


@inline
def _invert(matrix: np.ndarray, side: int, stride: int) -> float:
    """Gauss-Jordan in place, for a positive definite matrix. Returns the log determinant."""
    log_determinant = 0.0
    for pivot in range(side):
        source = pivot * stride
        value = at(matrix, source + pivot)
        log_determinant += math.log(value)
        put(matrix, source + pivot, 1.0)
        for column in range(source, source + stride, LANES64):
            store(matrix, column, load(matrix, column, LANES64) * (1 / value))
        for target in range(0, side * stride, stride):
            if target != source:
                factor = -at(matrix, target + pivot)
                for column in range(0, stride, LANES64):
                    old = load(matrix, target + column, LANES64)
                    new = fma(load(matrix, source + column, LANES64), factor, old)
                    store(matrix, target + column, new)
                put(matrix, target + pivot, factor / value)
    return log_determinant


@inline
def _learn_pattern(tables: np.ndarray, n_gaps: int, gaps: Gaps) -> None:
    precision, slopes, width = tables[PRECISION], tables[SLOPES], tables.shape[2]
    features, covariance, stride = gaps.features, gaps.covariance, round_up(n_gaps, LANES64)
    for a in range(n_gaps):
        store(covariance, (a + 1) * stride - LANES64, splat(0.0, LANES64))
        for b in range(n_gaps):
            put(covariance, a * stride + b, at(precision, features[a] * width + at(features, b)))
    gaps.terms[0] = _invert(covariance, n_gaps, stride) / 2 - n_gaps * LOG_ROOT_2PI
    usual = 0.0
    for a in range(n_gaps):
        part = 0.0
        for b in range(n_gaps):
            part += at(covariance, a * stride + b) * at(
                slopes, features[a] * width + at(features, b)
            )
        usual += part
    gaps.terms[1] = usual


@inline
def fill_gaps(
    centred: np.ndarray, row: int, gap_tables: np.ndarray, component: int, gaps: Gaps
) -> int:
    """Fill one row of a centred block, describe its gaps in `gaps`, and return their number."""
    n_features, width = gap_tables.shape[2:]
    size, features, fills = centred.shape[1], gaps.features, gaps.fills
    store(gaps.row, width - LANES64, splat(0.0, LANES64))
    n_gaps, same = 0, gaps.pattern[0] == component
    # `fills` holds the new pattern until the old one has been compared with it.
    for feature in range(n_features):
        value = at(centred, feature * size + row)
        put(gaps.row, feature, value if value == value else 0.0)
        put(fills, n_gaps, np.float64(feature))
        n_gaps += value != value
    if n_gaps == 0:
        return 0
    for a in range(n_gaps):
        same &= features[a] == np.int64(fills[a])
        features[a] = np.int64(fills[a])
    if not (same and gaps.pattern[1] == n_gaps):
        _learn_pattern(gap_tables[component], n_gaps, gaps)
        gaps.pattern[0], gaps.pattern[1] = component, n_gaps

    precision, stride = gap_tables[component, PRECISION], round_up(n_gaps, LANES64)
    for b in range(0, stride, LANES64):
        store(fills, b, splat(0.0, LANES64))
    for a in range(n_gaps):
        sums = splat(0.0, LANES64)
        for feature in range(0, width, LANES64):
            weights = load(precision, features[a] * width + feature, LANES64)
            sums = fma(weights, load(gaps.row, feature, LANES64), sums)
        slope = -total(sums)
        for b in range(0, stride, LANES64):
            spread = load(gaps.covariance, a * stride + b, LANES64)
            store(fills, b, fma(spread, slope, load(fills, b, LANES64)))
    for a in range(n_gaps):
        put(centred, features[a] * size + row, fills[a])
    return n_gaps
