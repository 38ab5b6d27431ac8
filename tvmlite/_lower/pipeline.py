"""Lowering, from top to bottom."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.simplify_stmt import simplify_stmt
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import BufferLoad, Call, IntImm, PrimExpr
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.passes import run_user_passes
from tvmlite._core.ir.stmt import BufferStore, For, ForKind, IfThenElse, Stmt, sequence
from tvmlite._core.ir.walk import collect, rewrite
from tvmlite._core.phases import phase
from tvmlite._lower.guards import is_guard
from tvmlite._lower.nests.arguments import Arguments
from tvmlite._lower.nests.placement import KernelPlan
from tvmlite._lower.passes.flatten import flatten_buffers, is_flat
from tvmlite._lower.passes.partition import partition_loops
from tvmlite._lower.passes.tile_sizes import fix_tile_sizes
from tvmlite._lower.passes.unroll import unroll_loops
from tvmlite._lower.passes.vectorize import vectorize_loops
from tvmlite._lower.safety.bounds import BoundsChecker
from tvmlite._lower.safety.independence import serialize_dependent_loops
from tvmlite._te.schedule import Schedule
from tvmlite._te.tensor import Tensor

# Attributes of a lowered function: that it is one, and the places of the arguments that are its inputs.
LOWERED, INPUTS = "tir.is_lowered", "tir.inputs"
# The lanes of a vector loop of unknown length, where no target says.
DEFAULT_LANES = 16


def lower_to_function(
    schedule: Schedule, args: Sequence[Any], name: str = "main", binds: Mapping[Tensor, Buffer] | None = None,
    simple_mode: bool = False, lanes: int = DEFAULT_LANES,
) -> PrimFunc:  # fmt: skip
    """Return the loop IR of a schedule. With `lanes` of 1, vector loops run serially."""
    with phase("lower"):
        arguments = Arguments(schedule, args, binds)
        body = KernelPlan(schedule, arguments, _knowing_sizes(arguments.params), simple_mode).statement()
        if schedule.alternative is not None:
            body = _with_alternative(body, schedule, args, arguments)
        attrs = {"global_symbol": name, INPUTS: tuple(arguments.inputs)}
        return _run_passes(PrimFunc(arguments.params, body, attrs=attrs), simple_mode, lanes)


def _with_alternative(body: Stmt, schedule: Any, args: Sequence[Any], arguments: Arguments) -> Stmt:
    condition, other = schedule.alternative
    if any(stage.layouts and stage.op.output(0) in arguments.buffers for stage in schedule.stages):
        return body
    binds = {
        schedule[t].origin_op.output(t.value_index): b
        for t, b in arguments.buffers.items()
        if t.op in schedule.stage_map
    }
    same = Arguments(other, args, binds)
    return IfThenElse(condition, KernelPlan(other, same, _knowing_sizes(same.params)).statement(), body)


def lower_function(function: PrimFunc, simple_mode: bool = False, lanes: int = DEFAULT_LANES) -> PrimFunc:
    """Lower a function that was built by hand. One that is lowered already comes back as it is."""
    if function.attrs.get(LOWERED):
        return function
    with phase("lower"):
        checker = BoundsChecker(function.attrs.get("global_symbol", "main"), _knowing_sizes(function.arguments))
        body = checker.statement(serialize_dependent_loops(function.body))
        return _run_passes(function.with_body(sequence([*checker.preconditions, body])), simple_mode, lanes)


def _run_passes(function: PrimFunc, simple_mode: bool, lanes: int) -> PrimFunc:
    analyzer = _knowing_sizes(function.arguments)

    def simplify(body: Stmt) -> Stmt:
        return simplify_stmt(body, analyzer)

    def partition(body: Stmt) -> Stmt:
        return body if simple_mode else partition_loops(body, analyzer)

    # A user's passes run after each row.
    phases: Sequence[Sequence[Callable[[Stmt], Stmt]]] = (
        (),
        (flatten_buffers, simplify),
        (
            lambda body: fix_tile_sizes(body, lanes),  # After simplify, which finds more of them constant.
            partition,  # Before vectorize, so that only edges need masks.
            vectorize_loops,
            unroll_loops,  # After vectorize, which then sees each statement once.
            _plain_guards,
            simplify,
        ),
        (),
    )
    for number, passes in enumerate(phases):
        body = function.body
        for run_pass in passes:
            body = run_pass(body)
        function = run_user_passes(number, function if body is function.body else function.with_body(body))
    return function.with_attr(LOWERED, True)


def ready_to_emit(function: PrimFunc, lanes: int) -> PrimFunc:
    """Lower what a late pass of the user's left in `function`, or all of it if it is not lowered yet."""
    function = lower_function(function, lanes=lanes)
    body = function.body
    is_flat_already = all(is_flat(access.buffer) for access in collect(body, (BufferLoad, BufferStore)))
    if is_flat_already and all(loop.kind in (ForKind.SERIAL, ForKind.PARALLEL) for loop in collect(body, For)):
        return function
    body = unroll_loops(vectorize_loops(fix_tile_sizes(flatten_buffers(body), lanes)))
    return function.with_body(simplify_stmt(_plain_guards(body), Analyzer()))


def _plain_guards(body: Stmt) -> Stmt:
    def unmark(call: Call) -> PrimExpr | None:
        return call.args[0] if is_guard(call) else None

    return rewrite(body, Call, unmark)


def _knowing_sizes(params: Sequence[Any]) -> Analyzer:
    """Return an analyzer that knows that no array has a negative size."""
    analyzer = Analyzer()
    sizes = (size for param in params if isinstance(param, Buffer) for size in param.shape)
    for size in {id(size): size for size in sizes if not isinstance(size, IntImm)}.values():
        analyzer.assume(size >= 0)
    return analyzer
