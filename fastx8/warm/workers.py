"""Running the warm-up's jobs in processes of their own, since Numba compiles on one core."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path

from fastx8._base.progress import steps_with_progress
from fastx8._kernels import runtime
from fastx8._kernels.runtime.cache import cache_folders
from fastx8._kernels.runtime.targets import vector_class
from fastx8.warm.jobs import JOBS


def warm_up() -> None:
    """Compile, on all cores, every kernel that default settings can need, and keep it on disk.

    After that no process of this installation compiles for those settings, whatever the size,
    dtype, layout or gaps of its data. The kernels serve any CPU with the same class of vectors.
    A second call finds them, and takes a few seconds.

    Raises
    ------
    PermissionError
        If there is no folder to keep them in. `NUMBA_CACHE_DIR` names one.
    """
    _require_writable_cache()
    # The workers must import the same fastx8 as this process did.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    if (target := vector_class()) is not None:
        environment |= {"NUMBA_CPU_NAME": target.name, "NUMBA_CPU_FEATURES": target.features}
    pool = ThreadPoolExecutor(runtime.thread_count())
    try:
        finished = as_completed([pool.submit(_run, job, environment) for job in JOBS])
        for _ in steps_with_progress(len(JOBS), "Compiling", show=True):
            next(finished).result()
    finally:
        pool.shutdown(cancel_futures=True)


def _require_writable_cache() -> None:
    folders = cache_folders(Path(runtime.__file__))
    for folder in folders:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return
    raise PermissionError(f"cannot write kernels to {folders[-1]}; set NUMBA_CACHE_DIR to a folder")


def _run(job: str, environment: dict[str, str]) -> None:
    command = [sys.executable, "-P", "-c", f"from fastx8.warm.jobs import run; run({job!r})"]
    worker = subprocess.run(command, env=environment, capture_output=True, errors="replace")
    if worker.returncode:
        raise ChildProcessError(f"compiling for the {job} failed: {worker.stderr[-2000:]}")
