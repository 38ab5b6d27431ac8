"""Converts linalg.generic: a body on scalars, run at each point of a loop nest.

An output that each point writes once, or that only adds up terms, is a `te.compute`. Any other nest runs in order.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir import expr as tir
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.walk import collect
from tvmlite._frontends.common.axes import reshape, with_shape
from tvmlite._frontends.common.building import is_same, rank
from tvmlite._frontends.mlir.syntax import AffineMap, Opaque, Region, Value
from tvmlite._frontends.stablehlo.regions import Body
from tvmlite._frontends.stablehlo.view import OpView, Table
from tvmlite._graph.ir.attributes import ScalarFunction
from tvmlite._graph.ir.build import call, dtype, fields_of, shape
from tvmlite._graph.ir.nodes import Call, Expr, Tuple, Var, is_operator_call
from tvmlite._graph.ir.types import TensorType
from tvmlite._ops.base.registry import Size
from tvmlite._ops.lowered.nests import Affine, Map
from tvmlite._ops.tensor.reduce import REDUCERS

# While a body is converted, this is the tuple of its loops' counters.
_POINT = Value("", Opaque("the point of a loop nest"))


class _Read(NamedTuple):
    """An element that a body reads: at the place that a map gives, or at an index that the body works out."""

    variable: tir.Var
    tensor: Expr
    layout: Map | None = None
    position: Sequence[tir.PrimExpr] = ()


def _variable(value: Expr) -> tir.Var:
    return tir.Var("x", get_dtype(dtype(value)))


def _loop_of(formula: Affine) -> int | None:
    """Return the number of the loop, if a formula is only that."""
    return int(formula[0][1:]) if len(formula) == 1 and isinstance(formula[0], str) else None


class _Nest:
    """A body as expressions over `point` and over what it reads. `elements` has a parameter, tensor and map each."""

    def __init__(
        self, body: Body, counters: Sequence[Expr], extents: Sequence[Size], elements: Sequence[tuple[Expr, Expr, Map]]
    ) -> None:
        self._extents, self._point = extents, list(map(_variable, counters))
        mapped = [*elements, *((value, value, ()) for value in body.captured)]
        variables = {value: _variable(value) for value in (*(row[0] for row in mapped), *body.lookups)}
        self.scalars = body.scalars(variables | dict(zip(counters, self._point)))
        self.reads = [_Read(variables[value], tensor, layout) for value, tensor, layout in mapped]
        self.reads += [_Read(variables[x], x.args[0], position=self.scalars[x.args[1]]) for x in body.lookups]

    def reads_of(self, results: Sequence[Expr]) -> list[_Read]:
        """Return the reads that some nodes of the body need."""
        needed = set(collect([self.scalars[result] for result in results], tir.Var))
        for read in reversed(self.reads):
            if read.variable in needed:
                needed.update(collect(read.position, tir.Var))
        # A tensor whose shape is being checked must stay, or the check would go with it.
        is_checked = [read.layout is not None and is_operator_call(read.tensor, "check_shape") for read in self.reads]
        return [read for read, checked in zip(self.reads, is_checked) if checked or read.variable in needed]

    def uses(self, result: Expr, reads: Sequence[_Read]) -> bool:
        """Return whether a node of the body depends on any of `reads`."""
        indices = [position for read in self.reads_of([result]) for position in read.position]
        return not {read.variable for read in reads}.isdisjoint(collect([self.scalars[result], *indices], tir.Var))

    def _attributes(self, reads: Sequence[_Read], results: Sequence[Expr]) -> dict[str, Any]:
        params, maps = [*self._point], [read.layout for read in reads if read.layout is not None]
        params += [read.variable for read in reads]
        numbered = enumerate(reads, len(self._point))
        lookups = [ScalarFunction(params[:n], read.position) for n, read in numbered if read.layout is None]
        body = ScalarFunction(params, [self.scalars[result] for result in results])
        return {"extents": self._extents, "maps": maps, "lookups": lookups, "body": body}

    def compute(self, result: Expr, kept: Sequence[int], reducer: str | None = None) -> Expr:
        reads = self.reads_of([result])
        options = {"kept": kept, "dtype": dtype(result), "reducer": reducer}
        return call("nest.compute", [read.tensor for read in reads], **self._attributes(reads, [result]), **options)

    def update(self, outputs: Sequence[_Read], results: Sequence[Expr]) -> list[Expr]:
        own = {read.variable for read in outputs}
        others = [read for read in self.reads_of(results) if read.variable not in own]
        tensors = [[read.tensor for read in reads] for reads in (outputs, others)]
        return fields_of(call("nest.update", *tensors, **self._attributes([*outputs, *others], results)))


def _counters(count: int) -> list[Var]:
    return [Var("counter", TensorType((), "int64")) for _ in range(count)]


def generate(op: OpView, sizes: Sequence[Size]) -> Expr:
    """Return the tensor whose elements the operation's region gives for their indices."""
    body = Body(op, op.regions(1)[0]).expect(["int64"] * len(sizes), [op.dtype])
    return _Nest(body, body.params, sizes, []).compute(body.results[0], range(len(sizes)))


