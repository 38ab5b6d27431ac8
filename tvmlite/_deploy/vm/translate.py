"""Translates typed, optimised functions into instructions for the virtual machine.

Tuples and views exist only here. At run time a tensor is an address, and each size is a register of its own, which a
parameter, a call, or a shape function fills. A size is computed, and a condition checked, once on each path.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._core.ir.expr import Var as Symbol
from tvmlite._core.ir.intrinsics import quoted
from tvmlite._core.ir.ir_module import GlobalVar
from tvmlite._core.ir.operators import as_index
from tvmlite._core.run.vm import ADDRESS_REGISTER, Opcode
from tvmlite._core.trampoline import Steps, run
from tvmlite._deploy.vm import bytecode
from tvmlite._deploy.vm.bytecode import Array, Instruction, Label, Memo, Operand, Routine, Site, Storage, number
from tvmlite._deploy.vm.closures import Closure
from tvmlite._deploy.vm.run_order import RunOrder
from tvmlite._deploy.vm.shape_functions import shape_function
from tvmlite._graph.ir.dataflow import Dataflow, Port
from tvmlite._graph.ir.infer_types import application_of, callees, callees_first
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, If, Let, is_function_call, is_operator_call
from tvmlite._graph.ir.scopes import Scope
from tvmlite._graph.ir.types import is_dynamic
from tvmlite._graph.passes.fuse import Group, is_sized_by_values
from tvmlite._graph.passes.inline import unbound
from tvmlite._graph.passes.kernels import DefinitionKernel, Kernel, Launch, describe, updated_by
from tvmlite._ops.base.shapes import replaced
from tvmlite._te.tensor import Requirement

REGISTER_BYTES = 8
# A scalar in a kernel's code is faster than one in memory, but makes another kernel to compile.
_MOST_VARIANTS = 8


class ModuleCode:
    """The instructions of some functions, and the tables that they refer to. Each table maps an entry to its number."""

    def __init__(self, functions: dict[str, Function], fuse: bool) -> None:
        self.numbers = {name: position for position, name in enumerate(functions)}
        self.routines = [Routine() for _ in functions]
        self.kernels: dict[Kernel, int] = {}
        self.launches: list[Launch] = []
        self.constants: dict[Constant, int] = {}
        self.messages: dict[str, int] = {}
        # For each kernel, the type of what it gives where it is first used.
        self.kernel_results: list[str] = []
        self.sites: list[Site] = []
        self._variants: Counter[Kernel] = Counter()
        for name, function in functions.items():
            order = RunOrder(function, cache(partial(_is_recursive, name, functions)), fuse)
            pending = [(function, Closure(self.numbers[name], [], []))]
            while pending:
                pending.extend(_RoutineCompiler(self, order, *pending.pop()).compile())
        for routine in self.routines:
            routine.plan_memory()

    def launch_of(self, group: Group, flow: Dataflow) -> Launch:
        """Describe `group` with its scalars in the code, unless too many kernels differ in those alone."""
        launch = describe(group, flow, in_place=True)
        if launch.kernel in self.kernels:
            return launch
        common = launch.kernel.without_scalars()
        self._variants[common] += 1
        if self._variants[common] <= _MOST_VARIANTS:
            return launch
        return describe(group, flow, inline_scalars=False, in_place=True)


def _is_recursive(name: str, functions: dict[str, Function]) -> bool:
    return name in callees_first(functions, callees(functions[name]))[0]


def _number_in(table: dict[Any, int], entry: object) -> int:
    return table.setdefault(entry, len(table))


class _RoutineCompiler:
    def __init__(self, module: ModuleCode, order: RunOrder, function: Function, closure: Closure) -> None:
        self.module, self.order, self.function, self.closure = module, order, function, closure
        self.flow, self.closures, self.invariants = order.flow, order.closures, order.invariants
        self.code = module.routines[closure.number]
        self.tensors: dict[Port, Storage] = {}
        # What is known on the current path. A branch adds to these, and takes that back at its end.
        self.sizes: dict[PrimExpr, Operand] = {}
        self.checked: dict[PrimExpr, Any] = {}
        # The memory that a remembered stretch has filled, and that nothing after it has read yet.
        self.memo_of: dict[Storage, Memo] = {}
        # The calls that are being emitted.
        self.calls: Sequence[Call] = ()
        self.inner_functions: list[tuple[Function, Closure]] = []

    def compile(self) -> list[tuple[Function, Closure]]:
        """Emit the function, and return the inner ones that are left to do."""
        self._prologue()
        run(self._scope(self.flow.scopes.inner[self.function][0], is_tail=True))
        return self.inner_functions

    def _emit(
        self, opcode: Opcode | None, *fields: object, reads: Sequence[object] = (), writes: Sequence[Storage] = ()
    ) -> None:
        storages = [item for item in reads if isinstance(item, Storage)]
        for storage in storages:
            if storage in self.memo_of:
                self.memo_of.pop(storage).keep(storage)
        self.code.instructions.append(Instruction(opcode, fields, storages, writes))

    def _storage(self, port: Port) -> Storage:
        if isinstance(port.node, Constant):
            return Storage(Operand(~_number_in(self.module.constants, port.node)))
        if port not in self.tensors:
            raise unbound(port.node)
        return self.tensors[port]

    def _size(self, size: PrimExpr) -> Operand:
        return number(size.value) if isinstance(size, IntImm) else self.sizes[size]

    def _array(self, port: Port) -> Array:
        return self._storage(port), [self._size(size) for size in port.type.shape]

    def _hand_over(self, ports: Iterable[Port]) -> list[Storage | Operand]:
        """Return the operands that pass tensors to other code: of each, its memory and its extents."""
        passed: list[Storage | Operand] = []
        for storage, extents in map(self._array, ports):
            # It may outlive this call, and so the workspace.
            storage.nbytes = None
            passed += [storage, *extents]
        return passed

    def _reserve(self, ports: Sequence[Port]) -> list[Array]:
        """Return registers, one after another, in which `_hand_over` can leave these tensors."""
        rows = [self.code.registers(1 + len(port.type.shape)) for port in ports]
        return [(Storage(row[0]), row[1:]) for row in rows]

    def _adopt(self, ports: Sequence[Port], arrays: Sequence[Array]) -> None:
        for port, (storage, extents) in zip(ports, arrays):
            self.tensors[port] = storage
            for size, extent in zip(port.type.shape, extents):
                if not isinstance(size, IntImm):
                    self.sizes.setdefault(size, extent)

    def _prologue(self) -> None:
        ports = self.flow.all_ports(self.function.params)
        own, captured = self._reserve(ports), self._reserve(self.closure.ports)
        self.sizes.update(zip(self.closure.symbols, self.code.registers(len(self.closure.symbols))))
        self._adopt(self.closure.ports, captured)
        self.tensors.update((port, storage) for port, (storage, _) in zip(ports, own))
        self._emit(None, writes=[storage for storage, _ in (*own, *captured)])
        given = [(p, axis, extent) for p, (_, extents) in zip(ports, own) for axis, extent in enumerate(extents)]
        for port, axis, extent in given:
            if isinstance(port.type.shape[axis], Symbol):
                self.sizes.setdefault(port.type.shape[axis], extent)
        self._compute_sizes([], [port.type.shape[axis] for port, axis, _ in given])
        for port, axis, extent in given:
            size = port.type.shape[axis]
            if self._size(size) != extent:
                kind, wanted = (quoted(text)[1:-1] for text in (repr(port.node.checked_type), f"{size} = "))
                text = f"the argument {quoted(port.node.name_hint)} must be {kind}: expected "
                text += f"{'' if isinstance(size, IntImm) else wanted}{{1}} on axis {axis}, got {{0}}"
                self._emit(Opcode.CHECK, _number_in(self.module.messages, text), extent, self._size(size))

    def _scope(self, scope: Scope, is_tail: bool) -> Steps[None]:
        nodes = self.order.of(scope)
        last: Any = scope.last() if is_tail else None
        ends_in_jump = isinstance(last, If) or (is_function_call(last) and not self.invariants.starts_loop(last))
        for loop, stretch in self.invariants.stretches(nodes[: nodes.index(last)] if ends_in_jump else nodes):
            if loop is not None and any(map(self._does_work, stretch)):
                yield self._remembered(stretch, loop)
            else:
                yield self._nodes(stretch)
        if isinstance(last, If):
            yield self._if(last, is_tail=True)
        elif ends_in_jump:
            self._call(last, is_tail=True)
        elif is_tail:
            results = self._hand_over(self.flow.ports(scope.result))
            self._emit(Opcode.RETURN, results, reads=results)

    def _does_work(self, node: Expr) -> bool:
        if node in self.order.groups:
            return not self.order.groups[node].is_view
        return isinstance(node, If) or is_function_call(node)

    def _nodes(self, nodes: Sequence[Expr]) -> Steps[None]:
        for node in nodes:
            if node in self.order.groups:
                self._group(self.order.groups[node])
            elif isinstance(node, Function):
                self.module.routines.append(Routine())
                closure = self.closures.close(node, len(self.module.routines) - 1, self.sizes)
                self.inner_functions.append((node, closure))
            elif isinstance(node, Let):
                self._adopt(self.flow.ports(node), [self._array(port) for port in self.flow.ports(node.body)])
            elif isinstance(node, If):
                yield self._if(node, is_tail=False)
            elif is_function_call(node):
                self._call(node, is_tail=False)

    def _remembered(self, nodes: Sequence[Expr], loop: Function) -> Steps[None]:
        """Emit code that only the first trip to reach it runs. The later trips of `loop` recall what it left."""
        memo, end, instructions = Memo(), Label(), self.code.instructions
        instructions.append(Instruction(Opcode.RECALL, (end, memo.registers), writes=memo.tensors))
        first_instruction, first_register, known_sizes = len(instructions), self.code.register_count, len(self.sizes)
        yield self._nodes(nodes)
        new_sizes = islice(reversed(self.sizes.values()), len(self.sizes) - known_sizes)
        memo.registers.extend(dict.fromkeys(size for size in new_sizes if size.base >= first_register))
        self.memo_of.update((storage, memo) for item in instructions[first_instruction:] for storage in item.writes)
        fields = end, memo.registers, self.closures.of[loop].number
        instructions.append(Instruction(Opcode.REMEMBER, fields, reads=memo.tensors))
        self._emit(None, end)

    def _if(self, node: If, is_tail: bool) -> Steps[None]:
        ports = [] if is_tail else self.flow.ports(node)
        otherwise, end = Label(), Label()
        results, condition = self._reserve(ports), self._storage(self.flow.ports(node.cond)[0])
        self._emit(Opcode.BRANCH, otherwise, condition, reads=[condition])
        for scope in self.flow.scopes.inner[node]:
            known = [(table, len(table)) for table in (self.sizes, self.checked)]
            yield self._scope(scope, is_tail)
            for port, (storage, extents) in zip(self.flow.ports(scope.result), results):
                self._move(port, storage, extents)
            for table, count in known:
                while len(table) > count:
                    table.popitem()
            if scope is self.flow.scopes.inner[node][0]:
                self._emit(Opcode.JUMP, end)
                self._emit(None, otherwise)
        self._emit(None, end)
        self._adopt(ports, results)

    def _move(self, port: Port, storage: Storage, extents: Sequence[Operand]) -> None:
        source, *sizes = self._hand_over([port])
        self._emit(Opcode.MOVE, storage.operand.base, source, reads=[source], writes=[storage])
        for extent, size in zip(extents, sizes):
            self._emit(Opcode.MOVE, extent.base, size)

    def _call(self, call: Call, is_tail: bool) -> None:
        callee = self.closures.callee(call)
        if isinstance(callee, GlobalVar):
            closure = Closure(self.module.numbers[callee.name_hint], [], [])
        else:
            closure = self.closures.of[callee]
        arguments = [*self._hand_over([*self.flow.inputs(call), *closure.ports]), *map(self._size, closure.symbols)]
        if is_tail:
            self._emit(Opcode.TAIL_CALL, closure.number, arguments, reads=arguments)
            return
        first, results = self.code.register_count, self._reserve(self.flow.ports(call))
        self._emit(Opcode.CALL, closure.number, arguments, first, reads=arguments, writes=[s for s, _ in results])
        if self.invariants.starts_loop(call):
            self._emit(Opcode.FORGET, closure.number)
        self._adopt(self.flow.ports(call), results)

    def _launch(self, kernel: Kernel, arrays: list[Any], sizes: Iterable[PrimExpr], result: object = "") -> None:
        if kernel not in self.module.kernels:
            self.module.kernel_results.append(str(result))
        arguments = bytecode.KernelArguments(arrays, [self._size(size) for size in sizes])
        self.module.sites.append(Site(_number_in(self.module.kernels, kernel), self.calls))
        self._emit(Opcode.KERNEL, self.module.sites[-1], arguments, reads=[data for data, _ in arrays])

    def _size_vector(self, sizes: Sequence[PrimExpr]) -> tuple[Operand, list[Operand]]:
        """Give `sizes` registers, and return those as an array for a kernel to fill."""
        address = Operand(ADDRESS_REGISTER, REGISTER_BYTES * self.code.register_count)
        self.sizes.update(zip(sizes, self.code.registers(len(sizes))))
        return address, [number(len(sizes))]

    def _compute_sizes(self, requirements: Iterable[Requirement], sizes: Iterable[PrimExpr]) -> None:
        unchecked = {test: (test, text) for test, text in requirements if test not in self.checked}
        missing = list(dict.fromkeys(size for size in sizes if not isinstance(size, IntImm) and size not in self.sizes))
        if unchecked or missing:
            kernel, arguments = shape_function(list(unchecked.values()), missing, self.sizes)
            self.checked.update(dict.fromkeys(unchecked))
            self._launch(kernel, [self._size_vector(missing)], arguments)

    def _size_by_values(self, call: Call) -> None:
        application = application_of(call)
        given = {s: size for s, size in application.originals.items() if s not in application.definition.size_symbols}
        kernel, ports = DefinitionKernel(application.definition, tuple(given), sizes_only=True), self.flow.inputs(call)
        self._compute_sizes([], given.values())
        inputs = [self._array(ports[position]) for position in kernel.inputs_read]
        self._launch(kernel, [*inputs, self._size_vector(application.sized_by_values)], given.values())

    def _group(self, group: Group) -> None:
        self.calls = group.calls
        if is_operator_call(group.root, "cache.append"):
            self._append(group.root)
            return
        for call in filter(is_sized_by_values, group.calls):
            self._size_by_values(call)
        outputs = self.flow.ports(group.root)
        requirements = [item for call in group.calls for item in application_of(call).requirements()]
        extents = [size for port in outputs for size in port.type.shape]
        if group.is_view:
            self._compute_sizes(requirements, extents)
            self.tensors[outputs[0]] = self._storage(self.flow.inputs(group.root)[0])
            return
        self.module.launches.append(self.module.launch_of(group, self.flow))
        kernel, inputs, _, sizes = self.module.launches[-1]
        self._compute_sizes(requirements, [*extents, *sizes])
        updated = updated_by(group.root, self.flow)
        for port, source in zip(outputs, updated):
            self._copy(source, port)
        for port in outputs[len(updated) :]:
            self._allocate(port)
        self._launch(kernel, [self._array(port) for port in (*inputs, *outputs)], sizes, group.root.checked_type)

    def _append(self, call: Call) -> None:
        """Emit the instruction that extends a cache, and that decides its capacity."""
        (port,), (past, new, *starts), axis = self.flow.ports(call), self.flow.inputs(call), call.attrs.axis
        shape = replaced(port.type.shape, {axis: as_index(call.attrs.length)})
        self._compute_sizes(application_of(call).requirements(), shape)
        address, self.sizes[port.type.shape[axis]] = self.code.registers(2)
        storage = self.tensors[port] = Storage(address)
        factors = [number(get_dtype(port.type.dtype).itemsize), *map(self._size, shape)]
        parts = [self._storage(past), self._size(past.type.shape[axis]), self._storage(new)]
        parts += [self._size(new.type.shape[axis]), self._storage(starts[0])] if starts else []
        opcode = Opcode.INSERT if starts else Opcode.APPEND
        self._emit(opcode, address.base, factors, axis, call.attrs.number, *parts, reads=parts, writes=[storage])

    def _allocate(self, port: Port) -> None:
        nbytes = None if is_dynamic(port.type) else port.type.nbytes
        storage = self.tensors[port] = Storage(self.code.registers(1)[0], nbytes)
        self._emit(Opcode.ALLOCATE, storage.operand.base, self._factors(port), writes=[storage])

    def _copy(self, source: Port, port: Port) -> None:
        """Give `port` the elements of `source`. The planner spares the copy if it can."""
        original, *_ = self._hand_over([source])
        storage = self.tensors[port] = Storage(self.code.registers(1)[0])
        self._emit(Opcode.COPY, storage.operand.base, self._factors(port), original, reads=[original], writes=[storage])

    def _factors(self, port: Port) -> list[Operand]:
        """Return the operands whose product is the size of a tensor in bytes."""
        return [number(get_dtype(port.type.dtype).itemsize), *map(self._size, port.type.shape)]
