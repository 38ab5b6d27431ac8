"""Operators that sort, or search in what is sorted. Every sort is stable, and NaN is the greatest value."""

from tvmlite._frontends.common.axes import pick, reshape
from tvmlite._frontends.common.building import apply, cast, rank, size
from tvmlite._frontends.torch.converters.shapes import with_an_axis
from tvmlite._frontends.torch.view import NodeView, Table
from tvmlite._graph.ir.build import fields_of, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size

# So that their sum cannot wrap.
_MOST_REPEATS = 2**31 - 1


def _top_k(node: NodeView, x: Expr, k: Size, axis: int, largest: bool, is_sorted: bool = True) -> list[Expr]:
    if not rank(x):
        return [x, size_tensor([0], shape=())]
    return fields_of(apply("sorting.top_k", x, k=k, axis=axis, largest=largest))


def _sort(node: NodeView, x: Expr, axis: int, descending: bool) -> list[Expr | None]:
    if rank(x) and not node.wants(1):
        return [apply("sort", x, axis=axis, is_ascend=not descending), None]
    return [*_top_k(node, x, shape(with_an_axis(x))[axis], axis, descending)]


def _kth_value(node: NodeView, x: Expr, k: Size, axis: int, keepdim: bool) -> list[Expr]:
    last = size_tensor([size(k - 1)], shape=())
    return [reshape(pick(least, last, axis), node.shape) for least in _top_k(node, with_an_axis(x), k, axis, False)]


def _search(
    node: NodeView, sequence: Expr, values: Expr, out_int32: bool, right: bool, side: str | None = None,
    sorter: Expr | None = None,
) -> Expr:  # fmt: skip
    if sorter is not None:
        sequence = apply("gather", sequence, sorter, axis=-1)
    return apply("searchsorted", sequence, values, right=right or side == "right", out_dtype=node.dtype)


def _repeat_interleave(node: NodeView, repeats: Expr, output_size: Size | None) -> Expr:
    """Return each position of `repeats` as often as it says."""
    counts = apply("indexing.within", cast(repeats, "int64"), most=_MOST_REPEATS, what="each number of repeats")
    places = apply("dyn.arange", 0, apply("sum", counts), 1, dtype="int64")
    return apply("searchsorted", apply("cumsum", counts, axis=0), places, right=True)


CONVERTERS: Table = {
    "bucketize.Tensor": lambda node, values, boundaries, *options: _search(node, boundaries, values, *options),
    "kthvalue": _kth_value,
    "repeat_interleave.Tensor": _repeat_interleave,
    "searchsorted.Tensor": _search,
    "sort": _sort,
    "sort.stable": lambda node, x, stable, axis, descending: _sort(node, x, axis, descending),
    "topk": _top_k,
}
