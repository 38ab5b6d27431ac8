"""Expressions to C. A value is a list with a scalar expression for each lane."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from tvmlite._codegen.c import syntax
from tvmlite._codegen.c.arithmetic import Arithmetic, Bounds, widest
from tvmlite._codegen.c.function import Block, FunctionBody
from tvmlite._codegen.c.syntax import Binding, Code, as_pointer, c_type, conditional, infix, is_short_float, literal
from tvmlite._codegen.c.unit import Unit
from tvmlite._codegen.expression_walk import Evaluator, R, Walk
from tvmlite._codegen.queries import REDUCTIONS, lanewise_arguments
from tvmlite._codegen.ranges import Ranges
from tvmlite._codegen.reports import Reports
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir import expr
from tvmlite._core.ir.dtype import BOOL, HANDLE, INT32, INT64, DType, get_dtype
from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.node import Node, NodeMap, children_of, has_effects, is_pure
from tvmlite._core.ir.stmt import BufferStore
from tvmlite._core.ir.walk import post_order
from tvmlite._runtime.abi import slot_member

Lanes = list[Code]
Evaluation = Walk[Code, Lanes]

_MAX_EXPRESSION_LENGTH = 100


class Expressions(Evaluator[Code]):
    """Emits the expressions of one function. Without `has_runtime`, a failed check only returns its number."""

    def __init__(self, unit: Unit, ranges: Ranges, reports: Reports, has_runtime: bool) -> None:
        super().__init__(ranges)
        self.unit, self.reports, self.has_runtime = unit, reports, has_runtime
        self.function, self.arithmetic = FunctionBody(unit.reserved), Arithmetic(unit.helpers)
        self.registers: dict[Var, Lanes] = {}
        self.can_fail = False
        self._known: NodeMap[tuple[Lanes, Block]] = NodeMap()
        self._uses: NodeMap[int] = NodeMap()
        self._is_ordered = False

    def evaluate(self, node: PrimExpr) -> Lanes:
        return self._run(self._operands([node]), node)[0]

    def named(self, hint: str, lanes: Lanes) -> Lanes:
        return [lane if lane.constant is not None else self.function.declare(hint, lane) for lane in lanes]

    def store(self, store: BufferStore) -> None:
        self._run(self._store(store), store)

    def check(self, condition: Code, message: PrimExpr) -> None:
        self._run(self._check([condition], message), message)

    def call_extern(self, node: expr.Call) -> Code:
        """Return the text of a call, which the caller must use once."""
        return self._run(self._extern_call(node), node)

    def return_if_failed(self, call: str) -> None:
        status = self.function.declare("status", Code(call, INT32))
        self.function.emit(f"if ({status.text}) return {status.text};")
        self.can_fail = True

    def to_slot(self, code: Code) -> str:
        """Return the initializer of a Slot that holds `code`."""
        member = slot_member(code.type.name)
        widened = as_pointer(self.arithmetic.cast(code, get_dtype(member.dtype)), "void")
        return f"{{.{member.name} = {widened.text}}}"

    def from_slot(self, slot: str, dtype: DType) -> Code:
        member = slot_member(dtype.name)
        return self.arithmetic.cast(Code(f"{slot}.{member.name}", get_dtype(member.dtype), Binding.POSTFIX), dtype)

    def _run(self, steps: Walk[Code, R], root: Node) -> R:
        self._known, self._uses, self._is_ordered = NodeMap(), NodeMap(), has_effects(root)
        for node in post_order(root):
            if isinstance(node, PrimExpr):
                self.unit.dtypes.add(node.type.element)
            for child in children_of(node):
                self._uses[child] = self._uses.get(child, 0) + 1
        return self._drive(steps)

    def _constant(self, node: expr.Constant) -> Lanes:
        narrow = INT32 if -(2**31) < node.value < 2**31 else INT64
        return [literal(node.value, narrow if node.type.is_index else node.type)]

    def _forget(self) -> None:
        self._known = NodeMap()

    def _remembered(self, node: Node) -> Lanes | None:
        known = self._known.get(node)
        return known[0] if known is not None and known[1].is_open else None

    def _remember(self, node: PrimExpr, lanes: Lanes) -> Lanes:
        # C leaves the order of operands open, so beside a call with effects each load is a statement.
        if self._is_ordered and type(node) is expr.BufferLoad:
            lanes = self.named("loaded", lanes)
        is_shared = self._uses.get(node, 0) > 1 and not (is_pure(node) and (node.type.is_index or node.type.is_handle))
        lanes = [self._short(lane, 0 if is_shared else _MAX_EXPRESSION_LENGTH) for lane in lanes]
        if not has_effects(node):
            self._known[node] = lanes, self.function.block
        return lanes

    def _short(self, code: Code, length: int = _MAX_EXPRESSION_LENGTH) -> Code:
        is_short = code.binding is Binding.NAME or code.constant is not None or len(code.text) <= length
        return code if is_short else self.function.declare("t", code)

    def _bounds(self, node: PrimExpr, lanes: Lanes) -> Bounds:
        dtype = widest(*lanes)
        if isinstance(node, expr.IntImm):
            return node.value, node.value
        if not dtype.is_integer or dtype.name == "uint64":
            return dtype.min_value, dtype.max_value
        least, greatest = self.ranges.of(node)
        return dtype.min_value if least <= dtype.min_value + 1 else least, min(greatest, dtype.max_value)

    def _string(self, node: expr.StringImm) -> Evaluation:
        yield from ()
        return [Code(syntax.string_literal(node.value), HANDLE, pointee="char")]

    def _binary(self, node: expr.BinaryOp) -> Evaluation:
        left, right = (yield node.a), (yield node.b)
        bounds = None if node.a.type.is_float else (self._bounds(node.a, left), self._bounds(node.b, right))
        return [self.arithmetic.apply(type(node), a, b, bounds, node.type.is_index) for a, b in zip(left, right)]

    _compare = _binary

    def _not(self, node: expr.Not) -> Evaluation:
        return [_negated(lane) for lane in (yield node.a)]

    def _cast(self, node: expr.Cast) -> Evaluation:
        dtype = node.type.element
        if dtype.is_index:
            dtype = INT32 if self.ranges.fits_int32(node) or node.value.type.element is INT32 else INT64
        return [self.arithmetic.cast(lane, dtype) for lane in (yield node.value)]

    def _broadcast(self, node: expr.Broadcast) -> Evaluation:
        return [self._short((yield node.value)[0], 0)] * node.lanes

    def _ramp(self, node: expr.Ramp) -> Evaluation:
        (base,), (stride,) = (yield node.base), (yield node.stride)
        base, stride, is_index = self._short(base, 0), self._short(stride, 0), node.type.is_index
        first, lanes = self._bounds(node.base, [base]), [base]
        for lane in range(1, node.lanes):
            if is_index and stride.constant is not None and abs(offset := int(stride.constant) * lane) < 2**31:
                step, bounds = literal(offset, INT32), (first, (offset, offset))
            else:
                count = self.arithmetic.cast(literal(lane, INT32), INT32 if is_index else base.type)
                step, bounds = self.arithmetic.apply(expr.Mul, stride, count, exact=is_index), None
            lanes.append(self.arithmetic.apply(expr.Add, base, step, bounds, exact=is_index))
        return lanes

    def _select(self, node: expr.Select) -> Evaluation:
        conditions, yes, no = yield from self._operands(children_of(node))
        return [conditional(test, a, b, widest(a, b)) for test, a, b in zip(conditions * len(yes), yes, no)]

    def _shuffle(self, node: expr.Shuffle) -> Evaluation:
        lanes = [lane for vector in (yield from self._operands(node.vectors)) for lane in vector]
        return [lanes[position] for position in node.positions]

    def _locate(self, access: expr.BufferLoad | BufferStore) -> Walk[Code, tuple[Code, Lanes, Sequence[Code | None]]]:
        """Return the pointer of an access, and each lane's index and predicate."""
        (pointer,), indices = (yield access.buffer.data), (yield access.indices[0])
        masks = [None] if access.predicate is None else (yield access.predicate)
        return pointer, indices, masks * (len(indices) // len(masks))

    def _load(self, node: expr.BufferLoad) -> Evaluation:
        if node.buffer.data in self.registers:
            return self.registers[node.buffer.data]
        pointer, indices, masks = yield from self._locate(node)
        dtype, lanes = node.type.element, []
        for index, mask in zip(indices, masks):
            lane = self._from_memory(Code(_element(pointer, dtype, index), dtype, Binding.POSTFIX))
            lanes.append(lane if mask is None else conditional(mask, lane, literal(0, dtype), dtype))
        return lanes

    def _from_memory(self, code: Code) -> Code:
        """Return the value that an expression of `c_type` stands for."""
        if code.type.is_bool:
            return infix(code, "!=", literal(0, INT32), BOOL)
        return self.arithmetic.from_bits(code, code.type) if is_short_float(code.type) else code

    def _to_memory(self, code: Code) -> Code:
        if code.type.is_handle:
            return as_pointer(code, "void")
        return self.arithmetic.to_bits(code) if is_short_float(code.type) else code

    def _store(self, store: BufferStore) -> Walk[Code, None]:
        values = yield store.value
        register = self.registers.get(store.buffer.data)
        # A vector is read whole before any lane of it is written.
        is_vector = len(values) > 1
        values = self.named("lane", values) if is_vector else values
        if register is not None:
            for variable, value in zip(register, values):
                if value.text != variable.text:
                    self.function.assign(variable.text, variable.text, value)
            return
        pointer, indices, masks = yield from self._locate(store)
        if is_vector and not all(map(is_pure, children_of(store)[2:])):
            indices = self.named("index", indices)
            masks = [None if mask is None else self.named("mask", [mask])[0] for mask in masks]
        for value, index, mask in zip(values, indices, masks):
            guard = "" if mask is None else f"if ({mask.text}) "
            self.function.assign(pointer.text, guard + _element(pointer, value.type, index), self._to_memory(value))

    def _lanewise(self, node: expr.Call) -> Evaluation:
        name = node.op.name.removeprefix("tir.")
        arguments = yield from self._operands(lanewise_arguments(node))
        if node.type.is_index and not name.startswith("bitwise") and name != "shift_right":
            arguments = [[self.arithmetic.cast(lane, INT64) for lane in lanes] for lanes in arguments]
        return [self.arithmetic.function(name, *lanes) for lanes in zip(*arguments)]

    def _reinterpret(self, node: expr.Call) -> Evaluation:
        arithmetic, dtype, width = self.arithmetic, node.type.element, node.args[0].type.bits
        pieces = [arithmetic.to_bits(lane) for lane in (yield node.args[0])]
        word = get_dtype(f"uint{max(width, dtype.bits, 8)}")
        if width > dtype.bits:
            shifts = [literal(shift, word) for shift in range(0, width, dtype.bits)]
            mask = literal(2**dtype.bits - 1, word)
            pieces = [self._short(piece, 0) for piece in pieces]
            pieces = [infix(infix(piece, ">>", shift, word), "&", mask, word) for piece in pieces for shift in shifts]
        elif width < dtype.bits:
            count = dtype.bits // width
            pieces = [
                infix(arithmetic.cast(piece, word), "<<", literal(lane % count * width, INT32), word)
                for lane, piece in enumerate(pieces)
            ]
            groups = [pieces[start : start + count] for start in range(0, len(pieces), count)]
            pieces = [reduce(lambda a, b: self._short(infix(a, "|", b, word)), group) for group in groups]
        return [arithmetic.from_bits(piece, dtype) for piece in pieces]

    def _reduce(self, node: expr.Call) -> Evaluation:
        kind = REDUCTIONS[node.op.name.removeprefix("tir.")]

        def combine(a: Code, b: Code) -> Code:
            if kind in (expr.And, expr.Or) and not a.type.is_bool:
                return self._short(self.arithmetic.function(f"bitwise_{kind.__name__.lower()}", a, b))
            return self._short(self.arithmetic.apply(kind, a, b, exact=node.type.is_index))

        return [reduce(combine, (yield node.args[0]))]

    def _if_then_else(self, node: expr.Call) -> Evaluation:
        function = self.function
        test, *branches = node.args
        (condition,) = yield test
        yield from self._operands(self._needed_by_both(*branches))
        blocks, results = [], []
        for branch in branches:
            with function.nested() as block:
                results.append((yield branch))
            blocks.append(block)
        if not any(block.lines for block in blocks):
            return [conditional(condition, a, b, widest(a, b)) for a, b in zip(*results)]
        chosen = [function.declare("chosen", literal(0, widest(a, b)), "") for a, b in zip(*results)]
        for block, lanes in zip(blocks, results):
            with function.nested(block):
                for variable, lane in zip(chosen, lanes):
                    function.assign(variable.text, variable.text, lane)
        function.attach(f"if ({condition.text})", *blocks)
        return chosen

    def _checked(self, node: expr.Call) -> Evaluation:
        condition, message, value = node.args
        yield from self._check((yield condition), message)
        return (yield value)

    def _check(self, conditions: Lanes, message: PrimExpr) -> Walk[Code, None]:
        number, nodes = self.reports.add_check(message)
        self.can_fail = True
        for lane, condition in enumerate(conditions):
            with self.function.nested() as failure:
                status = str(number)
                if self.has_runtime:
                    values = [lanes[lane % len(lanes)] for lanes in (yield from self._operands(nodes))]
                    listed = ", ".join([self.arithmetic.cast(value, INT64).text for value in values]) or "0"
                    status = f"runtime->fail(runtime, {number}, (const int64_t[]){{{listed}}}, {len(values)})"
                self.function.emit(f"return {status};")
            self.function.attach(f"if ({_negated(condition).text})", failure)

    def _pointer(self, node: expr.Call) -> Evaluation:
        name, data, count = node.args
        dtype = get_dtype(name.value)
        (pointer,), (offset,) = (yield data), (yield count * dtype.lanes)
        typed = _typed(pointer, dtype)
        return [typed if offset.constant == 0 else replace(infix(typed, "+", offset, HANDLE), pointee=typed.pointee)]

    def _prefetch(self, node: expr.Call) -> Evaluation:
        yield from ()
        return [literal(0, INT32)]

    def _extern_call(self, node: expr.Call) -> Walk[Code, Code]:
        name, *arguments = node.args
        if any(value.type.lanes > 1 for value in (node, *arguments)):
            raise TVMTypeError(
                f"C has no vectors, so call_extern({name.value!r}) must take and give scalars or pointers"
            )
        values = [self._to_memory(lanes[0]) for lanes in (yield from self._operands(arguments))]
        self.unit.add_extern(name.value, c_type(node.type), [c_type(value.type) for value in values])
        return syntax.call(name.value, values, node.type)

    def _extern(self, node: expr.Call) -> Evaluation:
        call = yield from self._extern_call(node)
        if self.unit.returns_nothing(node.args[0].value):
            self.function.emit(f"{call.text};")
            return self._after_call(node, literal(0, node.type))
        return self._after_call(node, self._from_memory(call))

    def _call_packed(self, node: expr.Call) -> Evaluation:
        if not self.has_runtime:
            raise TVMValueError(f"standalone C cannot hold call_packed({node.args[0].value!r})")
        site, nodes = self.reports.add_callback(node)
        values = yield from self._operands(nodes)
        slots = self.function.new_name("slots")
        self.function.emit(f"Slot {slots}[] = {{{', '.join([self.to_slot(lanes[0]) for lanes in values]) or '{0}'}}};")
        self.return_if_failed(f"runtime->callback(runtime, {site}, {slots})")
        return self._after_call(node, self.from_slot(f"{slots}[0]", node.type))

    def _after_call(self, node: expr.Call, result: Code) -> Lanes:
        if has_effects(node):
            self._forget()
        return self.named("result", [result])

    def _intrinsic(self, node: expr.Call) -> Evaluation:
        raise TVMValueError(f'the LLVM intrinsic {node.args[0].value!r} needs the target "llvm", got "c"')


def _negated(condition: Code) -> Code:
    return Code(f"!{condition.within(Binding.POSTFIX)}", BOOL, Binding.COMPARISON)


def _typed(pointer: Code, dtype: DType) -> Code:
    return pointer if pointer.pointee.removeprefix("const ") == c_type(dtype) else as_pointer(pointer, c_type(dtype))


def _element(pointer: Code, dtype: DType, index: Code) -> str:
    return f"{_typed(pointer, dtype).within(Binding.POSTFIX)}[{index.text}]"
