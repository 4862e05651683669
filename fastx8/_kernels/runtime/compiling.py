"""The decorators that own every compiler flag and the choice of parallel or serial."""

from collections.abc import Callable
from functools import cache, cached_property, update_wrapper
from types import FunctionType
from typing import Any

from numba import njit, types
from numba.extending import typeof_impl

from fastx8._kernels.runtime.cache import KernelCache
from fastx8._kernels.runtime.linking import KernelCompiler
from fastx8._kernels.runtime.threads import run_threaded

Compiled = Callable[..., Any]

# Waking threads costs a few microseconds: about this many simple operations.
PARALLEL_WORK = 50_000

# The serial and the parallel dispatcher of each kernel that has both.
_twins: list[tuple[Any, Any]] = []


def _compile(function: Compiled, **options: Any) -> Any:
    # No fast-math flags. They delete checks for NaN, and even reordering alone rounds a kernel's
    # serial and parallel twins differently. Kernels spell out their vectors and `fma`s instead.
    options |= {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    return njit(pipeline_class=KernelCompiler, **options)(function)


def _variant(function: Any, parallel: bool) -> Compiled:
    """Compile a copy under its own name, so that twins share no symbol and no cache file."""
    twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    twin.__qualname__ = f"{function.__name__}_{'parallel' if parallel else 'serial'}"
    dispatcher = _compile(twin, nogil=True, parallel=parallel)
    dispatcher._cache = KernelCache(twin)
    return update_wrapper(dispatcher, function)


def kernel(work: Callable[..., float] | None = None) -> Callable[[Compiled], Compiled]:
    """Compile a function that Python calls, with positional arguments.

    `work` gets the call's arguments and estimates its simple operations; large calls run their
    `prange` on threads. Without it the kernel is always serial.

    The twins must agree bit for bit, so the `prange` body should be one call of a `helper` on a
    block whose bounds do not depend on the thread count, and must neither reduce nor raise.
    """

    def decorate(function: Compiled) -> Compiled:
        serial = _variant(function, parallel=False)
        if work is None:
            return serial
        parallel = _variant(function, parallel=True)
        _twins.append((serial, parallel))

        def call(*args: Any) -> Any:
            if work(*args) < PARALLEL_WORK:
                return serial(*args)
            return run_threaded(parallel, serial, args)

        return update_wrapper(call, function)

    return decorate


def compile_twins() -> None:
    """Compile each kernel's other variant too, for all the argument types that it has met."""
    for serial, parallel in _twins:
        for signature in {*serial.signatures, *parallel.signatures}:
            serial.compile(signature)
            parallel.compile(signature)


def helper(function: Compiled) -> Compiled:
    """Compile a function that only kernels call. It may allocate."""
    return _compile(function, no_cpython_wrapper=True)


def inline(function: Compiled) -> Compiled:
    """Compile a piece of a hot loop, always inlined and free of reference counting.

    It may slice arrays, but neither allocate nor return one.
    """
    return _compile(function, no_cpython_wrapper=True, forceinline=True, _nrt=False)


class _Static(int):
    """An integer that Numba types as a literal."""

    @cached_property
    def literal(self) -> Any:
        return types.literal(int(self))


@typeof_impl.register(_Static)
def _type_static(value: _Static, context: Any) -> Any:
    return value.literal


@cache
def static(value: int) -> int:
    """Pass `value` to a kernel as a compile-time constant. Each value compiles anew."""
    return _Static(value)
