"""Lets a public module list each of its names once."""

import sys

# What public modules are written with.
_TOOLS = {"TYPE_CHECKING", "export_all", "lazy_names", "publish"}


def export_all(module: str, *lazy: str) -> None:
    """Set the `__all__` of a module to its names so far, and those that load on first use.

    Type checkers do not see it. They take as public what a module assigns, imports with `*`, or imports as `x as x`.
    """
    namespace = vars(sys.modules[module])
    namespace["__all__"] = sorted({name for name in (*namespace, *lazy) if not name.startswith("_")} - _TOOLS)


def export_only(module: str) -> None:
    """Drop the names that a module has imported with `*` and left out of its `__all__`."""
    namespace = vars(sys.modules[module])
    for name in [name for name in namespace if not name.startswith("_") and name not in namespace["__all__"]]:
        del namespace[name]
