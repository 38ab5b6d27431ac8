"""A function on scalars, applied at each point of a loop nest, as MLIR's linalg.generic does.

The first operands are read where their `maps` say. Each further one is read at the index that one of the `lookups`
gives. A lookup takes the point and the elements read before it, and the `body` takes the point and all elements.
"""

import operator as arithmetic
from collections.abc import Callable, Sequence
from typing import Any

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import any_of
from tvmlite._core.ir.operators import as_index, cast
from tvmlite._ops.base.loops import at, loop_nest, update_stage
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, reduce_axes, simplify, stage
from tvmlite._ops.tensor.indexing import checked_position
from tvmlite._ops.tensor.reduce import Reducer, with_reducer
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor

# A formula over the loops "d0", "d1" and so on, in postfix order: ("d0", 2, "*") is twice the first.
Affine = Sequence[str | int]
Map = Sequence[Affine]
_Function = Callable[..., Any]

_LINEAR: dict[str, _Function] = {"+": arithmetic.add, "-": arithmetic.sub, "*": arithmetic.mul}
_DIVISIONS: dict[str, _Function] = {"floordiv": arithmetic.floordiv, "ceildiv": lambda a, b: -(-a // b)}
_DIVISIONS["mod"] = arithmetic.mod
# With larger coefficients, the proof that an index is in range could overflow.
_LARGEST_COEFFICIENT = 2**31
_OUT_OF_RANGE = "a map gives the index {0}, which is out of range for axis {1} of size {2}"


def evaluate(formula: Affine, point: Sequence[Size]) -> Any:
    """Return the value of a formula, for numbers or for expressions."""
    stack: list[Any] = []
    for step in formula:
        if isinstance(step, int):
            stack.append(step)
        elif function := _LINEAR.get(step) or _DIVISIONS.get(step):
            stack[-2:] = [function(*stack[-2:])]
        else:
            stack.append(point[int(step[1:])])
    return stack[0]


def _position(formula: Affine, point: Index, extents: Sequence[Size], tensor: Tensor, axis: int) -> PrimExpr:
    """Return the value of a formula at `point`. It must be an index into `axis` at every point of the nest."""
    loops, size = range(len(extents)), tensor.shape[axis]
    first = evaluate(formula, [0] * len(extents))
    slopes = [evaluate(formula, [int(other == loop) for other in loops]) - first for loop in loops]
    require(max(map(abs, [first, *slopes])) <= _LARGEST_COEFFICIENT, "the numbers in a map are too large")
    # A linear formula has its extremes at these two corners. Any other is checked at each point too.
    for is_highest in False, True:
        corner = [as_index(extent) - 1 if (slope >= 0) == is_highest else 0 for extent, slope in zip(extents, slopes)]
        reach = simplify(evaluate(formula, corner))
        is_valid = any_of((reach >= 0) & (reach < size), *(as_index(extent) == 0 for extent in extents))
        require(is_valid, _OUT_OF_RANGE, reach, axis, size)
    position = as_index(evaluate(formula, point))
    return position if _DIVISIONS.keys().isdisjoint(formula) else checked_position(position, size, axis)


def _places(tensor: Tensor, layout: Map, point: Index, extents: Sequence[Size]) -> Index:
    require(len(layout) == tensor.ndim, "a map has {0} results for an operand of rank {1}", len(layout), tensor.ndim)
    return [_position(formula, point, extents, tensor, axis) for axis, formula in enumerate(layout)]


def _arguments(
    operands: Sequence[Tensor],
    read: Callable[[int, Index], PrimExpr],
    places: Sequence[Index],
    lookups: Sequence[_Function],
    point: Index,
) -> list[PrimExpr]:
    """Return what the body takes at `point`. `read` gets the number of an operand, and an index."""
    values = [cast(coordinate, "int64") for coordinate in point]
    values += [read(number, index) for number, index in enumerate(places)]
    for number, lookup in enumerate(lookups, len(places)):
        sizes = operands[number].shape
        values.append(read(number, list(map(checked_position, lookup(*values), sizes, range(len(sizes))))))
    return values


@operator("nest.compute")
def compute_nest(
    extents: Sequence[Size],
    kept: Sequence[int],
    maps: Sequence[Map],
    lookups: Sequence[_Function],
    body: _Function,
    dtype: str,
    reducer: str | None = None,
    operands: Sequence[Tensor] = (),
) -> Tensor:
    """Return the body's values with the loops `kept` as axes. One of the `REDUCERS` combines them along the others."""
    others = [loop for loop in range(len(extents)) if loop not in kept]

    def result(combine: Reducer | None) -> Tensor:
        reduced = reduce_axes(extents[loop] for loop in others)

        def element(index: Index) -> PrimExpr:
            coordinates = dict(zip([*kept, *others], [*index, *(axis.var for axis in reduced)]))
            point = [coordinates[loop] for loop in range(len(extents))]
            places = [_places(tensor, layout, point, extents) for tensor, layout in zip(operands, maps)]
            (value,) = body(*_arguments(operands, lambda n, index: operands[n](*index), places, lookups, point))
            return value if combine is None else combine(value, axis=reduced)

        return stage([extents[loop] for loop in kept], element, "T_nest")

    return result(None) if reducer is None else with_reducer(reducer, dtype, result)


@operator("nest.update", updates="outputs")
def update_nest(
    outputs: Sequence[Tensor],
    extents: Sequence[Size],
    maps: Sequence[Map],
    lookups: Sequence[_Function],
    body: _Function,
    operands: Sequence[Tensor] = (),
) -> list[Tensor]:
    """Return `outputs` after the body has replaced an element of each, point by point in row-major order.

    They count as the first operands.
    """
    tensors = [*outputs, *operands]

    def write(ib: IRBuilder, inputs: list[BufferVar], results: list[BufferVar]) -> None:
        def read(number: int, index: Index) -> PrimExpr:
            return [*results, *inputs][number][at(index, tensors[number])]

        with loop_nest(ib, extents) as point:
            places = [_places(tensor, layout, point, extents) for tensor, layout in zip(tensors, maps)]
            values = [ib.let("value", value) for value in body(*_arguments(tensors, read, places, lookups, point))]
            for result, output, index, value in zip(results, outputs, places, values):
                result[at(index, output)] = value

    return update_stage(outputs, operands, write, "T_nest")
