"""What tests and benchmarks share: the real data sets, and fresh interpreters."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def real_data():
    """The folder of real data sets. Its absence skips a test, except in CI."""
    folder = Path(os.environ.get("FASTX8_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        reason = f"no real data in {folder}: see data/README.md and set FASTX8_DATA"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder


def start_python(code, *args, **env):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, args)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **{k: str(v) for k, v in env.items()}},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process, timeout=600):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out


def run_python(code, *args, **env):
    """Run code in a new process, which must succeed, and return what it printed."""
    return output_of(start_python(code, *args, **env))
