"""Turns the functions of a partition into operators that the firmware export can place."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tvmlite._compat.uma.block_nests import function_of_blocks, tvm_definition
from tvmlite._compat.uma.blocks import without_blocks
from tvmlite._compat.uma.description import REGISTERED, TIR_PHASES
from tvmlite._compat.uma.strategies import define_by_strategy
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir import expr
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._core.ir.stmt import Allocate, BufferStore
from tvmlite._core.ir.walk import collect, uses
from tvmlite._core.transform.passes import PassContext, Sequential
from tvmlite._deploy.firmware.pieces import Piece, depending_on_inputs, running
from tvmlite._deploy.firmware.program import Drivers
from tvmlite._graph.ir.attributes import Attrs
from tvmlite._graph.ir.infer_types import infer_types, type_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, Op, Tuple, TupleGetItem, Var, is_operator_call
from tvmlite._graph.ir.traverse import Rebuilt, graph_nodes, replace_parts, use_counts
from tvmlite._graph.ir.types import is_dynamic
from tvmlite._graph.passes.pipeline import host_functions
from tvmlite._graph.relay.patterns import occurrence_at
from tvmlite._lower.pipeline import lower_function
from tvmlite._lower.safety.escapes import escaping_storage
from tvmlite._targets.target import Target

# The files that TVM generated had these, so drivers use them without asking.
_HEADERS = "#include <math.h>\n#include <stdbool.h>\n#include <stddef.h>\n"


def offload_partition(mod: IRModule, targets: Sequence[Target]) -> tuple[IRModule, Drivers]:
    """Return `mod` with an operator for each call of an accelerator's function, and the C that those need."""
    mod, given = infer_types(mod), {target.kind.name: target for target in targets}
    accelerators: dict[str, _Accelerator] = {}
    symbols: dict[Op, str] = {}

    def replace(call: Any, done: Rebuilt) -> Expr:
        region = mod[call.op]
        compiler = region.attrs["Compiler"]
        if compiler not in REGISTERED:
            raise TVMValueError(f"{call.op} is for {compiler!r}, which is no back end yet: call its register()")
        if compiler not in accelerators:
            accelerators[compiler] = _Accelerator(given.get(compiler) or Target(compiler))
        op, result = accelerators[compiler].region(call.op.name_hint, region, done[call].args)
        symbols[op] = call.op.name_hint
        return result

    for name, function in host_functions(mod).items():
        calls = [node for node in depending_on_inputs(function) if isinstance(node, Call)]
        regions = {call: call for call in calls if isinstance(call.op, GlobalVar) and "Compiler" in mod[call.op].attrs}
        mod[name] = function.with_body(replace_parts(function.body, regions, replace))
    return mod, Drivers([accelerator.source() for accelerator in accelerators.values()], symbols=symbols)


def _piece_of(body: Expr, symbol: str) -> Piece:
    """Return all of a graph. Its operands are its variables and constants, from left to right."""
    nodes = graph_nodes(body)
    for node in nodes:
        if not (is_operator_call(node) or isinstance(node, Var | Constant | Tuple | TupleGetItem)):
            raise TVMValueError(f"{symbol} may hold only operators and matches, got a {type(node).__name__}")
        if is_dynamic(type_of(node)):
            raise TVMValueError(f"expected static shapes, but {symbol} has a value of the type {type_of(node)}")
    leaves = [node for node in nodes if isinstance(node, Var | Constant)]
    return Piece(leaves, [node for node in nodes if not isinstance(node, Var | Constant)], body)


