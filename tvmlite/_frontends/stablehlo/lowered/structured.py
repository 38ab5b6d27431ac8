"""Converters of assertions, and of scf, whose operations are written out as blocks and branches."""

from collections.abc import Sequence
from dataclasses import replace

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import checked, message
from tvmlite._frontends.common.building import apply_rule, numbers
from tvmlite._frontends.mlir.syntax import Block, Operation, Region, Scalar, Successor, Type, Value, branch
from tvmlite._frontends.stablehlo.shapes import zeros
from tvmlite._frontends.stablehlo.types import require_scalar
from tvmlite._frontends.stablehlo.view import OpView, Table
from tvmlite._graph.ir.nodes import Expr

_BOOL = Scalar((), "i1")


def _assert(op: OpView, condition: Expr) -> list[Expr]:
    text = f"{op.importer.place(op.operation.offset)}: {op.text('msg')}".replace("{", "{{").replace("}", "}}")

    def holds(earlier: PrimExpr, value: PrimExpr) -> PrimExpr:
        return checked(earlier & value, message(text), True)

    if numbers(require_scalar(condition, "bool", "the condition")) != [True]:
        op.importer.asserted = apply_rule(holds, op.importer.asserted, condition)
    return []


class _Blocks:
    """Writes the blocks that an operation stands for. Its results are the arguments of `end`."""

    def __init__(self, op: OpView) -> None:
        self._op, self._offset = op, op.operation.offset
        self.start = Region([], [])
        results = [replace(value) for value in op.operation.results]
        self.end = Block(results, [Operation("scf.yield", self._offset, results)], op.operation.name)
        self.start.later.append(self.end)

    def copy(self, region: Region, terminator: str = "scf.yield") -> tuple[Block, list[Value]]:
        """Return a region as a block that has no end yet, and what the region gives. A yield may be left out."""
        operations = list(region.operations)
        given = operations.pop().operands if operations and operations[-1].name == terminator else []
        if region.later or (terminator != "scf.yield" and not given):
            raise TVMValueError(f"each region must be one block, and end with {terminator}")
        return self.new(region.arguments, operations), given

    def new(self, arguments: list[Value], operations: list[Operation]) -> Block:
        self.start.later.append(Block(arguments, operations, "the region"))
        return self.start.later[-1]

    def add(self, block: Block, name: str, operands: list[Value], kind: Type, **attributes: object) -> Value:
        block.operations.append(Operation(name, self._offset, operands, attributes, results=[Value("", kind)]))
        return block.operations[-1].results[0]

    def jump(self, source: Block, target: Block, given: list[Value]) -> None:
        source.operations.append(branch("cf.br", self._offset, [], [Successor(target, given)]))

    def fork(self, source: Block, condition: Value, *ways: Successor) -> None:
        source.operations.append(branch("cf.cond_br", self._offset, [condition], list(ways)))

    def run(self) -> list[Expr]:
        return self._op.importer.run(self.start, [], self._op.values)


def _if(op: OpView, condition: Expr) -> Sequence[Expr]:
    blocks = _Blocks(op)
    arms = [blocks.copy(region) for region in [*op.operation.regions, Region([], []), Region([], [])][:2]]
    for arm, given in arms:
        blocks.jump(arm, blocks.end, given)
    blocks.fork(blocks.start, op.operation.operands[0], *(Successor(arm, []) for arm, _ in arms))
    return blocks.run()


def _while(op: OpView, *starts: Expr) -> Sequence[Expr]:
    blocks, regions = _Blocks(op), op.regions(2)
    test, (condition, *passed) = blocks.copy(regions[0], "scf.condition")
    step, following = blocks.copy(regions[1])
    blocks.jump(blocks.start, test, op.operation.operands)
    blocks.fork(test, condition, Successor(step, passed), Successor(blocks.end, passed))
    blocks.jump(step, test, following)
    return blocks.run()


def _for(op: OpView, first: Expr, limit: Expr, stride: Expr, *starts: Expr) -> Sequence[Expr]:
    blocks, (low, high, step, *state) = _Blocks(op), op.operation.operands
    sign = "u" if op.attributes.get("unsignedCmp") else "s"
    body, following = blocks.copy(op.regions(1)[0])
    if len(body.arguments) != 1 + len(state):
        raise TVMValueError(f"the region must take {1 + len(state)} values, got {len(body.arguments)}")

    def less(block: Block, a: Value, b: Value, reading: str = sign) -> Value:
        return blocks.add(block, "arith.cmpi", [a, b], _BOOL, predicate=f"{reading}lt")

    advances = less(blocks.start, blocks.add(blocks.start, "arith.constant", [], step.type, value=0), step)
    check = Operation("cf.assert", op.operation.offset, [advances], {"msg": "the step of scf.for must be positive"})
    blocks.start.operations.append(check)
    begins = less(blocks.start, low, high)
    blocks.fork(blocks.start, begins, Successor(body, [low, *state]), Successor(blocks.end, state))
    # The distance that is left cannot overflow, as the next position may.
    counter = body.arguments[0]
    goes_on = less(body, step, blocks.add(body, "arith.subi", [high, counter], step.type), "u")
    advanced = blocks.add(body, "arith.addi", [counter, step], step.type)
    blocks.fork(body, goes_on, Successor(body, [advanced, *following]), Successor(blocks.end, following))
    return blocks.run()


CONVERTERS: Table = {
    "cf.assert": _assert,
    "scf.for": _for,
    "scf.if": _if,
    "scf.while": _while,
    "ub.poison": lambda op: zeros([size or 0 for size in op.result.shape], op.dtype),
}
