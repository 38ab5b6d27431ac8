"""Runs a pass on one expression, and other small things that tests of graphs start with."""

from collections import Counter
from typing import Any

import numpy

from tvmlite import IRModule, nd, relay, transform
from tvmlite._graph.ir.nodes import is_operator_call
from tvmlite._graph.ir.traverse import graph_nodes


def run_opt_pass(expr: relay.Expr, opt_pass: transform.Pass) -> relay.Expr:
    """Return a function, or any other expression, after type inference and `opt_pass`."""
    main = opt_pass(relay.transform.InferType()(IRModule.from_expr(expr)))["main"]
    return main if isinstance(expr, relay.Function) else main.body


def run_infer_type(expr: relay.Expr) -> relay.Expr:
    return run_opt_pass(expr, relay.transform.InferType())


def rand(dtype: str, *shape: int) -> nd.NDArray:
    return nd.array(numpy.asarray(numpy.random.rand(*shape), dtype))


def count_ops(expr: relay.Expr) -> Counter[str]:
    """Count the calls of each operator."""
    return Counter(node.op.name for node in graph_nodes(expr) if is_operator_call(node))


class TempOpAttr:
    """Gives an operator another value of an attribute, for the length of a `with` block."""

    def __init__(self, op_name: str, attr_key: str, attr_value: object) -> None:
        self.op, self.attr_key, self.attr_value = relay.op.get(op_name), attr_key, attr_value

    def __enter__(self) -> "TempOpAttr":
        self.older_attr: Any = self.op.get_attr(self.attr_key)
        self._replace(self.attr_value)
        return self

    def __exit__(self, *exception: object) -> None:
        self._replace(self.older_attr)

    def _replace(self, value: object) -> None:
        self.op.reset_attr(self.attr_key)
        if value is not None:
            self.op.set_attr(self.attr_key, value)
