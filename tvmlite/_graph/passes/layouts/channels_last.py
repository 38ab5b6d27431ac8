"""Keeps activations with their channels last from one convolution to the next, so that a vector holds channels.

Each node that follows a convolution gets a channels-last twin, and stands itself for that twin transposed back. Only
the transposes that something reads remain in the graph.

    %0 = nn.conv2d(%x, %w)      %0 = nn.conv2d(%x, %w, out_layout="NHWC")
    nn.relu(%0)                 %1 = nn.relu(%0)
                                transpose(%1, axes=[0, 3, 1, 2])
"""

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.infer_types import operator_of, type_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, Tuple, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._graph.ir.types import TensorType
from tvmlite._graph.passes.fuse import Kind, kind_of
from tvmlite._targets.target import Target

# With fewer channels, a vector is better filled along a row of the image.
_FEWEST_CHANNELS = 8
_LAST = {"NCW": "NWC", "NCHW": "NHWC", "NCDHW": "NDHWC"}


def _to_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def channels_last(function: Function, target: Target) -> Function:
    """Run the convolutions that have constant weights, and the operators between them, on channels-last data."""
    return function if target.machine.is_portable else rewrite_graph(function, _Mover().move)


class _Mover:
    def __init__(self) -> None:
        self.twins: dict[Expr, Expr] = {}

    def move(self, node: Expr) -> Expr | None:
        if not is_operator_call(node) or node.attrs.size_sources or not node.args:
            return None
        is_convolution = is_operator_call(node, "nn.conv1d", "nn.conv2d", "nn.conv3d")
        operands = node.args[0].fields if isinstance(node.args[0], Tuple) else node.args
        if not (is_convolution or any(operand in self.twins for operand in operands)):
            return None
        if not isinstance(type_of(node), TensorType):
            return None
        twin = self._convolution(node) if is_convolution else self._follower(node, len(shape(node)))
        if twin is None:
            return None
        rank = len(shape(twin))
        back = call("transpose", twin, axes=[0, rank - 1, *range(1, rank - 1)])
        self.twins[back] = twin
        return back

    def _has_twin(self, operand: Expr, rank: int) -> bool:
        return operand in self.twins and len(shape(operand)) == rank

    def _twin(self, operand: Expr, rank: int) -> Expr:
        if self._has_twin(operand, rank):
            return self.twins[operand]
        missing = rank - len(shape(operand))
        if missing == rank:
            return operand
        full = call("expand_dims", operand, axis=0, num_newaxis=missing) if missing else operand
        return call("transpose", full, axes=_to_last(rank))

    def _convolution(self, node: Call) -> Expr | None:
        (data, weight), attributes = node.args, node.attrs.as_dict()
        layout, channels = attributes["data_layout"], shape(node)[1]
        if layout not in _LAST or attributes["out_layout"] not in ("", None, layout):
            return None
        if not isinstance(weight, Constant) or not get_dtype(dtype(node)).is_float or channels < _FEWEST_CHANNELS:
            return None
        attributes["out_layout"] = _LAST[layout]
        # A plain convolution reads its input an element at a time, and so in either layout.
        if data in self.twins or attributes["groups"] > 1:
            data, attributes["data_layout"] = self._twin(data, len(layout)), _LAST[layout]
        return call(node.op, data, weight, **attributes)

    def _follower(self, node: Call, rank: int) -> Expr | None:
        operator, (data, *others) = operator_of(node), node.args
        if operator.is_elementwise and kind_of(node) is Kind.ELEMENTWISE:
            if not any(self._has_twin(operand, rank) for operand in node.args):
                return None
            return call(node.op, *(self._twin(operand, rank) for operand in node.args), **node.attrs.as_dict())
        if operator.permute is None or not (isinstance(data, Tuple) or self._has_twin(data, rank)):
            return None
        attributes = operator.permute(node.attrs.as_dict(), _to_last(rank))
        if attributes is None:
            return None
        moved = [self._twin(field, rank) for field in data.fields] if isinstance(data, Tuple) else self.twins[data]
        return call(node.op, moved, *others, **attributes)
