"""Keeping values in registers: small local buffers, and the elements that a loop updates again and again."""

from collections import defaultdict
from typing import Any, NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.buffer import Buffer, decl_buffer
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import BufferLoad, Let, PrimExpr, Ramp, Select, Shuffle, Var
from tvmlite._core.ir.node import Node, NodeMap, children_of, has_effects, is_pure
from tvmlite._core.ir.operators import const, is_const
from tvmlite._core.ir.stmt import Allocate, BufferStore, For, ForKind, IfThenElse, LetStmt, Stmt, While, sequence
from tvmlite._core.ir.walk import collect, rewrite, uses
from tvmlite._lower.loops import constant
from tvmlite._lower.safety.callbacks import escaping_storage

_MAX_REGISTERS = 64
# An element is kept in a register across at most this many nested loops, which bounds the work per statement.
_MAX_LOOP_DEPTH = 4


class _Cell(NamedTuple):
    """The elements of a buffer, from `start`, that one register holds."""

    start: int
    lanes: int
    register: Buffer
    value: PrimExpr


def _extent_of(access: Any) -> tuple[Any, int] | None:
    """Return the first element of an access and its count, if its elements are consecutive."""
    index = access.indices[0]
    if isinstance(index, Ramp):
        return (index.base, index.lanes) if is_const(index.stride, 1) else None
    return (index, 1) if index.type.lanes == 1 else None


def _cells_for(buffer: Buffer, extents: list[tuple[int, int]]) -> dict[int, _Cell] | None:
    """Return the register of each element, if every access lies within the widest one that it meets."""
    cells: dict[int, _Cell] = {}
    count = 0
    for start, lanes in sorted(set(extents), key=lambda extent: (-extent[1], extent[0])):
        met = {id(cells.get(element)) for element in range(start, start + lanes)}
        if len(met) > 1:
            return None
        if start not in cells:
            dtype = get_dtype(buffer.dtype).with_lanes(lanes)
            register = decl_buffer([1], dtype, buffer.name, scope="register")
            cell = _Cell(start, lanes, register, BufferLoad(register, [0]))
            cells.update(dict.fromkeys(range(start, start + lanes), cell))
            count += 1
    return cells if count <= _MAX_REGISTERS else None


def _distinct(cells: dict[int, _Cell]) -> list[_Cell]:
    return [cell for element, cell in cells.items() if element == cell.start]


def _in_register(access: Any, cell: _Cell, start: int, lanes: int) -> Node:
    """Return a load or a store of `lanes` elements from `start` as one of their register."""
    whole, offset, mask = cell.value, start - cell.start, access.predicate
    part = whole if lanes == cell.lanes else Shuffle([whole], range(offset, offset + lanes))
    if isinstance(access, BufferLoad):
        return part if mask is None else Select(mask, part, const(0, part.type))
    value = access.value if mask is None else Select(mask, access.value, part)
    if lanes < cell.lanes:
        picks = (cell.lanes + lane - offset if offset <= lane < offset + lanes else lane for lane in range(cell.lanes))
        value = Shuffle([whole, value], list(picks))
    return BufferStore(cell.register, value, [0])


def _allocated(cells: list[_Cell], body: Stmt) -> Stmt:
    for cell in reversed(cells):
        body = Allocate(cell.register.data, cell.register.dtype, [1], True, body, scope="register")
    return body


def _by_storage(root: Node) -> dict[Var, list[Any]]:
    accesses = defaultdict(list)
    for access in collect(root, (BufferLoad, BufferStore)):
        accesses[access.buffer.data].append(access)
    return accesses


def promote_to_registers(body: Stmt, analyzer: Analyzer) -> Stmt:
    """Turn local buffers that have only constant indices into registers, then the accumulators that are left."""
    escaping = escaping_storage(body)
    body = _promote_buffers(body, escaping)
    return _promote_accumulators(body, escaping, analyzer)


