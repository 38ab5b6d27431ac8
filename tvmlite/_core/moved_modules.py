"""Lets pickle import a module that format 1 names and that is gone. Python asks here only when all else has failed."""

from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType


def _public_homes(module: str) -> list[str]:
    from tvmlite._core.stored_names import PUBLIC_MODULES_OF_FORMAT_1

    package, _, file = module.rpartition(".")
    files, homes = PUBLIC_MODULES_OF_FORMAT_1.get(package, ("", ""))
    return homes.split() if file in files.split() else []


def moved_name(module: str, name: str) -> object:
    """Return the public function or class that `module` defined as `name`."""
    for home in (import_module(f"tvmlite.{home}") for home in _public_homes(module) if not name.startswith("_")):
        for value in vars(home).values():
            if callable(value) and getattr(value, "__qualname__", None) == name:
                return value
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class MovedModules:
    """An entry of `sys.meta_path`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("tvmlite._"):
            return None
        from tvmlite._core.stored_names import MODULES_OF_FORMAT_1

        return ModuleSpec(name, self) if name in MODULES_OF_FORMAT_1 or _public_homes(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from tvmlite._core.stored_names import MODULES_OF_FORMAT_1, find_class

        vars(module)["__getattr__"] = partial(moved_name, module.__name__)
        for name in MODULES_OF_FORMAT_1.get(module.__name__, ()):
            setattr(module, name.partition(".")[2], find_class(name))
