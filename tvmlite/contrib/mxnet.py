"""Kernels as functions of MXNet's arrays."""

from tvmlite._runtime.contrib.bridges import to_mxnet_func

__all__ = ["to_mxnet_func"]
