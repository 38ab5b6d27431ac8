"""Copies for the arguments that a kernel cannot use where they lie."""

from collections.abc import Sequence

import numpy as np

from tvmlite._core.errors import TVMError, TVMValueError

ALIGNMENT = 64


def aligned_empty(shape: Sequence[int], dtype: np.dtype, strides: Sequence[int] | None = None) -> np.ndarray:
    """Return an uninitialised array that starts on a cache line. `strides` count bytes."""
    size = dtype.itemsize
    if strides is None or 0 in shape:
        for extent in shape:
            size *= extent
    else:
        size += sum((extent - 1) * stride for extent, stride in zip(shape, strides))
    try:
        memory = np.empty(size + ALIGNMENT, np.uint8)
        return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT, strides)
    except (MemoryError, ValueError) as error:
        raise TVMError(f"cannot allocate {size} bytes for an array of shape {tuple(shape)}: {error}") from None


def aligned(array: np.ndarray) -> np.ndarray:
    """Return `array`, or a copy, that is contiguous and starts on a cache line. A wide vector then spans only one."""
    if array.flags.c_contiguous and array.ctypes.data % ALIGNMENT == 0:
        return array
    copy = aligned_empty(array.shape, array.dtype)
    np.copyto(copy, array)
    return copy


def copy_with_strides(array: np.ndarray, strides: Sequence[int | None]) -> np.ndarray:
    """Copy `array` to a layout with the given byte strides. Where one is None, it is as small as it can be."""
    fixed = [(stride, extent) for stride, extent in zip(strides, array.shape) if stride is not None and extent > 1]
    span = max([stride * extent for stride, extent in fixed] + [array.itemsize])
    chosen = [0] * array.ndim
    for axis, stride in reversed(list(enumerate(strides))):
        if stride is None:
            stride, span = span, span * array.shape[axis]
        chosen[axis] = stride
    if min(chosen, default=0) < 0 or repeats_elements(array.shape, chosen, array.itemsize):
        expected = tuple("any" if stride is None else stride // array.itemsize for stride in strides)
        got = tuple(stride // array.itemsize for stride in array.strides)
        raise TVMValueError(f"expected strides {expected}, which no copy of shape {array.shape} can have, got {got}")
    copy = aligned_empty(array.shape, array.dtype, chosen)
    np.copyto(copy, array)
    return copy


def repeats_elements(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> bool:
    """Tell whether two indices of a layout reach the same bytes."""
    if 0 in shape:
        return False
    axes = sorted((abs(stride), extent) for stride, extent in zip(strides, shape) if extent > 1)
    span, tangled = itemsize, 0
    for count, (stride, extent) in enumerate(axes, 1):
        if stride < itemsize:
            return True
        if stride < span:
            tangled = count
        span += stride * (extent - 1)
    # An axis that steps over all the smaller ones is safe. Only as_strided and its kin make others.
    offsets = np.zeros(1, np.int64)
    for stride, extent in axes[:tangled]:
        offsets = np.sort(np.add.outer(np.arange(extent) * stride, offsets), axis=None)
        if (np.diff(offsets) < itemsize).any():
            return True
    return False
