"""Where a multiplication can take its factor from any lane of a register, one load serves several steps of a sum."""

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant, distinct
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import Add, Broadcast, BufferLoad, Mul, PrimExpr, Ramp, Shuffle, Var
from tvmlite._core.ir.intrinsics import is_call, reinterpret
from tvmlite._core.ir.node import Node, children_of, is_pure
from tvmlite._core.ir.operators import is_const, maximum
from tvmlite._core.ir.stmt import BufferStore, Evaluate, For, ForKind, SeqStmt, Stmt, sequence
from tvmlite._core.ir.walk import collect, rewrite, substitute
from tvmlite._lower.kernel import LoweredKernel
from tvmlite._targets.dot_products import WORD_DOTS
from tvmlite._targets.machine import Machine
from tvmlite._targets.target import Target

_FEWEST_STEPS = 8


def take_factors_from_lanes(kernel: LoweredKernel, target: Target) -> LoweredKernel:
    """Write out the steps of each register tile whose scalar factors are consecutive. No result changes.

    for k in 0..n:                      for o in 0..n // 4:
        total += A[k] * B[k, 0:4]           a = A[o * 4 : o * 4 + 4]
                                            total += a[0] * B[o * 4, 0:4], and so on to a[3]
                                        for k in n // 4 * 4..n:
                                            total += A[k] * B[k, 0:4]
    """
    if not target.machine.multiplies_by_lane or target.opt_level in (0, 1):
        return kernel
    return kernel._replace(body=rewrite(kernel.body, For, lambda loop: _in_lanes(loop, target.machine)))


def _in_lanes(loop: For, machine: Machine) -> Stmt | None:
    if loop.kind != ForKind.SERIAL or not (is_pure(loop.min) and is_pure(loop.extent)):
        return None
    statements = loop.body.seq if isinstance(loop.body, SeqStmt) else [loop.body]
    updates = [statement for statement in statements if isinstance(statement, BufferStore)]
    hints = list(filter(_is_prefetch, statements))
    products = list(map(_factors, updates))
    if len(updates) + len(hints) < len(statements) or not all(products):
        return None
    analyzer, var = Analyzer(), loop.loop_var
    factors = distinct(factor for pair in products for factor in pair)
    scalars = [factor for factor in factors if _is_consecutive_scalar(analyzer, factor, var)]
    if {scalar.type.bits for scalar in scalars} not in ({32}, {64}):
        return None
    held = [*factors, *(update.value for update in updates)]
    registers = sum(-(-value.type.itemsize // machine.vector_bytes) for value in held)
    if registers > machine.vector_registers or (constant(loop.extent) or _FEWEST_STEPS) < _FEWEST_STEPS:
        return None
    lanes, extent, outer = machine.lanes(scalars[0].type), maximum(loop.extent, 0), Var(f"{var.name}.outer", var.type)
    first = loop.min + outer * lanes

    def in_step(factor: PrimExpr, step: int) -> PrimExpr:
        if not any(factor is scalar for scalar in scalars):
            return analyzer.simplify(substitute(factor, {var: first + step}))
        (load,) = collect(factor, BufferLoad)
        start = analyzer.simplify(substitute(_start(load), {var: first}))
        steps = BufferLoad(load.buffer, [Ramp(start, 1, lanes * load.type.lanes)])
        return Shuffle([reinterpret(factor.type.with_lanes(lanes), steps)], [step])

    def body(step: int) -> Stmt:
        return rewrite(sequence(updates), PrimExpr, None, lambda node: in_step(node, step) if _is_read(node) else None)

    # A cache line lasts for several steps.
    written_out = sequence([*(substitute(hint, {var: first}) for hint in hints), *map(body, range(lanes))])
    rest = For(var, loop.min + extent // lanes * lanes, extent % lanes, loop.kind, loop.body)
    return sequence([For(outer, 0, extent // lanes, loop.kind, written_out), rest])


def _is_prefetch(statement: Stmt) -> bool:
    return isinstance(statement, Evaluate) and is_call(statement.value, "tir.prefetch")


def _factors(update: BufferStore) -> list[PrimExpr]:
    """Return the two reads whose product `update` adds to a vector register, or else nothing."""
    value = update.value
    if is_call(value, "tir.fma"):
        *operands, total = children_of(value)
    elif isinstance(value, Add) and (isinstance(value.b, Mul) or any(is_call(value.b, name) for name in WORD_DOTS)):
        total, operands = value.a, list(children_of(value.b))
    else:
        return []
    is_in_register = value.type.lanes > 1 and _is_register(update) and _is_register(total)
    factors = [operand.value if isinstance(operand, Broadcast) else operand for operand in operands]
    return factors if is_in_register and all(map(_is_read, factors)) else []


def _is_register(access: Node) -> bool:
    return isinstance(access, BufferLoad | BufferStore) and access.buffer.scope() == "register"


def _is_read(value: PrimExpr) -> bool:
    """Return whether `value` is a plain load from memory, perhaps as another type."""
    load = children_of(value)[0] if is_call(value, "tir.reinterpret") else value
    if not isinstance(load, BufferLoad) or _is_register(load):
        return False
    return load.predicate is None and is_pure(load.indices[0]) and get_dtype(load.buffer.dtype).lanes == 1


def _start(load: BufferLoad) -> PrimExpr:
    index = load.indices[0]
    return index.base if isinstance(index, Ramp) and is_const(index.stride, 1) else index


def _is_consecutive_scalar(analyzer: Analyzer, factor: PrimExpr, var: Var) -> bool:
    """Return whether `factor` is a scalar that lies right after that of the iteration before."""
    (load,) = collect(factor, BufferLoad)
    if factor.type.lanes > 1 or _start(load).type.lanes > 1:
        return False
    line = analyzer.as_linear(_start(load), var)
    return line is not None and constant(line[0]) == load.type.lanes
