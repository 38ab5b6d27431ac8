"""The expression classes. Their constructors neither fold nor promote; their operators do both."""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from tvmlite._core.ir cimport node as kinds
from tvmlite._core.ir.constants cimport float_imm, int_imm, python_value
from tvmlite._core.ir.dtype cimport DType, get_dtype
from tvmlite._core.ir.node cimport Kind, Node, child, make, make2, register_abstract_class, register_class, wider_type
from tvmlite._core.ir.operators cimport (
    as_condition, as_data, as_expr, as_index, binary, bitwise, cast, logical_not, promote, try_expr,
)

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir import dtype as types
from tvmlite._core.ir.calls import LANEWISE, OPS, get_op
from tvmlite._core.ir.node import Child, Children
from tvmlite._core.ir.operators import const, implicit_cast

cdef DType BOOL = types.BOOL
cdef dict KIND_OF = {}


cdef inline bint is_operand(object value) except -1:
    """Return False for what should get its own turn at an operator: see `SupportsExpr._broadcasts`."""
    if type(value) is int or isinstance(value, Node):
        return True
    return getattr(value, "_broadcasts", False) is False and not isinstance(value, str) and try_expr(value) is not None


cdef inline object apply(Kind kind, object a, object b, object other):
    return binary(kind, a, b) if is_operand(other) else NotImplemented


cdef object divide(object x, object y, object other):
    if not is_operand(other):
        return NotImplemented
    cdef Node a, b
    a, b = promote(x, y)
    if not a._type.is_float:
        raise TVMError("/ on two integers is ambiguous: use // to round down, truncdiv to round to zero, or a cast")
    return binary(kinds.DIV, a, b)


cdef class PrimExpr(Node):
    """An expression."""

    # NumPy then leaves `scalar + expression` to the expression.
    __array_ufunc__ = None

    @property
    def dtype(self):
        return self._type.name

    @property
    def type(self):
        """The dtype as an object, which also tells an index from data."""
        return self._type

    def astype(self, dtype, span=None):
        """Return this value converted to `dtype`."""
        return cast(self, dtype)

    def equal(self, other, span=None):
        """Return the expression `self == other`."""
        return binary(kinds.EQ, self, other)

    def __bool__(self):
        raise TVMValueError(
            "an expression has no truth value while the kernel is being defined: in place of and, or, not and if, "
            "use te.all, te.any, tir.Not and te.if_then_else"
        )

    def __hash__(self):
        return <Py_ssize_t>(<size_t><PyObject*>self >> 4)

    def __neg__(self):
        cdef DType element = self._type.element
        return binary(kinds.MUL, self, float_imm(element, -1) if element.is_float else int_imm(element, -1))

    def __invert__(self):
        if self._type.is_bool:
            return logical_not(self)
        if not self._type.is_integer:
            raise TVMTypeError(f"~ needs an integer or a bool, got {self._type.name}")
        if self.tag == kinds.INT_IMM:
            return int_imm(self._type, ~self._bits)
        return make2(kinds.CALL, self._type, self, None, OPS["tir.bitwise_not"], 0)

    def __truediv__(self, other):
        return divide(self, other, other)

    def __rtruediv__(self, other):
        return divide(other, self, other)

    def __add__(self, other):
        return apply(kinds.ADD, self, other, other)

    def __radd__(self, other):
        return apply(kinds.ADD, other, self, other)

    def __sub__(self, other):
        return apply(kinds.SUB, self, other, other)

    def __rsub__(self, other):
        return apply(kinds.SUB, other, self, other)

    def __mul__(self, other):
        return apply(kinds.MUL, self, other, other)

    def __rmul__(self, other):
        return apply(kinds.MUL, other, self, other)

    def __floordiv__(self, other):
        return apply(kinds.FLOOR_DIV, self, other, other)

    def __rfloordiv__(self, other):
        return apply(kinds.FLOOR_DIV, other, self, other)

    def __mod__(self, other):
        return apply(kinds.FLOOR_MOD, self, other, other)

    def __rmod__(self, other):
        return apply(kinds.FLOOR_MOD, other, self, other)

    def __eq__(self, other):
        return apply(kinds.EQ, self, other, other)

    def __ne__(self, other):
        return apply(kinds.NE, self, other, other)

    def __lt__(self, other):
        return apply(kinds.LT, self, other, other)

    def __le__(self, other):
        return apply(kinds.LE, self, other, other)

    def __gt__(self, other):
        return apply(kinds.GT, self, other, other)

    def __ge__(self, other):
        return apply(kinds.GE, self, other, other)

    def __lshift__(self, other):
        return bitwise("tir.shift_left", self, other)

    def __rlshift__(self, other):
        return bitwise("tir.shift_left", other, self)

    def __rshift__(self, other):
        return bitwise("tir.shift_right", self, other)

    def __rrshift__(self, other):
        return bitwise("tir.shift_right", other, self)

    def __and__(self, other):
        return bitwise("tir.bitwise_and", self, other)

    def __rand__(self, other):
        return bitwise("tir.bitwise_and", other, self)

    def __or__(self, other):
        return bitwise("tir.bitwise_or", self, other)

    def __ror__(self, other):
        return bitwise("tir.bitwise_or", other, self)

    def __xor__(self, other):
        return bitwise("tir.bitwise_xor", self, other)

    def __rxor__(self, other):
        return bitwise("tir.bitwise_xor", other, self)


