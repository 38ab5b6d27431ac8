"""The part of `topi.testing` that says in NumPy what the operators on plain tensors give."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

import tvmlite
from tvmlite import te
from tvmlite.target import Target

__all__ = [
    "compare_numpy_tvm", "gather_nd_python", "gather_python", "matrix_set_diag", "one_hot", "searchsorted_ref",
    "sequence_mask", "strided_set_python", "strided_slice_python",
]  # fmt: skip


def compare_numpy_tvm(
    inputs: Sequence[np.ndarray],
    output: np.ndarray,
    target: str | Target,
    device: object,
    compute: Callable[..., te.Tensor],
    schedule: Callable[..., te.Schedule],
) -> None:
    """Assert that `compute`, built with `schedule`, gives `output` for `inputs`."""
    tensors = [te.placeholder(array.shape, array.dtype.name) for array in inputs]
    with Target(target):
        result = compute(*tensors)
        kernel = tvmlite.build(schedule([result]), [*tensors, result])
    actual = tvmlite.nd.empty(output.shape, output.dtype.name)
    kernel(*map(tvmlite.nd.array, inputs), actual)
    np.testing.assert_allclose(actual.numpy(), output, rtol=1e-4, atol=1e-4)


def _block(rank: int, begin: Any, end: Any, strides: Any, slice_mode: str, axes: Any) -> tuple[slice, ...]:
    slices = [slice(None)] * rank
    rows = zip_longest(begin, end, () if strides is None else strides)
    for axis, (first, stop, step) in zip(range(rank) if axes is None else axes, rows):
        if slice_mode == "size":
            stop, step = None if stop is None or stop < 0 else (first or 0) + stop, None
        slices[axis] = slice(first, stop, step)
    return tuple(slices)


def strided_slice_python(
    data: np.ndarray, begin: Any, end: Any, strides: Any, slice_mode: str = "end", axes: Any = None
) -> np.ndarray:
    return data[_block(data.ndim, begin, end, strides, slice_mode, axes)]


def strided_set_python(data: np.ndarray, v: np.ndarray, begin: Any, end: Any, strides: Any) -> np.ndarray:
    result = data.copy()
    result[_block(data.ndim, begin, end, strides, "end", None)] = v
    return result


def gather_python(data: np.ndarray, axis: int, indices: np.ndarray) -> np.ndarray:
    coordinates: list[Any] = list(np.indices(indices.shape))
    coordinates[axis] = indices
    return data[tuple(coordinates)]


def gather_nd_python(a_np: np.ndarray, indices_np: np.ndarray) -> np.ndarray:
    return np.asarray(a_np[tuple(indices_np.astype("int64"))])


def one_hot(indices: np.ndarray, on_value: float, off_value: float, depth: int, axis: int, dtype: str) -> np.ndarray:
    is_on = np.moveaxis(np.equal.outer(indices, np.arange(depth)), -1, axis)
    return np.where(is_on, on_value, off_value).astype(dtype)


def sequence_mask(data: np.ndarray, valid_length: np.ndarray, mask_value: float, axis: int) -> np.ndarray:
    is_past = np.greater_equal.outer(np.arange(data.shape[axis]), valid_length)
    result = data.copy()
    result[is_past.T if axis else is_past] = mask_value
    return result


def matrix_set_diag(input_np: np.ndarray, diagonal: np.ndarray, k: Any = 0, align: str = "RIGHT_LEFT") -> np.ndarray:
    low, high = np.broadcast_to(k, 2)
    result, rows = input_np.copy(), diagonal if low < high else diagonal[..., None, :]
    for number in range(low, high + 1):
        down, across = np.nonzero(np.eye(input_np.shape[-2], input_np.shape[-1], number))
        is_right = align.startswith("RIGHT") if number >= 0 else align.endswith("RIGHT")
        first = rows.shape[-1] - len(down) if is_right else 0
        result[..., down, across] = rows[..., high - number, first : first + len(down)]
    return result


def searchsorted_ref(sorted_sequence: np.ndarray, values: np.ndarray, right: bool, out_dtype: str) -> np.ndarray:
    result = np.empty(values.shape, out_dtype)
    for row in np.ndindex(sorted_sequence.shape[:-1]):
        result[row] = np.searchsorted(sorted_sequence[row], values[row], "right" if right else "left")
    return result
