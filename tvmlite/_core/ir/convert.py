"""Python values as IR."""

from typing import Any

import numpy

from tvmlite._core.ir.node import Node
from tvmlite._core.ir.operators import as_expr
from tvmlite._core.ir.protocols import ExprProxy


def convert(value: Any, span: None = None) -> Any:
    """Return numbers, strings and tensor elements as expressions, also inside lists and dictionaries."""
    if isinstance(value, list | tuple):
        return [convert(item) for item in value]
    if isinstance(value, dict):
        return {key: convert(item) for key, item in value.items()}
    is_scalar = isinstance(value, int | float | str | numpy.number | numpy.bool_ | ExprProxy)
    return as_expr(value) if is_scalar and not isinstance(value, Node) else value
