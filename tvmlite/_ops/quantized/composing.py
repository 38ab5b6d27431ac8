"""Operators made of other operators. One function gives both the definition and the graph that replaces a call."""

from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from inspect import signature
from typing import Any

import numpy as np

from tvmlite._core.ir.operators import const
from tvmlite._ops.base.registry import Size, get_operator, operator
from tvmlite._ops.base.shapes import stage

Composition = Callable[..., Any]
# By the name of its operator.
COMPOSITIONS: dict[str, Composition] = {}


class Builder:
    """What a composition is written with. This one works on tensors, and `CanonicalizeOps` has one for graphs."""

    def __call__(self, name: str, *inputs: Any, **attributes: object) -> Any:
        return get_operator(name).define(*inputs, **attributes)

    def number(self, value: float) -> Any:
        """Return a float32 of rank 0."""
        return stage([], lambda _: const(value, "float32"), "number")

    def dtype(self, x: Any) -> str:
        return x.dtype

    def shape(self, x: Any) -> Sequence[Size]:
        return x.shape

    def known(self, x: Any) -> np.ndarray | None:
        """Return the value of `x` if it is known now. That may make a composition cheaper, and nothing else."""
        return None


def composed(name: str, **properties: Any) -> Callable[[Composition], Composition]:
    """Do as `@operator`, for a function whose first parameter is a `Builder`."""

    def register(composition: Composition) -> Composition:
        define = partial(composition, Builder())
        define.__signature__ = signature(define)  # type: ignore[attr-defined]
        operator(name, **properties)(update_wrapper(define, composition))
        COMPOSITIONS[name] = composition
        return composition

    return register
