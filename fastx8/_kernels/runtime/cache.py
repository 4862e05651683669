"""A disk cache for compiled kernels in which anything unusable is a miss.

Numba's own keeps an index per function, which racing writers can cross and a truncation breaks, and
it overlooks flags and edits to callees. Here each signature is one self-checking file.
"""

import hashlib
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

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


class KernelCache(NullCache):
    """Stands in for a Numba dispatcher's cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _format(self) -> Any:
        # Picks the folder as Numba does, and raises when none is writable.
        return CompileResultCacheImpl(self._function)

    def _path(self, signature: Any, context: Any) -> Path:
        source = Path(self._function.__code__.co_filename)
        settings = (numba.__version__, numba.config.BOUNDSCHECK, sys.version)
        key = repr((signature, context.codegen().magic_tuple(), settings)).encode()
        name = f"{source.stem}.{self._function.__qualname__}.{hashlib.sha256(key).hexdigest()[:24]}"
        return Path(self._format.locator.get_cache_path(), f"{name}.nbc")

    def _seal(self, payload: bytes) -> bytes:
        # The source is in the seal, not in the name, so an upgrade replaces stale files.
        source = source_digest(Path(self._function.__code__.co_filename))
        return hashlib.sha256(source + payload).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError, RuntimeError):
            stored = self._path(signature, context).read_bytes()
            seal, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if seal == self._seal(payload):
                # Numba would load its whole compiler here; compiled code needs only its allocator.
                rtsys.initialize(context)
                return self._format.rebuild(context, pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, RuntimeError):
            if not self._format.check_cachable(compiled):
                return
            path = self._path(signature, compiled.target_context)
            payload = dumps(self._format.reduce(compiled))
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, path.name)
                draft.write_bytes(self._seal(payload) + payload)
                os.replace(draft, path)
