"""A compiled model: a function on NumPy arrays that can be saved, pickled and profiled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from pickle import PickleBuffer
from time import perf_counter
from typing import Any, NamedTuple, SupportsIndex

import numpy

from tvmlite._core.portable import Portable
from tvmlite._core.run.thread_pool import OwnThreads
from tvmlite._core.stored_names import State
from tvmlite._deploy.vm.executable import Executable, LinkedRoutine, model_chunks, model_from_chunks, read_model
from tvmlite._deploy.vm.interface import TensorInfo, leaves, nest
from tvmlite._runtime.disk import AnyPath, Bytes, write_atomically
from tvmlite._runtime.measuring.tuning_report import TuningReport

_NODES_SHOWN = 4


class KernelTime(NamedTuple):
    """The time that one kernel took in all its calls. `result` is the type of what it gives."""

    name: str
    calls: int
    seconds: float
    result: str


@dataclass(frozen=True, repr=False)
class Profile(Portable):
    """The kernels of one call of a model, slowest first, and the `seconds` of the whole call. It prints as a table.

    `nodes` has, for each of `kernels`, the nodes of the model's file that it computes, heaviest first.
    """

    kernels: tuple[KernelTime, ...]
    seconds: float
    nodes: tuple[tuple[str, ...], ...] = ()

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        vars(self).setdefault("nodes", ((),) * len(self.kernels))  # Older pickles have none.

    def __repr__(self) -> str:
        total = KernelTime("total", sum(kernel.calls for kernel in self.kernels), self.seconds, "")
        width = max(len(row.name) for row in (*self.kernels, total)) + 1
        lines = [f"{'kernel':<{width}} {'calls':>6} {'time (us)':>11} {'share':>6}  result"]
        for (name, calls, seconds, result), nodes in zip((*self.kernels, total), chain(self.nodes, repeat(()))):
            lines.append(f"{name:<{width}} {calls:>6} {seconds * 1e6:>11.1f} {seconds / self.seconds:>6.1%}  {result}")
            if nodes:
                more = len(nodes) - _NODES_SHOWN
                lines.append(f"    {', '.join(nodes[:_NODES_SHOWN])}{f' and {more} more' if more > 0 else ''}")
        return "\n".join(line.rstrip() for line in lines)


class Model:
    """Call it with arrays, by position or by name. It returns an array, or a tuple of them.

    Any number of threads can call one model at once. If it keeps a state between calls, they take turns.
    """

    def __init__(self, executable: Executable, entry: str) -> None:
        self._executable, self._entry = executable, entry
        _, self._interface = executable.exported[entry]
        result = self._interface.result
        self._gives_flat_tuple = isinstance(result, tuple) and not any(isinstance(part, tuple) for part in result)
        self._threads: OwnThreads | None = None

    @cached_property
    def _routine(self) -> LinkedRoutine:
        # Threads that come first together must get one routine, since that counts the calls and holds the state.
        return vars(self).setdefault("_routine", self._executable.routine(self._entry, grows_caches=True))

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """The name, the shape and the dtype of each input."""
        return tuple(leaves(self._interface.params))

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """The name, the shape and the dtype of each output."""
        return tuple(leaves(self._interface.result))

    @property
    def tuning(self) -> TuningReport | None:
        """What tuning gained for each kernel, if the model was compiled with `tune`."""
        return self._executable.tuning

    @property
    def num_threads(self) -> int | None:
        """Set it, and this model's calls get so many threads of their own. With None they use those of the process."""
        return None if self._threads is None else self._threads.count

    @num_threads.setter
    def num_threads(self, count: int | None) -> None:
        self._threads = None if count is None else OwnThreads(count)

    def use_threads(self, threads: OwnThreads) -> None:
        """Run on a pool that other models may use too."""
        self._threads = threads

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        results, tree = self._routine(args, kwargs, None, self._threads), self._interface.result
        if self._gives_flat_tuple:
            return tuple(results)
        return nest(tree, iter(results)) if isinstance(tree, tuple) else results[0]

    def run(self, /, *args: object, **kwargs: object) -> dict[str, numpy.ndarray]:
        """Call the model, and return its outputs by name, in the order of `outputs`."""
        return dict(zip(self._interface.output_keys, self._routine(args, kwargs, None, self._threads)))

    def reset(self) -> None:
        """Forget all earlier calls: the state, if the model has one, goes back to its initial values."""
        vars(self).pop("_routine", None)

    def profile(self, /, *args: object, **kwargs: object) -> Profile:
        """Call the model once to warm it up, then again, and return the time of each kernel. Its state stays as it is.

        The row "copy" counts the tensors that an update could not change in place, and what is added to caches.
        """
        executable = self._executable
        timings = numpy.zeros((len(executable.programs) + 1, 2), "int64")
        self._routine(args, kwargs, timings.copy(), self._threads)
        start = perf_counter()
        self._routine(args, kwargs, timings, self._threads)
        seconds = max(perf_counter() - start, 1e-9)
        rows = zip([*executable.primitive_ops, "copy"], timings.tolist(), [*executable.kernel_results, ""])
        kernels = [KernelTime(name, calls, time * 1e-9, result) for name, (calls, time), result in rows]
        pairs = zip(kernels, chain(executable.kernel_nodes, repeat(())))
        named = [(kernel, nodes) for kernel, nodes in pairs if kernel.calls]
        named.sort(key=lambda pair: -pair[0].seconds)
        return Profile(tuple(kernel for kernel, _ in named), seconds, tuple(tuple(nodes) for _, nodes in named))

    def export_library(
        self, path: AnyPath, name: str = "net", cc: AnyPath | None = None, options: Sequence[str] | None = None
    ) -> None:
        """Write the model as a shared library for C programs and `tvmlite.load`, and `name`.h beside it.

        `name` starts the names of its functions. `cc` is the C compiler that links it, and `options` are for that.
        """
        from tvmlite._deploy.vm.library.export import export_library

        export_library(self._executable, self._entry, path, name, cc, options)

    def save(self, path: AnyPath) -> None:
        """Write the model, with its machine code and its weights, to a file for `tvmlite.load` on any CPU."""
        write_atomically(path, *model_chunks(self._executable, self._entry))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        chunks = model_chunks(self._executable, self._entry)
        attributes = None, {"num_threads": self.num_threads}
        return restore_model, tuple(map(PickleBuffer if int(protocol) >= 5 else bytes, chunks)), attributes

    def __copy__(self, memo: object = None) -> "Model":
        # The code and the weights never change, so even a deep copy shares them. Its state starts anew.
        copy = Model(self._executable, self._entry)
        copy.num_threads = self.num_threads
        return copy

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        return f"<Model ({', '.join(map(str, self.inputs))}) -> ({', '.join(map(str, self.outputs))})>"


def load(path: AnyPath) -> Model:
    """Return the model that `save` or `export_library` wrote. That is machine code, so load only what you trust.

    The weights are mapped, so processes share them. Code that this CPU cannot run is built again.
    """
    return Model(*read_model(path))


def restore_model(*chunks: Bytes) -> Model:
    """Return the model that a pickle holds, built again if this CPU cannot run its code. Pickles call this."""
    return Model(*model_from_chunks(chunks, "the pickled model"))


# Pickles name this function, so it goes by its public name.
restore_model.__module__ = "tvmlite.runtime"
