"""Matrix products and distances."""

import math

from tvmlite._frontends.common.axes import move_axis, pick, positions
from tvmlite._frontends.common.building import apply, cast, rank, size
from tvmlite._frontends.torch.promotion import Operand, as_tensor, in_full
from tvmlite._frontends.torch.view import NodeView, Table
from tvmlite._graph.ir.build import dtype, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr, is_operator_call


def _as_stored(x: Expr) -> tuple[Expr, bool]:
    """Return the matrices of which `x` is the transpose, and True; or else `x` and False."""
    last = rank(x) - 1
    if is_operator_call(x, "transpose") and tuple(x.attrs.axes or ()) == (*range(last - 1), last, last - 1):
        return x.args[0], True
    return x, False


def matmul(a: Expr, b: Expr) -> Expr:
    """Return NumPy's matmul, with no transpose in front of it that a kernel would have to copy."""
    right, is_right_swapped = _as_stored(b)
    left, is_left_swapped = _as_stored(a)
    if is_right_swapped and rank(b) == 2 and not is_left_swapped:
        return linear(a, right)
    return apply("matmul", in_full(left), in_full(right), transp_a=is_left_swapped, transp_b=is_right_swapped)


def linear(x: Expr, weight: Expr, bias: Expr | None = None) -> Expr:
    result = apply("nn.dense" if rank(weight) == 2 else "matmul", in_full(x), in_full(weight))
    return result if bias is None else result + in_full(bias)


def _scaled(x: Expr, factor: Operand) -> Expr:
    return x if isinstance(factor, int | float) and factor == 1 else x * as_tensor(factor, dtype(x))


def add_product(node: NodeView, addend: Expr, a: Expr, b: Expr, beta: Operand, alpha: Operand) -> Expr:
    product = _scaled(matmul(a, b), alpha)
    # With a factor of 0, not even a NaN of the addend counts.
    return product if isinstance(beta, int | float) and beta == 0 else product + _scaled(in_full(addend), beta)


def _length(differences: Expr, p: float) -> Expr:
    """Return the p-norm along the last axis."""
    lengths = apply("abs", differences)
    if p == 0:
        return apply("sum", apply("minimum", apply("ceil", lengths), 1), axis=(-1,))
    if p == math.inf:
        padding = [*[(0, 0)] * (rank(lengths) - 1), (0, 1)]
        return apply("max", apply("nn.pad", lengths, 0, pad_width=padding), axis=(-1,))
    if p == 2:
        return apply("sqrt", apply("sum", differences * differences, axis=(-1,)))
    if p == 1:
        return apply("sum", lengths, axis=(-1,))
    return apply("power", apply("sum", apply("power", lengths, p), axis=(-1,)), 1 / p)


def cdist(node: NodeView, a: Expr, b: Expr, p: float, compute_mode: int | None) -> Expr:
    return _length(apply("expand_dims", in_full(a), axis=-2) - apply("expand_dims", in_full(b), axis=-3), p)


def pdist(node: NodeView, x: Expr, p: float) -> Expr:
    """Counted from the end, the pairs of rows form a triangle, whose row r starts at r * (r + 1) / 2."""
    count = shape(x)[0]
    pairs = size(count * (count - 1) // 2)
    from_end = size_tensor([size(pairs - 1)], shape=()) - positions(pairs)
    root = apply("sqrt", apply("add", apply("multiply", cast(from_end, "float64"), 8), 1))
    row = cast(apply("divide", apply("subtract", root, 1), 2), "int64")
    column = from_end - apply("floor_divide", row * apply("add", row, 1), 2)
    last = size_tensor([size(count - 1)], shape=())
    return _length(pick(in_full(x), apply("subtract", last - row, 1)) - pick(in_full(x), last - column), p)


CONVERTERS: Table = {
    **dict.fromkeys(("mm.default", "bmm.default", "matmul", "mv", "dot"), lambda node, a, b: matmul(a, b)),
    **dict.fromkeys(("addmm.default", "baddbmm.default"), add_product),
    "_cdist_forward": cdist,
    "_int_mm": lambda node, a, b: apply("nn.dense", a, move_axis(b, 0, 1), out_dtype="int32"),
    "_pdist_forward": pdist,
    "linear": lambda node, x, weight, bias: linear(x, weight, bias),
}
