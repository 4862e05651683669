"""The first call, on an empty cache"""

import re
import shlex
import shutil
import time

import pytest

from benchmarks.conftest import best_time
from tests.support import ROOT, run_python

BLOCKS = re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"))
SCRIPTS = [code for language, code in BLOCKS if language == "python"]
COMMANDS = [line for _, code in BLOCKS for line in code.splitlines() if line.startswith("fastx8 ")]


@pytest.fixture
def cache(small, tmp_path, monkeypatch):
    """The environment for an empty cache. A small run keeps the usual one."""
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    return {} if small else {"NUMBA_CACHE_DIR": tmp_path / "cache"}


def run_command(line, cache):
    code = "import sys; from fastx8.cli import main; sys.exit(main())"
    return run_python(code, *shlex.split(line, comments=True)[1:], **cache)


@pytest.mark.parametrize("number", range(len(SCRIPTS)))
def test_readme_script(case, cache, number):
    def run():
        return run_python(f"import fastx8 as fx\n{SCRIPTS[number]}", **cache)

    first = case.once(f"The README's Python example {number + 1}", run)
    case.figure("seconds", case.seconds, at_most=15)
    seconds, again = best_time(run, 0)
    case.figure("seconds on the next run", seconds)
    assert again == first != ""


def test_readme_commands(case, cache):
    def run_in_turn():
        for line in COMMANDS:
            start = time.perf_counter()
            run_command(line, cache)
            name = " ".join(line.split()[1:3])
            case.figure(f"seconds for `{name}`", time.perf_counter() - start, at_most=15)

    case.once("The README's commands, in turn", run_in_turn)


def test_demo(case, cache):
    case.once("`fastx8 demo`", lambda: run_command("fastx8 demo", cache))
    case.figure("seconds", case.seconds, at_most=60)
    case.figure(
        "seconds on the next run", best_time(lambda: run_command("fastx8 demo", cache), 0)[0]
    )


@pytest.mark.large
def test_warm(case, cache):
    case.once("`fastx8 warm`", lambda: run_command("fastx8 warm", cache))
    case.figure(
        "MB in the cache",
        sum(f.stat().st_size for f in cache["NUMBA_CACHE_DIR"].rglob("*.nbc")) / 1e6,
    )
