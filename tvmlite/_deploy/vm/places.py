"""Which nodes of the model each launch of a kernel computes, for errors and profiles. Kernels themselves know none."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, zip_longest

from tvmlite._core.ir import expr as tir
from tvmlite._core.ir.intrinsics import is_call
from tvmlite._core.ir.walk import collect
from tvmlite._deploy.vm.bytecode import Site
from tvmlite._graph.ir.definitions import Definition
from tvmlite._graph.ir.infer_types import definition_of
from tvmlite._graph.ir.nodes import Call
from tvmlite._graph.ir.traverse import place_of
from tvmlite._graph.passes.fuse import heaviest_first
from tvmlite._runtime.signature import Signature
from tvmlite._te.operations import ComputeOp
from tvmlite._te.tensor import post_order_ops


def _places(calls: Iterable[Call]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(place_of, calls))))


def nodes_of_kernels(sites: Sequence[Site], count: int) -> list[list[str]]:
    """Return the nodes that each kernel computes. The heaviest of each launch come before the others of any."""
    launches: list[list[list[str]]] = [[] for _ in range(count)]
    for site in sites:
        launches[site.kernel].append(_places(heaviest_first(site.calls)))
    return [list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*own))))) for own in launches]


def _wording(template: str) -> str:
    """Return a message's template without the numbers of its values, which differ between kernels."""
    return re.sub(r"\{\d+\}", "{}", template)


@lru_cache(maxsize=256)
def _wordings(definition: Definition) -> set[str]:
    ops = post_order_ops([output.op for output in definition.outputs])
    bodies = [value for op in ops if isinstance(op, ComputeOp) for value in op.body]
    calls = collect([*bodies, *(text for _, text in definition.requirements)], tir.Call)
    return {_wording(call.args[0].value) for call in calls if is_call(call, "tir.format")}


def _suspects(calls: Sequence[Call], template: str) -> Sequence[Call]:
    """Return the calls that make this check. That of the kernel as a whole, as for memory, goes to the heaviest."""
    alike = [call for call in calls if template.startswith(f"{call.op.name}: ")]
    exact = [call for call in alike if len(alike) > 1 and _wording(template) in _wordings(definition_of(call))]
    return exact or alike or heaviest_first(calls)[:1]


def culprits(sites: Sequence[Site], signatures: Sequence[Signature]) -> Iterator[tuple[int, int, str]]:
    """Yield the address of a launch, a status with which it can fail, and the nodes to blame for that."""
    for site in sites:
        for status, template in enumerate(signatures[site.kernel].checks, 1):
            if places := _places(_suspects(site.calls, template)):
                yield site.address, status, " or ".join(places)
