"""A compiled module as data: bytecode, machine code and constants. It needs no compiler to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.run.vm import Invoker, LinkedCode
from tvmlite._deploy.vm.interface import InfoTree, Interface, numpy_dtype, tensors_of
from tvmlite._runtime.program import Program


class BoundFunction:
    """One function of an executable, on flat lists of arrays."""

    def __init__(self, linked: LinkedCode, number: int, interface: Interface) -> None:
        def formats(tree: InfoTree) -> list[tuple[numpy.dtype, int]]:
            return [(numpy_dtype(info.dtype), len(info.shape)) for info in tensors_of(tree)]

        self.interface = interface
        self._run = Invoker(linked, number, formats(interface.params), formats(interface.result)).run
        self._is_flat = not any(isinstance(param, tuple) for param in interface.params)

    def __call__(
        self, args: tuple[Any, ...], named: Mapping[str, Any], timings: numpy.ndarray | None = None
    ) -> list[numpy.ndarray]:
        if named or len(args) != len(self.interface.names):
            args = self.interface.in_order(args, named)
        results = self._run(args, timings) if self._is_flat else None
        if results is None:
            results = self._run(self.interface.arrays(args), timings)
        assert results is not None
        return results


@dataclass(eq=False, repr=False)
class Executable:
    """What `relay.vm.compile` returns. Give it to a `runtime.vm.VirtualMachine`."""

    _code: numpy.ndarray
    # The start and the register count of each function, and the number and the interface of those with a name.
    _functions: Sequence[tuple[int, int]]
    _exported: dict[str, tuple[int, Interface]]
    # For each kernel, its code and the type of its result.
    _programs: Sequence[Program]
    _kernel_results: Sequence[str]
    _constants: Sequence[numpy.ndarray]
    _messages: Sequence[str]
    _linked: LinkedCode | None = field(default=None, init=False)

    def _link(self) -> LinkedCode:
        if self._linked is None:
            entries = [program.link()[0] for program in self._programs]
            self._linked = LinkedCode(self._code, self._functions, entries, self._constants, self._messages)
        return self._linked

    def _function(self, name: str) -> BoundFunction:
        if name not in self._exported:
            raise TVMValueError(f"there is no function {name!r}, only {list(self._exported)}")
        return BoundFunction(self._link(), *self._exported[name])

    @property
    def globals(self) -> list[str]:
        """The names of the functions that can be invoked."""
        return list(self._exported)

    @property
    def primitive_ops(self) -> list[str]:
        """The names of the kernels, shape functions included."""
        return [program.name for program in self._programs]

    def __reduce__(self) -> NoReturn:
        raise TVMTypeError("a compiled graph cannot be pickled: use model.save(path) and tvmlite.load(path)")

    def __repr__(self) -> str:
        return f"<Executable of {', '.join(self._exported)}: {len(self._programs)} kernels>"
