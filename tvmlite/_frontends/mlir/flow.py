"""How control moves among the blocks of a region: its loops, its dominators, and the values that cross blocks."""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from itertools import islice

from tvmlite._frontends.mlir.scanner import MAX_NESTING
from tvmlite._frontends.mlir.syntax import (
    Block,
    Operation,
    Ranked,
    Region,
    Scalar,
    Successor,
    Type,
    Value,
    branch,
    operations_of,
)
from tvmlite._te.tensor import producers_first


def _successors(block: Block) -> list[Successor]:
    return block.operations[-1].successors


class Flow:
    """The blocks that can be reached, as a tree. Each comes after all that lead to it, but for a loop's way back.

    A block stands `under` its nearest dominator, or, if that lies in a loop and the block does not, `after` that loop.
    A loop goes by its first block. `refuse` returns the error for a fault at an operation.
    """

    def __init__(self, region: Region, refuse: Callable[[str, Operation], Exception]) -> None:
        self._region, self._refuse = region, refuse
        while entries := self._find_loops():
            self._share_entry(entries)
        self.under: dict[Block, list[Block]] = defaultdict(list)
        self.after: dict[Block, list[Block]] = defaultdict(list)
        for block, dominator in self._dominators().items():
            loop = self._loop_left(dominator, block)
            (self.after[loop] if loop else self.under[dominator]).append(block)
        self._homes = {value: block for block in region.blocks for value in block.values()}
        self._live: dict[Block, dict[Value, None]] = defaultdict(dict)
        for block in self.order:
            for operation in operations_of(block):
                for value in operation.operands:
                    self._keep_alive(value, block, operation)

    def is_made_in(self, value: Value, loop: Block) -> bool:
        return self._homes.get(value) in self.loops[loop]

    def escaping(self, source: Block, target: Block) -> list[Value]:
        """Return the values of the loops that a branch leaves, as far as they are needed after it."""
        loop = self._loop_left(source, target)
        return [value for value in self._live[target] if self.is_made_in(value, loop)] if loop else []

    def _loop_left(self, source: Block, target: Block) -> Block | None:
        return next((loop for loop in self._nests[source] if target not in self.loops[loop]), None)

    def _find_loops(self) -> list[Block]:
        """Order the blocks and find the loops. Stop at one with several entries, and return those."""
        first: list[Block] = [self._region]
        self.order = producers_first(first, lambda block: [way.block for way in _successors(block)])[::-1]
        self._numbers = {block: number for number, block in enumerate(self.order)}
        self._sources: dict[Block, list[Block]] = defaultdict(list)
        for block in self.order:
            for way in _successors(block):
                self._sources[way.block].append(block)
        self.loops: dict[Block, dict[Block, None]] = {}
        self._nests: dict[Block, list[Block]] = defaultdict(list)
        for header in self.order:
            if body := self._returning_to(header):
                entries = [block for block in body if any(source not in body for source in self._sources[block])]
                if len(entries) > 1:
                    return entries
                if len(self._nests[header]) == MAX_NESTING:
                    raise self._refuse(f"loops nest more than {MAX_NESTING} deep", header.operations[-1])
                self.loops[header] = body
                for block in body:
                    self._nests[block].append(header)
        return []

    def _returning_to(self, header: Block) -> dict[Block, None]:
        def later_sources(block: Block) -> list[Block]:
            return [source for source in self._sources[block] if self._numbers[source] >= self._numbers[header]]

        return dict.fromkeys(producers_first(later_sources(header), later_sources))

    def _share_entry(self, entries: list[Block]) -> None:
        """Lead all branches to `entries` through one new block, which is told where to go on."""
        offset = entries[0].operations[-1].offset

        def made(name: str, kind: Type, **attributes: object) -> Value:
            value = Value("", kind)
            self._region.operations.insert(0, Operation(name, offset, attributes=attributes, results=[value]))
            return value

        choice = Value("", Scalar((), "index"))
        slots = {old: Value(old.name, _of_any_size(old.type)) for entry in entries for old in entry.arguments}
        unset = {old: made("ub.poison", slot.type) for old, slot in slots.items()}
        ways = [Successor(entry, [slots[old] for old in entry.arguments]) for entry in entries]
        switch = branch("cf.switch", offset, [choice], ways, case_values=list(range(1, len(entries))))
        shared = Block([choice, *slots.values()], [switch])
        for number, entry in enumerate(entries):
            chosen = made("arith.constant", choice.type, value=number)
            for way in (way for source in self._sources[entry] for way in _successors(source) if way.block is entry):
                way.block, way.operands = shared, [chosen, *(unset | dict(zip(entry.arguments, way.operands))).values()]
        self._region.later.append(shared)

    def _dominators(self) -> dict[Block, Block]:
        nearest: dict[Block, Block] = {}

        def common(a: Block, b: Block) -> Block:
            while a is not b:
                a, b = (nearest[a], b) if self._numbers[a] > self._numbers[b] else (a, nearest[b])
            return a

        for block in islice(self.order, 1, None):
            # From the last source to the first, a long chain is climbed only once.
            sources = reversed(self._sources[block])
            nearest[block] = reduce(common, (s for s in sources if self._numbers[s] < self._numbers[block]))
        return nearest

    def _keep_alive(self, value: Value, block: Block, user: Operation) -> None:
        """Mark `value` as needed on each path from its definition to `block`. No path may avoid the definition."""
        home = self._homes.get(value, self._region)
        pending = [] if home is self._region else [block]
        for block in pending:
            if block is self._region:
                raise self._refuse(f"the definition of {value.name} does not dominate this use", user)
            if block is not home and value not in self._live[block]:
                self._live[block][value] = None
                pending.extend(self._sources[block])


def _of_any_size(kind: Type) -> Type:
    return Ranked((None,) * len(kind.shape), kind.element) if isinstance(kind, Ranked) else kind
