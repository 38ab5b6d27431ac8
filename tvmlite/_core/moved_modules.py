"""Lets pickle import a module that format 1 names and that is gone. Python asks here only when all else has failed."""

from importlib.machinery import ModuleSpec
from types import ModuleType


class MovedModules:
    """An entry of `sys.meta_path`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("tvmlite._"):
            return None
        from tvmlite._core.stored_names import MODULES_OF_FORMAT_1

        return ModuleSpec(name, self) if name in MODULES_OF_FORMAT_1 else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from tvmlite._core.stored_names import MODULES_OF_FORMAT_1, find_class

        for name in MODULES_OF_FORMAT_1[module.__name__]:
            setattr(module, name.partition(".")[2], find_class(name))
