"""The discrete Fourier transform, as a direct sum in float64."""

import math

from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import cos, if_then_else, select, sin
from tvmlite._core.ir.operators import as_index, cast, const, minimum
from tvmlite._ops.base.arguments import as_int, require_shape
from tvmlite._ops.base.dtypes import require_floats
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, reduce_axes, simplify, stage
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.transform import sliding_window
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


@operator("stft")
def stft(
    data: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    normalized: bool = False,
    onesided: bool = True,
) -> Tensor:
    """Return the Fourier transform of each frame of a signal, in the shape (..., frequency, frame, 2 parts).

    The arguments are those of `torch.stft` with `center=False`. A window shorter than a frame lies in its middle.
    """
    require_floats(data)
    width = as_int(n_fft, "n_fft")
    used = width if win_length is None else as_int(win_length, "win_length")
    require(0 < used <= width, "win_length must be from 1 to n_fft, got {0} and {1}", used, width)
    if window is not None:
        require_shape(window, [used], "window")
    frames = sliding_window(data, -1, [width], [width // 4 if hop_length is None else hop_length])
    scale = const(width**-0.5 if normalized else 1, "float64")

    def weighted(index: Index) -> PrimExpr:
        place = index[-2] - (width - used) // 2
        weight = scale if window is None else scale * cast(window(place), "float64")
        return cast(frames(*index[:-1]), "float64") * if_then_else((place >= 0) & (place < used), weight, 0)

    spectra = dft(stage([*frames.shape, 1], weighted, "T_frames"), width, inverse=False, onesided=onesided)
    *batch, count, frequencies, _ = spectra.shape

    def element(index: Index) -> PrimExpr:
        *row, frequency, frame, part = index
        return cast(spectra(*row, frame, frequency, part), data.dtype)

    return stage([*batch, frequencies, count, 2], element, "T_stft")
