"""Expressions to LLVM values. A value is a list of parts, as `vectors.py` describes."""

from collections.abc import Sequence
from typing import TypeGuard

from tvmlite._codegen.expression_walk import Evaluator, R, Walk
from tvmlite._codegen.llvm.arithmetic import COMPARISONS, Arithmetic
from tvmlite._codegen.llvm.calls import Calls
from tvmlite._codegen.llvm.counters import Counters
from tvmlite._codegen.llvm.function import FunctionText
from tvmlite._codegen.llvm.lanewise import Lanewise
from tvmlite._codegen.llvm.memory import Memory, Place
from tvmlite._codegen.llvm.module import ModuleText
from tvmlite._codegen.llvm.values import RegionKind, Value, like, machine_type
from tvmlite._codegen.llvm.vectors import Parts, Vectors
from tvmlite._codegen.queries import DIVISIONS, REDUCTIONS, is_opaque, lanewise_arguments
from tvmlite._core.emit.evaluation import KnownValues
from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir import expr
from tvmlite._core.ir.buffer import pointer_to
from tvmlite._core.ir.dtype import INT32, DType, get_dtype
from tvmlite._core.ir.expr import Add, Broadcast, Cast, IntImm, Max, Min, Mul, PrimExpr, Ramp, Select, Sub, Var
from tvmlite._core.ir.intrinsics import is_call
from tvmlite._core.ir.node import children_of, has_effects
from tvmlite._core.ir.operators import as_index, cast, is_const, maximum, minimum
from tvmlite._core.ir.stmt import BufferStore

Evaluation = Walk[Value, Parts]

_MAX_ADDRESS_TERMS = 16
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


