"""The discrete Fourier transform, of whole signals and of their frames. It is computed in float64."""

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import if_then_else, select
from tvmlite._core.ir.operators import as_index, cast, const, minimum
from tvmlite._ops.base.arguments import as_int, require_shape
from tvmlite._ops.base.dtypes import require_floats
from tvmlite._ops.base.loops import loop_stage
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, simplify, stage
from tvmlite._ops.signals.fft import REAL, ZERO, Complex, transform_rows
from tvmlite._ops.tensor.transform import sliding_window
from tvmlite._te.ir_builder import BufferVar, IRBuilder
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
    shape = [*batch, half if onesided and not inverse else n, 1 if is_from_half else 2]

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (source,), (result,) = inputs, outputs

        def is_own_mirror(frequency: PrimExpr) -> PrimExpr:
            return (frequency == 0) | (2 * frequency == n)

        # The inverse is the transform of the conjugate, conjugated and divided by the length.
        def read(row: PrimExpr, time: PrimExpr) -> Complex:
            place = (row * given + time) * parts
            imag = if_then_else(parts == 2, cast(source[place + 1], REAL), ZERO.imag)
            value = Complex(cast(source[place], REAL), -imag if inverse else imag)
            if is_from_half:
                # A number and its mirror image add up to twice its share of the real part.
                return Complex(value.real, ZERO.imag).where(is_own_mirror(time), value.scaled(2))
            return value

        def put(row: PrimExpr, frequency: PrimExpr, value: Complex) -> None:
            # Rounding would leave noise, and so a phase, where the transform of a real signal is real.
            imag = select((parts == 1) & is_own_mirror(frequency), ZERO.imag, -value.imag if inverse else value.imag)
            for part, number in enumerate([value.real] if is_from_half else [value.real, imag]):
                scaled = number / cast(n, REAL) if inverse else number
                result[(row * shape[-2] + frequency) * shape[-1] + part] = cast(scaled, result.dtype)

        used = simplify(minimum(given, half if is_from_half else n))
        with ib.if_scope((n > 0) & (product(batch) > 0)):
            transform_rows(ib, product(batch), n, read, used, put, as_index(shape[-2]))
        if onesided and not inverse:
            with ib.if_scope(n == 0), ib.for_range(0, 2 * product(batch)) as i:
                result[i] = 0

    return loop_stage([signal], [(shape, signal.dtype)], write, "T_dft")[0]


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
