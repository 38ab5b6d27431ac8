"""Matrix products."""

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.building import apply, move_axis, rank, transpose
from tvmlite._frontends.onnx.node import Node, Table, in_float32
from tvmlite._graph.nodes import Expr


def matmul(a: Expr, b: Expr) -> Expr:
    """Return NumPy's matmul. One matrix on the right is a layer's weight, which dense takes as (out, in)."""
    return apply("nn.dense", a, transpose(b, 1, 0)) if rank(b) == 2 else apply("matmul", a, b)


def gemm(node: Node, a: Expr, b: Expr, c: Expr | None = None) -> Expr:
    def scaled(x: Expr, factor: float) -> Expr:
        return x if factor == 1 else apply("multiply", x, factor)

    if rank(b) != 2:
        raise TVMValueError(f"B must have rank 2, got {rank(b)}")
    rows = move_axis(a, -1, -2) if node["transA"] and rank(a) > 1 else a
    weight = b if node["transB"] else transpose(b, 1, 0)
    product = scaled(apply("nn.dense", rows, weight), node["alpha"])
    return product if c is None or node["beta"] == 0 else apply("add", product, scaled(c, node["beta"]))


CONVERTERS: Table = {
    "Einsum": in_float32(lambda node, *operands: apply("einsum", operands, equation=node["equation"])),
    "Gemm": in_float32(gemm),
    "MatMul": in_float32(lambda node, a, b: matmul(a, b)),
}