class Expressions(KnownValues, Evaluator[Value]):
    """Emits the expressions of one function."""

    def __init__(self, module: ModuleText) -> None:
        self.module, self.function = module, FunctionText(module.declarations)
        KnownValues.__init__(self, self.function)
        Evaluator.__init__(self, module.ranges)
        self.arithmetic = Arithmetic(self.function, module.machine, module.target.fast_math)
        self.memory = Memory(self.arithmetic, module.tags)
        self.calls = Calls(module, self.arithmetic, self.memory)
        self.registers: dict[Var, Parts] = {}
        self.counters: Counters | None = None  # Those of an innermost loop, while its body is emitted.
        self._lanewise_calls = Lanewise(self.arithmetic)
        self.vectors = Vectors(self.arithmetic, module.machine.lanes("float32"))

    def evaluate(self, node: PrimExpr) -> Parts:
        return self._run(self._operands([node]))[0]

    def named(self, hint: str, parts: Parts) -> Parts:
        return parts

    def store(self, store: BufferStore) -> None:
        parts, data = self.evaluate(store.value), store.buffer.data
        if data in self.registers:
            self.registers[data] = parts
            return
        for place, value in zip(self._run(self._locate(store, store.value.type)), parts):
            self.memory.store(place, value)

    def check(self, condition: Value, message: PrimExpr) -> None:
        self._run(self._check([condition], 1, message))

    def _run(self, steps: Walk[Value, R]) -> R:
        self._forget_loads()
        return self._drive(steps)

    def _whole(self, nodes: Sequence[PrimExpr]) -> Walk[Value, list[Value]]:
        values = yield from self._operands(nodes)
        return [self.vectors.whole(parts, node.type.lanes) for parts, node in zip(values, nodes)]

    def _string(self, node: expr.StringImm) -> Evaluation:
        yield from ()
        return [self.module.string(node.value)]

    def _binary(self, node: expr.BinaryOp) -> Evaluation:
        kind, a, b = type(node), node.a, node.b
        natural = kind in DIVISIONS and a.type.is_index and self.ranges.is_natural(a) and self.ranges.is_natural(b)
        if kind in DIVISIONS and self._fits_narrow_lanes(node, a, b):
            # No CPU multiplies 64-bit lanes to their high half, which a division by a constant needs.
            narrow = yield cast(node, like("int32", a.type))
            return [self.arithmetic.cast(part, like("int64", part.type)) for part in narrow]
        if kind is expr.And and self._is_range_test(a, b):
            (value,), (limit,) = yield from self._operands(children_of(b))
            return [self.arithmetic.is_below(value, limit)]
        left, right = (yield a), (yield b)
        if kind is Mul and self.counters is not None and node.type.is_index and type(b) is not IntImm:
            multiple = self.counters.multiple(left[0], right[0]) or self.counters.multiple(right[0], left[0])
            if multiple is not None:
                return [multiple]
        return [self.arithmetic.apply(kind, x, y, natural) for x, y in zip(left, right)]

    def _is_range_test(self, first: PrimExpr, second: PrimExpr) -> bool:
        """Return whether two conditions are `0 <= x` and `x < size`. LLVM would give each a branch of its own."""
        if type(first) is not expr.LE or type(second) is not expr.LT or first.b is not second.a:
            return False
        is_from_zero = type(first.a) is IntImm and first.a.value == 0
        return is_from_zero and not has_effects(first) and self.ranges.is_natural(second.b)

    def _compare(self, node: expr.Comparison) -> Evaluation:
        relation, a, b = COMPARISONS[type(node)], node.a, node.b
        if a.type.is_index and a.type.lanes > 1:
            if type(a) is Broadcast:
                relation, a, b = _MIRRORED[relation], b, a
            if type(a) is Ramp and type(b) is Broadcast and type(a.stride) is IntImm and abs(a.stride.value) < 2**13:
                (base,), (limit,) = (yield a.base), (yield b.value)
                is_near = self.ranges.fits_int32(b.value - a.base)
                return self.vectors.compare_ramp(relation, base, a.stride.value, a.lanes, limit, is_near)
            if self._fits_narrow_lanes(a, b):
                a, b = cast(a, like("int32", a.type)), cast(b, like("int32", a.type))
        left, right = (yield a), (yield b)
        return [self.arithmetic.compare(relation, x, y) for x, y in zip(left, right)]

    def _fits_narrow_lanes(self, *nodes: PrimExpr) -> bool:
        return nodes[0].type.is_index and nodes[0].type.lanes > 1 and all(map(self.ranges.fits_int32, nodes))

    def _not(self, node: expr.Not) -> Evaluation:
        return [self.arithmetic.with_constant("xor", part, True) for part in (yield node.a)]

    def _cast(self, node: Cast) -> Evaluation:
        value, dtype = node.value, machine_type(node.type)
        if value.type.is_index and dtype.lanes > 1:
            narrow = like("int32", dtype)
            if dtype is narrow:
                return (yield from self._narrow_index(value, narrow))
            if (dtype.is_integer and dtype.bits <= 32) or (dtype.is_float and self.ranges.fits_int32(value)):
                value = cast(value, narrow)
        return [self.arithmetic.cast(part, dtype.with_lanes(part.type.lanes)) for part in (yield value)]

    def _narrow_index(self, node: PrimExpr, narrow: DType) -> Evaluation:
        """Return the low 32 bits of an index vector, computing in 32-bit lanes as far down as that is exact."""
        kind, children = type(node), children_of(node)
        if kind in (Add, Sub, Mul) or (kind in (Min, Max, *DIVISIONS) and self._fits_narrow_lanes(node, *children)):
            natural = kind in DIVISIONS and all(map(self.ranges.is_natural, children))
            left, right = yield from self._operands([cast(child, narrow) for child in children])
            return [self.arithmetic.apply(kind, x, y, natural) for x, y in zip(left, right)]
        if type(node) is Ramp:
            return (yield Ramp(cast(node.base, INT32), cast(node.stride, INT32), narrow.lanes))
        if type(node) is Select:
            return (yield Select(node.condition, cast(node.true_value, narrow), cast(node.false_value, narrow)))
        if type(node) is Cast and node.value.type.is_integer:
            return (yield cast(node.value, narrow))
        return [self.arithmetic.cast(part, like("int32", part.type)) for part in (yield node)]

    def _broadcast(self, node: Broadcast) -> Evaluation:
        (scalar,) = yield node.value
        if self.module.machine.multiplies_by_lane and _is_loaded_word(node.value):
            return self.vectors.broadcast_lane(scalar, node.lanes)
        return self.vectors.broadcast(scalar, node.lanes)

    def _ramp(self, node: Ramp) -> Evaluation:
        (base,), (stride,) = (yield node.base), (yield node.stride)
        return self.vectors.ramp(base, stride, node.lanes)

    def _select(self, node: Select) -> Evaluation:
        conditions, yes, no = yield from self._operands(children_of(node))
        conditions = conditions * len(yes) if node.condition.type.lanes == 1 else conditions
        if node.type.is_bool and node.condition.type.lanes > 1 and all(part.constant == 0 for part in no):
            return [self.arithmetic.apply(expr.And, *values) for values in zip(conditions, yes)]
        return [self.function.select(*values) for values in zip(conditions, yes, no)]

    def _shuffle(self, node: expr.Shuffle) -> Evaluation:
        lengths = [vector.type.lanes for vector in node.vectors]
        return self.vectors.shuffle((yield from self._operands(node.vectors)), lengths, node.positions)

    def _load(self, node: expr.BufferLoad) -> Evaluation:
        register = self.registers.get(node.buffer.data)
        if register is not None:
            return register
        places = yield from self._locate(node, node.type)
        return [self.memory.load(place, node.type.with_lanes(place.width)) for place in places]

    def _locate(self, access: expr.BufferLoad | BufferStore, dtype: DType) -> Walk[Value, list[Place]]:
        """Return the place of each part of an access."""
        data, size, layout = access.buffer.data, dtype.element.itemsize, self.vectors.layout(dtype.lanes)
        masks: Sequence[Value | None] = [None] * len(layout)
        start, stride, scattered = _dissect(access.indices[0])
        lengths: Sequence[Value | None] = [None] * len(layout)
        if self.memory.takes_length(stride, type(access) is BufferStore) and _is_leading(access.predicate):
            lengths = yield from self._whole([_lanes_on(access.predicate, part) for part in layout])
        elif access.predicate is not None:
            is_scalar = access.predicate.type.lanes < dtype.lanes
            masks = yield Broadcast(access.predicate, dtype.lanes) if is_scalar else access.predicate
        # Neighbours, which differ in a constant, share one pointer.
        shared, own = _without_constant(start)
        (pointer,) = yield data if shared is None else pointer_to(dtype.element.name, data, shared)
        offsets: Sequence[Value | None] = [None] * len(layout)
        if scattered is not None:
            offsets = yield cast(scattered, like("int32", dtype)) if self.ranges.fits_int32(scattered) else scattered
        places = []
        for part, offset, mask, length in zip(layout, offsets, masks, lengths):
            first = self.memory.displace(pointer, (own + part.start * stride) * size)
            count = min(len(part), dtype.lanes - part.start)
            places.append(Place(data, first, size, count, len(part), stride, offset, mask, length))
        return places

    def _pointer(self, access: expr.Call) -> Evaluation:
        dtype, data, index = access.args
        (pointer,) = yield data
        displacement, budget = 0, _MAX_ADDRESS_TERMS
        pending = [(index, get_dtype(dtype.value).itemsize)]
        terms = []
        while pending:
            node, scale = pending.pop()
            if type(node) is IntImm:
                displacement += node.value * scale
            elif isinstance(node, (Add, Sub)) and budget:
                budget -= 1
                pending += (node.b, scale if type(node) is Add else -scale), (node.a, scale)
            elif type(node) is Mul and type(node.b) is IntImm and abs(scale) < 2**63:
                pending.append((node.a, scale * node.b.value))
            else:
                terms.append(((yield node)[0], scale))
        # The terms of outer loops come first, so that their sum leaves the inner ones.
        for value, scale in sorted(terms, key=lambda term: term[0].region.depth):
            if self.counters is not None:
                value, scale = self.counters.scaled(value, scale)
            pointer = self.memory.advance(pointer, value, scale)
        return [self.memory.displace(pointer, displacement)]

    def _lanewise(self, node: expr.Call) -> Evaluation:
        arguments = yield from self._operands(lanewise_arguments(node))
        return [self._lanewise_calls.apply(node.op.name.removeprefix("tir."), *values) for values in zip(*arguments)]

    def _reinterpret(self, node: expr.Call) -> Evaluation:
        dtype, parts = node.type, (yield node.args[0])
        if node.args[0].type.lanes == dtype.lanes:
            return [self.arithmetic.reinterpret(part, dtype.with_lanes(part.type.lanes)) for part in parts]
        return self.vectors.reinterpret(parts, dtype)

    def _reduce(self, node: expr.Call) -> Evaluation:
        kind, vector = REDUCTIONS[node.op.name.removeprefix("tir.")], node.args[0]
        return [self.vectors.reduce(kind, (yield vector), vector.type.lanes)]

    def _if_then_else(self, node: expr.Call) -> Evaluation:
        test, *branches = node.args
        (condition,) = yield test
        yield from self._operands(self._needed_by_both(*branches))
        arms, results = [], []
        for branch in branches:
            self.function.open(RegionKind.ARM)
            results.append((yield branch))
            arms.append(self.function.close())
        return self.function.branch(condition, arms[0], arms[1], list(zip(*results)))

    def _checked(self, node: expr.Call) -> Evaluation:
        condition, message, value = node.args
        yield from self._check((yield condition), condition.type.lanes, message)
        return [self.function.here(part) for part in (yield value)]

    def _check(self, conditions: Parts, lanes: int, message: PrimExpr) -> Walk[Value, None]:
        holds = self.vectors.reduce(expr.And, conditions, lanes)
        if self.function.is_checked(holds):
            return
        number, nodes = self.module.reports.add_check(message)
        self.function.open(RegionKind.FAILURE)
        values = [self.vectors.at_first_failure(conditions, parts) for parts in (yield from self._operands(nodes))]
        self.calls.report_unless(holds, number, values)

    def _prefetch(self, node: expr.Call) -> Evaluation:
        return [self.calls.prefetch((yield node.args[0])[0])]

    def _extern(self, node: expr.Call) -> Evaluation:
        name, *arguments = node.args
        return self._after_call(node, self.calls.extern(name.value, node.type, (yield from self._whole(arguments))))

    def _intrinsic(self, node: expr.Call) -> Evaluation:
        name, *arguments = node.args
        if not arguments or type(arguments[0]) is not IntImm:
            raise TVMTypeError(f'the first argument of {name.value} must be a count, such as tir.const(1, "uint32")')
        values = yield from self._whole(arguments[1:])
        return self._after_call(node, self.calls.intrinsic(name.value, node.type, values))

    def _call_packed(self, node: expr.Call) -> Evaluation:
        site, slots = self.module.reports.add_callback(node)
        return self._after_call(node, self.calls.callback(site, (yield from self._whole(slots)), node.type))

    def _after_call(self, node: expr.Call, result: Value) -> Parts:
        if is_opaque(node):
            self.memory.overwrite(None)
            self._forget_loads()
        return self.vectors.split(result, result.type.lanes)


