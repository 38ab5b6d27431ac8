"""What a converter is, and the view of a node that it gets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tvmlite._core.errors import TVMError
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size


class Unsupported(TVMError):
    """A form of an operator that we lack. The message follows the operator's name, as in "with a dilation"."""


class Storage(NamedTuple):
    """How eager mode would keep an operand. Offsets and strides count elements."""

    # The tensor that it is a view of, with its axes in the order of memory, and the offset of that.
    base: Expr
    start: Size
    # Its own.
    offset: Size
    strides: tuple[Size, ...]


def _unknown_storage() -> Storage:
    raise Unsupported("on a tensor whose strides are unknown")


@dataclass(frozen=True)
class NodeView:
    """The types of the results that eager mode would give.

    A result that is no tensor has the dtype "" and the shape (). A size that the node's own data decides is -1.
    """

    dtypes: tuple[str, ...]
    shapes: tuple[tuple[Size, ...], ...]
    unread: frozenset[int] = frozenset()
    # Returns the storage of the first operand.
    storage: Callable[[], Storage] = _unknown_storage
    # No other node has it, so random numbers can follow from it. It is None in a loop, whose trips would share it.
    number: int | None = None

    @property
    def dtype(self) -> str:
        """The dtype of the first result."""
        return self.dtypes[0]

    @property
    def shape(self) -> tuple[Size, ...]:
        """The shape of the first result."""
        return self.shapes[0]

    def wants(self, index: int) -> bool:
        """Return whether anything reads the result at `index`."""
        return index not in self.unread


# It takes a NodeView, and then by position all arguments of the overload's schema, with their defaults, less those
# that say where and how a tensor is stored. A tensor is an Expr, a SymInt a Size, and a dtype our name for it. A Python
# number stays one, also where the schema says Tensor. It returns an Expr or a sequence, with None for an unwanted one.
Converter = Callable[..., Any]
# "add.Tensor" is one overload of aten, "add" all that have no row of their own, and "prims.NAME" of another namespace.
Table = dict[str, Converter]
