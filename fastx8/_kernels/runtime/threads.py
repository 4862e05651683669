"""How many threads a kernel may use, and when it is safe to use more than one."""

import math
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numba

_limit: ContextVar[int | None] = ContextVar("fastx8_thread_limit", default=None)

# Numba's workqueue layer aborts the process when two threads enter it. The other layers would
# survive, but the cores are taken either way, so a second caller always runs serially.
_pool = threading.Lock()


def _give_up_inherited_pool() -> None:
    """GNU OpenMP kills a forked child that touches its parent's threads."""
    with suppress(ValueError):  # raised while no threading layer has started
        numba.threading_layer()
        _pool.acquire(blocking=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_give_up_inherited_pool)


def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> float:
    """The cores that a container may use, which Numba's default ignores."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # absent, or "max"
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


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
    a core, each kernel call then waits that long for its last thread. The setting is read once.
    """
    chosen = {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if not chosen:
        os.environ["GOMP_SPINCOUNT"] = "3000"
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
