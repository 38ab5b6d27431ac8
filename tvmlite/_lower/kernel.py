"""From a lowered function to what a back end emits: a signature, argument slots, and a body that checks its sizes."""

from typing import Any, NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import Let, Var
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.node import NodeMap, children_of, has_effects
from tvmlite._core.ir.stmt import (
    Allocate,
    BufferStore,
    For,
    LetStmt,
    Stmt,
    While,
)
from tvmlite._core.ir.walk import collect
from tvmlite._core.phases import phase
from tvmlite._lower.loops import constant
from tvmlite._lower.parameters import Parameters
from tvmlite._lower.passes.callback_results import check_callback_results
from tvmlite._lower.passes.registers import promote_to_registers
from tvmlite._lower.passes.small_parallel import gate_parallel_loops
from tvmlite._lower.pipeline import INPUTS, ready_to_emit
from tvmlite._lower.safety.callbacks import escaping_storage
from tvmlite._runtime.signature import Signature


class LoweredKernel(NamedTuple):
    """`slots` has a variable for each parameter of `signature`, then one for each of its symbols."""

    signature: Signature
    slots: tuple[Var, ...]
    body: Stmt


def prepare_kernel(function: PrimFunc, lanes: int) -> LoweredKernel:
    """Make `function` ready for a back end whose vectors hold `lanes` float32 values."""
    with phase("lower"):
        function = ready_to_emit(function, lanes)
        body, sizes = gate_parallel_loops(promote_to_registers(function.body, Analyzer())), Parameters(function)
        body = check_callback_results(body)
        stored, escaping = {store.buffer.data for store in collect(body, BufferStore)}, escaping_storage(body)
        inputs = function.attrs.get(INPUTS)
        params: list[Any] = list(function.arguments)
        for place, buffer in enumerate(function.arguments):
            if isinstance(buffer, Buffer):
                may_write = buffer.data in escaping if inputs is None else place not in inputs
                params[place] = sizes.array_param(buffer, may_write or buffer.data in stored)
        params = [sizes.scalar_param(param) if isinstance(param, Var) else param for param in params]
        body, name = sizes.with_prologue(body), str(function.attrs.get("global_symbol", "main"))
        slots = (*(one.data if isinstance(one, Buffer) else one for one in function.arguments), *sizes.slots)
        _check_defined(name, body, slots)
        signature = Signature(name, tuple(params), tuple(sizes.names), work=_work(body))
        return LoweredKernel(signature, slots, body)


def _check_defined(name: str, body: Stmt, slots: tuple[Var, ...]) -> None:
    nodes = collect(body, (Var, For, LetStmt, Let, Allocate))
    defined = {*slots, *(children_of(node)[0] for node in nodes if not isinstance(node, Var))}
    missing = [node.name for node in nodes if isinstance(node, Var) and node not in defined]
    if missing:
        raise TVMValueError(
            f"kernel {name!r} uses the variables {missing}, which have no value: each must be in args, "
            "follow from the shape of an argument, or be an axis of the compute or reduction that uses it"
        )


def _work(body: Stmt) -> int | None:
    """Estimate the operations of one call, or return None if that is not known."""
    if has_effects(body):
        return None
    work: NodeMap[int] = NodeMap()
    for node in collect(body, Stmt):
        count = constant(node.extent) if isinstance(node, For) else 1
        if count is None or isinstance(node, While):
            return None
        inside = sum(work.get(child, 0) for child in children_of(node))
        work[node] = max(count, 0) * inside + (node.value.type.lanes if isinstance(node, BufferStore) else 0)
    return work[body]
