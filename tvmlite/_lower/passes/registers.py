"""Keeping values in registers: small local buffers, and the elements that a loop updates again and again."""

from collections import defaultdict
from typing import NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.buffer import Buffer, decl_buffer
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import BufferLoad, IntImm, PrimExpr, Ramp, Select, Shuffle, Var
from tvmlite._core.ir.node import Node, NodeMap, has_effects, is_pure
from tvmlite._core.ir.operators import const, is_const
from tvmlite._core.ir.stmt import Allocate, BufferStore, For, ForKind, IfThenElse, Stmt, While, sequence
from tvmlite._core.ir.walk import collect, rewrite, uses
from tvmlite._lower.loops import BufferAccess, declared_in
from tvmlite._lower.safety.escapes import escaping_storage

_MAX_REGISTERS = 64
# An element is kept in a register across at most this many nested loops, which bounds the work per statement.
_MAX_LOOP_DEPTH = 4


class _Register(NamedTuple):
    """A `buffer` of one vector, and a load of it, that stand for `lanes` elements of another buffer from `start`."""

    start: int
    lanes: int
    buffer: Buffer
    value: PrimExpr


# The register that holds each element of a buffer.
_Registers = dict[int, _Register]


def promote_to_registers(body: Stmt) -> Stmt:
    """Turn local buffers that have only constant indices into registers, then the accumulators that are left.

    allocate T[2]:                  registers r0, r1:
        T[0] = A[i]                     r0 = A[i]
        T[1] = T[0] * 2                 r1 = r0 * 2
        B[i] = T[1]                     B[i] = r1

    for k in 0..8:                  register r:
        B[i] = B[i] + A[k]              r = B[i]
                                        for k in 0..8:
                                            r = r + A[k]
                                        B[i] = r
    """
    escaping = escaping_storage(body)
    return _promote_accumulators(_promote_buffers(body, escaping), escaping)


def _first_element(access: BufferAccess) -> PrimExpr | None:
    """Return where an access starts, if its elements are consecutive."""
    index = access.indices[0]
    if isinstance(index, Ramp):
        return index.base if is_const(index.stride, 1) else None
    return index if index.type.lanes == 1 else None


def _lanes_of(access: BufferAccess) -> int:
    return access.indices[0].type.lanes


def _registers_for(accesses: list[BufferAccess], starts: list[int]) -> _Registers | None:
    """Return registers for accesses to one storage, if each lies within the widest one that it meets."""
    buffer, extents = accesses[0].buffer, set(zip(starts, map(_lanes_of, accesses)))
    registers: _Registers = {}
    count = 0
    for start, lanes in sorted(extents, key=lambda extent: (-extent[1], extent[0])):
        elements = range(start, start + lanes)
        if len({id(registers.get(element)) for element in elements}) > 1:
            return None
        if start not in registers:
            vector = decl_buffer([1], get_dtype(buffer.dtype).with_lanes(lanes), buffer.name, scope="register")
            registers.update(dict.fromkeys(elements, _Register(start, lanes, vector, BufferLoad(vector, [0]))))
            count += 1
    return registers if count <= _MAX_REGISTERS else None


def _each_once(registers: _Registers) -> list[_Register]:
    return [register for element, register in registers.items() if element == register.start]


def _in_register(access: BufferAccess, register: _Register, start: int) -> Node:
    """Return a load or a store of the elements from `start` as one of their register."""
    whole, mask = register.value, access.predicate
    lanes = range(start - register.start, start - register.start + _lanes_of(access))
    part = whole if len(lanes) == register.lanes else Shuffle([whole], lanes)
    if isinstance(access, BufferLoad):
        return part if mask is None else Select(mask, part, const(0, part.type))
    value = access.value if mask is None else Select(mask, access.value, part)
    if len(lanes) < register.lanes:
        picks = [register.lanes + lanes.index(lane) if lane in lanes else lane for lane in range(register.lanes)]
        value = Shuffle([whole, value], picks)
    return BufferStore(register.buffer, value, [0])


def _allocated(registers: list[_Register], body: Stmt) -> Stmt:
    for register in reversed(registers):
        body = Allocate(register.buffer.data, register.buffer.dtype, [1], True, body, scope="register")
    return body


def _by_storage(root: Stmt) -> dict[Var, list[BufferAccess]]:
    accesses = defaultdict(list)
    for access in collect(root, (BufferLoad, BufferStore)):
        accesses[access.buffer.data].append(access)
    return accesses


