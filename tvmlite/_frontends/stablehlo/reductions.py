"""Converters of reductions over axes and over windows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import reverse
from tvmlite._frontends.common.building import fields, is_same, rank, size
from tvmlite._frontends.stablehlo.regions import Body, Combiner, known_scalar
from tvmlite._frontends.stablehlo.shapes import pad
from tvmlite._frontends.stablehlo.types import of_one_shape, with_shape
from tvmlite._frontends.stablehlo.view import OpView, Table
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size
from tvmlite._ops.tensor.reduce import REDUCERS, identity_of


class _Reduction:
    """The operands of a reduction, which are inputs and then as many initial values, and its region."""

    def __init__(self, op: OpView, operands: Sequence[Expr]) -> None:
        count = len(operands) // 2
        if not count or len(operands) % 2:
            raise TVMValueError(f"expected inputs and as many initial values, got {len(operands)} operands")
        self.body = Combiner(op, op.body(), count)
        self.inputs = self.body.converted(of_one_shape(operands[:count]))
        self.starts = self.body.converted([with_shape(start, (), "an initial value") for start in operands[count:]])
        self.rank = rank(self.inputs[0])
        self.reducer = self.body.operator if self.body.operator in REDUCERS else None

    @property
    def starts_from_identity(self) -> bool:
        start = known_scalar(self.starts[0])
        if self.reducer is None or start is None:
            return False
        return start.value == identity_of(self.reducer, start.dtype).value

    def finish(self, total: Expr) -> list[Expr]:
        """Return what one of the common reducers gave, with the initial value combined in."""
        return [total if self.starts_from_identity else call(str(self.reducer), total, self.starts[0])]


class _Window(NamedTuple):
    sizes: Sequence[Size]
    strides: Sequence[Size]
    base_dilations: Sequence[Size]
    dilations: Sequence[Size]
    # The widths before and after each axis, in turn.
    padding: Sequence[Size]

    def running_axis(self, extents: Sequence[Size]) -> tuple[int, bool] | None:
        """Return the axis and whether it runs backwards, if this is how JAX writes a cumulative reduction."""
        moving = [axis for axis, span in enumerate(self.sizes) if not is_same(span, 1)]
        if len(moving) != 1 or not all(is_same(n, 1) for n in (*self.strides, *self.base_dilations, *self.dilations)):
            return None
        (axis,) = moving
        for backwards in (False, True):
            widths = [extents[axis] - 1 if place == 2 * axis + backwards else 0 for place in range(len(self.padding))]
            if all(
                is_same(size(a - b), 0) for a, b in zip([*widths, extents[axis]], [*self.padding, self.sizes[axis]])
            ):
                return axis, backwards
        return None


def _reduce(op: OpView, *operands: Expr) -> Sequence[Expr]:
    reduction = _Reduction(op, operands)
    axes = op.axes("dimensions", reduction.rank)
    if reduction.reducer:
        return reduction.finish(call("reduce.axes", *reduction.inputs, reducer=reduction.reducer, axes=axes))
    return fields(call("fold.axes", reduction.inputs, reduction.starts, combine=reduction.body.function(), axes=axes))


def _running(reduction: _Reduction, axis: int, backwards: bool) -> Expr:
    (x,) = reduction.inputs
    library = {"add": "cumsum", "multiply": "cumprod"}.get(str(reduction.reducer))
    axes = [axis] if backwards else []
    options = {} if library else {"reducer": reduction.reducer}
    return reverse(call(library or "reduce.running", reverse(x, axes), axis=axis, **options), axes)


def _over_windows(reduction: _Reduction, window: _Window) -> Sequence[Expr]:
    if reduction.starts_from_identity and (running := window.running_axis(shape(reduction.inputs[0]))):
        return [_running(reduction, *running)]
    widths = window.padding[::2], window.padding[1::2], [size(gap - 1) for gap in window.base_dilations]
    padded = [pad(x, start, *widths) for x, start in zip(reduction.inputs, reduction.starts)]
    layout: dict[str, Any] = {"sizes": window.sizes, "strides": window.strides, "dilations": window.dilations}
    if reduction.reducer:
        return reduction.finish(call("reduce.windows", *padded, reducer=reduction.reducer, **layout))
    return fields(call("fold.windows", padded, reduction.starts, combine=reduction.body.function(), **layout))


def _reduce_window(op: OpView, *operands: Expr) -> Sequence[Expr]:
    reduction = _Reduction(op, operands)
    steps = (op.integers(name, reduction.rank, 1) for name in ("window_strides", "base_dilations", "window_dilations"))
    sizes, padding = op.integers("window_dimensions", reduction.rank), op.integers("padding", 2 * reduction.rank, 0)
    return _over_windows(reduction, _Window._make([sizes, *steps, padding]))


def _dynamic_reduce_window(op: OpView, *operands: Expr) -> Sequence[Expr]:
    """The last operands hold the fields of the window."""
    count = len(_Window._fields)
    reduction = _Reduction(op, operands[:-count])
    *lists, padding = operands[-count:]
    sizes = [op.sizes(values, reduction.rank) for values in lists]
    return _over_windows(reduction, _Window._make([*sizes, op.sizes(padding, 2 * reduction.rank)]))


def _select_and_scatter(op: OpView, x: Expr, source: Expr, start: Expr) -> Expr:
    choice, combination = op.regions(2)
    combiner, padding = Combiner(op, combination, 1), op.integers("padding", 2 * rank(x), 0)
    return call(
        "hlo.select_and_scatter",
        x,
        *combiner.converted([source]),
        *combiner.converted([start]),
        keeps=Body(op, choice).expect([dtype(x)] * 2, ["bool"]).function(),
        combine=combiner.function(),
        sizes=op.integers("window_dimensions", rank(x), 1),
        strides=op.integers("window_strides", rank(x), 1),
        padding=list(zip(padding[::2], padding[1::2])),
    )


CONVERTERS: Table = {
    "@stablehlo.dynamic_reduce_window": _dynamic_reduce_window,
    "reduce": _reduce,
    "reduce_window": _reduce_window,
    "select_and_scatter": _select_and_scatter,
}
