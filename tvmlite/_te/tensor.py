"""Tensors, and the operations that produce them."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

from tvmlite._core.errors import TVMIndexError, TVMTypeError, TVMValueError
from tvmlite._core.hooks import hook
from tvmlite._core.ir.expr import Constant, PrimExpr, ProducerLoad
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import const
from tvmlite._core.ir.protocols import DTypeLike, ExprLike, ExprProxy, Structured, SupportsExpr
from tvmlite._core.portable import Immutable

T = TypeVar("T")
# A condition on sizes, and the `message` with which a kernel stops unless it holds.
Requirement = tuple[PrimExpr, PrimExpr]
Attributes = Mapping[str, object] | None
# A tensor, or a sequence of them if the operation has several outputs. Only the caller knows which.
Results = Any
# A slice is for a tensor intrinsic.
Subscript = ExprLike | slice


def _as_attribute(value: Any) -> Any:
    """Make integers constants, since TVM's scripts read their `.value`."""
    if type(value) in (list, tuple):
        return type(value)(map(_as_attribute, value))
    return const(value) if type(value) is int else value


class Operation(Structured, Immutable):
    """A computation that produces tensors."""

    _is_dataflow = True

    def __init__(self, name: str, tag: str, attrs: Attributes, shapes: list[list[PrimExpr]], dtypes: list[str]) -> None:
        if not isinstance(attrs, Mapping | None):
            raise TVMTypeError(f"the attrs of {name!r} must be a dictionary, got {type(attrs).__name__}")
        self.name, self.tag = str(name), tag
        self.attrs = {key: _as_attribute(value) for key, value in (attrs or {}).items()}
        self.shapes, self.dtypes = shapes, dtypes  # of each output
        self.requirements: list[Requirement] = []
        # Weak, so that a long chain of operations is freed at once and not one per collection.
        self._outputs: dict[int, weakref.ref[Tensor]] = {}

    @property
    def num_outputs(self) -> int:
        return len(self.dtypes)

    @property
    def input_tensors(self) -> list["Tensor"]:
        """The tensors that this operation reads, in the order of their first use."""
        return []

    def output(self, index: int) -> "Tensor":
        """Return output number `index`."""
        known = self._outputs.get(index)
        tensor = known() if known else None
        if tensor is None:
            if not 0 <= index < len(self.dtypes):
                raise TVMIndexError(f"operation {self.name!r} has {self.num_outputs} outputs, got the index {index}")
            tensor = Tensor(self, index)
            self._outputs[index] = weakref.ref(tensor)
        return tensor

    def same_as(self, other: object) -> bool:
        return self is other

    def all_outputs(self) -> list["Tensor"]:
        """Return every output."""
        return [self.output(index) for index in range(self.num_outputs)]

    def _results(self) -> Results:
        return self.output(0) if self.num_outputs == 1 else self.all_outputs()

    def root_axes(self) -> list[IterVar]:
        """Return the axes that a schedule starts from."""
        return []

    def _with_inputs(self, replace: Callable[["Tensor"], "Tensor"]) -> "Operation":
        """Return an operation like this one that reads `replace(t)` in place of each tensor t."""
        raise NotImplementedError

    def _copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _outputs={})
        return twin

    def _structure(self) -> object:
        return self.tag, self.attrs, self.shapes, self.dtypes

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_outputs": self.all_outputs()}

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state | {"_outputs": dict(enumerate(map(weakref.ref, state["_outputs"])))})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


def _on_tensors(method: str, name: str) -> tuple[Callable[["Tensor", ExprLike], Any], ...]:
    """Return a Python operator, and its reflection, that apply the library's operator `name`."""

    def apply(self: "Tensor", other: ExprLike, reflected: bool = False) -> Any:
        if self.ndim == 0 and isinstance(other, PrimExpr | ExprProxy) and not isinstance(other, Constant):
            # Inside a compute, a tensor of rank 0 stands for its element.
            return getattr(self(), f"__r{method}__" if reflected else f"__{method}__")(other)
        operands = (other, self) if reflected else (self, other)
        return hook("get_operator")(name).define(*operands)

    return apply, lambda self, other: apply(self, other, reflected=True)


def _element_operator(name: str) -> Callable[["Tensor", ExprLike], PrimExpr]:
    def operator(self: "Tensor", other: ExprLike) -> PrimExpr:
        return getattr(self._as_expr(), name)(other)

    return operator