class _Accelerator:
    """A registered back end, while it lowers the functions of one module."""

    def __init__(self, target: Target) -> None:
        self._target, self._backend = target, REGISTERED[target.kind.name]
        self._called: set[str] = set()

    def source(self) -> str:
        text = self._backend.includes() if self._backend.includes else ""
        if not isinstance(text, str):
            raise TVMTypeError(f"the includes of {self._target.kind} must return C text, got {type(text).__name__}")
        # A function that the text names gets no prototype, which could contradict the one in an included file.
        return text and f"{_HEADERS}{text}\n/* Called below: {', '.join(sorted(self._called))} */"

    def region(self, symbol: str, region: Function, arguments: list[Expr]) -> tuple[Op, Expr]:
        """Return the operator that runs the matches of a region one after another, and its use."""
        calls = collect(region.body, Call, stop=lambda node: isinstance(node, Function))
        body = replace_parts(region.body, {call: call for call in calls}, partial(self._match, symbol, region))
        piece, given = _piece_of(body, symbol), dict[Expr, Expr](zip(region.params, arguments))
        return piece.replacement(symbol, piece.define, [given.get(node, node) for node in piece.operands])

    def _match(self, symbol: str, region: Function, call: Call, done: Rebuilt) -> Expr:
        """Return the use of an operator that runs the loops of one match, as the passes have left them."""
        attrs = region.attrs.as_dict()
        given: Rebuilt
        if isinstance(call.op, Function):
            piece, given = self._in_pattern_order(call.op, symbol), dict(zip(call.op.params, done[call].args))
            attrs |= call.op.attrs.as_dict()
        else:
            # A pass has put an operator beside the matches.
            piece, given = Piece(call.args, [call], call), dict(zip(call.args, done[call].args))
        with self._target:
            inputs = piece.placeholders("p")
            function, inner = function_of_blocks(inputs, piece.define(inputs, self._define))
            described = {"global_symbol": symbol, "target": self._target, "relay_attrs": Attrs(attrs)}
            lowered = self._lowered(function.with_attr(described), inner)
        buffers = list(function.buffer_map.values())
        ins, outs = buffers[: len(inputs)], buffers[len(inputs) :]
        _check_writes(symbol, lowered, ins, outs, inner)
        externs = (node for node in collect(lowered.body, expr.Call) if node.op.name.endswith("_extern"))
        self._called.update(node.args[0].value for node in externs)
        arguments = [given.get(node, node) for node in piece.operands]
        return piece.replacement(symbol, running(symbol, lowered.body, ins, outs), arguments)[1]

    def _in_pattern_order(self, match: Function, symbol: str) -> Piece:
        """Return a match with an operand for each leaf of its pattern, if a pass has not changed it since."""
        piece = _piece_of(match.body, symbol)
        for name, pattern, _ in self._backend.patterns:
            if match.attrs.get("Composite") == f"{self._target.kind}.{name}":
                found = occurrence_at(pattern, match.body, use_counts(match.body))
                if found is not None and set(found.operands) == set(piece.operands):
                    return piece._replace(operands=found.operands)
        return piece._replace(operands=[*match.params, *(n for n in piece.operands if isinstance(n, Constant))])

    def _define(self, call: Call, arguments: list[Any]) -> Any:
        if call.op.name not in self._backend.strategies:
            return tvm_definition(call, arguments)
        return define_by_strategy(self._backend.strategies[call.op.name][1], call, arguments, self._target)

    def _lowered(self, function: PrimFunc, inner: list[Buffer]) -> PrimFunc:
        """Run the passes of all four phases. Only those of the first see blocks."""
        first, *later = (self._backend.passes[phase] for phase in TIR_PHASES)
        function = Sequential(first)(IRModule.from_expr(function))[function.attrs["global_symbol"]]
        body = without_blocks(function.body)
        for buffer in reversed(inner):
            if uses(body, buffer.data):
                body = Allocate(buffer.data, buffer.dtype, buffer.shape, True, body)
        added = [(number, step) for number, steps in enumerate(later, 1) for step in steps]
        with PassContext(PassContext.current().opt_level, config={"tir.add_lower_pass": added}):
            return lower_function(function.with_body(body), simple_mode=True, lanes=1)


def _check_writes(symbol: str, function: PrimFunc, ins: list[Buffer], outs: list[Buffer], inner: list[Buffer]) -> None:
    """Refuse loops from which a pass has dropped too much, or that change an input."""
    stored = {store.buffer.data for store in collect(function.body, BufferStore)}
    written = stored | escaping_storage(function.body)
    read = {load.buffer.data for load in collect(function.body, expr.BufferLoad)}
    for buffer in (*(buffer for buffer in inner if buffer.data in read), *outs):
        if buffer.data not in written and all(buffer.shape):
            raise TVMValueError(f"after the TIR passes, nothing in {symbol} writes {buffer.name!r}:\n{function}")
    for buffer in ins:
        if buffer.data in stored:
            raise TVMValueError(f"after the TIR passes, {symbol} stores to its input {buffer.name!r}:\n{function}")