cdef class Constant(PrimExpr):
    """A scalar constant."""

    @property
    def value(self):
        return python_value(self)

    def __bool__(self):
        return python_value(self) != 0

    def __int__(self):
        return int(python_value(self))

    def __float__(self):
        return float(python_value(self))


cdef class IntImm(Constant):
    """An integer or bool constant."""

    @staticmethod
    def _create(dtype, value, span=None):
        if get_dtype(dtype).is_float or get_dtype(dtype).lanes > 1:
            raise TVMTypeError(f"IntImm needs a scalar integer dtype, got {dtype}")
        return const(value, dtype)

    def __index__(self):
        return python_value(self)

    def __hash__(self):
        return hash(python_value(self))

    # Defining __hash__ hides the inherited comparisons.
    def __richcmp__(self, other, int comparison):
        return apply(<Kind><int>COMPARISONS[comparison], self, other, other)


cdef tuple COMPARISONS = (kinds.LT, kinds.LE, kinds.EQ, kinds.NE, kinds.GT, kinds.GE)


cdef class FloatImm(Constant):
    """A float constant, rounded to its type."""

    @staticmethod
    def _create(dtype, value, span=None):
        if not get_dtype(dtype).is_float or get_dtype(dtype).lanes > 1:
            raise TVMTypeError(f"FloatImm needs a scalar float dtype, got {dtype}")
        return const(value, dtype)


cdef class StringImm(PrimExpr):
    """A piece of text, such as a function's name or a message."""

    value = Node._payload

    @staticmethod
    def _create(value, span=None):
        return as_expr(str(value))

    def __hash__(self):
        return hash(self._payload)

    def __eq__(self, other):
        return self is other or (isinstance(other, str) and self._payload == other)


cdef class Var(PrimExpr):
    """A variable. Two of one name are distinct. One of dtype "int32" or "int64" is an index."""

    name = Node._payload

    @classmethod
    def _create(cls, name, dtype, span=None):
        cdef DType wanted = get_dtype(dtype)
        if wanted is not dtype and wanted.name in ("int32", "int64"):
            wanted = types.INDEX if wanted.bits == 32 else types.INDEX64
        return make2(<Kind><int>KIND_OF[cls], wanted, None, None, str(name), 0)


cdef class SizeVar(Var):
    """A variable that is at least 0."""


cdef tuple same_type(str owner, object x, object y):
    """Return two operands that report one dtype, as indices or as data."""
    cdef Node a = as_expr(x), b = as_expr(y)
    if a._type is b._type:
        return a, b
    if a._type.name != b._type.name:
        raise TVMTypeError(f"{owner} needs operands of one dtype, got {a._type.name} and {b._type.name}")
    return promote(a, b)


