"""Storage for the stages that are not arguments."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import IntImm, PrimExpr, Var
from tvmlite._core.ir.operators import as_index
from tvmlite._core.ir.stmt import Allocate, Stmt, sequence
from tvmlite._core.ir.walk import substitute
from tvmlite._lower.loops import Loop
from tvmlite._lower.safety.callbacks import lent_to_python

# Smaller buffers keep storage of their own, which may become registers.
_MIN_SHARED_ELEMENTS = 64


@dataclass
class _Block:
    """One allocation, which tensors whose lives do not overlap may share."""

    data: Var
    dtype: str
    extents: list[Any]
    scope: str

    @classmethod
    def of(cls, buffer: Buffer) -> "_Block":
        extents: list[Any] = [buffer.shape[0], buffer.strides[0]] if buffer.strides else buffer.shape
        if all(isinstance(extent, IntImm) for extent in extents):
            size = math.prod(max(extent.value, 0) for extent in extents)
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
            self.extents = [max(self.extents[0], other.extents[0], key=int)]
            return True
        return all(
            own is needed or analyzer.can_prove(own >= needed) for own, needed in zip(self.extents, other.extents)
        )

    def around(self, body: Stmt) -> Stmt:
        return Allocate(self.data, self.dtype, self.extents, True, body, scope=self.scope)


def with_attached(loop: Loop, body: Stmt) -> Stmt:
    """Return `body` after the stages that are computed at `loop`, inside their storage."""
    if not loop.attached:
        return body
    body = sequence([*(stage.stmt for stage in reversed(loop.attached)), body])
    for stage in loop.attached:
        for buffer in stage.buffers:
            body = _Block.of(buffer).around(body)
    return body


def with_shared_storage(
    stages: Sequence[Any], last_reader: dict[Any, Any], arguments: set[Var], analyzer: Analyzer
) -> Stmt:
    """Return the root `stages` in order. A tensor takes over the storage of one whose `last_reader` has run."""
    blocks: list[_Block] = []
    free: dict[str, list[_Block]] = defaultdict(list)
    freed_by: dict[Any, list[_Block]] = defaultdict(list)
    moved: dict[Var, PrimExpr] = {}
    lent = {var for stage in stages for var in lent_to_python(stage.stmt)}
    for stage in stages:
        for buffer in stage.buffers:
            if buffer.data in arguments:
                continue
            block, candidates = _Block.of(buffer), free[buffer.dtype]
            is_shared = block.is_worth_sharing() and buffer.data not in lent
            # Trying only the most recent keeps the search linear, and their memory is the warmest.
            found = next((old for old in candidates[:-9:-1] if is_shared and old.take_in(block, analyzer)), None)
            if found is None:
                blocks.append(block)
            else:
                candidates[:] = [old for old in candidates if old is not found]
                moved[buffer.data] = found.data
            if is_shared:
                freed_by[last_reader.get(stage, stage)].append(found or block)
        for block in freed_by.pop(stage, ()):
            free[block.dtype].append(block)
    body = substitute(sequence(stage.stmt for stage in stages), moved)
    for block in reversed(blocks):
        body = block.around(body)
    return body
