"""What every kernel stands on: compilation, caching, threading and vector primitives."""

from numba import prange

from fastx8._kernels.runtime.compiling import helper, inline, kernel, static
from fastx8._kernels.runtime.tasks import claim, new_queue
from fastx8._kernels.runtime.threads import thread_count, thread_limit

__all__ = [
    "claim",
    "helper",
    "inline",
    "kernel",
    "new_queue",
    "prange",
    "static",
    "thread_count",
    "thread_limit",
]
