"""Replaces the operators of `relay.qnn` with their parts. Known zeros and equal scales then cost nothing.

qnn.dense(%x, %w, 3, 0, %s, %t)     nn.dense(quantized.center(%x, 3), %w, out_dtype="int32")
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy

from tvmlite._graph.ir import build
from tvmlite._graph.ir.infer_types import operator_of
from tvmlite._graph.ir.known_values import known_array
from tvmlite._graph.ir.nodes import Call, Expr, Function, const, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.requirements import choose
from tvmlite._ops.quantized.composing import COMPOSITIONS, Builder
from tvmlite._ops.quantized.relay_elementwise import COMPUTE_DTYPES, ROUNDINGS


class _Config(NamedTuple):
    rounding: str = "None"
    compute_dtype: str = "None"


_config = ContextVar("requantize_config", default=_Config())  # noqa: B039


@contextmanager
def requantize_config(rounding: str = "UPWARD", compute_dtype: str = "None") -> Iterator[_Config]:
    """Choose how calls that do not say so requantize: those that are made in this context, or else compiled in it."""
    choose("rounding", rounding, ROUNDINGS)
    choose("compute_dtype", compute_dtype, COMPUTE_DTYPES)
    token = _config.set(_Config(rounding, compute_dtype))
    try:
        yield _config.get()
    finally:
        _config.reset(token)


def configured(call: Call) -> Call:
    """Return a call with the choices of `requantize_config` in place of those that it leaves open."""
    chosen = {name: value for name, value in _config.get()._asdict().items() if call.attrs.get(name) == "None"}
    return Call(call.op, call.args, call.attrs.as_dict() | chosen) if chosen else call


class GraphBuilder(Builder):
    """Writes a composition as calls."""

    def __call__(self, name: str, *inputs: Any, **attributes: object) -> Expr:
        return build.call(name, *inputs, **attributes)

    def number(self, value: float) -> Expr:
        return const(value, "float32")

    def dtype(self, x: Expr) -> str:
        return build.dtype(x)

    def shape(self, x: Expr) -> Sequence[Size]:
        return build.shape(x)

    def known(self, x: Expr) -> numpy.ndarray | None:
        return known_array(x)


def canonicalize_qnn(function: Function) -> Function:
    """Return `function` on the operators of the one quantization scheme."""

    def expand(node: Expr) -> Expr | None:
        if not is_operator_call(node) or (operator := operator_of(node)).name not in COMPOSITIONS:
            return None
        inputs = {own.name: build.fields_of(x) if own.is_list else x for own, x in zip(operator.inputs, node.args)}
        return COMPOSITIONS[operator.name](GraphBuilder(), **inputs, **configured(node).attrs.as_dict())

    return rewrite_graph(function, expand)
