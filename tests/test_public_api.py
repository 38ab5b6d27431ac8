"""The public names change only on purpose. After adding one, run `python tests/test_public_api.py`."""

import importlib
from operator import attrgetter
from pathlib import Path

import pytest

import tvmlite

ROOT = Path(tvmlite.__file__).parent
SNAPSHOT = Path(__file__).with_name("public_api.txt")
PATHS = [path.relative_to(ROOT.parent).with_suffix("") for path in ROOT.rglob("*.py")]
NAMES = sorted(".".join(path.parts).removesuffix(".__init__") for path in PATHS)
MODULES = [name for name in NAMES if "._" not in name]


def public_names():
    return sorted(f"{module}.{name}" for module in MODULES for name in importlib.import_module(module).__all__)


def test_the_public_names_are_those_of_the_snapshot():
    assert public_names() == SNAPSHOT.read_text().split()


@pytest.mark.parametrize("module_name", MODULES)
def test_each_name_resolves_and_is_documented(module_name):
    module = importlib.import_module(module_name)
    values = {name: getattr(module, name) for name in module.__all__}
    assert [name for name, value in values.items() if callable(value) and not value.__doc__] == []


@pytest.mark.parametrize("module_name", ["tvmlite.topi", "tvmlite.topi.nn", "tvmlite.relay", "tvmlite.relay.nn"])
def test_a_star_imports_the_names_of_the_snapshot(module_name):
    namespace = {}
    exec(f"from {module_name} import *", {}, namespace)
    paths = [path.rpartition(".") for path in SNAPSHOT.read_text().split()]
    assert set(namespace) == {name for module, _, name in paths if module == module_name}


@pytest.mark.parametrize(
    "path, advice",
    [
        ("meta_schedule", "tune=seconds"),
        ("te.gradient", "te.compute"),
        ("tir.Schedule", "te schedule"),
        ("relay.frontend.from_keras", "ONNX"),
        ("relay.PatternWildcard", "algebraic"),
        ("te.no_such", ""),
    ],
)
def test_a_missing_name_is_refused_with_advice(path, advice):
    with pytest.raises(tvmlite.TVMError, match=f"{path.rpartition('.')[2]}.*{advice}.*porting.md") as caught:
        attrgetter(path)(tvmlite)
    assert isinstance(caught.value, AttributeError)


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(public_names()) + "\n")
