"""The instructions of the virtual machine, before their memory has a place and their jumps an address."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy

from tvmlite._core.run.staging import ALIGNMENT
from tvmlite._core.run.vm import FIRST_ARGUMENT, ZERO_REGISTER, Opcode
from tvmlite._deploy.planner import Block, lifetimes, place
from tvmlite._runtime.signature import ArrayParam, ScalarParam, Signature, Symbol

# A larger tensor is allocated when its turn comes, so that one in a branch that is not taken costs nothing.
LARGEST_IN_WORKSPACE = 1 << 26
# The start and the register count of each routine.
Table = list[tuple[int, int]]


class Operand(NamedTuple):
    """A register, or with a negative `base` the address of a constant, plus an offset."""

    base: int
    offset: int = 0


def number(value: int) -> Operand:
    return Operand(ZERO_REGISTER, value)


@dataclass(eq=False)
class Storage:
    """The memory of a tensor and its views.

    If its size `nbytes` is static and it does not outlive the call, the planner puts it in the function's workspace.
    """

    operand: Operand
    nbytes: int | None = None


@dataclass(eq=False)
class Label:
    address: int = -1


@dataclass(eq=False)
class Site:
    """One launch of a kernel in the code, and the calls of the graph that it serves."""

    kernel: int
    calls: Sequence[Any]
    address: int = -1


@dataclass(eq=False)
class Memo:
    """What a stretch of code leaves in registers for the code after it. Its `tensors` join as they come to be read."""

    registers: list[Operand | Storage] = field(default_factory=list)
    tensors: list[Storage] = field(default_factory=list)

    def keep(self, storage: Storage) -> None:
        # It outlives this call, and so the workspace.
        storage.nbytes = None
        self.registers.append(storage)
        self.tensors.append(storage)


# A tensor in the machine: its memory and its extents.
Array = tuple[Storage, list[Operand]]


class KernelArguments(NamedTuple):
    arrays: Sequence[tuple[Operand | Storage, list[Operand]]]
    scalars: list[Operand]

    def slots(self, signature: Signature) -> list[Operand | Storage]:
        """Return what the kernel's calling convention wants: its parameters, then its size symbols."""
        symbols = [number(0)] * len(signature.symbols)
        for param, (_, extents) in zip(signature.params, self.arrays):
            assert isinstance(param, ArrayParam)
            for size, extent in zip(param.shape, extents):
                if isinstance(size, Symbol):
                    symbols[size.index] = extent
        for param, scalar in zip(signature.params[len(self.arrays) :], self.scalars):
            if isinstance(param, ScalarParam) and param.symbol is not None:
                symbols[param.symbol] = scalar
        return [*(data for data, _ in self.arrays), *self.scalars, *symbols]


class Instruction(NamedTuple):
    """Its fields are numbers, labels, operands, and lists of operands, which get their length before them.

    One without an opcode only marks a place: where its label leads, or where what it writes arrives.
    """

    opcode: Opcode | None
    fields: tuple[Any, ...]
    reads: Sequence[Storage] = ()
    writes: Sequence[Storage] = ()


@dataclass
class Routine:
    """The code of one function of a graph."""

    instructions: list[Instruction] = field(default_factory=list)
    register_count: int = FIRST_ARGUMENT

    def registers(self, count: int) -> list[Operand]:
        """Return new registers that follow one another."""
        self.register_count += count
        return [Operand(register) for register in range(self.register_count - count, self.register_count)]

    def plan_memory(self) -> None:
        """Put static tensors in one workspace, and free each other one after its last use on each path.

        A copy that is the last use of its source becomes a reuse of that memory.
        """
        spans = lifetimes((instruction.reads, instruction.writes) for instruction in self.instructions)
        static = {s: Block(s.nbytes, *span) for s, span in spans.items() if s.nbytes is not None}
        static = {storage: block for storage, block in static.items() if block.size <= LARGEST_IN_WORKSPACE}
        offsets, total = place(list(static.values()), ALIGNMENT)
        planned = []
        if static:
            (workspace,) = self.registers(1)
            planned.append(Instruction(Opcode.ALLOCATE, (workspace.base, [number(1), number(total)])))
            for storage, offset in zip(static, offsets):
                storage.operand = Operand(workspace.base, offset)
        dying = _deaths(self.instructions, spans.keys() - static.keys())
        for instruction, dead in zip(self.instructions, dying):
            if instruction.opcode is Opcode.COPY and instruction.reads[0] in dead:
                planned.append(instruction._replace(opcode=Opcode.REUSE))
            elif instruction.opcode is not Opcode.ALLOCATE or instruction.writes[0] not in static:
                planned.append(instruction)
            registers = sorted(storage.operand.base for storage in dead)
            planned.extend(Instruction(Opcode.FREE, (register,)) for register in registers)
        self.instructions = planned


def _deaths(instructions: Sequence[Instruction], counted: Container[Storage]) -> list[set[Storage]]:
    """Return, for each instruction, the `counted` memory to free after it: what no path from there reads.

    What only one branch reads is freed where the other begins. All jumps go forwards, so one walk back finds it all.
    """

    def among_counted(storages: Iterable[Storage]) -> set[Storage]:
        return {storage for storage in storages if storage in counted}

    dying: list[set[Storage]] = [set() for _ in instructions]
    alive: set[Storage] = set()
    targets: dict[Label, tuple[int, set[Storage]]] = {}
    for position, (opcode, fields, reads, writes) in reversed(list(enumerate(instructions))):
        read, written = among_counted(reads), among_counted(writes)
        if opcode in (Opcode.RETURN, Opcode.TAIL_CALL):
            alive = read
        elif opcode is Opcode.JUMP:
            _, alive = targets.pop(fields[0])
        elif opcode in (Opcode.BRANCH, Opcode.RECALL):
            target, alive_there = targets.pop(fields[0])
            before = alive | (alive_there - written) | read
            dying[position], dying[target] = before - alive, before - alive_there
            alive = before
        elif opcode is None and fields:
            targets[fields[0]] = position, alive.copy()
        else:
            dying[position] = (read | written) - alive
            alive -= written
            alive |= read
    return dying


def assemble(routines: Sequence[Routine], signatures: Sequence[Signature]) -> tuple[numpy.ndarray, Table]:
    """Return the words of all the code, and where each routine is."""
    words: list[object] = []
    table = []
    for routine in routines:
        table.append((len(words), routine.register_count))
        for opcode, fields, _, _ in routine.instructions:
            if opcode is None:
                for label in fields:
                    label.address = len(words)
                continue
            if opcode is Opcode.KERNEL:
                site, arguments = fields
                site.address, fields = len(words), (site.kernel, arguments.slots(signatures[site.kernel]))
            words += _words([int(opcode), *fields])
    return numpy.array([word.address if isinstance(word, Label) else word for word in words], "int64"), table


def _words(fields: Iterable[object]) -> Iterator[object]:
    for item in fields:
        if isinstance(item, list):
            yield len(item)
            yield from _words(item)
        elif isinstance(item, Storage):
            yield from item.operand
        elif isinstance(item, Operand):
            yield from item
        else:
            yield item
