"""From a vector loop to vector statements. A guard that differs between lanes becomes a mask."""

from dataclasses import dataclass
from typing import Any

from tvmlite._core.arith.indices import constant
from tvmlite._core.ir import expr as tir
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.calls import LANEWISE
from tvmlite._core.ir.dtype import BOOL
from tvmlite._core.ir.expr import BinaryOp, Broadcast, BufferLoad, Call, Cast, Let, PrimExpr, Ramp, Select, Var
from tvmlite._core.ir.intrinsics import all_of, if_then_else, is_call
from tvmlite._core.ir.node import Node, NodeMap, children_of, has_effects, is_pure, with_children
from tvmlite._core.ir.operators import const
from tvmlite._core.ir.stmt import AttrStmt, BufferStore, For, ForKind, IfThenElse, LetStmt, SeqStmt, Stmt, sequence
from tvmlite._core.ir.walk import collect, post_order, rewrite, uses
from tvmlite._core.trampoline import Steps, run
from tvmlite._lower.guards import PADDING_GUARD, as_negative, conjuncts, is_guard, unmarked
from tvmlite._lower.loops import serial

_LANE_REDUCTIONS = {tir.Add: "add", tir.Mul: "mul", tir.Min: "min", tir.Max: "max", tir.And: "and", tir.Or: "or"}
# A node that several branches share is widened once for each mask. Beyond this, the loop stays serial.
_FREE_VISITS, _VISITS_PER_NODE = 2000, 16


class _MustStaySerial(Exception):
    """The loop does something that has no vector form. Running it serially is always right."""


@dataclass
class _Lanes:
    """The lanes that are on."""

    # For reads of other storage and for checks; None if all lanes are on.
    reading: PrimExpr | None = None
    # For the loop's own storage, which has room for lanes that are only padding.
    writing: PrimExpr | None = None
    # `reading`, once a scalar read or check has been met, which may happen only if some lane is on.
    of_scalars: PrimExpr | None = None

    def under(self, condition: PrimExpr, is_padding: bool = False) -> "_Lanes":
        reading = condition if self.reading is None else self.reading & condition
        if is_padding:
            return _Lanes(reading, self.writing)
        return _Lanes(reading, condition if self.writing is None else self.writing & condition)


def vectorize_loops(body: Stmt) -> Stmt:
    """Replace each vector loop with vector statements, or with a serial loop if it has no vector form.

    vectorized for i in 0..4:       B[0:4] = A[0:4] * 2, in the lanes where (0, 1, 2, 3) < n
        if i < n:
            B[i] = A[i] * 2
    """

    def vectorize(loop: For) -> Stmt | None:
        if loop.kind != ForKind.VECTORIZED:
            return None
        try:
            return run(_Vectorizer(loop).statement(loop.body, _Lanes()))
        except _MustStaySerial:
            return serial(loop)

    return rewrite(body, For, vectorize)


def _is_vector(expr: Node) -> bool:
    return isinstance(expr, PrimExpr) and expr.type.lanes > 1


