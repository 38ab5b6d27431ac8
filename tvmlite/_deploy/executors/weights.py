"""The weights that `relay.build` made constants of. A copy would double a model's memory, so only digests are kept."""

import hashlib
from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy

from tvmlite._core.errors import TVMValueError
from tvmlite._deploy.vm.interface import TensorInfo, cast_to
from tvmlite._graph.ir.nodes import Constant
from tvmlite._runtime.ndarray import NDArray, wrap


def _digest(values: numpy.ndarray) -> str:
    return hashlib.sha256(numpy.ascontiguousarray(values).reshape(-1).view("uint8").data).hexdigest()


def _array_of(value: object) -> object:
    return value.data if isinstance(value, Constant) else value


class BuiltInWeight(NamedTuple):
    """A model's file holds these fields, in this order."""

    name: str
    shape: list[int]
    dtype: str
    digest: str

    def check_unchanged(self, value: object) -> None:
        values = cast_to(TensorInfo(self.name, tuple(self.shape), self.dtype), _array_of(value))
        if list(values.shape) != self.shape or _digest(values) != self.digest:
            raise TVMValueError(
                f"the weight {self.name!r} is built into the model, and cannot take another value: build again, "
                "or leave it out of the params of relay.build, so that it stays an input"
            )


def built_in_weights(params: Mapping[str, object], used: Container[str]) -> dict[str, BuiltInWeight | None]:
    """As in TVM, `params` may hold more than the function takes. An array among those may have been bound earlier."""
    weights: dict[str, BuiltInWeight | None] = dict.fromkeys(params)
    for name, value in params.items():
        if name in used or isinstance(value, NDArray | numpy.ndarray | Constant):
            given = wrap(_array_of(value))
            weights[name] = BuiltInWeight(name, list(given.shape), given.dtype, _digest(given.elements))
    return weights
