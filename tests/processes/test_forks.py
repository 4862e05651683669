"""Forks at awkward moments, each in a new process, since a fault kills or hangs the child."""

import sys

import pytest

from tests.support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks")

IN_CHILD = """
    import os, signal, threading
    import numpy as np

    def in_child(work):
        if not (child := os.fork()):
            signal.alarm(300)
            work()
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

    def fit():
        import fastx8 as fx
        fx.GaussianDetector().fit(np.random.default_rng(0).normal(size=(100_000, 11)))
"""


@pytest.mark.parametrize("first", ["import fastx8", "pass"])
def test_after_the_programs_own_parallel_code(first):
    code = f"""
    {first}
    import numba
    numba.njit(parallel=True)(lambda x: (x + 1).sum())(np.ones(100_000))
    in_child(fit)
    """
    assert run_python(IN_CHILD + code, NUMBA_NUM_THREADS=2).strip() == "0"


@pytest.mark.parametrize("lock", ["global_compiler_lock", "model._lock"])
def test_while_another_thread_holds_a_lock(lock):
    code = f"""
    import time
    import fastx8 as fx
    from numba.core.compiler_lock import global_compiler_lock

    model, held = fx.GaussianDetector(), threading.Event()

    def hold():
        with {lock}:
            held.set()
            time.sleep(1)

    threading.Thread(target=hold).start()
    held.wait()
    in_child(lambda: model.partial_fit(np.random.default_rng(0).normal(size=(1000, 2))))
    """
    assert run_python(IN_CHILD + code).strip() == "0"


def test_while_another_thread_fills_a_cached_property():
    code = """
    from fastx8._base.caching import cached_property

    class Model:
        def __init__(self, work):
            self.work = work

        @cached_property
        def derived(self):
            return self.work()

    started, forked = threading.Event(), threading.Event()
    threading.Thread(target=lambda: Model(lambda: (started.set(), forked.wait())).derived).start()
    started.wait()
    in_child(lambda: (signal.alarm(20), Model(int).derived))
    forked.set()
    """
    assert run_python(IN_CHILD + code).strip() == "0"
