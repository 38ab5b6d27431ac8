"""Makes what is new at each call of a function, and so what all its random numbers follow from, an argument.

fn (%x) {                       fn (%x, %seeds, TakesSeeds=1) {
  add(%x, random.of_call())       add(%x, %seeds)
}                               }
"""

from collections.abc import Sequence

from tvmlite._core.ir.ir_module import IRModule
from tvmlite._graph.ir.infer_types import graph_functions, with_functions
from tvmlite._graph.ir.nodes import Expr, Function, Var, is_operator_call
from tvmlite._graph.ir.traverse import graph_nodes, replace_nodes
from tvmlite._graph.ir.types import TensorType

TAKES_SEEDS = "TakesSeeds"


def seed_sources(graph: Expr) -> list[Expr]:
    """Return the calls by which `graph` asks for seeds. It draws no random numbers without one."""
    return [node for node in graph_nodes(graph) if is_operator_call(node, "random.of_call")]


def with_call_seeds(mod: IRModule, entries: Sequence[str]) -> IRModule:
    """Give those of `entries` that draw random numbers a last parameter, which their interface hides."""
    changed = {}
    for name, function in graph_functions(mod).items():
        if name in entries and (sources := seed_sources(function)):
            seeds = Var("seeds of the call", TensorType([2], "uint64"))
            body = replace_nodes(function.body, dict.fromkeys(sources, seeds))
            seeded = Function([*function.params, seeds], body, function.declared_result, attrs=function.attrs)
            changed[name] = seeded.with_attr(TAKES_SEEDS, 1)
    return with_functions(mod, changed) if changed else mod
