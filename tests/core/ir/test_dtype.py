import numpy as np
import pytest

import tvmlite as tvm
from tvmlite._core.ir.dtype import INDEX, INT32, get_dtype
from tvmlite.runtime import DataType, DataTypeCode


def test_each_type_is_one_object():
    assert get_dtype("uint1") is get_dtype("bool") is get_dtype(np.bool_)
    assert get_dtype("float32x4") is get_dtype(np.dtype("float32")).with_lanes(4)
    assert INDEX is not INT32 and INDEX.name == "int32" and INDEX.as_data() is INT32


@pytest.mark.parametrize("name", ["int8", "uint16", "int64", "uint64"])
def test_limits_and_sizes(name):
    dtype, limits = get_dtype(name), np.iinfo(name)
    assert (dtype.min_value, dtype.max_value, dtype.with_lanes(3).itemsize) == (
        limits.min,
        limits.max,
        limits.bits * 3 // 8,
    )


@pytest.mark.parametrize("spelling", ["int7", "float32x0", "float32x", "x4", "int8x99999999999", "", 3, None])
def test_bad_spellings(spelling):
    with pytest.raises(tvm.TVMError):
        get_dtype(spelling)


def test_a_data_type_is_its_name_with_fields():
    dtype = DataType("uint8x4")
    assert (dtype, dtype.bits, dtype.lanes, dtype.type_code) == ("uint8x4", 8, 4, DataTypeCode.UINT)
