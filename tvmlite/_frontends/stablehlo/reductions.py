"""Converters of reductions over axes and over windows."""

from collections.abc import Sequence

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import reverse, with_shape
from tvmlite._frontends.common.building import is_same, rank, size
from tvmlite._frontends.stablehlo.regions import Body, Combiner, known_scalar
from tvmlite._frontends.stablehlo.shapes import pad
from tvmlite._frontends.stablehlo.types import of_one_shape
from tvmlite._frontends.stablehlo.view import OpView, Table
from tvmlite._graph.ir.build import call, dtype, fields_of, shape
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


def _reduce(op: OpView, *operands: Expr) -> Sequence[Expr]:
    reduction = _Reduction(op, operands)
    axes = op.axes("dimensions", reduction.rank)
    if reduction.reducer:
        return reduction.finish(call("reduce.axes", *reduction.inputs, reducer=reduction.reducer, axes=axes))
    combine = reduction.body.function()
    return fields_of(call("fold.axes", reduction.inputs, reduction.starts, combine=combine, axes=axes))


def _as_running(x: Expr, reducer: str, sizes: Sequence[Size], padding: Sequence[Size]) -> Expr | None:
    """Return a cumulative reduction, if dense windows with these sizes and padding are how JAX writes one."""
    moving = [axis for axis, span in enumerate(sizes) if not is_same(span, 1)]
    if len(moving) != 1:
        return None
    (axis,) = moving
    length = shape(x)[axis]
    for padded_end, turned in (2 * axis, []), (2 * axis + 1, [axis]):
        widths = [length - 1 if end == padded_end else 0 for end in range(len(padding))]
        if all(is_same(size(a - b), 0) for a, b in zip([*widths, length], [*padding, sizes[axis]])):
            library = {"add": "cumsum", "multiply": "cumprod"}.get(reducer)
            options = {} if library else {"reducer": reducer}
            return reverse(call(library or "reduce.running", reverse(x, turned), axis=axis, **options), turned)
    return None


def _over_windows(reduction: _Reduction, *window: Sequence[Size]) -> Sequence[Expr]:
    """`padding` has the widths before and after each axis, in turn."""
    sizes, strides, base_dilations, dilations, padding = window
    is_dense = all(is_same(step, 1) for step in (*strides, *base_dilations, *dilations))
    if is_dense and reduction.starts_from_identity:
        running = _as_running(reduction.inputs[0], str(reduction.reducer), sizes, padding)
        if running is not None:
            return [running]
    widths = padding[::2], padding[1::2], [size(gap - 1) for gap in base_dilations]
    padded = [pad(x, start, *widths) for x, start in zip(reduction.inputs, reduction.starts)]
    layout = {"sizes": sizes, "strides": strides, "dilations": dilations}
    if reduction.reducer:
        return reduction.finish(call("reduce.windows", *padded, reducer=reduction.reducer, **layout))
    return fields_of(call("fold.windows", padded, reduction.starts, combine=reduction.body.function(), **layout))


def _reduce_window(op: OpView, *operands: Expr) -> Sequence[Expr]:
    reduction = _Reduction(op, operands)
    sizes, padding = op.integers("window_dimensions", reduction.rank), op.integers("padding", 2 * reduction.rank, 0)
    steps = (op.integers(name, reduction.rank, 1) for name in ("window_strides", "base_dilations", "window_dilations"))
    return _over_windows(reduction, sizes, *steps, padding)


def _dynamic_reduce_window(op: OpView, *operands: Expr) -> Sequence[Expr]:
    """The last five operands describe the window."""
    reduction = _Reduction(op, operands[:-5])
    lists = [op.sizes(values, reduction.rank) for values in operands[-5:-1]]
    return _over_windows(reduction, *lists, op.sizes(operands[-1], 2 * reduction.rank))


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
