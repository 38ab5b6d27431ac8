"""Special functions of float scalars that the code generator lacks, written with those it has."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from tvmlite._core.ir import intrinsics
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import copysign, exp, floor, isinf, log, log1p, select, sqrt
from tvmlite._core.ir.operators import cast, const, minimum

# From here on erfc is below the least normal float64.
_ERFC_END = 26.6
_WINITZKI = 0.147
# The asymptotic series of the gamma function are exact to float64 from this argument on.
_GAMMA_SHIFT = 10
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def _at_least_single(x: PrimExpr) -> PrimExpr:
    return cast(x, "float32") if x.type.bits < 32 else x


def _horner(coefficients: Sequence[float], x: PrimExpr) -> PrimExpr:
    total = const(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + const(coefficient, x.dtype)
    return total


@cache
def _erfc_fit(degree: int) -> tuple[list[float], float, float]:
    """Return P, in powers of offset + scale * t, such that erfc(z) exp(z²) = t (1 + (1 - t) P) at t = 2 / (2 + z)."""
    # It is slow to import, and seldom needed.
    from numpy.polynomial.chebyshev import Chebyshev, cheb2poly

    def smooth(t: float) -> float:
        z = 2 / t - 2
        return (math.erfc(z) * math.exp(z * z) / t - 1) / (1 - t)

    fit = Chebyshev.interpolate(np.vectorize(smooth), degree, domain=(2 / (2 + _ERFC_END), 1))
    offset, scale = fit.mapparms()
    return cheb2poly(fit.coef).tolist(), float(offset), float(scale)


def erfc(x: PrimExpr) -> PrimExpr:
    """Return 1 - erf(x), without losing the digits of a small result."""
    wide = _at_least_single(x)
    coefficients, offset, scale = _erfc_fit(22 if wide.type.bits == 64 else 10)
    z = intrinsics.abs(wide)
    t = 2 / (2 + minimum(z, const(_ERFC_END, wide.dtype)))
    fitted = _horner(coefficients, const(offset, wide.dtype) + const(scale, wide.dtype) * t)
    tail = t * (1 + (1 - t) * fitted) * exp(-z * z)
    return cast(select(wide < 0, 2 - tail, tail), x.dtype)


def erf_inv(x: PrimExpr) -> PrimExpr:
    """Return the inverse of erf: Winitzki's estimate, improved by Halley's method."""
    wide = _at_least_single(x)
    y = intrinsics.abs(wide)
    logarithm = log1p(y) + log1p(-y)
    middle = const(2 / (math.pi * _WINITZKI), y.dtype) + logarithm / 2
    # The series is for arguments so small that the estimate cancels.
    slope = const(math.sqrt(math.pi) / 2, y.dtype)
    root = select(y < 0.125, y * slope, sqrt(sqrt(middle * middle - logarithm / _WINITZKI) - middle))
    for _ in range(3 if y.type.bits == 64 else 2):
        step = select(y < 0.5, intrinsics.erf(root) - y, (1 - y) - erfc(root)) * slope * exp(root * root)
        root -= step / (1 + root * step)
    return cast(copysign(select(y == 1, const(math.inf, y.dtype), root), wide), x.dtype)


def _double(value: float) -> PrimExpr:
    return const(value, "float64")


def _reflected(x: PrimExpr, finish: Callable[[PrimExpr, PrimExpr, PrimExpr], PrimExpr]) -> PrimExpr:
    """Return finish(x, z, angle) in x's dtype. z is x or 1 - x, whichever is greater, and angle is pi x modulo pi."""
    wide = cast(x, "float64")
    angle = _double(math.pi) * (wide - intrinsics.nearbyint(wide))
    return cast(finish(wide, select(wide < 0.5, 1 - wide, wide), angle), x.dtype)


def _log_gamma(x: PrimExpr, z: PrimExpr, angle: PrimExpr) -> PrimExpr:
    is_small = z < _GAMMA_SHIFT
    far, skipped = select(is_small, z + _GAMMA_SHIFT, z), math.prod((z + n for n in range(1, _GAMMA_SHIFT)), start=z)
    series = _horner([b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)], 1 / (far * far)) / far
    stirling = (far - 0.5) * log(far) - far + _double(math.log(2 * math.pi) / 2) + series
    value = select((z == 1) | (z == 2), _double(0), stirling - select(is_small, log(skipped), _double(0)))
    mirrored = _double(math.log(math.pi)) - log(intrinsics.abs(intrinsics.sin(angle))) - value
    return select(isinf(x), _double(math.inf), select(x < 0.5, mirrored, value))


def _digamma(x: PrimExpr, z: PrimExpr, angle: PrimExpr) -> PrimExpr:
    far = z + _GAMMA_SHIFT
    series = _horner([0, *(b / (2 * n) for n, b in enumerate(_BERNOULLI, 1))], 1 / (far * far))
    value = log(far) - 0.5 / far - series - sum((1 / (z + n) for n in range(1, _GAMMA_SHIFT)), start=1 / z)
    mirrored = select(x == floor(x), _double(math.nan), value - _double(math.pi) / intrinsics.tan(angle))
    return select(x < 0.5, mirrored, value)


def log_gamma(x: PrimExpr) -> PrimExpr:
    """Return the logarithm of the magnitude of the gamma function."""
    return _reflected(x, _log_gamma)


def digamma(x: PrimExpr) -> PrimExpr:
    """Return the derivative of `log_gamma`, which is NaN at its poles."""
    return _reflected(x, _digamma)
