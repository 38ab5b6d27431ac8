"""Remembers the weights that `relay.build` made constants, to tell a repeated value from a new one."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy

from tvmlite._core.errors import TVMValueError
from tvmlite._deploy.vm.interface import TensorInfo, cast_to
from tvmlite._graph.ir.nodes import Constant, Function, Var
from tvmlite._runtime.ndarray import wrap


class _Weight(NamedTuple):
    info: TensorInfo
    digest: bytes


def _digest(values: numpy.ndarray) -> bytes:
    return hashlib.sha256(numpy.ascontiguousarray(values).reshape(-1).view("uint8").data).digest()


def _array_of(value: Any) -> Any:
    return value.data if isinstance(value, Constant) else value


class BuiltInWeights:
    """Holds a digest of each: a copy would double a model's memory, and the caller's own arrays may change."""

    def __init__(self, function: Function, params: Mapping[Any, Any]) -> None:
        given = {name.name_hint if isinstance(name, Var) else name: value for name, value in params.items()}
        # As in TVM, `params` may hold more than the function takes.
        self._unused = given.keys() - {param.name_hint for param in function.params}
        self._weights: dict[str, _Weight] = {}
        for name in given.keys() - self._unused:
            array = wrap(_array_of(given[name]))
            self._weights[name] = _Weight(TensorInfo(name, array.shape, array.dtype), _digest(array.elements))

    def __contains__(self, name: object) -> bool:
        return name in self._weights or name in self._unused

    def check_unchanged(self, name: str, value: Any) -> None:
        """Raise unless setting `name` to `value` would change nothing."""
        if name in self._unused:
            return
        info, digest = self._weights[name]
        values = cast_to(info, _array_of(value))
        if values.shape != info.shape or _digest(values) != digest:
            raise TVMValueError(
                f"the weight {name!r} is built into the model, and cannot take another value: build again, or leave "
                "it out of the params of relay.build, so that it stays an input"
            )
