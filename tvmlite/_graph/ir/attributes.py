"""The attributes of calls and functions: plain values, sizes that other nodes decide, and scalar functions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy

from tvmlite._core.errors import TVMAttributeError, TVMError, TVMKeyError
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import FloatImm, IntImm, PrimExpr, StringImm, Var
from tvmlite._core.ir.node import Node, Record
from tvmlite._core.ir.operators import as_data
from tvmlite._core.ir.structural import structural_equal, structural_hash
from tvmlite._core.ir.walk import substitute
from tvmlite._graph.ir.symbols import Renaming, origin_of, replace_symbols
from tvmlite._graph.ir.types import ANY, dimensions, is_anonymous, plain, symbols_in
from tvmlite._ops.base.registry import Arguments, Size
from tvmlite._te.tensor import as_list

# Stands in a payload for the next child.
_CHILD = b"child"
# It lists the dimensions of a graph node.
Measure = Callable[[Any], Sequence[PrimExpr] | Mapping[int, PrimExpr]]


class SourcedSize(Record):
    """A size in terms of dimensions of other nodes.

    Those nodes are children, so they stay alive and run first, and the size follows them through any rewrite.
    """

    __slots__ = ()

    def __init__(self, size: PrimExpr) -> None:
        renaming, sources, places = Renaming(), [], []
        for symbol in filter(is_anonymous, symbols_in(size)):
            source = origin_of(symbol)
            if source is None:
                raise TVMError("an attribute holds an unknown size that no expression gives; use shape_of to pass one")
            renaming.symbol(symbol)
            sources.append(source)
            places.append(next(i for i, other in enumerate(dimensions(source.checked_type)) if other is symbol))
        formula = substitute(size, {original: symbol for symbol, original in renaming.originals.items()})
        self._assemble((formula, *renaming.originals, *sources), tuple(places))

    def _declared(self) -> tuple[Var, ...]:
        return self._children[1 : 1 + len(self._payload)]

    @property
    def sources(self) -> tuple[Any, ...]:
        return self._children[1 + len(self._payload) :]

    def resolve(self, dimensions_of: Measure) -> Size:
        values = [dimensions_of(source)[place] for source, place in zip(self.sources, self._payload)]
        return plain(replace_symbols(self._children[0], dict(zip(self._declared(), values))))


class ScalarFunction(Record):
    """A function on scalar expressions, such as a comparator, in a form that can be compared and stored."""

    __slots__ = ()

    def __init__(self, params: Sequence[Var], results: object) -> None:
        is_tuple = isinstance(results, list | tuple)
        self._assemble((*params, *map(as_data, as_list(results))), (len(params), is_tuple))

    @staticmethod
    def trace(function: Callable[..., object], *dtypes: str | Sequence[str]) -> "ScalarFunction":
        """Record what `function` computes from arguments of `dtypes`. A sequence of dtypes gives a tuple."""
        arguments = [
            Var("x", get_dtype(spec)) if isinstance(spec, str) else tuple(Var("x", get_dtype(name)) for name in spec)
            for spec in dtypes
        ]
        return ScalarFunction(_flattened(arguments), function(*arguments))

    def _declared(self) -> tuple[Var, ...]:
        return self._children[: self._payload[0]]

    def __call__(self, *arguments: object) -> Any:
        count, is_tuple = self._payload
        values = dict(zip(self._declared(), map(as_data, _flattened(arguments)), strict=True))
        results = tuple(substitute(result, values) for result in self._children[count:])
        return results if is_tuple else results[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ScalarFunction) and structural_equal(self, other)

    def __hash__(self) -> int:
        return structural_hash(self)

    def __repr__(self) -> str:
        return f"<function of {self._payload[0]} scalars>"


class _Array(Record):
    __slots__ = ()

    def __init__(self, array: numpy.ndarray) -> None:
        self._assemble((), array)


def _flattened(arguments: Sequence[object]) -> list[Any]:
    return [item for argument in arguments for item in as_list(argument)]


class _Integer(int):
    """TVM's attributes held `IntImm`s, so scripts write `attrs.strides[0].value`."""

    __slots__ = ()
    value = property(int)

    def __reduce__(self) -> tuple[object, ...]:
        return int, (int(self),)


def _with_values(value: object) -> object:
    if type(value) is tuple:
        return tuple(map(_with_values, value))
    return _Integer(value) if type(value) is int else value


