"""Arrays as kernels want them."""

import math

import numpy as np
from numpy.typing import DTypeLike

# CPUs fetch cache lines in pairs.
ALIGNMENT = 128


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that cannot be written. Numba compiles once per flag, so inputs all take this one."""
    view = array.view()
    view.setflags(write=False)
    return view


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, spare, -spare.ctypes.data % ALIGNMENT)
