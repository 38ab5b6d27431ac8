"""What the StableHLO operators that take a region share, since they are written as loops."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.shapes import Index, flatten_index
from tvmlite._te.ir_builder import IRBuilder
from tvmlite._te.tensor import Tensor

# It takes the values so far and the next ones, one of each operand, and returns the new values so far.
Combine = Callable[[Sequence[Any], Sequence[Any]], Sequence[PrimExpr]]


@contextmanager
def loop_nest(ib: IRBuilder, extents: Sequence[Size]) -> Iterator[Index]:
    """Run the body for each index of a shape, in row-major order."""
    with ExitStack() as loops:
        loops.enter_context(ib.new_scope())
        yield [loops.enter_context(ib.for_range(0, extent)) for extent in extents]


def at(index: Sequence[Any], tensor: Tensor) -> PrimExpr:
    """Return where the storage of `tensor` holds the element `index`."""
    return flatten_index(index, tensor.shape)
