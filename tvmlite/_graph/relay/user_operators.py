"""Operators that users register as in TVM: a compute function, and perhaps a shape function and a type relation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tvmlite._codegen.build import build
from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.operators import as_index
from tvmlite._graph.ir.attributes import Attrs
from tvmlite._graph.ir.definitions import define
from tvmlite._graph.ir.nodes import USER_OPERATORS, Op
from tvmlite._graph.ir.types import ANY, TensorType, TupleType, Type, dimensions, is_dynamic, may_fit
from tvmlite._ops.base.dynamic_forms import entries, size_vector
from tvmlite._ops.base.registry import Arguments, Input, Operator, Size, find_operator, get_operator
from tvmlite._ops.base.requirements import definition, require
from tvmlite._ops.base.scalars import vector_of
from tvmlite._runtime.ndarray import empty
from tvmlite._te.schedule import create_schedule
from tvmlite._te.tensor import Tensor, as_list

_UserFunction = Callable[..., Any]


@dataclass
class _Rules:
    compute: _UserFunction | None = None
    shape_func: _UserFunction | None = None
    data_dependent: bool | Sequence[bool] = False
    type_relation: Callable[..., Type] | None = None
    input_count: int = -1


_RULES: dict[str, _Rules] = {}


class UserOp(Op):
    """An operator that `register` made."""

    __slots__ = ()

    @property
    def shape_data_dependant(self) -> bool | Sequence[bool]:
        return _rules(self.name).data_dependent

    def set_num_inputs(self, n: int) -> None:
        """Refuse calls with another number of arguments."""
        _update(self.name, input_count=n)

    def add_type_rel(self, rel_name: str, type_rel_func: Callable[..., Type] | None = None) -> None:
        """Let `type_rel_func(arg_types, attrs)` give the result's type. By default it is the first argument's."""
        _update(self.name, type_relation=type_rel_func or (lambda types, attrs: types[0]))

    def _ignore(self, *args: object, **kwargs: object) -> None:
        """Accepted for TVM's sake: tvmlite reads all that it needs from the compute function."""

    add_argument = set_support_level = set_attrs_type_key = _ignore

    def operator(self, argument_count: int, attributes: Sequence[str] = ()) -> Operator:
        rules = _rules(self.name)
        count = argument_count if rules.input_count < 0 else rules.input_count
        inputs = tuple(Input(f"input{position}", False, False) for position in range(count))

        def outputs(sizes: Sequence[Size], **keywords: object) -> Tensor | list[Tensor]:
            return _UserCall(self.name, inputs, keywords).outputs(sizes)

        def sizes(**keywords: object) -> Any:
            return _UserCall(self.name, inputs, keywords).sizes()

        wrap = definition(self.name)
        return Operator(self.name, wrap(outputs), inputs, dict.fromkeys(attributes), wrap(sizes))


