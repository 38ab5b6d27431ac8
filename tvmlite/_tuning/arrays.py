"""The arguments of a worker's kernels, and the comparison of their results."""

from typing import Any, NamedTuple

import numpy

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._runtime.ndarray import as_numpy, empty
from tvmlite._tuning.trials import Argument, MadeUp

# Sums may be reordered. So a float may be off by this share of its own size and the typical one, by its bits.
_TOLERANCES = {16: 2e-2, 32: 1e-4, 64: 1e-10}


def aligned_copy(array: numpy.ndarray, dtype: str) -> numpy.ndarray:
    lanes = get_dtype(dtype).lanes
    copy = as_numpy(empty(array.shape[:-1] if lanes > 1 else array.shape, dtype))
    copy[...] = array
    return copy


def realized(argument: Argument, dtype: str, random: numpy.random.Generator) -> Any:
    """Return the value to call a kernel with."""
    if isinstance(argument, numpy.ndarray):
        return aligned_copy(argument, dtype)
    if not isinstance(argument, MadeUp):
        return argument
    array, kind = as_numpy(empty(argument.shape, dtype)), get_dtype(dtype)
    if not kind.is_float:
        array[...] = random.integers(0, 2 if argument.is_index or kind.is_bool else 100, array.shape, "uint8")
        return array
    # Positive numbers suit every function, and their sums do not cancel.
    _fill(array, random.random(array.shape, "float32") + 0.1, dtype)
    return array


def _fill(array: numpy.ndarray, values: numpy.ndarray, dtype: str) -> None:
    if get_dtype(dtype).element.name == "bfloat16":
        array.view("uint16")[...] = values.view("uint32") >> 16
    else:
        array[...] = values


def signed(array: numpy.ndarray, dtype: str, random: numpy.random.Generator) -> numpy.ndarray:
    """Return made-up values of both signs. Floats are small whole numbers, whose sums are exact in any order."""
    kind, other = get_dtype(dtype), aligned_copy(array, dtype)
    if kind.is_float:
        _fill(other, random.integers(-4, 5, array.shape).astype("float32"), dtype)
    elif not kind.is_bool and kind.bits <= 16:
        other[...] = random.integers(kind.min_value, kind.max_value + 1, array.shape)
    return other


def jittered(value: Any, dtype: str, random: numpy.random.Generator) -> Any:
    """Return an argument with each float moved by about its last place."""
    if not isinstance(value, numpy.ndarray) or value.dtype.kind != "f":
        return value
    steps = random.integers(-1, 2, value.shape, "int8") * numpy.finfo(value.dtype).eps
    return aligned_copy(value + value * steps, dtype)


class Discrepancy(NamedTuple):
    """How many elements of a result differ by more than a sum in another order would, and the most that any does."""

    elements: int = 0
    largest: float = 0.0


def discrepancy(result: numpy.ndarray, expected: numpy.ndarray, dtype: str) -> Discrepancy:
    kind = get_dtype(dtype)
    if kind.element.name == "bfloat16":
        result, expected = ((bits.view("uint16").astype("uint32") << 16).view("float32") for bits in (result, expected))
    if numpy.array_equal(result, expected):
        return Discrepancy()
    with numpy.errstate(all="ignore"):
        is_right = result == expected
        if kind.is_float:
            sizes, is_finite = numpy.abs(expected), numpy.isfinite(expected)
            typical = sizes.sum(where=is_finite, dtype="float64") / max(numpy.count_nonzero(is_finite), 1)
            allowed = _TOLERANCES[kind.bits] * (sizes + sizes.dtype.type(typical))
            is_right |= is_finite & (numpy.abs(result - expected) <= allowed)
            is_right |= numpy.isnan(result) & numpy.isnan(expected)
        errors = numpy.abs(result[~is_right].astype("float64") - expected[~is_right])
    return Discrepancy(errors.size, float(numpy.nan_to_num(errors, nan=numpy.inf).max(initial=0)))
