"""Recognise the layers that exporters spell out in small operators. As one operator, each is one fast kernel."""

import math

from tvmlite._frontends.common.building import apply, rank
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.nodes import Call, Constant, Expr, commutes, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph


def recognise_idioms(graph: Expr) -> Expr:
    """Return `graph` with layer normalization and GELU as single calls."""

    def recognise(node: Expr) -> Expr | None:
        if not is_operator_call(node, "add", "multiply", "divide") or dtype(node) not in ("float32", "float64"):
            return None
        return _gelu(node) or _layer_norm(node)

    return rewrite_graph(graph, recognise)


def _operands(node: Expr | None, name: str) -> list[list[Expr]]:
    """Return the operands of `node` if it calls `name`, in both orders if that makes no difference."""
    if not isinstance(node, Call) or not is_operator_call(node, name):
        return []
    return [node.args, node.args[::-1]] if commutes(node) else [node.args]


def _number(node: Expr) -> float | None:
    """Return the value of a constant scalar."""
    return float(node.array.item()) if isinstance(node, Constant) and node.array.shape in ((), (1,)) else None


def _scaled(node: Expr, depth: int) -> tuple[float, list[Expr]]:
    """Return a product as its constant factor and its other factors."""
    if (value := _number(node)) is not None:
        return value, []
    if depth:
        for a, b in _operands(node, "multiply"):
            (first, these), (second, those) = _scaled(a, depth - 1), _scaled(b, depth - 1)
            return first * second, these + those
        for a, b in _operands(node, "divide"):
            if divisor := _number(b):
                factor, others = _scaled(a, depth - 1)
                return factor / divisor, others
    return 1.0, [node]


def _gelu(node: Expr) -> Expr | None:
    """Match x * (1 + erf(x / sqrt(2))) / 2, with the factors in any order."""
    half, factors = _scaled(node, depth=2)
    if half != 0.5 or len(factors) != 2:
        return None
    for x, total in factors, factors[::-1]:
        for one, error_function in _operands(total, "add"):
            for (argument,) in _operands(error_function, "erf"):
                scale, scaled = _scaled(argument, depth=1)
                is_x_by_root_2 = scaled == [x] and math.isclose(scale, 0.5**0.5, rel_tol=1e-6)
                if _number(one) == 1 and is_x_by_root_2 and rank(x) == rank(node):
                    return apply("nn.gelu", x)
    return None


def _averaged(node: Expr) -> Expr | None:
    """Return x if `node` is its mean along the last axis."""
    if not isinstance(node, Call) or not is_operator_call(node, "mean"):
        return None
    return node.args[0] if node.attrs.keepdims and tuple(node.attrs.axis) == (rank(node) - 1,) else None


def _standardized(node: Expr) -> tuple[Expr, float] | None:
    """Match d / sqrt(mean(d * d) + epsilon), where d is x - mean(x), and return x and epsilon."""
    for centred, deviation in _operands(node, "divide"):
        for (x, mean), (total,) in zip(_operands(centred, "subtract"), _operands(deviation, "sqrt")):
            for variance, offset in _operands(total, "add"):
                for factors in _operands(_averaged(variance), "multiply"):
                    # Some exporters subtract the mean twice, once for each use.
                    is_square = all([x, mean] in _operands(factor, "subtract") for factor in factors)
                    if is_square and _averaged(mean) is x and (epsilon := _number(offset)) is not None:
                        return x, epsilon
    return None


def _layer_norm(node: Expr) -> Expr | None:
    """Match a standardized tensor, times a vector, plus a vector."""
    for scaled, beta in _operands(node, "add"):
        for standard, gamma in _operands(scaled, "multiply"):
            if (found := _standardized(standard)) and shape(gamma) == shape(beta) == shape(standard)[-1:]:
                return apply("nn.layer_norm", found[0], gamma, beta, epsilon=found[1])
    return None
