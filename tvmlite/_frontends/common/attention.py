"""Attention, and the heads that it works on."""

from typing import Any

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import reshape, transpose
from tvmlite._frontends.common.building import apply, cast, rank, size
from tvmlite._graph.ir.build import dtype, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size


def of_rank(x: Expr, name: str, *ranks: int) -> Expr:
    if rank(x) not in ranks:
        raise TVMValueError(f"{name} must have rank {' or '.join(map(str, ranks))}, got {rank(x)}")
    return x


def split_heads(x: Expr, heads: Size | None) -> Expr:
    """Return (batch, length, heads * depth) as (batch, heads, length, depth). A tensor of rank 4 is that already."""
    if rank(of_rank(x, "a tensor of heads", 3, 4)) == 4:
        return x
    batch, length, width = shape(x)
    if heads is None or (isinstance(heads, int) and (heads < 1 or (isinstance(width, int) and width % heads))):
        raise TVMValueError(f"the number of heads must divide the last size, {width}, got {heads}")
    return transpose(reshape(x, (batch, length, heads, size(width // heads))), 0, 2, 1, 3)


def join_heads(x: Expr) -> Expr:
    batch, heads, length, depth = shape(x)
    return reshape(transpose(x, 0, 2, 1, 3), (batch, length, size(heads * depth)))


def attend(query: Expr, key: Expr, value: Expr, scale: float | None, **options: Any) -> Expr:
    """Return `nn.attention`. Without a `scale` it takes that of the standard, 1 / sqrt(depth)."""
    depth = shape(query)[-1]
    if scale is None and isinstance(depth, int):
        scale = max(depth, 1) ** -0.5
    elif scale is None:
        query, scale = query * apply("rsqrt", cast(size_tensor([depth], shape=()), dtype(query))), 1.0
    return apply("nn.attention", query, key, value, scale=scale, **options)
