"""Divides the operator calls of a graph into groups, each of which becomes one kernel.

First each anchor, such as a product or a convolution, takes the longest epilogue that visits each of its elements
once. Then, from the outputs back, each other call joins the group that holds all its readers.

    %0 = nn.dense(%x, %w)       one group, whose anchor is the product:
    %1 = add(%0, %bias)         neither %0 nor %1 is ever stored
    nn.relu(%1)
"""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from math import prod
from weakref import WeakKeyDictionary

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir import expr as tir
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.node import children_of
from tvmlite._core.ir.walk import collect, contains
from tvmlite._graph.ir.dataflow import Dataflow
from tvmlite._graph.ir.definitions import Definition
from tvmlite._graph.ir.infer_types import definition_of, type_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, Tuple, Var, is_operator_call
from tvmlite._graph.ir.symbols import is_large
from tvmlite._graph.ir.traverse import Rebuilt, replace_nodes, replace_parts
from tvmlite._graph.ir.types import TensorType, dimensions, erased, is_dynamic
from tvmlite._ops.base.structure import Structure, structure_of
from tvmlite._te.operations import ComputeOp
from tvmlite._te.tensor import post_order_ops

# Lowering a kernel takes more than linear time in its stages.
MAX_GROUP_SIZE = 32
_MOST_LIGHT_READS = 8


class Kind(Enum):
    """From the lightest to the heaviest."""

    VIEW = auto()  # The bytes of its first input under another shape.
    ELEMENTWISE = auto()
    INJECTIVE = auto()
    ROWS = auto()  # Reduces whole axes and reads each element once, as softmax does.
    ANCHOR = auto()
    OPAQUE = auto()


_LIGHT = (Kind.VIEW, Kind.ELEMENTWISE, Kind.INJECTIVE)
_KIND_OF_STRUCTURE = {
    Structure.ELEMENTWISE: Kind.ELEMENTWISE,
    Structure.INJECTIVE: Kind.INJECTIVE,
    Structure.CONTRACTION: Kind.ANCHOR,
    Structure.OPAQUE: Kind.OPAQUE,
}
_KINDS: WeakKeyDictionary[Definition, Kind] = WeakKeyDictionary()


def kind_of(call: Call) -> Kind:
    definition = definition_of(call)
    if definition not in _KINDS:
        _KINDS[definition] = Kind.VIEW if definition.is_view else _classify(definition)
    return _KINDS[definition]


def heaviest_first(calls: Sequence[Call]) -> list[Call]:
    """Return calls by the work that their kinds suggest."""
    return sorted(calls, key=lambda call: -kind_of(call).value)


def is_view(call: Call) -> bool:
    return definition_of(call).is_view


def is_sized_by_values(call: Call) -> bool:
    return definition_of(call).sizes is not None


def only_widens(call: Call) -> bool:
    """Return whether a call gives its first input in a wider type, for a few instructions and small parameters."""
    definition = definition_of(call)
    if kind_of(call) is not Kind.ELEMENTWISE or not definition.inputs or definition.is_tuple:
        return False
    (result,), (source, *parameters) = definition.outputs, definition.inputs
    if get_dtype(source.dtype).bits >= get_dtype(result.dtype).bits or not _keeps_count(call.args[0], call):
        return False
    is_simple = result.ndim > 0 and all(tensor in definition.inputs for tensor in result.op.input_tensors)
    return is_simple and all(tensor.ndim <= 1 for tensor in parameters) and not contains(result.op.body[0], tir.Call)


def widens_for_free(reader: Call) -> bool:
    """Return whether a call's kernel can widen an input as it reads it, and store no wide copy."""
    return kind_of(reader) in (Kind.ELEMENTWISE, Kind.INJECTIVE, Kind.ROWS) and not is_sized_by_values(reader)


def _is_stencil(definition: Definition) -> bool:
    """Return whether each result is made of many elements of one input, and so is stored whoever reads it."""
    reads = Counter(load.producer for load in collect(definition.outputs[0].op.body, tir.ProducerLoad))
    return any(reads[tensor] > _MOST_LIGHT_READS for tensor in definition.inputs)


def _looks_up(call: Call) -> bool:
    """Return whether data decides which elements a call reads, as in `take`."""
    if kind_of(call) is not Kind.INJECTIVE:
        return False
    loads = collect(definition_of(call).outputs[0].op.body, tir.ProducerLoad)
    return any(contains(index, tir.ProducerLoad) for load in loads for index in load.indices)


def _rereads_rows(call: Call) -> bool:
    """Return whether a call makes several passes over its first input, as a normalization does."""
    definition = definition_of(call)
    ops = post_order_ops([output.op for output in definition.outputs])
    return kind_of(call) is Kind.ROWS and sum(definition.inputs[0] in op.input_tensors for op in ops) > 1