class Tensor(SupportsExpr, Structured, Immutable):
    """One output of an operation. There is one object for each, so tensors compare by identity."""

    __array_ufunc__ = None
    _broadcasts = True

    def __init__(self, op: Operation, value_index: int) -> None:
        # Not `Operation`, so that a user's `B.op.axis` passes a type checker.
        self.op: Any = op
        self.value_index = value_index
        self.dtype = op.dtypes[value_index]

    @property
    def shape(self) -> list[PrimExpr]:
        return list(self.op.shapes[self.value_index])

    @property
    def ndim(self) -> int:
        return len(self.op.shapes[self.value_index])

    @property
    def name(self) -> str:
        return self.op.name if self.op.num_outputs == 1 else f"{self.op.name}.v{self.value_index}"

    def __call__(self, *indices: ExprLike) -> PrimExpr:
        if any(isinstance(index, slice) for index in indices):
            raise TVMTypeError(f"tensor {self.name!r} is read one element at a time; a slice is for a tensor intrinsic")
        return ProducerLoad(self, indices)

    def __getitem__(self, indices: Subscript | Sequence[Subscript]) -> "TensorSlice":
        return TensorSlice(self, ())[indices]

    def __iter__(self) -> Iterator[PrimExpr]:
        # Without this, Python would count through __getitem__ for ever.
        raise TVMTypeError(f"tensor {self.name!r} cannot be iterated; where a list is expected, write [{self.name}]")

    def astype(self, dtype: DTypeLike, span: None = None) -> "Tensor":
        """Return the tensor of these elements converted to `dtype`."""
        return hook("get_operator")("cast").define(self, dtype)

    def same_as(self, other: object) -> bool:
        return self is other

    def _structure(self) -> object:
        return self.op, self.value_index

    def _as_expr(self) -> PrimExpr:
        if self.ndim:
            raise TVMValueError(f"tensor {self.name!r} has rank {self.ndim}: index it to use it in an expression")
        return self()

    def __eq__(self, other: object) -> Any:
        if self.ndim == 0 and isinstance(other, PrimExpr | ExprProxy | int | float):
            return self().equal(other)
        return self is other

    def __ne__(self, other: object) -> Any:
        if self.ndim == 0 and isinstance(other, PrimExpr | ExprProxy | int | float):
            return self() != other
        return self is not other

    __hash__ = object.__hash__

    def __neg__(self) -> "Tensor":
        return hook("get_operator")("negative").define(self)

    __add__, __radd__ = _on_tensors("add", "add")
    __sub__, __rsub__ = _on_tensors("sub", "subtract")
    __mul__, __rmul__ = _on_tensors("mul", "multiply")
    __truediv__, __rtruediv__ = _on_tensors("truediv", "divide")
    __floordiv__, __rfloordiv__ = _on_tensors("floordiv", "floor_divide")
    __mod__, __rmod__ = _on_tensors("mod", "floor_mod")
    __lt__, __le__, __gt__, __ge__ = map(_element_operator, ("__lt__", "__le__", "__gt__", "__ge__"))

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype!r}, op.name={self.op.name!r})"


class TensorSlice(ExprProxy, Immutable):
    """A tensor with some or all of its indices. With all, it acts as the element."""

    __slots__ = ("tensor", "indices")

    def __init__(self, tensor: Tensor, indices: tuple[Any, ...]) -> None:
        self.tensor, self.indices = tensor, indices

    def __getitem__(self, indices: Subscript | Sequence[Subscript]) -> "TensorSlice":
        # An element that serves as an index is read now, since a chain of them may be too deep to convert later.
        added = (index._as_expr() if isinstance(index, TensorSlice) else index for index in as_list(indices))
        together = (*self.indices, *added)
        if len(together) > self.tensor.ndim:
            raise TVMValueError(f"tensor {self.tensor.name!r} needs {self.tensor.ndim} indices, got {len(together)}")
        return TensorSlice(self.tensor, together)

    def __iter__(self) -> Iterator[PrimExpr]:
        return iter(self.tensor)

    @property
    def dtype(self) -> str:
        return self.tensor.dtype

    def _as_expr(self) -> PrimExpr:
        return self.tensor(*self.indices)

    asobject = _as_expr

    def __bool__(self) -> bool:
        return bool(self._as_expr())

    def __eq__(self, other: object) -> Any:
        return self._as_expr() == other

    def __ne__(self, other: object) -> Any:
        return self._as_expr() != other

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"{self.tensor.name}[{', '.join(map(repr, self.indices))}]"


def producers_first(roots: Iterable[T], inputs_of: Callable[[T], Sequence[T]]) -> list[T]:
    """Return `roots` and all that they depend on, each after its inputs."""
    order: list[T] = []
    seen: set[T] = set()
    stack: list[tuple[T, bool]] = [(root, False) for root in reversed(list(roots))]
    while stack:
        item, expanded = stack.pop()
        if expanded:
            order.append(item)
        elif item not in seen:
            seen.add(item)
            stack.append((item, True))
            stack.extend((source, False) for source in reversed(inputs_of(item)))
    return order


def post_order_ops(ops: Iterable[Operation]) -> list[Operation]:
    """Return `ops` and every operation that they read from, producers first."""
    return producers_first(ops, lambda op: [tensor.op for tensor in op.input_tensors])


def as_list(value: object) -> list[Any]:
    """Return the items of a list or a tuple, or a list of the one value."""
    return list(value) if isinstance(value, list | tuple) else [value]


def check_callable(owner: str, role: str, value: object) -> None:
    if not callable(value):
        raise TVMTypeError(f"the {role} of {owner!r} must be a function, got {type(value).__name__}")


def as_operation(value: object) -> Operation:
    """Return an operation, or that of a tensor."""
    op = value.op if isinstance(value, Tensor) else value
    if not isinstance(op, Operation):
        raise TVMTypeError(f"expected a tensor or an operation, got {type(value).__name__}")
    return op
