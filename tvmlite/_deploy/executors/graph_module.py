"""TVM's graph executor: the virtual machine behind an interface that keeps its inputs and outputs."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy

from tvmlite._core.errors import TVMError, TVMIndexError, TVMKeyError, TVMTypeError, TVMValueError
from tvmlite._deploy.executors.virtual_machine import as_ndarray
from tvmlite._deploy.vm.executable import Executable
from tvmlite._deploy.vm.interface import TensorInfo, cast_to, convert, leaves, nest, numpy_dtype
from tvmlite._graph.ir.nodes import Constant
from tvmlite._runtime.device import Device, check_device
from tvmlite._runtime.measuring.timing import BenchmarkResult, measure
from tvmlite._runtime.ndarray import NDArray, array, as_numpy, wrap


def _digest(values: numpy.ndarray) -> bytes:
    return hashlib.sha256(numpy.ascontiguousarray(values).reshape(-1).view("uint8").data).digest()


class BuiltInWeight:
    """A weight that became a constant. A copy would double a model's memory, so only its digest is kept."""

    def __init__(self, name: str, value: object) -> None:
        given = wrap(value.data if isinstance(value, Constant) else value)
        self._info, self._digest = TensorInfo(name, given.shape, given.dtype), _digest(given.elements)

    def check_unchanged(self, value: object) -> None:
        values = cast_to(self._info, value.data if isinstance(value, Constant) else value)
        if values.shape != self._info.shape or _digest(values) != self._digest:
            raise TVMValueError(
                f"the weight {self._info.name!r} is built into the model, and cannot take another value: build again, "
                "or leave it out of the params of relay.build, so that it stays an input"
            )


class GraphFactory:
    """What `relay.build` returns. `lib["default"](device)` gives what a `GraphModule` takes.

    As in TVM 0.6, it also unpacks to `graph, lib, params`. The parameters are inside `lib`, so the last is empty.
    """

    def __init__(self, executable: Executable, name: str, weights: Mapping[str, BuiltInWeight | None]) -> None:
        self._executable, self._name, self._weights = executable, name, weights

    def get_graph_json(self) -> str:
        """Return a stand-in for TVM's description of the graph, which `graph_executor.create` accepts."""
        return "{}"

    def get_lib(self) -> "GraphFactory":
        """Return the compiled code."""
        return self

    def get_params(self) -> dict[str, NDArray]:
        """Return the parameters that are left to set: none."""
        return {}

    def export_library(self, file_name: str, *args: object, **kwargs: object) -> None:
        """Refuse: a graph is saved as a model, not as a shared library."""
        raise TVMError("a graph has no shared library: use tvmlite.compile(mod, params).save(path) and tvmlite.load")

    def _instantiate(self, *devices: Device) -> "GraphFactory":
        for device in devices:
            check_device(device)
        return self

    def __getitem__(self, name: str) -> Callable[..., "GraphFactory"]:
        if name != self._name:
            raise TVMKeyError(f"the library has the module {self._name!r}, got the name {name!r}")
        return self._instantiate

    def __iter__(self) -> Iterator[Any]:
        return iter((self.get_graph_json(), self.get_lib(), self.get_params()))


def _copy_for(info: TensorInfo, value: object) -> numpy.ndarray:
    (values,) = convert(info.name, info, cast_to(info, value))
    if any(isinstance(size, int) and size != extent for size, extent in zip(info.shape, values.shape)):
        raise TVMValueError(f"the input {info} got the shape {values.shape}")
    return as_numpy(array(values))


