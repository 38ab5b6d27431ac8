"""The parameters of a graph, and the values that they give to its symbols."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Graph

from tvmlite._frontends.common.axes import with_shape
from tvmlite._frontends.common.imported import Shapes, UnsupportedOperators, input_shapes
from tvmlite._frontends.torch.scalars import DTYPES, Symbols, compute
from tvmlite._frontends.torch.tensors import copied, dtype_of
from tvmlite._frontends.torch.view import Unsupported
from tvmlite._graph.ir.build import shape
from tvmlite._graph.ir.nodes import Var
from tvmlite._graph.ir.types import TensorType


def declare_inputs(
    graph: Graph, constants: Mapping[str, object], shapes: Shapes | None, symbols: Symbols
) -> tuple[list[Var], dict[str, Any]]:
    """Return the parameters that `import_graph` describes, and a value for each placeholder."""
    placeholders = graph.find_nodes(op="placeholder")
    unread = {node.name for node in placeholders if node.name in constants and not node.users}
    given: dict[str, Any] = {node.name: constants.get(node.name, node.meta.get("val")) for node in placeholders}
    tensors = {name: value for name, value in given.items() if isinstance(value, torch.Tensor) and name not in unread}
    require_dense(tensors)
    fakes = {name: fake for name, fake in tensors.items() if name not in constants}
    params = _variables(fakes, shapes, symbols)
    values = given | {name: copied(tensor) for name, tensor in tensors.items() if name in constants}
    for name, fake in given.items():
        if type(fake) in DTYPES:
            values[name] = symbols.number(fake.node.expr)
            if values[name] is None:
                values[name] = params[name] = Var(name, TensorType((), DTYPES[type(fake)]))
                symbols.learn(fake, params[name])
    for fake in fakes.values():
        for formula in (size.node.expr for size in fake.shape if not isinstance(size, int)):
            _solve(formula, symbols)
    for name, fake in fakes.items():
        values[name] = with_shape(params[name], list(map(symbols.size, fake.shape)), f"the input {name}")
    return [params[name] for name in given if name in params], values


def require_dense(tensors: Mapping[str, Any]) -> None:
    """Refuse the inputs that a graph cannot hold."""
    unsupported = defaultdict(list)
    for name, tensor in tensors.items():
        try:
            dtype_of(tensor)
        except Unsupported as reason:
            unsupported[f"Input {reason}"].append(name)
    if unsupported:
        raise UnsupportedOperators(unsupported)


def _variables(fakes: Mapping[str, Any], shapes: Shapes | None, symbols: Symbols) -> dict[str, Var]:
    """Return a variable for each tensor. A size that is not fixed has the text of its formula for a name."""

    def declared(size: Any) -> int | str:
        formula = size if isinstance(size, int) else size.node.expr
        return str(formula) if getattr(formula, "free_symbols", None) else int(formula)

    sizes = input_shapes({name: tuple(map(declared, fake.shape)) for name, fake in fakes.items()}, shapes)
    variables = {name: Var(name, TensorType(sizes[name], dtype_of(fake))) for name, fake in fakes.items()}
    for name, fake in fakes.items():
        for theirs, ours in zip(fake.shape, shape(variables[name])):
            symbols.learn(theirs, ours)
    return variables


def _solve(formula: Any, symbols: Symbols) -> None:
    """Give s its value if it is known only through a size a * s + b."""
    offset, term = formula.as_coeff_Add()
    factor, symbol = term.as_coeff_Mul()
    if symbol.is_Symbol and symbol not in symbols.values:
        symbols.values[symbol] = compute("floordiv", compute("sub", symbols.values[formula], int(offset)), int(factor))
