"""Operators on expressions: conversion of Python values, TVM's type promotion, and constant folding."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int32_t, int64_t, uint64_t

from tvmlite._core.ir.constants cimport (
    bool_imm, float_imm, float_value, fold_binary, fold_bitwise, fold_cast, int_imm, is_int, python_value,
)
from tvmlite._core.ir.dtype cimport DType, get_dtype
from tvmlite._core.ir.node cimport (
    ADD, AND, BROADCAST, CALL, CAST, DIV, EQ, FLOAT_IMM, FLOOR_DIV, FLOOR_MOD, GE, HAS_EFFECTS, INT_IMM, MAX, MAY_FAIL,
    MIN, MOD, MUL, NE, NOT, OR, STRING_IMM, SUB, Kind, Node, make2, wider_type,
)

import sys

import numpy

from tvmlite._core.array_types import refuse_masked
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir import dtype as types
from tvmlite._core.ir.calls import OPS

cdef DType BOOL = types.BOOL, HANDLE = types.HANDLE, INT32 = types.INT32, INT64 = types.INT64, UINT64 = types.UINT64
cdef DType FLOAT32 = types.FLOAT32, FLOAT64 = types.FLOAT64, INDEX = types.INDEX, INDEX64 = types.INDEX64
cdef object FLOAT32_MAX = float(numpy.finfo("float32").max)
cdef tuple SYMBOLS = ("+", "-", "*", "/", "%", "//", "%", "min", "max", "==", "!=", "<", "<=", ">", ">=", "and", "or")


def const(value, dtype=None, span=None):
    """Return a constant. Without `dtype` it is bool, int32 or float32, or 64 bits wide if it must be."""
    cdef DType wanted
    if isinstance(value, Node) and (<Node>value).tag in (INT_IMM, FLOAT_IMM):
        dtype, value = (<Node>value)._type.name if dtype is None else dtype, python_value(value)
    if isinstance(value, numpy.generic) or (isinstance(value, numpy.ndarray) and value.ndim == 0):
        refuse_masked(value, "a constant")
        dtype, value = value.dtype if dtype is None else dtype, value.item()
    if not isinstance(value, (int, float)):
        raise TVMTypeError(f"a constant must be a number, got {type(value).__name__}")
    wanted = literal_type(value) if dtype is None else get_dtype(dtype)
    if wanted.lanes > 1:
        return broadcast(const(value, wanted.element), wanted.lanes)
    if wanted.is_float:
        if isinstance(value, int) and INT64.min_value <= value <= INT64.max_value:
            return fold_cast(int_imm(INT64, value), wanted)
        return float_imm(wanted, value)
    # The bounds are exclusive, so that a fraction is cut off before it is judged.
    if wanted.is_handle or not wanted.min_value - 1 < value < wanted.max_value + 1:
        raise TVMValueError(f"the constant {value} does not fit in {wanted.name}")
    return int_imm(wanted, <int64_t><uint64_t>(int(value) % 2**64))


cdef DType literal_type(object value):
    if isinstance(value, bool):
        return BOOL
    if isinstance(value, float):
        return FLOAT64 if FLOAT32_MAX < abs(value) < numpy.inf else FLOAT32
    if -2**31 <= value < 2**31:
        return INT32
    return INT64 if value < 2**63 else UINT64


cdef inline bint is_expr(object value) noexcept:
    return isinstance(value, Node) and (<Node>value)._type is not None


cdef Node try_expr(object value):
    if is_expr(value):
        return <Node>value
    if isinstance(value, (int, float, numpy.number, numpy.bool_)):
        return const(value)
    if isinstance(value, str):
        return make2(STRING_IMM, HANDLE, None, None, sys.intern(str(value)), 0)
    if isinstance(value, numpy.ndarray) and value.ndim == 0:
        return const(value)
    # That is `SupportsExpr`, which is defined above this module.
    method = getattr(value, "_as_expr", None)
    return None if method is None else method()


cpdef Node as_expr(object value):
    """Return a number, a string, an axis or a tensor element as an expression."""
    if is_expr(value):
        return <Node>value
    cdef Node expr = try_expr(value)
    if expr is None:
        raise TVMTypeError(f"expected an expression or a number, got {type(value).__name__}")
    return expr


cpdef Node as_index(object value):
    """Return an integer as an index, widening it if it is data."""
    cdef int64_t number
    if is_small_int(value, &number):
        return int_imm(INDEX, number)
    cdef Node expr = as_expr(value)
    cdef DType dtype = expr._type
    if dtype.is_index:
        return expr
    if not (dtype.is_integer or dtype.is_bool):
        raise TVMTypeError(f"an index or a size must be an integer, got {dtype.name}")
    if expr.tag == INT_IMM and not dtype.is_signed and expr._bits < 0:
        raise TVMValueError(f"an index or a size must fit in 64 signed bits, got {python_value(expr)}")
    return convert(expr, (INDEX64 if dtype.bits == 64 else INDEX).with_lanes(dtype.lanes))


cpdef Node as_data(object value):
    """Return a value as data, narrowing it if it is an index."""
    cdef Node expr = as_expr(value)
    return convert(expr, expr._type.as_data())


cpdef Node as_condition(object value):
    cdef Node expr = as_expr(value)
    if not expr._type.is_bool:
        raise TVMTypeError(f"a condition must be bool, got {expr._type.name}; compare it with 0")
    return expr


cpdef Node cast(object value, object dtype):
    """Return `value` converted to `dtype`, lane by lane. A scalar broadcasts to a vector type."""
    cdef DType wanted = get_dtype(dtype)
    cdef Node expr = float_imm(FLOAT64, value) if type(value) is float else as_expr(value)
    if expr._type.is_handle != wanted.is_handle or expr._type.lanes not in (1, wanted.lanes):
        raise TVMTypeError(f"cannot cast {expr._type.name} to {wanted.name}")
    return convert(expr, wanted)


def implicit_cast(value, dtype):
    """Do as `cast` where nobody asked for one, so a constant that an integer `dtype` cannot hold is refused."""
    cdef DType wanted = get_dtype(dtype)
    cdef Node expr = float_imm(FLOAT64, value) if type(value) is float else as_expr(value)
    check_fits(expr, wanted)
    return cast(expr, wanted)


cdef int check_fits(Node expr, DType wanted) except -1:
    cdef Node scalar = expr.first if expr.tag == BROADCAST else expr
    if scalar.tag in (INT_IMM, FLOAT_IMM) and wanted.is_integer and not wanted.is_index:
        const(python_value(scalar), wanted.element)
    return 0


cdef Node convert(Node expr, DType wanted):
    if expr._type is wanted:
        return expr
    if expr._type.lanes != wanted.lanes:
        return broadcast(convert(expr, wanted.element), wanted.lanes)
    if expr.tag == INT_IMM or expr.tag == FLOAT_IMM:
        return fold_cast(expr, wanted)
    if expr._type.is_index and wanted.is_index:
        return expr
    if expr.tag == BROADCAST:
        return broadcast(convert(expr.first, wanted.element), wanted.lanes)
    return make2(CAST, wanted, expr, None, None, 0)


cdef Node broadcast(Node value, int lanes):
    return make2(BROADCAST, value._type.with_lanes(lanes), value, None, None, 0)


cdef inline bint is_small_int(object value, int64_t* number) except -1:
    """Return whether `value` is a Python int that fits in 32 bits, and store it."""
    cdef int overflow = 0
    if type(value) is not int:
        return False
    number[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
    return not overflow and number[0] == <int32_t>number[0]


cdef inline Node unless_literal(object value):
    """Convert `value`, or return None for a literal, which must wait for the type of the other operand."""
    if type(value) is int or type(value) is float:
        return None
    return <Node>value if is_expr(value) else as_expr(value)


cdef Node operand(object value, Node other):
    """Convert `value`. A literal beside `other` takes its type where that loses nothing."""
    cdef int64_t number
    if other is not None:
        if (other._type.is_index or other._type is INT32) and is_small_int(value, &number):
            return int_imm(other._type.element, number)
        if type(value) is float and other._type.element is FLOAT64:
            return float_imm(FLOAT64, value)
    return <Node>value if is_expr(value) else as_expr(value)


cdef DType common_element(Node a, Node b, bint comparing):
    cdef DType x = a._type.element, y = b._type.element, wider
    if x.is_handle or y.is_handle:
        raise TVMTypeError(f"arithmetic needs numbers, got {a._type.name} and {b._type.name}")
    if x.is_float != y.is_float:
        return x if x.is_float else y
    if x.is_float and x.bits == y.bits and x is not y:
        return FLOAT32
    wider = x if x.bits > y.bits or (x.bits == y.bits and not x.is_signed) else y
    if wider.is_signed and (x.is_index or y.is_index):
        # A comparison has no result to wrap, so it can stay exact.
        if comparing or ((x.is_index or a.tag == INT_IMM) and (y.is_index or b.tag == INT_IMM)):
            return INDEX64 if wider.bits == 64 else INDEX
    return wider.as_data()


cdef tuple unify(Node a, Node b, bint comparing):
    cdef int lanes = max(a._type.lanes, b._type.lanes)
    if a._type.lanes not in (1, lanes) or b._type.lanes not in (1, lanes):
        raise TVMTypeError(f"vectors must have equal lanes, got {a._type.name} and {b._type.name}")
    cdef DType dtype = common_element(a, b, comparing).with_lanes(lanes)
    if not dtype.is_signed:
        check_fits(a, dtype)
        check_fits(b, dtype)
    return convert(a, dtype), convert(b, dtype)


cpdef tuple promote(object x, object y):
    """Return both operands as expressions of their common type."""
    cdef Node a = unless_literal(x), b = operand(y, a)
    if a is None:
        a = operand(x, b)
    return (a, b) if a._type is b._type else unify(a, b, False)


cdef Node binary(Kind kind, object x, object y):
    cdef Node a = unless_literal(x), b = operand(y, a)
    if a is None:
        a = operand(x, b)
    if a._type is not b._type or a._type.is_handle:
        a, b = unify(a, b, EQ <= kind <= GE)
    cdef DType dtype = a._type
    if dtype.is_float and (kind == FLOOR_DIV or kind == FLOOR_MOD):
        raise TVMTypeError(f"{SYMBOLS[kind - ADD]} needs integers, got {dtype.name}; use floor(a / b) or fmod")
    if kind >= AND and not dtype.is_bool:
        raise TVMTypeError(f"a logical {SYMBOLS[kind - ADD]} needs bool operands, got {dtype.name}")
    if dtype.is_bool and kind < EQ:
        if DIV <= kind <= FLOOR_MOD:
            raise TVMTypeError(f"{SYMBOLS[kind - ADD]} needs numbers, got bool")
        if kind == SUB:
            return combine(NE, a, b)
        kind = OR if kind == ADD or kind == MAX else AND
    return combine(kind, a, b)


cdef inline bint is_droppable(Node node) noexcept:
    return not node.flags & (HAS_EFFECTS | MAY_FAIL)


cdef inline bint is_one(Node node) noexcept:
    return is_int(node, 1) or (node.tag == FLOAT_IMM and float_value(node) == 1)


cdef Node combine(Kind kind, Node a, Node b):
    cdef DType dtype = wider_type(a, b)
    cdef Node folded
    if a.tag <= FLOAT_IMM or b.tag <= FLOAT_IMM:
        folded = fold_binary(kind, a, b) if a.tag == b.tag else fold_identity(kind, a, b)
        if folded is not None:
            return folded
    elif a is b and (kind == MIN or kind == MAX) and not a.flags & HAS_EFFECTS:
        return a
    return make2(kind, BOOL.with_lanes(dtype.lanes) if kind >= EQ else dtype, a, b, None, 0)


cdef Node fold_identity(Kind kind, Node a, Node b):
    """Fold an operator that has one constant operand, or return None."""
    cdef Node constant = b if b.tag <= FLOAT_IMM else a, other = a if constant is b else b
    if kind == ADD or kind == OR or (kind == SUB and constant is b):
        if is_int(constant, 0):
            return other
        return constant if kind == OR and is_droppable(other) else None
    if kind == MUL or kind == AND or ((kind == DIV or kind == FLOOR_DIV) and constant is b):
        if is_one(constant):
            return other
        return constant if is_int(constant, 0) and is_droppable(other) else None
    if (kind == MOD or kind == FLOOR_MOD) and (is_int(b, 0) or is_int(b, 1)) and is_droppable(a):
        return int_imm(a._type, 0)
    return None


cdef Node bitwise(str name, object x, object y):
    cdef Node a, b
    a, b = promote(x, y)
    cdef DType dtype = wider_type(a, b)
    cdef bint shift = name.startswith("tir.shift")
    if dtype.is_bool and not shift:
        if name == "tir.bitwise_xor":
            return combine(NE, a, b)
        return combine(AND if name == "tir.bitwise_and" else OR, a, b)
    if not dtype.is_integer:
        raise TVMTypeError(f"{name[4:]} needs integers, got {dtype.name}")
    if a.tag == INT_IMM and b.tag == INT_IMM:
        return fold_bitwise(name, a, b)
    return a if shift and is_int(b, 0) else make2(CALL, dtype, a, b, OPS[name], 0)


cpdef Node logical_not(object value):
    cdef Node expr = as_condition(value)
    if expr.tag == INT_IMM:
        return bool_imm(not expr._bits)
    return expr.first if expr.tag == NOT else make2(NOT, expr._type, expr, None, None, 0)


def minimum(a, b):
    return binary(MIN, a, b)


def maximum(a, b):
    return binary(MAX, a, b)


def logical_and(a, b):
    return binary(AND, as_condition(a), as_condition(b))


def logical_or(a, b):
    return binary(OR, as_condition(a), as_condition(b))


def floordiv(a, b, span=None):
    """Divide integers, rounding down."""
    return binary(FLOOR_DIV, a, b)


def floormod(a, b, span=None):
    """Return the remainder of `floordiv`, which has the sign of `b`."""
    return binary(FLOOR_MOD, a, b)


def truncdiv(a, b, span=None):
    """Divide as C does: integers round towards zero."""
    return binary(DIV, a, b)


def truncmod(a, b, span=None):
    """Return the remainder of `truncdiv`, which has the sign of `a`."""
    return binary(MOD, a, b)


def is_index(Node expr not None):
    return expr._type is not None and expr._type.is_index


def is_const(node, value):
    """Return whether `node` is the integer or bool constant `value`."""
    return isinstance(node, Node) and is_int(node, value)