def _is_loaded_word(node: PrimExpr) -> bool:
    source = children_of(node)[0] if is_call(node, "tir.reinterpret") else node
    return type(source) is expr.BufferLoad and node.type.bits >= 32


def _is_leading(mask: PrimExpr | None) -> TypeGuard[expr.LT]:
    """Return whether a mask is `(i, i + 1, ...) < n`, in which only the first lanes are on."""
    if type(mask) is not expr.LT or type(mask.a) is not Ramp or type(mask.b) is not Broadcast:
        return False
    return mask.a.type.is_index and is_const(mask.a.stride, 1) and not has_effects(mask)


def _lanes_on(mask: expr.LT, part: range) -> PrimExpr:
    """Return how many lanes of one part are on. The limit is clamped first, so that nothing overflows."""
    base, limit = children_of(mask.a)[0], children_of(mask.b)[0]
    first, end = base + part.start, base + min(part.stop, mask.type.lanes)
    return minimum(maximum(limit, first), end) - first


def _without_constant(index: PrimExpr | None) -> tuple[PrimExpr | None, int]:
    """Return an index as the sum of an expression and a number."""
    if type(index) is IntImm:
        return None, index.value
    if isinstance(index, (Add, Sub)) and type(index.b) is IntImm:
        return index.a, index.b.value if type(index) is Add else -index.b.value
    return index, 0


def _dissect(index: PrimExpr) -> tuple[PrimExpr | None, int, PrimExpr | None]:
    """Return an index as a scalar start, and either a constant stride or a vector of offsets."""
    if index.type.lanes == 1:
        return index, 1, None
    if type(index) is Broadcast:
        return index.value, 0, None
    if type(index) is Ramp:
        if type(index.stride) is IntImm:
            return index.base, index.stride.value, None
        return index.base, 0, Ramp(as_index(0), index.stride, index.lanes)
    if type(index) is Add:
        for uniform, rest in (children_of(index), children_of(index)[::-1]):
            if type(uniform) is Broadcast:
                return uniform.value, 0, rest
    return None, 0, index
