"""The conditions on the shapes of its inputs that a model was exported under."""

import re
from collections.abc import Sequence
from typing import Any

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import EQ, PrimExpr, Var
from tvmlite._graph.ir.build import call, fields_of, shape
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Expr, Tuple
from tvmlite._graph.ir.types import TensorType, is_dynamic
from tvmlite._ops.base.registry import Size

_FIELD = re.compile(r"\{([0-9]{1,9})\}")


class Assertions:
    """A graph has no effects, so the assertions become requirements of operators that pass a tensor on."""

    def __init__(self) -> None:
        self._all: list[tuple[Size | str, ...]] = []
        self._guarded = 0
        # The sizes that are asserted to be others.
        self._aliases: dict[Var, PrimExpr] = {}

    def add(self, condition: Size, message: str, values: Sequence[Size]) -> None:
        """Record a condition on sizes. `message` has {0}, {1} and so on for the `values`."""
        # Text and the numbers of fields alternate.
        parts: list[Any] = _FIELD.split(message)
        parts[1::2] = [values[int(field)] if int(field) < len(values) else "?" for field in parts[1::2]]
        if not isinstance(condition, PrimExpr):
            if not condition:
                raise TVMValueError("".join(map(str, parts)))
            return
        self._all.append((condition, "{}" * len(parts), *parts))
        if isinstance(condition, EQ) and isinstance(condition.a, Var) and isinstance(condition.b, Var):
            self._aliases[condition.a] = condition.b

    def guard_inputs(self, arguments: Sequence[Expr]) -> Sequence[Expr]:
        """Return the arguments of a call, under the assertions since the last one: those fail before any operator."""
        pending = self._all[self._guarded :]
        self._guarded = len(self._all)

        def guarded(x: Expr) -> Expr:
            if not (pending and isinstance(type_of(x), TensorType) and is_dynamic(type_of(x))):
                return x
            sizes = [self._aliases.get(size, size) if isinstance(size, Var) else size for size in shape(x)]
            return call("check_shape", x, shape=sizes, subject="the input", assertions=pending)

        return list(map(guarded, arguments))

    def guard_result(self, result: Expr) -> Expr:
        """Return `result` under all the assertions, so that they hold even if it reads no input."""
        if self._all and isinstance(type_of(result), TensorType):
            return call("check_shape", result, shape=shape(result), subject="the result", assertions=self._all)
        items = fields_of(result) if self._all else ()
        return Tuple([self.guard_result(items[0]), *items[1:]]) if items else result
