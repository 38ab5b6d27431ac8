"""Looks over all that a function reaches before any of it is converted, so that a refusal is quick and complete."""

from collections.abc import Callable, Mapping
from typing import Any

from tvmlite._core.errors import TVMValueError
from tvmlite._core.trampoline import Steps, run
from tvmlite._frontends.common.imported import UnsupportedOperators
from tvmlite._frontends.mlir.syntax import Operation, Region, operations_in
from tvmlite._frontends.stablehlo.table import CONVERTERS, RETURNS, resolve
from tvmlite._frontends.stablehlo.types import unsupported_parts

# A few functions that each call the next twice would otherwise take for ever to convert.
MAX_OPERATIONS = 250_000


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
                for callee in _callees(attributes):
                    total += (yield count(functions[callee])) if callee in functions else 0
            counts[body] = total
        return counts[body]

    total = run(count(entry))
    if lacking:
        raise UnsupportedOperators({name: list(map(place, sorted(offsets))) for name, offsets in lacking.items()})
    require_few_operations(total)


def _callees(attributes: Mapping[str, Any]) -> list[str]:
    listed = attributes.get("called_computations")
    names = [attributes.get("callee"), *(listed if isinstance(listed, list) else ())]
    return [name for name in names if isinstance(name, str)]


def _lacking(operation: Operation, key: str) -> list[str]:
    name = f"{operation.name} {key}" if key.startswith("@") else operation.name
    if key not in CONVERTERS:
        return [] if key in RETURNS else [name]
    values = [*operation.results, *(argument for region in operation.regions for argument in region.arguments)]
    parts = dict.fromkeys(part for value in values for part in unsupported_parts(value.type))
    return [f"{name} on {part}" for part in parts]
