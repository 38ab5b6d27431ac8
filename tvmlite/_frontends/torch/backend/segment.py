"""A part of a graph that we compile whole, as a function on torch's tensors."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from time import perf_counter
from typing import Any

import torch
from torch.fx import GraphModule

from tvmlite._core.errors import TVMError
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._frontends.common.axes import transpose
from tvmlite._frontends.entry import compile
from tvmlite._frontends.torch.backend.strides import as_torch, inverse, is_packed, memory_order
from tvmlite._frontends.torch.backend.threads import rest_torch_threads, shared_threads
from tvmlite._frontends.torch.backend.weights import Snapshot, snapshot_of
from tvmlite._frontends.torch.importer import import_graph
from tvmlite._graph.ir.build import dtype, fields_of, shape
from tvmlite._graph.ir.nodes import Constant, Expr, Function, Tuple, Var
from tvmlite._graph.ir.traverse import replace_nodes
from tvmlite._graph.ir.types import TensorType
from tvmlite._runtime.ndarray import as_numpy

# After a weight changed, so many calls pass before the weights are packed again, and four times as many the next time.
_FIRST_WAIT = 100
# For each thread. A shorter call loses less to torch's spinning threads than it costs to stop and start them.
_SECONDS_WORTH_A_REST = 1e-4


class _Variant:
    """The code of a segment, with some weights built in."""

    def __init__(self, module: GraphModule, function: Function, snapshots: Mapping[int, Snapshot]) -> None:
        placeholders = module.graph.find_nodes(op="placeholder")
        positions = {node.name: position for position, node in enumerate(placeholders)}
        self._snapshots, self._inputs = snapshots, []
        params, values = [], dict[Expr, Expr]()
        for param in function.params:
            position = positions[param.name_hint]
            fake = placeholders[position].meta["val"]
            order = memory_order(fake)
            sizes = [shape(param)[axis] for axis in order]
            stored: Expr
            if position in snapshots:
                stored = Constant(snapshots[position].array(sizes, dtype(param)))
            else:
                stored = Var(param.name_hint, TensorType(sizes, dtype(param)))
                params.append(stored)
                self._inputs.append((position, order if isinstance(fake, torch.Tensor) else None))
            values[param] = transpose(stored, *inverse(order))
        fakes = [node.meta["val"] for node in module.graph.output_node().args[0]]
        orders = list(map(memory_order, fakes))
        results = [transpose(x, *order) for x, order in zip(fields_of(replace_nodes(function.body, values)), orders)]
        self._outputs = [inverse(order) if isinstance(x, torch.Tensor) else None for x, order in zip(fakes, orders)]
        self._model = compile(IRModule.from_expr(Function(params, Tuple(results))))
        self._seconds = math.inf  # Of the last call.

    def fits(self, args: Sequence[Any]) -> bool:
        """Tell whether the weights that are built in are those among `args`."""
        return all(snapshot.equals(args[position]) for position, snapshot in self._snapshots.items())

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        arrays = [args[i] if order is None else as_numpy(args[i]).transpose(order) for i, order in self._inputs]
        count = torch.get_num_threads()
        if count > 1 and self._seconds >= count * _SECONDS_WORTH_A_REST:
            rest_torch_threads()
        self._model.use_threads(shared_threads(count))
        start = perf_counter()
        results = self._model(*arrays)
        self._seconds = perf_counter() - start
        return [x.item() if axes is None else as_torch(x.transpose(axes)) for x, axes in zip(results, self._outputs)]


class Segment:
    """Runs `module`. The inputs that `weights` names are expected to stay the same, and are packed while they do."""

    def __init__(self, module: GraphModule, weights: Collection[str]) -> None:
        self._module, self._function = module, import_graph(module)
        placeholders = enumerate(module.graph.find_nodes(op="placeholder"))
        self._weights = [i for i, node in placeholders if node.name in weights and _can_be_built_in(node.meta["val"])]
        self._packed: _Variant | None = None
        self._calls_to_wait, self._next_wait = 0, _FIRST_WAIT

    @cached_property
    def _general(self) -> _Variant:
        return _Variant(self._module, self._function, {})

    def _variant(self, args: Sequence[Any]) -> _Variant:
        if (packed := self._packed) is not None:
            if packed.fits(args):
                return packed
            self._packed, self._calls_to_wait, self._next_wait = None, self._next_wait, 4 * self._next_wait
        if self._calls_to_wait > 0:
            self._calls_to_wait -= 1
            return self._general
        snapshots = {i: snapshot for i in self._weights if (snapshot := snapshot_of(args[i]))}
        self._packed = packed = _Variant(self._module, self._function, snapshots)
        return packed

    def run(self, *args: Any) -> list[Any]:
        """Return the outputs of the module."""
        variant = self._variant(args)
        try:
            return variant(args)
        except TVMError as error:
            failure = error
        # Callers catch the errors of eager mode. The graph changes nothing, so it can run again to raise one.
        self._module(*args)
        raise failure


def _can_be_built_in(fake: Any) -> bool:
    if not isinstance(fake, torch.Tensor) or not all(isinstance(size, int) for size in (*fake.shape, *fake.stride())):
        return False
    return is_packed(fake, memory_order(fake)) and not fake.is_neg()
