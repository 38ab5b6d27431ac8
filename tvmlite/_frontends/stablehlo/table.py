"""The table of converters, and the survey of what a module needs beyond it."""

from collections.abc import Callable, Mapping

from tvmlite._core.errors import TVMValueError
from tvmlite._core.trampoline import Steps, run
from tvmlite._frontends.common.imported import UnsupportedOperators
from tvmlite._frontends.mlir.parser import BRANCHES
from tvmlite._frontends.mlir.syntax import Operation, Region, operations_in
from tvmlite._frontends.stablehlo import control_flow, elementwise, indexing, products, reductions, shapes, sorting
from tvmlite._frontends.stablehlo.lowered import arithmetic, linalg, named_forms, structured, tensors
from tvmlite._frontends.stablehlo.types import unsupported_parts
from tvmlite._frontends.stablehlo.view import Table

_FAMILIES = (control_flow, elementwise, indexing, products, reductions, shapes, sorting)
_LOWERED = (arithmetic, linalg, named_forms, structured, tensors)
# An operation of StableHLO or MHLO stands here without its dialect, and a custom call as @target.
CONVERTERS: Table = {name: convert for family in _FAMILIES + _LOWERED for name, convert in family.CONVERTERS.items()}
CONVERTERS |= {f"@mhlo.{name}": CONVERTERS[f"chlo.{name}"] for name in ("acos", "acosh", "asin", "asinh", "atanh")}
CONVERTERS |= {f"@mhlo.{name}": CONVERTERS[f"chlo.{name}"] for name in ("cosh", "erf", "sinh", "tan")}
RETURNS = ("return", "func.return", "linalg.yield", "scf.yield", "tensor.yield")
TERMINATORS = (*RETURNS, *BRANCHES, "scf.condition")


# A few functions that each call the next twice would otherwise take for ever to convert.
MAX_OPERATIONS = 250_000


def resolve(operation: Operation) -> tuple[str, Mapping[str, object]]:
    """Return the key of an operation's converter, and the attributes to give it."""
    dialect, _, rest = operation.name.partition(".")
    # MHLO once spelled dynamic-slice and dynamic-update-slice with hyphens.
    key = rest.replace("-", "_") if dialect in ("stablehlo", "mhlo") else operation.name
    attributes = operation.attributes
    if key == "custom_call":
        return f"@{attributes.get('call_target_name')}", attributes
    if key != "composite":
        return key, attributes
    name, own = str(attributes.get("name")), attributes.get("composite_attributes", {})
    if name.startswith("chlo.") and name in CONVERTERS and isinstance(own, dict):
        return name, own
    return "func.call", {"callee": attributes.get("decomposition")}


def require_few_operations(count: int) -> None:
    if count > MAX_OPERATIONS:
        raise TVMValueError(f"with its calls expanded the model has over {MAX_OPERATIONS:,} operations, the limit")


def survey(entry: Region, functions: Mapping[str, Region], place: Callable[[int], str]) -> None:
    """Raise one error that lists each operation and type which `entry` needs and we lack."""
    lacking: dict[str, list[int]] = {}
    counts: dict[Region, int] = {}

    def count(body: Region) -> Steps[int]:
        if body not in counts:
            counts[body] = total = 0
            for operation in operations_in(body):
                key, attributes = resolve(operation)
                for name in _lacking(operation, key):
                    lacking.setdefault(name, []).append(operation.offset)
                total += 1
                listed = attributes.get("called_computations")
                for callee in attributes.get("callee"), *(listed if isinstance(listed, list) else ()):
                    if isinstance(callee, str) and callee in functions:
                        total += yield count(functions[callee])
            counts[body] = total
        return counts[body]

    total = run(count(entry))
    if lacking:
        raise UnsupportedOperators({name: list(map(place, sorted(offsets))) for name, offsets in lacking.items()})
    require_few_operations(total)


def _lacking(operation: Operation, key: str) -> list[str]:
    name = f"{operation.name} {key}" if key.startswith("@") else operation.name
    if key not in CONVERTERS and key not in TERMINATORS:
        return [name]
    blocks = [*operation.regions, *(way.block for way in operation.successors)]
    values = [*operation.results, *(argument for block in blocks for argument in block.arguments)]
    parts = dict.fromkeys(part for value in values for part in unsupported_parts(value.type))
    return [f"{name} on {part}" for part in parts]