def _extents(operands: Sequence[Expr], maps: Sequence[Map], count: int) -> list[Size]:
    """Return the number of trips of each loop, which is the size of any axis that it indexes all by itself."""
    found: dict[int | None, Size] = {}
    for number, (x, layout) in enumerate(zip(operands, maps)):
        if len(layout) != rank(x):
            raise TVMTypeError(f"the map of operand {number} has {len(layout)} results, but its rank is {rank(x)}")
        for loop, length in zip(map(_loop_of, layout), shape(x)):
            if loop not in found or (isinstance(length, int) and not isinstance(found[loop], int)):
                found[loop] = length
    for loop in set(range(count)) - set(found):
        raise TVMValueError(f"no map has the dimension {loop} by itself, so nothing gives the length of its loop")
    return [found[loop] for loop in range(count)]


def _own_loops(output: _Read) -> list[int] | None:
    """Return the loops that are the axes of an output, if its map says only that. It may add axes of length 1."""
    pairs = zip(output.layout or (), shape(output.tensor))
    loops = [_loop_of(formula) for formula, length in pairs if not (formula == (0,) and is_same(length, 1))]
    kept = [loop for loop in loops if loop is not None]
    return kept if len(set(kept)) == len(loops) else None


def _as_reduction(result: Expr, total: Expr) -> tuple[str, Expr] | None:
    """Return the reducer and the term, if `result` combines `total` with a term by one of the common reducers."""
    if isinstance(result, Call) and is_operator_call(result, *REDUCERS) and total in result.args:
        a, b = result.args
        return result.op.name, b if a is total else a
    return None


def run_nest(op: OpView, operands: Sequence[Expr], maps: Sequence[Map], count: int, region: Region) -> list[Expr]:
    """Return the last of `operands`, one for each result, after `region` has run at each point of `count` loops."""
    first = len(operands) - len(op.operation.results)
    if not 0 <= first < len(operands) or len(maps) != len(operands):
        raise TVMValueError(f"expected a map for each of the {len(operands)} operands, and an output for each result")
    extents, counters = _extents(operands, maps, count), _counters(count)
    tensors = [
        with_shape(x, [None if loop is None else extents[loop] for loop in map(_loop_of, layout)], f"operand {number}")
        for number, (x, layout) in enumerate(zip(operands, maps))
    ]
    op.values[_POINT] = Tuple(counters)
    body = Body(op, region, counters).expect(list(map(dtype, operands)), list(map(dtype, operands[first:])))
    op.values.pop(_POINT, None)
    nest = _Nest(body, counters, extents, list(zip(body.params, tensors, maps)))
    outputs = nest.reads[first : len(operands)]
    # An output that several points write. What one of them reads there depends on the order.
    totals = [output for output in outputs if len(_own_loops(output) or ()) < count]
    results: list[Expr] = []
    for output, param, result in zip(outputs, body.params[first:], body.results):
        kept = _own_loops(output)
        step = (None, result) if kept is None or len(kept) == count else _as_reduction(result, param)
        if kept is None or step is None or nest.uses(step[1], totals):
            return nest.update(outputs, body.results)
        reducer, term = step
        computed = reshape(nest.compute(term, kept, reducer), shape(output.tensor))
        results.append(call(reducer, output.tensor, computed) if reducer else computed)
    return results


def stated_maps(op: OpView) -> tuple[list[Map], int]:
    """Return the operation's indexing maps, and the number of its loops."""
    maps = op.get("indexing_maps", list, "a list of affine maps")
    if not maps or not all(isinstance(layout, AffineMap) and not layout.symbols for layout in maps):
        raise TVMValueError("the attribute indexing_maps must be a list of affine maps without symbols")
    count = len(op.get("iterator_types", list, "a list", [None] * maps[0].dimensions))
    if any(layout.dimensions != count for layout in maps):
        raise TVMValueError(f"each map must have a dimension for each of the {count} loops")
    return [layout.results for layout in maps], count


def _index(op: OpView) -> Expr:
    counters = fields_of(op.values[_POINT]) if _POINT in op.values else []
    if not 0 <= op.integer("dim") < len(counters):
        raise TVMValueError(f"there is no loop {op.integer('dim')} around it")
    return counters[op.integer("dim")]


CONVERTERS: Table = {
    "linalg.generic": lambda op, *operands: run_nest(op, operands, *stated_maps(op), op.regions(1)[0]),
    "linalg.index": _index,
}
