"""Reductions, running totals, softmax, top-k, and the losses of classifiers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tvmlite._core.arith.indices import product
from tvmlite._frontends.common.axes import axis_of, pick, positions, reshape
from tvmlite._frontends.common.building import apply, cast, fields, full, is_empty, is_float, numbers, rank, size, where
from tvmlite._frontends.onnx.converters.shapes import axis_mask, on_axis, without_axes
from tvmlite._frontends.onnx.view import Converter, NodeView, Table, attributes_as_inputs, direct, in_float32
from tvmlite._graph.ir.build import dtype, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.shapes import HUGE
from tvmlite._ops.tensor.reduce import REDUCERS

# Reduces a tensor with the operator of this name, and keeps the axes. "maximum" and "minimum" also take no elements.
Reduce = Callable[[str, Expr], Expr]
Formula = Callable[[Reduce, Expr], Expr]


_REDUCTIONS = {name: name for name in ("none", "sum", "mean")}


def reduction(formula: Formula, axes_are_input_from: int = 18) -> dict[int, Converter]:
    """Return the converters of a reduction that `formula` states, whichever way its axes are given."""

    def convert(node: NodeView, x: Expr, axes: Expr | None = None) -> Expr:
        if axes is None or is_empty(axes):
            return _over(formula, x, [] if node["noop_with_empty_axes"] else list(range(rank(x))), node["keepdims"])
        known = numbers(axes)
        if known is not None:
            return _over(formula, x, sorted({axis_of(axis, rank(x)) for axis in known}), node["keepdims"])
        # Split each axis in two, one of them of length 1, so that the axes to reduce are known after all.
        mask, sizes = axis_mask(axes, rank(x)), size_tensor(shape(x))
        kept, reduced = node.sizes(where(mask, 1, sizes)), node.sizes(where(mask, sizes, 1))
        result = _over(
            formula, reshape(x, [n for pair in zip(kept, reduced) for n in pair]), [*range(1, 2 * rank(x), 2)], 0
        )
        return result if node["keepdims"] else without_axes(node, result, axes)

    return {1: in_float32(attributes_as_inputs(convert, "axes")), axes_are_input_from: in_float32(convert)}


def reducing(axes: Sequence[int]) -> Reduce:
    """Return what reduces `axes`. With none, each element is its own result."""

    def reduce(operator: str, values: Expr) -> Expr:
        if not axes:
            return values
        if operator in REDUCERS:
            return apply("reduce.axes", values, reducer=operator, axes=tuple(axes), keepdims=True)
        return apply(operator, values, axis=tuple(axes), keepdims=True)

    return reduce


def _over(formula: Formula, x: Expr, axes: list[int], keepdims: int) -> Expr:
    result = formula(reducing(axes), x)
    return apply("squeeze", result, axis=tuple(axes)) if axes and not keepdims else result


def in_floats(formula: Formula) -> Formula:
    return lambda reduce, x: formula(reduce, x) if is_float(x) else cast(formula(reduce, cast(x, "float64")), dtype(x))


def lp_norm(reduce: Reduce, x: Expr, p: int) -> Expr:
    """Return the p-norm of `x`, in such a way that its powers neither overflow nor vanish."""
    if p == 1:
        return reduce("sum", apply("abs", x))
    if p == 2 and dtype(x) != "float64":
        wide = cast(x, "float64")
        return cast(apply("sqrt", reduce("sum", wide * wide)), dtype(x))
    peak = reduce("maximum", apply("abs", x))
    unit = where(apply("logical_and", apply("isfinite", peak), apply("greater", peak, 0)), peak, 1)
    return apply("power", reduce("sum", apply("power", apply("abs", x) / unit, p)), 1 / p) * unit


def mean(reduce: Reduce, x: Expr) -> Expr:
    if dtype(x) not in ("int64", "uint64"):
        return in_floats(lambda reduce, x: reduce("mean", x))(reduce, x)
    # No type holds these integers and their sum, so quotients and remainders are added up apart.
    count = apply("maximum", reduce("sum", full(shape(x), 1, dtype(x))), 1)
    rest = reduce("sum", apply("floor_mod", x, count))
    floored = reduce("sum", apply("floor_divide", x, count)) + apply("floor_divide", rest, count)
    rounds_up = apply("logical_and", apply("less", floored, 0), cast(apply("floor_mod", rest, count), "bool"))
    return floored + cast(rounds_up, dtype(x))


def position_of(operator: str) -> Converter:
    def convert(node: NodeView, x: Expr) -> Expr:
        options = {"keepdims": bool(node["keepdims"]), "select_last_index": bool(node["select_last_index"])}
        return apply(operator, x, axis=node["axis"], dtype="int64", **options)

    return convert


def running(operator: str) -> Converter:
    def convert(node: NodeView, x: Expr, axis: Expr) -> Expr:
        def accumulate(known: int) -> Expr:
            def turned(values: Expr) -> Expr:
                return apply("reverse", values, axis=known) if node["reverse"] else values

            return turned(apply(operator, turned(x), axis=known, exclusive=bool(node["exclusive"])))

        return on_axis(axis, rank(x), accumulate)

    return in_float32(convert)


def hardmax(node: NodeView, x: Expr) -> Expr:
    axis = axis_of(node["axis"], rank(x))
    places, reduce = positions(shape(x)[axis], axis, rank(x)), reducing([axis])
    is_peak = apply("logical_or", apply("equal", x, reduce("maximum", x)), apply("isnan", x))
    return cast(apply("equal", places, reduce("minimum", where(is_peak, places, HUGE))), dtype(x))


def across_rows(convert: Converter) -> dict[int, Converter]:
    """Before opset 13, these operators span all dimensions from `axis` on."""

    def flattened(node: NodeView, x: Expr) -> Expr:
        axis = axis_of(node["axis"], rank(x))
        rows = reshape(x, (*shape(x)[:axis], size(product(shape(x)[axis:]))))
        return reshape(convert(replace(node, attributes={"axis": axis}), rows), shape(x))

    return {1: in_float32(flattened), 13: in_float32(convert)}


def top_k(node: NodeView, x: Expr, k: Expr) -> tuple[Expr, ...]:
    (count,) = node.sizes(k)
    return fields(apply("sorting.top_k", x, k=count, axis=node["axis"], largest=bool(node.get("largest", 1))))


def likelihood_loss(node: NodeView, scores: Expr, targets: Expr, weights: Expr | None = None) -> Expr:
    (batch, classes, *space), reduction = shape(scores), node.choice("reduction", _REDUCTIONS)
    targets = reshape(cast(targets, "int64"), (batch, *space))
    ignored = node["ignore_index"]
    counts = full(shape(targets), True, "bool") if ignored is None else apply("not_equal", targets, ignored)
    targets = apply("indexing.within", where(counts, targets, 0), most=size(classes - 1), what="each target")
    chosen = apply("gather", scores, indices=apply("expand_dims", targets, axis=1), axis=1)
    shares = cast(counts, dtype(scores))
    if weights is not None:
        shares = where(counts, pick(reshape(weights, (classes,)), targets), 0)
    losses = where(counts, -apply("squeeze", chosen, axis=(1,)) * shares, 0)
    if reduction == "none":
        return losses
    return apply("sum", losses) if reduction == "sum" else apply("sum", losses) / apply("sum", shares)


def cross_entropy_loss(node: NodeView, scores: Expr, *others: Expr) -> tuple[Expr, Expr]:
    logarithms = apply("nn.log_softmax", scores, axis=1)
    return likelihood_loss(node, logarithms, *others), logarithms


CONVERTERS: Table = {
    "ArgMax": position_of("argmax"),
    "ArgMin": position_of("argmin"),
    "CumProd": running("cumprod"),
    "CumSum": running("cumsum"),
    "Hardmax": across_rows(hardmax),
    "LogSoftmax": across_rows(direct("nn.log_softmax", "axis")),
    "NegativeLogLikelihoodLoss": in_float32(likelihood_loss),
    "ReduceL1": reduction(partial(lp_norm, p=1)),
    "ReduceL2": reduction(partial(lp_norm, p=2)),
    "ReduceLogSum": reduction(in_floats(lambda reduce, x: apply("log", reduce("sum", x)))),
    "ReduceLogSumExp": reduction(in_floats(lambda reduce, x: reduce("reduce.log_sum_exp", x))),
    "ReduceMax": reduction(lambda reduce, x: reduce("any" if dtype(x) == "bool" else "maximum", x)),
    "ReduceMean": reduction(mean),
    "ReduceMin": reduction(lambda reduce, x: reduce("all" if dtype(x) == "bool" else "minimum", x)),
    "ReduceProd": reduction(lambda reduce, x: reduce("prod", x)),
    "ReduceSum": reduction(lambda reduce, x: reduce("sum", x), axes_are_input_from=13),
    "ReduceSumSquare": reduction(lambda reduce, x: reduce("sum", x * x)),
    "Softmax": across_rows(direct("nn.softmax", "axis")),
    "SoftmaxCrossEntropyLoss": in_float32(cross_entropy_loss),
    "TopK": {1: attributes_as_inputs(top_k, "k"), 10: top_k},
}
