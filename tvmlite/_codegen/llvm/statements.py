"""Statements to LLVM text: loops, branches, storage, and the functions that hold them."""

from collections.abc import Callable, Sequence
from math import prod

from tvmlite._codegen.llvm.counters import Counters
from tvmlite._codegen.llvm.expressions import Expressions
from tvmlite._codegen.llvm.imports import Import
from tvmlite._codegen.llvm.module import ModuleText
from tvmlite._codegen.llvm.values import RegionKind, Value, constant, machine_type, spell
from tvmlite._codegen.queries import alias_pointers, is_opaque, out_of_memory
from tvmlite._codegen.statement_walk import StatementEmitter
from tvmlite._core import trampoline
from tvmlite._core.ir import stmt
from tvmlite._core.ir.dtype import HANDLE, INT32, INT64, get_dtype
from tvmlite._core.ir.expr import Broadcast, Call, Ramp, Var
from tvmlite._core.ir.node import has_effects, may_fail
from tvmlite._core.ir.operators import cast
from tvmlite._core.ir.stmt import Allocate, For, ForKind, Stmt
from tvmlite._core.ir.walk import collect, contains, uses
from tvmlite._core.trampoline import Steps
from tvmlite._lower.kernel import LoweredKernel
from tvmlite._runtime.abi import KERNEL_PREFIX, SLOT_BYTES
from tvmlite._runtime.signature import ArrayParam
from tvmlite._targets.target import Target

_Outcome = tuple[list[Value], Value]  # Of an iteration: the next value of each counter, and whether to go on.

_MAX_STACK_BUFFER_BYTES = 32 << 10
_MAX_FRAME_BYTES = 64 << 10
_ALIGNMENT = 64
_MAX_NESTS = 48
_TYPICAL_EXTENT = 256
_SHORT_EXTENT = 16  # LLVM unrolls such a loop whole, and may then vectorise the one around it.


def emit_kernel(
    kernel: LoweredKernel, symbol: str, target: Target, imports: Sequence[Import], is_final: bool
) -> ModuleText:
    """Return the module that defines `kernel` as the function `symbol`."""
    module = ModuleText(kernel, target, imports, is_final)
    for var, param in zip(kernel.slots, kernel.signature.params):
        if isinstance(param, ArrayParam):
            module.tags[var] = module.new_tag()
    entry = _Statements(module, alias_pointers(kernel))
    for position, var in enumerate(kernel.slots):
        entry.values.bind(var, [entry.values.calls.read_slot(Value(HANDLE, "%args"), position, machine_type(var.type))])
    trampoline.run(entry.visit(kernel.body))
    # An entry that only hands out its loops is not worth the code generator's effort.
    only_hands_out = is_final and module.functions and not entry.has_loop
    entry.finish(f"define i32 @{symbol}(ptr %args, ptr %runtime){' noinline optnone' if only_hands_out else ''} #0")
    return module


