"""Turns groups of calls into launches of kernels. Size symbols are renamed, so that equal work is compiled once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, cast

import numpy

from tvmlite._codegen.build import compile_kernels
from tvmlite._core.array_types import is_in_numpy
from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.operators import const
from tvmlite._graph.ir.attributes import map_sizes, value_key
from tvmlite._graph.ir.dataflow import Dataflow, Port
from tvmlite._graph.ir.definitions import Definition, Spec, tensor_spec
from tvmlite._graph.ir.infer_types import application_of, definition_of, type_of
from tvmlite._graph.ir.nodes import Call, Constant, Op
from tvmlite._graph.ir.symbols import Renaming
from tvmlite._graph.ir.types import TensorType
from tvmlite._graph.passes.fuse import Group, Kind, heaviest_first, kind_of, partition
from tvmlite._lower.pipeline import lower_to_function
from tvmlite._ops.base.loops import updating_in_place
from tvmlite._ops.nn.packed import PanelLayout
from tvmlite._runtime.program import Program
from tvmlite._schedule.auto import Chooser, schedule_by_choices
from tvmlite._targets.target import Target
from tvmlite._te.declare import compute, placeholder
from tvmlite._te.schedule import create_schedule
from tvmlite._te.tensor import Tensor, as_list

_MAX_NAME_LENGTH = 60
# It is told how many kernels are done, and how many there are.
Progress = Callable[[int, int], object]


class Kernel(Protocol):
    """Something to compile. Its arguments are arrays, outputs last, and then one integer for each size symbol."""

    def __hash__(self) -> int: ...

    def lower(self, target: Target) -> PrimFunc: ...


def _lower(
    name: str, inputs: list[Tensor], outputs: list[Tensor], symbols: Sequence[Var], target: Target,
    chooser: Chooser | None = None,
) -> PrimFunc:  # fmt: skip
    schedule = schedule_by_choices(create_schedule(outputs), target.machine, chooser)
    return lower_to_function(schedule, [*inputs, *outputs, *symbols], name, lanes=target.machine.lanes("float32"))


class _Operand(NamedTuple):
    """A tensor from outside the group. `scalar` holds the bytes of a constant that is part of the code."""

    spec: Spec
    is_read: bool
    scalar: bytes | None


@dataclass(frozen=True)
class _Member:
    """One call. Its arguments are numbers, or tuples of them, that count the operands and then all results."""

    op: Op
    arguments: tuple[int | tuple[int, ...], ...]
    size_symbols: tuple[Var, ...]
    attribute_key: object
    attributes: dict[str, object] = field(compare=False)
    definition: Definition = field(compare=False)


@dataclass(frozen=True)
class FusedKernel:
    """The computation of a group. One that is `in_place` finds the inputs that it updates in its outputs."""

    operands: tuple[_Operand, ...]
    members: tuple[_Member, ...]
    symbols: tuple[Var, ...]
    in_place: bool
    # The position of the member that does most of the work.
    heaviest: int
    # The answers to the scheduler's questions, where they are not its own.
    choices: tuple[tuple[str, str], ...] = ()

    @property
    def name(self) -> str:
        """Its operators in their order. If they are too many, the heaviest still shows."""
        names = [member.op.name.replace(".", "_") for member in self.members]
        shows_heaviest = len("_".join(names[: self.heaviest + 1])) <= _MAX_NAME_LENGTH
        return "_".join(names if shows_heaviest else names[self.heaviest :])[:_MAX_NAME_LENGTH]

    def without_scalars(self) -> "FusedKernel":
        """Return what kernels have in common that differ only in the scalars that are part of their code."""
        return replace(self, operands=tuple(operand._replace(scalar=None) for operand in self.operands))

    @property
    def panels(self) -> PanelLayout | None:
        """The weight that the kernel reads in panels, if there is one."""
        for member in self.members:
            if (axis := member.definition.operator.panel_axis) is not None:
                position = sum(operand.is_read for operand in self.operands[: cast(int, member.arguments[1])])
                return PanelLayout(position, axis, cast(int, member.attributes["channels"]))
        return None

    def with_panels(self, width: int) -> "FusedKernel":
        """Return the kernel that reads its `panels` in another width."""
        layout, operands = cast(PanelLayout, self.panels), list(self.operands)
        place = [number for number, operand in enumerate(operands) if operand.is_read][layout.position]
        dtype, shape = operands[place].spec
        operands[place] = operands[place]._replace(spec=(dtype, layout.shape(shape, width)))
        return replace(self, operands=tuple(operands))

    def define(self) -> tuple[list[Tensor], list[Tensor]]:
        """Return the placeholders of the arrays that the kernel reads, and its outputs."""
        tensors = [_declare(operand, f"p{position}") for position, operand in enumerate(self.operands)]
        inputs = [tensor for tensor, operand in zip(tensors, self.operands) if operand.is_read]
        for member in self.members:
            arguments = [tensors[a] if isinstance(a, int) else [tensors[i] for i in a] for a in member.arguments]
            with updating_in_place() if self.in_place else nullcontext():
                outputs = as_list(member.definition.apply(arguments, member.attributes, member.size_symbols))
            tensors.extend(outputs)
        return inputs, outputs

    def lower(self, target: Target) -> PrimFunc:
        chooser = Chooser(dict(self.choices)) if self.choices else None
        return _lower(self.name, *self.define(), self.symbols, target, chooser)


def _declare(operand: _Operand, name: str) -> Tensor:
    dtype, shape = operand.spec
    if operand.scalar is None:
        return placeholder(shape, dtype, name)
    value = const(numpy.frombuffer(operand.scalar, dtype).item(), dtype)
    return compute((), lambda: value, name)


@dataclass(frozen=True)
class DefinitionKernel:
    """One definition as it stands: its outputs, or with `sizes_only` the sizes that values decide."""

    definition: Definition
    symbols: tuple[Var, ...]
    sizes_only: bool = False

    @property
    def outputs(self) -> list[Tensor]:
        return as_list(self.definition.sizes) if self.sizes_only else self.definition.outputs

    @property
    def inputs_read(self) -> list[int]:
        return self.definition.inputs_read_by(self.outputs) if self.sizes_only else self.definition.inputs_read

    def lower(self, target: Target) -> PrimFunc:
        name = self.definition.form.op.name.replace(".", "_") + ("_sizes" if self.sizes_only else "")
        return _lower(name, [self.definition.inputs[i] for i in self.inputs_read], self.outputs, self.symbols, target)


class Launch(NamedTuple):
    """A kernel, with the tensors that it reads and writes, and the sizes that its symbols stand for."""

    kernel: FusedKernel
    inputs: list[Port]
    outputs: list[Port]
    sizes: list[PrimExpr]


def _scalar(port: Port) -> bytes | None:
    node = port.node
    if isinstance(node, Constant) and node.array.ndim == 0 and is_in_numpy(node.array.dtype.name):
        return node.array.tobytes()
    return None


def updated_by(call: Call, flow: Dataflow) -> list[Port]:
    """Return the tensors that an operator gives back with a part changed. Such a call is a group of its own."""
    return [flow.inputs(call)[position] for position in definition_of(call).inputs_updated]


def describe(group: Group, flow: Dataflow, inline_scalars: bool = True, in_place: bool = False) -> Launch:
    """Return the kernel that computes `group`, and its arguments.

    With `in_place`, the caller puts what the group updates into the outputs.
    """
    updated = definition_of(group.root).inputs_updated if in_place else []
    inside, renaming = set(group.calls), Renaming()
    inline_scalars = inline_scalars and kind_of(group.root) is not Kind.OPAQUE
    is_read: dict[Port, bool] = {}
    for call in group.calls:
        read = set(definition_of(call).inputs_read).difference(updated)
        for position, port in enumerate(flow.inputs(call)):
            if port.node not in inside:
                is_read[port] = is_read.get(port, False) or position in read
    operands = []
    for port in is_read:
        scalar = _scalar(port) if inline_scalars else None
        operands.append(_Operand(tensor_spec(port.type, renaming), is_read[port] and scalar is None, scalar))
    numbers = {port: number for number, port in enumerate([*is_read, *flow.all_ports(group.calls)])}
    members = tuple(_member(call, flow, numbers, renaming) for call in group.calls)
    heaviest = group.calls.index(heaviest_first(group.calls)[0])
    kernel = FusedKernel(tuple(operands), members, tuple(renaming.originals), bool(updated), heaviest)
    inputs = [port for port, operand in zip(is_read, operands) if operand.is_read]
    return Launch(kernel, inputs, flow.ports(group.root), list(renaming.originals.values()))


def _member(call: Call, flow: Dataflow, numbers: dict[Port, int], renaming: Renaming) -> _Member:
    application = application_of(call)
    arguments: list[int | tuple[int, ...]] = []
    for argument in call.args:
        tensors = tuple(numbers[port] for port in flow.ports(argument))
        arguments.append(tensors[0] if isinstance(type_of(argument), TensorType) else tensors)
    attributes = {name: map_sizes(value, renaming.expression) for name, value in call.attrs.items()}
    sizes = tuple(map(renaming.symbol, application.sized_by_values))
    key = value_key(tuple(attributes.items()))
    return _Member(call.op, tuple(arguments), sizes, key, attributes, application.definition)


class StraightLine:
    """A graph of static shapes without control flow, as the `launches` that compute it, in order."""

    def __init__(self, flow: Dataflow, fuse: bool, inline_scalars: bool = True) -> None:
        self.launches: list[Launch] = []
        self._owners: dict[Port, Port] = {}
        for group in filter(None, map(partition(flow, fuse).get, flow.order)):
            if group.is_view:
                self._owners[Port(group.root, 0)] = self.owner(flow.inputs(group.root)[0])
            else:
                self.launches.append(describe(group, flow, inline_scalars))

    def owner(self, port: Port) -> Port:
        """Return the tensor whose memory `port` is. A view needs no launch, and has none of its own."""
        return self._owners.get(port, port)


def compile_all(kernels: Sequence[Kernel], target: Target, progress: Progress | None = None) -> list[Program]:
    """Compile kernels together."""

    def lowered() -> Iterator[PrimFunc]:
        for done, kernel in enumerate(kernels, 1):
            yield kernel.lower(target)
            if progress is not None:
                progress(done, len(kernels))

    return compile_kernels(lowered(), target) if kernels else []
