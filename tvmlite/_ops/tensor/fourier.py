"""The discrete Fourier transform, as a direct sum in float64."""

import math

from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import cos, if_then_else, select, sin
from tvmlite._core.ir.operators import as_index, cast, const, minimum
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, reduce_axes, simplify, stage
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor


@operator("fourier.dft")
def dft(signal: Tensor, length: Size, inverse: bool, onesided: bool) -> Tensor:
    """Return the transform of `signal`, of shape (..., time, 1 or 2 parts), cut or padded with zeros to `length`.

    A one-sided transform leaves out the half that mirrors the other. Its inverse takes such a half, and is real.
    """
    *batch, given, parts = signal.shape
    require((parts == 1) | (parts == 2), "the last axis must hold 1 or 2 parts of a number, got {0}", parts)
    n, is_from_half = as_index(length), inverse and onesided
    require(n >= 0, "the length must not be negative, got {0}", n)
    half = simplify(n // 2 + 1)

    def root(index: Index) -> PrimExpr:
        turn, (step, part) = const(2 * math.pi if inverse else -2 * math.pi, "float64"), index
        angle = turn * cast(step, "float64") / cast(n, "float64")
        value = select(part == 0, cos(angle), sin(angle))
        # Quarter turns have a part that is exactly zero, which rounding the angle would miss.
        value = select((4 * step + (1 - part) * n) % (2 * n) == 0, const(0, "float64"), value)
        return value / cast(n, "float64") if inverse else value

    roots = stage([n, 2], root, "T_roots")

    def element(index: Index) -> PrimExpr:
        *row, frequency, part = index
        (time,) = reduce_axes([simplify(minimum(given, half if is_from_half else n))])
        step = time * frequency % n
        term = cast(signal(*row, time, 0), "float64") * roots(step, part)
        if constant(parts) != 1:
            crossed = cast(signal(*row, time, 1), "float64") * roots(step, 1 - part)
            term += if_then_else(parts == 2, select(part == 0, -crossed, crossed), const(0, "float64"))
        return reducers.sum(select(2 * time % n == 0, term, 2 * term) if is_from_half else term, time)

    shape = [*batch, half if onesided and not inverse else n, 1 if is_from_half else 2]
    return converted(stage(shape, element, "T_dft"), signal.dtype)