class _UserCall:
    """A user's functions, applied to some tensors."""

    def __init__(self, name: str, inputs: Sequence[Input], keywords: Arguments) -> None:
        self.name = name
        self.rules = rules = _rules(name)
        self.inputs: list[Tensor] = [keywords.pop(parameter.name) for parameter in inputs]
        self.attrs = Attrs(keywords)
        self.types = [TensorType(tensor.shape, tensor.dtype) for tensor in self.inputs]
        self.declared = rules.type_relation and rules.type_relation(self.types, self.attrs)
        if rules.compute is None:
            raise TVMError(f"{name} has no definition: call register_compute")
        if not isinstance(self.declared, TensorType | TupleType) and (rules.type_relation or not inputs):
            raise TVMTypeError(f"{name} needs a type relation that returns a type, got {self.declared!r}")

    def _shapes(self) -> list[list[PrimExpr]] | None:
        """Return the output shapes as the shape function computes them, or None if it is not needed."""
        rules, flags = self.rules, self.rules.data_dependent
        if rules.shape_func is None or (self.declared and not is_dynamic(self.declared)):
            return None
        flags = flags if isinstance(flags, Sequence) else [flags] * len(self.inputs)
        given = [x if flag else vector_of(x.shape, "int64", "shape") for x, flag in zip(self.inputs, flags)]
        ranks = [as_index(len(tensor.shape)) for tensor in (self.declared or self.types[0]).tensors()]
        vectors = as_list(rules.shape_func(self.attrs, given, ranks))
        if not all(isinstance(vector, Tensor) for vector in vectors):
            raise TVMTypeError(f"the shape function must return a list of int64 vectors, got {vectors}")
        return [entries(vector, "the result of the shape function") if vector.ndim else [] for vector in vectors]

    def _size_vector(self) -> Tensor | None:
        shapes = self._shapes()
        return None if shapes is None else size_vector([size for shape in shapes for size in shape])

    def _is_static(self) -> bool:
        flags = self.rules.data_dependent
        return not (any(flags) if isinstance(flags, Sequence) else flags) and not any(map(is_dynamic, self.types))

    def sizes(self) -> Tensor | None:
        """Return the sizes that only a run can tell."""
        return None if self._is_static() else self._size_vector()

    def _static_sizes(self) -> list[int]:
        """Run the shape function now, so that static inputs give static outputs."""
        vector = self._size_vector()
        if vector is None:
            return []
        sizes = empty(vector.shape, "int64")
        build(create_schedule(vector.op), [vector], "llvm", name="shape function")(sizes)
        return sizes.numpy().tolist()

    def _expected(self, sizes: Sequence[Size]) -> Type:
        shapes, remaining = self._shapes(), iter(sizes)
        if shapes is None:
            if self.declared and any(size is ANY for size in dimensions(self.declared)):
                raise TVMError(f"{self.name} gives {self.declared}, so it needs a shape function: register_shape_func")
            return self.declared or self.types[0]
        if self.declared is None:
            fields = [TensorType([next(remaining) for _ in shape], self.types[0].dtype) for shape in shapes]
            return fields[0] if len(fields) == 1 else TupleType(fields)
        ranks = [len(shape) for shape in shapes]
        if ranks != [len(tensor.shape) for tensor in self.declared.tensors()]:
            raise TVMTypeError(f"the shape function gives the ranks {ranks}, but the type is {self.declared}")
        known = iter([size if isinstance(size, IntImm) else new for size, new in zip(dimensions(self.declared), sizes)])
        return self.declared.map_sizes(lambda size: next(known))

    def outputs(self, sizes: Sequence[Size]) -> Tensor | list[Tensor]:
        assert self.rules.compute is not None
        sizes = self._static_sizes() if self._is_static() else sizes
        expected = self._expected(sizes)
        results = as_list(self.rules.compute(self.attrs, self.inputs, expected))
        if not results or not all(isinstance(result, Tensor) for result in results):
            raise TVMTypeError(f"the compute function must return a list of te tensors, got {results}")
        results = [get_operator("copy").define(result) if result in self.inputs else result for result in results]
        found = TupleType([TensorType(result.shape, result.dtype) for result in results])
        if self.declared and not may_fit(found, TupleType(expected.tensors())):
            raise TVMTypeError(f"the compute function gives {found}, but the type is {self.declared}")
        if sizes or self.declared:
            extents, wanted = dimensions(found), sizes or dimensions(expected)
            agree = all_of(len(extents) == len(wanted), *(a == b for a, b in zip(extents, wanted)))
            require(agree, "the compute function gives the sizes {0}, but {1} are expected", extents, wanted)
        return results if isinstance(self.declared, TupleType) or len(results) > 1 else results[0]


def _rules(op_name: str) -> _Rules:
    if op_name not in _RULES:
        reason = "it is built in" if find_operator(op_name) else "call relay.op.op.register first"
        raise TVMValueError(f"the operator {op_name!r} cannot be defined: {reason}")
    return _RULES[op_name]


def _update(op_name: str, **changes: object) -> None:
    vars(_rules(op_name)).update(changes)
    define.cache_clear()


def register(op_name: str, describe: str = "") -> None:
    """Make a new operator. `get` returns it, and `register_compute` defines it."""
    if find_operator(op_name) or op_name in _RULES:
        raise TVMValueError(f"an operator named {op_name!r} exists already")
    _RULES[op_name], USER_OPERATORS[op_name] = _Rules(), UserOp(op_name)


get = Op.get


def _registrar(op_name: str, field: str, function: _UserFunction | None, **others: object) -> Any:
    def store(given: _UserFunction) -> _UserFunction:
        _update(op_name, **{field: given}, **others)
        return given

    return store if function is None else store(function)


def register_compute(op_name: str, compute: _UserFunction | None = None, level: int = 10) -> Any:
    """Define an operator by `compute(attrs, inputs, out_type)`, which returns a list of tensors. Also a decorator."""
    return _registrar(op_name, "compute", compute)


def register_shape_func(
    op_name: str,
    data_dependent: bool | Sequence[bool] | None = None,
    shape_func: _UserFunction | None = None,
    level: int = 10,
    *,
    data_dependant: bool | Sequence[bool] | None = None,
) -> Any:
    """Size an operator's outputs by `shape_func(attrs, inputs, out_ndims)`, which returns a list of int64 vectors.

    Its inputs are shapes as int64 vectors, or the tensors themselves if `data_dependent`, which TVM 0.6 spelt
    `data_dependant`. Also a decorator.
    """
    if (data_dependent is None) == (data_dependant is None):
        raise TVMTypeError("register_shape_func needs data_dependent, in just one of its two spellings")
    flags = data_dependant if data_dependent is None else data_dependent
    return _registrar(op_name, "shape_func", shape_func, data_dependent=flags)


def register_pattern(op_name: str, pattern: int, level: int = 10) -> None:
    """Accepted for TVM's sake: fusion and scheduling read the structure of the compute function."""
    _rules(op_name)


def register_schedule(op_name: str, schedule: object = None, level: int = 10) -> None:
    """Accepted for TVM's sake: every operator is scheduled by `te.auto_schedule`."""
    _rules(op_name)


class OpPattern:
    """TVM's fusion classes, for `register_pattern`."""

    ELEMWISE, BROADCAST, INJECTIVE, COMM_REDUCE, OUT_ELEMWISE_FUSABLE = range(5)
    TUPLE, OPAQUE = 7, 8
