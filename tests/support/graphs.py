"""Short ways to build and run graphs in tests."""

import numpy as np

import tvmlite
from tvmlite import relay
from tvmlite._graph.ir.nodes import is_operator_call
from tvmlite._graph.ir.traverse import graph_nodes

ANY = relay.Any()
EXECUTORS = ["debug", "vm"]


def tensor(name, *shape, dtype="float32"):
    return relay.var(name, shape=shape, dtype=dtype)


def module(params, body, ret_type=None):
    return tvmlite.IRModule.from_expr(relay.Function(params, body, ret_type))


def as_arrays(result):
    """Return a result of an executor as NumPy arrays and Python tuples."""
    return result.numpy() if isinstance(result, tvmlite.nd.NDArray) else tuple(map(as_arrays, result))


def runner(kind, mod):
    function = relay.create_executor(kind, mod=mod).evaluate()
    return lambda *args, **kwargs: as_arrays(function(*args, **kwargs))


def operator_names(expr):
    return [node.op.name for node in graph_nodes(expr) if is_operator_call(node)]


def numbers(*shape, dtype="float32"):
    """Return small whole numbers, on which float arithmetic is exact."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def calls_of(model, name, *arguments):
    """Return how often a run of a model calls the kernels with `name` in theirs. "copy" counts the tensors copied."""
    return sum(kernel.calls for kernel in model.profile(*arguments).kernels if name in kernel.name)
