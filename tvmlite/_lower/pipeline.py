"""Lowering, from top to bottom: a schedule becomes loop nests, and passes rewrite those.

A new pass goes into one of three lists. `_phases` has those whose result `tvmlite.lower` shows, `_catching_up` those
that must run again after a late pass of the user's, and `_LAST_PASSES` those that only a back end sees.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import distinct
from tvmlite._core.arith.simplify_stmt import simplify_stmt
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import BufferLoad, IntImm, Var
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.stmt import BufferStore, For, IfThenElse, Stmt, sequence
from tvmlite._core.ir.walk import collect
from tvmlite._core.phases import phase
from tvmlite._core.transform.passes import run_user_passes
from tvmlite._lower.loops import TILE_KINDS
from tvmlite._lower.nests.arguments import Arguments
from tvmlite._lower.nests.placement import loop_nests
from tvmlite._lower.passes.callback_results import check_callback_results
from tvmlite._lower.passes.edges import split_off_edges
from tvmlite._lower.passes.equalities import solve_equalities
from tvmlite._lower.passes.flatten import flatten_buffers, is_flat
from tvmlite._lower.passes.partition import partition_loops, unmark_guards
from tvmlite._lower.passes.registers import promote_to_registers
from tvmlite._lower.passes.small_parallel import gate_parallel_loops
from tvmlite._lower.passes.tile_sizes import fix_tile_sizes
from tvmlite._lower.passes.unroll import unroll_loops
from tvmlite._lower.passes.vectorize import vectorize_loops
from tvmlite._lower.safety.bounds import BoundsChecker
from tvmlite._lower.safety.independence import serialize_dependent_loops
from tvmlite._te.schedule import Schedule
from tvmlite._te.tensor import Tensor

# Attributes of a lowered function: that it is one, and the places of the arguments that are its inputs.
LOWERED, INPUTS = "tir.is_lowered", "tir.inputs"
# Why a function cannot be built, if its schedule leaves an argument unwritten.
_UNWRITTEN = "tir.unwritten_argument"
# The lanes of a vector loop of unknown length, where no target says.
DEFAULT_LANES = 16

Pass = Callable[[Stmt], Stmt]


def _phases(analyzer: Analyzer, lanes: int, simple_mode: bool) -> list[list[Pass]]:
    """Return the passes of TVM's four phases. The user's own run after each."""
    simplify = partial(simplify_stmt, analyzer=analyzer)
    partition = [] if simple_mode else [partial(partition_loops, analyzer=analyzer)]
    # Code that has no vectors is for firmware, which cannot spare the room.
    edges = [] if simple_mode or lanes == 1 else [partial(split_off_edges, analyzer=analyzer)]
    return [
        [],
        [flatten_buffers, simplify, solve_equalities],
        [
            partial(fix_tile_sizes, lanes=lanes),  # After simplify, which finds more of them constant.
            *partition,  # Before vectorize, so that only edges need masks.
            *edges,  # After partition, which would split each part again.
            vectorize_loops,
            unroll_loops,  # After vectorize, which then sees each statement once.
            unmark_guards,
            simplify,
        ],
        [],
    ]


def _catching_up(lanes: int) -> list[Pass]:
    simplify = partial(simplify_stmt, analyzer=Analyzer())
    fix_sizes = partial(fix_tile_sizes, lanes=lanes)
    return [flatten_buffers, fix_sizes, vectorize_loops, unroll_loops, unmark_guards, simplify]


_LAST_PASSES: list[Pass] = [
    promote_to_registers,  # After unroll, which makes the indices of a tile constant.
    gate_parallel_loops,  # After simplify, which should see a loop's plain range.
    check_callback_results,
]


def lower_to_function(
    schedule: Schedule, args: Sequence[object], name: str = "main", binds: Mapping[Tensor, Buffer] | None = None,
    simple_mode: bool = False, lanes: int = DEFAULT_LANES,
) -> PrimFunc:  # fmt: skip
    """Return the loop IR of a schedule. With `lanes` of 1, vector loops run serially."""
    with phase("lower"):
        arguments = Arguments(schedule, args, binds)
        body = loop_nests(schedule, arguments, _knowing_sizes(arguments.params), simple_mode)
        body = _with_alternative(body, schedule, args, arguments)
        attrs = {"global_symbol": name, INPUTS: tuple(arguments.inputs)}
        if arguments.unwritten:
            attrs[_UNWRITTEN] = arguments.unwritten[0]
        return _run_phases(PrimFunc(arguments.params, body, attrs=attrs), simple_mode, lanes)


def lower_function(function: PrimFunc, simple_mode: bool = False, lanes: int = DEFAULT_LANES) -> PrimFunc:
    """Lower a function that was built by hand. One that is lowered already comes back as it is."""
    if function.attrs.get(LOWERED):
        return function
    with phase("lower"):
        checker = BoundsChecker(function.attrs.get("global_symbol", "main"), _knowing_sizes(function.arguments))
        body = checker.statement(serialize_dependent_loops(function.body))
        return _run_phases(function.with_body(sequence([*checker.preconditions, body])), simple_mode, lanes)


def ready_to_emit(function: PrimFunc, lanes: int) -> PrimFunc:
    """Return `function`, lowered or not, after all the passes that it has not had."""
    function = lower_function(function, lanes=lanes)
    check_buildable(function)
    is_flat_already = all(is_flat(access.buffer) for access in collect(function.body, (BufferLoad, BufferStore)))
    if not is_flat_already or any(loop.kind in TILE_KINDS for loop in collect(function.body, For)):
        function = _run_passes(_catching_up(lanes), function)
    return _run_passes(_LAST_PASSES, function)


def check_buildable(function: PrimFunc) -> None:
    """Refuse a lowered function that can only be shown."""
    if _UNWRITTEN in function.attrs:
        raise TVMValueError(function.attrs[_UNWRITTEN])
    if threads := _threads_of(function):
        raise TVMValueError(
            f"kernel {function.attrs.get('global_symbol', 'main')!r} has loops that are bound to the GPU threads "
            f"{threads}. tvmlite can lower and print it, but builds only for CPUs: use parallel and vectorize."
        )


def _threads_of(function: PrimFunc) -> list[str]:
    threads = (loop.thread_binding for loop in collect(function.body, For))
    return sorted({thread.thread_tag for thread in threads if thread is not None})


def _run_phases(function: PrimFunc, simple_mode: bool, lanes: int) -> PrimFunc:
    # A guard that left its place could make threads part ways around a barrier.
    simple_mode = simple_mode or bool(_threads_of(function))
    for number, passes in enumerate(_phases(_knowing_sizes(function.arguments), lanes, simple_mode)):
        function = run_user_passes(number, _run_passes(passes, function))
    return function.with_attr(LOWERED, True)


def _run_passes(passes: list[Pass], function: PrimFunc) -> PrimFunc:
    body = function.body
    for run_pass in passes:
        body = run_pass(body)
    return function if body is function.body else function.with_body(body)


def _with_alternative(body: Stmt, schedule: Schedule, args: Sequence[object], arguments: Arguments) -> Stmt:
    """Return a choice between `body` and the alternative of `schedule`, if it has one that takes the same buffers."""
    if schedule.alternative is None:
        return body
    if any(stage.layouts and stage.op.output(0) in arguments.buffers for stage in schedule.stages):
        return body
    condition, other = schedule.alternative
    binds = {
        schedule[tensor].origin_op.output(tensor.value_index): buffer
        for tensor, buffer in arguments.buffers.items()
        if tensor.op in schedule.stage_map
    }
    same = Arguments(other, args, binds)
    instead = loop_nests(other, same, _knowing_sizes(same.params))
    arguments.unwritten += same.unwritten
    return IfThenElse(condition, instead, body)


def _knowing_sizes(params: Sequence[Var | Buffer]) -> Analyzer:
    """Return an analyzer that knows that no array has a negative size."""
    analyzer = Analyzer()
    sizes = (size for param in params if isinstance(param, Buffer) for size in param.shape)
    for size in distinct(size for size in sizes if not isinstance(size, IntImm)):
        analyzer.assume(size >= 0)
    return analyzer
