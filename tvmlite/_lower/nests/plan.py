"""A stage as it will run: its region, its storage, its reads and its statement."""

from collections.abc import Iterator, Sequence
from typing import Any

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.buffer import Buffer, decl_buffer
from tvmlite._core.ir.expr import Let, PrimExpr, ProducerLoad
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._core.ir.stmt import NOTHING, Stmt
from tvmlite._core.ir.walk import collect, uses
from tvmlite._lower.loops import Loop
from tvmlite._lower.nests.nest import Nest
from tvmlite._lower.nests.region import Access, Span
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Tensor

Reads = Iterator[tuple[Tensor, Access]]


class Realization:
    """A stage computed over `regions`, one for each output, in each iteration of `loop`, or once if that is None."""

    nest: Nest | None = None

    def __init__(self, stage: Stage, loop: Loop | None, regions: list[list[Span]], kernel: Any) -> None:
        self.stage, self.loop, self.regions, self.kernel = stage, loop, regions, kernel
        self.analyzer: Analyzer = kernel.analyzer
        self.buffers = [
            kernel.argument_buffers.get(tensor) or self._own_buffer(tensor, spans)
            for tensor, spans in zip(stage.op.all_outputs(), regions)
        ]
        self.stmt: Stmt = NOTHING

    def _own_buffer(self, tensor: Tensor, spans: list[Span]) -> Buffer:
        shape = [span.capacity for span in spans]
        aligned = [self.stage.iter_var_attrs.get(axis) for axis in getattr(self.stage.op, "_axis", ())]
        strides: list[PrimExpr] = []
        if any(attributes and attributes.dim_align_factor for attributes in aligned):
            stride = as_index(1)
            for size, attributes in zip(reversed(shape), reversed(aligned)):
                if attributes and attributes.dim_align_factor:
                    stride = stride + (attributes.dim_align_offset - stride) % attributes.dim_align_factor
                strides.insert(0, self.analyzer.simplify(stride))
                stride = stride * size
        name = self.stage.origin_op.output(tensor.value_index).name if not self.stage.is_added else tensor.name
        return decl_buffer(shape, tensor.dtype, name, strides=strides, scope=self.stage.scope)

    def place_of(self, output: int, indices: Sequence[PrimExpr]) -> tuple[Buffer, list[PrimExpr]]:
        """Return the buffer of an output, and where in it an element is."""
        return self.buffers[output], [
            index if is_const(span.min, 0) else index - span.min for index, span in zip(indices, self.regions[output])
        ]

    def reads(self) -> Reads:
        """Yield the tensors that this stage reads, and where."""
        return iter(())

    def assemble(self) -> Stmt:
        """Return the statement. All producers have storage by now, and those attached here have statements."""
        return NOTHING


def reads_in(nodes: Any, loop: Loop | None) -> Reads:
    found = collect(nodes, (ProducerLoad, Let))
    # The variable of a Let has no value where a producer is computed, so an index that uses it may be anything.
    local = {node.var for node in found if isinstance(node, Let)}
    for load in found:
        if isinstance(load, ProducerLoad):
            yield load.producer, Access([None if local and uses(i, local) else i for i in load.indices], loop)
