"""The one form in which kernels take arrays that they only read."""

import numpy as np


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that cannot be written. Numba compiles once per flag, so inputs all take this one."""
    view = array.view()
    view.setflags(write=False)
    return view
