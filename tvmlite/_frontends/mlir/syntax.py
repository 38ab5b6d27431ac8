"""What the parser returns: operations, regions, values and types."""

from collections.abc import Iterator
from dataclasses import dataclass, field

DTYPES = {
    "i1": "bool",
    "index": "int64",
    "bf16": "bfloat16",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{sign}i{bits}": f"int{bits}" for sign in ("", "s") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


@dataclass(frozen=True)
class Opaque:
    """A type or an attribute that is only passed over, by its text."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Ranked:
    """A tensor type. A size of None is dynamic, and `element` is spelled as in MLIR."""

    shape: tuple[int | None, ...]
    element: str

    def __str__(self) -> str:
        return f"tensor<{''.join('?x' if size is None else f'{size}x' for size in self.shape)}{self.element}>"


@dataclass(frozen=True)
class Tupled:
    """A tuple type."""

    fields: tuple["Type", ...]

    def __str__(self) -> str:
        return f"tuple<{', '.join(map(str, self.fields))}>"


Type = Ranked | Tupled | Opaque


@dataclass(eq=False)
class Value:
    """An argument of a region, or a result of an operation."""

    name: str
    type: Type


@dataclass(eq=False)
class Region:
    """A region of one block."""

    arguments: list[Value]
    operations: list["Operation"]


@dataclass(eq=False)
class Operation:
    """An operation in its generic form, whichever form the text has. `offset` is where it starts in the text.

    An attribute is a number, a bool, a string (a symbol or an enum's case too), a list, a dict, `Elements`, a type,
    a signature or `Opaque`.
    """

    name: str
    offset: int
    operands: list[Value] = field(default_factory=list)
    attributes: dict[str, object] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)


def operations_in(region: Region) -> Iterator[Operation]:
    """Yield the operations of `region` and of the regions in it, in the order of the text."""
    for operation in region.operations:
        yield operation
        for inner in operation.regions:
            yield from operations_in(inner)