cdef class BinaryOp(PrimExpr):
    """An operator on two operands of one type."""

    a = Child(0)
    b = Child(1)

    @classmethod
    def _create(cls, a, b, span=None):
        cdef Kind kind = <Kind><int>KIND_OF[cls]
        cdef Node left, right
        left, right = same_type(cls.__name__, a, b)
        cdef DType dtype = left._type
        if (
            dtype.is_handle
            or (kind >= kinds.AND and not dtype.is_bool)
            or (kind < kinds.EQ and dtype.is_bool)
            or (kind in (kinds.FLOOR_DIV, kinds.FLOOR_MOD) and dtype.is_float)
        ):
            raise TVMTypeError(f"{cls.__name__} does not take operands of dtype {dtype.name}")
        return make2(kind, BOOL.with_lanes(dtype.lanes) if kind >= kinds.EQ else dtype, left, right, None, 0)


cdef class Add(BinaryOp):
    """a + b."""


cdef class Sub(BinaryOp):
    """a - b."""


cdef class Mul(BinaryOp):
    """a * b."""


cdef class Div(BinaryOp):
    """a / b; integers round towards zero."""


cdef class Mod(BinaryOp):
    """The remainder of Div, with the sign of a."""


cdef class FloorDiv(BinaryOp):
    """a // b, rounding down."""


cdef class FloorMod(BinaryOp):
    """a % b, with the sign of b."""


cdef class Min(BinaryOp):
    """The lesser of a and b, or NaN if either is."""


cdef class Max(BinaryOp):
    """The greater of a and b, or NaN if either is."""


cdef class Comparison(BinaryOp):
    """An operator that compares its operands."""


cdef class EQ(Comparison):
    """a == b. As a Python truth value, whether they are one node."""

    def __bool__(self):
        return self.first is self.second


cdef class NE(Comparison):
    """a != b. As a Python truth value, whether they are two nodes."""

    def __bool__(self):
        return self.first is not self.second


cdef class LT(Comparison):
    """a < b."""


cdef class LE(Comparison):
    """a <= b."""


cdef class GT(Comparison):
    """a > b."""


cdef class GE(Comparison):
    """a >= b."""


cdef class And(BinaryOp):
    """Both a and b."""


cdef class Or(BinaryOp):
    """Either a or b."""


cdef class Not(PrimExpr):
    """The opposite of a."""

    a = Child(0)

    @staticmethod
    def _create(a, span=None):
        cdef Node operand = as_condition(a)
        return make2(kinds.NOT, operand._type, operand, None, None, 0)


cdef class Cast(PrimExpr):
    """A conversion. Integers wrap; float to integer saturates, and NaN gives 0."""

    value = Child(0)

    @staticmethod
    def _create(dtype, value, span=None):
        cdef Node operand = as_expr(value)
        cdef DType wanted = get_dtype(dtype)
        if wanted.lanes != operand._type.lanes or wanted.is_handle or operand._type.is_handle:
            raise TVMTypeError(f"cannot cast {operand._type.name} to {wanted.name}")
        return make2(kinds.CAST, wanted, operand, None, None, 0)


cdef class Select(PrimExpr):
    """One of two values. Both may be evaluated."""

    condition = Child(0)
    true_value = Child(1)
    false_value = Child(2)

    @staticmethod
    def _create(condition, true_value, false_value, span=None):
        cdef Node test = as_condition(condition), a = as_expr(true_value), b = as_expr(false_value)
        a, b = promote(a, b) if a._type.is_index and b._type.is_index else same_type("Select", a, b)
        if test._type.lanes not in (1, a._type.lanes):
            raise TVMTypeError(f"Select has a condition of {test._type.name} for values of {a._type.name}")
        return make(kinds.SELECT, wider_type(a, b), (test, a, b), None, 0)


cdef DType vector_of(str owner, Node scalar, int lanes):
    if scalar._type.lanes > 1 or lanes < 2:
        raise TVMValueError(f"{owner} needs a scalar and at least 2 lanes, got {scalar._type.name} and {lanes}")
    return scalar._type.with_lanes(lanes)


