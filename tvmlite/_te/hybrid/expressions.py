"""The expressions of a hybrid script. What is known while parsing stays a Python value; the rest becomes IR."""

import ast
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir import intrinsics
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import BufferLoad, Constant, IntImm, PrimExpr, StringImm
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.operators import as_expr, as_index, cast, logical_and, logical_not, logical_or, maximum, minimum
from tvmlite._core.ir.protocols import ExprProxy
from tvmlite._targets.target import Target

LOOPS = ("range", "unroll", "parallel", "vectorize", "const_range", "bind")
CASTS = (
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "bool"),
)
Scalar = int | float | PrimExpr
# A bool if it is known while parsing.
Truth = bool | PrimExpr


class Array(NamedTuple):
    """A tensor of the script, with the indices that it has been given so far."""

    buffer: Buffer
    indices: tuple[PrimExpr, ...] = ()

    @property
    def shape(self) -> list[PrimExpr]:
        return self.buffer.shape[len(self.indices) :]

    @property
    def dtype(self) -> str:
        return self.buffer.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def at(self, index: object) -> "Array":
        items = index if isinstance(index, list) else [index]
        if any(isinstance(item, slice) for item in items):
            raise TVMValueError(f"tensor {self.buffer.name!r} is read and written one element at a time, got a slice")
        indices = (*self.indices, *(as_index(scalar(item)) for item in items))
        if len(indices) > len(self.buffer.shape):
            raise TVMValueError(
                f"tensor {self.buffer.name!r} needs {len(self.buffer.shape)} indices, got {len(indices)}"
            )
        return Array(self.buffer, indices)


def scalar(value: object) -> Scalar:
    """Return a number or an expression as it is, and a tensor of rank 0 as its element."""
    if isinstance(value, Array):
        return BufferLoad(value.buffer, value.indices)
    if not isinstance(value, Scalar):
        raise TVMValueError(f"expected a number, got {type(value).__name__}")
    return value


def constant_index(value: object, role: str) -> int:
    if not isinstance(value, int | IntImm):
        raise TVMValueError(f"{role} must be an integer that is known while parsing, got {value}; try const_range")
    return int(value)


def truth(value: object) -> Truth:
    """Return a condition as a Python bool if it is known, and otherwise as a bool expression."""
    value = scalar(value) if isinstance(value, Array) else value
    if not isinstance(value, PrimExpr) or isinstance(value, Constant):
        return bool(value)
    return value if value.type.is_bool else value != 0


def _both(a: Truth, b: Truth) -> Truth:
    if isinstance(a, bool):
        return a and b
    # The left side may guard a read on the right.
    return logical_and(a, b) if is_pure(as_expr(b)) else intrinsics.if_then_else(a, b, False)


def _either(a: Truth, b: Truth) -> Truth:
    if isinstance(a, bool):
        return a or b
    return logical_or(a, b) if is_pure(as_expr(b)) else intrinsics.if_then_else(a, True, b)


def _power(x: Scalar, y: Scalar) -> Scalar:
    if not isinstance(x, PrimExpr) and not isinstance(y, PrimExpr):
        return x**y
    if as_expr(x).type.is_integer and isinstance(y, int | IntImm) and 0 <= int(y) <= 64:
        return reduce(operator.mul, [x] * int(y), cast(1, as_expr(x).type))
    return intrinsics.power(_as_float(x), y)


def _as_float(x: Scalar) -> Scalar:
    return x if as_expr(x).type.is_float else cast(x, "float32")


def _extreme(plain: Callable[..., Scalar], symbolic: Callable[[Scalar, Scalar], Scalar], *values: Scalar) -> Scalar:
    return reduce(symbolic, values) if any(isinstance(value, PrimExpr) for value in values) else plain(values)


def threads_of_block(allow_none: bool = True) -> int:
    """Return the most threads that a block of the current target has."""
    return (Target.current(allow_none) or Target("llvm")).max_num_threads


def _float_function(name: str) -> Callable[[Scalar], PrimExpr]:
    return lambda x: getattr(intrinsics, name)(_as_float(x))


_FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    **{name: _float_function(name) for name in ("sqrt", "rsqrt", "log", "exp", "tanh", "sigmoid")},
    **{dtype: partial(cast, dtype=dtype) for dtype in CASTS},
    "min": partial(_extreme, min, minimum),
    "max": partial(_extreme, max, maximum),
    "abs": intrinsics.abs,
    "power": _power,
    "popcount": intrinsics.popcount,
    "round": intrinsics.round,
    "ceil_div": intrinsics.ceildiv,
    "max_num_threads": threads_of_block,
    "likely": lambda condition: intrinsics.likely(truth(condition)),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: _power,
    ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Is: operator.is_, ast.IsNot: operator.is_not,
    ast.USub: operator.neg, ast.UAdd: lambda x: x, ast.Invert: operator.invert,
}  # fmt: skip


