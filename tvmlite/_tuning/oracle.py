"""Tells whether a candidate gives the results of the reference."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy

from tvmlite._runtime.signature import ArrayParam, Signature
from tvmlite._tuning.arrays import Discrepancy, discrepancy, jittered

# A candidate may differ this many times as much, and as often, as the reference does on jittered inputs.
_LEEWAY, _JITTERED_RUNS = 4, 3


class Oracle:
    """What `reference` writes into `values`, which are the arguments of a kernel with this `signature`."""

    def __init__(self, reference: Callable[..., object], signature: Signature, values: Sequence[Any]) -> None:
        self._reference, self._values, params = reference, values, signature.params
        self._dtypes = [param.dtype for param in params]
        written = [n for n, param in enumerate(params) if isinstance(param, ArrayParam) and param.writes]
        # A candidate starts from the same bytes in its outputs, which shows an element that it leaves out.
        self._initial = {n: values[n].copy() for n in written}
        self._run(reference, values)
        self._expected = {n: values[n].copy() for n in written}

    def _run(self, kernel: Callable[..., object], values: Sequence[Any]) -> None:
        for position, initial in self._initial.items():
            values[position][...] = initial
        kernel(*values)

    def _discrepancies(self, kernel: Callable[..., object], values: Sequence[Any]) -> list[Discrepancy]:
        self._run(kernel, values)
        return [discrepancy(values[n], expected, self._dtypes[n]) for n, expected in self._expected.items()]

    @cached_property
    def _noise(self) -> list[Discrepancy]:
        """What rounding alone does to each result. That is much if terms cancel, or floats become integers."""
        random, pairs = numpy.random.default_rng(0), list(zip(self._values, self._dtypes))
        inputs = ([jittered(value, dtype, random) for value, dtype in pairs] for _ in range(_JITTERED_RUNS))
        runs = [self._discrepancies(self._reference, values) for values in inputs]
        return [Discrepancy(*map(max, *own)) for own in zip(*runs)]

    def accepts(self, kernel: Callable[..., object], values: Sequence[Any] | None = None) -> bool:
        """`values` may have an input in the layout that this kernel needs."""
        found = self._discrepancies(kernel, self._values if values is None else values)
        if not any(own.elements for own in found):
            return True
        return all(a <= _LEEWAY * b < numpy.inf for own, noise in zip(found, self._noise) for a, b in zip(own, noise))
