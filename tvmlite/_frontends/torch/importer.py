"""Runs the converters over an FX graph of functional ATen operators, whose nodes have their fake values."""

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.fx import GraphModule, Node

from tvmlite._core.errors import TVMError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import checked, message
from tvmlite._frontends.common.assertions import Assertions
from tvmlite._frontends.common.axes import scalar, with_shape
from tvmlite._frontends.common.building import apply_rule, cast, constant, numbers, size
from tvmlite._frontends.common.carried import convert_loop
from tvmlite._frontends.common.idioms import recognise_idioms
from tvmlite._frontends.common.imported import Shapes, UnsupportedOperators, placed
from tvmlite._frontends.torch.inputs import declare_inputs
from tvmlite._frontends.torch.scalars import DTYPES, Number, Symbols, as_tensor, compute
from tvmlite._frontends.torch.strides import storage_of
from tvmlite._frontends.torch.table import find_converter
from tvmlite._frontends.torch.tensors import copied, dtype_name, dtype_of
from tvmlite._frontends.torch.view import NodeView, Unsupported
from tvmlite._graph.ir.build import fields_of, shape
from tvmlite._graph.ir.nodes import Expr, Function, If, Tuple, Var
from tvmlite._graph.ir.traverse import mark_place
from tvmlite._graph.ir.types import TensorType
from tvmlite._ops.base.registry import Size