class Attrs(Record):
    """Named values, read as fields or as items."""

    __slots__ = ()

    def __init__(self, values: Mapping[str, object]) -> None:
        children: list[Node] = []
        payload = tuple((str(name), _freeze(value, children)) for name, value in values.items())
        self._assemble(tuple(children), payload)

    @property
    def size_sources(self) -> list[Any]:
        """The nodes whose sizes these attributes use."""
        return [source for child in self._children if isinstance(child, SourcedSize) for source in child.sources]

    def as_dict(self, dimensions_of: Measure | None = None) -> Arguments:
        """Return the values. A size that other nodes decide comes from their types, or from `dimensions_of`."""
        if not self._children:
            return dict(self._payload)
        children = iter(self._children)
        measure = dimensions_of or (lambda source: dimensions(source.checked_type))
        return {name: _thaw(value, children, measure) for name, value in self._payload}

    def translated(self, renamed: Mapping[str, str], added: Mapping[str, str]) -> "Attrs":
        """Return these attributes, some under other names, and with more. It reads no value, and so needs no types."""
        result = Attrs.__new__(Attrs)
        kept = [(renamed.get(name, name), value) for name, value in self._payload]
        result._assemble(self._children, (*kept, *added.items()))
        return result

    def keys(self) -> list[str]:
        return [name for name, _ in self._payload]

    def items(self) -> list[tuple[str, Any]]:
        return list(self.as_dict().items())

    def get(self, name: str, default: object = None) -> Any:
        return _with_values(self.as_dict().get(name, default))

    get_int = get_str = get_int_tuple = get

    def __contains__(self, name: str) -> bool:
        return name in self.keys()

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise TVMKeyError(f"there is no attribute {name!r}, only {self.keys()}")
        return self.get(name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self:
            raise TVMAttributeError(f"there is no attribute {name!r}, only {self.keys()}")
        return self.get(name)

    def __repr__(self) -> str:
        return f"Attrs({', '.join(f'{name}={value!r}' for name, value in self.items())})"


def _freeze(value: object, children: list[Node]) -> object:
    """Return `value` as immutable plain data, and move the nodes in it to `children`."""
    if isinstance(value, list | tuple | range):
        return tuple(_freeze(item, children) for item in value)
    if isinstance(value, numpy.generic):
        return value.item()
    if isinstance(value, numpy.dtype):
        return value.name
    if isinstance(value, IntImm | FloatImm | StringImm | _Integer):
        return value.value
    if value is ANY:
        return -1
    if isinstance(value, PrimExpr) and any(map(is_anonymous, symbols_in(value))):
        value = SourcedSize(value)
    elif isinstance(value, numpy.ndarray):
        value = _Array(value)
    if not isinstance(value, Node):
        return value
    children.append(value)
    return _CHILD


def _thaw(value: object, children: Iterator[Node], dimensions_of: Measure) -> object:
    if isinstance(value, tuple):
        return tuple(_thaw(item, children, dimensions_of) for item in value)
    if not isinstance(value, bytes) or value != _CHILD:
        return value
    child = next(children)
    if isinstance(child, SourcedSize):
        return child.resolve(dimensions_of)
    return child._payload if isinstance(child, _Array) else child


def map_sizes(value: object, change: Callable[[PrimExpr], Size]) -> object:
    """Return an attribute's value with each size expression in it passed through `change`."""
    if isinstance(value, tuple):
        return tuple(map_sizes(item, change) for item in value)
    return change(value) if isinstance(value, PrimExpr) else value


def value_key(value: object) -> object:
    """Return something hashable that is equal just for values that give the same code. 1, 1.0 and True do not."""
    if value is None or type(value) in (int, str):
        return value
    if isinstance(value, tuple):
        return tuple(map(value_key, value))
    if isinstance(value, bool | float):
        return type(value), repr(value)
    if isinstance(value, numpy.ndarray):
        return numpy.ndarray, value.dtype.name, value.shape, value.tobytes()
    return (type(value), value) if type(value).__hash__ is not None else (type(value), id(value))


AttrsLike = Attrs | Mapping[str, object] | None
_NO_ATTRS = Attrs({})


def as_attrs(attrs: AttrsLike) -> Attrs:
    if isinstance(attrs, Attrs):
        return attrs
    return Attrs(attrs) if attrs else _NO_ATTRS
