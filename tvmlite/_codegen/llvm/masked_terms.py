"""Masks in place of branches, for the terms of a reduction that may be padding."""

from tvmlite._core.ir.expr import Broadcast, BufferLoad, Call, PrimExpr, Ramp, Select
from tvmlite._core.ir.intrinsics import is_call
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.operators import is_const
from tvmlite._core.ir.stmt import BufferStore, Stmt
from tvmlite._core.ir.walk import rewrite, uses
from tvmlite._lower.kernel import LoweredKernel
from tvmlite._targets.target import Target


def mask_padded_terms(kernel: LoweredKernel, target: Target) -> LoweredKernel:
    """Load under a mask what an accumulator would load in a branch. A window's taps can then share their loads.

    r = r + if_then_else(c, A[0:8], 0)          r = r + select(c, A[0:8] where c, 0)
    """

    def masked(choice: Call) -> PrimExpr | None:
        if not is_call(choice, "tir.if_then_else"):
            return None
        condition, load, padding = choice.args
        if not (isinstance(load, BufferLoad) and is_pure(load.indices[0]) and is_pure(padding)):
            return None
        index = load.indices[0]
        if not (isinstance(index, Ramp) and is_const(index.stride, 1)):
            return None
        mask = Broadcast(condition, index.lanes)
        value = BufferLoad(load.buffer, [index], mask if load.predicate is None else mask & load.predicate)
        return Select(mask, value, padding)

    def update(store: BufferStore) -> Stmt | None:
        if store.buffer.scope() != "register" or not uses(store.value, store.buffer.data):
            return None
        return rewrite(store, Call, masked)

    # With masks for bytes, masks have registers of their own. Others would crowd out the accumulators.
    if not target.machine.masks("uint8"):
        return kernel
    return kernel._replace(body=rewrite(kernel.body, BufferStore, update))