class _Vectorizer:
    def __init__(self, loop: For) -> None:
        self.count = constant(loop.extent) or 0
        if self.count < 2 or has_effects(loop):
            raise _MustStaySerial
        self.vectors: dict[Var, PrimExpr] = {loop.loop_var: Ramp(loop.min, 1, self.count)}
        # Lanes are independent only if each touches the storage that the loop writes at one place.
        self.written = {store.buffer.data: store.indices[0] for store in collect(loop.body, BufferStore)}
        self.updated: set[Var] = set()
        # The vector form of each node, which holds until the expression or the branch that needed it ends.
        self.done: NodeMap[Any] = NodeMap()
        self.visits_left = _FREE_VISITS + _VISITS_PER_NODE * len(post_order(loop.body))
        for access in collect(loop.body, (BufferLoad, BufferStore)):
            data = access.buffer.data
            if self.written.get(data, access.indices[0]) is not access.indices[0]:
                raise _MustStaySerial
            if data in self.written and isinstance(access, BufferLoad):
                self.updated.add(data)

    def wide(self, expr: PrimExpr) -> PrimExpr:
        return expr if _is_vector(expr) else Broadcast(expr, self.count)

    def statement(self, node: Stmt, lanes: _Lanes) -> Steps[Stmt]:
        if isinstance(node, BufferStore):
            return (yield self._store(node, lanes))
        if isinstance(node, IfThenElse):
            return (yield self._branch(node, lanes))
        if isinstance(node, LetStmt):
            value = yield self.expression(node.value, lanes)
            return LetStmt(self._variable(node.var, value), value, (yield self.statement(node.body, lanes)))
        if not isinstance(node, SeqStmt | AttrStmt | For) or (isinstance(node, For) and node.kind == ForKind.PARALLEL):
            raise _MustStaySerial
        children = []
        for child in children_of(node):
            if isinstance(child, Stmt):
                child = yield self.statement(child, lanes)
            elif isinstance(child, PrimExpr) and (yield self.expression(child, lanes)) is not child:
                raise _MustStaySerial
            children.append(child)
        return with_children(node, tuple(children))

    def _variable(self, variable: Var, value: PrimExpr) -> Any:
        if _is_vector(value):
            self.vectors[variable] = Var(variable.name, value.type)
        return self.vectors.get(variable, variable)

    def _store(self, store: BufferStore, lanes: _Lanes) -> Steps[Stmt]:
        index = yield self.expression(store.indices[0], lanes)
        if not _is_vector(index):
            return (yield self._lane_reduction(store, lanes))
        # Two lanes of a scatter may meet, and one must then see what the other wrote.
        if store.buffer.data in self.updated and not isinstance(index, Ramp):
            raise _MustStaySerial
        return BufferStore(store.buffer, self.wide((yield self.expression(store.value, lanes))), [index], lanes.writing)

    def _lane_reduction(self, store: BufferStore, lanes: _Lanes) -> Steps[Stmt]:
        """Vectorize `total = total + term` and its kin by combining the lanes of `term` first."""
        value, total = store.value, BufferLoad(store.buffer, store.indices)
        if is_call(value, "tir.fma"):
            a, b, addend = children_of(value)
            value = tir.Add(addend, tir.Mul(a, b))
        if not isinstance(value, BinaryOp) or type(value) not in _LANE_REDUCTIONS:
            raise _MustStaySerial
        if value.a is not total or uses(value.b, store.buffer.data):
            raise _MustStaySerial
        term = self.wide((yield self.expression(value.b, lanes)))
        if lanes.reading is not None:
            lanes.of_scalars = lanes.reading
            neutral = {tir.Add: const(0, total.dtype), tir.Mul: const(1, total.dtype)}.get(type(value), total)
            term = Select(lanes.reading, term, self.wide(neutral))
        combined = Call(total.type, f"tir.vector_reduce_{_LANE_REDUCTIONS[type(value)]}", [term])
        return BufferStore(store.buffer, type(value)(total, combined), store.indices)

    def _branch(self, node: IfThenElse, lanes: _Lanes) -> Steps[Stmt]:
        condition = yield self.expression(unmarked(node.condition), lanes)
        cases = children_of(node)[1:]
        if not _is_vector(condition):
            results = []
            for case in cases:
                results.append((yield self.statement(case, lanes)))
            return IfThenElse(condition, *results)
        # The mask must not change if the statements under it write what it read.
        mask = condition if is_pure(condition) else Var("mask", condition.type)
        results = []
        for case, holds in zip(cases, (mask, tir.Not(mask))):
            inner = lanes.under(holds, is_call(node.condition, PADDING_GUARD))
            result = yield self.statement(case, inner)
            results.append(result if inner.of_scalars is None else IfThenElse(_any_lane(inner.of_scalars), result))
        return sequence(results) if mask is condition else LetStmt(mask, condition, sequence(results))

    def expression(self, root: PrimExpr, lanes: _Lanes, outer: list[Node] | None = None) -> Steps[PrimExpr]:
        """Return the vector form of `root`. `outer` lists the nodes of a larger expression that needs it."""
        done = self.done

        def is_leaf(node: Node) -> bool:
            return done.get(node) is not None or isinstance(node, Buffer | Let) or is_call(node, "tir.if_then_else")

        fresh = [] if outer is None else outer
        for node in post_order(root, is_leaf):
            if done.get(node) is not None:
                continue
            fresh.append(node)
            self.visits_left -= 1
            if self.visits_left < 0:
                raise _MustStaySerial
            if isinstance(node, Let):
                value = yield self.expression(node.value, lanes)
                done[node] = Let(self._variable(node.var, value), value, (yield self.expression(node.body, lanes)))
            elif is_call(node, "tir.if_then_else"):
                done[node] = yield self._lazy(node, lanes, fresh)
            elif isinstance(node, Buffer):
                done[node] = node
            else:
                done[node] = self._widened(node, [done[child] for child in children_of(node)], lanes)
        result = done[root]
        if outer is None:
            for node in fresh:
                done[node] = None
        return result

    def _lazy(self, node: Call, lanes: _Lanes, outer: list[Node]) -> Steps[PrimExpr]:
        condition, *cases = node.args
        parts = []
        for part in conjuncts(unmarked(condition)):
            parts.append((yield self.expression(part, lanes, outer)))
        uniform = all_of(True, *(part for part in parts if not _is_vector(part)))
        mask = all_of(True, *filter(_is_vector, parts))
        if not _is_vector(mask):
            first, second = (yield self.expression(cases[0], lanes)), (yield self.expression(cases[1], lanes))
            return if_then_else(uniform, first, second)
        # A branch that reads nothing needs no mask, and a scalar condition is cheaper as a branch than in a mask.
        if is_pure(cases[1]):
            otherwise = self.wide((yield self.expression(cases[1], lanes)))
            chosen = yield self._masked(cases[0], lanes, mask)
            return if_then_else(uniform, Select(mask, chosen, otherwise), otherwise)
        mask = mask & uniform
        chosen = yield self._masked(cases[0], lanes, mask)
        return Select(mask, chosen, (yield self._masked(cases[1], lanes, tir.Not(mask))))

    def _masked(self, expr: PrimExpr, lanes: _Lanes, mask: PrimExpr) -> Steps[PrimExpr]:
        inner = lanes.under(mask)
        value = self.wide((yield self.expression(expr, inner)))
        if inner.of_scalars is None:
            return value
        return if_then_else(_any_lane(inner.of_scalars), value, const(0, value.type))

    def _widened(self, node: PrimExpr, operands: list[PrimExpr], lanes: _Lanes) -> PrimExpr:
        """Return `node` on its vectorized `operands`."""
        if isinstance(node, Var):
            return self.vectors.get(node, node)
        if _is_vector(node):
            raise _MustStaySerial
        if is_call(node, "tir.format"):
            return with_children(node, tuple(operands))
        if not any(map(_is_vector, operands)):
            if lanes.reading is not None and not is_pure(node):
                lanes.of_scalars = lanes.reading
            return with_children(node, tuple(operands))
        if isinstance(node, BufferLoad):
            mask = lanes.writing if node.buffer.data in self.written else lanes.reading
            return BufferLoad(node.buffer, operands[1:], mask)
        if isinstance(node, tir.Add | tir.Sub | tir.Mul) and (ramp := _ramp_of(type(node), *operands)) is not None:
            return ramp
        dtype = node.type.with_lanes(self.count)
        if isinstance(node, BinaryOp):
            return type(node)(*_of_one_width(self.wide(operands[0]), self.wide(operands[1])))
        if isinstance(node, Cast):
            return Cast(dtype, operands[0])
        if isinstance(node, tir.Not):
            return tir.Not(operands[0])
        if isinstance(node, Select):
            return Select(operands[0], self.wide(operands[1]), self.wide(operands[2]))
        if is_guard(node):
            return operands[0]
        if not isinstance(node, Call):
            raise _MustStaySerial
        if is_call(node, "tir.checked"):
            holds = self.wide(operands[0]) if lanes.reading is None else tir.Not(lanes.reading) | operands[0]
            return Call(dtype, node.op, [holds, operands[1], self.wide(operands[2])])
        if node.op.name.removeprefix("tir.") in LANEWISE:
            return Call(dtype, node.op, [self.wide(operand) for operand in operands])
        raise _MustStaySerial


