"""A disk cache for compiled kernels in which anything unusable is a miss.

Numba's own keeps an index per function, which racing writers can cross and a truncation breaks, it
overlooks flags and edits to callees, and it reads only from a folder that it can write to. Here
each signature is one self-checking file.
"""

import hashlib
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from fastx8._kernels.runtime.targets import vector_class

_KERNELS = Path(__file__).parent.parent
_SIBLING_IMPORT = re.compile(rb"^from fastx8\._kernels\.([\w.]+) import", re.MULTILINE)
_DIGEST_BYTES = hashlib.sha256().digest_size


@cache
def source_digest(source: Path) -> bytes:
    """A hash of a kernel file and of every kernel file that it imports, however indirectly."""
    text = source.read_bytes()
    digest = hashlib.sha256(text)
    for module in _SIBLING_IMPORT.findall(text):
        path = _KERNELS.joinpath(*module.decode().split("."))
        file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        digest.update(source_digest(file))
    return digest.digest()


def cache_folders(source: Path) -> list[Path]:
    """Where a source file's kernels are looked for. New ones go to the first that is writable."""
    # Each installation has a folder of its own, so that two releases do not replace each other's.
    installation = f"fastx8-{hashlib.sha256(os.fsencode(_KERNELS)).hexdigest()[:16]}"
    inside = Path(installation, source.parent.name)
    if numba.config.CACHE_DIR:
        return [numba.config.CACHE_DIR / inside]
    return [source.with_name("__pycache__"), user_cache_dir("numba", False) / inside]


@cache
def _announce_compiling() -> None:
    """Tell a person at a terminal, once, why a first call is slow."""
    if sys.stderr is not None and os.isatty(2):
        print("fastx8: compiling for first use; `fastx8 warm` does this ahead.", file=sys.stderr)


class KernelCache(NullCache):
    """Stands in for a Numba dispatcher's cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._source = Path(function.__code__.co_filename)
        self._name = f"{self._source.stem}.{function.__qualname__}"

    def _file_name(self, signature: Any, machine: tuple[str, ...]) -> str:
        settings = (numba.__version__, numba.config.BOUNDSCHECK, sys.version)
        key = repr((tuple(signature), machine, settings)).encode()
        return f"{self._name}.{hashlib.sha256(key).hexdigest()[:24]}.nbc"

    def _seal(self, payload: bytes) -> bytes:
        # The source is in the seal, not in the name, so an upgrade replaces stale files.
        return hashlib.sha256(source_digest(self._source) + payload).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The kernel compiled for this very CPU, or else by `warm_up` for its class; or None."""
        machines = [own := context.codegen().magic_tuple()]
        if (standard := vector_class()) is not None:
            machines.append((own[0], *standard))
        for machine, folder in product(machines, cache_folders(self._source)):
            with suppress(OSError):
                stored = (folder / self._file_name(signature, machine)).read_bytes()
                seal, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
                if seal == self._seal(payload):
                    # Numba would load its whole compiler; compiled code needs only its allocator.
                    rtsys.initialize(context)
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        name = self._file_name(signature, compiled.codegen.magic_tuple())
        payload = dumps(compiled._reduce())
        for folder in cache_folders(self._source):
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    Path(scratch, name).write_bytes(self._seal(payload) + payload)
                    os.replace(Path(scratch, name), folder / name)
                return
