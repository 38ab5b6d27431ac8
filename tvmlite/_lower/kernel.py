"""From a lowered function to what a back end emits: a signature, argument slots, and a body that checks its sizes."""

from typing import NamedTuple

from tvmlite._core.arith.indices import constant
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import Var
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.node import NodeMap, children_of, has_effects
from tvmlite._core.ir.stmt import BufferStore, For, Stmt, While
from tvmlite._core.ir.walk import collect
from tvmlite._core.phases import phase
from tvmlite._lower.loops import declared_in
from tvmlite._lower.parameters import Parameters
from tvmlite._lower.pipeline import INPUTS, ready_to_emit
from tvmlite._lower.safety.escapes import escaping_storage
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
        name = str(function.attrs.get("global_symbol", "main"))
        parameters = Parameters(function.arguments, _places_written(function))
        body = parameters.with_prologue(function.body)
        _check_defined(name, body, parameters.slots)
        signature = Signature(name, parameters.params, tuple(parameters.symbol_names), work=_work(body))
        return LoweredKernel(signature, parameters.slots, body)


def _places_written(function: PrimFunc) -> set[int]:
    """Return the places of the arrays that a call may write."""
    stored = {store.buffer.data for store in collect(function.body, BufferStore)}
    arrays = {place: one.data for place, one in enumerate(function.arguments) if isinstance(one, Buffer)}
    inputs = function.attrs.get(INPUTS)
    if inputs is not None:
        return {place for place, data in arrays.items() if data in stored or place not in inputs}
    escaping = escaping_storage(function.body)
    return {place for place, data in arrays.items() if data in stored or data in escaping}


def _check_defined(name: str, body: Stmt, slots: tuple[Var, ...]) -> None:
    defined = declared_in(body).union(slots)
    missing = [variable.name for variable in collect(body, Var) if variable not in defined]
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
        if isinstance(node, BufferStore):
            work[node] = node.value.type.lanes
        else:
            work[node] = max(count, 0) * sum(work.get(child, 0) for child in children_of(node))
    return work[body]
