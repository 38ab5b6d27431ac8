"""TVM's graph executor: the virtual machine behind an interface that keeps its inputs and outputs."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy

from tvmlite._core.errors import TVMError, TVMIndexError, TVMTypeError, TVMValueError
from tvmlite._deploy.executors.functions import NamedFunctions, methods_of
from tvmlite._deploy.executors.virtual_machine import as_ndarray
from tvmlite._deploy.executors.weights import BuiltInWeight
from tvmlite._deploy.vm.executable import Executable
from tvmlite._deploy.vm.interface import TensorInfo, cast_to, convert, leaves, nest, numpy_dtype
from tvmlite._runtime.device import Device
from tvmlite._runtime.exporting.param_dict import load_param_dict
from tvmlite._runtime.measuring.timing import BenchmarkResult
from tvmlite._runtime.ndarray import NDArray, array, as_numpy

_FUNCTIONS = (
    "run set_input load_params share_params get_input get_output get_num_inputs get_num_outputs get_input_index "
    "get_input_info"
)


class GraphInstance(NamedFunctions):
    """What `lib["default"](device)` gives: the tensors of one executor, and `GraphModule`'s methods by name."""

    def __init__(self, executable: Executable, entry: str, weights: Mapping[str, BuiltInWeight | None]) -> None:
        self.executable, self.entry, self.weights = executable, entry, weights
        self.routine = executable.routine(entry)
        self.input_infos: list[TensorInfo] = leaves(self.routine.interface.params)
        self.output_infos: list[TensorInfo] = leaves(self.routine.interface.result)
        self.inputs: dict[int, numpy.ndarray] = {}
        self.outputs: list[numpy.ndarray] | None = None
        # The outputs that each run also writes to an array that the user holds.
        self.views: dict[int, numpy.ndarray] = {}

    def input_at(self, place: int) -> numpy.ndarray:
        if place not in self.inputs:
            info = self.input_infos[place]
            if (zeros := zeros_of(info)) is None:
                raise TVMTypeError(f"missing input {info}, which has no shape yet: call set_input first")
            self.inputs[place] = zeros
        return self.inputs[place]

    def arguments(self) -> tuple[object, ...]:
        return nest(self.routine.interface.params, map(self.input_at, range(len(self.input_infos))))

    def compute(self) -> None:
        self.outputs = self.routine(self.arguments(), {})
        for index in self.views:
            _store(self.views, index, self.outputs[index])

    def _functions(self) -> Mapping[str, Callable[..., Any]]:
        return methods_of(GraphModule(self), _FUNCTIONS)


def zeros_of(info: TensorInfo) -> numpy.ndarray | None:
    """Return a tensor of zeros, or None if its shape is not static."""
    shape = [size for size in info.shape if isinstance(size, int)]
    return numpy.zeros(shape, numpy_dtype(info.dtype)) if len(shape) == len(info.shape) else None


def _store(tensors: dict[int, numpy.ndarray], place: int, values: numpy.ndarray) -> None:
    """Copy values in. Whoever holds the tensor sees them, unless its shape changes."""
    if place in tensors and tensors[place].shape == values.shape:
        numpy.copyto(tensors[place], values)
    else:
        tensors[place] = as_numpy(array(values))


def _converted(info: TensorInfo, value: object) -> numpy.ndarray:
    (values,) = convert(info.name, info, cast_to(info, value))
    if any(isinstance(size, int) and size != extent for size, extent in zip(info.shape, values.shape)):
        raise TVMValueError(f"the input {info} got the shape {values.shape}")
    return values


