"""Compiling that optimises a kernel once, as a whole.

Numba optimises each function and turns it into machine code, and then does both again inside every
caller. A parallel loop adds four such callers. Only the last result ever runs, so here the inner
functions are just linked, which saves about two fifths of the compile time and no speed.
"""

import gc
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_PYTHON_WRAPPER = "_ZN7cpython"
_PARALLEL_LOOP = "__numba_parfor_gufunc"


class _NoMachineCode:
    """Stands in for the code generator of a library that has no machine code to set up."""

    def set_env(self, name: str, env: Any) -> None:
        pass


class _LinkingLibrary(JITCodeLibrary):
    """A function's code. Unless Python can call it, it stays LLVM IR for its callers to link."""

    _is_inner = False

    def finalize(self) -> None:
        names = (function.name for function in self._final_module.functions)
        has_wrapper = any(name.startswith(_PYTHON_WRAPPER) for name in names)
        # A parallel loop's body inherits a wrapper from its kernel, but Python never calls it.
        self._is_inner = not has_wrapper or self.name.startswith(_PARALLEL_LOOP)
        super().finalize()

    def _optimize_final_module(self) -> None:
        if not self._is_inner:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._is_inner:
            self._finalized = True
        else:
            super()._finalize_final_module()

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0 if self._is_inner else super().get_pointer_to_function(name)

    @property
    def codegen(self) -> Any:
        return _NoMachineCode() if self._is_inner else self._codegen


class KernelCompiler(Compiler):
    """Numba's pipeline, with `_LinkingLibrary` for all that it compiles on the way."""

    def compile_extra(self, function: Any) -> Any:
        # Numba compiles under one lock, so no other thread's functions see the change.
        codegen = self.state.targetctx.codegen()
        usual, codegen._library_class = codegen._library_class, _LinkingLibrary
        # Compiling makes millions of objects, and scanning them for cycles takes a seventh of it.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()
            codegen._library_class = usual
