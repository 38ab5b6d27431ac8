"""Statements to C: loops, branches, storage, and the functions that hold them."""

from dataclasses import replace

from tvmlite._codegen.c.expressions import Expressions
from tvmlite._codegen.c.syntax import Binding, Code, as_pointer, c_type, infix, literal
from tvmlite._codegen.queries import out_of_memory
from tvmlite._codegen.statement_walk import StatementEmitter
from tvmlite._core import trampoline
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir import stmt
from tvmlite._core.ir.dtype import BOOL, HANDLE, INT32, INT64, get_dtype
from tvmlite._core.ir.expr import Call, PrimExpr, Var
from tvmlite._core.ir.node import children_of, has_effects, is_pure, may_fail
from tvmlite._core.ir.operators import cast
from tvmlite._core.ir.stmt import Allocate, For, ForKind, Stmt
from tvmlite._core.ir.walk import collect
from tvmlite._core.trampoline import Steps
from tvmlite._runtime.abi import KERNEL_PREFIX

WORKSPACE_ALIGNMENT = 16
MAX_WORKSPACE_BYTES = 2**31 - 1
_STANDALONE_FRAME_BYTES, _FRAME_BYTES = 64, 32 << 10


class Statements(StatementEmitter[Code]):
    """Emits one function: a kernel, or the body of a parallel loop."""

    values: Expressions

    def __init__(self, values: Expressions, returns_status: bool, lent: set[Var]) -> None:
        self.values, self.function, self.ranges = values, values.function, values.ranges
        self.workspace_bytes = 0
        self._returns_status = returns_status
        self._lent = lent  # Storage that Python may keep a view of.
        self._parameters: list[Code] = []
        self._distinct: set[str] = set()  # Pointers whose storage no other pointer reaches.
        self._frame_bytes = self._workspace_used = 0

    def add_parameter(self, hint: str, like: Code, is_distinct: bool = False) -> Code:
        parameter = replace(like, text=self.function.new_name(hint), binding=Binding.NAME, constant=None)
        self._parameters.append(parameter)
        if is_distinct:
            self._distinct.add(parameter.text)
        return parameter

    def define(self, name: str, body: Stmt) -> None:
        trampoline.run(self.visit(body))
        self._finish(name, {})

    def define_entry(self, head: str, callee: str, slots: str, more: list[str]) -> None:
        """Define the function that unpacks slots. Compilers believe `restrict` only of a parameter."""
        arguments = [
            as_pointer(self.values.from_slot(f"{slots}[{position}]", parameter.type), parameter.pointee).text
            for position, parameter in enumerate(self._parameters)
        ]
        unused = "" if arguments else f"  (void){slots};\n"
        call = f"{callee}({', '.join([*arguments, 'runtime', *more])})"
        self.values.unit.definitions.append(f"{head} {{\n{unused}  return {call};\n}}")

    def _finish(self, name: str, more: dict[str, str]) -> None:
        parameters = {}
        for parameter in self._parameters:
            qualifier = "restrict " if parameter.text in self._distinct else ""
            parameters[parameter.text] = parameter.declaration(parameter.text, qualifier)
        if self.values.has_runtime:
            parameters["runtime"] = "Runtime *runtime"
        elif self.workspace_bytes:
            parameters["workspace"] = "uint8_t *restrict workspace"
        has_status = self.values.has_runtime or self.values.can_fail
        if has_status:
            self.function.emit("return 0;")
        head = f"static {'int32_t' if has_status else 'void'} {name}"
        self.values.unit.definitions.append(self.function.text(head, parameters | more))

    def _evaluate(self, node: stmt.Evaluate) -> None:
        value = node.value
        if type(value) is Call and value.op.name == "tir.call_extern":
            call = self.values.call_extern(value).text
            may_be_status = self._returns_status and value.type is INT32
            if may_be_status and not self.values.unit.returns_nothing(value.args[0].value):
                self.values.return_if_failed(call)
            else:
                self.function.emit(f"{call};")
        elif has_effects(value) or may_fail(value):
            self.values.evaluate(value)

    def _if(self, node: stmt.IfThenElse) -> Steps[None]:
        condition, blocks = self.values.scalar(node.condition), []
        for case in children_of(node)[1:]:
            with self.function.nested() as block:
                yield self.visit(case)
            blocks.append(block)
        self.function.attach(f"if ({condition.text})", *blocks)

    def _while(self, node: stmt.While) -> Steps[None]:
        with self.function.nested() as block:
            condition = self.values.scalar(node.condition).text
            needs_statements = bool(block.lines)
            if needs_statements:
                self.function.emit(f"if (!({condition})) break;")
            yield self.visit(node.body)
        self.function.attach("for (;;)" if needs_statements else f"while ({condition})", block)

    def _for(self, node: For) -> Steps[None]:
        is_parallel = node.kind is ForKind.PARALLEL and self.values.has_runtime
        first = self._fixed("first", node.min)
        if is_parallel:
            end = self._fixed("end", node.extent)
        elif is_pure(node.min):
            end = self._fixed("end", node.min + node.extent)
        else:
            extent = self._fixed("end", node.extent)
            end = infix(self.values.arithmetic.cast(first, INT64), "+", extent, INT64)
        is_narrow = self.ranges.fits_int32(node.min) and self.ranges.fits_int32(node.min + node.extent)
        if self.ranges.enter_loop(node)[1] > 0:
            yield self._parallel(node, first, end) if is_parallel else self._count(node, first, end, is_narrow)

    def _fixed(self, hint: str, node: PrimExpr) -> Code:
        """Return a bound of a loop, which must not change while the loop runs."""
        code = self.values.scalar(node)
        return code if is_pure(node) and code.binding is Binding.NAME else self.values.named(hint, [code])[0]

    def _count(self, node: For, first: Code, end: Code, is_narrow: bool) -> Steps[None]:
        counter = Code(self.function.new_name(node.loop_var.name), INT32 if is_narrow else INT64)
        with self.function.nested() as block:
            yield self._visit_with(node.loop_var, [counter], node.body)
        start, test = f"{counter.declaration(counter.text)} = {first.text}", infix(counter, "<", end, BOOL).text
        self.function.attach(f"for ({start}; {test}; ++{counter.text})", block)

    def _parallel(self, node: For, first: Code, extent: Code) -> Steps[None]:
        """Move a loop into a function of its own, which gets the values that it needs in slots."""
        values, unit = self.values, self.values.unit
        task = Statements(Expressions(unit, self.ranges, values.reports, True), self._returns_status, self._lent)
        captured = [first]
        start = task.add_parameter("first", Code("", INT64))
        for var in collect(node.body, Var):
            if var in values.variables and var is not node.loop_var:
                lanes = values.variables[var]
                captured += lanes
                task.values.variables[var] = [
                    task.add_parameter(var.name, lane, lane.text in self._distinct) for lane in lanes
                ]
        begin, end = (infix(start, "+", Code(name, INT64), INT64) for name in ("begin", "end"))
        yield task._count(node, begin, end, False)
        name = f"{KERNEL_PREFIX}_task{len(unit.definitions)}"
        task._finish(f"{name}_body", {"begin": "int64_t begin", "end": "int64_t end"})
        head = f"static int32_t {name}(void *closure, Runtime *runtime, int64_t begin, int64_t end)"
        task.define_entry(head, f"{name}_body", "((Slot *)closure)", ["begin", "end"])
        slots = self.function.new_name("closure")
        self.function.emit(f"Slot {slots}[] = {{{', '.join(map(values.to_slot, captured))}}};")
        values.return_if_failed(f"{extent.text} > 0 ? runtime->parallel(runtime, {name}, {slots}, {extent.text}) : 0")

    def _allocate(self, node: Allocate) -> Steps[None]:
        var, dtype = node.buffer_var, get_dtype(node.dtype)
        if node.scope == "register":
            zero = literal(0, dtype.element)
            self.values.registers[var] = [self.function.declare(var.name, zero, "") for _ in range(dtype.lanes)]
            yield self.visit(node.body)
            del self.values.registers[var]
            return
        size = max(self.ranges.greatest_bytes(node), dtype.itemsize)
        with self.function.nested() as block:
            frame_limit = _FRAME_BYTES if self.values.has_runtime else _STANDALONE_FRAME_BYTES
            if self._frame_bytes + size <= frame_limit and var not in self._lent:
                yield self._on_stack(node, size)
            elif self.values.has_runtime:
                yield self._in_arena(node)
            else:
                yield self._in_workspace(node, size)
        self.function.attach("", block)

    def _on_stack(self, node: Allocate, size: int) -> Steps[None]:
        name, element = self.function.new_name(node.buffer_var.name), get_dtype(node.dtype).element
        # Compilers warn when they cannot see that each element is written before it is read.
        initializer = " = {0}" if size <= _STANDALONE_FRAME_BYTES else ""
        self.function.emit(f"{c_type(element)} {name}[{size // element.itemsize}]{initializer};", name)
        self._distinct.add(name)
        self._frame_bytes += size
        yield self._visit_with(node.buffer_var, [Code(name, HANDLE, pointee=c_type(element))], node.body)
        self._frame_bytes -= size

    def _in_workspace(self, node: Allocate, size: int) -> Steps[None]:
        offset = self._workspace_used
        self._workspace_used += -(-size // WORKSPACE_ALIGNMENT) * WORKSPACE_ALIGNMENT
        self.workspace_bytes = max(self.workspace_bytes, self._workspace_used)
        if self.workspace_bytes > MAX_WORKSPACE_BYTES:
            raise TVMValueError(
                f"standalone C needs a constant size below 2 GiB for {node.buffer_var.name!r}, got {node.extents}"
            )
        yield self._visit_with(node.buffer_var, [self._typed(node, f"(void *)(workspace + {offset})")], node.body)
        self._workspace_used = offset

    def _in_arena(self, node: Allocate) -> Steps[None]:
        size = literal(get_dtype(node.dtype).itemsize, INT64)
        for extent in (*node.extents, cast(node.condition, INT64)):
            factor = self.values.scalar(extent)
            if size.constant is not None and factor.constant is not None:
                size = literal(min(size.constant * max(factor.constant, 0), 2**62), INT64)
            elif factor.constant != 1:
                size = self.values.arithmetic.helper("size", INT64, size, factor)
        pointer = self._typed(node, f"runtime->allocate(runtime, {size.text})")
        self.values.check(pointer, out_of_memory(node))
        yield self._visit_with(node.buffer_var, [pointer], node.body)
        self.function.emit(f"runtime->release(runtime, {pointer.text});")

    def _typed(self, node: Allocate, address: str) -> Code:
        value = Code(address, HANDLE, pointee=c_type(node.dtype))
        pointer = self.function.declare(node.buffer_var.name, value, "restrict ")
        self._distinct.add(pointer.text)
        return pointer
