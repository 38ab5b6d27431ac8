"""Public names that load on first use."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from types import ModuleType

from tvmlite._core.advice import advice_for
from tvmlite._core.errors import TVMAttributeError


def _import(module: str) -> ModuleType:
    """Imports nest too deeply for a small stack, and modules compute constants that last."""
    from tvmlite._core.insulation import insulated

    return insulated(import_module)(module)


def lazy_names(module: str, homes: Mapping[str, str]) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Return a `__getattr__` and a `__dir__` for `module`.

    `homes` gives the module that defines each name. Any other name in the module's `__all__` is a submodule.
    """
    namespace = vars(sys.modules[module])

    def load(name: str) -> object:
        if name in homes:
            namespace[name] = getattr(_import(homes[name]), name)
            return namespace[name]
        if name in namespace["__all__"]:
            return _import(f"{module}.{name}")
        raise TVMAttributeError(
            f"module {module!r} has no attribute {name!r}. {advice_for(f'{module}.{name}')}If TVM has it, "
            "docs/porting.md says whether tvmlite.compat does, or what to use in its place"
        )

    return load, lambda: sorted({*namespace, *namespace["__all__"]})