def _of_one_width(a: PrimExpr, b: PrimExpr) -> tuple[PrimExpr, PrimExpr]:
    """Two indices may report different dtypes, which a node's constructor refuses."""
    if a.type is b.type:
        return a, b
    return (Cast(b.type, a), b) if a.type.bits < b.type.bits else (a, Cast(a.type, b))


def _any_lane(mask: PrimExpr) -> PrimExpr:
    sides = children_of(mask)
    is_linear = as_negative(mask) is not None and all(isinstance(side, Ramp | Broadcast) for side in sides)
    if not is_linear or not isinstance(mask, BinaryOp):
        return Call(BOOL, "tir.vector_reduce_or", [mask])
    # A line is least at one of its ends. As a scalar, the test is often seen to hold.
    ends = [[_lane(side, lane) for side in sides] for lane in (0, mask.type.lanes - 1)]
    first, last = (type(mask)(*_of_one_width(*pair)) for pair in ends)
    return first | last


def _lane(vector: Ramp | Broadcast, lane: int) -> PrimExpr:
    return vector.value if isinstance(vector, Broadcast) else vector.base + vector.stride * lane


def _ramp_of(operator: type, a: PrimExpr, b: PrimExpr) -> PrimExpr | None:
    """Return `operator` of ramps and scalars as a ramp, if it is one, so that the access is seen to be regular."""
    ramps = [operand for operand in (a, b) if _is_vector(operand)]
    if not all(isinstance(ramp, Ramp) for ramp in ramps) or (operator is tir.Mul and len(ramps) == 2):
        return None
    lanes = ramps[0].type.lanes
    (a_base, a_step), (b_base, b_step) = (children_of(x) if _is_vector(x) else (x, 0) for x in (a, b))
    if operator is tir.Mul:
        return Ramp(a_base * b_base, a_step * b_base + b_step * a_base, lanes)
    if operator is tir.Add:
        return Ramp(a_base + b_base, a_step + b_step, lanes)
    return Ramp(a_base - b_base, a_step - b_step, lanes)
