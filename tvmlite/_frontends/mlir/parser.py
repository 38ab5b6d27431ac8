"""Reads operations, blocks and regions, and links each use of a value to its definition."""

import re
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from tvmlite._frontends.mlir.attributes import AttributeParser
from tvmlite._frontends.mlir.elements import Elements
from tvmlite._frontends.mlir.scanner import WORD
from tvmlite._frontends.mlir.syntax import Block, Opaque, Operation, Region, Successor, Type, Value, operations_in

_VALUE = re.compile(r"%[\w$.-]+", re.ASCII)
_USE = re.compile(r"(%[\w$.-]+)(?:#([0-9]{1,9}))?", re.ASCII)
_BLOCK = re.compile(r"\^[\w$.-]+", re.ASCII)
# The names that need no dialect, and those that 2022 or IREE spells otherwise.
_FULL_NAMES = {
    "module": "builtin.module",
    **dict.fromkeys(("func", "builtin.func", "util.func"), "func.func"),
    **dict.fromkeys(("return", "std.return", "util.return"), "func.return"),
    **dict.fromkeys(("call", "std.call", "util.call"), "func.call"),
    **dict.fromkeys(("constant", "std.constant"), "arith.constant"),
    **dict.fromkeys(("select", "std.select"), "arith.select"),
    **dict.fromkeys(("splat", "std.splat"), "tensor.splat"),
    **{f"{prefix}{name}": f"cf.{name}" for prefix in ("", "std.") for name in ("assert", "br", "cond_br", "switch")},
    **{f"linalg.tensor_{name}": f"tensor.{name}" for name in ("collapse_shape", "expand_shape")},
    "linalg.pad_tensor": "tensor.pad",
}
BRANCHES = ("cf.br", "cf.cond_br", "cf.switch")
MAX_RESULTS = 100_000
# It reads what follows the name of an operation with some number of results, and returns their types.
Form = Callable[["Parser", Operation, int], Sequence[Type]]


@dataclass
class _Scope:
    """What is known of the region being read. Its values and its blocks may be named before they are defined."""

    values: ChainMap[str, Sequence[Value]]
    blocks: dict[str, Block] = field(default_factory=dict)
    # Where each block that has not come yet is first named.
    missing_blocks: dict[str, int] = field(default_factory=dict)
    # For each name that has not come yet, its uses: the offset, the number of the result, and what stands in for it.
    early_uses: dict[str, list[tuple[int, int, Value]]] = field(default_factory=dict)
    block_start: int = 0


