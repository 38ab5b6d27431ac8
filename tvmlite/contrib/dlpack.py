"""Kernels as functions of another framework's tensors."""

from tvmlite._runtime.contrib.bridges import convert_func, to_pytorch_func

__all__ = ["convert_func", "to_pytorch_func"]
