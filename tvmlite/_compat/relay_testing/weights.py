"""Gives the parameters of a network values, by the endings of their names."""

import math
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import numpy

from tvmlite import IRModule, nd, relay
from tvmlite._core.errors import TVMValueError
from tvmlite._graph.ir.traverse import as_function

P = ParamSpec("P")
Workload = tuple[IRModule, dict[str, nd.NDArray]]
_FILLS = {"gamma": 1, "var": 1, "bias": 0, "beta": 0, "mean": 0}


class Initializer:
    """Fills an array in place. A subclass says how weights are drawn."""

    def __call__(self, desc: str, arr: numpy.ndarray) -> None:
        ending = next((ending for ending in _FILLS if desc.endswith(ending)), None)
        if ending is not None:
            arr[...] = _FILLS[ending]
        elif desc.endswith("weight"):
            self._init_weight(desc, arr)
        else:
            self._init_default(desc, arr)

    def _init_weight(self, name: str, arr: numpy.ndarray) -> None:
        raise TVMValueError(f"{type(self).__name__} cannot fill {name!r}: it has no method _init_weight")

    def _init_default(self, name: str, arr: numpy.ndarray) -> None:
        raise TVMValueError(f"the name of a parameter must end in one of {['weight', *_FILLS]}, got {name!r}")


class Xavier(Initializer):
    """Draws weights uniformly within ±sqrt(magnitude / fan), where the fan is "in", "out" or their "avg"."""

    def __init__(self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3) -> None:
        if rnd_type != "uniform" or factor_type not in ("avg", "in", "out"):
            raise TVMValueError(f'expected "uniform", and "avg", "in" or "out"; got {rnd_type!r} and {factor_type!r}')
        self.factor_type, self.magnitude = factor_type, magnitude

    def _init_weight(self, name: str, arr: numpy.ndarray) -> None:
        if arr.ndim < 2:
            raise TVMValueError(f"a weight has at least two axes, but {name!r} has the shape {arr.shape}")
        outputs, inputs, *window = arr.shape
        fan = {"in": inputs, "out": outputs, "avg": (inputs + outputs) / 2}[self.factor_type] * math.prod(window)
        bound = math.sqrt(self.magnitude / fan)
        arr[...] = numpy.random.uniform(-bound, bound, arr.shape)


class Constant(Initializer):
    """Fills weights with one value."""

    def __init__(self, value: float = 1) -> None:
        self.value = value

    def _init_weight(self, name: str, arr: numpy.ndarray) -> None:
        arr[...] = self.value


def create_workload(
    net: relay.Expr, initializer: Callable[[str, numpy.ndarray], None] | None = None, seed: int = 0
) -> Workload:
    """Return the typed module of `net`, and a value for each of its parameters but "data"."""
    mod, params = relay.transform.InferType()(IRModule.from_expr(net)), {}
    fill = initializer or Xavier()
    # Users' initializers draw from NumPy's global generator too.
    numpy.random.seed(seed)
    for param in mod["main"].params:
        if param.name_hint != "data":
            values = numpy.zeros(param.checked_type.concrete_shape, param.checked_type.dtype)
            fill(param.name_hint, values)
            params[param.name_hint] = nd.array(values)
    return mod, params


def workload_of(network: Callable[P, relay.Expr]) -> Callable[P, Workload]:
    """Return the `get_workload` of a function that builds a network."""

    @wraps(network)
    def get_workload(*args: P.args, **options: P.kwargs) -> Workload:
        return create_workload(as_function(network(*args, **options)))

    return get_workload
