"""What the parser returns: operations, blocks, regions, values and types."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

DTYPES = {
    "i1": "bool",
    "index": "int64",
    "bf16": "bfloat16",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{sign}i{bits}": f"int{bits}" for sign in ("", "s") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
# In a list of sizes or offsets, it stands for the next operand.
DYNAMIC = -(2**63)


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


class Scalar(Ranked):
    """The type of a number. A graph holds one as a tensor of rank 0."""

    def __str__(self) -> str:
        return self.element


@dataclass(frozen=True)
class Tupled:
    """A tuple type."""

    fields: tuple["Type", ...]

    def __str__(self) -> str:
        return f"tuple<{', '.join(map(str, self.fields))}>"


Type = Ranked | Tupled | Opaque


@dataclass(frozen=True)
class AffineMap:
    """Each result is in postfix order, as ("d0", 2, "*"). The symbols are numbered on from the dimensions."""

    dimensions: int
    symbols: int
    results: tuple[tuple[str | int, ...], ...]


@dataclass(eq=False)
class Value:
    """An argument of a block, or a result of an operation."""

    name: str
    type: Type


@dataclass(eq=False)
class Block:
    """Operations that run one after another. The last one says what follows."""

    arguments: list[Value]
    operations: list["Operation"]
    name: str = ""

    def values(self) -> list[Value]:
        """Return the values that the block itself defines."""
        return [*self.arguments, *(result for operation in self.operations for result in operation.results)]


@dataclass(eq=False)
class Region(Block):
    """A region is its first block, and most have no other."""

    later: list[Block] = field(default_factory=list)

    @property
    def blocks(self) -> list[Block]:
        return [self, *self.later]


@dataclass
class Successor:
    """A block that a branch may go to, and those of the branch's operands which become its arguments."""

    block: Block
    operands: list[Value]


@dataclass(eq=False)
class Operation:
    """An operation in its generic form, whichever form the text has. `offset` is where it starts in the text.

    An attribute is a number, a bool, a string (a symbol or an enum's case too), a list, a dict, `Elements`, a type,
    a signature, an `AffineMap` or `Opaque`.
    """

    name: str
    offset: int
    operands: list[Value] = field(default_factory=list)
    attributes: dict[str, object] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    successors: list[Successor] = field(default_factory=list)


def branch(name: str, offset: int, tested: list[Value], ways: list[Successor], **attributes: object) -> Operation:
    """Return a branch that is not in the text."""
    operands = [*tested, *(operand for way in ways for operand in way.operands)]
    return Operation(name, offset, operands, attributes, successors=ways)


def operations_of(block: Block) -> Iterator[Operation]:
    """Yield the operations of `block` and of the regions in it, in the order of the text."""
    for operation in block.operations:
        yield operation
        for inner in operation.regions:
            yield from operations_in(inner)


def operations_in(region: Region) -> Iterator[Operation]:
    for block in region.blocks:
        yield from operations_of(block)


def outer_values(blocks: Iterable[Block]) -> list[Value]:
    """Return the values that `blocks` use and do not define."""
    own = list(blocks)
    operations = [operation for block in own for operation in operations_of(block)]
    own += [block for operation in operations for region in operation.regions for block in region.blocks]
    defined = {value for block in own for value in block.values()}
    return list(
        dict.fromkeys(value for operation in operations for value in operation.operands if value not in defined)
    )
