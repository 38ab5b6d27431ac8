"""Reductions, running totals and softmax."""

import math
from collections.abc import Sequence
from functools import partial

from tvmlite._core.arith.indices import product
from tvmlite._frontends.common.axes import axis_of, distinct_axes, flat, positions, reshape
from tvmlite._frontends.common.building import apply, cast, rank, size, where
from tvmlite._frontends.torch.promotion import Operand, as_tensor, widened
from tvmlite._frontends.torch.view import NodeView, Table, Unsupported
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.nodes import Expr

# No axis stands for all of them.
Dims = int | Sequence[int] | None


def _axes(x: Expr, dims: Dims) -> tuple[int, ...]:
    named = [dims] if isinstance(dims, int) else dims
    return tuple(distinct_axes(named, x) if named and rank(x) else range(rank(x)))


def _reduced(operator: str, node: NodeView, x: Expr, dims: Dims, **attributes: object) -> Expr:
    """Return a reduction that keeps its axes if the node does. So converters need not read `keepdim`, nor `dtype`."""
    return apply(operator, x, axis=_axes(x, dims), keepdims=len(node.shape) == rank(x), **attributes)


def reduction(operator: str, node: NodeView, x: Expr, dims: Dims = None, *_: object) -> Expr:
    if node.dtype == "bool":
        return _reduced("any" if operator in ("sum", "max") else "all", node, x, dims)
    return _reduced(operator, node, as_tensor(x, node.dtype), dims)


def of_all(operator: str, node: NodeView, x: Expr, *_: object) -> Expr:
    return reduction(operator, node, x)


def truth(operator: str, node: NodeView, x: Expr, dims: Dims = None, *_: object) -> Expr:
    return cast(x, "bool") if dims == [] else _reduced(operator, node, x, dims)


def position(operator: str, node: NodeView, x: Expr, dim: int | None, *_: object) -> Expr:
    return _reduced(operator, node, widened(x, dtype(x)), dim, dtype="int64")


def extreme(operator: str, node: NodeView, x: Expr, dim: int, *_: object) -> tuple[Expr, Expr]:
    return reduction(operator, node, x, dim), position(f"arg{operator}", node, x, dim)


def variance(node: NodeView, x: Expr, dims: Dims, correction: Operand | None, *_: object) -> Expr:
    wide, correction = widened(x, node.dtype), 1 if correction is None else correction
    if isinstance(correction, int | float) and correction in (0, 1):
        return _reduced("variance", node, wide, dims, unbiased=bool(correction))
    count = as_tensor(size(product(shape(x)[axis] for axis in _axes(x, dims))), dtype(wide))
    freedom = apply("maximum", count - as_tensor(correction, dtype(wide)), 0)
    return _reduced("variance", node, wide, dims) * (count / freedom)


def variance_and_mean(node: NodeView, x: Expr, dims: Dims, *options: Operand) -> tuple[Expr, Expr]:
    return variance(node, x, dims, *options), reduction("mean", node, x, dims)


def vector_norm(node: NodeView, x: Expr, order: Operand, dims: Dims, *_: object) -> Expr:
    if not isinstance(order, int | float):
        raise Unsupported("of a symbolic order")
    wide = widened(x, node.dtype)
    if order == 2:
        return apply("sqrt", _reduced("sum", node, wide * wide, dims))
    if order == 0:
        return _reduced("sum", node, cast(cast(wide, "bool"), dtype(wide)), dims)
    magnitudes = apply("abs", wide)
    if operator := {1: "sum", math.inf: "max", -math.inf: "min"}.get(order):
        return _reduced(operator, node, magnitudes, dims)
    return apply("power", _reduced("sum", node, apply("power", magnitudes, order), dims), 1 / order)


def distance(node: NodeView, a: Expr, b: Expr, order: Operand) -> Expr:
    return vector_norm(node, widened(a, node.dtype) - widened(b, node.dtype), order, None)


def along_axis(operator: str, node: NodeView, x: Expr, dim: int, *_: object) -> Expr:
    if node.dtype == "bool":
        raise Unsupported("with a result of bools")
    return reshape(apply(operator, as_tensor(x, node.dtype), axis=dim), shape(x))


def running_extreme(reducer: str, node: NodeView, x: Expr, dim: int) -> tuple[Expr, Expr]:
    rows = widened(x if rank(x) else flat(x), node.dtype)
    axis = axis_of(dim, rank(rows))
    values = apply("reduce.running", rows, reducer=reducer, axis=axis)
    is_record = apply("logical_or", apply("equal", rows, values), apply("isnan", rows))
    records = where(is_record, positions(shape(rows)[axis], axis, rank(rows)), 0)
    return reshape(values, shape(x)), reshape(apply("reduce.running", records, reducer="maximum", axis=axis), shape(x))


CONVERTERS: Table = {
    **{f"{name}.default": partial(of_all, name) for name in ("sum", "prod", "mean", "max", "min")},
    "_log_softmax": partial(along_axis, "nn.log_softmax"),
    "_softmax": partial(along_axis, "nn.softmax"),
    "all": partial(truth, "all"),
    "amax": partial(reduction, "max"),
    "amin": partial(reduction, "min"),
    "any": partial(truth, "any"),
    "argmax": partial(position, "argmax"),
    "argmin": partial(position, "argmin"),
    "cummax": partial(running_extreme, "maximum"),
    "cummin": partial(running_extreme, "minimum"),
    "cumprod": partial(along_axis, "cumprod"),
    "cumsum": partial(along_axis, "cumsum"),
    "dist": distance,
    "linalg_vector_norm": vector_norm,
    "logsumexp": partial(reduction, "logsumexp"),
    "max.dim": partial(extreme, "max"),
    "mean.dim": partial(reduction, "mean"),
    "min.dim": partial(extreme, "min"),
    "prod.dim_int": partial(reduction, "prod"),
    "std.correction": lambda *arguments: apply("sqrt", variance(*arguments)),
    "sum.dim_IntList": partial(reduction, "sum"),
    "var.correction": variance,
    "var_mean.correction": variance_and_mean,
}
