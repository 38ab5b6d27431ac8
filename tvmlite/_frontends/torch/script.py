"""Replays a TorchScript graph as Python calls of torch's operators, so that `torch.export` can trace it.

What follows from shapes is computed at once. A branch or a loop that the data decides becomes `cond` or `while_loop`.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.imported import UnsupportedOperators

# The value of each of a graph's variables, by its number.
Scope = dict[int, Any]
_ON_CONTEXTS = "prim::CreateObject", "prim::SetAttr", "prim::Enter", "prim::Exit"
_SYMBOLS = torch.SymBool, torch.SymInt, torch.SymFloat


def _is_traced(value: object) -> bool:
    return isinstance(value, _SYMBOLS) or is_fake(value)


def _tensor_of(number: Any) -> Any:
    if isinstance(number, bool | torch.SymBool):
        return torch.scalar_tensor(number, dtype=torch.bool)
    return torch.scalar_tensor(number, dtype=torch.int64 if isinstance(number, int | torch.SymInt) else torch.float64)


def _raise(text: str, kind: object = None) -> NoReturn:
    raise TVMValueError(f"the module raises an exception: {text}")


def _append(items: list[Any], item: object) -> list[Any]:
    items.append(item)
    return items


_OPERATORS = "add sub mul neg floordiv eq ne lt le gt ge __and__ __or__ __getitem__ __contains__"
# For overloads that take no tensor. torch's own take neither symbols nor containers from Python.
_ON_PLAIN_VALUES: dict[str, Callable[..., Any]] = {
    **{f"aten::{name}": getattr(operator, name) for name in _OPERATORS.split()},
    **{f"aten::{name}": getattr(list, name) for name in ("extend", "insert", "pop", "reverse")},
    **dict.fromkeys(["aten::list", "aten::keys"], list),
    **dict.fromkeys(["prim::unchecked_cast", "aten::IntImplicit"], lambda x: x),
    "aten::__derive_index": lambda trip, start, step: start + trip * step,
    "aten::__is__": operator.is_,
    "aten::__isnot__": operator.is_not,
    "aten::__not__": torch.sym_not,
    "aten::_set_item": operator.setitem,
    "aten::add_": operator.iadd,
    "aten::append": _append,
    "aten::Bool": lambda x: x != 0,
    "aten::div": operator.truediv,
    "aten::Float": torch.sym_float,
    "aten::format": str.format,
    "aten::Int": torch.sym_int,
    "aten::items": lambda table: list(table.items()),
    "aten::len": len,
    "aten::remainder": operator.mod,
    "aten::slice": lambda items, *bounds: items[slice(*bounds)],
    "aten::values": lambda table: list(table.values()),
    "aten::warn": lambda *arguments: None,
    "prim::DictConstruct": lambda *items: dict(zip(items[::2], items[1::2])),
    "prim::ListConstruct": lambda *items: list(items),
    "prim::Print": lambda *arguments: None,
    "prim::RaiseException": _raise,
    "prim::TupleConstruct": lambda *items: items,
    "prim::TupleIndex": operator.getitem,
    "prim::Uninitialized": lambda: None,
}
# For those that do, where the operator is only the interpreter's.
_ON_TENSORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["aten::item", "aten::ScalarImplicit"], lambda x: x.item()),
    **dict.fromkeys(["aten::Bool", "aten::is_nonzero"], lambda x: x.bool().item()),
    **dict.fromkeys(["aten::Float", "aten::FloatImplicit"], lambda x: x.double().item()),
    **dict.fromkeys(["aten::Int", "aten::IntImplicit"], lambda x: x.long().item()),
    "aten::_convolution": lambda *arguments: torch.convolution(*arguments[:9]),
    "aten::dim": lambda x: x.ndim,
    "aten::len": lambda x: x.shape[0],
    "aten::numel": lambda x: x.numel(),
    "aten::size": lambda x, *axis: x.size(*axis) if axis else list(x.shape),
}


class Replay:
    """Runs blocks of a graph. `overrides` has functions to call in place of some kinds of node."""

    def __init__(self, overrides: Mapping[str, Callable[..., Any]]) -> None:
        self._overrides = overrides

    def run(self, block: Any, scope: Scope, arguments: Sequence[object]) -> list[Any]:
        """Return the results of a block. `scope` starts with the module's attributes."""
        scope |= {variable.unique(): value for variable, value in zip(block.inputs(), arguments, strict=True)}
        for node in block.nodes():
            if node.kind() != "prim::GetAttr":
                results = self._results(node, scope, [scope[variable.unique()] for variable in node.inputs()])
                scope |= {variable.unique(): value for variable, value in zip(node.outputs(), results)}
        return [scope[variable.unique()] for variable in block.outputs()]

    def _results(self, node: Any, scope: Scope, arguments: list[Any]) -> Sequence[Any]:
        kind = node.kind()
        if kind == "prim::If":
            return self._branch(node, scope, *arguments)
        if kind == "prim::Loop":
            return self._loop(node, scope, *arguments)
        if kind in ("prim::ListUnpack", "prim::TupleUnpack"):
            return arguments[0]
        if kind == "prim::Constant":
            # A script may append to a list.
            return [tree_map(lambda leaf: leaf, node.output().toIValue())]
        if kind in _ON_CONTEXTS and str([*node.inputs(), *node.outputs()][0].type()).endswith(".no_grad"):
            return [None]
        result = self._overrides[kind](*arguments) if kind in self._overrides else _call(node, arguments)
        return [result] if node.outputsSize() == 1 else result or []

    def _branch(self, node: Any, scope: Scope, condition: Any) -> Sequence[Any]:
        then, otherwise = node.blocks()
        if not _is_traced(condition):
            return self.run(then if condition else otherwise, scope, [])
        inner, samples = _Region(self, node, scope), []

        def branch(block: Any) -> Callable[..., Any]:
            def run(*captured: Any) -> tuple[Any, ...]:
                samples.append(inner.run(block, captured, []))
                _require_alike(samples[0], samples[-1])
                return _as_tensors(samples[-1])

            return run

        results = torch.ops.higher_order.cond(_tensor_of(condition), branch(then), branch(otherwise), inner.captured)
        return _like(samples[0], results)

    def _loop(self, node: Any, scope: Scope, most: Any, goes_on: Any, *start: Any) -> Sequence[Any]:
        (body,), trip, values = node.blocks(), 0, list(start)
        while not (_is_traced(goes_on) or _is_traced(most)):
            if trip >= most or not goes_on:
                return values
            goes_on, *values = self.run(body, scope, [trip, *values])
            trip += 1
        inner, first = _Region(self, node, scope), [goes_on, trip, most, *values]
        carried = _as_tensors(first)

        def test(goes_on: Any, trip: Any, most: Any, *others: Any) -> Any:
            return goes_on & (trip < most)

        def step(*tensors: Any) -> tuple[Any, ...]:
            _, trip, most, *values = _like(first, tensors)
            goes_on, *values = inner.run(body, tensors[len(carried) :], [trip, *values])
            _require_alike(first[3:], values)
            return _as_tensors([goes_on, trip + 1, most, *values])

        return _like(first, torch.ops.higher_order.while_loop(test, step, carried, inner.captured))[3:]


