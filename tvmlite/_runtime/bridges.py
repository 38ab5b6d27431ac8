"""Kernels as functions of other frameworks' tensors, which they read and write in place."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

from tvmlite._core.binder import Binder
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._runtime.ndarray import from_dlpack

Kernel = Callable[..., Any]


def convert_func(tvm_func: Kernel, tensor_type: type, to_dlpack_func: Callable[[Any], Any]) -> Kernel:
    """Return `tvm_func` as a function of `tensor_type`, whose instances `to_dlpack_func` exports."""
    _check_callable(tvm_func)

    def call(*args: Any) -> Any:
        return tvm_func(*(from_dlpack(to_dlpack_func(arg)) if isinstance(arg, tensor_type) else arg for arg in args))

    return call


def to_pytorch_func(tvm_func: Kernel) -> Kernel:
    """Return `tvm_func` as a function of torch tensors. A compiled kernel is one already."""


    if isinstance(tvm_func, Binder):
        return tvm_func
    import torch

    return convert_func(tvm_func, torch.Tensor, lambda tensor: tensor)


def to_mxnet_func(func: Kernel, const_loc: Iterable[int] | None = None) -> Kernel:
    """Return `func` as a function of MXNet's arrays. `const_loc` lists the positions that it only reads.

    A call waits for MXNet's pending work on its arguments: writes to the constant ones, and any use of the others.
    """
    _check_callable(func)
    constants = list(const_loc) if isinstance(const_loc, Iterable) else [] if const_loc is None else [const_loc]
    if not all(isinstance(position, Integral) and position >= 0 for position in constants):
        raise TVMValueError(f"to_mxnet_func: expected const_loc to list positions of 0 or more, got {const_loc!r}")

    def call(*args: Any) -> Any:
        if constants and max(constants) >= len(args):
            raise TVMValueError(f"const_loc has position {max(constants)}, but the call has {len(args)} arguments")
        return func(*(_from_mxnet(arg, index, index in constants) for index, arg in enumerate(args)))

    return call


def _from_mxnet(arg: Any, position: int, is_constant: bool) -> Any:
    if not hasattr(arg, "to_dlpack_for_read"):
        return arg
    if getattr(arg, "stype", "default") != "default":
        raise TVMValueError(f"argument {position}: expected a dense MXNet array, got one stored as {arg.stype!r}")
    shared = from_dlpack(arg.to_dlpack_for_read() if is_constant else arg.to_dlpack_for_write())
    if is_constant:
        shared._elements.flags.writeable = False
    return shared


def _check_callable(kernel: object) -> None:
    if not callable(kernel):
        raise TVMTypeError(f"expected a compiled module or function, got {type(kernel).__name__}")
