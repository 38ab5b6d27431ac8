"""What the trace of an exported program assumed of its inputs. For other inputs its graph may be wrong."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import chain
from typing import Any

from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils._pytree import keystr, tree_leaves_with_path

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.torch.scalars import Number, Symbols, compute
from tvmlite._frontends.torch.view import Unsupported
from tvmlite._graph.ir.build import shape
from tvmlite._graph.ir.nodes import Expr

_FUNCTIONS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.Pow: "pow", ast.USub: "neg", ast.Not: "not", ast.And: "and_", ast.Or: "or_"},
}


def assumptions(
    program: ExportedProgram, guards: Sequence[str], values: Mapping[str, Any], symbols: Symbols
) -> Iterator[tuple[Number, str]]:
    """Yield each condition on the `values` of the placeholders, and its error."""
    for condition, text in chain(_ranges(program, symbols), _guards(program, guards, values)):
        yield condition, f"the program was exported for inputs with {text}"


def _ranges(program: ExportedProgram, symbols: Symbols) -> Iterator[tuple[Number, str]]:
    for formula, limits in program.range_constraints.items():
        if formula in symbols.values:
            # torch traces as if no size were 0 or 1, and then admits them.
            if limits.lower.is_Integer and limits.lower > 2:
                yield compute("ge", symbols.values[formula], int(limits.lower)), f"{formula} >= {limits.lower}"
            if limits.upper.is_Integer:
                yield compute("le", symbols.values[formula], int(limits.upper)), f"{formula} <= {limits.upper}"


def _guards(program: ExportedProgram, guards: Sequence[str], values: Mapping[str, Any]) -> Iterator[tuple[Number, str]]:
    """A file keeps the other conditions only as Python's text."""
    # A model's inputs have no strides.
    guards = [guard for guard in guards if ".stride()" not in guard and ".storage_offset()" not in guard]
    if not guards:
        return
    numbers = {}
    for source, name in _sources(program).items():
        numbers[source] = values[name]
        if isinstance(values[name], Expr):
            numbers |= {f"{source}.size()[{axis}]": size for axis, size in enumerate(shape(values[name]))}
    for guard in dict.fromkeys(guards):
        try:
            yield _evaluate(numbers, ast.parse(guard, mode="eval").body), guard
        except Unsupported:
            advice = "export it with fixed sizes for those inputs"
            raise TVMValueError(f"the program assumes {guard}, which tvmlite cannot check: {advice}") from None


def _sources(program: ExportedProgram) -> dict[str, str]:
    """Return the placeholder for each way in which a guard may spell an argument, such as L['batch']['ids']."""
    names = [spec.arg.name for spec in program.graph_signature.input_specs if spec.kind is InputKind.USER_INPUT]
    sources = {f"L['flat_args'][{position}]": name for position, name in enumerate(names)}
    parameters = program.module_call_graph[0].signature.forward_arg_names
    for name, ((is_keyword, argument, *path), _) in zip(names, tree_leaves_with_path(program.example_inputs or ())):
        if is_keyword.idx:
            roots = [f"L{argument}", f"L['kwargs']{argument}"]
        else:
            # The items of *inputs are named inputs_0, inputs_1 and so on.
            stem, _, position = parameters[argument.idx].rpartition("_")
            roots = [f"L[{parameters[argument.idx]!r}]", f"L[{stem!r}][{position}]"]
        sources |= {root + keystr(path): name for root in roots}
    return sources


def _evaluate(numbers: Mapping[str, Any], node: ast.expr) -> Number:
    value = partial(_evaluate, numbers)
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.Subscript() | ast.Attribute() if ast.unparse(node) in numbers:
            return numbers[ast.unparse(node)]
        case ast.UnaryOp(function, operand):
            return compute(_FUNCTIONS.get(type(function), ""), value(operand))
        case ast.BinOp(a, function, b) | ast.Compare(a, [function], [b]):
            return compute(_FUNCTIONS.get(type(function), ""), value(a), value(b))
        case ast.BoolOp(function, operands):
            return reduce(partial(compute, _FUNCTIONS[type(function)]), map(value, operands))
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [first, *others]):
            apply = partial(compute, name)
            return reduce(apply, map(value, others), value(first)) if others else apply(value(first))
    raise Unsupported