def _classify(definition: Definition) -> Kind:
    structure = structure_of(definition.outputs, definition.inputs)
    if structure is Structure.INJECTIVE and _is_stencil(definition):
        return Kind.ANCHOR
    if structure is not Structure.REDUCTION:
        return _KIND_OF_STRUCTURE[structure]
    ops = post_order_ops([output.op for output in definition.outputs])
    bodies = [value for op in ops if isinstance(op, ComputeOp) and op.is_reduction for value in op.body]
    subscripts = [index for load in collect(bodies, tir.ProducerLoad) for index in load.indices]
    return Kind.ROWS if all(isinstance(index, tir.Var | tir.IntImm) for index in subscripts) else Kind.ANCHOR


@dataclass(eq=False)
class Group:
    """Calls in the order of their dataflow. Only the last one's results leave the group."""

    calls: list[Call]
    anchor: Call | None = None
    # The anchor, and the calls whose results reach it.
    before_anchor: set[Call] = field(default_factory=set)

    @property
    def root(self) -> Call:
        return self.calls[-1]

    @property
    def is_view(self) -> bool:
        return len(self.calls) == 1 and is_view(self.root)


def _keeps_count(producer: Expr, reader: Call) -> bool:
    """Return whether `reader` surely has as many elements as `producer`."""
    a, b = type_of(producer), type_of(reader)
    if not (isinstance(a, TensorType) and isinstance(b, TensorType)):
        return False
    return is_view(reader) or a.shape == b.shape or Analyzer().can_prove_equal(prod(a.shape), prod(b.shape))


def _lengthens_sizes(producer: Call, reader: Call) -> bool:
    """Return whether `reader` makes a new size of one whose formula is long. Between kernels that is one symbol."""
    sizes = dimensions(type_of(producer))
    return any(map(is_large, sizes)) and not set(dimensions(type_of(reader))) <= set(sizes)


class _Partition:
    def __init__(self, flow: Dataflow) -> None:
        self.flow = flow
        self.calls = [node for node in flow.order if is_operator_call(node)]
        self.group_of: dict[Expr, Group] = {}
        # A kernel cannot be given its output until that has a size, so what decides a size comes from outside.
        self.sealed = {call for call in self.calls if kind_of(call) is Kind.OPAQUE or is_sized_by_values(call)}
        self.after_rows: set[Call] = set()
        self.after_lookup: set[Call] = set()

    def run(self) -> dict[Expr, Group]:
        for call in self.calls:
            if kind_of(call) is Kind.ANCHOR:
                self._start(Group(self._with_epilogue(call), call, {call}))
            elif kind_of(call) is Kind.ROWS or self._follows(call, self.after_rows):
                self.after_rows.add(call)
            if _looks_up(call) or self._follows(call, self.after_lookup):
                self.after_lookup.add(call)
        for call in reversed(self.calls):
            if call not in self.group_of:
                self._join_readers(call)
        for group in dict.fromkeys(self.group_of.values()):
            group.calls.sort(key=self.flow.order.__getitem__)
            self._release_leading_views(group)
        return {group.root: group for group in self.group_of.values()}

    def _start(self, group: Group) -> None:
        self.group_of.update(dict.fromkeys(group.calls, group))

    def _producers(self, call: Call) -> list[Expr]:
        return [port.node for port in self.flow.inputs(call)]

    def _follows(self, call: Call, others: set[Call]) -> bool:
        """Return whether `call` is elementwise, and the only reader of one of `others`."""
        if kind_of(call) is not Kind.ELEMENTWISE:
            return False
        return any(node in others and len(self.flow.readers[node]) == 1 for node in self._producers(call))

    def _with_epilogue(self, anchor: Call) -> list[Call]:
        flow, members = self.flow, [anchor]
        # The lengths at which only the last member has readers outside.
        cuts = [1]
        waiting: list[tuple[int, Call]] = []
        while members[-1] not in flow.exposed and len(members) < MAX_GROUP_SIZE:
            readers = flow.readers[members[-1]]
            if not all(self._extends(members[-1], reader) for reader in readers):
                break
            for entry in {(flow.order[reader], reader) for reader in readers}.difference(waiting):
                heapq.heappush(waiting, entry)
            if not waiting:
                break
            members.append(heapq.heappop(waiting)[1])
            if not waiting and not is_view(members[-1]):
                cuts.append(len(members))
        if any(kind_of(reader) is Kind.ANCHOR for reader in flow.readers[members[cuts[-1] - 1]]):
            # The next anchor can read in any order for free, while this one would have to scatter.
            moves = [position for position, call in enumerate(members) if kind_of(call) is Kind.INJECTIVE]
            cuts = [cut for cut in cuts if not moves or cut <= moves[0]]
        while len(cuts) > 1 and self._is_better_stored_narrow(members[cuts[-1] - 1]):
            cuts.pop()
        return members[: cuts[-1]]

    def _is_better_stored_narrow(self, call: Call) -> bool:
        readers = self.flow.readers[call]
        return only_widens(call) and call not in self.flow.exposed and len(readers) == 1 and widens_for_free(readers[0])

    def _extends(self, producer: Call, reader: Call) -> bool:
        is_free = reader not in self.group_of and reader not in self.sealed
        return is_free and kind_of(reader) in _LIGHT and _keeps_count(producer, reader)

    def _join_readers(self, call: Call) -> None:
        readers = self.flow.readers[call]
        groups = {self.group_of[reader] for reader in readers}
        if len(groups) != 1 or call in self.flow.exposed or not self._may_join(call, group := groups.pop()):
            self._start(Group([call]))
            return
        group.calls.insert(0, call)
        self.group_of[call] = group
        if not group.before_anchor.isdisjoint(readers):
            group.before_anchor.add(call)

    def _may_join(self, call: Call, group: Group) -> bool:
        kind, readers = kind_of(call), self.flow.readers[call]
        if kind is Kind.OPAQUE or group.is_view or len(group.calls) >= MAX_GROUP_SIZE:
            return False
        if not self.sealed.isdisjoint(readers) or any(_lengthens_sizes(call, reader) for reader in readers):
            return False
        # Each pass over the rows would look them up and check the indices again.
        if call in self.after_lookup and any(map(_rereads_rows, readers)):
            return False
        # An anchor reads a view as it is, and what follows a reduction is cheapest inside that.
        return group.anchor is None or not (call in self.after_rows or (kind is Kind.VIEW and group.anchor in readers))

    def _release_leading_views(self, group: Group) -> None:
        """Take out the views of the group's inputs: outside they are free, and inside they cost index arithmetic."""
        for call in group.calls[:-1]:
            if is_view(call) and not any(self.group_of.get(p) is group for p in self._producers(call)):
                group.calls.remove(call)
                self._start(Group([call]))


