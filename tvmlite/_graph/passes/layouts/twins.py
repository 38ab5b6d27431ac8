"""Carries a new order of axes from one call through the calls that follow it.

Such a call gets a twin in the new order, and stands itself for that twin transposed back. Only the transposes that
something reads remain in the graph.

    %1 = transpose(%0, axes=[0, 3, 1, 2])       %1 = nn.relu(%0)
    nn.relu(%1)                                 transpose(%1, axes=[0, 3, 1, 2])
"""

from tvmlite._graph.ir.build import call, shape
from tvmlite._graph.ir.infer_types import operator_of, type_of
from tvmlite._graph.ir.nodes import Call, Expr, Tuple, is_operator_call
from tvmlite._graph.ir.types import TensorType
from tvmlite._graph.passes.fuse import Kind, kind_of
from tvmlite._graph.passes.layouts.pack_weights import untransposed

# For each axis of a twin, the axis of the original that it is.
Order = list[int]


def _in_one_step(value: Expr, order: Order | None = None) -> Expr:
    """Return `value` in `order`, as one transpose of what it is transposed from, or as none if they cancel."""
    source, axes = untransposed(value, order)
    return source if list(axes) == sorted(axes) else call("transpose", source, axes=axes)


class Twins:
    def __init__(self) -> None:
        self._twins: dict[Expr, tuple[Expr, Order]] = {}

    def __contains__(self, node: Expr) -> bool:
        return node in self._twins

    def restored(self, twin: Expr, order: Order) -> Expr:
        """Return `twin` in the original order."""
        original = call("transpose", twin, axes=[order.index(axis) for axis in range(len(order))])
        self._twins[original] = twin, order
        return original

    def of(self, operand: Expr, order: Order) -> Expr:
        """Return `operand` in `order`. One of a lower rank gets the axes that broadcasting would give it."""
        if operand in self._twins and self._twins[operand][1] == order:
            return self._twins[operand][0]
        missing = len(order) - len(shape(operand))
        if missing == len(order):
            return operand
        full = call("expand_dims", operand, axis=0, num_newaxis=missing) if missing else operand
        return _in_one_step(full, order)

    def follow(self, node: Call) -> Expr | None:
        """Return what stands for the call of an operator, if it can work on the twins of its operands."""
        if not node.args or node.attrs.size_sources:
            return None
        data, *others = node.args
        operands = data.fields if isinstance(data, Tuple) else node.args
        orders = [self._twins[operand][1] for operand in operands if operand in self._twins]
        if not orders or not isinstance(type_of(node), TensorType):
            return None
        if is_operator_call(node, "transpose"):
            return _in_one_step(node)
        if operator_of(node).ignores_order:
            return Call(node.op, [self._twins[data][0]], node.attrs)
        order = next((order for order in orders if len(order) == len(shape(node))), None)
        if order is None:
            return None
        operator, attributes = operator_of(node), node.attrs.as_dict()
        if operator.is_elementwise and kind_of(node) is Kind.ELEMENTWISE:
            return self.restored(call(node.op, *(self.of(x, order) for x in node.args), **attributes), order)
        is_moved = isinstance(data, Tuple) or (data in self._twins and self._twins[data][1] == order)
        permuted = operator.permute(attributes, order) if operator.permute and is_moved else None
        if permuted is None:
            return None
        moved = [self.of(field, order) for field in data.fields] if isinstance(data, Tuple) else self.of(data, order)
        return self.restored(call(node.op, moved, *others, **permuted), order)
