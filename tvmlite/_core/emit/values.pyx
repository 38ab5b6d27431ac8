"""LLVM's values, the regions in which they hold, and its spelling of types and constants."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from tvmlite._core.ir.dtype cimport BRAIN, IEEE, DType, get_dtype

from enum import Enum

cdef DType INT64 = get_dtype("int64")
cdef dict ELEMENTS = {"handle": "ptr", "float16": "half", "float32": "float", "float64": "double"}
cdef dict SPELLINGS = {}


class RegionKind(Enum):
    FUNCTION = 0
    LOOP = 1  # It runs at least once.
    BRANCH = 2
    ARM = 3  # A side of a lazy expression. Arithmetic moves out of it, so that it may become a select.
    FAILURE = 4


@cython.final
cdef class Region:
    """The instructions of a function, a loop body or a branch. A region's values may be used while it is open."""

    def __init__(self, kind, Py_ssize_t depth, str label):
        self.kind, self.depth, self.label, self.block = kind, depth, label, label
        self.lines, self.initial, self.is_open = [], [], True


cdef Region EVERYWHERE = Region(RegionKind.FUNCTION, 0, "")


@cython.final
cdef class Value:
    """An SSA value or a constant. `constant` is the number in every lane, if that is known."""

    def __init__(self, DType dtype not None, str name not None, Region region not None = EVERYWHERE):
        self.type, self.name, self.typed, self.region = dtype, name, f"{spell(dtype)} {name}", region


cdef Value new_value(DType dtype, str name, Region region):
    cdef Value value = Value.__new__(Value)
    value.type, value.name, value.typed, value.region = dtype, name, f"{spell(dtype)} {name}", region
    return value


cpdef str spell(DType dtype):
    """Return the LLVM type of `dtype`. A bfloat16 is held as its bits."""
    text = SPELLINGS.get(dtype)
    if text is None:
        element = ELEMENTS.get(dtype.element.name, f"i{64 if dtype.is_index else dtype.bits}")
        text = SPELLINGS[dtype] = element if dtype.lanes == 1 else f"<{dtype.lanes} x {element}>"
    return text


cpdef str mangle(DType dtype):
    """Return `dtype` as it stands in the name of an overloaded intrinsic."""
    element = "p0" if dtype.is_handle else f"{'f' if dtype.code == IEEE else 'i'}{dtype.bits}"
    return element if dtype.lanes == 1 else f"v{dtype.lanes}{element}"


cpdef DType machine_type(DType dtype):
    """Return the type that a value of `dtype` has at run time: an index has 64 bits."""
    return INT64.with_lanes(dtype.lanes) if dtype.is_index else dtype


def like(str name, DType dtype not None):
    """Return the type `name` with the lanes of `dtype`."""
    return get_dtype(name).with_lanes(dtype.lanes)


cpdef Value constant(DType dtype, object number):
    """Return `number` in every lane. A number for a 16-bit float must be exact in it."""
    if dtype.is_float and dtype.bits == 32:
        number = <float>number
    text = literal(dtype, number)
    name = text if dtype.lanes == 1 else f"splat ({spell(dtype.element)} {text})"
    cdef Value value = new_value(dtype, name, EVERYWHERE)
    value.constant = number
    return value


def constants(DType dtype not None, numbers):
    """Return a vector of integers or bools."""
    lanes = [int(number) for number in numbers]
    if min(lanes) == max(lanes):
        return constant(dtype, lanes[0])
    element = spell(dtype.element)
    return new_value(dtype, f"<{', '.join([f'{element} {lane}' for lane in lanes])}>", EVERYWHERE)


cdef str literal(DType dtype, object number):
    if dtype.is_bool:
        return "true" if number else "false"
    if dtype.is_handle:
        return "null"
    if not dtype.is_float:
        return str(number)
    return str(float_bits(number) >> 16) if dtype.code == BRAIN else f"0x{double_bits(number):016X}"


cdef uint32_t float_bits(float number) noexcept:
    cdef uint32_t bits
    memcpy(&bits, &number, sizeof(bits))
    return bits


cdef uint64_t double_bits(double number) noexcept:
    cdef uint64_t bits
    memcpy(&bits, &number, sizeof(bits))
    return bits
