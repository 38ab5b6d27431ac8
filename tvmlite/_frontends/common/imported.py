"""What all front ends take and give: the user's options, the graph, and the errors."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from numbers import Integral
from typing import NamedTuple

import numpy

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import IntImm, SizeVar, Var
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.pickling.pickles import seal_reduction
from tvmlite._frontends.common.files import ModelFile
from tvmlite._graph.ir.nodes import Function
from tvmlite._graph.ir.types import TensorType, is_unknown
from tvmlite._ops.base.registry import Size

# Along each axis a number, the name of a size, or None if nothing is known.
DeclaredShape = tuple[int | str | None, ...]
Shapes = Mapping[str, Sequence[object]]
Params = Mapping[str, object]

_PLACES_SHOWN = 8


class Options(NamedTuple):
    """The arguments of `tvmlite.compile` that concern reading, and the file that the model came from, if any."""

    params: Params | None = None
    shapes: Shapes | None = None
    entry: str | None = None
    file: ModelFile | None = None
    outputs: Sequence[str] | None = None

    def bind(self, main: Function) -> IRModule:
        """Return the module of `main`, with constants for the inputs that `params` names."""
        from tvmlite._graph.passes.pipeline import bind_params_by_name

        for name in self.params or ():
            _require_input("params", name, [param.name_hint for param in main.params])
        return IRModule.from_expr(bind_params_by_name(main, self.params) if self.params else main)


class Imported(NamedTuple):
    """A model as a graph. The function to run is "main".

    `state` has the initial values of what the model keeps between calls. Main takes that as its last parameters, and
    returns one flat tuple: the outputs, and then the new state.
    """

    module: IRModule
    output_names: tuple[str, ...] | None = None
    state: Sequence[numpy.ndarray] = ()


class Summary(NamedTuple):
    """A model in words. Each input and output is a name and a type; `operators` counts the uses of each."""

    kind: str
    inputs: Sequence[tuple[str, str]] = ()
    outputs: Sequence[tuple[str, str]] = ()
    operators: Mapping[str, int] = {}


class UnsupportedOperators(TVMError):
    """A model uses operators that tvmlite lacks. `operators` maps each to the places that use it."""

    def __init__(self, operators: Mapping[str, Sequence[str]]) -> None:
        self.operators = {name: list(places) for name, places in sorted(operators.items())}
        count = "1 unsupported operator" if len(operators) == 1 else f"{len(operators)} unsupported operators"
        lines = [f"  {name}: {abridged(places)}" for name, places in self.operators.items()]
        super().__init__("\n".join([f"the model uses {count}:", *lines]))

    def __reduce__(self) -> tuple[object, ...]:
        return seal_reduction((type(self), (self.operators,), {"args": self.args}))


class AmbiguousEntry(TVMValueError):
    """A file has several functions that could be run. `names` lists them."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        super().__init__(f"the module has several functions and no main; choose one with entry: {abridged(names)}")

    def __reduce__(self) -> tuple[object, ...]:
        return seal_reduction((type(self), (self.names,), {"args": self.args}))


class PlacedError(TVMValueError, TVMTypeError):
    """An error that says where in the model it arose. It stands for one of either kind."""


def placed(error: TVMError | str, place: str) -> PlacedError:
    """Return `error` with `place` in front, unless it has a place further in."""
    if isinstance(error, PlacedError):
        return error
    # Later lines quote our own graph, which means nothing to the model's user.
    return PlacedError(f"{place}: " + str(error).partition("\n")[0])


def abridged(items: Sequence[str]) -> str:
    """Return the first few items, and how many more there are."""
    more = len(items) - _PLACES_SHOWN
    return ", ".join(items[:_PLACES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def shape_text(shape: Iterable[object]) -> str:
    """Return a shape as users write it, such as (batch, 3, ?)."""
    return f"({', '.join('?' if size is None else str(size) for size in shape)})"


def _require_input(option: str, name: str, inputs: Iterable[str]) -> None:
    if name not in inputs:
        listed = abridged(list(map(repr, inputs))) or "none"
        raise TVMValueError(f"{option} names {name!r}, which is not an input of the model; its inputs are {listed}")


def require_tensor(name: str, known: Collection[str]) -> None:
    """Refuse a name in `outputs` that the model does not have, and suggest those that are like it."""
    if name in known:
        return
    from difflib import get_close_matches

    # Exporters make long paths, of which users recall a part.
    holding = [other for other in known if name.lower() in other.lower()]
    near = dict.fromkeys([*get_close_matches(name, known), *holding])
    advice = "the nearest are" if near else "it has"
    listed = abridged(list(map(repr, near or known)))
    raise TVMValueError(f"outputs names {name!r}, which is not a tensor of the model; {advice} {listed}")


def apply_shapes(declared: Mapping[str, DeclaredShape | None], shapes: Shapes | None) -> dict[str, DeclaredShape]:
    """Return the shape of each input: the declared one, made more precise by the user's `shapes`.

    A number given for a named size holds wherever that name stands. A declared shape of None has an unknown rank.
    """
    if shapes is not None and not isinstance(shapes, Mapping):
        raise TVMTypeError(f"shapes must be a dict from input names to shapes, got {type(shapes).__name__}")
    merged: dict[str, DeclaredShape | None] = dict(declared)
    fixed: dict[str, int] = {}
    for name, given in (shapes or {}).items():
        _require_input("shapes", name, declared)
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise TVMTypeError(f"the shape of {name!r} must be a sequence of sizes, got {given!r}")
        sizes, old = [_checked_size(name, size) for size in given], declared[name]
        if old is not None and len(old) != len(sizes):
            raise TVMValueError(f"the input {name!r} has the shape {shape_text(old)}, but shapes gives {tuple(given)}")
        pairs = list(zip(old or [None] * len(sizes), sizes))
        merged[name] = tuple(before if after is None else after for before, after in pairs)
        for before, after in pairs:
            if isinstance(before, str) and isinstance(after, int):
                fixed.setdefault(before, after)
    complete = {}
    for name, shape in merged.items():
        if shape is None:
            raise TVMValueError(f"the model does not state the rank of the input {name!r}: give its shape in shapes")
        complete[name] = tuple(fixed.get(size, size) if isinstance(size, str) else size for size in shape)
    return complete


def input_shapes(declared: Mapping[str, DeclaredShape | None], shapes: Shapes | None) -> dict[str, list[Size]]:
    """Return what `apply_shapes` does, as sizes for types. Inputs share one symbol for each name."""
    merged = apply_shapes(declared, shapes)
    symbol = cache(lambda name: -1 if name is None else SizeVar(name, "int32"))
    return {name: [n if isinstance(n, int) else symbol(n) for n in shape] for name, shape in merged.items()}


def declared_sizes(kind: TensorType) -> DeclaredShape:
    """Return the shape of a type as a file would declare it."""
    named = (None if is_unknown(size) else str(size) for size in kind.shape)
    return tuple(size if isinstance(size, int) else name for size, name in zip(kind.sizes, named))


def _checked_size(name: str, size: object) -> int | str | None:
    # Scripts for TVM give relay.Any(), variables, and the sizes of other types.
    if isinstance(size, Var):
        return None if is_unknown(size) else size.name
    if isinstance(size, IntImm):
        size = size.value
    if size is None or isinstance(size, str):
        return size or None
    if isinstance(size, Integral) and -1 <= int(size) < 2**63:
        return None if size == -1 else int(size)
    raise TVMValueError(f"each size in the shape of {name!r} must be a number, a name, -1 or None, got {size!r}")
