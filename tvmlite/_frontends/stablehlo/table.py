"""The table of converters, and the list of what a model needs that it lacks."""

from collections.abc import Callable, Mapping
from typing import Any

from tvmlite._frontends.imported import UnsupportedOperators
from tvmlite._frontends.mlir.syntax import Operation, Region, operations_in
from tvmlite._frontends.stablehlo import control_flow, elementwise, indexing, products, reductions, shapes, sorting
from tvmlite._frontends.stablehlo.node import Table
from tvmlite._frontends.stablehlo.types import unsupported_parts
from tvmlite._ops import hlo_variants  # noqa: F401  (registers them)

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


def require_support(entry: Region, functions: Mapping[str, Region], place: Callable[[int], str]) -> None:
    """Raise one error that lists each operation and type which `entry` needs and we lack."""
    lacking: dict[str, list[str]] = {}
    reached = [entry]
    unseen = {name: body for name, body in functions.items() if body is not entry}
    for body in reached:
        for operation in operations_in(body):
            key, attributes = resolve(operation)
            for name in _lacking(operation, key):
                lacking.setdefault(name, []).append(place(operation.offset))
            listed = attributes.get("called_computations")
            callees = [attributes.get("callee"), *(listed if isinstance(listed, list) else ())]
            reached += [unseen.pop(name) for name in callees if isinstance(name, str) and name in unseen]
    if lacking:
        raise UnsupportedOperators(lacking)


def _lacking(operation: Operation, key: str) -> list[str]:
    name = f"{operation.name} {key}" if key.startswith("@") else operation.name
    if key not in CONVERTERS:
        return [] if key in RETURNS else [name]
    values = [*operation.results, *(argument for region in operation.regions for argument in region.arguments)]
    parts = dict.fromkeys(part for value in values for part in unsupported_parts(value.type))
    return [f"{name} on {part}" for part in parts]
