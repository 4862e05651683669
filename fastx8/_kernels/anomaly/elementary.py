"""The exponential and the logarithm of float64 vectors, to a few units in the last place."""

import math
from typing import Any

import numpy as np

from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.vectors import fma, reinterpret, where

LOG_ROOT_2PI = math.log(2 * math.pi) / 2

_LOG_2, _LOG_2_HIGH, _LOG_2_LOW = math.log(2), 6.93147180369123816490e-01, 1.90821492927058770e-10
# Adding this rounds to a whole number, and leaves it in the lowest bits.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))


@inline
def _polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    value = fma(x, coefficients[0], coefficients[1])
    for index in range(2, len(coefficients)):
        value = fma(value, x, coefficients[index])
    return value


@inline
def exp(x: Any) -> Any:
    x = where(x < -746.0, -746.0, where(x > 710.0, 710.0, x))
    rounded = fma(x, 1 / _LOG_2, _ROUNDER)
    twos = rounded - _ROUNDER
    series = _polynomial(fma(twos, -_LOG_2_LOW, fma(twos, -_LOG_2_HIGH, x)), _EXP_SERIES)
    # The power of two goes in as two factors, so that results overflow and underflow gradually.
    exponents = reinterpret(rounded, np.int64) - (_ROUNDER_BITS - 2 * 1023)
    half = exponents >> 1
    first, second = half << 52, (exponents - half) << 52
    return series * reinterpret(first, np.float64) * reinterpret(second, np.float64)


@inline
def log(x: Any) -> Any:
    """Only for finite, positive, normal numbers."""
    raw = reinterpret(x, np.int64)
    twos = ((raw + ((1023 << 52) - _ROOT_HALF_BITS)) >> 52) - 1023
    near_one = reinterpret(raw - (twos << 52), np.float64)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    whole = reinterpret(twos + _ROUNDER_BITS, np.float64) - _ROUNDER
    return fma(ratio, _polynomial(ratio * ratio, _ATANH_SERIES), whole * _LOG_2)
