"""Repeated timing, for `time_evaluator` and `benchmark`."""

import math
from collections.abc import Callable, Iterable
from itertools import repeat as times
from numbers import Integral, Real
from time import perf_counter

import numpy as np

from tvmlite._core.errors import TVMValueError
from tvmlite._core.portable import Portable
from tvmlite._runtime.device import Device, check_device


class BenchmarkResult(Portable):
    """`results` holds the mean seconds of a call in each repeat. The other fields are statistics of those."""

    def __init__(self, results: Iterable[float]) -> None:
        self.results = tuple(results)
        self.mean = float(np.mean(self.results))
        self.median = float(np.median(self.results))
        self.min = min(self.results)
        self.max = max(self.results)
        self.std = float(np.std(self.results))

    def __repr__(self) -> str:
        fields = ("min", "mean", "median", "max", "std", "results")
        return f"BenchmarkResult({', '.join(f'{name}={getattr(self, name)}' for name in fields)})"

    def __str__(self) -> str:
        fields = ("mean", "median", "max", "min", "std")
        titles = "".join(f"{name + ' (ms)':^13}" for name in fields)
        values = "".join(f"{getattr(self, name) * 1e3:^13.4f}" for name in fields)
        return f"Execution time summary:\n{titles}\n{values}"


def check_counts(number: int, repeat: int, min_repeat_ms: float) -> None:
    """Refuse settings that `measure` cannot follow."""
    for name, count in (("number", number), ("repeat", repeat)):
        if not isinstance(count, Integral) or count < 1:
            raise TVMValueError(f"expected {name} to be an integer of 1 or more, got {count!r}")
    if not isinstance(min_repeat_ms, Real) or not 0 <= min_repeat_ms < math.inf:
        raise TVMValueError(f"expected min_repeat_ms to be a finite number of 0 or more, got {min_repeat_ms!r}")


def measure(
    run: Callable[..., object], number: int, repeat: int, min_repeat_ms: float = 0, args: tuple[object, ...] = ()
) -> BenchmarkResult:
    """Call `run(*args)` once to warm up, then time `repeat` rounds of `number` calls.

    A round that takes less than `min_repeat_ms` is done again with more calls.
    """
    check_counts(number, repeat, min_repeat_ms)
    run(*args)
    results: list[float] = []
    while len(results) < repeat:
        start = perf_counter()
        for _ in times(None, number):
            run(*args)
        seconds = max(perf_counter() - start, 1e-9)
        if seconds * 1e3 >= min_repeat_ms:
            results.append(seconds / number)
        else:
            number = math.ceil(number * max(1.1 * min_repeat_ms / (seconds * 1e3), 1.5))
    return BenchmarkResult(results)


class Timed:
    """A module whose functions can be timed by name."""

    def get_function(self, name: str, query_imports: bool = False) -> Callable[..., object]:
        raise NotImplementedError

    def time_evaluator(
        self,
        func_name: str,
        dev: Device | None = None,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        *,
        ctx: Device | None = None,
    ) -> Callable[..., BenchmarkResult]:
        """Return a function that takes the arguments of `func_name`, and times `repeat` rounds of `number` calls.

        `number` grows until a round takes `min_repeat_ms`. `ctx` is the old name of `dev`.
        """
        function = self.get_function(func_name)
        check_device(ctx or dev)
        check_counts(number, repeat, min_repeat_ms)
        return lambda *args: measure(function, number, repeat, min_repeat_ms, args)
