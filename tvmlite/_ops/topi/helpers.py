"""What hand-written schedules use from `topi.utils`, and the schedules that `topi.generic` offers by name."""

import re
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMAttributeError, TVMValueError
from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._core.ir.operators import const
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.requirements import definition
from tvmlite._ops.base.scalars import one_of
from tvmlite._ops.base.shapes import flatten_index, stage
from tvmlite._ops.base.tags import is_injective
from tvmlite._ops.tensor.layouts import layout_transform
from tvmlite._schedule.auto import auto_schedule
from tvmlite._te.declare import placeholder
from tvmlite._te.operations import ComputeOp
from tvmlite._te.schedule import Schedule
from tvmlite._te.tensor import Operation, Tensor, producers_first


def simplify(expr: object) -> object:
    """Return an expression simplified, and anything else as it is."""
    return Analyzer().simplify(expr) if isinstance(expr, PrimExpr) else expr


def _int_or_symbol(expr: object) -> object:
    value = simplify(expr)
    return int(value) if isinstance(value, IntImm | Integral) else value


def get_const_int(expr: object) -> int:
    """Return the value of an integer expression that is constant."""
    value = _int_or_symbol(expr)
    if not isinstance(value, int):
        raise TVMValueError(f"expected a constant integer, got {expr!r}")
    return value


def get_const_tuple(in_tuple: Iterable[object]) -> tuple[Any, ...]:
    """Return a shape as a tuple of ints, in which symbolic sizes stay expressions."""
    return tuple(map(_int_or_symbol, in_tuple))


def equal_const_int(expr: object, value: int) -> bool:
    """Return whether `expr` is the constant `value`."""
    found = _int_or_symbol(expr)
    return isinstance(found, int) and found == value


def is_empty_shape(shape: Iterable[object]) -> bool:
    """Return whether one of the sizes is the constant 0."""
    return any(equal_const_int(size, 0) for size in shape)


def get_shape(src_shape: Sequence[Size], src_layout: str, dst_layout: str) -> tuple[Any, ...]:
    """Return the shape that `layout_transform` would give."""
    return get_const_tuple(layout_transform(placeholder(src_shape), src_layout, dst_layout).shape)


def nchw_pack_layout(layout_info: str) -> bool:
    """Return whether a layout is like "NCHW4n4c"."""
    return bool(re.fullmatch(r"NCHW(\d+n\d+c|\d+c\d+n)", layout_info))


def nchw_xc_layout(layout_info: str) -> bool:
    """Return whether a layout is like "NCHW4c"."""
    return bool(re.fullmatch(r"NCHW\d+c", layout_info))


def ncw_pack_layout(layout_info: str) -> bool:
    """Return whether a layout is like "NCW4n4c"."""
    return bool(re.fullmatch(r"NCW(\d+n\d+c|\d+c\d+n)", layout_info))


def ncw_xc_layout(layout_info: str) -> bool:
    """Return whether a layout is like "NCW4c"."""
    return bool(re.fullmatch(r"NCW\d+c", layout_info))


@definition("const_matrix")
def const_matrix(matrix: Any, name: str = "const_matrix") -> Tensor:
    """Return a stage that holds a small NumPy array. Unrolled loops that read it see the numbers."""
    array = numpy.asarray(matrix)
    dtype = array.dtype.name
    values = [const(value, dtype) for value in array.ravel().tolist()]
    return stage(array.shape, lambda index: one_of(values, flatten_index(index, array.shape), dtype), name)


def const_vector(vector: Any, name: str = "const_vector") -> Tensor:
    """Return `const_matrix` of a vector."""
    return const_matrix(vector, name)


def traverse_inline(s: Schedule, final_op: Operation, callback: Callable[[Operation], object]) -> None:
    """Inline the injective stages that lead to `final_op`, and call back on each and on the stages that they read."""

    def sources(op: Operation) -> list[Operation]:
        computed: list[Operation] = [tensor.op for tensor in op.input_tensors if isinstance(tensor.op, ComputeOp)]
        return computed if is_injective(op.tag) else []

    ops = producers_first([final_op], sources)
    for op in ops:
        if is_injective(op.tag) and op not in s.outputs:
            s[op].compute_inline()
    for op in ops:
        callback(op)


SCHEDULE_NAMES = tuple(
    f"schedule_{name}"
    for name in (
        *("injective", "elemwise", "broadcast", "reduce", "extern", "concatenate", "einsum"),
        *("matmul", "dense", "batch_matmul", "binarize_pack", "binary_dense"),
        *("conv1d_ncw", "conv1d_nwc", "conv2d_nchw", "conv2d_nhwc", "conv2d_transpose_nchw"),
        *("group_conv2d_nchw", "group_conv2d_nhwc", "depthwise_conv2d_nchw", "depthwise_conv2d_nhwc"),
        *("pool", "adaptive_pool", "softmax", "batch_norm"),
        *("sort", "argsort", "topk", "searchsorted", "unique", "scatter"),
    )
)


def schedule(outs: Tensor | Sequence[Tensor], layout: str | None = None) -> Schedule:
    """Return `te.auto_schedule(outs)` for a tensor or a list. It goes by structure, and so needs no `layout`."""
    return auto_schedule(outs)


def schedule_named(name: str) -> Callable[..., Schedule]:
    """Return the one scheduler for any name that begins with "schedule_". It serves as a module's `__getattr__`."""
    if not name.startswith("schedule_"):
        raise TVMAttributeError(f"topi has no schedule {name!r}: their names begin with 'schedule_'")
    return schedule
