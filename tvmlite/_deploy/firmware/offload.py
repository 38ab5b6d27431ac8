"""Accelerators: parts of a graph that a user's own C computes in an exported model."""

import inspect
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.buffer import Buffer, decl_buffer
from tvmlite._core.ir.expr import Call as Intrinsic
from tvmlite._core.ir.expr import IntImm
from tvmlite._core.ir.stmt import BufferStore, Stmt, as_stmt
from tvmlite._core.ir.walk import collect
from tvmlite._core.portable import Portable
from tvmlite._deploy.firmware.pieces import Piece, default_loops, depending_on_inputs, running
from tvmlite._graph.ir.nodes import Expr, Function, Op, is_operator_call
from tvmlite._graph.ir.traverse import Rebuilt, graph_nodes, replace_parts, use_counts
from tvmlite._graph.ir.types import TensorType
from tvmlite._graph.relay.patterns import DFPattern, Occurrence, occurrence_at
from tvmlite._ops.base.registry import Size

Handler = TypeVar("Handler", bound=Callable[..., object])


class Offload(NamedTuple):
    """One place where an accelerator took over: its name, its handler's, and the operators that it replaced."""

    accelerator: str
    handler: str
    operators: tuple[str, ...]


class Accelerator(Portable):
    """A device with a C driver. `source` stands in the exported file after <stdint.h>."""

    def __init__(self, name: str, source: str = "") -> None:
        if not isinstance(name, str) or not isinstance(source, str):
            raise TVMTypeError(
                f"an accelerator needs a name and C text, got {type(name).__name__} and {type(source).__name__}"
            )
        self.name, self.source = name, source
        self._rules: list[_Rule] = []

    def offload(self, pattern: DFPattern) -> Callable[[Handler], Handler]:
        """Register the decorated `handler(call, ins, outs)`, or `handler(call, ins, outs, match)`, for a pattern.

        `call` is the match's last operator. `ins` has a buffer for each operand, in the pattern's order, and `outs`
        one for each result. The handler returns a call or a statement that fills `outs`, or None to decline.
        """
        if not isinstance(pattern, DFPattern):
            raise TVMTypeError(
                f"accelerator {self.name!r}: offload needs a dataflow pattern, got {type(pattern).__name__}"
            )

        def register(handler: Handler) -> Handler:
            self._rules.append(_Rule(self.name, pattern, handler))
            return handler

        return register

    def __repr__(self) -> str:
        return f"Accelerator({self.name!r})"


def _buffers(types: Sequence[TensorType], name: str) -> list[Buffer]:
    return [decl_buffer(kind.sizes, kind.dtype, f"{name}{n}") for n, kind in enumerate(types)]


class Match:
    """A place where a pattern fits. `calls` lists its operators, each after those that it reads."""

    def __init__(self, found: Occurrence) -> None:
        self.calls = [node for node in found.covered if is_operator_call(node)]
        self._piece = Piece(found.operands, found.covered, found.root)
        self._ins = _buffers(self._piece.input_types, "in")
        self._outs = _buffers(found.root.checked_type.tensors(), "out")
        self._scratch: list[Buffer] = []

    def scratch(self, shape: Sequence[Size], dtype: str = "int8") -> Buffer:
        """Return a buffer in the workspace, aligned to 16 bytes, that is the handler's own while its statement runs."""
        buffer = decl_buffer(shape, dtype, f"scratch{len(self._scratch)}")
        if not all(isinstance(size, IntImm) for size in buffer.shape):
            raise TVMValueError(f"scratch needs a constant shape, got {buffer.shape}")
        self._scratch.append(buffer)
        return buffer

    def default_loops(self) -> Stmt:
        """Return a loop nest that computes the match on the handler's buffers. Its indices are flat."""
        inputs = self._piece.placeholders("in")
        return default_loops(inputs, self._piece.define(inputs), [*self._ins, *self._outs])

    def _replacement(self, name: str, body: Stmt, done: Rebuilt) -> tuple[Op, Expr]:
        """Return an operator that runs `body`, and its use. The scratch is among its results, so it gets planned."""
        define = running(name, body, self._ins, [*self._outs, *self._scratch])
        return self._piece.replacement(name, define, [done[node] for node in self._piece.operands])


class _Rule:
    def __init__(self, accelerator: str, pattern: DFPattern, handler: Callable[..., object]) -> None:
        self.accelerator, self.pattern, self.handler = accelerator, pattern, handler
        self.name = getattr(handler, "__name__", type(handler).__name__)
        self.label = f"the handler {self.name!r} of accelerator {accelerator!r}"
        if not callable(handler) or not (self._accepts(3) or self._accepts(4)):
            raise TVMTypeError(f"{self.label} must take (call, ins, outs) or (call, ins, outs, match)")

    def _accepts(self, count: int) -> bool:
        try:
            inspect.signature(self.handler).bind(*range(count))
        except TypeError:
            return False
        return True

    def statement(self, match: Match) -> Stmt | None:
        # A fourth parameter with a default is more likely a captured value than a place for the match.
        extra = [] if self._accepts(3) else [match]
        result = self.handler(match.calls[-1], list(match._ins), list(match._outs), *extra)
        if result is None:
            return None
        if not isinstance(result, Stmt | Intrinsic):
            raise TVMTypeError(f"{self.label} must return a call, a statement or None, got {type(result).__name__}")
        written = {store.buffer.data for store in collect(result, BufferStore)}
        for position, buffer in enumerate(match._ins):
            if buffer.data in written:
                raise TVMValueError(f"{self.label} stores to ins[{position}], but may write only outs and scratch")
        return as_stmt(result)


def offload(function: Function, accelerators: Sequence[Accelerator]) -> tuple[Function, dict[Op, Offload]]:
    """Replace each match that a handler takes by an operator of its own. Return those in the order of the graph."""
    rules = [rule for accelerator in accelerators for rule in accelerator._rules]
    nodes, uses = graph_nodes(function.body), use_counts(function.body)
    taken: dict[Expr, tuple[_Rule, Match, Stmt]] = {}
    available = depending_on_inputs(function)
    # Going back from the outputs, a pattern of several operators is tried before a pattern of its first.
    for node in reversed(nodes):
        for rule in rules:
            found = occurrence_at(rule.pattern, node, uses) if node in available else None
            if found is not None and any(map(is_operator_call, found.covered)):
                match = Match(found)
                if (body := rule.statement(match)) is not None:
                    taken[node] = rule, match, body
                    available.difference_update(found.covered)
    offloads = {}

    def replace(part: tuple[_Rule, Match, Stmt], done: Rebuilt) -> Expr:
        rule, match, body = part
        op, result = match._replacement(f"{rule.accelerator}.{rule.name}", body, done)
        offloads[op] = Offload(rule.accelerator, rule.name, tuple(call.op.name for call in match.calls))
        return result

    return function.with_body(replace_parts(function.body, taken, replace)), offloads
