"""Finds attention in the small operators that exporters spell it with, and makes it one call.

%0 = matmul(%q, transpose(reshape(expand(%k))))
%1 = nn.softmax(%0 / 8 + %bias)                         nn.attention(%q, %k, %v, %bias, scale=0.125, guard="nan")
matmul(where(isnan(%1), 0, %1), reshape(expand(%v)))
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from string import digits
from typing import NamedTuple

import numpy

from tvmlite._core.errors import TVMError
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, Tuple, is_operator_call
from tvmlite._graph.ir.traverse import Rebuilt, graph_nodes, operands, replace_parts, rewrite_graph
from tvmlite._graph.ir.types import TensorType
from tvmlite._graph.passes.fuse import is_view
from tvmlite._ops.base.dtypes import accumulator_dtype
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.shapes import same_size

_PRODUCTS = ("matmul", "nn.matmul", "nn.batch_matmul", "nn.dense", "einsum")
_STRETCHING = ("broadcast.expand", "broadcast_to", "tile", "repeat")
# No exporter puts more calls between the first product and the softmax, or between that and the second.
_MOST_STEPS = 12


def fuse_attention(function: Function) -> Function:
    """Replace each product, softmax and product whose scores and weights nothing else reads. Then spare them copies."""
    nodes = graph_nodes(function)
    if not any(is_operator_call(node, "nn.softmax", "nn.attention") for node in nodes):
        return function
    readers: dict[Expr, list[Expr]] = defaultdict(list)
    for node in nodes:
        for operand in operands(node):
            readers[operand].append(node)
    softmaxes = (node for node in nodes if is_operator_call(node, "nn.softmax"))
    found = {chain[-1]: chain for softmax in softmaxes if (chain := _chain_through(softmax, readers))}

    def fused(chain: list[Call], done: Rebuilt) -> Expr:
        try:
            return _as_one_call([done[node] for node in chain]) or done[chain[-1]]
        except TVMError:
            # The products broadcast in a way that the operator does not.
            return done[chain[-1]]

    return rewrite_graph(replace_parts(function, found, fused), _without_copies)


def _chain_through(softmax: Call, readers: dict[Expr, list[Expr]]) -> list[Call] | None:
    """Return the calls from a product, through `softmax`, to the next one. Nothing else needs what lies between."""
    before, after = [[softmax]], [softmax]
    for path in before:
        if is_operator_call(path[0], *_PRODUCTS):
            break
        if len(path) < _MOST_STEPS:
            own = (arg for arg in path[0].args if is_operator_call(arg) and len(readers[arg]) == 1)
            before.extend([arg, *path] for arg in own)
    else:
        return None
    while not is_operator_call(after[-1], *_PRODUCTS):
        following = [reader for reader in readers[after[-1]] if not _is_own_guard(reader, readers)]
        if len(following) == 1 and isinstance(following[0], Tuple):
            following = readers[following[0]]
        if len(following) != 1 or not is_operator_call(following[0]) or len(after) > _MOST_STEPS:
            return None
        after.append(following[0])
    return [*path, *after[1:]]


def _is_own_guard(node: Expr, readers: dict[Expr, list[Expr]]) -> bool:
    """Return whether `node` only serves to find NaN for one choice."""
    if is_operator_call(node, "cast") and len(readers[node]) == 1:
        (node,) = readers[node]
    return is_operator_call(node, "isnan") and len(readers[node]) == 1 and is_operator_call(readers[node][0], "where")


@dataclass
class _Steps:
    """What happens between the two products, as arguments of the operator."""

    bias: Expr | None = None
    mask: Expr | None = None
    scale: float = 1.0
    softcap: float = 0.0
    fill: float = -math.inf
    guard: str = "none"

    def regroup(self, old: Sequence[Size], new: Sequence[Size]) -> bool:
        """Follow the scores from the leading axes `old` to `new`, if the bias and the mask can."""
        if _are_same(old, new):
            return True
        if not all(x is None or _are_same(shape(x)[:-2], old) for x in (self.bias, self.mask)):
            return False
        self.bias, self.mask = (
            x if x is None else _reshaped(x, [*new, *shape(x)[-2:]]) for x in (self.bias, self.mask)
        )
        return True

    def take_on_scores(self, node: Call, scores: Expr) -> bool:
        """Add what `node` does to `scores`, if the operator can do that next."""
        others, is_bare = [arg for arg in node.args if arg is not scores], self.bias is None and self.mask is None
        if is_bare and (factor := _factor(node, scores)) is not None:
            self.scale, self.softcap = self.scale * factor, self.softcap * factor
        elif is_bare and is_operator_call(node, "tanh") and not self.softcap:
            self.softcap = 1.0
        elif is_operator_call(node, "add") and others:
            self.bias = others[0] if self.bias is None else _sum(self.bias, others[0])
        elif is_operator_call(node, "where") and dtype(node.args[0]) == "bool" and len(others) == 2:
            keeps = others[0] if node.args[1] is scores else call("logical_not", others[0])
            if (fill := _number(others[1])) is None or (self.mask is not None and fill != self.fill):
                return False
            self.mask, self.fill = keeps if self.mask is None else call("logical_and", self.mask, keeps), fill
            if self.bias is not None:
                self.bias = call("where", keeps, self.bias, Constant(numpy.zeros((), dtype(self.bias))))
        else:
            return False
        return True

    def take_on_weights(self, node: Call, weights: Expr) -> bool:
        """Add what `node` does to `weights`, if it is a guard against NaN."""
        if not is_operator_call(node, "where") or not is_operator_call(test := node.args[0], "isnan"):
            return False
        self.guard = "nan"
        tested = test.args[0]
        if tested is not weights and isinstance(tested, Call) and _is_float_cast(tested):
            tested = tested.args[0]
        return tested is weights is node.args[2] and _number(node.args[1]) == 0


def _as_one_call(chain: list[Call]) -> Expr | None:
    first, *between, second = chain
    scoring, mixing = _as_matmul(first), _as_matmul(second, between[-1])
    if scoring is None or mixing is None or mixing.left is not between[-1]:
        return None
    steps, lead, is_past_softmax = _Steps(), shape(first)[:-2], False
    for previous, node in zip(chain, between):
        if _is_float_cast(node) or _regroups(node):
            continue
        if is_past_softmax:
            is_taken = steps.take_on_weights(node, previous)
        elif is_operator_call(node, "nn.softmax"):
            is_past_softmax = is_taken = node.attrs.axis in (-1, len(shape(node)) - 1)
        else:
            is_taken = steps.regroup(lead, shape(previous)[:-2]) and steps.take_on_scores(node, previous)
            lead = shape(node)[:-2]
        if not is_taken:
            return None
    query, key, value = scoring.left, _swapped(scoring.right), mixing.right
    if any(map(_regroups, between)):
        # Batch and heads are one axis in the products, and two where the mask comes in.
        if not all(same_size(math.prod(shape(x)[:-2]), math.prod(lead)) for x in (query, key, value, first, *between)):
            return None
        query, key, value = (_reshaped(x, [*lead, *shape(x)[-2:]]) for x in (query, key, value))
    if dtype(query) != dtype(second):
        # The operator rounds its result to the type of the query.
        query = _cast(query, accumulator_dtype(dtype(query)))
    result = _cast(call("nn.attention", query, key, value, **vars(steps)), dtype(second))
    sizes = [shape(second)[mixing.axes.index(axis)] for axis in range(len(mixing.axes))]
    return _transposed(_reshaped(result, sizes), mixing.axes)


class _Matmul(NamedTuple):
    """A product that is transpose(matmul(left, right), axes)."""

    left: Expr
    right: Expr
    axes: list[int]


def _as_matmul(product: Call, left: Expr | None = None) -> _Matmul | None:
    """An einsum keeps the order of `left` if that is given, and else that of its result."""
    factors = product.args[0].fields if isinstance(product.args[0], Tuple) else product.args
    if len(factors) != 2 or min(len(shape(x)) for x in factors) < 2:
        return None
    if any(accumulator_dtype(dtype(x)) != accumulator_dtype(dtype(product)) for x in factors):
        return None
    if is_operator_call(product, "einsum"):
        return _einsum_as_matmul(product.attrs.equation, factors, left)
    swaps = [product.attrs.get(f"transp_{x}") or product.attrs.get(f"transpose_{x}") for x in "ab"]
    swaps[1] = swaps[1] or is_operator_call(product, "nn.dense")
    a, b = (_swapped(x) if is_swapped else x for x, is_swapped in zip(factors, swaps))
    return _Matmul(a, b, list(range(len(shape(product)))))


def _einsum_as_matmul(equation: str, factors: Sequence[Expr], left: Expr | None) -> _Matmul | None:
    # Digits stand for the axes of an ellipsis.
    dots = digits[: len(shape(factors[0])) - len(equation.split(",")[0].replace("...", "").replace(" ", ""))]
    *terms, result = re.split(",|->", equation.replace(" ", "").replace("...", dots))
    if len(terms) != 2 or len(result) < 2 or any(len(term) != len(shape(x)) for term, x in zip(terms, factors)):
        return None
    is_in_order = factors[0] is left or (left is None and result[-2] in terms[0])
    (a, of_a), (b, of_b) = zip(factors, terms) if is_in_order else zip(factors[::-1], terms[::-1])
    summed, column = ("".join(sorted(set(these) - set(those))) for these, those in ((of_a, result), (of_b, of_a)))
    rows = (result if left is None else of_a)[:-1]
    orders = rows + summed, rows[:-1] + summed + column, rows + column
    if len({*rows, summed, column}) != len(result) + 1 or len(summed) != 1 or len(column) != 1:
        return None
    if any(sorted(order) != sorted(labels) for order, labels in zip(orders, (of_a, of_b, result))):
        return None
    a, b = (_transposed(x, list(map(labels.index, order))) for x, labels, order in zip((a, b), (of_a, of_b), orders))
    return _Matmul(a, b, list(map(orders[2].index, result)))


def _without_copies(node: Expr) -> Expr | None:
    """Return attention on what its keys and values are copies of, so that nothing repeats or scales all of those."""
    if not is_operator_call(node, "nn.attention"):
        return None
    query, key, value, *others = node.args
    keys, values = _Source(key, may_scale=True), _Source(value, may_scale=False)
    if keys.repeats * values.repeats > 1:
        heads = [shape(x)[-3] if len(shape(x)) > 2 else 0 for x in (query, key, value)]
        if not all(isinstance(count, int) and count for count in heads) or keys.repeats != values.repeats:
            return None
        if heads[0] % heads[1] or heads[1] != heads[2] or heads[1] % keys.repeats:
            return None
    if keys.factor != 1:
        query = _cast(query, accumulator_dtype(dtype(query)))
        query = query * Constant(numpy.array(keys.factor, dtype(query)))
    return _cast(call(node.op, query, keys.rows(), values.rows(), *others, **node.attrs.as_dict()), dtype(node))


class _Source:
    """The tensor of which an operand is a copy: times `factor`, and with each matrix `repeats` times in a row."""

    def __init__(self, operand: Expr, may_scale: bool) -> None:
        self.tensor, self.is_swapped, self.factor, self.repeats = operand, False, 1.0, 1
        self._lead, self._may_scale = shape(operand)[:-2], may_scale
        while is_operator_call(self.tensor) and (before := self._undo(self.tensor)) is not None:
            self.tensor = before

    def _undo(self, node: Call) -> Expr | None:
        for x in node.args[:2] if self._may_scale else ():
            # A factor below 1 cannot make the query overflow.
            if (factor := _factor(node, x)) is not None and abs(factor) <= 1:
                self.factor *= factor
                return x
        if not node.args or not isinstance(type_of(node.args[0]), TensorType) or len(shape(node.args[0])) < 2:
            return None
        if is_operator_call(node, "transpose") and _axes(node) == _last_two_swapped(range(len(shape(node)))):
            self.is_swapped = not self.is_swapped
        elif is_operator_call(node, *_STRETCHING) and (repeats := _repeats(node)):
            self.repeats *= repeats
        elif not (_regroups(node) or (_is_float_cast(node) and dtype(node) == "float32")):
            return None
        return node.args[0]

    def rows(self) -> Expr:
        rows = _swapped(self.tensor) if self.is_swapped else self.tensor
        lead = self._lead if self.repeats == 1 else (*self._lead[:-1], self._lead[-1] // self.repeats)
        return _reshaped(rows, [*lead, *shape(rows)[-2:]])


def _number(node: Expr) -> float | None:
    return float(node.array.item()) if isinstance(node, Constant) and node.array.size == 1 else None


def _factor(node: Call, x: Expr) -> float | None:
    """Return c if `node` is c * x, for a finite c that is not 0."""
    if not is_operator_call(node, "multiply", "divide") or shape(x) != shape(node):
        return None
    a, b = node.args
    number = _number(b) if a is x else _number(a) if is_operator_call(node, "multiply") else None
    if not number or not math.isfinite(number):
        return None
    return number if is_operator_call(node, "multiply") else 1 / number


def _is_float_cast(node: Expr) -> bool:
    """Return whether `node` casts among the floats that the operator computes on as float32."""
    return is_operator_call(node, "cast") and {dtype(node), dtype(node.args[0])} <= {"float16", "bfloat16", "float32"}


def _are_same(these: Sequence[Size], those: Sequence[Size]) -> bool:
    return len(these) == len(those) and all(map(same_size, these, those))


def _regroups(node: Call) -> bool:
    """Return whether `node` is the same matrices under other leading axes."""
    return is_view(node) and not node.attrs.size_sources and _are_same(shape(node)[-2:], shape(node.args[0])[-2:])


def _repeats(node: Call) -> int | None:
    """Return n if `node` holds each matrix of its operand n times in a row."""
    old, new = shape(node.args[0]), shape(node)
    changed = [axis for axis, sizes in enumerate(zip(old, new)) if not same_size(*sizes)]
    if len(old) != len(new) or not changed:
        return 1 if len(old) == len(new) else None
    axis = len(new) - 3
    if changed != [axis] or not (isinstance(old[axis], int) and isinstance(new[axis], int)):
        return None
    return new[axis] // old[axis] if old[axis] == 1 or is_operator_call(node, "repeat") else None


def _axes(transpose: Call) -> list[int]:
    rank = len(shape(transpose))
    return [axis % rank for axis in transpose.attrs.get("axes") or reversed(range(rank))]


def _last_two_swapped(axes: Sequence[int]) -> list[int]:
    return [*axes[:-2], axes[-1], axes[-2]]


def _transposed(x: Expr, axes: list[int]) -> Expr:
    if axes != sorted(axes) and is_operator_call(x, "transpose"):
        inner = _axes(x)
        x, axes = x.args[0], [inner[axis] for axis in axes]
    return x if axes == sorted(axes) else call("transpose", x, axes=axes)


def _swapped(x: Expr) -> Expr:
    return _transposed(x, _last_two_swapped(range(len(shape(x)))))


def _reshaped(x: Expr, sizes: Sequence[Size]) -> Expr:
    return x if shape(x) == tuple(sizes) else call("reshape", x, newshape=tuple(sizes), allowzero=True)


def _cast(x: Expr, element: str) -> Expr:
    return x if dtype(x) == element else call("cast", x, dtype=element)


def _sum(a: Expr, b: Expr) -> Expr:
    """Add floats of two types in float32, where a large penalty stays finite."""
    return a + b if dtype(a) == dtype(b) else _cast(a, "float32") + _cast(b, "float32")
