"""The operators that draw random numbers, which are not torch's. Under `torch.compile` they run in torch instead."""

from collections.abc import Sequence

from tvmlite._frontends.common.axes import pick
from tvmlite._frontends.common.building import apply, cast, constant, full
from tvmlite._frontends.torch.promotion import computing_dtype, widened
from tvmlite._frontends.torch.view import NodeView, Table, Unsupported
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size


def _drawn(distribution: str, node: NodeView, sizes: Sequence[Size], element: str) -> Expr:
    if node.number is None:
        raise Unsupported("in a loop")
    key = apply("random.fold_in", pick(call("random.of_call"), 0), constant(node.number))
    return apply(f"random.{distribution}", key, shape=tuple(sizes), dtype=element)


def uniform(node: NodeView, *_: object) -> Expr:
    return _drawn("uniform", node, node.shape, node.dtype)


def normal(node: NodeView, *_: object) -> Expr:
    return _drawn("normal", node, node.shape, computing_dtype(node.dtype))


def permutation(node: NodeView, *_: object) -> Expr:
    return apply("argsort", _drawn("uniform", node, node.shape, "float64"), dtype="int64")


def dropout(node: NodeView, x: Expr, rate: float, is_training: bool | None) -> tuple[Expr, Expr]:
    if rate == 0 or is_training is False:
        return x, full(shape(x), True, "bool")
    wide = widened(x, node.dtype)
    is_kept = apply("greater_equal", _drawn("uniform", node, shape(x), "float32"), rate)
    return apply("multiply", wide * cast(is_kept, dtype(wide)), 0 if rate == 1 else 1 / (1 - rate)), is_kept


CONVERTERS: Table = {
    **dict.fromkeys(("rand.default", "rand_like.default"), uniform),
    **dict.fromkeys(("randn.default", "randn_like.default"), normal),
    "native_dropout": dropout,
    "randperm.default": permutation,
}
