"""A dtype as TVM's run time shows it."""

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.protocols import DTypeLike
from tvmlite._core.pickling.pickles import seal_reduction


class DataTypeCode:
    """DLPack's numbers for the kinds of type."""

    INT, UINT, FLOAT, HANDLE, BFLOAT = range(5)


class DataType(str):
    """The name of a dtype, which also has its `bits`, `lanes` and `type_code`."""

    __module__ = "tvmlite.runtime"  # for pickles

    def __new__(cls, type_str: DTypeLike) -> "DataType":
        return super().__new__(cls, get_dtype(type_str).name)

    def __reduce__(self) -> tuple[object, ...]:
        return seal_reduction((DataType, (str(self),)))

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
