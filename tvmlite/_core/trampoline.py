"""Recursion without the call stack, for IR that nests deeper than Python allows."""

from collections.abc import Generator
from typing import Any, TypeVar

T = TypeVar("T")
Steps = Generator[Any, Any, T]


def run(steps: Steps[T]) -> T:
    """Drive a generator that writes a recursive call as `result = yield self.visit(child)`."""
    stack: list[Steps[Any]] = [steps]
    result: Any = None
    try:
        while stack:
            try:
                stack.append(stack[-1].send(result))
                result = None
            except StopIteration as finished:
                stack.pop()
                result = finished.value
    finally:
        # After an error, the waiting callers leave their `with` blocks innermost first.
        while stack:
            stack.pop().close()
    return result
