"""From the bytes of a StableHLO or MHLO file to a module."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.building import as_result
from tvmlite._frontends.common.imported import AmbiguousEntry, Imported, Options, abridged, input_shapes
from tvmlite._frontends.mlir.parser import Parser
from tvmlite._frontends.mlir.pretty import read_pretty
from tvmlite._frontends.mlir.scanner import decode
from tvmlite._frontends.mlir.syntax import DTYPES, Operation, Ranked, Region, Tupled, Type, operations_in
from tvmlite._frontends.stablehlo.control_flow import IMPORTS
from tvmlite._frontends.stablehlo.importer import Importer
from tvmlite._frontends.stablehlo.table import CONVERTERS, TERMINATORS, survey
from tvmlite._frontends.stablehlo.types import unsupported_parts
from tvmlite._graph.ir.nodes import Function, Var
from tvmlite._graph.ir.types import TensorType, TupleType
from tvmlite._ops.base.registry import Size


def import_stablehlo(data: bytes, options: Options) -> Imported:
    """Return the function `entry` as a graph. By default that is "main", or the only public function."""
    parser = Parser(decode(data), partial(read_pretty, wanted={*CONVERTERS, *TERMINATORS}))
    functions = _functions(parser)
    bodies = {name: function.regions[0] for name, function in functions.items()}
    name = _entry_name(functions, options.entry)
    survey(bodies[name], bodies, parser.place)
    importer = Importer(bodies, parser.place)
    with importer.at(functions[name]):
        kinds = _input_types(bodies[name])
    params = _parameters(kinds, options)
    with importer.at(functions[name]):
        results = importer.run_whole(bodies[name], params, {})
        if not results:
            raise TVMValueError(f"@{name} returns nothing")
        result = importer.assertions.guard_result(as_result(results))
    return Imported(options.bind(Function(params, result)))


def _functions(parser: Parser) -> dict[str, Operation]:
    """Return the functions that have a body, by name."""
    functions = {}
    for operation in operations_in(Region([], parser.file())):
        if operation.name == "func.func" and operation.regions and operation.regions[0].operations:
            name = operation.attributes.get("sym_name")
            if not isinstance(name, str) or name in functions:
                raise parser.error(f"each function needs a name of its own, got {name!r}", operation.offset)
            functions[name] = operation
    if not functions:
        raise TVMValueError("expected a module with a function in it, got none")
    return functions


def _entry_name(functions: Mapping[str, Operation], entry: object) -> str:
    public = [name for name, function in functions.items() if function.attributes.get("sym_visibility") != "private"]
    choices = public or list(functions)
    if entry is None:
        if "main" not in functions and len(choices) > 1:
            raise AmbiguousEntry(choices)
        return "main" if "main" in functions else choices[0]
    if not isinstance(entry, str) or entry.removeprefix("@") not in functions:
        raise TVMValueError(f"entry names {entry!r}, but the module's functions are {abridged(choices)}")
    return entry.removeprefix("@")


def _input_types(body: Region) -> dict[str, Type]:
    """Return the type of each argument, by name. That of one of IREE's buffer views is the one it is cast to."""
    casts = {
        operand: result.type
        for operation in operations_in(body)
        if operation.name in IMPORTS
        for operand, result in zip(operation.operands, operation.results)
        if not isinstance(operand.type, Ranked)
    }
    kinds = {argument.name.removeprefix("%"): casts.get(argument, argument.type) for argument in body.arguments}
    for name, kind in kinds.items():
        if any(unsupported_parts(kind, wrappers=())):
            raise TVMValueError(f"the input {name} must be a ranked tensor of bools, integers or floats, got {kind}")
    return kinds


def _parameters(kinds: Mapping[str, Type], options: Options) -> list[Var]:
    """Return the graph's inputs. Each dynamic size gets a name such as arg0_dim1."""
    declared = {}
    for name, kind in kinds.items():
        if isinstance(kind, Ranked):
            declared[name] = tuple(f"{name}_dim{axis}" if n is None else n for axis, n in enumerate(kind.shape))
    shapes = input_shapes(declared, options.shapes)

    def annotation(kind: Any, sizes: Sequence[Size] | None = None) -> TensorType | TupleType:
        if isinstance(kind, Tupled):
            return TupleType(list(map(annotation, kind.fields)))
        return TensorType(sizes or [-1 if size is None else size for size in kind.shape], DTYPES[kind.element])

    return [Var(name, annotation(kind, shapes.get(name))) for name, kind in kinds.items()]
