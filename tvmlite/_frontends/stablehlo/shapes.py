"""Converters of the operations that make tensors, or change their shapes."""

from collections.abc import Sequence

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import broadcast_to, has_shape, reshape, reverse, transpose
from tvmlite._frontends.common.building import cast, constant, is_same, rank
from tvmlite._frontends.mlir.elements import Elements, from_lists
from tvmlite._frontends.mlir.syntax import DTYPES, Ranked, Scalar
from tvmlite._frontends.stablehlo.types import require_one_dtype
from tvmlite._frontends.stablehlo.view import OpView, Table
from tvmlite._graph.ir.build import call, shape, size_tensor
from tvmlite._graph.ir.nodes import Call, Constant, Expr, is_operator_call
from tvmlite._ops.base.registry import Size

_PAD_WIDTHS = ("edge_padding_low", "edge_padding_high", "interior_padding")


def zeros(sizes: Sequence[Size], element: str) -> Expr:
    return broadcast_to(cast(constant(False), element), sizes)


def _broadcast_in_dim(op: OpView, x: Expr, sizes: Sequence[Size]) -> Expr:
    axes = op.axes("broadcast_dimensions", len(sizes), rank(x))
    # An iota stays one, so that a sort can tell it.
    if isinstance(x, Call) and is_operator_call(x, "create.iota") and has_shape(x, [sizes[axis] for axis in axes]):
        return call("create.iota", shape=sizes, axis=axes[x.attrs.axis], dtype=x.attrs.dtype)
    own, first = dict(zip(axes, shape(x))), min(axes, default=len(sizes))
    ordered = transpose(x, *sorted(range(rank(x)), key=axes.__getitem__))
    return broadcast_to(reshape(ordered, [own.get(axis, 1) for axis in range(first, len(sizes))]), sizes)


def _literal(literal: Elements, sizes: Sequence[Size]) -> Expr:
    return broadcast_to(cast(Constant(literal.array), DTYPES[literal.type.element]), sizes)


def _constant(op: OpView) -> Expr:
    if isinstance(op.result, Scalar) and not isinstance(op.attributes.get("value"), Elements):
        return _filled(op, ())
    literal = op.get("value", Elements, "a dense constant")
    return _literal(literal, literal.whole().shape)


def _filled(op: OpView, sizes: Sequence[Size]) -> Expr:
    value = op.attributes.get("value")
    if not isinstance(value, int | float):
        raise TVMValueError("the attribute value must be a number")
    # An infinity or a NaN is written as its bits.
    text = hex(value) if isinstance(value, int) else repr(value)
    return _literal(from_lists(text, Ranked((), op.result.element)), sizes)


def _iota(op: OpView, sizes: Sequence[Size]) -> Expr:
    return call("create.iota", shape=sizes, axis=op.axis("iota_dimension", len(sizes)), dtype=op.dtype)


def _output_shape(op: OpView, sizes: Expr) -> list[Size]:
    """Return the shape that an operand gives for the result, with the sizes that its type states."""
    pairs = zip(op.sizes(sizes, len(op.result.shape)), op.result.shape)
    return [size if stated is None or isinstance(size, int) else stated for size, stated in pairs]


def dynamic_reshape(op: OpView, x: Expr, output_shape: Expr) -> Expr:
    sizes = _output_shape(op, output_shape)
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise TVMValueError(f"sizes must not be negative, got {sizes}")
    return reshape(x, sizes)


def _concatenate(op: OpView, first: Expr, *others: Expr) -> Expr:
    axis = op.axis("dimension", rank(first))
    return call("concatenate", [first, *others], axis=axis) if others else first


def pad(x: Expr, value: Expr, low: Sequence[Size], high: Sequence[Size], interior: Sequence[Size]) -> Expr:
    require_one_dtype(x, value)
    if all(is_same(width, 0) for width in (*low, *high, *interior)):
        return x
    return call("padding.interior", x, value, low=low, high=high, interior=interior)


CONVERTERS: Table = {
    **dict.fromkeys(("constant", "arith.constant", "chlo.constant", "tf.Const"), _constant),
    "broadcast": lambda op, x: broadcast_to(x, [*op.integers("broadcast_sizes"), *shape(x)]),
    "broadcast_in_dim": lambda op, x: _broadcast_in_dim(op, x, op.static_shape),
    "chlo.constant_like": lambda op, x: _filled(op, shape(x)),
    "concatenate": _concatenate,
    "dynamic_broadcast_in_dim": lambda op, x, sizes: _broadcast_in_dim(op, x, _output_shape(op, sizes)),
    "dynamic_iota": lambda op, sizes: _iota(op, _output_shape(op, sizes)),
    "dynamic_pad": lambda op, x, value, a, b, c: pad(x, value, *(op.sizes(widths, rank(x)) for widths in (a, b, c))),
    "dynamic_reshape": dynamic_reshape,
    "get_dimension_size": lambda op, x: size_tensor([shape(x)[op.axis("dimension", rank(x))]], "int32", ()),
    "iota": lambda op: _iota(op, op.static_shape),
    "pad": lambda op, x, value: pad(x, value, *(op.integers(name, rank(x)) for name in _PAD_WIDTHS)),
    "reshape": lambda op, x: reshape(x, op.static_shape),
    "reverse": lambda op, x: reverse(x, op.axes("dimensions", rank(x))),
    "transpose": lambda op, x: transpose(x, *op.axes("permutation", rank(x), rank(x))),
}
