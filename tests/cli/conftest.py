import io
import shlex
import shutil
from typing import NamedTuple

import polars as pl
import pytest

from fastx8.cli import main
from tests.support import ROOT


class Outcome(NamedTuple):
    out: str
    err: str

    @property
    def rows(self):
        return pl.read_csv(io.StringIO(self.out), infer_schema_length=None)


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Runs a command line in a folder with the sample files, and checks its exit code."""
    shutil.copytree(ROOT / "data", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(command, code=0, typed=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        found = main(shlex.split(command))
        outcome = Outcome(*capfd.readouterr())
        assert found == code, outcome.err
        return outcome

    return run
