"""The nodes of a graph. They are immutable, and a node that is used twice is computed once."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeGuard

import numpy

from tvmlite._core.array_types import exact_array, refuse_masked
from tvmlite._core.errors import TVMIndexError, TVMTypeError, TVMValueError
from tvmlite._core.hooks import hook
from tvmlite._core.insulation import insulated
from tvmlite._core.ir.ir_module import GlobalVar
from tvmlite._core.ir.node import Child, Record
from tvmlite._core.portable import Immutable
from tvmlite._core.stored_names import OPERATORS
from tvmlite._graph.ir.attributes import Attrs, AttrsLike, as_attrs
from tvmlite._graph.ir.types import TensorType, Type, as_annotation
from tvmlite._ops.base.registry import Operator, Size, find_operator, get_operator
from tvmlite._runtime.ndarray import NDArray, as_numpy, wrap


class Op(Record):
    """An operator, as the callee of a call. One that is `unlisted` brings its own definition."""

    __slots__ = ("_unlisted",)

    def __init__(self, name: str, unlisted: Operator | None = None) -> None:
        self._assemble((), name)
        self._unlisted = unlisted

    @staticmethod
    def get(op_name: str) -> "Op":
        """Return the operator that is registered as `op_name`."""
        return USER_OPERATORS.get(op_name) or _library_op(op_name)

    @property
    def name(self) -> str:
        return self._payload

    def operator(self, argument_count: int, attributes: Sequence[str] = ()) -> Operator:
        """Return the definition, for a call with this many arguments and with these attributes."""
        return self._unlisted or get_operator(self.name, argument_count)

    @property
    def shape_data_dependant(self) -> bool | Sequence[bool]:
        """Whether the values of the inputs decide the shape of the result. A user's operator may say so of each."""
        # TVM has one `arange`, whose bounds are inputs.
        return self.operator(0).sizes is not None or self.name == "arange"

    def get_attr(self, attr_name: str) -> Any:
        """Return what `set_attr` has stored, or None. "TShapeDataDependent" is `shape_data_dependant`."""
        if attr_name in ("TShapeDataDependent", "TShapeDataDependant"):
            return self.shape_data_dependant
        return _OP_ATTRIBUTES.get((self.name, attr_name), (0, None))[1]

    def has_attr(self, attr_name: str) -> bool:
        """Return whether `get_attr` has a value."""
        return self.get_attr(attr_name) is not None

    def set_attr(self, attr_name: str, value: object, plevel: int = 10) -> None:
        """Store a value for passes to find, such as a rule of `Legalize`, unless one of a higher level is there."""
        if attr_name in _DEFINING_ATTRIBUTES:
            raise TVMValueError(
                f"{attr_name} of {self.name} cannot be set: register an operator of your own, and define it with "
                "register_compute and register_shape_func"
            )
        if plevel >= _OP_ATTRIBUTES.get((self.name, attr_name), (plevel, None))[0]:
            _OP_ATTRIBUTES[self.name, attr_name] = plevel, value

    def reset_attr(self, attr_name: str) -> None:
        """Forget what `set_attr` has stored."""
        _OP_ATTRIBUTES.pop((self.name, attr_name), None)

    def _restore(self, children: tuple[()], payload: str) -> None:
        # A user may register an operator under a name that the library has given up.
        today = OPERATORS.get(payload) if type(self) is Op else None
        # One whose attributes differ keeps its stored name, by which each call knows to translate its own.
        if today is not None and not (today.renamed or today.added):
            payload = today.name
        Op.__init__(self, payload)

    def __call__(self, *args: "Expr") -> "Call":
        return Call(self, args)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and self._payload == other._payload and self._unlisted is other._unlisted

    def __hash__(self) -> int:
        return hash(self._payload)

    def __repr__(self) -> str:
        return f"Op({self.name})"


USER_OPERATORS: dict[str, Op] = {}
# A level and a value, by the names of an operator and an attribute.
_OP_ATTRIBUTES: dict[tuple[str, str], tuple[int, object]] = {}
# In TVM these would change what an operator computes. No pass here reads them.
_DEFINING_ATTRIBUTES = ("FTVMCompute", "FTVMStrategy", "FShapeFunc", "TShapeDataDependent", "TShapeDataDependant")


