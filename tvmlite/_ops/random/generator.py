"""Random numbers as pure functions of a key and a position, so that passes and threads need to know nothing of them.

The generator is Threefry-2x32 with 20 rounds, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
"""

import math
from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import cos, log, sqrt
from tvmlite._core.ir.operators import cast, const
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import check, choose, require
from tvmlite._ops.base.shapes import Index, flatten_index, stage
from tvmlite._te.tensor import Tensor

# The low and the high half of 64 bits.
Words = tuple[PrimExpr, PrimExpr]

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA
# The significant bits of each float type.
_PRECISION = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


def _words(number: PrimExpr) -> Words:
    bits = cast(number, "uint64")
    return cast(bits, "uint32"), cast(bits >> 32, "uint32")


def _joined(low: PrimExpr, high: PrimExpr) -> PrimExpr:
    return cast(high, "uint64") << 32 | cast(low, "uint64")


def _threefry(key: Tensor, counter: PrimExpr) -> Words:
    require(key.dtype == "uint64" and not key.ndim, "a key must be a uint64 of rank 0")
    (a, b), (x, y) = _words(key()), _words(counter)
    keys = a, b, a ^ b ^ _PARITY
    x, y = x + a, y + b
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = (y << distance | y >> 32 - distance) ^ x
        x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + group
    return x, y


@operator("random.of_call")
def of_call() -> Tensor:
    """Return fresh bits from the system, and how many calls of the model came before this one.

    Whoever runs the graph supplies them: see `with_call_seeds`. The kernel only fails, so nothing can fold it.
    """
    return stage([2], lambda _: check(const(0, "uint64"), False, "only an entry function can draw numbers"), "T_call")


@operator("random.fold_in")
def fold_in(key: Tensor, number: Tensor) -> Tensor:
    """Return a key that is unrelated to `key`, and another for each value of the integer scalar `number`."""
    return stage([], lambda _: _joined(*_threefry(key, number())), "T_fold_in")


@operator("random.uniform")
def uniform(key: Tensor, shape: Sequence[Size], dtype: str) -> Tensor:
    """Return numbers from 0 up to but not including 1."""
    choose("dtype", dtype, _PRECISION)
    bits = _PRECISION[dtype]

    def element(index: Index) -> PrimExpr:
        low, high = _threefry(key, flatten_index(index, shape))
        whole = cast(high >> 32 - bits, "int32") if bits < 32 else cast(_joined(low, high) >> 64 - bits, "int64")
        return cast(whole, dtype) * const(2.0**-bits, dtype)

    return stage(shape, element, "T_uniform")


@operator("random.normal")
def normal(key: Tensor, shape: Sequence[Size], dtype: str) -> Tensor:
    """Return numbers of the standard normal distribution, by the transform of Box and Muller."""
    choose("dtype", dtype, ("float32", "float64"))

    def element(index: Index) -> PrimExpr:
        words = _threefry(key, flatten_index(index, shape))
        radius, turn = ((cast(word, dtype) + const(0.5, dtype)) * const(2.0**-32, dtype) for word in words)
        return sqrt(log(radius) * const(-2, dtype)) * cos(turn * const(2 * math.pi, dtype))

    return stage(shape, element, "T_normal")
