"""The kernel cache under races, damage, edits and no folder at all."""

import os
import shutil

import pytest

from tests.support import ROOT, output_of, run_python, start_python

# Prints how many kernels it had to compile.
ESTIMATE = """
    import sys
    import numpy as np
    from numba.core import event
    import fastx8 as fx

    with event.install_recorder("numba:compile") as compiles:
        for dtype in sys.argv[1:]:
            X = np.random.default_rng(0).normal(50, 10, (100, 3)).astype(dtype)
            mean, variance = fx.estimate_gaussian(X)
            assert np.allclose(mean, X.mean(0, float)) and np.allclose(variance, X.var(0, float))
    print(len(compiles.buffer))
"""
DTYPES = ("float64", "float32", "int64", "float32")


@pytest.fixture
def installed(tmp_path):
    """A copy of the package, and the environment that uses it."""
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "fastx8", tmp_path / "fastx8", ignore=skipped)
    return {"PYTHONPATH": tmp_path, "PYTHONSAFEPATH": 1, "NUMBA_CACHE_DIR": ""}


def test_racing_writers_and_a_truncated_file(tmp_path):
    env = {"NUMBA_CACHE_DIR": tmp_path}
    racers = [start_python(ESTIMATE, dtype, **env) for dtype in DTYPES]
    assert sum(int(output_of(racer)) for racer in racers) > 0
    assert int(run_python(ESTIMATE, *DTYPES, **env)) == 0

    for file in tmp_path.rglob("*.nbc"):
        os.truncate(file, file.stat().st_size // 2)
    assert int(run_python(ESTIMATE, *DTYPES, **env)) > 0
    assert int(run_python(ESTIMATE, *DTYPES, **env)) == 0


def test_a_read_only_install_with_no_home(tmp_path, installed):
    # Permissions do not bind root, so files stand where the folders would have to be.
    for package in tmp_path.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    env = installed | {"HOME": home, "XDG_CACHE_HOME": home, "LOCALAPPDATA": home}
    for _ in range(2):
        assert int(run_python(ESTIMATE, "float64", **env)) > 0
    assert not list(tmp_path.rglob("*.nbc"))


def test_an_edit_to_a_callee_in_another_file_is_noticed(tmp_path, installed):
    kernels = tmp_path / "fastx8" / "_kernels"
    (kernels / "outer.py").write_text(
        "from fastx8._kernels.inner import answer\n"
        "from fastx8._kernels.runtime import kernel\n"
        "@kernel()\ndef ask(x): return x + answer()\n"
    )
    callee = "from fastx8._kernels.runtime import helper\n@helper\ndef answer(): return {}\n"
    code = "from fastx8._kernels.outer import ask; print(ask(0), len(ask.stats.cache_hits))"
    (kernels / "inner.py").write_text(callee.format(1))
    assert [run_python(code, **installed).split() for _ in range(2)] == [["1", "0"], ["1", "1"]]
    (kernels / "inner.py").write_text(callee.format(22))
    assert run_python(code, **installed).split() == ["22", "0"]
