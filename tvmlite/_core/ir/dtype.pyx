"""Element and vector types. There is one object per type, so types compare by identity."""

cimport cython

import numpy

from tvmlite._core.errors import TVMTypeError, TVMValueError

MAX_LANES = 65535


@cython.final
@cython.no_gc
cdef class DType:
    """A data type, or an index type: exact, computed in 64 bits, and reported as `name`."""

    cpdef DType with_lanes(self, int lanes):
        """Return the type with this element and `lanes` lanes."""
        if lanes == 1:
            return self.element
        cdef DType element = self.element
        vector = element.vectors.get(lanes)
        if vector is None:
            if not 1 < lanes <= MAX_LANES:
                raise TVMValueError(f"a vector has 1 to {MAX_LANES} lanes, got {lanes}")
            vector = define(f"{element.name}x{lanes}", element.code, element.bits, element.is_index, element, lanes)
            vector = element.vectors.setdefault(lanes, vector)
        return <DType>vector

    cpdef DType as_data(self):
        """Return the data type of the same name."""
        return get_dtype(self.name) if self.is_index else self

    @property
    def itemsize(self):
        return (self.bits + 7) // 8 * self.lanes

    @property
    def min_value(self):
        """The least value of an integer or bool type."""
        return -self.max_value - 1 if self.is_signed else 0

    @property
    def max_value(self):
        """The greatest value of an integer or bool type."""
        bits = 64 if self.is_index else self.bits
        return 2 ** <object>(bits - self.is_signed) - 1

    def __repr__(self):
        return f"index:{self.name}" if self.is_index else self.name


cdef DType define(str name, Code code, int bits, bint is_index=False, DType element=None, int lanes=1):
    cdef DType dtype = DType.__new__(DType)
    dtype.name, dtype.code, dtype.bits, dtype.lanes, dtype.is_index = name, code, bits, lanes, is_index
    dtype.is_bool, dtype.is_signed, dtype.is_handle = code == BOOLEAN, code == SIGNED, code == POINTER
    dtype.is_integer, dtype.is_float = code in (SIGNED, UNSIGNED), code in (IEEE, BRAIN)
    dtype.element, dtype.vectors = dtype if element is None else element, {}
    return dtype


cdef dict BY_NAME = {
    "bool": define("bool", BOOLEAN, 1),
    "handle": define("handle", POINTER, 64),
    "bfloat16": define("bfloat16", BRAIN, 16),
    **{f"int{bits}": define(f"int{bits}", SIGNED, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": define(f"uint{bits}", UNSIGNED, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": define(f"float{bits}", IEEE, bits) for bits in (16, 32, 64)},
}
BY_NAME.update(uint1=BY_NAME["bool"], int=BY_NAME["int32"], uint=BY_NAME["uint32"], float=BY_NAME["float32"])

BOOL, HANDLE, INT32, INT64, UINT64 = (BY_NAME[name] for name in ("bool", "handle", "int32", "int64", "uint64"))
FLOAT32, FLOAT64 = BY_NAME["float32"], BY_NAME["float64"]
INDEX = define("int32", SIGNED, 32, True)
INDEX64 = define("int64", SIGNED, 64, True)


cpdef DType get_dtype(object spelling):
    """Return the type that a string such as "float32x4", or a NumPy dtype, names."""
    if type(spelling) is DType:
        return <DType>spelling
    if isinstance(spelling, numpy.dtype) or (isinstance(spelling, type) and issubclass(spelling, numpy.generic)):
        spelling = numpy.dtype(spelling).name
    if not isinstance(spelling, str):
        raise TVMTypeError(f'expected a dtype such as "float32", got {spelling!r}')
    found = BY_NAME.get(spelling)
    if found is not None:
        return <DType>found
    element, _, lanes = spelling.partition("x")
    if element in BY_NAME and lanes.isdecimal() and len(lanes) < 7:
        return (<DType>BY_NAME[element]).with_lanes(int(lanes))
    raise TVMValueError(
        f"unknown dtype {spelling!r}: expected bool, int8 to int64, uint8 to uint64, bfloat16, float16 to float64, "
        'or a vector such as "float32x4"'
    )
