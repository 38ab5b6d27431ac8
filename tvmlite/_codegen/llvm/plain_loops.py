"""Vectorizes the plain elementwise loops that a schedule left scalar. LLVM's optimiser would take thrice as long."""

from tvmlite._codegen.llvm.lanewise import calls_library
from tvmlite._codegen.queries import DIVISIONS, alias_pointers
from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.expr import Broadcast, BufferLoad, Call, IntImm, Let, Ramp, Var
from tvmlite._core.ir.intrinsics import is_call
from tvmlite._core.ir.node import has_effects, is_pure, may_fail
from tvmlite._core.ir.operators import maximum
from tvmlite._core.ir.stmt import Allocate, BufferStore, For, ForKind, IfThenElse, LetStmt, Stmt, While, sequence
from tvmlite._core.ir.walk import collect, contains, post_order, rewrite, uses
from tvmlite._lower.kernel import LoweredKernel
from tvmlite._lower.passes.vectorize import vectorize_loops
from tvmlite._targets.machine import Machine
from tvmlite._targets.target import Target

_MIN_EXTENT = 4
_MAX_LOAD_STRIDE = 4
# Each constant of a vector goes into a pool, which LLVM searches from the start every time.
_MAX_NODES = 10_000


def vectorize_plain_loops(kernel: LoweredKernel, target: Target) -> LoweredKernel:
    """Vectorize each innermost loop whose iterations write consecutive elements. No result changes.

    for i in 0..n:                  for o in 0..n // 8:
        B[i] = A[i] * 2                 B[ramp(o * 8, 1, 8)] = A[ramp(o * 8, 1, 8)] * 2
                                    for i in n // 8 * 8..n:
                                        B[i] = A[i] * 2

    The rest is one short vector if its length is constant, and one masked vector if the CPU has masks.
    """
    if target.opt_level in (0, 1):
        return kernel
    machine, aliases = target.machine, alias_pointers(kernel)

    def vectorize(loop: For) -> Stmt | None:
        accesses = _regular_accesses(loop, machine)
        if not accesses or not aliases.isdisjoint(access.buffer.data for access in accesses):
            return None
        sizes = [machine.lanes(access.buffer.dtype) for access in accesses]
        return _in_vectors(loop, min(max(sizes), 2 * min(sizes)), _can_mask(accesses, machine))

    return kernel._replace(body=rewrite(kernel.body, For, vectorize))


def _regular_accesses(loop: For, machine: Machine) -> list[BufferLoad | BufferStore]:
    """Return the accesses of `loop` that move with it, or nothing if vectors would not pay."""
    body, var = loop.body, loop.loop_var
    # A variable that is bound in the body would hide its stride.
    if contains(body, (For, While, Allocate, Ramp, Broadcast, Let, LetStmt)) or has_effects(loop) or may_fail(loop):
        return []
    if not (is_pure(loop.min) and is_pure(loop.extent)) or (constant(loop.extent) or _MIN_EXTENT) < _MIN_EXTENT:
        return []
    if len(post_order(body)) > _MAX_NODES:
        return []
    analyzer, moving = Analyzer(), []
    is_guarded = contains(body, IfThenElse)
    stored_as = {store.buffer.data: store.buffer.dtype for store in collect(body, BufferStore)}
    for node in collect(body, (BufferLoad, BufferStore, Call, *DIVISIONS)):
        if isinstance(node, BufferLoad | BufferStore):
            line = analyzer.as_linear(node.indices[0], var) if is_pure(node.indices[0]) else None
            stride = None if line is None else constant(line[0])
            if stride is None or abs(stride) > _MAX_LOAD_STRIDE or (isinstance(node, BufferStore) and stride != 1):
                return []
            if stored_as.get(node.buffer.data, node.buffer.dtype) != node.buffer.dtype or node.predicate is not None:
                return []
            if stride != 0:
                moving.append(node)
        elif isinstance(node, Call):
            is_guarded |= is_call(node, "tir.if_then_else")
            if calls_library(node, machine):
                return []
        elif not node.type.is_float and type(node.b) is not IntImm and uses(node, var):
            return []
    return [] if is_guarded and not _can_mask(moving, machine) else moving


def _can_mask(accesses: list[BufferLoad | BufferStore], machine: Machine) -> bool:
    return all(machine.masks(access.buffer.dtype) for access in accesses)


def _in_vectors(loop: For, lanes: int, can_mask: bool) -> Stmt | None:
    var, body = loop.loop_var, loop.body
    extent, outer = maximum(loop.extent, 0), Var(f"{var.name}.outer", var.type)
    steps, left = extent // lanes, extent % lanes
    rest = loop.min + steps * lanes
    full = vectorize_loops(For(var, loop.min + outer * lanes, lanes, ForKind.VECTORIZED, body))
    if contains(full, For):
        return None
    if constant(left) is not None:
        tail = vectorize_loops(For(var, rest, left, ForKind.VECTORIZED, body))
    elif can_mask:
        masked = For(var, rest, lanes, ForKind.VECTORIZED, IfThenElse(var < loop.min + extent, body))
        tail = IfThenElse(left > 0, vectorize_loops(masked))
    else:
        tail = For(var, rest, left, ForKind.SERIAL, body)
    return sequence([For(outer, 0, steps, loop.kind, full), tail])