# The arguments that say where and how a tensor is stored.
_STORAGE = ("layout", "device", "pin_memory", "memory_format", "non_blocking")
# A schema gives a default dtype as its place in this list.
_DTYPE_CODES = ("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
_INTEGER_TYPES = ("int", "Optional[int]", "List[int]", "Optional[List[int]]")
# The value of a node that we cannot convert, if nothing can stand in for it.
_MISSING = object()


def import_graph(
    module: GraphModule,
    constants: Mapping[str, object] | None = None,
    shapes: Shapes | None = None,
    assumptions: Callable[[Mapping[str, Any], Symbols], Iterable[tuple[Number, str]]] = lambda values, symbols: (),
) -> Function:
    """Return a function whose body is a Tuple of the graph's outputs, less those that are None.

    `constants` has tensors, numbers or graphs for some placeholders, by name. The others become parameters of their
    names, except for a number that is fixed or follows from shapes. Numbers pass as int64, float64 or bool of rank 0.
    `assumptions` gives conditions on the placeholders' values, each with the error to raise unless it holds.
    `UnsupportedOperators` lists the names of all the nodes that we cannot convert.
    """
    importer = _Importer(Symbols(), defaultdict(list), itertools.count())
    params, values = declare_inputs(module.graph, constants or {}, shapes, importer.symbols)
    assertions = Assertions()
    for condition, text in assumptions(values, importer.symbols):
        if isinstance(condition, Size):
            assertions.add(condition, text, ())
        else:
            importer.require(condition, text)
    inputs = {name: value for name, value in values.items() if isinstance(value, Expr)}
    values |= zip(inputs, assertions.guard_inputs(list(inputs.values())))
    results = importer.run(module, list(values.values()))
    if importer.unsupported:
        raise UnsupportedOperators(importer.unsupported)
    return Function(params, recognise_idioms(assertions.guard_result(Tuple(results))))


def _items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _fake(argument: Any) -> Any:
    return argument.meta.get("val") if isinstance(argument, Node) else argument


def _name(node: Node) -> str:
    is_operator = isinstance(node.target, torch._ops.OpOverload)
    return str(node.target) if is_operator else getattr(node.target, "__name__", "a constant")


def _tests_sign_of_offset(node: Node) -> bool:
    """Return whether `node` is storage_offset() >= 0, which always holds. torch asserts it where data cuts a slice."""
    if node.target is not operator.ge or node.args[1] != 0:
        return False
    return getattr(node.args[0], "target", None) is torch.ops.aten.sym_storage_offset.default


class _Importer:
    """The state of converting one graph, or one branch or body in it."""

    def __init__(self, symbols: Symbols, unsupported: dict[str, list[str]], numbering: Iterator[int | None]) -> None:
        self.symbols, self.unsupported, self._numbering = symbols, unsupported, numbering
        self._values: dict[Node, Any] = {}
        self._asserted: Expr | None = None

    def run(self, module: GraphModule, arguments: Sequence[object]) -> list[Expr]:
        """Return the outputs that are not None, such that the graph's assertions are made first."""
        for node, argument in zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True):
            self._values[node] = argument
            self._learn(_fake(node), argument)
        for node in module.graph.nodes:
            if node.op not in ("placeholder", "output"):
                self._values[node] = self._converted(module, node)
        outputs = [self._value(output) for output in _items(module.graph.output_node().args[0])]
        if any(output is _MISSING for output in outputs):
            raise UnsupportedOperators(self.unsupported)
        results = Tuple([as_tensor(output) for output in outputs if output is not None])
        return fields_of(results if self._asserted is None else If(self._asserted, results, results))

    def _converted(self, module: GraphModule, node: Node) -> Any:
        try:
            value = self._results_of(module, node)
        except Unsupported as reason:
            self.unsupported[f"{_name(node)} {reason}".strip()].append(node.name)
            value = self._stand_in(_fake(node))
        except UnsupportedOperators:
            value = self._stand_in(_fake(node))
        except TVMError as error:
            raise placed(error, f"{node.name} ({_name(node)})") from None
        for fake, result in zip(_items(_fake(node)), _items(value)):
            self._learn(fake, result)
            mark_place(result, f"{node.name} ({_name(node)})")
        return value

    def _learn(self, fake: Any, value: Any) -> None:
        if not isinstance(fake, torch.Tensor):
            if value is not _MISSING:
                self.symbols.learn(fake, value)
        elif isinstance(value, Expr):
            for theirs, ours in zip(fake.shape, shape(value)):
                self.symbols.learn(theirs, ours)

    def _stand_in(self, fake: Any) -> Any:
        """Return a value of the type of `fake`, with which to go on and find what else we lack."""
        if isinstance(fake, list | tuple):
            return list(map(self._stand_in, fake))
        try:
            view = self._view([fake])
        except Unsupported:
            return _MISSING
        element = view.dtype or DTYPES.get(type(fake))
        return Var("missing", TensorType(view.shape, element)) if element else _MISSING

    def _results_of(self, module: GraphModule, node: Node) -> Any:
        if node.op == "get_attr":
            attribute = operator.attrgetter(node.target)(module)
            return copied(attribute) if isinstance(attribute, torch.Tensor) else attribute
        if node.target is operator.getitem:
            whole, index = map(self._value, node.args)
            return whole if whole is _MISSING else whole[index]
        if _tests_sign_of_offset(node):
            return True
        for source in node.all_input_nodes:
            if isinstance(_fake(source), torch.Tensor):
                dtype_of(_fake(source))
            if self._values[source] is _MISSING:
                raise Unsupported(f"on the result of {source.name}")
        is_operator = isinstance(node.target, torch._ops.OpOverload)
        name = str(node.target.overloadpacket) if is_operator else _name(node)
        if name in _OWN:
            return _OWN[name](self, node, *map(self._value, node.args))
        if is_operator:
            return self._call(node)
        if not isinstance(_fake(node), (*DTYPES, int, float)):
            raise Unsupported
        return compute(name, *map(self._value, node.args))

    def _value(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return list(map(self._value, argument))
        return self._values[argument] if isinstance(argument, Node) else argument

    def _call(self, node: Node) -> Any:
        convert = node.meta.get("converter") or find_converter(node.target)
        if convert is None:
            raise Unsupported
        parameters = node.target._schema.arguments
        given = dict(zip((parameter.name for parameter in parameters), node.args)) | node.kwargs
        arguments = [
            self._argument(parameter, given.get(parameter.name, parameter.default_value))
            for parameter in parameters
            if parameter.name not in _STORAGE
        ]
        fakes, unread = _items(_fake(node)), frozenset[int]()
        is_several = isinstance(_fake(node), list | tuple)
        if is_several and all(user.target is operator.getitem for user in node.users):
            unread = frozenset(range(len(fakes))) - {user.args[1] for user in node.users if user.users}
        view = replace(self._view(fakes, unread), storage=partial(storage_of, node, self._values, self.symbols))
        results = convert(replace(view, number=next(self._numbering)), *arguments)
        results = [results] if isinstance(results, Expr) else list(results or ())
        results += [None] * (len(fakes) - len(results))
        results = [None if i in unread else self._conformed(*pair) for i, pair in enumerate(zip(results, fakes))]
        return results if is_several else results[0]

    def _argument(self, parameter: Any, given: Any) -> Any:
        kind = str(parameter.real_type)
        if given is None:
            return None
        if "ScalarType" in kind:
            return _DTYPE_CODES[given] if isinstance(given, int) else dtype_name(given)
        if isinstance(given, complex):
            raise Unsupported("on a complex number")
        if isinstance(given, torch.Tensor):
            return copied(given)
        if kind not in _INTEGER_TYPES:
            return self._value(given)
        integers = [self.symbols.integer(self._value(item), _fake(item)) for item in _items(given)]
        if "List" not in kind:
            return integers[0]
        return integers if isinstance(given, list | tuple) else integers * (parameter.N or 1)

    def _view(self, fakes: Sequence[Any], unread: frozenset[int] = frozenset()) -> NodeView:
        dtypes = tuple(dtype_of(fake) if isinstance(fake, torch.Tensor) else "" for fake in fakes)
        shapes = [map(self.symbols.size, getattr(fake, "shape", ())) for fake in fakes]
        return NodeView(dtypes, tuple(tuple(-1 if n is None else n for n in sizes) for sizes in shapes), unread)

    def _conformed(self, result: Any, fake: Any) -> Any:
        """Return `result` with the dtype of `fake`, and with its formulas for sizes, so that equal ones look equal."""
        if not isinstance(fake, torch.Tensor):
            return result
        if result is None:
            raise Unsupported("with all its results")
        return with_shape(cast(result, dtype_of(fake)), list(map(self.symbols.size, fake.shape)), "the result")

    def _inner(self, module: GraphModule, arguments: Sequence[object], repeats: bool = False) -> list[Expr]:
        numbering = itertools.repeat(None) if repeats else self._numbering
        return _Importer(Symbols(self.symbols), self.unsupported, numbering).run(module, arguments)

    def _cond(self, node: Node, condition: Any, then: GraphModule, otherwise: GraphModule, given: list) -> list[Any]:
        if_true, if_false = (Tuple(self._inner(branch, given)) for branch in (then, otherwise))
        results = iter(fields_of(If(cast(scalar(as_tensor(condition)), "bool"), if_true, if_false)))
        return [fake if fake is None else self._conformed(next(results), fake) for fake in _fake(node)]

    def _while_loop(self, node: Node, test: GraphModule, step: GraphModule, start: list, others: list) -> list[Any]:
        def trip(values: list[Expr]) -> tuple[Expr, list[Expr]]:
            (verdict,) = self._inner(test, [*values, *others], repeats=True)
            return cast(scalar(verdict), "bool"), self._inner(step, [*values, *others], repeats=True)

        loop = convert_loop(node, list(map(as_tensor, start)), trip)
        return list(map(self._conformed, loop.run([x for x in others if isinstance(x, Expr)]), _fake(node)))

    def require(self, condition: Any, text: str = "an assertion failed") -> None:
        """Make the graph fail with `text` unless a number, or a tensor of one element, is true."""
        if isinstance(condition, int) and condition:
            return
        condition = cast(scalar(as_tensor(condition)), "bool")
        if numbers(condition) == [True]:
            return

        def holds(earlier: PrimExpr, value: PrimExpr) -> PrimExpr:
            return checked(earlier & value, message(text.replace("{", "{{").replace("}", "}}")), True)

        earlier = constant(True) if self._asserted is None else self._asserted
        self._asserted = apply_rule(holds, earlier, condition)

    def _constrain_range(self, node: Node, value: Any) -> None:
        for name, test in ("min", "ge"), ("max", "le"):
            if (limit := node.kwargs.get(name)) is not None:
                self.require(compute(test, value, limit), f"a number is beyond its {name} of {limit}")

    def _item(self, node: Node, x: Expr) -> Expr:
        kind = dtype_of(_fake(node.args[0]))
        return cast(scalar(x), "float64" if "float" in kind else "bool" if kind == "bool" else "int64")

    def _as_traced(self, node: Node, *arguments: object) -> Any:
        """Strides and offsets exist only in the trace."""
        value = self.symbols.size(_fake(node))
        if value is None and not all(map(_tests_sign_of_offset, node.users)):
            raise Unsupported("that does not follow from the shapes")
        return _MISSING if value is None else value


# What is about numbers or graphs, and so has no converter. Each takes the importer, the node and its arguments.
_OWN: dict[str, Any] = {
    "aten._assert_async": lambda importer, node, *arguments: importer.require(*arguments),
    "aten._assert_scalar": lambda importer, node, *arguments: importer.require(*arguments),
    "aten._assert_tensor_metadata": lambda *arguments: None,
    "aten._local_scalar_dense": _Importer._item,
    "aten.sym_constrain_range": _Importer._constrain_range,
    "aten.sym_constrain_range_for_size": _Importer._constrain_range,
    "aten.sym_numel": lambda importer, node, x: size(math.prod(shape(x))),
    "aten.sym_size": lambda importer, node, x, axis: shape(x)[axis],
    "aten.sym_storage_offset": _Importer._as_traced,
    "aten.sym_stride": _Importer._as_traced,
    "cond": _Importer._cond,
    "while_loop": _Importer._while_loop,
}
