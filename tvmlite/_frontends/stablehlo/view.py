"""What a converter sees of an operation: checked attributes, declared types, and the means to run its regions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.assertions import Assertions
from tvmlite._frontends.common.axes import axis_of, flat
from tvmlite._frontends.common.building import run_time_sizes
from tvmlite._frontends.mlir.elements import Elements
from tvmlite._frontends.mlir.syntax import DTYPES, Block, Operation, Ranked, Region, Value
from tvmlite._frontends.stablehlo.reads import Reads
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.known_values import known_values
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size

# No size, stride or width is this large, and no list of them this long.
_LARGEST_INTEGER = 2**48
_LONGEST_LIST = 128
Kind = TypeVar("Kind")


class Attributes:
    """Named values, which are checked as they are read. An attribute with no default must be present."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self.attributes = values

    def get(self, name: str, kind: type[Kind], what: str, default: Kind | None = None) -> Kind:
        value = self.attributes.get(name, default)
        if not isinstance(value, kind):
            raise TVMValueError(f"the attribute {name} " + ("is missing" if value is None else f"must be {what}"))
        return value

    def text(self, name: str, default: str | None = None) -> str:
        return self.get(name, str, "a name or a string", default)

    def group(self, name: str, default: dict[str, object] | None = None) -> "Attributes":
        return Attributes(self.get(name, dict, "a set of fields", default))

    def integer(self, name: str, default: int | None = None) -> int:
        return _moderate(f"the attribute {name}", [self.get(name, int, "an integer", default)])[0]

    def integers(self, name: str, count: int | None = None, default: int | None = None) -> list[int]:
        """Return a list of `count` integers, flattened. One that is absent or empty holds `default` throughout."""
        value = self.attributes.get(name)
        if isinstance(value, Elements) and value.whole().size <= _LONGEST_LIST:
            value = value.whole().ravel().tolist()
        if default is not None and value in (None, []):
            return [default] * (count or 0)
        listed = Attributes({name: value}).get(name, list, "a short list of integers")
        items = [item for entry in listed for item in (entry if isinstance(entry, list) else [entry])]
        if count is not None and len(items) != count:
            raise TVMValueError(f"the attribute {name} must hold {count} integers, got {len(items)}")
        return _moderate(f"the attribute {name}", items)

    def axes(self, name: str, rank: int, count: int | None = None) -> list[int]:
        """Return a list of distinct axes of a tensor of `rank`, which is empty if it is absent."""
        axes = self.integers(name, count) if name in self.attributes or count else []
        if len(set(axes).intersection(range(rank))) < len(axes):
            raise TVMValueError(f"the attribute {name} must hold distinct axes below {rank}, got {axes}")
        return axes

    def axis(self, name: str, rank: int, default: int | None = None) -> int:
        return axis_of(self.integer(name, default), rank, f"the attribute {name}")


def _moderate(subject: str, items: list[Any]) -> list[int]:
    if not all(isinstance(item, int) and abs(item) <= _LARGEST_INTEGER for item in items):
        raise TVMValueError(f"{subject} must hold integers of at most {_LARGEST_INTEGER:,}")
    return list(map(int, items))


class Conversion(Protocol):
    """What converters use of the importer that calls them."""

    assertions: Assertions
    # For each sort, the top-k of each k that has replaced it.
    selections: dict[Expr, dict[Size, Expr]]
    # The nodes whose sizes are in use, held until another node holds them.
    givers: list[Expr]
    # A graph has no effects. To compute this scalar is to make each cf.assert on the path so far.
    asserted: Expr
    reads: Reads
    place: Callable[[int], str]

    def at(self, operation: Operation) -> AbstractContextManager[None]: ...

    def error(self, text: str, operation: Operation) -> Exception: ...

    def convert(self, block: Block, values: dict[Value, Expr]) -> None: ...

    def function(self, name: object) -> Region: ...

    def run(self, region: Region, arguments: Sequence[Expr], values: dict[Value, Expr]) -> list[Expr]: ...

    def run_whole(self, region: Region, arguments: Sequence[Expr], values: dict[Value, Expr]) -> list[Expr]: ...


@dataclass
class OpView(Attributes):
    """An operation, in one call of its function. `values` holds the graph of each value defined so far."""

    operation: Operation
    attributes: Mapping[str, object]
    importer: Conversion
    values: dict[Value, Expr]

    @property
    def result(self) -> Ranked:
        """The declared type of the first result."""
        results = self.operation.results
        if not results or not isinstance(results[0].type, Ranked):
            raise TVMValueError("the result must be a tensor")
        return results[0].type

    @property
    def dtype(self) -> str:
        return DTYPES[self.result.element]

    @property
    def static_shape(self) -> list[int]:
        if None in self.result.shape:
            raise TVMValueError(f"the result must have a static shape, got {self.result}")
        return [size or 0 for size in self.result.shape]

    def regions(self, count: int) -> list[Region]:
        if len(self.operation.regions) != count:
            raise TVMValueError(f"expected {count} region{'s' if count > 1 else ''}, got {len(self.operation.regions)}")
        return self.operation.regions

    def run(self, region: Region, arguments: Sequence[Expr] = ()) -> list[Expr]:
        """Return the results of a region for these arguments."""
        return self.importer.run_whole(region, arguments, self.values)

    def body(self) -> Region:
        """Return the operation's one region, or the function that a custom call has in its place."""
        callees = self.get("called_computations", list, "a list of functions", [])
        return self.importer.function(callees[0]) if callees else self.regions(1)[0]

    def sizes(self, tensor: Expr, count: int) -> list[Size]:
        """Return the `count` integers of a tensor. Those that only a run decides become symbols, of at least 0."""
        if "int" not in dtype(tensor) or shape(flat(tensor)) != (count,):
            raise TVMValueError(f"expected an operand of {count} integers, got {tensor.checked_type}")
        known = known_values(tensor)
        if known is None:
            return run_time_sizes(flat(tensor), self.importer.givers)
        _moderate("the operand", [size for size in known if isinstance(size, int)])
        return known


# It takes an OpView and the operands, and returns the result or a list of them.
Converter = Callable[..., Expr | Sequence[Expr]]
Table = dict[str, Converter]