class GraphModule:
    """Set the inputs, `run`, and get the outputs. Tuples are flattened. The shapes may change between runs.

    An input of static shape starts as zeros. `module` has the methods by name, and a `time_evaluator` for them.
    """

    def __init__(self, module: GraphInstance) -> None:
        if not isinstance(module, GraphInstance):
            raise TVMTypeError(f'expected lib["default"](device) of a relay.build, got {type(module).__name__}')
        self.module = module

    def __getitem__(self, key: str) -> Callable[..., Any]:
        return getattr(self, key) if key in _FUNCTIONS.split() else self.module[key]

    def _place(self, key: int | str) -> int:
        place, infos = self.get_input_index(key) if isinstance(key, str) else key, self.module.input_infos
        if not isinstance(place, Integral) or not 0 <= place < len(infos):
            raise TVMValueError(f"there is no input {key!r}; the inputs are {', '.join(map(str, infos)) or 'none'}")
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
        for place, values in self._checked(inputs).items():
            _store(self.module.inputs, place, values)

    def _checked(self, inputs: Mapping[Any, object]) -> dict[int, numpy.ndarray]:
        """Return the tensors by their places, without the weights that are built in."""
        module, interface = self.module, self.module.routine.interface
        tensors: dict[int, numpy.ndarray] = {}
        for name, given in inputs.items():
            tree = interface.params[interface.position_of(name)] if name in interface.names else None
            if isinstance(tree, tuple):
                for info, part in zip(leaves(tree), convert(name, tree, given)):
                    tensors[self._place(info.name)] = _converted(info, part)
            elif name in module.weights:
                if weight := module.weights[name]:
                    weight.check_unchanged(given)
            else:
                place = self._place(name)
                tensors[place] = _converted(module.input_infos[place], given)
        return tensors

    def load_params(self, params_bytes: bytes | bytearray) -> None:
        """Set the inputs in the bytes of `save_param_dict`, by the rules of `set_input`."""
        self._set_inputs(load_param_dict(params_bytes))

    def share_params(self, other: "GraphModule | GraphInstance", params_bytes: bytes | bytearray) -> None:
        """Use the very tensors of `other` for the inputs that the bytes of `save_param_dict` name."""
        source = other if isinstance(other, GraphModule) else GraphModule(other)
        ours, theirs = self.module.weights, source.module.weights
        names = [name for name in load_param_dict(params_bytes) if name not in ours or ours[name] != theirs.get(name)]
        self.module.inputs |= self._checked({name: source.get_input(name) for name in names})

    def run(self, /, **input_dict: object) -> None:
        """Set these inputs, and compute the outputs."""
        if input_dict:
            self._set_inputs(input_dict)
        self.module.compute()

    def get_num_inputs(self) -> int:
        """Return the number of input tensors."""
        return len(self.module.input_infos)

    def get_num_outputs(self) -> int:
        """Return the number of output tensors."""
        return len(self.module.output_infos)

    def get_input_index(self, name: str) -> int:
        """Return the place of an input, or -1 if there is none of that name."""
        return next((place for place, info in enumerate(self.module.input_infos) if info.name == name), -1)

    def get_input_info(self) -> tuple[dict[str, tuple[int | str, ...]], dict[str, str]]:
        """Return the shape of each input by its name, and likewise the dtypes."""
        infos = self.module.input_infos
        return {info.name: info.shape for info in infos}, {info.name: info.dtype for info in infos}

    def get_input(self, index: int | str, out: NDArray | None = None) -> NDArray:
        """Return an input. Writing to the result changes it."""
        place = self._place(index)
        result = as_ndarray(self.module.input_at(place), self.module.input_infos[place])
        return result if out is None else result.copyto(out)

    def get_output(self, index: int, out: NDArray | None = None) -> NDArray:
        """Return an output of the last run, copied into `out` if that is given."""
        infos = self.module.output_infos
        if not isinstance(index, Integral) or not 0 <= index < len(infos):
            raise TVMIndexError(f"the graph has {len(infos)} outputs, got the index {index!r}")
        result = as_ndarray(self._output_at(index), infos[index])
        return result if out is None else result.copyto(out)

    def _output_at(self, index: int) -> numpy.ndarray:
        if self.module.outputs is None:
            raise TVMError("there are no outputs yet: call run first")
        return self.module.outputs[index]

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
        """Set these inputs, and time `run` as `time_evaluator` does."""
        timer = self.module.time_evaluator(func_name, device, number, repeat, min_repeat_ms or 0)
        self._set_inputs(kwargs)
        return timer()
