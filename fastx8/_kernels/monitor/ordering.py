"""Least, greatest and middle values, of numbers or of each lane of vectors."""

from typing import Any

from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.vectors import where


@inline
def lesser(a: Any, b: Any) -> Any:
    return where(a < b, a, b)


@inline
def greater(a: Any, b: Any) -> Any:
    return where(a > b, a, b)


@inline
def median_of_3(a: Any, b: Any, c: Any) -> Any:
    return greater(lesser(a, b), lesser(greater(a, b), c))


@inline
def clip(value: Any, limit: Any) -> Any:
    return lesser(greater(value, 0 - limit), limit)


@inline
def median_of_7(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any) -> Any:
    """A sorting network, less the steps that the middle does not depend on."""
    a, f = lesser(a, f), greater(a, f)
    a, d = lesser(a, d), greater(a, d)
    b, g = lesser(b, g), greater(b, g)
    c, e = lesser(c, e), greater(c, e)
    b = greater(a, b)
    d, f = lesser(d, f), greater(d, f)
    c, g = lesser(c, g), greater(c, g)
    return median_of_3(b, lesser(greater(c, d), g), lesser(e, f))
