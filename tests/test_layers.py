"""Imports point down only, and each entry point loads no more than it needs."""

import ast
import sys

import pytest

from tests.support import ROOT, run_python

# Top to bottom. A part may import from its own row and from those below.
LAYERS = [
    {"__main__", "cli"},
    {"plot", "distributed"},
    {"io", "datasets", "metrics"},
    {"anomaly", "recommend"},
    {"shared"},
    {"_kernels"},
]
EVERYWHERE = {"numpy", "scipy", *sys.stdlib_module_names}
LIBRARIES = {
    "cli": {"typer", "rich", "matplotlib", "dask", "distributed"},
    "plot": {"matplotlib"},
    "distributed": {"dask", "distributed", "pandas", "narwhals", "pyarrow", "tornado"},
    "io": {"pyarrow", "bs4", "python_calamine"},
    # scikit-learn only inside `__sklearn_tags__`, and Rich only for the progress bar.
    "anomaly": {"narwhals", "sklearn"},
    "recommend": {"narwhals", "sklearn"},
    "shared": {"narwhals", "psutil", "rich"},
    "_kernels": {"numba", "llvmlite"},
}
SOURCES = sorted((ROOT / "fastx8").rglob("*.py"))


def part_of(name):
    return name if any(name in layer for layer in LAYERS) else "shared"


def depth_of(part):
    return next(depth for depth, layer in enumerate(LAYERS) if part in layer)


def imports_of(source):
    for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{source} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def faults_of(source):
    part = part_of(source.relative_to(ROOT / "fastx8").parts[0].removesuffix(".py"))
    for package, *inner in imports_of(source):
        if package != "fastx8":
            allowed = package in EVERYWHERE | LIBRARIES.get(part, set())
        else:
            target = part_of(inner[0]) if inner else "io"  # the top level offers the readers
            crosses_jobs = {part, target} == {"anomaly", "recommend"}
            allowed = depth_of(target) >= depth_of(part) and not crosses_jobs
        if not allowed:
            yield f"{source.relative_to(ROOT)} imports {'.'.join([package, *inner])}"


def test_imports_point_down():
    sources = [source for source in SOURCES if source != ROOT / "fastx8" / "__init__.py"]
    assert [fault for source in sources for fault in faults_of(source)] == []


HEAVY = {"dask", "matplotlib", "pandas", "polars", "pyarrow", "sklearn", "typer"}


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import fastx8", HEAVY | {"numba", "rich"}),
        ("from fastx8 import *", HEAVY | {"rich"}),
        ("import fastx8; fastx8.GaussianDetector().fit([[1.0], [2.0]]).predict([[1.0]])", HEAVY),
        ("from fastx8.cli import main; main(['--help'])", HEAVY - {"typer"} | {"numba"}),
        ("from fastx8.cli import main; main(['ratings', 'fit', '--help'])", {"numba", "numpy"}),
    ],
)
def test_entry_points_stay_light(code, absent):
    loaded = run_python(f"{code}; import sys; print(); print(*sys.modules)").splitlines()[-1]
    assert absent & set(loaded.split()) == set()
