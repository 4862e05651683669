"""Random numbers as a pure function of a seed and a position, so any thread may draw any."""

from typing import Any

import numpy as np

from fastx8._kernels.runtime import inline
from fastx8._kernels.runtime.vectors import convert, load

_LANE_NUMBERS = np.arange(64, dtype=np.int32)
_BYTE_SUM_SCALE = 1 / np.sqrt(8 * (256**2 - 1) / 12)
# A sum of eight uniforms has kurtosis 2.85; this much of a cubic term restores 3.
_CUBIC = 0.00667


@inline
def lane_numbers(lanes: int) -> Any:
    return load(_LANE_NUMBERS, 0, lanes)


@inline
def scramble(bits: Any) -> Any:
    """A bijective hash of each int32 lane: MurmurHash3's finaliser."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


@inline
def normals(keys: Any, draw: int) -> Any:
    """The `draw`-th standard normal of each lane's stream; `keys` come from `scramble`.

    The first four moments are a normal's, at a tenth of the cost of an exact transform.
    """
    first = scramble(keys + (2 * draw + 1) * 0x9E3779B9)
    second = scramble(keys + (2 * draw + 2) * 0x9E3779B9)
    pairs = (first & 0x00FF00FF) + ((first >> 8) & 0x00FF00FF)
    pairs += (second & 0x00FF00FF) + ((second >> 8) & 0x00FF00FF)
    z = convert((pairs & 0xFFFF) + (pairs >> 16) - 1020, np.float32) * _BYTE_SUM_SCALE
    return z * (z * z * _CUBIC + (1 - 3 * _CUBIC))
