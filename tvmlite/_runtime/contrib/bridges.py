"""Kernels as functions of other frameworks' tensors, which they read and write in place."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.run.binder import Binder
from tvmlite._runtime.ndarray import NDArray, from_dlpack, wrap

Kernel = Callable[..., object]


def convert_func(tvm_func: Kernel, tensor_type: type, to_dlpack_func: Callable[[Any], object]) -> Kernel:
    """Return `tvm_func` as a function of `tensor_type`, whose instances `to_dlpack_func` exports."""
    _check_callable(tvm_func)

    def call(*args: object) -> object:
        return tvm_func(*(wrap(to_dlpack_func(arg)) if isinstance(arg, tensor_type) else arg for arg in args))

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
    listed = () if const_loc is None else const_loc
    constants = list(listed) if isinstance(listed, Iterable) else [listed]
    if not all(isinstance(position, Integral) and position >= 0 for position in constants):
        raise TVMValueError(f"to_mxnet_func: expected const_loc to list positions of 0 or more, got {const_loc!r}")

    def call(*args: object) -> object:
        if constants and max(constants) >= len(args):
            raise TVMValueError(f"const_loc has position {max(constants)}, but the call has {len(args)} arguments")
        shared = list(args)
        stand_ins = []
        for position, arg in enumerate(args):
            if hasattr(arg, "to_dlpack_for_read"):
                exported, shared[position] = _from_mxnet(arg, position, position in constants)
                if exported is not arg and position not in constants:
                    stand_ins.append((exported, arg))
        result = func(*shared)
        for stand_in, original in stand_ins:
            stand_in.copyto(original)
        return result

    return call


def _from_mxnet(array: Any, position: int, is_constant: bool) -> tuple[Any, NDArray]:
    """Return `array`, or a copy if MXNet cannot export it, and a view of that."""
    if array.stype != "default":
        raise TVMValueError(f"argument {position}: expected a dense MXNet array, got one stored as {array.stype!r}")
    try:
        capsule = array.to_dlpack_for_read() if is_constant else array.to_dlpack_for_write()
    except RuntimeError as error:
        # A convolution leaves its result in a blocked layout, and this error is the only way to find out.
        if "MKLDNN" not in str(error):
            raise
        array = array.copy()
        capsule = array.to_dlpack_for_write()
    view = from_dlpack(capsule)
    if is_constant:
        view.elements.flags.writeable = False
    return array, view


def _check_callable(kernel: object) -> None:
    if not callable(kernel):
        raise TVMTypeError(f"expected a compiled module or function, got {type(kernel).__name__}")