class Parser(AttributeParser):
    """Reads a whole file. It knows the generic form of operations, and leaves any other to `read_pretty`."""

    def __init__(self, text: str, read_pretty: Form) -> None:
        super().__init__(text)
        self._read_pretty = read_pretty
        self._scope = _Scope(ChainMap())
        self._defined_later: dict[Value, Value] = {}

    def file(self) -> list[Operation]:
        """Return the outermost operations."""
        operations = []
        while not self.at_end:
            if self.at("#", "!"):
                self.alias_definition()
            elif self.at("{-#"):
                self.skip_brackets()
            else:
                operations.append(self._operation())
        self._require_defined()
        for operation in operations_in(Region([], operations)):
            for operands in operation.operands, *(way.operands for way in operation.successors):
                operands[:] = [self._defined_later.get(operand, operand) for operand in operands]
        return operations

    def _operation(self) -> Operation:
        groups = self.separated(self._result_group) if self.at("%") else []
        if groups:
            self.expect("=")
        start, is_generic = self.offset, self.at('"')
        name = self.string() if is_generic else self.take(WORD, "an operation")
        operation = Operation(_FULL_NAMES.get(name, name), start)
        count = sum(size for *_, size in groups)
        if "." not in operation.name:
            raise self.error(f"expected an operation, got {name[:40]!r}", start)
        if count > MAX_RESULTS:
            raise self.error(f"an operation may have at most {MAX_RESULTS:,} results", start)
        kinds = self._generic(operation) if is_generic else self._read_pretty(self, operation, count)
        self.skip_location()
        if groups and len(kinds) != count:
            raise self.error(f"{name} has {len(kinds)} result types, but {count} results are named", start)
        operation.results = [Value("", kind) for kind in kinds]
        unnamed = iter(operation.results)
        for offset, value_name, size in groups:
            self._define(value_name, [next(unnamed) for _ in range(size)], offset)
        return operation

    def _result_group(self) -> tuple[int, str, int]:
        offset, name = self.offset, self.value_name()
        size = self.integer() if self.accept(":") else 1
        if size < 1:
            raise self.error(f"{name} must name at least one result", offset)
        return offset, name, size

    def _define(self, name: str, values: Sequence[Value], offset: int) -> None:
        scope = self._scope
        if name in scope.values.maps[0]:
            raise self.error(f"{name} is defined twice", offset)
        scope.values[name] = values
        for use, number, stand_in in scope.early_uses.pop(name, ()):
            if number >= len(values):
                raise self.error(f"{stand_in.name} is not defined", use)
            if use > scope.block_start:
                raise self.error(f"the definition of {stand_in.name} does not dominate this use", use)
            self._defined_later[stand_in] = values[number]
        for number, value in enumerate(values):
            value.name = f"{name}#{number}" if len(values) > 1 else name

    def _require_defined(self) -> None:
        for (use, _, stand_in), *_ in self._scope.early_uses.values():
            raise self.error(f"{stand_in.name} is not defined", use)

    def _generic(self, operation: Operation) -> Sequence[Type]:
        operation.operands = self.enclosed("(", self.operand)
        blocks = self.enclosed("[", self.successor) if self.at("[") else []
        if self.accept("<"):
            operation.attributes |= self.dictionary()
            self.expect(">")
        if self.accept("("):
            operation.regions = self.separated(lambda: self.region(isolated=operation.name == "func.func"))
            self.expect(")")
        operation.attributes |= self.optional_dictionary()
        if operation.name in BRANCHES:
            self._share_operands(operation, blocks)
        self.expect(":")
        return self.signature_of(operation)

    def _share_operands(self, operation: Operation, blocks: Sequence[Block]) -> None:
        """Give each successor of a generic branch its operands, which follow the one that is tested."""
        attributes = operation.attributes
        counts = _counts(attributes.get("operandSegmentSizes", attributes.get("operand_segment_sizes")))
        if operation.name == "cf.br":
            counts = [0, len(operation.operands)]
        elif operation.name == "cf.switch":
            counts[2:] = _counts(attributes.get("case_operand_segments"))
        if len(counts) != 1 + len(blocks) or sum(counts) != len(operation.operands):
            raise self.error(f"the segment sizes of {operation.name} do not fit its operands", operation.offset)
        operands = iter(operation.operands[counts[0] :])
        operation.successors = [Successor(block, list(islice(operands, n))) for block, n in zip(blocks, counts[1:])]

    def signature_of(self, operation: Operation) -> Sequence[Type]:
        """Read a signature, check the operands against it, and return the types of the results."""
        inputs, results = self.signature()
        self.check_operands(operation, inputs)
        return results

    def check_operands(self, operation: Operation, kinds: Sequence[Type]) -> None:
        """Refuse operands that do not have the types which the operation states."""
        if len(kinds) != len(operation.operands):
            text = f"{operation.name} has {len(operation.operands)} operands, but {len(kinds)} operand types"
            raise self.error(text, operation.offset)
        for operand, kind in zip(operation.operands, kinds):
            if operand.type != kind and not isinstance(operand.type, Opaque):
                raise self.error(f"{operand.name} is {operand.type}, but is used as {kind}", operation.offset)

    def operand(self) -> Value:
        start, use = self.offset, self.match(_USE)
        if use is None:
            raise self.expected("a value")
        values, number = self._scope.values.get(use[1]), int(use[2] or 0)
        if values is None:
            stand_in = Value(use[0], Opaque("a type that comes later"))
            self._scope.early_uses.setdefault(use[1], []).append((start, number, stand_in))
            return stand_in
        if number >= len(values):
            raise self.error(f"{use[0]} is not defined", start)
        return values[number]

    def successor(self) -> Block:
        start, name = self.offset, self.take(_BLOCK, "a block")
        if name not in self._scope.blocks:
            self._scope.blocks[name], self._scope.missing_blocks[name] = Block([], [], name), start
        if isinstance(self._scope.blocks[name], Region):
            raise self.error(f"{name} begins its region, so no branch may go to it", start)
        return self._scope.blocks[name]

    def bindings(self, operation: Operation) -> list[str]:
        """Read `(%name = %operand, ...)`, and return the names."""

        def binding() -> str:
            name = self.value_name()
            self.expect("=")
            operation.operands.append(self.operand())
            return name

        return self.enclosed("(", binding)

    def value_name(self) -> str:
        return self.take(_VALUE, "a value")

    def argument(self) -> Value:
        """Read `%name: type`, and pass what may follow it."""
        name = self.value_name()
        self.expect(":")
        return Value(name, self.annotated_type())

    def annotated_type(self) -> Type:
        kind = self.type()
        self.optional_dictionary()
        self.skip_location()
        return kind

    def region(self, arguments: Sequence[Value] = (), isolated: bool = False) -> Region:
        """Read `{...}`. The `arguments` are those that the operation has named already."""
        outer, region = self._scope, Region(list(arguments), [])
        scope = self._scope = _Scope(ChainMap() if isolated else outer.values.new_child())
        with self.nested():
            self.expect("{")
            if label := self.match(_BLOCK):
                scope.blocks[label[0]] = region
            self._block(region, is_labelled=label is not None)
            while not self.accept("}"):
                region.later.append(self._label())
                self._block(region.later[-1], is_labelled=True)
        for name, offset in scope.missing_blocks.items():
            raise self.error(f"the region has no block {name}", offset)
        if isolated:
            self._require_defined()
        for name, uses in scope.early_uses.items():
            outer.early_uses.setdefault(name, []).extend(uses)
        self._scope = outer
        return region

    def _label(self) -> Block:
        scope, start, name = self._scope, self.offset, self.take(_BLOCK, "a block")
        if name in scope.blocks and scope.missing_blocks.pop(name, None) is None:
            raise self.error(f"{name} is defined twice", start)
        return scope.blocks.setdefault(name, Block([], [], name))

    def _block(self, block: Block, is_labelled: bool) -> None:
        start = self._scope.block_start = self.offset - 1
        if is_labelled:
            block.arguments = self.enclosed("(", self.argument) if self.at("(") else block.arguments
            self.expect(":")
        for argument in block.arguments:
            self._define(argument.name, [argument], start)
        while not self.at("}", "^"):
            block.operations.append(self._operation())
        if not block.operations and (block.name or self.at("^")):
            raise self.expected("an operation")


def _counts(attribute: object) -> list[int]:
    """Return the numbers in a list or a tensor, or none unless they can all count something."""
    items = attribute.whole().flat[:MAX_RESULTS].tolist() if isinstance(attribute, Elements) else attribute
    return list(items) if isinstance(items, list) and all(isinstance(n, int) and n >= 0 for n in items) else []