cdef class Ramp(PrimExpr):
    """The vector base, base + stride, base + 2 * stride, and so on."""

    base = Child(0)
    stride = Child(1)

    @staticmethod
    def _create(base, stride, lanes, span=None):
        cdef Node start, step
        start, step = promote(base, stride)
        if not start._type.is_integer:
            raise TVMTypeError(f"Ramp needs integers, got {start._type.name}")
        return make2(kinds.RAMP, vector_of("Ramp", start, lanes), start, step, None, 0)

    @property
    def lanes(self):
        return self._type.lanes


cdef class Broadcast(PrimExpr):
    """A vector that has one value in every lane."""

    value = Child(0)

    @staticmethod
    def _create(value, lanes, span=None):
        cdef Node scalar = as_expr(value)
        return make2(kinds.BROADCAST, vector_of("Broadcast", scalar, lanes), scalar, None, None, 0)

    @property
    def lanes(self):
        return self._type.lanes


cdef class Shuffle(PrimExpr):
    """The lanes `indices` of `vectors` laid end to end. One index gives a scalar."""

    vectors = Children(0)
    positions = Node._payload  # `indices`, as Python integers

    @staticmethod
    def _create(vectors, indices, span=None):
        parts = tuple([as_data(vector) for vector in vectors])
        lanes = tuple([int(lane) for lane in indices])
        available = sum([part._type.lanes for part in parts])
        if len({part._type.element for part in parts}) != 1:
            raise TVMTypeError(f"Shuffle needs vectors of one element type, got {[part.dtype for part in parts]}")
        if not lanes or min(lanes) < 0 or max(lanes) >= available:
            raise TVMValueError(f"Shuffle has {available} lanes to choose from, got the indices {list(lanes)}")
        return make(kinds.SHUFFLE, parts[0]._type.with_lanes(len(lanes)), parts, lanes, 0)

    @property
    def indices(self):
        return [as_index(lane) for lane in self._payload]


def as_value_of(variable, value):
    """Return `value` in the type of the variable that will hold it."""
    if not isinstance(variable, Var):
        raise TVMTypeError(f"only a Var can hold a value, got {type(variable).__name__}")
    cdef Node var = <Node>variable, expr = as_expr(value)
    cdef bint either_is_index = var._type.is_index or expr._type.is_index
    if expr._type is var._type:
        return expr
    if not (either_is_index and var._type.is_integer and expr._type.is_integer) or var._type.lanes != expr._type.lanes:
        raise TVMTypeError(f"variable {var._payload!r} is {var._type.name}, got a value of {expr._type.name}")
    return implicit_cast(expr, var._type)


cdef class Let(PrimExpr):
    """`body`, with `var` standing for `value`, which is evaluated once and first."""

    var = Child(0)
    value = Child(1)
    body = Child(2)

    @staticmethod
    def _create(var, value, body, span=None):
        cdef Node result = as_expr(body)
        return make(kinds.LET, result._type, (var, as_value_of(var, value), result), None, 0)


cdef class Call(PrimExpr):
    """A call of an intrinsic, such as "tir.exp"."""

    op = Node._payload
    args = Children(0)

    @staticmethod
    def _create(dtype, op, args, span=None):
        callee, operands = get_op(op), tuple([as_expr(argument) for argument in args])
        expected = LANEWISE.get(callee.name[4:], len(operands))
        if len(operands) != expected:
            raise TVMTypeError(f"{callee.name} takes {expected} arguments, got {len(operands)}")
        return make(kinds.CALL, get_dtype(dtype), operands, callee, 0)

    @property
    def name(self):
        """The name as TVM 0.6 gave it: that of a foreign function, or of the intrinsic without its prefix."""
        name = self._payload.name.removeprefix("tir.")
        return self.first.value if name.startswith("call_") and isinstance(self.first, StringImm) else name


