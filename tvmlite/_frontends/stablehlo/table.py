"""The table of converters."""

from collections.abc import Mapping
from typing import Any

from tvmlite._frontends.mlir.syntax import Operation
from tvmlite._frontends.stablehlo import control_flow, elementwise, indexing, products, reductions, shapes, sorting
from tvmlite._frontends.stablehlo.view import Table

_FAMILIES = (control_flow, elementwise, indexing, products, reductions, shapes, sorting)
# An operation of StableHLO or MHLO stands here without its dialect, and a custom call as @target.
CONVERTERS: Table = {name: converter for family in _FAMILIES for name, converter in family.CONVERTERS.items()}
CONVERTERS |= {f"@mhlo.{name}": CONVERTERS[f"chlo.{name}"] for name in ("acos", "acosh", "asin", "asinh", "atanh")}
CONVERTERS |= {f"@mhlo.{name}": CONVERTERS[f"chlo.{name}"] for name in ("cosh", "erf", "sinh", "tan")}
RETURNS = ("return", "func.return")


def resolve(operation: Operation) -> tuple[str, Mapping[str, Any]]:
    """Return the key of an operation's converter, and the attributes to give it."""
    dialect, _, rest = operation.name.partition(".")
    # MHLO once spelled dynamic-slice and dynamic-update-slice with hyphens.
    key, attributes = (
        rest.replace("-", "_") if dialect in ("stablehlo", "mhlo") else operation.name,
        operation.attributes,
    )
    if key == "custom_call":
        return f"@{attributes.get('call_target_name')}", attributes
    if key != "composite":
        return key, attributes
    name, own = str(attributes.get("name")), attributes.get("composite_attributes", {})
    if name.startswith("chlo.") and name in CONVERTERS and isinstance(own, dict):
        return name, own
    return "func.call", {"callee": attributes.get("decomposition")}
