"""The arguments of a worker's kernels, and the comparison of their results."""

from collections.abc import Sequence
from typing import Any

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
    values = random.random(array.shape, "float32") + 0.1
    if kind.element.name == "bfloat16":
        array.view("uint16")[...] = values.view("uint32") >> 16
    else:
        array[...] = values
    return array


def agree(results: Sequence[numpy.ndarray], expected: Sequence[numpy.ndarray], dtypes: Sequence[str]) -> bool:
    """Return whether a candidate has given the reference's results."""
    return all(map(_agrees, results, expected, dtypes))


def _agrees(result: numpy.ndarray, expected: numpy.ndarray, dtype: str) -> bool:
    kind = get_dtype(dtype)
    if kind.element.name == "bfloat16":
        result, expected = ((bits.view("uint16").astype("uint32") << 16).view("float32") for bits in (result, expected))
    is_equal = numpy.array_equal(result, expected)
    if is_equal or not kind.is_float:
        return is_equal
    with numpy.errstate(all="ignore"):
        sizes, tolerance = numpy.abs(expected), _TOLERANCES[kind.bits]
        is_finite = numpy.isfinite(expected)
        typical = sizes.sum(where=is_finite, dtype="float64") / max(numpy.count_nonzero(is_finite), 1)
        is_close = is_finite & (numpy.abs(result - expected) <= tolerance * (sizes + sizes.dtype.type(typical)))
        return bool((is_close | (result == expected) | (numpy.isnan(result) & numpy.isnan(expected))).all())
