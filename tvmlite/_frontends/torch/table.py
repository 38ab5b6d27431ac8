"""All converters in one table."""

import pkgutil
from importlib import import_module
from typing import Any

from tvmlite._frontends.torch import converters
from tvmlite._frontends.torch.view import Converter, Table

_FILES = [import_module(f"{converters.__name__}.{file.name}") for file in pkgutil.iter_modules(converters.__path__)]
FAMILIES = [file for file in _FILES if hasattr(file, "CONVERTERS")]
CONVERTERS: Table = {name: row for family in FAMILIES for name, row in family.CONVERTERS.items()}


def find_converter(operator: Any) -> Converter | None:
    """Return the converter of an `OpOverload`. One that writes to an argument has none, whatever its name."""
    if operator._schema.is_mutable:
        return None
    name = str(operator).removeprefix("aten.")
    return CONVERTERS.get(name) or CONVERTERS.get(name.rpartition(".")[0])
