"""Runs the converters over the regions of a module. Each call converts its callee anew, for its own shapes."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._frontends.common.imported import placed
from tvmlite._frontends.mlir.syntax import Operation, Region, Value
from tvmlite._frontends.stablehlo.assertions import Assertions
from tvmlite._frontends.stablehlo.table import CONVERTERS, RETURNS, require_few_operations, resolve
from tvmlite._frontends.stablehlo.types import conformed
from tvmlite._frontends.stablehlo.view import Converter, OpView
from tvmlite._graph.ir.nodes import Expr, Tuple
from tvmlite._ops.base.registry import Size

# Converting recurses into calls and regions, and this keeps it far from Python's limit.
MAX_DEPTH = 64


class Importer:
    """The state of one import. `place` gives the line and column of an offset in the text."""

    def __init__(self, functions: Mapping[str, Region], place: Callable[[int], str]) -> None:
        self.assertions = Assertions()
        self.selections: dict[Expr, dict[Size, Expr]] = {}
        self.givers: list[Expr] = []
        self._functions, self._place = functions, place
        self._running: list[Region] = []
        self._converted = 0

    def function(self, name: object) -> Region:
        if not isinstance(name, str) or name not in self._functions:
            raise TVMValueError(f"the module has no function @{name} with a body")
        return self._functions[name]

    @contextmanager
    def at(self, operation: Operation) -> Iterator[None]:
        """Place any error at `operation`."""
        try:
            yield
        except TVMError as error:
            raise placed(error, f"{self._place(operation.offset)}: {operation.name}") from None

    def run(self, region: Region, arguments: Sequence[Expr], values: dict[Value, Expr]) -> list[Expr]:
        """Return the results of `region`. `values` has the graphs of the outer values, and gains the region's own."""
        if region in self._running:
            raise TVMValueError("a function may not call itself")
        if len(self._running) == MAX_DEPTH:
            raise TVMValueError(f"calls and regions nest more than {MAX_DEPTH} deep, which is the limit")
        if len(arguments) != len(region.arguments):
            raise TVMValueError(f"the function or region takes {len(region.arguments)} values, got {len(arguments)}")
        if not region.operations or resolve(region.operations[-1])[0] not in RETURNS:
            raise TVMValueError("a function or region must end with a return")
        for parameter, argument in zip(region.arguments, arguments):
            values[parameter] = conformed(argument, parameter.type, parameter.name)
        self._running.append(region)
        for operation in region.operations[:-1]:
            with self.at(operation):
                values.update(zip(operation.results, self._convert(operation, values)))
        self._running.pop()
        return [values[operand] for operand in region.operations[-1].operands]

    def _convert(self, operation: Operation, values: dict[Value, Expr]) -> list[Expr]:
        # The body of a loop may be converted more than once, which the survey does not count.
        self._converted += 1
        require_few_operations(self._converted)
        key, attributes = resolve(operation)
        operands = [values[operand] for operand in operation.operands]
        if key in RETURNS:
            raise TVMValueError("a return must be the last operation of its region")
        fewest, takes_more = _arity(CONVERTERS[key])
        if len(operands) < fewest or (len(operands) > fewest and not takes_more):
            expected = f"{fewest} or more" if takes_more else fewest
            raise TVMValueError(f"the number of operands must be {expected}, got {len(operands)}")
        outcome = CONVERTERS[key](OpView(operation, attributes, self, values), *operands)
        results, declared = [outcome] if isinstance(outcome, Expr) else list(outcome), operation.results
        # Until 2021, an operation with several results gave them as a tuple.
        if len(declared) == 1 and len(results) > 1:
            results = [Tuple(results)]
        if len(results) != len(declared):
            raise TVMValueError(f"the number of results must be {len(results)}, got {len(declared)}")
        return [conformed(result, value.type, value.name or "the result") for result, value in zip(results, declared)]


@cache
def _arity(converter: Converter) -> tuple[int, bool]:
    """Return how many operands a converter needs, and whether it takes more."""
    arguments = inspect.getfullargspec(converter)
    return len(arguments.args) - 1, arguments.varargs is not None
