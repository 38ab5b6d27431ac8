"""The part of each operation that its readers need, by the user's definitions alone. Only that is checked and computed.

With an A of 8 elements:

    B[i] = A[i - 1], for i in 0..8              B is needed for i in 1..8
    C[i] = B[i + 1], for i in 0..7
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Sequence

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import extreme
from tvmlite._core.ir.expr import Let, PrimExpr, ProducerLoad, Reduce, Var
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.iteration import IterVar, Range
from tvmlite._core.ir.node import is_pure, reads_memory
from tvmlite._core.ir.operators import as_index, maximum, minimum
from tvmlite._core.ir.walk import collect, post_order, uses
from tvmlite._lower.guards import in_range
from tvmlite._te.operations import ComputeOp, ScanOp
from tvmlite._te.tensor import Operation

# The range of each axis of an operation that is not needed in full.
Part = dict[IterVar, Range]
# The first and the last index of a read, by dimension. What is None or left out is unknown.
_Ends = tuple[PrimExpr | None, PrimExpr | None]
_Read = dict[int, _Ends]
_UNKNOWN: _Ends = (None, None)
_MOST_NODES = 32


def is_known_in_bounds(op: Operation) -> bool:
    """Return whether the operator library promises that `op` stays in bounds."""
    return bool(op.attrs.get("in_bounds"))


def is_plain_bound(bound: PrimExpr, variables: Collection[Var]) -> bool:
    """Return whether sizes alone give a bound, by a short formula. One may grow at each link of a chain."""
    return is_pure(bound) and not uses(bound, variables) and len(post_order(bound)) <= _MOST_NODES


def is_inside(part: Part) -> PrimExpr:
    return all_of(*(in_range(axis.var - dom.min, dom.extent) for axis, dom in part.items()))


def parts_read(
    ops: Sequence[Operation], whole: Container[Operation], analyzer: Analyzer, proved: Container[Operation] = ()
) -> dict[Operation, Part]:
    """Return the parts of those `ops`, which come producers first, that are neither `whole` nor all read."""
    candidates: set[Operation] = set()
    for op in ops:
        # The library's operators and the `proved` need no check, so one is narrowed only for the sake of what it reads.
        is_safe = is_known_in_bounds(op) or op in proved
        is_checked = not is_safe or any(tensor.op in candidates for tensor in op.input_tensors)
        if isinstance(op, ComputeOp) and op not in whole and is_checked and not _starts_from_data(op):
            candidates.add(op)
    parts: dict[Operation, Part] = {}
    reads: dict[Operation, list[_Read]] = defaultdict(list)
    for op in reversed(ops) if candidates else ():
        if isinstance(op, ComputeOp) and op in reads and (part := _covering(op, reads.pop(op), analyzer)):
            parts[op] = part
        for producer, read in _reads_by(op, parts.get(op, {}), candidates, analyzer):
            if producer in candidates:
                reads[producer].append(read)
    return parts


def _starts_from_data(op: ComputeOp) -> bool:
    """`rfactor` leaves such reads behind in a stage that may not know whose part it is."""
    first = op.body[0]
    return isinstance(first, Reduce) and any(map(reads_memory, (first.combiner, *first.init)))


def _reads_by(
    op: Operation, part: Part, wanted: Container[Operation], analyzer: Analyzer
) -> Iterator[tuple[Operation, _Read]]:
    if isinstance(op, ScanOp):
        yield from ((tensor.op, {0: _ends(op.scan_axis.dom)}) for tensor in op.update)
        yield from ((tensor.op, {}) for tensor in op.init)
    elif not isinstance(op, ComputeOp):
        yield from ((tensor.op, {}) for tensor in op.input_tensors)
    else:
        found = collect(op.body, (ProducerLoad, Let))
        ranges = {axis.var: _ends(part.get(axis, axis.dom)) for axis in op.root_axes()}
        ranges |= {node.var: _UNKNOWN for node in found if isinstance(node, Let)}
        for load in found:
            if isinstance(load, ProducerLoad) and load.producer.op in wanted:
                yield load.producer.op, dict(enumerate(_ends_of(index, ranges, analyzer) for index in load.indices))


def _ends(dom: Range) -> _Ends:
    return (dom.min, dom.min + dom.extent - 1) if is_pure(dom.min) and is_pure(dom.extent) else _UNKNOWN


def _ends_of(index: PrimExpr, ranges: dict[Var, _Ends], analyzer: Analyzer) -> _Ends:
    ends = analyzer.interval_of(index, ranges) if is_pure(index) else _UNKNOWN
    first, last = (end if end is not None and is_plain_bound(end, ranges) else None for end in ends)
    return first, last


def _covering(op: ComputeOp, reads: list[_Read], analyzer: Analyzer) -> Part:
    part = {}
    for dimension, axis in enumerate(op.axis):
        ends, zero, size = [read.get(dimension, _UNKNOWN) for read in reads], as_index(0), axis.dom.extent
        begin = extreme(analyzer, minimum, (zero if first is None else first for first, _ in ends))
        end = extreme(analyzer, maximum, (size if last is None else last + 1 for _, last in ends))
        if not analyzer.can_prove(all_of(begin <= 0, end >= size)):
            begin = analyzer.simplify(maximum(begin, 0))
            part[axis] = Range.from_min_extent(begin, analyzer.simplify(minimum(end, size) - begin))
    return part
