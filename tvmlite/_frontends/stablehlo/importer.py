"""Runs the converters over the regions of a module. Each call converts its callee anew, for its own shapes."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._frontends.common.assertions import Assertions
from tvmlite._frontends.common.building import constant
from tvmlite._frontends.common.imported import placed
from tvmlite._frontends.mlir.syntax import Block, Operation, Region, Value
from tvmlite._frontends.stablehlo.lowered.branches import Branches
from tvmlite._frontends.stablehlo.reads import Reads
from tvmlite._frontends.stablehlo.table import CONVERTERS, RETURNS, TERMINATORS, require_few_operations, resolve
from tvmlite._frontends.stablehlo.types import conformed, items_of
from tvmlite._frontends.stablehlo.view import Converter, OpView
from tvmlite._graph.ir.nodes import Expr, If, Tuple
from tvmlite._graph.ir.traverse import mark_place
from tvmlite._ops.base.registry import Size

# Converting recurses into calls and regions, and this keeps it far from Python's limit.
MAX_DEPTH = 64


class Importer:
    """The state of one import. `place` gives the line and column of an offset in the text."""

    def __init__(self, functions: Mapping[str, Region], place: Callable[[int], str]) -> None:
        self.assertions = Assertions()
        self.selections: dict[Expr, dict[Size, Expr]] = {}
        self.givers: list[Expr] = []
        self.asserted: Expr = constant(True)
        self.reads = Reads()
        self._functions, self.place = functions, place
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
            raise self.error(error, operation) from None

    def error(self, text: TVMError | str, operation: Operation) -> Exception:
        return placed(text, self._named(operation))

    def _named(self, operation: Operation) -> str:
        return f"{self.place(operation.offset)}: {operation.name}"

    def run_whole(self, region: Region, arguments: Sequence[Expr], values: dict[Value, Expr]) -> list[Expr]:
        """Return the results of `region`, such that its assertions are made before they are computed."""
        outer, start = self.asserted, constant(True)
        self.asserted = start
        results = Tuple(self.run(region, arguments, values))
        asserted, self.asserted = self.asserted, outer
        return list(items_of(results if asserted is start else If(asserted, results, results)))

    def run(self, region: Region, arguments: Sequence[Expr], values: dict[Value, Expr]) -> list[Expr]:
        """Return the results of `region`. `values` has the graphs of the outer values, and gains the region's own."""
        if region in self._running:
            raise TVMValueError("a function may not call itself")
        if len(self._running) == MAX_DEPTH:
            raise TVMValueError(f"calls and regions nest more than {MAX_DEPTH} deep, which is the limit")
        if len(arguments) != len(region.arguments):
            raise TVMValueError(f"the function or region takes {len(region.arguments)} values, got {len(arguments)}")
        if not region.operations:
            raise TVMValueError("a function or region must end with a return")
        for *_, last in (block.operations for block in region.blocks):
            if resolve(last)[0] not in RETURNS and not last.successors:
                raise self.error("a block must end with a return or a branch", last)
        self._running.append(region)
        if region.later:
            results = Branches(self, region, values).results(arguments)
        else:
            for parameter, argument in zip(region.arguments, arguments):
                values[parameter] = conformed(argument, parameter.type, parameter.name)
            with self.reads.scope():
                self.convert(region, values)
            results = [values[operand] for operand in region.operations[-1].operands]
        self._running.pop()
        return results

    def convert(self, block: Block, values: dict[Value, Expr]) -> None:
        """Add to `values` the results of a block's operations. The last one only says what follows."""
        for operation in block.operations[:-1]:
            with self.at(operation):
                results = self._results_of(operation, values)
            values.update(zip(operation.results, results))
            for result in results:
                mark_place(result, self._named(operation))

    def _results_of(self, operation: Operation, values: dict[Value, Expr]) -> list[Expr]:
        # The body of a loop may be converted more than once, which the survey does not count.
        self._converted += 1
        require_few_operations(self._converted)
        key, attributes = resolve(operation)
        operands = [values[operand] for operand in operation.operands]
        if key in TERMINATORS:
            raise TVMValueError("a return or a branch must be the last operation of its block")
        if key not in CONVERTERS:
            raise TVMValueError("this operation is not supported")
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
