"""Joins and splits of very many tensors, as trees of smaller ones.

LLVM's time grows with the square of a kernel's arguments. The branches of a tree are mostly alike, and share a kernel.

    concatenate([x0, ..., x999])    concatenate([concatenate([x0, ..., x31]), ..., concatenate([x967, ..., x999])])
"""

from itertools import pairwise
from math import isqrt

from tvmlite._graph.ir.build import call, fields_of
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Call, Expr, Function, Tuple, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.shapes import simplify
from tvmlite._ops.tensor.pieces import FEW_PIECES

# Past this, both levels of a tree have enough pieces to be copied by a loop, which is faster than a chain of choices.
_WIDEST = (FEW_PIECES + 1) ** 2


def narrow_wide_calls(function: Function) -> Function:
    """Replace each `concatenate`, `stack` and `split` of too many tensors with a tree of calls."""

    def narrow(node: Expr) -> Expr | None:
        if is_operator_call(node, "concatenate", "stack") and _is_wide(node.args[0]):
            return _join(node.op.name, fields_of(node.args[0]), node.attrs.get("axis", 0))
        if is_operator_call(node, "split", "split_by_lengths") and _is_wide(node) and _is_consecutive(node):
            axis = node.attrs.get("axis", 0)
            return Tuple(_split(node.args[0], [part.sizes[axis] for part in type_of(node).fields], axis))
        return None

    return rewrite_graph(function, narrow)


def _is_wide(parts: Expr) -> bool:
    return len(type_of(parts).fields) > _WIDEST


def _branches(count: int) -> list[tuple[int, int]]:
    """Return the first and the end of each of the even shares that one call makes of `count` tensors."""
    shares = min(isqrt(count), _WIDEST)
    return list(pairwise(count * share // shares for share in range(shares + 1)))


def _join(name: str, parts: list[Expr], axis: int) -> Expr:
    if len(parts) <= _WIDEST:
        return call(name, parts, axis=axis)
    return call("concatenate", [_join(name, parts[a:b], axis) for a, b in _branches(len(parts))], axis=axis)


def _is_consecutive(split: Call) -> bool:
    """Return whether each part begins where the one before it ends. Positions out of order make parts overlap."""
    cuts = split.attrs.get("indices_or_sections")
    if not isinstance(cuts, list | tuple):
        return True
    return all(isinstance(cut, int) for cut in cuts) and all(a <= b for a, b in pairwise([0, *cuts]))


def _split(data: Expr, lengths: list[Size], axis: int) -> list[Expr]:
    if len(lengths) <= _WIDEST:
        return fields_of(call("split_by_lengths", data, lengths=lengths, axis=axis))
    groups = [lengths[a:b] for a, b in _branches(len(lengths))]
    shares = _split(data, [simplify(sum(group)) for group in groups], axis)
    return [part for share, group in zip(shares, groups) for part in _split(share, group, axis)]
