"""Keeps an update in place when the text reads the old tensor before it.

A graph computes a node where it is used. A read that only a later branch uses would come after the update, which
would then have to copy the tensor. So an update names the reads before it as operands.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from tvmlite._graph.ir.nodes import Expr


class Reads:
    """The parts of each tensor that are taken on every path to the operation being converted."""

    def __init__(self) -> None:
        self._parts: dict[Expr, list[Expr]] = defaultdict(list)
        self._tensors: list[Expr] = []

    def add(self, tensor: Expr, part: Expr) -> Expr:
        self._parts[tensor].append(part)
        self._tensors.append(tensor)
        return part

    def of(self, tensor: Expr) -> list[Expr]:
        return list(self._parts[tensor])

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget the reads of some blocks once those that they dominate are converted."""
        count = len(self._tensors)
        yield
        while len(self._tensors) > count:
            self._parts[self._tensors.pop()].pop()
