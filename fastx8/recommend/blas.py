"""BLAS rounds differently on different numbers of threads, and knows nothing of `n_threads`."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

# The limit holds for the whole process, so two threads must not set and restore it crosswise.
_locks = [threading.RLock()]

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _locks.append(threading.RLock()))


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Run each BLAS call on its caller's thread alone. It also serves as a decorator."""
    with _locks[-1], _controller().limit(limits=1, user_api="blas"):
        yield