class _Statements(StatementEmitter[Value]):
    """Emits one function: the kernel, or the body of a parallel loop. `aliases` are pointers to any storage."""

    values: Expressions

    def __init__(self, module: ModuleText, aliases: set[Var], repeats: float = 1) -> None:
        self.module, self.aliases, self.values = module, aliases, Expressions(module)
        self.function, self.arithmetic = self.values.function, self.values.arithmetic
        self.has_loop = False
        self._repeats = repeats  # How often the current statement runs, at a guess.
        self._frame_bytes = 0
        self._spare_buffers: dict[int, list[tuple[Value, str]]] = {}

    def finish(self, header: str) -> None:
        self.values.calls.finish()
        self.module.functions.append(self.function.text(header))
        self.module.size += self.function.size
        self.module.largest_function = max(self.module.largest_function, self.function.size)

    def visit(self, node: Stmt) -> Steps[None]:
        # LLVM's time grows with the square of the number of loops in a function.
        if type(node) is stmt.SeqStmt and sum(contains(item, For) for item in node.seq) > _MAX_NESTS:
            return self._in_groups(node.seq)
        return super().visit(node)

    def _in_groups(self, items: list[Stmt]) -> Steps[None]:
        for start in range(0, len(items), _MAX_NESTS):
            group = stmt.SeqStmt(items[start : start + _MAX_NESTS])
            yield self.visit(group) if uses(group, self.values.registers) else self._outline(group)

    def _if(self, node: stmt.IfThenElse) -> Steps[None]:
        otherwise = None if node.else_case is None else self.visit(node.else_case)
        yield self._branch(self.values.scalar(node.condition), self.visit(node.then_case), otherwise)

    def _branch(self, condition: Value, then: Steps[None], otherwise: Steps[None] | None = None) -> Steps[None]:
        before, regions, outcomes = self.values.registers, [], []
        for side in (then, otherwise):
            self.values.registers = dict(before)
            self.function.open(RegionKind.BRANCH)
            if side is not None:
                yield side
            regions.append(self.function.close())
            outcomes.append(self.values.registers)
        yes, no = outcomes
        changed = [var for var in before if yes[var] is not before[var] or no[var] is not before[var]]
        pairs = [pair for var in changed for pair in zip(yes[var], no[var])]
        self.values.registers = before
        self._set_registers(changed, self.function.branch(condition, regions[0], regions[1], pairs))

    def _while(self, node: stmt.While) -> Steps[None]:
        def iterate() -> Steps[_Outcome]:
            yield self.visit(node.body)
            return [], self.values.scalar(node.condition)

        yield self._branch(self.values.scalar(node.condition), self._loop(node, iterate, _TYPICAL_EXTENT))

    def _for(self, node: For) -> Steps[None]:
        first, extent = self.values.scalar(node.min), self.values.scalar(node.extent)
        least, greatest = self.module.ranges.enter_loop(node)
        count = greatest if greatest < 2**31 - 1 else _TYPICAL_EXTENT
        if node.kind is ForKind.PARALLEL and greatest > 1:
            steps = self._parallel(node, first, extent, count)
        else:
            steps = self._count(node, first, self._sum(first, extent), count)
        if greatest > 0:
            yield steps if least > 0 else self._branch(self.arithmetic.compare("gt", extent, 0), steps)

    def _sum(self, first: Value, offset: Value) -> Value:
        return offset if first.constant == 0 else self.function.binary("add", first, offset)

    def _count(self, node: For, first: Value, end: Value, count: int) -> Steps[None]:
        iterate = self._final_iteration if self.module.is_final else self._plain_iteration
        return self._loop(node, lambda: iterate(node, first, end), count)

    def _plain_iteration(self, node: For, first: Value, end: Value) -> Steps[_Outcome]:
        counter = self.function.carry(self.function.region, first)
        yield self._visit_with(node.loop_var, [counter], node.body)
        following = self.function.pinned(INT64, f"add nsw {counter.typed}, 1")
        return [following], self.arithmetic.compare("ne", following, end)

    def _final_iteration(self, node: For, first: Value, end: Value) -> Steps[_Outcome]:
        counters = Counters(self.arithmetic, first)
        self.values.counters = counters if _is_innermost(node) else None
        yield self._visit_with(node.loop_var, [counters.counter], node.body)
        self.values.counters = None
        return counters.advance(end)

    def _loop(self, node: For | stmt.While, iterate: Callable[[], Steps[_Outcome]], count: int) -> Steps[None]:
        """Emit a loop that runs at least once."""
        self.has_loop = True
        written = dict.fromkeys([store.buffer.data for store in collect(node, stmt.BufferStore)])
        carried = [var for var in written if var in self.values.registers]
        calls_out = has_effects(node) and any(map(is_opaque, collect(node, Call)))
        writes = None if calls_out or not self.aliases.isdisjoint(written) else written
        self.values.memory.overwrite(None if writes is None else [var for var in writes if var in self.module.tags])
        initial = self._get_registers(carried)
        self._set_registers(carried, self.function.open_loop(initial, writes))
        repeats, size = self._repeats, self.function.size
        self._repeats = min(repeats * count, 1e30)
        following, again = yield iterate()
        if _is_innermost(node):
            carries_floats = any(value.type.is_float for value in initial)
            self._weigh(node, self._repeats * (self.function.size - size), carries_floats and count > _SHORT_EXTENT)
        self._repeats = repeats
        self._set_registers(carried, self.function.close_loop(self._get_registers(carried) + following, again))

    def _weigh(self, innermost: Stmt, work: float, is_float_reduction: bool) -> None:
        """Note whether LLVM's vectoriser could speed up a loop."""
        is_ordered = is_float_reduction and not self.module.target.fast_math
        is_opaque_loop = type(innermost) is not For or has_effects(innermost) or may_fail(innermost)
        if is_ordered or is_opaque_loop or contains(innermost, (Ramp, Broadcast)):
            self.module.other_work += work
        else:
            self.module.scalar_work += work

    def _get_registers(self, registers: Sequence[Var]) -> list[Value]:
        return [part for var in registers for part in self.values.registers[var]]

    def _set_registers(self, registers: Sequence[Var], values: Sequence[Value]) -> None:
        remaining = iter(values)
        for var in registers:
            self.values.registers[var] = [next(remaining) for _ in self.values.registers[var]]

    def _parallel(self, node: For, first: Value, extent: Value, count: int) -> Steps[None]:
        task, closure, (start,) = self._new_function(node.body, [first])
        begin, end = (task._sum(start, Value(INT64, name)) for name in ("%begin", "%end"))
        yield task._count(node, begin, end, count)
        callee = task._finish_internal(", i64 %begin, i64 %end")
        self._after_call(self.values.calls.runtime("parallel", INT32, callee, closure, extent))

    def _outline(self, node: Stmt) -> Steps[None]:
        part, closure, _ = self._new_function(node, [])
        part._frame_bytes = self._frame_bytes
        yield part.visit(node)
        callee = part._finish_internal("")
        self._after_call(self.function.pinned(INT32, f"call i32 {callee.name}({closure.typed}, ptr %runtime)"))

    def _new_function(self, body: Stmt, more: list[Value]) -> tuple["_Statements", Value, list[Value]]:
        """Begin a function for `body`. Return it, a closure with all that it needs, and its copies of `more`."""
        variables, inner = self.values.variables, _Statements(self.module, self.aliases, self._repeats)
        captured = [var for var in collect(body, Var) if var in variables]
        values = [*more, *[part for var in captured for part in variables[var]]]
        sizes = [max(value.type.itemsize, SLOT_BYTES) if value.constant is None else 0 for value in values]
        closure = self.function.allocate(sum(sizes), SLOT_BYTES)
        copies, offset = [], 0
        for value, size in zip(values, sizes):
            if size:
                place = self.values.memory.displace(closure, offset)
                self.function.emit(f"store {value.typed}, {place.typed}, align {SLOT_BYTES}")
                place = inner.values.memory.displace(Value(HANDLE, "%closure"), offset)
                load = f"load {spell(value.type)}, {place.typed}, align {SLOT_BYTES}"
                value = inner.function.pinned(value.type, load)
            copies.append(value)
            offset += size
        remaining = iter(copies[len(more) :])
        for var in captured:
            inner.values.bind(var, [next(remaining) for _ in variables[var]])
        return inner, closure, copies[: len(more)]

    def _finish_internal(self, more_parameters: str) -> Value:
        name = f"@{KERNEL_PREFIX}.part{len(self.module.functions)}"
        self.finish(f"define internal i32 {name}(ptr %closure, ptr %runtime{more_parameters}) noinline #0")
        return Value(HANDLE, name)

    def _after_call(self, status: Value) -> None:
        self.values.calls.return_if_failed(status)
        self.values.memory.overwrite(None)

    def _allocate(self, node: Allocate) -> Steps[None]:
        var = node.buffer_var
        if node.scope == "register":
            self.values.registers[var] = self.values.vectors.filled(get_dtype(node.dtype), 0)
            yield self.visit(node.body)
            del self.values.registers[var]
            return
        spare = [] if var in self.module.lent else self._on_stack(max(self.module.ranges.greatest_bytes(node), 1))
        on_stack = bool(spare)
        pointer, tag = spare.pop() if on_stack else (self._from_arena(node), self.module.new_tag())
        self.module.tags[var] = tag
        yield self._visit_with(var, [pointer], node.body)
        if on_stack:
            spare.append((pointer, tag))
        else:
            self.values.calls.runtime("release", None, pointer)

    def _on_stack(self, size: int) -> list[tuple[Value, str]]:
        """Return the idle buffers of this size in the frame, with their tags: at least one, if there is room."""
        spare = self._spare_buffers.setdefault(size, [])
        if not spare and size <= min(_MAX_STACK_BUFFER_BYTES, _MAX_FRAME_BYTES - self._frame_bytes):
            alignment = min(_ALIGNMENT, max(1 << size.bit_length() - 1, SLOT_BYTES))
            self._frame_bytes += size + alignment
            spare.append((self.function.allocate(size, alignment), self.module.new_tag()))
        return spare

    def _from_arena(self, node: Allocate) -> Value:
        function = self.function
        factors = [self.values.scalar(extent) for extent in (*node.extents, cast(node.condition, INT64))]
        known = prod(max(factor.constant, 0) for factor in factors if factor.constant is not None)
        size = constant(INT64, min(known * get_dtype(node.dtype).itemsize, 2**62))
        for factor in factors:
            if factor.constant is None:
                factor = function.intrinsic("smax", factor, constant(INT64, 0))
                # A product that saturates is a request that fails; one that wrapped might succeed.
                size = function.intrinsic("umul.fix.sat", size, factor, constant(INT32, 0))
                size = function.intrinsic("umin", size, constant(INT64, 2**62))
        pointer = self.values.calls.runtime("allocate", HANDLE, size)
        self.values.check(self.arithmetic.compare("ne", pointer, 0), out_of_memory(node))
        return pointer


def _is_innermost(loop: For | stmt.While) -> bool:
    return not contains(loop.body, (For, stmt.While))
