"""The elements of small tensors, as constants or as expressions over sizes, worked out without generating code.

The definitions of the operators are evaluated with the core's constant folding, so the answers are the kernels'.
A formula over sizes is exact, while data wraps: where the two may differ, the formula wraps too, or there is none.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod
from typing import Any, TypeGuard

import numpy

from tvmlite._core.arith.analyzer import Analyzer, ConstIntBound
from tvmlite._core.arith.indices import assuming
from tvmlite._core.array_types import is_in_numpy
from tvmlite._core.ir import expr as tir
from tvmlite._core.ir import operators
from tvmlite._core.ir.intrinsics import select
from tvmlite._core.ir.node import Node, NodeMap, children_of
from tvmlite._core.ir.operators import as_index, cast, const, is_const
from tvmlite._core.ir.walk import collect, post_order
from tvmlite._graph.ir.definitions import Application
from tvmlite._graph.ir.infer_types import application_of, definition_of, type_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Tuple, TupleGetItem, is_operator_call
from tvmlite._graph.ir.types import TensorType
from tvmlite._ops.base.dtypes import fits
from tvmlite._te.operations import ComputeOp
from tvmlite._te.tensor import Tensor, post_order_ops

MAX_ELEMENTS = 64
_BITS_OF_A_COUNT = 40
# The elements of a tensor in C order. One that is not known is None.
Elements = list[Any]
# The values of the variables of a stage.
_Point = dict[tir.Var, Any]

_OPERATORS: dict[type, Callable[..., tir.PrimExpr]] = {
    tir.Add: operator.add,
    tir.Sub: operator.sub,
    tir.Mul: operator.mul,
    tir.Div: operators.truncdiv,
    tir.Mod: operators.truncmod,
    tir.FloorDiv: operator.floordiv,
    tir.FloorMod: operator.mod,
    tir.Min: operators.minimum,
    tir.Max: operators.maximum,
    tir.EQ: operator.eq,
    tir.NE: operator.ne,
    tir.LT: operator.lt,
    tir.LE: operator.le,
    tir.GT: operator.gt,
    tir.GE: operator.ge,
    tir.And: operators.logical_and,
    tir.Or: operators.logical_or,
    tir.Not: operators.logical_not,
    tir.Select: select,
}


def known_values(expr: Expr) -> list[Any] | None:
    """Return the elements of a small tensor in C order, as numbers and size expressions, or None if any is unknown."""
    if not isinstance(type_of(expr), TensorType):
        return None
    if not hasattr(expr, "_known"):
        for node in collect(expr, Expr, stop=lambda node: not _needs_operands(node)):
            if not hasattr(node, "_known"):
                node._known = _derive(node)
    elements = expr._known[0]
    if elements is None or any(element is None for element in elements):
        return None
    return [element.value if isinstance(element, tir.Constant) else element for element in elements]


def known_array(expr: Expr) -> numpy.ndarray | None:
    """Return the value of a constant, or of a small tensor whose elements are known numbers."""
    if isinstance(expr, Constant):
        return expr.array
    values = known_values(expr)
    if values is None or any(isinstance(value, tir.PrimExpr) for value in values):
        return None
    return numpy.array(values, expr.checked_type.dtype).reshape(expr.checked_type.sizes)


def _is_small(shape: Sequence[Any]) -> bool:
    return all(isinstance(size, tir.IntImm) for size in shape) and prod(max(int(n), 1) for n in shape) <= MAX_ELEMENTS


def _can_evaluate(node: Node) -> TypeGuard[Call]:
    if not is_operator_call(node):
        return False
    definition = definition_of(node)
    return (
        definition.sizes is None
        and not definition.requirements
        and all(_is_small(tensor.shape) and is_in_numpy(tensor.dtype) for tensor in node.checked_type.tensors())
        and all(_is_small(definition.inputs[position].shape) for position in definition.inputs_read)
    )


def _needs_operands(node: Node) -> bool:
    is_new = isinstance(node, Expr) and not hasattr(node, "_known")
    return is_new and (isinstance(node, Tuple | TupleGetItem) or _can_evaluate(node))


def _derive(node: Expr) -> list[Elements | None]:
    """Return the elements of each tensor in the value of `node`."""
    kind = type_of(node)
    if isinstance(node, Constant) and _is_small(kind.shape) and is_in_numpy(kind.dtype):
        return [[const(value, kind.dtype) for value in node.array.ravel().tolist()]]
    if isinstance(node, Tuple):
        return [elements for field in node.fields if isinstance(field, Expr) for elements in field._known]
    if isinstance(node, TupleGetItem):
        return node.tuple_value._known[type_of(node.tuple_value).field_slice(node.index)]
    return _evaluate_call(node) if _can_evaluate(node) else [None] * len(kind.tensors())


def _evaluate_call(call: Call) -> list[Elements | None]:
    application = application_of(call)
    definition, given = application.definition, [elements for argument in call.args for elements in argument._known]
    evaluator = _Evaluator(application, dict(zip(definition.inputs, given)))
    if all(given[position] is not None for position in definition.inputs_read):
        for op in post_order_ops([output.op for output in definition.outputs]):
            if isinstance(op, ComputeOp) and _is_small([axis.dom.extent for axis in op.root_axes()]):
                rows = [evaluator.body(op, point) for point in evaluator.points(op.axis, {})]
                evaluator.tensors |= {op.output(i): [row[i] for row in rows] for i in range(op.num_outputs)}
    return [evaluator.tensors.get(output) for output in definition.outputs]


def _may_overflow(node: Node, operands: list[tir.PrimExpr]) -> bool:
    if isinstance(node, tir.Cast):
        # A size that does not fit is refused where it becomes data.
        return not node.value.type.is_index and node.value.type.bits > node.type.bits > 1
    if isinstance(node, tir.Div | tir.FloorDiv):
        return is_const(operands[1], -1)
    return isinstance(node, tir.Add | tir.Sub | tir.Mul)


def _fits_int64(formula: tir.PrimExpr) -> bool:
    """Return whether a formula stays in range for the sizes of any tensor that memory can hold."""
    analyzer, sizes = Analyzer(), collect(formula, tir.Var)
    for size in sizes:
        analyzer.update(size, ConstIntBound(0, 2 ** (_BITS_OF_A_COUNT // len(sizes))))
    bound = analyzer.const_int_bound(formula)
    return max(-bound.min_value, bound.max_value) < 2**62


class _Evaluator:
    """Evaluates the stages of one definition."""

    def __init__(self, application: Application, tensors: dict[Tensor, Elements | None]) -> None:
        self.sizes, self.tensors, self.analyzer = application.originals, tensors, Analyzer()

    def points(self, axes: Sequence[Any], outer: _Point) -> Iterator[_Point]:
        for index in product(*(range(int(axis.dom.extent)) for axis in axes)):
            yield outer | {axis.var: axis.dom.min + position for axis, position in zip(axes, index)}

    def body(self, op: ComputeOp, point: _Point) -> Elements:
        reduction: Any = op.body[0]
        if not op.is_reduction:
            return [self.value(value, point) for value in op.body]
        combiner = reduction.combiner
        totals = [self.value(start, point) for start in reduction.init or combiner.identity_element]
        for inner in self.points(reduction.axis, point):
            included = self.value(reduction.condition, inner)
            if not isinstance(included, tir.IntImm):
                return [None] * op.num_outputs
            if included.value:
                terms = [self.value(source, inner) for source in reduction.source]
                operands = dict(zip([*combiner.lhs, *combiner.rhs], [*totals, *terms]))
                totals = [self.value(result, operands) for result in combiner.result]
        return [totals[value.value_index] for value in op.body]  # type: ignore[attr-defined]

    def value(self, root: tir.PrimExpr, point: _Point) -> Any:
        values: NodeMap = NodeMap()
        for node in post_order(root):
            values[node] = self._node(node, [values[child] for child in children_of(node)], point)
        return values[root]

    def _node(self, node: Any, operands: Elements, point: _Point) -> Any:
        if isinstance(node, tir.Constant):
            return node
        if isinstance(node, tir.Var):
            return point[node] if node in point else self.sizes.get(node)
        callee = node.op.name if type(node) is tir.Call else None
        kind = tir.Select if callee == "tir.if_then_else" else type(node)
        if kind is tir.Select and isinstance(operands[0], tir.IntImm):
            return operands[1] if operands[0].value else operands[2]
        if callee == "tir.checked":
            return operands[2] if isinstance(operands[0], tir.IntImm) and operands[0].value else None
        if any(operand is None for operand in operands):
            return None
        if kind is tir.ProducerLoad:
            return self._load(node.producer, operands)
        if kind is not tir.Cast and kind not in _OPERATORS:
            return None
        if all(isinstance(operand, tir.Constant) for operand in operands):
            return cast(operands[0] if kind is tir.Cast else _OPERATORS[kind](*operands), node.type)
        return self._symbolic(node, kind, operands)

    def _symbolic(self, node: tir.PrimExpr, kind: type, operands: list[tir.PrimExpr]) -> tir.PrimExpr | None:
        if any(part.type.name not in ("bool", "int32", "int64") for part in (node, *operands)):
            return None
        exact = [operand if operand.type.is_bool else as_index(operand) for operand in operands]
        may_overflow = not node.type.is_index and _may_overflow(node, exact)
        in_int32 = exact if may_overflow and kind is not tir.Cast else []
        if may_overflow and node.type.bits == 32 and kind in (tir.Add, tir.Sub, tir.Mul):
            # Wrapping once, at the end, gives the same, and lets terms cancel.
            exact = list(map(self._unwrapped, exact))
        if kind is not tir.Cast:
            result = _OPERATORS[kind](*exact)
        elif exact[0].type.is_bool == node.type.is_bool:
            result = exact[0]
        else:
            result = exact[0] != 0 if node.type.is_bool else select(exact[0], as_index(1), as_index(0))
        result = self.analyzer.simplify(result)
        if isinstance(result, tir.Constant):
            return cast(result, node.type)
        if not may_overflow:
            return result
        if not _fits_int64(result):
            return None
        return result if node.type.bits == 64 else self._wrapped(result, in_int32)

    def _wrapped(self, formula: tir.PrimExpr, in_int32: list[tir.PrimExpr]) -> tir.PrimExpr:
        """Return a formula as int32 holds it, given that each size fits that type, and each of `in_int32` too."""
        sizes = collect(formula, tir.Var)
        facts = [*(size >= 0 for size in sizes), *(fits(value, "int32") for value in (*sizes, *in_int32))]
        with assuming(self.analyzer, facts):
            if self.analyzer.can_prove(fits(formula, "int32")):
                return formula
        return self.analyzer.simplify((formula + as_index(2**31)) % as_index(2**32) - as_index(2**31))

    def _unwrapped(self, value: tir.PrimExpr) -> tir.PrimExpr:
        """Undo `_wrapped`."""
        shifted = self.analyzer.simplify(value + as_index(2**31))
        if isinstance(shifted, tir.FloorMod) and is_const(shifted.b, 2**32):
            return shifted.a - as_index(2**31)
        return value

    def _load(self, tensor: Tensor, index: Elements) -> Any:
        elements, offset = self.tensors.get(tensor), 0
        if elements is None:
            return None
        for position, extent in zip(index, TensorType(tensor.shape).concrete_shape):
            if not (isinstance(position, tir.IntImm) and 0 <= position.value < extent):
                return None
            offset = offset * extent + position.value
        return elements[offset]