def _promote_buffers(body: Stmt, escaping: set[Var]) -> Stmt:
    allocations = collect(body, Allocate)
    if not allocations:
        return body
    excluded = set(escaping)
    for loop in collect(body, For):
        if loop.kind == ForKind.PARALLEL:
            excluded |= set(_by_storage(loop)) - {inner.buffer_var for inner in collect(loop, Allocate)}
    by_storage, promoted = _by_storage(body), {}
    for allocation in allocations:
        data = allocation.buffer_var
        if data in excluded or data in promoted or data not in by_storage:
            continue
        accesses = by_storage[data]
        starts = [first.value for first in map(_first_element, accesses) if isinstance(first, IntImm)]
        if len(starts) == len(accesses) and all(access.buffer.dtype == allocation.dtype for access in accesses):
            promoted[data] = _registers_for(accesses, starts)

    def promote(node: Allocate | BufferAccess) -> Node | None:
        if not isinstance(node, Allocate):
            registers = promoted.get(node.buffer.data)
            if registers and isinstance(first := _first_element(node), IntImm):
                return _in_register(node, registers[first.value], first.value)
        elif registers := promoted.get(node.buffer_var):
            return _allocated(_each_once(registers), node.body)
        elif node.scope == "register":
            # A user may name this scope, but only the buffers above can be held to its rules.
            return Allocate(node.buffer_var, node.dtype, node.extents, True, node.body)
        return None

    return rewrite(body, (Allocate, BufferLoad, BufferStore), promote)


def _promote_accumulators(body: Stmt, escaping: set[Var]) -> Stmt:
    analyzer = Analyzer()
    depths: NodeMap[int] = NodeMap()

    def promote(loop: For) -> Stmt | None:
        inner = collect(loop.body, For, lambda node: isinstance(node, For))
        depth = depths[loop] = 1 + max((depths.get(nested, _MAX_LOOP_DEPTH) for nested in inner), default=0)
        if loop.kind != ForKind.SERIAL or has_effects(loop):
            depths[loop] = _MAX_LOOP_DEPTH + 1
        if depths[loop] > _MAX_LOOP_DEPTH:
            return None
        result = _with_accumulators(loop, escaping, analyzer)
        for rebuilt in collect(result, For, lambda node: isinstance(node, For)):
            depths[rebuilt] = depth
        return result

    return rewrite(body, For, promote)


def _with_accumulators(loop: For, escaping: set[Var], analyzer: Analyzer) -> Stmt:
    """Load what each iteration of `loop` updates in place before it, and store that after it."""
    stores = [store for store in collect(loop.body, BufferStore) if not uses(store.indices[0], loop.loop_var)]
    candidates = {store.buffer.data: None for store in stores if store.buffer.scope() != "register"}
    if not candidates:
        return loop
    local, by_storage, certain = declared_in(loop), _by_storage(loop.body), _certain_stores(loop.body)
    places: NodeMap[tuple[_Register, int]] = NodeMap()
    loads, saves, registers = [], [], []
    for data in candidates:
        if data in escaping or data in local:
            continue
        for access, register, start in _invariant_places(by_storage[data], local, certain, analyzer):
            places[access] = register, start
            if register not in registers and (start, _lanes_of(access)) == (register.start, register.lanes):
                registers.append(register)
                loads.append(BufferStore(register.buffer, BufferLoad(access.buffer, access.indices), [0]))
                saves.append(BufferStore(access.buffer, register.value, access.indices))
    if not registers:
        return loop
    # An access is looked up before the walk rebuilds its operands, and redirected after.
    waiting: list[tuple[_Register, int] | None] = []

    def note(access: BufferAccess) -> None:
        waiting.append(places.get(access))

    def redirect(access: BufferAccess) -> Node | None:
        place = waiting.pop()
        return None if place is None else _in_register(access, *place)

    promoted = sequence([*loads, rewrite(loop, (BufferLoad, BufferStore), redirect, note), *saves])
    promoted = _allocated(registers, promoted)
    return IfThenElse(loop.extent > 0, promoted) if _may_be_skipped(loop) else promoted


def _may_be_skipped(node: Node) -> bool:
    if isinstance(node, For):
        return (constant(node.extent) or 0) <= 0
    return isinstance(node, IfThenElse | While)


def _certain_stores(body: Stmt) -> set[int]:
    """Return the ids of the stores that each run of `body` is sure to make."""
    return {id(store) for store in collect(body, BufferStore, _may_be_skipped) if store.predicate is None}


def _invariant_places(
    accesses: list[BufferAccess], local: set[Var], certain: set[int], analyzer: Analyzer
) -> list[tuple[BufferAccess, _Register, int]]:
    """Return each access with its register and first element, or none unless all are at fixed distances."""
    firsts = [first for first in map(_first_element, accesses) if first is not None]
    if len(firsts) < len(accesses) or not all(is_pure(first) and not uses(first, local) for first in firsts):
        return []
    if len({access.buffer.dtype for access in accesses}) > 1:
        return []
    distances = (0 if first is firsts[0] else constant(analyzer.simplify(first - firsts[0])) for first in firsts)
    starts = [distance for distance in distances if distance is not None]
    if len(starts) < len(accesses):
        return []
    registers = _registers_for(accesses, starts)
    # Loading and storing a whole register is safe only where the loop is sure to store all of it.
    sure = {(start, _lanes_of(access)) for access, start in zip(accesses, starts) if id(access) in certain}
    if registers is None or any((one.start, one.lanes) not in sure for one in _each_once(registers)):
        return []
    return [(access, registers[start], start) for access, start in zip(accesses, starts)]
