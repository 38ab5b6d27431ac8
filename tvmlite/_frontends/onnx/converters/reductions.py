"""Reductions, running totals, softmax, top-k, and the losses of classifiers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tvmlite._core.arith.indices import product
from tvmlite._frontends.common.axes import axis_of, distinct_axes, positions, reshape, reverse
from tvmlite._frontends.common.building import apply, cast, full, is_float, numbers, rank, size, where
from tvmlite._frontends.onnx.converters.shapes import axis_mask, on_axis, without_axes
from tvmlite._frontends.onnx.view import Converter, Maybe, NodeView, Table, from_attributes, in_float32, is_given
from tvmlite._graph.ir.build import dtype, fields_of, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.shapes import HUGE
from tvmlite._ops.tensor.reduce import REDUCERS

# It reduces some axes of a tensor, and keeps them.
Formula = Callable[[Sequence[int], Expr], Expr]


def reduction(formula: Formula, axes_are_input_from: int = 18) -> dict[int, Converter]:
    """Return the converters of a reduction that `formula` states, whichever way its axes are given."""

    def over(axes: Sequence[int], x: Expr, keepdims: int) -> Expr:
        result = formula(axes, x)
        return apply("squeeze", result, axis=tuple(axes)) if axes and not keepdims else result

    def convert(node: NodeView, x: Expr, axes: Maybe = None) -> Expr:
        if not is_given(axes):
            return over([] if node["noop_with_empty_axes"] else range(rank(x)), x, node["keepdims"])
        known = numbers(axes)
        if known is not None:
            return over(distinct_axes(known, x), x, node["keepdims"])
        # Split each axis in two, one of them of length 1, so that the axes to reduce are known after all.
        mask, sizes = axis_mask(axes, rank(x)), size_tensor(shape(x))
        pairs = zip(node.sizes(where(mask, 1, sizes)), node.sizes(where(mask, sizes, 1)))
        result = over(range(1, 2 * rank(x), 2), reshape(x, [n for pair in pairs for n in pair]), keepdims=False)
        return result if node["keepdims"] else without_axes(node, result, axes)

    return {1: in_float32(from_attributes(convert, "axes")), axes_are_input_from: in_float32(convert)}


def reduced(axes: Sequence[int], operator: str, x: Expr) -> Expr:
    """Reduce `axes`, which may be none, and keep them. "maximum" and "minimum" also take no elements."""
    if not axes:
        return x
    if operator in REDUCERS:
        return apply("reduce.axes", x, reducer=operator, axes=tuple(axes), keepdims=True)
    return apply(operator, x, axis=tuple(axes), keepdims=True)


def in_floats(formula: Formula) -> Formula:
    return lambda axes, x: formula(axes, x) if is_float(x) else cast(formula(axes, cast(x, "float64")), dtype(x))


def lp_norm(axes: Sequence[int], x: Expr, p: int) -> Expr:
    """Return the p-norm of `x`, in such a way that its powers neither overflow nor vanish."""
    if p == 1:
        return reduced(axes, "sum", apply("abs", x))
    if p == 2 and dtype(x) != "float64":
        wide = cast(x, "float64")
        return cast(apply("sqrt", reduced(axes, "sum", wide * wide)), dtype(x))
    peak = reduced(axes, "maximum", apply("abs", x))
    unit = where(apply("logical_and", apply("isfinite", peak), apply("greater", peak, 0)), peak, 1)
    return apply("power", reduced(axes, "sum", apply("power", apply("abs", x) / unit, p)), 1 / p) * unit


def mean(axes: Sequence[int], x: Expr) -> Expr:
    if dtype(x) not in ("int64", "uint64"):
        return in_floats(lambda axes, x: reduced(axes, "mean", x))(axes, x)
    # No type holds these integers and their sum, so quotients and remainders are added up apart.
    count = apply("maximum", reduced(axes, "sum", full(shape(x), 1, dtype(x))), 1)
    rest = reduced(axes, "sum", apply("floor_mod", x, count))
    floored = reduced(axes, "sum", apply("floor_divide", x, count)) + apply("floor_divide", rest, count)
    rounds_up = apply("logical_and", apply("less", floored, 0), cast(apply("floor_mod", rest, count), "bool"))
    return floored + cast(rounds_up, dtype(x))


def position_of(operator: str, node: NodeView, x: Expr) -> Expr:
    return apply(operator, x, axis=node["axis"], dtype="int64", **node.flags("keepdims", "select_last_index"))


def running(operator: str, node: NodeView, x: Expr, axis: Expr) -> Expr:
    def accumulate(known: int) -> Expr:
        turned = [known] if node["reverse"] else []
        return reverse(apply(operator, reverse(x, turned), axis=known, **node.flags("exclusive")), turned)

    return on_axis(axis, rank(x), accumulate)


def hardmax(node: NodeView, x: Expr) -> Expr:
    axis = axis_of(node["axis"], rank(x))
    places = positions(shape(x)[axis], axis, rank(x))
    is_peak = apply("logical_or", apply("equal", x, reduced([axis], "maximum", x)), apply("isnan", x))
    return cast(apply("equal", places, reduced([axis], "minimum", where(is_peak, places, HUGE))), dtype(x))


def across_rows(convert: Converter) -> dict[int, Converter]:
    """Before opset 13, these operators span all dimensions from `axis` on."""

    def flattened(node: NodeView, x: Expr) -> Expr:
        axis = axis_of(node["axis"], rank(x))
        rows = reshape(x, (*shape(x)[:axis], size(product(shape(x)[axis:]))))
        return reshape(convert(replace(node, attributes={"axis": axis}), rows), shape(x))

    return {1: in_float32(flattened), 13: in_float32(convert)}


def top_k(node: NodeView, x: Expr, k: Expr) -> tuple[Expr, ...]:
    (count,) = node.sizes(k)
    return tuple(fields_of(apply("sorting.top_k", x, k=count, axis=node["axis"], largest=bool(node.get("largest", 1)))))


def likelihood_loss(node: NodeView, scores: Expr, targets: Expr, weights: Maybe = None) -> Expr:
    batch, classes, *space = shape(scores)
    shares = full((classes,), 1, dtype(scores)) if weights is None else reshape(weights, (classes,))
    options = {"reduction": node["reduction"], "ignore_index": node["ignore_index"]}
    return apply("nn.nll_loss", scores, reshape(cast(targets, "int64"), (batch, *space)), shares, **options)


def cross_entropy_loss(node: NodeView, scores: Expr, *others: Expr) -> tuple[Expr, Expr]:
    logarithms = apply("nn.log_softmax", scores, axis=1)
    return likelihood_loss(node, logarithms, *others), logarithms


CONVERTERS: Table = {
    "ArgMax": partial(position_of, "argmax"),
    "ArgMin": partial(position_of, "argmin"),
    "CumProd": in_float32(partial(running, "cumprod")),
    "CumSum": in_float32(partial(running, "cumsum")),
    "Hardmax": across_rows(hardmax),
    "LogSoftmax": across_rows(lambda node, x: apply("nn.log_softmax", x, axis=node["axis"])),
    "NegativeLogLikelihoodLoss": in_float32(likelihood_loss),
    "ReduceL1": reduction(partial(lp_norm, p=1)),
    "ReduceL2": reduction(partial(lp_norm, p=2)),
    "ReduceLogSum": reduction(in_floats(lambda axes, x: apply("log", reduced(axes, "sum", x)))),
    "ReduceLogSumExp": reduction(in_floats(lambda axes, x: reduced(axes, "reduce.log_sum_exp", x))),
    "ReduceMax": reduction(lambda axes, x: reduced(axes, "any" if dtype(x) == "bool" else "maximum", x)),
    "ReduceMean": reduction(mean),
    "ReduceMin": reduction(lambda axes, x: reduced(axes, "all" if dtype(x) == "bool" else "minimum", x)),
    "ReduceProd": reduction(lambda axes, x: reduced(axes, "prod", x)),
    "ReduceSum": reduction(lambda axes, x: reduced(axes, "sum", x), axes_are_input_from=13),
    "ReduceSumSquare": reduction(lambda axes, x: reduced(axes, "sum", x * x)),
    "Softmax": across_rows(lambda node, x: apply("nn.softmax", x, axis=node["axis"])),
    "SoftmaxCrossEntropyLoss": in_float32(cross_entropy_loss),
    "TopK": {1: from_attributes(top_k, "k"), 10: top_k},
}
