"""Answers `import tvm` and `import topi` with modules that stand in front of tvmlite's, which stay as they are."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

from tvmlite._compat.absent import Absent, MissingModuleError, absence, fetch_absent, is_only_fetched
from tvmlite._compat.names import ADDITIONS, ALIASES, NAMED_AFTER_A_FUNCTION
from tvmlite._core.errors import TVMError

ROOTS = ("tvm", "topi")
SHIMS = os.path.join(os.path.dirname(__file__), "shims")


def _canonical(name: str) -> str:
    """Return the one name of a module that TVM has under several."""
    parent, _, child = name.rpartition(".")
    if not parent:
        return ALIASES.get(name, name)
    package = _canonical(parent)
    name = f"{package}.{child}"
    return package if name in NAMED_AFTER_A_FUNCTION else ALIASES.get(name, name)


def _counterpart(name: str) -> ModuleType | None:
    """Return the public module of tvmlite that has the place of TVM's module `name`."""
    parent, _, child = name.rpartition(".")
    if not parent:
        return import_module("tvmlite")
    package = _counterpart(parent)
    found = getattr(package, child) if child in getattr(package, "__all__", ()) else None
    return found if isinstance(found, ModuleType) else None


def _exists(name: str) -> bool:
    name = _canonical(name)
    return name in ADDITIONS or _counterpart(name) is not None


def _homes(name: str) -> dict[str, str]:
    """Return where each name of a module is defined, as "module:attribute". What is added comes last, and wins."""
    name, homes = _canonical(name), {}
    sources = ADDITIONS.get(name, [])
    if counterpart := _counterpart(name):
        sources = [counterpart.__name__, *sources]
    for source in sources:
        if isinstance(source, dict):
            homes.update(source)
        else:
            homes.update({item: f"{source}:{item}" for item in import_module(source).__all__})
    return homes


class StandIn(ModuleType):
    """One of TVM's modules. It finds each name on first use."""

    def __getattr__(self, name: str) -> object:
        if name == "__all__":
            return [item for item in _homes(self.__name__) if not item.startswith("_")]
        qualified = f"{self.__name__}.{name}"
        if _exists(qualified) and not self._has_function(name):
            return import_module(qualified)
        home, counterpart = _homes(self.__name__).get(name), _counterpart(_canonical(self.__name__))
        if home is not None:
            module, _, attribute = home.partition(":")
            vars(self)[name] = getattr(import_module(module), attribute)
            return vars(self)[name]
        # A module may answer to more names than it lists, as `topi.generic` does to any `schedule_*`.
        if counterpart is None or name.startswith("_") or not hasattr(counterpart, name):
            return fetch_absent(qualified, _canonical(qualified))
        return getattr(counterpart, name)

    def __setattr__(self, name: str, value: object) -> None:
        # Importing the module `topi.nn.pad` must not hide the function, and importing an absent one must not add it.
        if not (isinstance(value, Absent) or (isinstance(value, StandIn) and self._has_function(name))):
            super().__setattr__(name, value)

    def _has_function(self, name: str) -> bool:
        return f"{_canonical(self.__name__)}.{name}" in NAMED_AFTER_A_FUNCTION

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *_homes(self.__name__)})


class _Importer(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # A package that has a path is real: a script has put a part of TVM there.
        if name.partition(".")[0] not in ROOTS or path:
            return None
        if not _exists(name) and not is_only_fetched(_canonical(name)):
            # With a `name`, `from tvm import x` would replace this error with Python's own.
            raise MissingModuleError(absence(name, _canonical(name)))
        # As a package, each module gets this error for `from module import x` too.
        return ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name) if _exists(spec.name) else Absent(spec.name, _canonical(spec.name))

    def exec_module(self, module: ModuleType) -> None:
        pass


_IMPORTER = _Importer()


def install() -> None:
    """Make `import tvm`, `import topi` and their submodules resolve to tvmlite, in this process and those it spawns.

    They have the spellings of both TVM 0.10 and TVM 0.6. Calling this again does nothing.
    """
    for root in ROOTS:
        if not isinstance(sys.modules.get(root), StandIn | None):
            raise TVMError(f"compat.install() must come before `import {root}`, but {sys.modules[root]} is imported")
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)
    if SHIMS not in sys.path:
        sys.path.insert(1, SHIMS)


def take_over(name: str) -> None:
    """Replace the shim `name`, which is being imported, with its stand-in."""
    if name in ROOTS:
        del sys.modules[name]
        install()
        import_module(name)
