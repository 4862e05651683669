"""The package's boundaries, which docs/architecture.md describes."""

import ast
import graphlib
import importlib
import inspect
import re
import sys
from collections import defaultdict

import pytest

import fastx8 as fx
from tests.support import ROOT, run_python

# Top to bottom. A package may import from those on later rows.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"plot", "distributed", "warm"},
    {"io", "datasets", "metrics"},
    {"monitor"},
    {"anomaly", "recommend"},
    {"textbook"},
    {"inputs"},
    {"_base"},
    {"_kernels"},
]
DEPTH = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}
# In these two, each module exports its names that have no underscore. The others have `__all__`.
TOOLBOXES = {"_base", "_kernels"}
# What a class gets from `Estimator` or `NamedTuple` is its own package's to use.
INHERITED = {"_lock", "_fields"}
EVERYWHERE = {"numpy", "scipy", *sys.stdlib_module_names}
FRAMES = {"narwhals", "pandas", "polars", "pyarrow"}
LIBRARIES = {
    "cli": {"typer", "rich", "matplotlib", "dask", "distributed"},
    "plot": {"matplotlib"},
    "distributed": {"dask", "distributed", "tornado", *FRAMES},
    "io": {"pyarrow", "bs4", "python_calamine"},
    # scikit-learn only inside `__sklearn_tags__`.
    "anomaly": {"sklearn"},
    "recommend": {"sklearn", "threadpoolctl"},
    "inputs": {"narwhals", "pyarrow"},
    "_base": {"psutil", "rich", *FRAMES},
    "_kernels": {"numba", "llvmlite"},
}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in sorted((ROOT / "fastx8").rglob("*.py"))
    if path != ROOT / "fastx8" / "__init__.py"
}


def package_of(module):
    return module.split(".")[1]


def nodes(kind):
    """Each node of that kind in the source, with its module."""
    return [(m, n) for m, tree in TREES.items() for n in ast.walk(tree) if isinstance(n, kind)]


def imports():
    """Each import as (importer, module, name), those in functions and for type checkers too."""
    for importer, node in nodes(ast.Import | ast.ImportFrom):
        for alias in node.names:
            if isinstance(node, ast.Import):
                yield importer, alias.name, None
            elif f"{node.module}.{alias.name}" in TREES:
                yield importer, f"{node.module}.{alias.name}", None
            else:
                yield importer, "." * node.level + (node.module or ""), alias.name


def imports_between_packages():
    return [
        (importer, module, name)
        for importer, module, name in imports()
        if module.startswith("fastx8.") and package_of(module) != package_of(importer)
    ]


def test_every_module_lies_in_a_layer():
    assert [module for module in TREES if package_of(module) not in DEPTH] == []


def test_imports_point_down():
    upward = [
        (importer, module)
        for importer, module, _ in imports_between_packages()
        if DEPTH[package_of(module)] <= DEPTH[package_of(importer)]
    ]
    assert upward == []


def test_only_commands_use_the_top_level_names():
    users = {package_of(importer) for importer, module, _ in imports() if module == "fastx8"}
    assert users <= {"cli"}


def test_each_library_stays_in_its_layer():
    strays = [
        (importer, module)
        for importer, module, _ in imports()
        if module.partition(".")[0]
        not in {"fastx8", *EVERYWHERE, *LIBRARIES.get(package_of(importer), ())}
    ]
    assert strays == []


def test_no_files_import_each_other_in_a_circle():
    graph = defaultdict(set)
    for importer, module, _ in imports():
        if module in TREES:
            graph[importer].add(module)
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(graph)


def is_exported(module, name):
    if package_of(module) in TOOLBOXES:
        return not (name or "").startswith("_")
    return module.count(".") == 1 and name in (None, *importlib.import_module(module).__all__)


def test_packages_use_only_each_others_exports():
    assert [use for use in imports_between_packages() if not is_exported(*use[1:])] == []


def is_own(node):
    return isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")


def test_no_package_touches_anothers_private_parts():
    owners = defaultdict(set)
    for module, node in nodes(ast.FunctionDef):
        owners[node.name].add(package_of(module))
    for module, node in nodes(ast.Name | ast.Attribute):
        if isinstance(node.ctx, ast.Store) and (isinstance(node, ast.Name) or is_own(node)):
            owners[getattr(node, "id", None) or node.attr].add(package_of(module))
    intrusions = [
        (module, node.attr)
        for module, node in nodes(ast.Attribute)
        if re.match("_[a-z]", node.attr)
        and node.attr not in INHERITED
        and not is_own(node)
        and owners[node.attr]
        and package_of(module) not in owners[node.attr]
    ]
    assert intrusions == []
    lockers = {package_of(module) for module, node in nodes(ast.Attribute) if node.attr == "_lock"}
    assert lockers <= {"anomaly", "monitor", "recommend"}


def test_only_kernels_know_the_width_of_this_cpus_vectors():
    knowing = [
        (importer, name)
        for importer, module, name in imports_between_packages()
        if module.startswith("fastx8._kernels") and re.search("LANES|REGISTER|width", name or "")
    ]
    assert knowing == []


def test_a_class_name_has_one_meaning():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def public_calls():
    packages = (fx, fx.datasets, fx.distributed, fx.metrics, fx.plot)
    for found in (getattr(package, name) for package in packages for name in package.__all__):
        if inspect.isclass(found):
            methods = inspect.getmembers(found, inspect.isroutine)
            own = (m for name, m in methods if callable(m) and not name.startswith("_"))
            yield from (m for m in own if (getattr(m, "__module__", "") or "").startswith("fastx8"))
        elif inspect.isfunction(found):
            yield found


def test_public_calls_document_each_parameter_and_declare_what_they_return():
    faults = []
    for call in public_calls():
        signature = inspect.signature(call)
        section = (inspect.getdoc(call) or "").partition("Parameters\n---")[2]
        entries = " ".join(re.findall(r"^[\w*][\w*, ]*", section, re.MULTILINE))
        missing = signature.parameters.keys() - {"self", *re.findall(r"\w+", entries)}
        if missing or not call.__doc__:
            faults.append((call.__qualname__, "does not document", missing))
        if re.fullmatch(r".*(\bAny|_empty'>)", str(signature.return_annotation)):
            faults.append((call.__qualname__, "returns Any"))
    assert faults == []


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
