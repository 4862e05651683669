"""How many threads a kernel may use, and when it is safe to use more than one."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from fastx8._kernels.cgroups import cpu_quota

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC

_limit: ContextVar[int | None] = ContextVar("fastx8_thread_limit", default=None)

# Numba's workqueue layer aborts the process when two threads enter it. The other layers would
# survive, but the cores are taken either way, so a second caller always runs serially.
_pool = threading.Lock()


def _give_up_inherited_pool() -> None:
    """Run serially from now on if threads have started: GNU OpenMP kills a child that uses them."""
    with suppress(ValueError):  # raised while no threading layer has started
        numba.threading_layer()
        _pool.acquire(blocking=False)


def _is_forked_child() -> bool:
    """Whether Linux says that this process was forked, and has not started a new program since."""
    try:
        status = Path("/proc/self/stat").read_bytes()
    except OSError:
        return False
    flags = int(status.rpartition(b")")[2].split()[6])
    return bool(flags & _FORKED_WITHOUT_EXEC)


# The fork may have come before this import, after the program's own Numba code started the threads.
if _is_forked_child():
    _give_up_inherited_pool()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_give_up_inherited_pool)
    # A fork waits for any compiling to end, or the child would find Numba's lock held for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@cache
def _available_threads() -> int:
    return int(min(numba.config.NUMBA_NUM_THREADS, cpu_quota()))


def thread_count() -> int:
    """The threads that a large kernel call would use here. Starts none."""
    available = _available_threads()
    return min(_limit.get() or available, available)


class thread_limit:
    """Within `with`, cap the threads of kernels that this thread calls. None keeps the cap."""

    def __init__(self, n_threads: int | None) -> None:
        self._n_threads = n_threads

    def __enter__(self) -> None:
        self._token = _limit.set(self._n_threads or _limit.get())

    def __exit__(self, *error: object) -> None:
        _limit.reset(self._token)


@cache
def _start_threads() -> None:
    """Load Numba's threading layer with a short spin, unless the user has chosen how threads wait.

    GNU OpenMP's idle threads spin for milliseconds by default. While BLAS or another process holds
    a core, each kernel call then waits that long for its last thread. The count was tuned on the
    textbook's gradient, alone and beside a busy core. OpenMP reads the setting once.
    """
    chosen = {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if not chosen:
        os.environ["GOMP_SPINCOUNT"] = "100"
    try:
        numba.get_num_threads()
    finally:
        if not chosen:
            del os.environ["GOMP_SPINCOUNT"]


def run_threaded(parallel: Callable[..., Any], serial: Callable[..., Any], args: tuple) -> Any:
    """Call `parallel` where that is allowed and safe, and its twin `serial` otherwise."""
    n_threads = thread_count()
    if n_threads == 1 or not _pool.acquire(blocking=False):
        return serial(*args)
    try:
        _start_threads()
        before = numba.get_num_threads()
        if before <= n_threads:
            return parallel(*args)
        numba.set_num_threads(n_threads)
        try:
            return parallel(*args)
        finally:
            numba.set_num_threads(before)
    finally:
        _pool.release()