cdef class ProducerLoad(PrimExpr):
    """An element of a tensor."""

    producer = Node._payload
    indices = Children(0)

    @staticmethod
    def _create(producer, indices, span=None):
        # Tensors are defined above the core.
        if not hasattr(producer, "value_index"):
            raise TVMTypeError(f"ProducerLoad reads a tensor, got {type(producer).__name__}")
        subscript = tuple([as_index(index) for index in indices])
        if len(subscript) != len(producer.shape):
            raise TVMValueError(f"tensor {producer.name!r} needs {len(producer.shape)} indices, got {len(subscript)}")
        return make(kinds.PRODUCER_LOAD, get_dtype(producer.dtype), subscript, producer, 0)


cdef int check_record(object value, str class_name, str owner) except -1:
    # The record classes are defined above this module.
    if not isinstance(value, Node) or type(value).__name__ != class_name:
        raise TVMTypeError(f"{owner} needs an instance of {class_name} here, got {type(value).__name__}")
    return 0


def check_access(buffer, indices, predicate):
    """Return the type of an access to `buffer`, and its indices followed by its predicate, if it has one."""
    check_record(buffer, "Buffer", "an access")
    subscript = [as_index(index) for index in indices]
    if len(subscript) != len(buffer.shape):
        raise TVMValueError(f"buffer {buffer.name!r} needs {len(buffer.shape)} indices, got {len(subscript)}")
    cdef DType dtype = get_dtype(buffer.dtype)
    for index in subscript:
        if (<Node>index)._type.lanes > 1:
            dtype = dtype.with_lanes(get_dtype(buffer.dtype).lanes * (<Node>index)._type.lanes)
    if predicate is not None:
        subscript.append(as_condition(predicate))
    return dtype, subscript


cdef class BufferLoad(PrimExpr):
    """An element of a buffer, or a vector of them. A lane whose predicate is false reads nothing and is 0."""

    buffer = Child(0)
    buffer_var = property(lambda self: self.buffer.data, doc="`buffer.data`, as TVM 0.6 called it.")
    index = property(lambda self: self.buffer.flat_offset(self.indices), doc="The one index that TVM 0.6 had.")

    @staticmethod
    def _create(buffer, indices, predicate=None, span=None):
        dtype, subscript = check_access(buffer, indices, predicate)
        return make(kinds.BUFFER_LOAD, dtype, (buffer, *subscript), None, predicate is not None)

    @property
    def indices(self):
        return list(self._children[1:self.count - self._bits])

    @property
    def predicate(self):
        return child(self, self.count - 1) if self._bits else None


cdef class Reduce(PrimExpr):
    """Result `value_index` of combining `source` over `axis`, wherever `condition` holds."""

    combiner = Child(0)
    condition = Child(1)
    value_index = Node._bits

    @staticmethod
    def _create(combiner, src, rdom, condition, int64_t value_index, init=None, span=None):
        source, axis = [as_data(value) for value in src], list(rdom)
        check_record(combiner, "CommReducer", "Reduce")
        for item in axis:
            check_record(item, "IterVar", "Reduce")
        start = [implicit_cast(value, like._type) for value, like in zip(init or (), source)]
        if not 0 <= value_index < len(source) or len(init or source) != len(source):
            raise TVMValueError(f"a reduction of {len(source)} values has no result {value_index}, or a wrong init")
        children = (combiner, as_condition(True if condition is None else condition), *source, *axis, *start)
        return make(kinds.REDUCE, source[value_index]._type, children, (len(source), len(axis)), value_index)

    @property
    def source(self):
        return list(self.many[2:2 + self._payload[0]])

    @property
    def axis(self):
        return list(self.many[2 + self._payload[0]:2 + sum(self._payload)])

    @property
    def init(self):
        return list(self.many[2 + sum(self._payload):])


for node_class in (PrimExpr, Constant, BinaryOp, Comparison):
    register_abstract_class(node_class)

# In the order of the Kind enumeration.
for position, node_class in enumerate((
    IntImm, FloatImm, StringImm, Var, SizeVar, Add, Sub, Mul, Div, Mod, FloorDiv, FloorMod, Min, Max, EQ, NE, LT, LE,
    GT, GE, And, Or, Not, Cast, Broadcast, Ramp, Select, Shuffle, Let, Call, ProducerLoad, BufferLoad, Reduce,
)):
    KIND_OF[node_class] = position
    register_class(node_class, <Kind><int>position)