def _promote_buffers(body: Stmt, escaping: set[Var]) -> Stmt:
    allocations = collect(body, Allocate)
    if not allocations:
        return body
    excluded = set(escaping)
    for loop in collect(body, For):
        if loop.kind == ForKind.PARALLEL:
            excluded |= set(_by_storage(loop)) - {inner.buffer_var for inner in collect(loop, Allocate)}
    accesses, cells_of = _by_storage(body), {}
    for allocation in allocations:
        data = allocation.buffer_var
        if data in excluded or data in cells_of or data not in accesses:
            continue
        extents = [_extent_of(access) for access in accesses[data]]
        if all(extent and constant(extent[0]) is not None for extent in extents) and all(
            access.buffer.dtype == allocation.dtype for access in accesses[data]
        ):
            cells_of[data] = _cells_for(accesses[data][0].buffer, [(int(e[0]), e[1]) for e in extents if e])

    def promote(node: Any) -> Node | None:
        data = node.buffer_var if isinstance(node, Allocate) else node.buffer.data
        cells = cells_of.get(data)
        if isinstance(node, Allocate):
            if cells:
                return _allocated(_distinct(cells), node.body)
            # A user may name this scope, but only the buffers above can be held to its rules.
            return None if node.scope != "register" else Allocate(data, node.dtype, node.extents, True, node.body)
        if not cells or (extent := _extent_of(node)) is None:
            return None
        return _in_register(node, cells[int(extent[0])], int(extent[0]), extent[1])

    return rewrite(body, (Allocate, BufferLoad, BufferStore), promote)


def _promote_accumulators(body: Stmt, escaping: set[Var], analyzer: Analyzer) -> Stmt:
    depths: NodeMap[int] = NodeMap()

    def promote(loop: For) -> Stmt | None:
        inner = collect(loop.body, For, lambda node: isinstance(node, For))
        depth = depths[loop] = 1 + max((depths.get(nested, _MAX_LOOP_DEPTH) for nested in inner), default=0)
        if loop.kind != ForKind.SERIAL or has_effects(loop) or not is_pure(loop.extent):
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
    binders = collect(loop, (For, LetStmt, Let, Allocate))
    local, accesses = {children_of(binder)[0] for binder in binders}, _by_storage(loop.body)
    certain = _certain_accesses(loop.body)
    places: NodeMap[tuple[_Cell, int]] = NodeMap()
    loads, saves, registers = [], [], []
    for data in candidates:
        found = (
            None if data in escaping or data in local else _invariant_cells(accesses[data], local, certain, analyzer)
        )
        for access, cell, start in found or ():
            places[access] = cell, start
            if cell not in registers and (start, _lanes_of(access)) == (cell.start, cell.lanes):
                registers.append(cell)
                loads.append(BufferStore(cell.register, BufferLoad(access.buffer, access.indices), [0]))
                saves.append(BufferStore(access.buffer, cell.value, access.indices))
    if not registers:
        return loop
    waiting: list[tuple[_Cell, int] | None] = []

    def note(access: Node) -> None:
        waiting.append(places.get(access))

    def redirect(access: Any) -> Node | None:
        place = waiting.pop()
        return None if place is None else _in_register(access, *place, _lanes_of(access))

    promoted = sequence([*loads, rewrite(loop, (BufferLoad, BufferStore), redirect, note), *saves])
    promoted = _allocated(registers, promoted)
    return promoted if (constant(loop.extent) or 0) > 0 else IfThenElse(loop.extent > 0, promoted)


def _lanes_of(access: Any) -> int:
    return access.indices[0].type.lanes


def _certain_accesses(body: Stmt) -> NodeMap[bool]:
    """Return the stores that each run of `body` is sure to make."""

    def may_be_skipped(node: Node) -> bool:
        is_short = isinstance(node, For) and (constant(node.extent) or 0) <= 0
        return is_short or isinstance(node, IfThenElse | While)

    certain: NodeMap[bool] = NodeMap()
    for store in collect(body, BufferStore, may_be_skipped):
        if store.predicate is None:
            certain[store] = True
    return certain


def _invariant_cells(
    accesses: list[Any], local: set[Var], certain: NodeMap[bool], analyzer: Analyzer
) -> list[tuple[Any, _Cell, int]] | None:
    """Return the register and the first element of each access, if all are at fixed distances from each other."""
    firsts = [extent[0] for extent in map(_extent_of, accesses) if extent is not None]
    if len(firsts) < len(accesses) or not all(is_pure(first) and not uses(first, local) for first in firsts):
        return None
    if len({access.buffer.dtype for access in accesses}) > 1:
        return None
    distances = (0 if first is firsts[0] else constant(analyzer.simplify(first - firsts[0])) for first in firsts)
    starts = [distance for distance in distances if distance is not None]
    if len(starts) < len(accesses):
        return None
    cells = _cells_for(accesses[0].buffer, [(start, _lanes_of(access)) for access, start in zip(accesses, starts)])
    # Loading and storing a whole register is safe only where the loop is sure to store all of it.
    sure = {(start, _lanes_of(access)) for access, start in zip(accesses, starts) if access in certain}
    if cells is None or any((cell.start, cell.lanes) not in sure for cell in _distinct(cells)):
        return None
    return [(access, cells[start], start) for access, start in zip(accesses, starts)]
