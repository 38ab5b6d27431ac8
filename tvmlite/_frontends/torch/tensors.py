"""torch's tensors and dtypes as ours."""

from importlib import import_module
from typing import Any

import torch

from tvmlite._frontends.torch.view import Unsupported
from tvmlite._graph.ir.nodes import Constant

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_NAMES = {getattr(torch, name): name for name in ("bool", *_INTEGERS, "float16", "bfloat16", "float32", "float64")}


def dtype_name(element: Any) -> str:
    """Return our name for a `torch.dtype`."""
    if element not in _NAMES:
        raise Unsupported(f"on {str(element).removeprefix('torch.')}")
    if element is torch.bfloat16:
        try:
            import_module("ml_dtypes")
        except ImportError:
            raise Unsupported("on bfloat16, without the package ml_dtypes") from None
    return _NAMES[element]


def dtype_of(tensor: Any) -> str:
    """Return the dtype of a real or a fake tensor, which must be dense and on the CPU."""
    if tensor.device.type != "cpu":
        raise Unsupported(f"on the device {tensor.device.type}")
    if tensor.is_nested:
        raise Unsupported("on a nested tensor")
    if tensor.layout is not torch.strided:
        raise Unsupported(f"on the layout {str(tensor.layout).removeprefix('torch.')}")
    return dtype_name(tensor.dtype)


def dense(tensor: Any) -> Any:
    """Return the values of a tensor as a plain one in C order, if possible without a copy."""
    dtype_of(tensor)
    return tensor.detach().resolve_neg().contiguous()


def copied(tensor: Any) -> Constant:
    """Return a constant with the values that `tensor` has now."""
    return Constant(dense(tensor).clone())
