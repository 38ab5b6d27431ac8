"""The types of graph expressions."""

from tvmlite._graph.ir.types import Any, FuncType, TensorType, TupleType, Type, is_dynamic, scalar_type

__all__ = ["Any", "FuncType", "TensorType", "TupleType", "Type", "is_dynamic", "scalar_type"]
