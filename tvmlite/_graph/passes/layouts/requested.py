"""Gives calls the layouts that a user asks for. The function keeps those of its parameters and its result.

nn.conv2d(%x, %w)           %0 = transpose(%x, axes=[0, 2, 3, 1])
                            %1 = transpose(%w, axes=[2, 3, 1, 0])
                            %2 = nn.conv2d(%0, %1, data_layout="NHWC", kernel_layout="HWIO")
                            transpose(%2, axes=[0, 3, 1, 2])
"""

from collections.abc import Callable, Mapping, Sequence

from tvmlite._core.arith.indices import product
from tvmlite._core.errors import TVMValueError
from tvmlite._graph.ir.build import call, shape
from tvmlite._graph.ir.infer_types import operator_of
from tvmlite._graph.ir.nodes import Call, Expr, Function, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._graph.passes.layouts.twins import Twins
from tvmlite._ops.base.registry import Arguments
from tvmlite._ops.base.shapes import proves
from tvmlite._ops.tensor.layouts import parse_layout

# The inputs that have a layout, besides the first: which of the attributes describes each.
_LAID_OUT_INPUTS = {"weight": "kernel_layout", "offset": "data_layout", "mask": "data_layout", "data2": "layout"}


def _data_attribute(attributes: Arguments) -> str:
    return "data_layout" if "data_layout" in attributes else "layout"


def _result_layout(attributes: Arguments) -> str | None:
    return attributes.get("out_layout") or attributes.get(_data_attribute(attributes))


def _is_reordering(old: str, new: str) -> bool:
    return old.isalpha() and sorted(old) == sorted(new)


def _moved(operand: Expr, old: str | None, new: str | None, twins: Twins) -> Expr:
    if old is None or new is None or old == new:
        return operand
    if _is_reordering(old, new):
        return twins.of(operand, [old.index(letter) for letter in new])
    return call("layout_transform", operand, src_layout=old, dst_layout=new)


def _would_pad(tensor: Expr, old: str | None, new: str | None) -> bool:
    """Return whether the blocks of the layout `new` may not divide the axes of `tensor`."""
    if old is None or new is None or old == new or new.isalpha():
        return False
    source, target = parse_layout(old), parse_layout(new)

    def divides(letter: str) -> bool:
        length = product(size for axis, size in zip(source, shape(tensor)) if axis.letter == letter)
        return proves(length % product(axis.factor or 1 for axis in target if axis.letter == letter) == 0)

    return not all(divides(axis.letter) for axis in target)


def _adapted(original: Call, replacement: Call, twins: Twins) -> Expr:
    """Return `replacement`, which names other layouts than its arguments have, with the moves to and from them."""
    old, new = original.attrs.as_dict(), replacement.attrs.as_dict()
    roles = [_data_attribute(old), *(_LAID_OUT_INPUTS.get(name, "") for name, *_ in operator_of(original).inputs[1:])]
    moves = [(x, old.get(role), new.get(role)) for x, role in zip(replacement.args, roles)]
    wanted, given = _result_layout(old), _result_layout(new)
    if any(_would_pad(*move) for move in [*moves, (original, wanted, given)]):
        return original  # The zeros that fill up a block would shift the groups, and stay in the result.
    arguments = [_moved(*move, twins) for move in moves]
    result = Call(replacement.op, [*arguments, *replacement.args[len(roles) :]], replacement.attrs)
    if wanted and given and wanted != given and _is_reordering(wanted, given):
        return twins.restored(result, [wanted.index(letter) for letter in given])
    return _moved(result, given, wanted, twins)


def change_layouts(function: Function, replace: Callable[[Call], Expr | None]) -> Function:
    """Replace calls with those that `replace` returns, which take the arguments in their old layouts."""
    twins = Twins()

    def change(node: Expr) -> Expr | None:
        if not is_operator_call(node):
            return None
        replacement = replace(node)
        if replacement is None:
            return twins.follow(node)
        return _adapted(node, replacement, twins) if is_operator_call(replacement) else replacement

    return rewrite_graph(function, change)


def _usual_kernel_layout(node: Call, data_layout: str) -> str:
    window = "".join(letter for letter in "DHW" if letter in data_layout)
    if "O" not in node.attrs.kernel_layout:
        return node.attrs.kernel_layout
    if data_layout.endswith("C"):
        groups = node.attrs.groups if "groups" in node.attrs else 1
        is_depthwise = 1 < groups == shape(node.args[0])[node.attrs.data_layout.index("C")]
        return window + ("OI" if is_depthwise else "IO")
    return ("IO" if "output_padding" in node.attrs else "OI") + window


def convert_layouts(function: Function, desired: Mapping[str, Sequence[str]]) -> Function:
    """`desired` has for an operator's name the layout of its data, and perhaps that of its weight, or "default"."""

    def replace(node: Call) -> Call | None:
        if node.op.name not in desired:
            return None
        attributes, (data, kernel, *_) = node.attrs.as_dict(), (*desired[node.op.name], "default")
        if _data_attribute(attributes) not in attributes:
            raise TVMValueError(f"ConvertLayout: {node.op.name} has no layout to convert")
        attributes[_data_attribute(attributes)] = data
        if "out_layout" in attributes:
            attributes["out_layout"] = ""
        if "kernel_layout" in attributes:
            attributes["kernel_layout"] = _usual_kernel_layout(node, data) if kernel == "default" else kernel
        return Call(node.op, node.args, attributes)

    return change_layouts(function, replace)
