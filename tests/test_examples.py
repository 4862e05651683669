"""Every example in the docs and in the docstrings runs, in a folder with a copy of data/."""

import doctest
import importlib
import io
import re
import shlex
import shutil

import matplotlib
import pytest

from fastx8.cli import main
from tests.support import ROOT, real_data

PAGES = [ROOT / "README.md", ROOT / "data" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = [
    source
    for source in sorted((ROOT / "fastx8").rglob("*.py"))
    if ">>>" in source.read_text(encoding="utf-8")
]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(path):
    return path.relative_to(ROOT).as_posix()


@pytest.fixture(autouse=True)
def _folder_with_data(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    matplotlib.use("Agg")
    yield
    importlib.import_module("matplotlib.pyplot").close("all")


def run_commands(block):
    """Run a shell block's fastx8 commands, but for those that need a cluster."""
    for line in block.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True) or [""]
        if program == "fastx8" and "--scheduler" not in arguments:
            assert main(arguments) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_page(page, tmp_path):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    if any("ex8" in block for _, block in blocks):
        (tmp_path / "ex8").symlink_to(real_data() / "ex8")
    namespace = {"__name__": "__main__"}
    for language, block in blocks:
        if language == "sh":
            run_commands(block)
        elif block.startswith(">>>"):
            example = doctest.DocTestParser().get_doctest(block, namespace, page.name, None, 0)
            assert not doctest.DocTestRunner().run(example, clear_globs=False).failed
            namespace |= example.globs
        else:
            exec(compile(block, name_of(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("source", SOURCES, ids=name_of)
def test_docstrings(source):
    name = name_of(source).removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    outcome = doctest.testmod(importlib.import_module(name))
    assert outcome.attempted
    assert not outcome.failed
