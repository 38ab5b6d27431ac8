"""Matrix products."""

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import move_axis, reshape, transpose
from tvmlite._frontends.common.building import apply, cast, constant, is_float, rank
from tvmlite._frontends.onnx.view import Maybe, NodeView, Table, in_float32
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.nodes import Expr


def matmul(a: Expr, b: Expr) -> Expr:
    """Return NumPy's matmul. One matrix on the right is a layer's weight, which dense takes as (out, in)."""
    return apply("nn.dense", a, transpose(b, 1, 0)) if rank(b) == 2 else apply("matmul", a, b)


def _scaled(x: Expr, factor: float) -> Expr:
    if factor == 1:
        return x
    # A whole factor wraps as the product does, so -1 also serves for unsigned integers.
    return apply("multiply", x, factor if is_float(x) else cast(constant(int(factor) % 2**64, "uint64"), dtype(x)))


def _plus_scaled(x: Expr, term: Expr, factor: float) -> Expr:
    """Return x + factor * term. A sum of integers is rounded towards zero, and keeps all the digits of `x`."""
    if is_float(x) or factor.is_integer():
        return apply("add", x, _scaled(term, factor))
    real = _scaled(cast(term, "float64"), factor)
    whole = apply("floor", real)
    floored = x + cast(cast(whole, "int64"), dtype(x))
    return floored + cast(apply("logical_and", apply("less", floored, 0), whole < real), dtype(x))


def gemm(node: NodeView, a: Expr, b: Expr, c: Maybe = None) -> Expr:
    if rank(b) != 2:
        raise TVMValueError(f"B must have rank 2, got {rank(b)}")
    alpha, beta, element = node["alpha"], 0.0 if c is None else node["beta"], dtype(a)
    common = element if is_float(a) or alpha.is_integer() else "float64"
    rows = move_axis(a, -1, -2) if node["transA"] and rank(a) > 1 else a
    weight = b if node["transB"] else transpose(b, 1, 0)
    result = _scaled(apply("nn.dense", cast(rows, common), cast(weight, common)), alpha)
    if c is not None and beta != 0:
        # The reshape costs nothing, and refuses a C that would enlarge the product.
        result = reshape(_plus_scaled(result, cast(c, common), beta), shape(result))
    return cast(result, element)


CONVERTERS: Table = {
    "Einsum": in_float32(lambda node, *operands: apply("einsum", operands, equation=node["equation"])),
    "Gemm": in_float32(gemm),
    "MatMul": in_float32(lambda node, a, b: matmul(a, b)),
}