class GraphModule:
    """Set the inputs, `run`, and get the outputs. Tuples are flattened. The shapes may change between runs."""

    def __init__(self, module: GraphFactory) -> None:
        if not isinstance(module, GraphFactory):
            raise TVMTypeError(f'expected lib["default"](device) of a relay.build, got {type(module).__name__}')
        self._routine, self._weights = module._executable.routine("main"), module._weights
        self._interface = self._routine.interface
        self._input_infos: list[TensorInfo] = leaves(self._interface.params)
        self._output_infos: list[TensorInfo] = leaves(self._interface.result)
        self._inputs: dict[int, numpy.ndarray] = {}
        self._outputs: list[numpy.ndarray] | None = None

    def _place(self, key: int | str) -> int:
        place = self.get_input_index(key) if isinstance(key, str) else key
        if not isinstance(place, Integral) or not 0 <= place < len(self._input_infos):
            raise TVMValueError(f"there is no input {key!r}; the inputs are {', '.join(map(str, self._input_infos))}")
        return place

    def set_input(self, /, key: object = None, value: object = None, **params: object) -> None:
        """Copy inputs in, converted to their dtypes. A weight that `relay.build` was given must keep its value."""
        if isinstance(key, str | Integral):
            self._set_inputs({key: value} | params)
        else:
            # Attention's inputs have the very names of these two parameters.
            named = {name: given for name, given in (("key", key), ("value", value)) if given is not None}
            self._set_inputs(named | params)

    def _set_inputs(self, inputs: Mapping[Any, object]) -> None:
        interface = self._interface
        copies: dict[int, numpy.ndarray] = {}
        for name, given in inputs.items():
            tree = interface.params[interface.position_of(name)] if name in interface.names else None
            if isinstance(tree, tuple):
                for info, part in zip(leaves(tree), convert(name, tree, given)):
                    copies[self._place(info.name)] = _copy_for(info, part)
            elif name in self._weights:
                if weight := self._weights[name]:
                    weight.check_unchanged(given)
            else:
                place = self._place(name)
                copies[place] = _copy_for(self._input_infos[place], given)
        self._inputs |= copies

    def _arguments(self) -> tuple[object, ...]:
        missing = [str(info) for place, info in enumerate(self._input_infos) if place not in self._inputs]
        if missing:
            raise TVMTypeError(f"missing input {', '.join(missing)}: call set_input first")
        return nest(self._interface.params, map(self._inputs.__getitem__, range(len(self._input_infos))))

    def run(self, /, **input_dict: object) -> None:
        """Set these inputs, and compute the outputs."""
        self._set_inputs(input_dict)
        self._outputs = self._routine(self._arguments(), {})

    def get_num_inputs(self) -> int:
        """Return the number of input tensors."""
        return len(self._input_infos)

    def get_num_outputs(self) -> int:
        """Return the number of output tensors."""
        return len(self._output_infos)

    def get_input_index(self, name: str) -> int:
        """Return the place of an input, or -1 if there is none of that name."""
        return next((place for place, info in enumerate(self._input_infos) if info.name == name), -1)

    def get_input(self, index: int | str, out: NDArray | None = None) -> NDArray:
        """Return an input. Writing to the result changes it."""
        place = self._place(index)
        info = self._input_infos[place]
        if place not in self._inputs:
            shape = [size for size in info.shape if isinstance(size, int)]
            if len(shape) < len(info.shape):
                raise TVMError(f"the input {info} has no shape yet: call set_input first")
            self._inputs[place] = numpy.zeros(shape, numpy_dtype(info.dtype))
        result = as_ndarray(self._inputs[place], info)
        return result if out is None else result.copyto(out)

    def get_output(self, index: int, out: NDArray | None = None) -> NDArray:
        """Return an output of the last run, copied into `out` if that is given."""
        if not isinstance(index, Integral) or not 0 <= index < len(self._output_infos):
            raise TVMIndexError(f"the graph has {len(self._output_infos)} outputs, got the index {index!r}")
        if self._outputs is None:
            raise TVMError("there are no outputs yet: call run first")
        result = as_ndarray(self._outputs[index], self._output_infos[index])
        return result if out is None else result.copyto(out)

    def benchmark(
        self,
        device: Device,
        func_name: str = "run",
        repeat: int = 5,
        number: int = 5,
        min_repeat_ms: float | None = None,
        end_to_end: bool = False,
        **kwargs: object,
    ) -> BenchmarkResult:
        """Time `run`, as `time_evaluator` does. An input of static shape that was never set is zeros."""
        check_device(device)
        self._set_inputs(kwargs)
        for place in range(self.get_num_inputs()):
            self.get_input(place)
        return measure(self._routine, number, repeat, min_repeat_ms or 0, (self._arguments(), {}))


def create(graph_json_str: str, libmod: GraphFactory, device: object = None, *, ctx: object = None) -> GraphModule:
    """Return the `GraphModule` for the first two results of `relay.build`. `ctx` is the old name of `device`."""
    check_device(ctx or device)
    return GraphModule(libmod)
