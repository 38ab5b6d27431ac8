"""`torch.compile(f, backend="tvmlite")`. AOTAutograd turns Dynamo's graph into graphs of ATen that change nothing."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._frontends.torch.backend.fallbacks import Reasons, known_reasons, reasons_in
from tvmlite._frontends.torch.backend.partition import Partition
from tvmlite._frontends.torch.backend.segment import Segment
from tvmlite._frontends.torch.decompositions import decompositions

logger = logging.getLogger("tvmlite")


def compile_graph(
    module: GraphModule, inputs: Sequence[Any], mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """Return a function that does what a graph of Dynamo's does. torch finds this one by its entry point.

    Inductor's modes make no difference. With the option `pack_weights` false, no copy of any weight is kept.
    """
    if unknown := sorted(set(options or ()) - {"pack_weights"}):
        raise TVMValueError(f"the back end tvmlite has one option, 'pack_weights'; got {unknown}")
    backend = aot_autograd(
        fw_compiler=_compile,
        inference_compiler=partial(_compile, packs_weights=(options or {}).get("pack_weights", True)),
        partition_fn=min_cut_rematerialization_partition,
        decompositions=decompositions(),
    )
    return backend(module, inputs)


def _compile(module: GraphModule, inputs: Sequence[Any], packs_weights: bool = False) -> Callable[..., Any]:
    graph = module.graph
    # Tracing has checked these, and each would make a segment give the tensor.
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten._assert_tensor_metadata.default):
        graph.erase_node(node)
    weights, reasons = _weights(module) if packs_weights else (), known_reasons(graph)
    whole = None
    # The importer reads the graph's constants, which are real tensors.
    with unset_fake_temporarily():
        while whole is None:
            whole = _join(module, weights, reasons)
    for reason in dict.fromkeys(filter(None, reasons.values())):
        logger.warning("tvmlite leaves this to torch: %s", reason)
    return make_boxed_func(whole.forward)


def _weights(module: GraphModule) -> set[str]:
    """Return the names of the parameters and buffers that the graph does not write to."""
    facts, placeholders = torch._guards.TracingContext.get().fw_metadata, module.graph.find_nodes(op="placeholder")
    return {placeholders[i].name for i in set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)}


def _join(module: GraphModule, weights: Collection[str], reasons: Reasons) -> GraphModule | None:
    """Return the graph with its segments imported, or else add to the `reasons` for leaving nodes to torch."""
    partition = Partition(module, {node for node in module.graph.nodes if node.name in reasons})
    runners, known = [], set(reasons)
    for segment in partition.segments:
        try:
            runners.append(Segment(segment, weights).run)
        except TVMError as error:
            found = reasons_in(error, segment.graph)
            if found.keys() <= known:
                raise
            reasons |= found
    return partition.joined(runners) if len(runners) == len(partition.segments) else None
