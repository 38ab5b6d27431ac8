"""The commonest parts of `topi.testing`: schedules by target, and results in NumPy to compare kernels with."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tvmlite import topi
from tvmlite._compat.old_operators import get_pad_tuple
from tvmlite.target import Target

__all__ = [
    "batch_matmul", "conv2d_nchw_python", "conv2d_nhwc_python", "depthwise_conv2d_python_nchw",
    "depthwise_conv2d_python_nhwc", "dilate_python", "dispatch", "get_broadcast_schedule", "get_elemwise_schedule",
    "get_injective_schedule", "get_reduce_schedule", "log_softmax_python", "softmax_python",
]  # fmt: skip


def dispatch(target: str | Target, dispatch_map: Mapping[str, Any]) -> Any:
    """Return the entry for the first of the target's keys that has one, or else the entry "generic"."""
    return dispatch_map[next((key for key in Target(target).keys if key in dispatch_map), "generic")]


def get_injective_schedule(target: str | Target) -> Callable[..., Any]:
    return topi.generic.schedule_injective


get_broadcast_schedule = get_elemwise_schedule = get_reduce_schedule = get_injective_schedule


def dilate_python(input_np: np.ndarray, strides: Sequence[int], dilation_value: float = 0.0) -> np.ndarray:
    shape = [(size - 1) * stride + 1 for size, stride in zip(input_np.shape, strides, strict=True)]
    result = np.full(shape, dilation_value, input_np.dtype)
    result[tuple(slice(None, None, stride) for stride in strides)] = input_np
    return result


def conv2d_nchw_python(a_np: np.ndarray, w_np: np.ndarray, stride: Any, padding: Any, groups: int = 1) -> np.ndarray:
    top, left, bottom, right = get_pad_tuple(padding, w_np.shape[2:])
    down, across = np.broadcast_to(stride, 2)
    padded = np.pad(a_np, [(0, 0), (0, 0), (top, bottom), (left, right)])
    windows = sliding_window_view(padded, w_np.shape[2:], (2, 3))[:, :, ::down, ::across]
    pairs = zip(np.split(windows, groups, 1), np.split(w_np, groups))
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *pair, optimize=True) for pair in pairs], 1)


def conv2d_nhwc_python(a_np: np.ndarray, w_np: np.ndarray, stride: Any, padding: Any, groups: int = 1) -> np.ndarray:
    result = conv2d_nchw_python(a_np.transpose(0, 3, 1, 2), w_np.transpose(3, 2, 0, 1), stride, padding, groups)
    return result.transpose(0, 2, 3, 1)


def depthwise_conv2d_python_nchw(input_np: np.ndarray, filter_np: np.ndarray, stride: Any, padding: Any) -> np.ndarray:
    return conv2d_nchw_python(input_np, filter_np.reshape(-1, 1, *filter_np.shape[2:]), stride, padding, len(filter_np))


def depthwise_conv2d_python_nhwc(input_np: np.ndarray, filter_np: np.ndarray, stride: Any, padding: Any) -> np.ndarray:
    filters = filter_np.reshape(*filter_np.shape[:2], 1, -1)
    return conv2d_nhwc_python(input_np, filters, stride, padding, filter_np.shape[2])


def batch_matmul(
    x: np.ndarray, y: np.ndarray, out_dtype: str | None = None, trans_x: bool = False, trans_y: bool = True
) -> np.ndarray:
    return np.matmul(x.swapaxes(1, 2) if trans_x else x, y.swapaxes(1, 2) if trans_y else y, dtype=out_dtype)


def log_softmax_python(a_np: np.ndarray, axis: int = 1) -> np.ndarray:
    shifted = a_np - a_np.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax_python(a_np: np.ndarray, axis: int = 1) -> np.ndarray:
    powers = np.exp(a_np - a_np.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)
