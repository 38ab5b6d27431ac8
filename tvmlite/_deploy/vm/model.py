"""A compiled model: a function on NumPy arrays that can be saved and profiled."""

from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

import numpy

from tvmlite._core.portable import Portable
from tvmlite._deploy.vm.executable import BoundFunction, Executable
from tvmlite._deploy.vm.interface import TensorInfo, nest, tensors_of
from tvmlite._runtime.disk import AnyPath


class KernelTime(NamedTuple):
    """The time that one kernel took in all its calls. `result` is the type of what it gives."""

    name: str
    calls: int
    seconds: float
    result: str


@dataclass(frozen=True, repr=False)
class Profile(Portable):
    """The kernels of one call of a model, slowest first, and the `seconds` of the whole call. It prints as a table."""

    kernels: tuple[KernelTime, ...]
    seconds: float

    def __repr__(self) -> str:
        total = KernelTime("total", sum(kernel.calls for kernel in self.kernels), self.seconds, "")
        width = max(len(row.name) for row in (*self.kernels, total)) + 1
        lines = [f"{'kernel':<{width}} {'calls':>6} {'time (us)':>11} {'share':>6}  result"]
        for name, calls, seconds, result in (*self.kernels, total):
            lines.append(f"{name:<{width}} {calls:>6} {seconds * 1e6:>11.1f} {seconds / self.seconds:>6.1%}  {result}")
        return "\n".join(line.rstrip() for line in lines)


class Model:
    """Call it with arrays, by position or by name. It returns an array, or a tuple of them.

    Any number of threads can call one model at once.
    """

    def __init__(self, executable: Executable, entry: str) -> None:
        self._executable, self._entry, self._interface = executable, entry, executable._exported[entry][1]

    @cached_property
    def _function(self) -> BoundFunction:
        return self._executable._function(self._entry)

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """The name, the shape and the dtype of each input."""
        return tuple(tensors_of(self._interface.params))

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """The name, the shape and the dtype of each output."""
        return tuple(tensors_of(self._interface.result))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        results, tree = self._function(args, kwargs), self._interface.result
        return nest(tree, iter(results)) if isinstance(tree, tuple) else results[0]

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Call the model once to warm it up, then again, and return the time of each kernel.

        The row "copy" counts the tensors that an update could not change in place.
        """
        executable = self._executable
        timings = numpy.zeros((len(executable._programs) + 1, 2), "int64")
        self._function(args, kwargs)
        start = perf_counter()
        self._function(args, kwargs, timings)
        seconds = max(perf_counter() - start, 1e-9)
        rows = zip([*executable.primitive_ops, "copy"], timings.tolist(), [*executable._kernel_results, ""])
        kernels = [KernelTime(name, calls, time * 1e-9, result) for name, (calls, time), result in rows if calls]
        return Profile(tuple(sorted(kernels, key=lambda kernel: -kernel.seconds)), seconds)

    def save(self, path: AnyPath) -> None:
        """Write the model, with its machine code and its weights, to a file for `tvmlite.load`."""
        from tvmlite._deploy.vm.saved_model import save

        save(self, path)

    def __repr__(self) -> str:
        return f"<Model ({', '.join(map(str, self.inputs))}) -> ({', '.join(map(str, self.outputs))})>"
