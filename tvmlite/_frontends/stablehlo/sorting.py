"""Converters of sorts and of the many spellings of top-k."""

from collections.abc import Sequence

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import broadcast_to
from tvmlite._frontends.common.building import is_same, rank
from tvmlite._frontends.stablehlo.regions import Body
from tvmlite._frontends.stablehlo.types import of_one_shape
from tvmlite._frontends.stablehlo.view import OpView, Table
from tvmlite._graph.ir.build import call, dtype, fields_of, shape
from tvmlite._graph.ir.nodes import Call, Expr, TupleGetItem, is_operator_call
from tvmlite._ops.base.registry import Size


def _sorted(op: OpView, operands: Sequence[Expr], axis: int, k: Size | None = None) -> Sequence[Expr]:
    """Return `operands` sorted by the comparator, or the first k along `axis`. The sort is always stable."""
    tensors = of_one_shape(operands)
    body = Body(op, op.body()).expect([dtype(x) for x in tensors for _ in "ab"], ["bool"])
    # The sort knows the positions, so a last operand that only carries them need not exist.
    last = tensors[-1]
    is_counter = isinstance(last, Call) and is_operator_call(last, "create.iota") and last.attrs.axis == axis
    count = max(len(tensors) - 1, 1) if is_counter and not any(body.used[-2:]) else len(tensors)
    # What the comparator reads from outside travels along as further operands.
    extra = body.captured
    left, right = body.params[: 2 * count : 2], body.params[1 : 2 * count : 2]
    results = call(
        "sorting.by_comparator",
        [*tensors[:count], *(broadcast_to(value, shape(last)) for value in extra)],
        before=body.function([*left, *extra, *right, *extra], single=True),
        axis=axis,
        positions_dtype=dtype(last) if count < len(tensors) else None,
        k=k,
    )
    return [*fields_of(results)[:count], *fields_of(results)[count + len(extra) :]]


def first_of_sort(op: OpView, x: Expr, limits: Sequence[Size]) -> Expr:
    """Return a tensor that equals `x` up to `limits`. If `x` comes from a sort, a top-k takes its place."""
    if not (isinstance(x, TupleGetItem) and is_operator_call(x.tuple_value, "sorting.by_comparator")):
        return x
    sort = x.tuple_value
    k = limits[sort.attrs.axis]
    if is_same(k, shape(x)[sort.attrs.axis]):
        return x
    # The values and the positions are sliced one after the other, and share the selection.
    selections = op.importer.selections.setdefault(sort, {})
    if k not in selections:
        selections[k] = call("sorting.by_comparator", *sort.args, **dict(sort.attrs.items()) | {"k": k})
    return TupleGetItem(selections[k], x.index)


def _static_top_k(op: OpView, x: Expr) -> Sequence[Expr]:
    if op.attributes.get("largest") is False:
        raise TVMValueError("only the largest values can be taken")
    # A custom call has k among attributes of its own, or only in the type of its result.
    stated = op.result.shape[-1] if op.result.shape else None
    return fields_of(call("hlo.top_k", x, k=op.group("mhlo.attributes", dict(op.attributes)).integer("k", stated)))


def _approximate_top_k(op: OpView, *operands: Expr) -> Sequence[Expr]:
    """Return the exact answer. The operands are the inputs, as many initial values, and then k if it is dynamic."""
    count = len(op.operation.results)
    if not count or len(operands) < 2 * count:
        raise TVMValueError(f"expected an input and an initial value for each result, got {len(operands)} operands")
    options = op.group("mhlo.backend_config" if "mhlo.backend_config" in op.attributes else "backend_config")
    axis = options.axis("reduction_dim", min(rank(operands[0]), len(op.result.shape)))
    k = op.sizes(operands[2 * count], 1)[0] if len(operands) > 2 * count else op.result.shape[axis]
    return _sorted(op, operands[:count], axis, options.integer("top_k") if k is None else k)


CONVERTERS: Table = {
    **dict.fromkeys(("chlo.top_k", "topk", "@mhlo.topk", "@TopK"), _static_top_k),
    **dict.fromkeys(("@ApproxTopK", "@stablehlo.dynamic_approx_top_k"), _approximate_top_k),
    "@stablehlo.dynamic_top_k": lambda op, x, k: fields_of(call("hlo.top_k", x, k=op.sizes(k, 1)[0])),
    "sort": lambda op, first, *others: _sorted(op, [first, *others], op.axis("dimension", rank(first), -1)),
    "tf.InTopKV2": lambda op, scores, targets, k: call("in_top_k", scores, targets, k),
}
