"""Python values as IR, and dtypes as objects."""

from typing import Any

import numpy

from tvmlite._core.hooks import hook
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.node import Node
from tvmlite._core.ir.operators import as_expr
from tvmlite._core.ir.protocols import DTypeLike, ExprProxy


def convert(value: Any, span: None = None) -> Any:
    """Return numbers, strings and tensor elements as expressions, also inside lists and dictionaries."""
    if isinstance(value, list | tuple):
        return [convert(item) for item in value]
    if isinstance(value, dict):
        return {key: convert(item) for key, item in value.items()}
    is_scalar = isinstance(value, int | float | str | numpy.number | numpy.bool_ | ExprProxy)
    return as_expr(value) if is_scalar and not isinstance(value, Node) else value


class DataTypeCode:
    """DLPack's numbers for the kinds of type."""

    INT, UINT, FLOAT, HANDLE, BFLOAT = range(5)


class DataType(str):
    """The name of a dtype, which also has its `bits`, `lanes` and `type_code`."""

    __module__ = "tvmlite.runtime"  # for pickles

    def __new__(cls, type_str: DTypeLike) -> "DataType":
        return super().__new__(cls, get_dtype(type_str).name)

    def __reduce__(self) -> tuple[object, ...]:
        return hook("seal_reduction")((DataType, (str(self),)))

    @property
    def bits(self) -> int:
        return get_dtype(self).bits

    @property
    def lanes(self) -> int:
        return get_dtype(self).lanes

    @property
    def type_code(self) -> int:
        dtype = get_dtype(self)
        if dtype.is_float:
            return DataTypeCode.BFLOAT if self.startswith("bfloat") else DataTypeCode.FLOAT
        if dtype.is_handle:
            return DataTypeCode.HANDLE
        return DataTypeCode.INT if dtype.is_signed else DataTypeCode.UINT