def apply(op: ast.AST, *operands: Any) -> Any:
    """Return the result of a Python operator."""
    if type(op) not in _OPERATORS:
        raise TVMValueError(f"a script cannot use the operator {type(op).__name__}")
    if not isinstance(op, ast.Is | ast.IsNot):
        operands = tuple(scalar(operand) if isinstance(operand, Array) else operand for operand in operands)
    if isinstance(op, ast.Eq | ast.NotEq) and all(isinstance(operand, list) for operand in operands):
        # Python would take each `a == b` of two expressions as a truth value.
        same = _lists_are_equal(*operands)
        return same if isinstance(op, ast.Eq) else _negation(same)
    return _OPERATORS[type(op)](*operands)


def _lists_are_equal(these: list[object], those: list[object]) -> Truth:
    if len(these) != len(those):
        return False
    return reduce(_both, [True, *(truth(apply(ast.Eq(), a, b)) for a, b in zip(these, those))])


def _negation(value: object) -> Truth:
    test = truth(value)
    return not test if isinstance(test, bool) else logical_not(test)


class Evaluator(ast.NodeVisitor):
    """Gives the value of an expression. A subclass says what names mean, and makes tensors."""

    def lookup(self, name: str) -> Any:
        raise NotImplementedError

    def adopt(self, value: object) -> Any:
        """Return a value from outside the script in the form that the script uses."""
        if isinstance(value, list | tuple | range):
            return [self.adopt(item) for item in value]
        if isinstance(value, StringImm):
            return value.value
        return as_expr(value) if isinstance(value, numpy.number | numpy.bool_ | ExprProxy) else value

    def call(self, callee: ast.expr, args: list[Any], keywords: dict[str, Any]) -> Any:
        """Return the result of a call that makes tensors."""
        raise NotImplementedError

    def generic_visit(self, node: ast.AST) -> Any:
        raise TVMValueError(f"a script cannot use {ast.unparse(node).splitlines()[0]!r} ({type(node).__name__})")

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        return self.lookup(node.id)

    def visit_List(self, node: ast.List | ast.Tuple) -> list[Any]:
        return [self.visit(item) for item in node.elts]

    visit_Tuple = visit_List

    def visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*(None if part is None else self.visit(part) for part in (node.lower, node.upper, node.step)))

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        if isinstance(owner, Array) and node.attr not in ("shape", "dtype", "ndim"):
            raise TVMValueError(f"a tensor in a script has shape, dtype and ndim, got {node.attr!r}")
        return self.adopt(getattr(owner, node.attr))

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        owner, index = self.visit(node.value), self.visit(node.slice)
        if isinstance(owner, Array):
            part = owner.at(index)
            return part if part.ndim else scalar(part)
        for item in index if isinstance(index, list) else [index]:
            owner = owner[item if isinstance(item, slice | str) else constant_index(item, "the index of a list")]
        return self.adopt(owner)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return apply(node.op, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = self.visit(node.operand)
        return _negation(operand) if isinstance(node.op, ast.Not) else apply(node.op, operand)

    def visit_Compare(self, node: ast.Compare) -> Truth:
        values = [self.visit(operand) for operand in (node.left, *node.comparators)]
        return reduce(_both, map(truth, map(apply, node.ops, values, values[1:])))

    def visit_BoolOp(self, node: ast.BoolOp) -> Truth:
        is_and = isinstance(node.op, ast.And)
        combine = _both if is_and else _either
        result: Truth = is_and
        for operand in node.values:
            test = truth(self.visit(operand))
            result = combine(result, test)
            if test is (not is_and):
                break
        return result

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        test = truth(self.visit(node.test))
        if isinstance(test, bool):
            return self.visit(node.body if test else node.orelse)
        return intrinsics.if_then_else(test, scalar(self.visit(node.body)), scalar(self.visit(node.orelse)))

    def visit_Call(self, node: ast.Call) -> Any:
        args = [self.visit(argument) for argument in node.args]
        keywords = {str(keyword.arg): self.visit(keyword.value) for keyword in node.keywords}
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        if name == "len":
            (sized,) = args
            return sized.shape[0] if isinstance(sized, Array) else len(sized)
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](*map(scalar, args), **keywords)
        return self.call(node.func, args, keywords)