class _Region:
    """The blocks of a node, which torch traces apart. They take all that is traced outside as `captured`."""

    def __init__(self, replay: Replay, node: Any, scope: Scope) -> None:
        self._replay, self._outer = replay, {number: scope[number] for number in _reads(node) if number in scope}
        self._traced = {id(leaf): leaf for leaf in tree_leaves(self._outer) if _is_traced(leaf)}
        self.captured = _as_tensors(list(self._traced.values()))

    def run(self, block: Any, captured: Sequence[Any], arguments: Sequence[object]) -> list[Any]:
        inside = dict(zip(self._traced, _like(list(self._traced.values()), captured)))
        scope = tree_map(lambda leaf: inside.get(id(leaf), leaf), self._outer)
        before = tree_leaves([scope, arguments])
        versions = _versions(before)
        results = self._replay.run(block, dict(scope), arguments)
        if _versions(tree_leaves([scope, arguments])) != versions:
            raise TVMValueError("a branch or loop that the data decides cannot change an outer list or tensor in place")
        return results


def _versions(leaves: Sequence[object]) -> list[tuple[int, int]]:
    return [(id(leaf), getattr(leaf, "_version", 0)) for leaf in leaves]


def _reads(node: Any) -> Iterator[int]:
    for block in node.blocks():
        for inner in [*block.nodes(), block.returnNode()]:
            yield from (variable.unique() for variable in inner.inputs())
            yield from _reads(inner)


