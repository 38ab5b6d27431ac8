"""TVM's interface to the virtual machine: NDArrays in and out, and ADTs for tuples."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy

from tvmlite._core.errors import TVMError, TVMIndexError, TVMTypeError, TVMValueError
from tvmlite._core.portable import Portable
from tvmlite._deploy.executors.functions import NamedFunctions, methods_of
from tvmlite._deploy.vm.executable import Executable, LinkedRoutine
from tvmlite._deploy.vm.interface import InfoTree, TensorInfo, convert, leaves, nest
from tvmlite._runtime.device import Device, check_device
from tvmlite._runtime.measuring.timing import BenchmarkResult, measure
from tvmlite._runtime.ndarray import NDArray, empty, wrap


class ADT(Sequence[Any], Portable):
    """A tuple of results."""

    def __init__(self, tag: int, fields: Iterable[object]) -> None:
        self.tag, self._fields = tag, tuple(fields)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice) and not -len(self) <= index < len(self):
            raise TVMIndexError(f"a tuple of {len(self)} fields has no field {index}")
        return self._fields[index]

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"ADT({list(self._fields)})"


def tuple_object(fields: Iterable[object] | None = None) -> ADT:
    """Return a tuple to pass to a function. A Python tuple does as well."""
    return ADT(0, fields or ())


def as_ndarray(array: numpy.ndarray, info: TensorInfo) -> NDArray:
    # Without ml_dtypes, NumPy holds only the bits of a bfloat16.
    return wrap(array) if array.dtype.name == info.dtype else empty(array.shape, info.dtype).copyfrom(array)


def as_result(tree: InfoTree, arrays: Iterable[numpy.ndarray], make_tuple: Callable[..., object] = tuple_object) -> Any:
    return nest(tree, map(as_ndarray, arrays, leaves(tree)), make_tuple)


class VirtualMachine(NamedFunctions):
    """Runs an executable, or the module of one. Any number of threads can `run` and `invoke` at once."""

    def __init__(self, exe: Any, device: Device | Sequence[Device], memory_cfg: object = None) -> None:
        executable = getattr(exe, "executable", exe)
        if not isinstance(executable, Executable):
            raise TVMTypeError(f"expected the result of relay.vm.compile, got {type(exe).__name__}")
        for item in device if isinstance(device, list | tuple) else [device]:
            check_device(item)
        self._executable = executable
        self._routines: dict[str, LinkedRoutine] = {}
        # For each function, the arguments that are kept, by their positions.
        self._inputs: dict[str, dict[int, object]] = {}
        self._outputs: list[Any] | None = None

    @property
    def module(self) -> "VirtualMachine":
        """The machine itself, which has its methods by name and a `time_evaluator` for them."""
        return self

    def _functions(self) -> Mapping[str, Callable[..., Any]]:
        return methods_of(self, "invoke invoke_stateful set_input set_one_input get_input_index")

    def _routine(self, name: str) -> LinkedRoutine:
        name = getattr(name, "name_hint", name)  # TVM also takes a GlobalVar.
        if name not in self._routines:
            self._routines[name] = self._executable.routine(name)
        return self._routines[name]

    def get_input_index(self, input_name: str, func_name: str = "main") -> int:
        """Return the position of a function's parameter, or -1 if it has none of that name."""
        names = self._routine(func_name).interface.names
        return names.index(input_name) if input_name in names else -1

    def set_input(self, func_name: str, /, *args: object, **kwargs: object) -> None:
        """Keep the arguments for calls of `func_name` that give none."""
        self._inputs[func_name] = dict(enumerate(deepcopy(self._routine(func_name).interface.checked(args, kwargs))))

    def set_one_input(self, func_name: str, /, *args: Any, **kwargs: object) -> None:
        """Keep one argument: give its name or its position and then its value, or one keyword."""
        pairs = [*kwargs.items(), *([args] if args else [])]
        if len(pairs) != 1 or len(pairs[0]) != 2:
            raise TVMTypeError("set_one_input: expected a name or a position and then a value, or one keyword")
        (key, value), interface = pairs[0], self._routine(func_name).interface
        position = interface.position_of(key) if isinstance(key, str) else key
        if position not in range(len(interface.names)):
            raise TVMValueError(f"{func_name!r} has {len(interface.names)} inputs, got the position {key!r}")
        tree = interface.params[position]
        arrays = convert(interface.names[position], tree, value)
        self._inputs.setdefault(func_name, {})[position] = nest(tree, iter(deepcopy(arrays)))

    def _kept_arguments(self, func_name: str) -> tuple[object, ...]:
        kept, names = self._inputs.get(func_name, {}), self._routine(func_name).interface.names
        if missing := [repr(name) for position, name in enumerate(names) if position not in kept]:
            raise TVMTypeError(f"missing input {', '.join(missing)}: pass arguments, or call set_input first")
        return tuple(kept[position] for position in range(len(names)))

    def invoke(self, func_name: str, /, *args: object, **kwargs: object) -> Any:
        """Call a function with arrays, scalars and tuples, by position or by name."""
        routine = self._routine(func_name)
        results = routine(args if args or kwargs else self._kept_arguments(func_name), kwargs)
        return as_result(routine.interface.result, results)

    def run(self, /, *args: object, **kwargs: object) -> Any:
        """Call the function "main"."""
        return self.invoke("main", *args, **kwargs)

    def invoke_stateful(self, func_name: str, /, *args: object, **kwargs: object) -> None:
        """Call a function, and keep its result for `get_outputs`."""
        result = self.invoke(func_name, *args, **kwargs)
        self._outputs = list(result) if isinstance(result, ADT) else [result]

    def get_outputs(self) -> list[Any]:
        """Return the results of the last `invoke_stateful`."""
        if self._outputs is None:
            raise TVMError("there are no outputs yet: call invoke_stateful first")
        return list(self._outputs)

    def benchmark(
        self,
        device: Device,
        *args: object,
        func_name: str = "main",
        repeat: int = 5,
        number: int = 5,
        min_repeat_ms: float | None = None,
        end_to_end: bool = False,
        **kwargs: object,
    ) -> BenchmarkResult:
        """Time a function, as `time_evaluator` does."""
        check_device(device)
        if args or kwargs:
            self.set_input(func_name, *args, **kwargs)
        arguments: tuple[object, ...] = (self._kept_arguments(func_name), {})
        return measure(self._routine(func_name), number, repeat, min_repeat_ms or 0, arguments)
