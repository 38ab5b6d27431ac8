"""Storage for the stages that are not arguments."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import IntImm, PrimExpr, Var
from tvmlite._core.ir.operators import as_index, maximum
from tvmlite._core.ir.stmt import Allocate, Stmt, sequence
from tvmlite._core.ir.walk import substitute
from tvmlite._lower.loops import Loop
from tvmlite._lower.nests.plan import KernelPlan, PlacedStage
from tvmlite._lower.safety.escapes import lent_to_python

# Smaller buffers keep storage of their own, which may become registers.
_MIN_SHARED_ELEMENTS = 64
# Trying only the blocks that were freed last keeps the search linear, and their memory is the warmest.
_BLOCKS_TRIED = 8


@dataclass(eq=False)
class _Block:
    """One allocation, which tensors whose lives do not overlap may share."""

    data: Var
    dtype: str
    extents: list[PrimExpr]
    scope: str

    @classmethod
    def of(cls, buffer: Buffer) -> "_Block":
        extents = [buffer.shape[0], buffer.strides[0]] if buffer.strides else buffer.shape
        sizes = [max(extent.value, 0) for extent in extents if isinstance(extent, IntImm)]
        if len(sizes) == len(extents):
            size = math.prod(sizes)
            if size * get_dtype(buffer.dtype).itemsize >= 2**62:
                raise TVMValueError(f"cannot allocate {buffer.name!r}: its shape {buffer.shape} has {size} elements")
            extents = [as_index(size)]
        return cls(buffer.data, buffer.dtype, extents, buffer.scope())

    def is_worth_sharing(self) -> bool:
        size = self.extents[0]
        return not isinstance(size, IntImm) or len(self.extents) > 1 or size.value >= _MIN_SHARED_ELEMENTS

    def take_in(self, other: "_Block", analyzer: Analyzer) -> bool:
        """Make room for `other`, if that is sure to work."""
        if len(self.extents) != len(other.extents):
            return False
        if all(isinstance(extent, IntImm) for extent in (*self.extents, *other.extents)):
            self.extents = [maximum(self.extents[0], other.extents[0])]
            return True
        return all(
            own is needed or analyzer.can_prove(own >= needed) for own, needed in zip(self.extents, other.extents)
        )

    def around(self, body: Stmt) -> Stmt:
        return Allocate(self.data, self.dtype, self.extents, True, body, scope=self.scope)


def with_attached(plan: KernelPlan, loop: Loop, body: Stmt) -> Stmt:
    """Return `body` after the stages that are computed at `loop`, inside their storage unless that is a ring."""
    stages = plan.attached.get(loop)
    if not stages:
        return body
    body = sequence([*(stage.stmt for stage in reversed(stages)), body])
    return with_storage([stage for stage in stages if stage.ring is None], body)


def with_buffer(buffer: Buffer) -> Callable[[Stmt], Stmt]:
    """Return the function that puts a statement inside the storage of `buffer`."""
    return _Block.of(buffer).around


def with_storage(stages: Sequence[PlacedStage], body: Stmt) -> Stmt:
    for stage in stages:
        for buffer in stage.buffers:
            body = with_buffer(buffer)(body)
    return body


def with_shared_storage(plan: KernelPlan, roots: list[PlacedStage], root_of: dict[PlacedStage, PlacedStage]) -> Stmt:
    """Return the root stages in order. A tensor takes over the storage of one whose last reader has run.

    B[i] = f(A[i])                  allocate B, C:
    C[i] = f(B[i])                      B[i] = f(A[i])
    D[i] = f(C[i])                      C[i] = f(B[i])
    E[i] = f(D[i])                      B[i] = f(C[i])
                                        E[i] = f(B[i])
    """
    arguments = {buffer.data for buffer in plan.arguments.buffers.values()}
    lent = {var for root in roots for var in lent_to_python(root.stmt)}
    turns = {root: turn for turn, root in enumerate(roots)}
    blocks: list[_Block] = []
    free: dict[str, list[_Block]] = defaultdict(list)
    freed_after: dict[int, list[_Block]] = defaultdict(list)
    moved: dict[Var, PrimExpr] = {}
    for root, turn in turns.items():
        last_read = max((turns[root_of[demand.reader]] for demand in plan.demands_on(root.stage)), default=turn)
        for buffer in root.buffers:
            if buffer.data in arguments:
                continue
            block = _Block.of(buffer)
            if block.is_worth_sharing() and buffer.data not in lent:
                block = _reused(free[buffer.dtype], block, plan.analyzer) or block
                freed_after[last_read].append(block)
            if block.data is buffer.data:
                blocks.append(block)
            else:
                moved[buffer.data] = block.data
        for block in freed_after.pop(turn, ()):
            free[block.dtype].append(block)
    body = substitute(sequence(root.stmt for root in roots), moved)
    for block in reversed(blocks):
        body = block.around(body)
    return body


def _reused(free: list[_Block], needed: _Block, analyzer: Analyzer) -> _Block | None:
    """Take a block out of `free` that has, or can be given, the room of `needed`."""
    for block in reversed(free[-_BLOCKS_TRIED:]):
        if block.take_in(needed, analyzer):
            free.remove(block)
            return block
    return None
