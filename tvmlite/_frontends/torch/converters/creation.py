"""Tensors that are made from sizes and numbers. The node has their shape and dtype."""

from tvmlite._frontends.common.axes import positions
from tvmlite._frontends.common.building import at_least, cast, where
from tvmlite._frontends.torch.promotion import Operand, as_tensor
from tvmlite._frontends.torch.view import NodeView, Table
from tvmlite._graph.ir.build import call
from tvmlite._graph.ir.nodes import Expr


def filled(node: NodeView, value: Operand) -> Expr:
    element = as_tensor(value, node.dtype)
    return call("full", element, shape=node.shape, dtype=node.dtype) if node.shape else element


def sequence(node: NodeView, start: Operand = 0, step: Operand = 1) -> Expr:
    exact = "float64" if "float" in node.dtype else "int64"
    steps = positions(node.shape[0])
    if all(isinstance(x, int) for x in (start, step)) and (start, step) == (0, 1):
        return steps
    return as_tensor(start, exact) + cast(steps, exact) * as_tensor(step, exact)


def evenly_spaced(node: NodeView, start: Operand, end: Operand, *_: object) -> Expr:
    """As eager mode does, and torch's decomposition does not, round the ends first. Each half counts from its own."""
    first, last = (cast(as_tensor(x, node.dtype), "float64") for x in (start, end))
    (count,) = node.shape
    index, gaps = cast(positions(count), "float64"), as_tensor(at_least(1, count - 1), "float64")
    step = (last - first) / gaps
    is_early = index < as_tensor(at_least(1, count // 2), "float64")
    return where(is_early, first + step * index, last - step * (gaps - index))


# What torch leaves unset is zero here.
_ZEROS = (
    *("zeros", "zeros_like", "new_zeros", "zero", "_efficientzerotensor"),
    *("empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided", "empty_permuted"),
)

CONVERTERS: Table = {
    **dict.fromkeys(_ZEROS, lambda node, *_: filled(node, 0)),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), lambda node, *_: filled(node, 1)),
    **dict.fromkeys(("full", "full_like", "fill"), lambda node, like, value, *_: filled(node, value)),
    "arange.default": lambda node, *_: sequence(node),
    "arange.start": lambda node, start, *_: sequence(node, start),
    "arange.start_step": lambda node, start, end, step, *_: sequence(node, start, step),
    "linspace": evenly_spaced,
    "new_full": lambda node, like, sizes, value, *_: filled(node, value),
    "scalar_tensor": lambda node, value, *_: filled(node, value),
}