@cache
def _library_op(name: str) -> Op:
    return Op(get_operator(name).name)


def _arithmetic(name: str, reflected: bool = False) -> Callable[["Expr", "Expr"], "Call"]:
    return lambda self, other: Call(Op.get(name), (other, self) if reflected else (self, other))


class Expr(Record):
    """An expression of a graph. `==` is identity. A `GlobalVar` may stand wherever one does."""

    # What infer_types.py and known_values.py have worked out about the node. A rebuilt node starts with none of it.
    # traverse.py keeps `_place`.
    __slots__ = ("_checked", "_application", "_known", "_place", "__weakref__")
    _checked: Type
    _application: Any
    _known: Any
    _place: str
    _is_dataflow = True
    # NumPy then leaves `array + expression` to the expression, which refuses it.
    __array_ufunc__ = None

    @property
    def checked_type(self) -> Any:
        """The type of this expression."""
        return hook("type_of")(self)

    def astype(self, dtype: str) -> "Call":
        """Return this tensor converted to `dtype`."""
        return Call(Op.get("cast"), [self], {"dtype": dtype})

    def astext(self, show_meta_data: bool = True) -> str:
        """Return the text of this expression."""
        return repr(self)

    def __neg__(self) -> "Call":
        return Call(Op.get("negative"), [self])

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", reflected=True)
    __sub__, __rsub__ = _arithmetic("subtract"), _arithmetic("subtract", reflected=True)
    __mul__, __rmul__ = _arithmetic("multiply"), _arithmetic("multiply", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", reflected=True)
    __lt__, __le__ = _arithmetic("less"), _arithmetic("less_equal")
    __gt__, __ge__ = _arithmetic("greater"), _arithmetic("greater_equal")

    def __getstate__(self) -> None:
        return None

    def __eq__(self, other: object) -> bool:
        return self is other

    __hash__ = object.__hash__

    def __call__(self, *args: "Expr") -> "Call":
        return Call(self, args)

    def _to_text(self, name: str | None = None) -> str:
        return hook("print_graph")(self, name)

    __repr__ = _to_text


def known_type(node: Expr | GlobalVar) -> Any:
    """Return the type of a node if inference has found it, and otherwise None."""
    return getattr(node, "_checked", None)


def as_expr(value: object) -> Any:
    """Return `value` if it is a graph expression, and otherwise say how to make it one."""
    if isinstance(value, Expr | GlobalVar):
        return value
    if isinstance(value, TupleWrapper):
        raise TVMTypeError("expected an expression, got the several results of an operator: index it, or use astuple()")
    hint = "; convert it with relay.const" if isinstance(value, int | float | numpy.generic | numpy.ndarray) else ""
    raise TVMTypeError(f"expected a graph expression, got {type(value).__name__}{hint}")


class Var(Expr):
    """A parameter, or the variable of a Let. Two of one name are distinct."""

    __slots__ = ()
    _is_variable, _is_dataflow = True, False

    type_annotation = Child[Type | None](0)

    def __init__(self, name_hint: str, type_annotation: Type | str | None = None, span: None = None) -> None:
        self._assemble(() if type_annotation is None else (as_annotation(type_annotation),), str(name_hint))

    @property
    def name_hint(self) -> str:
        return self._payload


class Constant(Expr):
    """A tensor that is part of the graph. It shares the memory of `data`, which must not change afterwards."""

    __slots__ = ()
    _is_dataflow = False

    def __init__(self, data: object, span: None = None) -> None:
        refuse_masked(data, "a constant")
        array = numpy.asarray(data) if isinstance(data, numpy.generic) else as_numpy(data)
        TensorType((), array.dtype)  # It refuses elements that are not numbers.
        self._assemble((), numpy.require(array, array.dtype.newbyteorder("="), ["C", "A"]))

    @property
    def array(self) -> numpy.ndarray:
        """The value, as a NumPy array."""
        return self._payload

    @property
    def data(self) -> NDArray:
        return wrap(self._payload)


class Call(Expr):
    """A call of an operator or a function."""

    __slots__ = ()

    op = Child[Op | Any](0)  # or an expression whose value is a function
    attrs = Child[Attrs](1)

    def __init__(
        self, op: object, args: Iterable[object], attrs: AttrsLike = None, type_args: None = None, span: None = None
    ) -> None:
        self._assemble((op if isinstance(op, Op) else as_expr(op), as_attrs(attrs), *map(as_expr, args)))

    @property
    def args(self) -> list[Expr]:
        return list(self._children[2:])

    def _restore(self, children: tuple[Any, ...], payload: None) -> None:
        callee, attrs, *args = children
        today = OPERATORS.get(callee.name) if type(callee) is Op else None
        if today is not None:
            children = (Op(today.name), attrs.translated(today.renamed, today.added), *args)
        self._assemble(children, payload)


class Tuple(Expr):
    """Several values as one."""

    __slots__ = ()

    def __init__(self, fields: Iterable[Expr], span: None = None) -> None:
        self._assemble(tuple(map(as_expr, fields)))

    @property
    def fields(self) -> list[Expr]:
        return list(self._children)

    def __getitem__(self, index: int) -> Expr:
        if not -len(self) <= index < len(self):
            raise TVMIndexError(f"a tuple of {len(self)} fields has no field {index}")
        return self._children[index]

    def __len__(self) -> int:
        return len(self._children)

    def __bool__(self) -> bool:
        return True


class TupleGetItem(Expr):
    """One field of a tuple."""

    __slots__ = ()

    tuple_value = Child[Expr](0)

    def __init__(self, tuple_value: "Expr | TupleWrapper", index: int, span: None = None) -> None:
        self._assemble((as_expr(unwrapped(tuple_value)),), int(index))

    @property
    def index(self) -> int:
        return self._payload


class If(Expr):
    """One of two values, chosen by a bool of rank 0. Only that one is computed."""

    __slots__ = ()

    cond = Child[Expr](0)
    true_branch = Child[Expr](1)
    false_branch = Child[Expr](2)

    def __init__(self, cond: Expr, true_branch: Expr, false_branch: Expr, span: None = None) -> None:
        self._assemble((as_expr(cond), as_expr(true_branch), as_expr(false_branch)))


def _as_variable(variable: object) -> Var:
    if not isinstance(variable, Var):
        raise TVMTypeError(f"only a relay.Var can be bound, got {type(variable).__name__}")
    return variable


class Let(Expr):
    """`body`, with `variable` standing for `value`. If that is a function, it can call itself through the variable."""

    __slots__ = ()

    # The value comes first, so that a walk meets it before the variable.
    value = Child[Expr](0)
    var = Child[Var](1)
    body = Child[Expr](2)

    def __init__(self, variable: Var, value: Expr, body: Expr, span: None = None) -> None:
        self._assemble((as_expr(value), _as_variable(variable), as_expr(body)))

    def _declared(self) -> tuple[Var, ...]:
        return self._children[1:2]


class Function(Expr):
    """A function. Its body may use the nodes around it."""

    __slots__ = ()

    def __init__(
        self,
        params: Sequence[Var],
        body: "Expr | TupleWrapper",
        ret_type: Type | None = None,
        type_params: None = None,
        attrs: AttrsLike = None,
        span: None = None,
    ) -> None:
        result, variables = as_expr(unwrapped(body)), list(map(_as_variable, params))
        annotation = [] if ret_type is None else [as_annotation(ret_type)]
        self._assemble((*variables, result, as_attrs(attrs), *annotation), len(variables))

    @property
    def params(self) -> list[Var]:
        return list(self._declared())

    @property
    def body(self) -> Expr:
        return self._children[self._payload]

    @property
    def attrs(self) -> Attrs:
        return self._children[self._payload + 1]

    @property
    def ret_type(self) -> Type | None:
        """The type of the result as it was declared, or else as it was inferred, or None."""
        inferred = known_type(self)
        return self.declared_result or (inferred and inferred.ret_type)

    @property
    def declared_result(self) -> Type | None:
        return next(iter(self._children[self._payload + 2 :]), None)

    @property
    def type_params(self) -> list[Type]:
        return []

    def _declared(self) -> tuple[Var, ...]:
        return self._children[: self._payload]

    def with_attr(self, key: str | Mapping[str, object], value: object = None) -> "Function":
        """Return this function with one more attribute, or with those of a dictionary."""
        added = {key: value} if isinstance(key, str) else key
        return Function(self.params, self.body, self.declared_result, attrs={**self.attrs.as_dict(), **added})

    def with_body(self, body: Expr) -> "Function":
        return self if body is self.body else Function(self.params, body, self.declared_result, attrs=self.attrs)


class TupleWrapper(Immutable):
    """The several results of an operator, which can be indexed and unpacked."""

    def __init__(self, tuple_value: Expr, size: int) -> None:
        self.tuple_value, self.size = tuple_value, size

    def astuple(self) -> Expr:
        """Return the results as one expression of tuple type."""
        return self.tuple_value

    def astext(self, show_meta_data: bool = True) -> str:
        """Return the text of the call that gives the results."""
        return self.tuple_value.astext()

    def __getitem__(self, index: int) -> TupleGetItem:
        if not -self.size <= index < self.size:
            raise TVMIndexError(f"an operator with {self.size} results has no result {index}")
        return TupleGetItem(self.tuple_value, index % self.size)

    def __iter__(self) -> Iterator[TupleGetItem]:
        return map(self.__getitem__, range(self.size))

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"TupleWrapper({self.tuple_value!r}, {self.size})"


def unwrapped(value: Expr | TupleWrapper) -> Expr:
    """Return the several results of an operator as one tuple, and anything else as it is."""
    return value.astuple() if isinstance(value, TupleWrapper) else value


def var(
    name_hint: str,
    type_annotation: Type | str | None = None,
    shape: Iterable[Size] | None = None,
    dtype: str = "float32",
    span: None = None,
) -> Var:
    """Return a variable. Its type is `type_annotation`, a tensor of `shape` and `dtype`, or left to inference."""
    if type_annotation is not None and shape is not None:
        raise TVMTypeError(f"variable {name_hint!r} takes a type or a shape, not both")
    return Var(name_hint, type_annotation if shape is None else TensorType(shape, dtype))


@insulated
def const(value: object, dtype: str | None = None, span: None = None) -> Constant:
    """Return a constant that holds a copy of `value`. Without `dtype`, int64 and float64 narrow to 32 bits.

    A value that an integer dtype cannot hold is refused.
    """
    is_plain = isinstance(value, int | float | list | tuple | numpy.generic | numpy.ndarray)
    array = exact_array(value if is_plain else as_numpy(value), None, "a constant")
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise TVMTypeError(f"a constant holds numbers, got {value!r}")
    if dtype is None and not isinstance(value, NDArray):
        dtype = {"int64": "int32", "float64": "float32"}.get(array.dtype.name)
        if dtype == "int32" and not numpy.array_equal(array, array.astype(dtype)):
            raise TVMValueError(f'a constant without a dtype narrows to int32, which cannot hold {value}: pass "int64"')
    converted = exact_array(array, array.dtype if dtype is None else TensorType((), dtype).dtype, "a constant")
    return Constant(array.copy() if converted is array else converted)


def is_operator_call(node: object, *names: str) -> TypeGuard[Call]:
    """Return whether `node` calls an operator: one of `names`, if any are given."""
    return isinstance(node, Call) and isinstance(node.op, Op) and (not names or node.op.name in names)


def commutes(call: Call) -> bool:
    """Return whether the two arguments of a call can change places."""
    operator = find_operator(call.op.name) if isinstance(call.op, Op) else None
    return operator is not None and operator.commutes


def is_function_call(node: object) -> TypeGuard[Call]:
    return isinstance(node, Call) and not isinstance(node.op, Op)