def partition(flow: Dataflow, fuse: bool) -> dict[Expr, Group]:
    """Return the groups by their roots. Without `fuse`, each call is a group."""
    if not fuse:
        return {node: Group([node]) for node in flow.order if is_operator_call(node)}
    return _Partition(flow).run()


def fuse_ops(function: Function, fuse: bool) -> Function:
    """Return `function` with each group as a call of a function that has the attribute Primitive."""
    flow = Dataflow(function)
    groups = partition(flow, fuse)
    if fuse:
        _absorb_views(groups, flow)

    def as_primitive(group: Group, done: Rebuilt) -> Call:
        inputs = _outer_operands(group, flow)
        params = [Var(f"p{position}", erased(type_of(operand))) for position, operand in enumerate(inputs)]
        body, result = replace_nodes(group.root, dict(zip(inputs, params))), erased(type_of(group.root))
        # With no annotation that inference repeats, the function equals the one that a user would write.
        is_implied = not any(is_dynamic(type_of(item)) for item in (group.root, *params)) and type_of(body) == result
        primitive = Function(params, body, None if is_implied else result, attrs={"Primitive": 1})
        return Call(primitive, [done[operand] for operand in inputs])

    return replace_parts(function, groups, as_primitive)


def _absorb_views(groups: dict[Expr, Group], flow: Dataflow) -> None:
    """Show a view, which is no kernel, inside the group that it only follows or only feeds."""
    for view in [groups[node].root for node in flow.order if node in groups and groups[node].is_view]:
        source = flow.inputs(view)[0].node
        is_last = source in groups and source not in flow.exposed and flow.readers[source] == [view]
        if is_last and not is_sized_by_values(view):
            groups[view] = Group([*groups.pop(source).calls, view])
    group_of = {call: group for group in groups.values() for call in group.calls}
    for root, group in list(groups.items()):
        readers = {group_of[reader] for reader in flow.readers[root]}
        if len(readers) == 1 and root not in flow.exposed and all(is_view(call) for call in group.calls):
            (reader,) = readers
            if not any(map(is_sized_by_values, flow.readers[root])):
                reader.calls[:0] = groups.pop(root).calls
                group_of.update(dict.fromkeys(group.calls, reader))


def _outer_operands(group: Group, flow: Dataflow) -> list[Expr]:
    members = set(group.calls)
    found: dict[Expr, None] = {}
    pending = [operand for call in group.calls for operand in (*call.attrs.size_sources, *call.args)][::-1]
    while pending:
        node = pending.pop()
        if node in members or (isinstance(node, Constant) and node.array.ndim == 0):
            continue
        if isinstance(node, Tuple) or any(port.node in members for port in flow.ports(node)):
            pending.extend(reversed(children_of(node)))
        else:
            found[node] = None
    return list(found)
