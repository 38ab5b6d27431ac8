"""Reads operations and regions, and links each use of a value to its definition."""

import re
from collections import ChainMap
from collections.abc import Callable, Sequence

from tvmlite._frontends.mlir.attributes import AttributeParser
from tvmlite._frontends.mlir.scanner import WORD
from tvmlite._frontends.mlir.syntax import Opaque, Operation, Region, Type, Value

_VALUE = re.compile(r"%[\w$.-]+", re.ASCII)
_USE = re.compile(r"(%[\w$.-]+)(?:#([0-9]{1,9}))?", re.ASCII)
_BLOCK = re.compile(r"\^[\w$.-]+", re.ASCII)
# The names that need no dialect, today or in 2022.
_FULL_NAMES = {
    "module": "builtin.module",
    **dict.fromkeys(("func", "builtin.func"), "func.func"),
    **dict.fromkeys(("return", "std.return"), "func.return"),
    **dict.fromkeys(("call", "std.call"), "func.call"),
    **dict.fromkeys(("constant", "std.constant"), "arith.constant"),
}
MAX_RESULTS = 100_000
# It reads what follows the name of an operation with some number of results, and returns their types.
Form = Callable[["Parser", Operation, int], Sequence[Type]]


class Parser(AttributeParser):
    """Reads a whole file. It knows the generic form of operations, and leaves any other to `read_pretty`."""

    def __init__(self, text: str, read_pretty: Form) -> None:
        super().__init__(text)
        self._read_pretty = read_pretty
        self._values: ChainMap[str, Sequence[Value]] = ChainMap()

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
        if name in self._values.maps[0]:
            raise self.error(f"{name} is defined twice", offset)
        self._values[name] = values
        for number, value in enumerate(values):
            value.name = f"{name}#{number}" if len(values) > 1 else name

    def _generic(self, operation: Operation) -> Sequence[Type]:
        operation.operands = self.enclosed("(", self.operand)
        if self.accept("<"):
            operation.attributes |= self.dictionary()
            self.expect(">")
        if self.accept("("):
            operation.regions = self.separated(lambda: self.region(isolated=operation.name == "func.func"))
            self.expect(")")
        operation.attributes |= self.optional_dictionary()
        self.expect(":")
        return self.signature_of(operation)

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
        values, number = self._values.get(use[1], ()), int(use[2] or 0)
        if number >= len(values):
            raise self.error(f"{use[0]} is not defined", start)
        return values[number]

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
        outer, start = self._values, self.offset
        self._values = ChainMap() if isolated else outer.new_child()
        with self.nested():
            self.expect("{")
            if self.match(_BLOCK):
                arguments = self.enclosed("(", self.argument) if self.at("(") else arguments
                self.expect(":")
            for argument in arguments:
                self._define(argument.name, [argument], start)
            operations = []
            while not self.accept("}"):
                if self.at("^"):
                    raise self.error("a region must have one block; write branches with stablehlo.while and .if")
                operations.append(self._operation())
        self._values = outer
        return Region(list(arguments), operations)
