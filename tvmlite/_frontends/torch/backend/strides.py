"""Tensors as contiguous arrays, whose axes are in the order in which the tensors' lie in memory."""

from typing import Any

import numpy
import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint

Order = tuple[int, ...]


def _hints(sizes: Any) -> list[int]:
    """Return the sizes that were traced, and ask for no guard. One that only a run decides counts as 2."""
    return [optimization_hint(size, 2) for size in sizes]


def memory_order(fake: Any) -> Order:
    """Return the axes of a fake tensor from the outermost to the innermost. A number has none."""
    if not isinstance(fake, torch.Tensor):
        return ()
    sizes, strides = _hints(fake.shape), _hints(fake.stride())
    if 0 in sizes or 0 in strides:
        return tuple(range(fake.ndim))
    return tuple(sorted(range(fake.ndim), key=lambda axis: (-strides[axis], sizes[axis] == 1)))


def is_packed(fake: Any, order: Order) -> bool:
    """Tell whether a fake tensor is contiguous once its axes are in `order`."""
    sizes, strides, step = _hints(fake.shape), _hints(fake.stride()), 1
    for axis in reversed(order):
        if sizes[axis] != 1 and strides[axis] != step:
            return False
        step *= sizes[axis]
    return True


def inverse(order: Order) -> Order:
    return tuple(map(order.index, range(len(order))))


def as_torch(array: numpy.ndarray) -> torch.Tensor:
    """Return a tensor on the memory of `array`."""
    if array.dtype.isbuiltin == 2:  # Of the types that ml_dtypes adds, only this one comes here.
        return as_torch(array.view("int16")).view(torch.bfloat16)
    tensor = torch.from_numpy(array)
    # NumPy gives an empty array strides of 0.
    return tensor if array.size else tensor.new_empty(array.shape)
