"""The ways to build one kernel of a model: the width of its weights' panels, and then the scheduler's choices."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy

from tvmlite._core.ir.structural import structural_hash
from tvmlite._deploy.records import applied_records
from tvmlite._graph.ir.nodes import Constant
from tvmlite._graph.passes.kernels import FusedKernel, Kernel, Launch
from tvmlite._schedule.auto import Choices, Chooser
from tvmlite._targets.machine import Machine
from tvmlite._targets.target import Target
from tvmlite._te.operations import ComputeOp
from tvmlite._te.tensor import Tensor, post_order_ops

Tuned = Mapping[Kernel, Choices]

_VECTORS_IN_A_PANEL = (2, 3, 4, 1, 6, 8)


def computation_key(outputs: Sequence[Tensor]) -> str:
    """Return what all processes call a computation. Its names do not count."""
    return f"{structural_hash(list(outputs), map_free_vars=True) % 2**64:016x}"


class KernelSpace:
    """A kernel with all its `launches`. `own_weights` are the panels that it reads, if nothing else does."""

    def __init__(self, launches: list[Launch], own_weights: list[Constant], machine: Machine) -> None:
        self.kernel, self.launches, self._weights, self._machine = launches[0].kernel, launches, own_weights, machine

    @cached_property
    def outputs(self) -> list[Tensor]:
        return self.kernel.define()[1]

    @property
    def key(self) -> str:
        return computation_key(self.outputs)

    @property
    def is_heavy(self) -> bool:
        """Whether it has a reduction."""
        ops = post_order_ops([output.op for output in self.outputs])
        return any(isinstance(op, ComputeOp) and op.is_reduction for op in ops)

    def _width(self, chooser: Chooser) -> int | None:
        """Return another width for the panels, if one is chosen."""
        if not self._weights or (layout := self.kernel.panels) is None:
            return None
        array = self._weights[0].array
        widths = (vectors * self._machine.lanes(array.dtype.name) for vectors in _VECTORS_IN_A_PANEL)
        width = chooser.pick("width", (array.shape[-1], *(width for width in widths if width <= layout.channels)))
        return None if width == array.shape[-1] else width

    def in_width(self, chooser: Chooser) -> FusedKernel:
        """Return the kernel for the panels that `chooser` picks."""
        width = self._width(chooser)
        return self.kernel if width is None else self.kernel.with_panels(width)

    def variant(self, choices: Choices) -> FusedKernel:
        return replace(self.in_width(Chooser(choices)), choices=tuple(sorted(choices.items())))

    def weights(self, choices: Choices) -> dict[Constant, numpy.ndarray]:
        """Return the arrays that take the place of some constants, for that variant."""
        layout, width = self.kernel.panels, self._width(Chooser(choices))
        if layout is None or width is None:
            return {}
        return {weight: Constant(layout.recut(weight.array, width)).array for weight in self._weights}


def kernel_spaces(launches: Sequence[Launch], machine: Machine) -> dict[Kernel, KernelSpace]:
    reads = Counter(port.node for launch in launches for port in launch.inputs)
    by_kernel = defaultdict(list)
    for launch in launches:
        by_kernel[launch.kernel].append(launch)

    def own_weights(kernel: FusedKernel) -> list[Constant]:
        layout = kernel.panels
        as_panels = Counter(launch.inputs[layout.position].node for launch in by_kernel[kernel] if layout)
        are_own = all(isinstance(node, Constant) and reads[node] == count for node, count in as_panels.items())
        return list(as_panels) if are_own else []

    return {kernel: KernelSpace(own, own_weights(kernel), machine) for kernel, own in by_kernel.items()}


def recorded_choices(spaces: Mapping[Kernel, KernelSpace], target: Target) -> Tuned:
    """Return the choices of the innermost applied log that knows each kernel."""
    tuned, missing, logs = {}, [], applied_records()
    for kernel, space in spaces.items():
        key = space.key
        found = (choices for records in logs if (choices := records.choices_for(key, target)) is not None)
        if (choices := next(found, None)) is not None:
            tuned[kernel] = choices
        elif space.is_heavy:
            missing.append(space.kernel.name)
    if missing:
        logs[0].warn_of_missing(missing)
    return tuned
