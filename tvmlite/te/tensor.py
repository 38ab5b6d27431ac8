"""Tensors and the operations that produce them."""

from tvmlite._te.operations import ComputeOp, ExternOp, HybridOp, PlaceholderOp, ScanOp, TensorComputeOp
from tvmlite._te.tensor import Operation, Tensor, TensorSlice

__all__ = [
    "ComputeOp", "ExternOp", "HybridOp", "Operation", "PlaceholderOp", "ScanOp", "Tensor", "TensorComputeOp",
    "TensorSlice",
]  # fmt: skip
