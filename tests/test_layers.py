"""Imports go down the table of layers, and form no circle. What must go up goes through `_core/hooks.py`."""

import ast
import importlib
import re
import subprocess
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import tvmlite
from tvmlite._core.hooks import HOOKS

ROOT = Path(tvmlite.__file__).parent
# From the bottom up. Everything else is on top: the public modules, and what is built on them.
LAYERS = "_core _runtime _targets _te _lower _codegen _schedule _ops _graph _deploy _tuning _frontends".split()  # noqa: SIM905
MOST_MODULES_IN_A_FOLDER = 21
SOURCES = sorted(path for path in ROOT.rglob("*") if path.suffix in (".py", ".pyi", ".pyx", ".pxd"))
FROM_IMPORT = re.compile(r"^\s*from (tvmlite[\w.]*) c?import (\([^)]*\)|.*)", re.MULTILINE)
PLAIN_IMPORT = re.compile(r'(?:^\s*c?import |import_module\(f?")(tvmlite\.[\w.]*\w)', re.MULTILINE)


def module_of(path):
    return tuple(part for part in path.relative_to(ROOT).with_suffix("").parts if part != "__init__")


MODULES = {module_of(path) for path in SOURCES}


def imports_of(path):
    """Yield each module that a file imports, also inside a function or for types alone."""
    text = path.read_text()
    yield from (tuple(name.split(".")[1:]) for name in PLAIN_IMPORT.findall(text))
    for source, names in FROM_IMPORT.findall(text):
        package = tuple(source.split(".")[1:])
        for name in re.findall(r"(?:^\(?|,)\s*(\w+)", names):
            yield (*package, name) if (*package, name) in MODULES else package


IMPORTS = {(path, imported) for path in SOURCES for imported in imports_of(path)}


def height(module):
    return LAYERS.index(module[0]) if module and module[0] in LAYERS else len(LAYERS)


def test_imports_go_down():
    assert [(path, imported) for path, imported in IMPORTS if height(imported) > height(module_of(path))] == []


def circle_in(folder):
    """Return files and subfolders of `folder` that import each other in a circle, if there are any."""
    depth, needs = len(folder), defaultdict(set)
    for path, imported in IMPORTS:
        importer = module_of(path)
        # A stub may name any class, since nothing runs it.
        if path.suffix != ".pyi" and importer[:depth] == imported[:depth] == folder:
            needs[importer[depth : depth + 1]].add(imported[depth : depth + 1])
    try:
        TopologicalSorter({part: others - {part} for part, others in needs.items()}).prepare()
    except CycleError as error:
        return error.args[1]


FOLDERS = sorted({module_of(path) for path in SOURCES if path.name == "__init__.py" and path.parent != ROOT})


@pytest.mark.parametrize("folder", [folder for folder in FOLDERS if folder[0].startswith("_")], ids="/".join)
def test_a_folder_is_small_and_has_no_circle(folder):
    assert circle_in(folder) is None
    assert sum(module[:-1] == folder for module in MODULES) <= MOST_MODULES_IN_A_FOLDER


def test_imports_are_absolute_so_that_the_tests_above_see_them():
    assert [path.name for path in SOURCES if re.search(r"^\s*from \.", path.read_text(), re.MULTILINE)] == []


@pytest.mark.parametrize("name", HOOKS)
def test_each_hook_exists_and_is_used(name):
    module, attribute = HOOKS[name]
    assert callable(getattr(importlib.import_module(module), attribute))
    assert any(f'"{name}"' in path.read_text() for path in SOURCES if path.name != "hooks.py")


def test_public_modules_define_nothing():
    for path in SOURCES:
        if path.suffix == ".py" and not any(part.startswith("_") for part in module_of(path)):
            nodes = ast.walk(ast.parse(path.read_text()))
            assert not any(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in nodes), path


def test_each_extension_has_a_stub():
    assert [path.name for path in ROOT.rglob("*.pyx") if not path.with_suffix(".pyi").exists()] == []


@pytest.mark.parametrize(
    "statement, layers", [("import tvmlite", {"_core"}), ("from tvmlite import te, tir", {"_core", "_te"})]
)
def test_importing_loads_little(statement, layers):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys; {statement}; print(*sys.modules)"], text=True)
    assert {layer for layer in LAYERS if f"tvmlite.{layer}" in loaded.split()} == layers
    assert "llvmlite" not in loaded.split()
