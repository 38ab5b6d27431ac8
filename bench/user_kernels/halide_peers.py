"""The image kernels in Halide, under its autoschedulers. Its first index is the one that varies fastest."""

from functools import cache, partial
from pathlib import Path

import halide as hl

from user_kernels.definitions import GAUSS

AUTOSCHEDULERS = ("Adams2019", "Mullapudi2016")
x, y = hl.Var("x"), hl.Var("y")
clamped = hl.BoundaryConditions.repeat_edge


def defined(value):
    function = hl.Func()
    function[x, y] = value
    return function


def box_blur(image):
    at = clamped(image)
    return defined(sum(at[x + j, y + i] for i in (-1, 0, 1) for j in (-1, 0, 1)) / 9)


def filter_5x5(image, weights):
    at = clamped(image)
    return defined(sum(at[x + j - 2, y + i - 2] * weights[hl.i32(j), hl.i32(i)] for i in range(5) for j in range(5)))


def separable_blur(image):
    at = clamped(image)
    across = defined(sum(at[x + k - 2, y] * hl.f32(w) for k, w in enumerate(GAUSS)))
    return defined(sum(across[x, y + k - 2] * hl.f32(w) for k, w in enumerate(GAUSS)))


def harris(g):
    def derivative(at):
        return defined((at(0, 2) - at(0, 0) + (at(1, 2) - at(1, 0)) * 2 + at(2, 2) - at(2, 0)) * hl.f32(0.125))

    def window_sum(a, b):
        products = defined(a[x, y] * b[x, y])
        return defined(sum(products[x + j, y + i] for i in range(3) for j in range(3)))[x, y]

    dx, dy = derivative(lambda i, j: g[x + j, y + i]), derivative(lambda i, j: g[x + i, y + j])
    xx, yy, xy = window_sum(dx, dx), window_sum(dy, dy), window_sum(dx, dy)
    return defined(xx * yy - xy * xy - (xx + yy) * (xx + yy) * hl.f32(0.04))


def grey_half(rgb):
    grey = defined(hl.u8(sum(hl.u16(rgb[hl.i32(c), x, y]) * weight for c, weight in enumerate((77, 150, 29))) >> 8))
    return defined(hl.u8((sum(hl.u16(grey[2 * x + j, 2 * y + i]) for i in (0, 1) for j in (0, 1)) + 2) >> 2))


def sharpen(image):
    at = clamped(image)
    around = sum(hl.i16(at[x, y + d]) + hl.i16(at[x + d, y]) for d in (-1, 1))
    return defined(hl.u8(hl.clamp(hl.i16(image[x, y]) * 5 - around, 0, 255)))


@cache
def _load(autoscheduler):
    hl.load_plugin(str(next(Path(hl.__file__).parent.rglob(f"libautoschedule_{autoscheduler.lower()}.so"))))


def scheduled(define, autoscheduler, inputs, out, threads):
    """Return a call that fills `out`."""
    _load(autoscheduler)
    function, result, target = define(*map(hl.Buffer, inputs)), hl.Buffer(out), hl.get_jit_target_from_environment()
    function.set_estimates([(0, size) for size in reversed(out.shape)])
    pipeline = hl.Pipeline(function)
    pipeline.apply_autoscheduler(target, hl.AutoschedulerParams(autoscheduler, {"parallelism": str(threads)}))
    return partial(pipeline.compile_to_callable([], target), result)
