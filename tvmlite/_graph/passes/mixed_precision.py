"""Runs products and convolutions on narrower floats, and the harmless operators after them too.

%0 = nn.dense(%x, %w)       %0 = nn.dense(cast(%x, "float16"), cast(%w, "float16"))
%1 = nn.relu(%0)            %1 = nn.relu(%0)
nn.softmax(%1)              nn.softmax(cast(%1, "float32"))
"""

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._graph.ir.infer_types import operator_of, type_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, Tuple, TupleGetItem, Var, is_operator_call
from tvmlite._graph.ir.traverse import Rebuilt, graph_nodes, operands, with_operands
from tvmlite._graph.ir.types import TensorType
from tvmlite._graph.passes.fuse import Kind, kind_of

# TVM's choice of the arithmetic that loses little in 16 bits. Nothing in a definition would tell it.
_HARMLESS = {
    *("add", "subtract", "multiply", "divide", "maximum", "minimum", "clip", "where", "sqrt", "sigmoid", "tanh"),
    *("nn.bias_add", "nn.relu", "nn.leaky_relu", "nn.prelu", "nn.batch_norm", "nn.pad", "concatenate", "split"),
    *(f"nn.{kind}_pool{rank}d" for kind in ("max", "avg", "global_max") for rank in (1, 2, 3)),
    *("transpose", "strided_slice", "take", "tile", "layout_transform"),
}


def _is_wide(node: Expr) -> bool:
    """Return whether a node holds only floats of 32 bits or more."""
    dtypes = [get_dtype(tensor.dtype) for tensor in type_of(node).tensors()]
    return bool(dtypes) and all(dtype.is_float and dtype.bits >= 32 for dtype in dtypes)


def _cast(value: Expr, dtypes: list[str]) -> Expr:
    """Convert a tensor, or each tensor of a flat tuple."""
    if isinstance(type_of(value), TensorType):
        return value.astype(dtypes[0])
    return Tuple([TupleGetItem(value, place).astype(dtype) for place, dtype in enumerate(dtypes)])


class _Narrower:
    """`done` keeps the type of each node. Where that is a cast from a narrow form, `narrow` has the form."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.done: Rebuilt = {}
        self.narrow: dict[Expr, Expr] = {}
        self._casts: dict[Expr, Expr] = {}

    def _narrowed(self, node: Expr) -> Expr:
        if node in self.narrow or not _is_wide(node):
            return self.narrow.get(node) or self.done[node]
        if isinstance(node, Tuple):
            return Tuple(map(self._narrowed, node.fields))
        return self._casts.setdefault(node, _cast(self.done[node], [self.dtype] * len(type_of(node).tensors())))

    def _follows(self, node: Call) -> bool:
        """Return whether the call is harmless, and all that it gets from other calls is narrow already."""
        if node.op.name not in _HARMLESS and (kind_of(node) is not Kind.VIEW or "dtype" in node.attrs):
            return False
        read = node.args if node.op.name in _HARMLESS else node.args[:1]  # A view takes only sizes from the others.
        values = [x for argument in read for x in (argument.fields if isinstance(argument, Tuple) else [argument])]
        computed = [x for x in values if _is_wide(x) and not isinstance(x, Var | Constant)]
        return bool(computed) and all(x in self.narrow for x in computed)

    def _narrow_form(self, node: Expr) -> Expr | None:
        if isinstance(node, TupleGetItem) and node.tuple_value in self.narrow:
            return TupleGetItem(self.narrow[node.tuple_value], node.index)
        if not is_operator_call(node) or not _is_wide(node):
            return None
        attrs = with_operands(node, self.done).attrs
        if "out_dtype" in operator_of(node).attributes and kind_of(node) is Kind.ANCHOR and _is_wide(node.args[0]):
            return Call(node.op, map(self._narrowed, node.args), attrs.as_dict() | {"out_dtype": self.dtype})
        return Call(node.op, map(self._narrowed, node.args), attrs) if self._follows(node) else None

    def visit(self, node: Expr) -> None:
        narrow = self._narrow_form(node) if operands(node) else None
        if narrow is None:
            self.done[node] = with_operands(node, self.done)
        else:
            self.narrow[node] = narrow
            self.done[node] = _cast(narrow, [tensor.dtype for tensor in type_of(node).tensors()])

    def result(self, node: Expr) -> Expr:
        """Return a node without the casts back."""
        if isinstance(node, Tuple):
            return Tuple(map(self.result, node.fields))
        return self.narrow.get(node) or self.done[node]


def to_mixed_precision(function: Function, dtype: str, keeps_result: bool) -> Function:
    """Parameters keep their types. A result that is computed narrow stays so, unless `keeps_result`."""
    narrower = _Narrower(dtype)
    for node in graph_nodes(function):
        narrower.visit(node)
    if keeps_result:
        return narrower.done[function]
    return Function(function.params, narrower.result(function.body), attrs=function.attrs)