def _require_alike(*results: object) -> None:
    one, other = (tree_flatten(tree_map(lambda leaf: leaf is None, values)) for values in results)
    if one != other:
        raise TVMValueError("the data cannot decide whether a variable has a value, or how many items a list has")


def _as_tensors(values: object) -> tuple[Any, ...]:
    """torch's control flow passes flat tensors that share no memory and have equal strides."""
    leaves = [leaf if torch.is_tensor(leaf) else _tensor_of(leaf) for leaf in tree_leaves(values) if leaf is not None]
    return tuple(leaf.clone(memory_format=torch.contiguous_format) for leaf in leaves)


def _like(sample: object, tensors: Sequence[Any]) -> Any:
    """Undo `_as_tensors` for values like `sample`."""
    rest = iter(tensors)

    def restored(old: object) -> Any:
        if old is None:
            return None
        return next(rest) if torch.is_tensor(old) else next(rest).item()

    return tree_map(restored, sample)


def _call(node: Any, arguments: list[Any]) -> Any:
    function = _function_of(node)
    tensors = [leaf for leaf in tree_leaves(arguments) if torch.is_tensor(leaf)]
    # A trace computes with sizes as tensors of rank 0. Those stay real, so that they can become numbers again.
    is_on_sizes = tensors or node.kind() == "prim::NumToTensor"
    if is_on_sizes and not any(x.ndim for x in tensors) and not any(map(_is_traced, tree_leaves(arguments))):
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            return function(*arguments)
    return function(*arguments)


def _call_python(node: Any, *arguments: object) -> Any:
    """Call a `torch.autograd.Function`. Its node holds the arguments that are no tensors."""
    sources = {"c": iter(node.scalar_args()), "d": iter(arguments)}
    return node.pyobj()(*(next(sources[letter]) for letter in node.cconv()))


def _function_of(node: Any) -> Callable[..., Any]:
    kind = node.kind()
    if kind == "prim::NumToTensor":
        return _tensor_of
    if kind == "prim::PythonOp":
        return partial(_call_python, node)
    schema = None if node.schema() == "(no schema)" else torch._C.parse_schema(node.schema())
    takes_tensor = schema and any(isinstance(parameter.type, torch.TensorType) for parameter in schema.arguments)
    if function := (_ON_TENSORS if takes_tensor else _ON_PLAIN_VALUES).get(kind):
        return function
    # torch crashes if Python calls an operator that only its interpreter should, such as one without fixed arguments.
    if schema is None or "..." in str(schema):
        raise UnsupportedOperators({kind: [variable.debugName() for variable in node.outputs()]})
    overload = operator.attrgetter(f"{kind.replace('::', '.')}.{schema.overload_name or 'default'}")(torch.ops)
    keywords = [parameter.name for parameter in schema.arguments if parameter.kwarg_only]
    count = len(schema.arguments) - len(keywords)
    return lambda *arguments: overload(*arguments[:count], **dict(zip(keywords, arguments[count:])))
