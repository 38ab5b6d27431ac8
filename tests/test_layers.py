"""Imports go down the table of layers. What must go up goes through `_core/hooks.py`."""

import ast
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tvmlite
from tvmlite._core.hooks import HOOKS

ROOT = Path(tvmlite.__file__).parent
# From the bottom up. Everything else is on top: the public modules, and what is built on them.
LAYERS = ["_core", "_runtime", "_targets", "_te", "_lower", "_codegen", "_schedule", "_ops"]
LAYERS += ["_graph", "_deploy", "_frontends"]
SOURCES = sorted(path for path in ROOT.rglob("*") if path.suffix in (".py", ".pyi", ".pyx", ".pxd"))
IMPORT = re.compile(
    r'(?:^\s*from (tvmlite[\w.]*) c?import \(?\s*(\w+)|(?:^\s*c?import |import_module\(f?")(tvmlite\.\w+))',
    re.MULTILINE,
)


def height(top_level_name):
    return LAYERS.index(top_level_name) if top_level_name in LAYERS else len(LAYERS)


def layer_of(path):
    return path.relative_to(ROOT).parts[0]


def test_imports_go_down():
    upward = [
        f"{path.relative_to(ROOT)}: {match[0].strip()}"
        for path in SOURCES
        for match in IMPORT.finditer(path.read_text())
        if height(f"{match[1] or match[3]}.{match[2]}".split(".")[1]) > height(layer_of(path))
    ]
    assert upward == []


def test_imports_are_absolute_so_that_the_test_above_sees_them():
    assert [path.name for path in SOURCES if re.search(r"^\s*from \.", path.read_text(), re.MULTILINE)] == []


@pytest.mark.parametrize("name", HOOKS)
def test_each_hook_exists_and_is_used(name):
    module, attribute = HOOKS[name]
    assert callable(getattr(importlib.import_module(module), attribute))
    assert any(f'"{name}"' in path.read_text() for path in SOURCES if path.name != "hooks.py")


def test_public_modules_define_nothing():
    for path in SOURCES:
        if path.suffix == ".py" and (not layer_of(path).startswith("_") or path == ROOT / "__init__.py"):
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
