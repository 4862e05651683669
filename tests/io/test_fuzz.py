"""Damaged files give a result or a ValueError, in bounded memory and time, and never a crash."""

import sys

import pytest

from tests.support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")


@pytest.mark.parametrize("target", ["text", "binary", "models"])
def test_fuzzing(target, tmp_path):
    code = "import sys; from tests.io import fuzz; fuzz.run(*sys.argv[1:])"
    n_read, n_refused = map(int, run_python(code, target, tmp_path).split())
    assert min(n_read, n_refused) > 10, "the damage must be neither harmless nor always fatal"
