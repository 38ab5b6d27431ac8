"""Reads types and attributes."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tvmlite._core.errors import TVMError
from tvmlite._frontends.mlir.affine import read_affine_map
from tvmlite._frontends.mlir.elements import Elements, from_hexadecimal, from_lists
from tvmlite._frontends.mlir.scanner import MAX_NESTING, WORD, Scanner
from tvmlite._frontends.mlir.syntax import DTYPES, Opaque, Ranked, Scalar, Tupled, Type

MAX_RANK = 32
MAX_ELEMENTS = 2**48
MAX_TUPLE_FIELDS = 10_000

_DIMENSION = re.compile(r"(?:(\?)|([0-9]{1,40}))\s*x")
_TYPE_NAME = re.compile(r"![\w$.-]+|(?:[su]?i|b?f|tf)[0-9]\w*|(?:index|none|complex|tensor|tuple|vector|memref)\b")
_SCALAR = re.compile(r"(?:[su]?i|b?f|tf)[0-9]\w*|index")
_INTEGER_VECTOR = re.compile(r"vector<([0-9]{1,6})x(i8|i16|i32|i64|i1)>")
_ALIAS = re.compile(r"[#!][\w$.-]+")
_FLOAT = re.compile(r"-?[0-9]+(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)")
_LABEL = re.compile(r"\w+")
_NUMBER = re.compile(r"-?[0-9]")
_LITERAL = re.compile(r"(?:[^<>/]++|//[^\n]*+)*+")
_ENUM = re.compile(r'<\s*"?\s*\w+\s+(\w+)\s*"?\s*>')
_RESOURCE = re.compile(r'(?<![\w$.-])([\w$.-]++)"?\s*+:\s*+"0x[0-9a-fA-F]{8}([0-9a-fA-F]*+)"')
_STRUCTURES = re.compile(r"#(?:stablehlo|mhlo)\.(?:gather|scatter|dot|conv)")
# For each operand of a convolution: the prefix of its attributes, and the names of its two axes that are not spatial.
_CONVOLUTION_ROLES = (
    ("input", {"b": "batch", "f": "feature"}),
    ("kernel", {"i": "input_feature", "o": "output_feature"}),
    ("output", {"b": "batch", "f": "feature"}),
)


class AttributeParser(Scanner):
    """Reads the parts of the text that define no values."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._aliases: dict[str, Any] = {}

    def alias_definition(self) -> None:
        """Read `#name = attribute` or `!name = type`."""
        name = self.take(_ALIAS, "an alias")
        self.expect("=")
        self.accept_word("type")
        self._aliases[name] = self.type() if name.startswith("!") else self.attribute()

    def type(self) -> Type:
        start, name = self.offset, self.take(_TYPE_NAME, "a type")
        if name in self._aliases:
            return self._aliases[name]
        if name == "tuple":
            return self._tuple_type(start)
        if name == "tensor" and not self.at("<*"):
            return self._tensor_type(start)
        if _SCALAR.fullmatch(name):
            return Scalar((), name)
        return Opaque(name + self.skip_brackets() if self.at("<") else name)

    def _tuple_type(self, start: int) -> Tupled:
        kind = Tupled(tuple(self.enclosed("<", self.type)))
        # Through aliases, a short text can spell a tuple of any depth and of exponential size.
        level, count = list(kind.fields), 0
        for _ in range(MAX_NESTING):
            count += len(level)
            if count > MAX_TUPLE_FIELDS:
                break
            level = [field for item in level if isinstance(item, Tupled) for field in item.fields]
        if level:
            raise self.error(f"a tuple may hold {MAX_TUPLE_FIELDS:,} fields in {MAX_NESTING} levels at most", start)
        return kind

    def _tensor_type(self, start: int) -> Ranked:
        shape = []
        with self.nested():
            self.expect("<")
            while dimension := self.match(_DIMENSION):
                shape.append(None if dimension[1] else int(dimension[2]))
            element = self.type()
            if self.accept(","):
                self.attribute()  # The encoding holds bounds of dynamic sizes, which change no result.
            self.expect(">")
        if len(shape) > MAX_RANK:
            raise self.error(f"a tensor may have at most {MAX_RANK} axes, got {len(shape)}", start)
        if math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
            raise self.error(f"a tensor may have at most {MAX_ELEMENTS:,} elements", start)
        if not isinstance(element, Opaque | Scalar):
            raise self.error("the elements of a tensor must be numbers", start)
        return Ranked(tuple(shape), str(element))

    def types(self) -> tuple[Type, ...]:
        """Read a list of types, with or without parentheses."""
        return tuple(self.enclosed("(", self.type) if self.at("(") else self.separated(self.type))

    def signature(self) -> tuple[Sequence[Type], Sequence[Type]]:
        """Read `(types) -> types`."""
        inputs = self.enclosed("(", self.type)
        self.expect("->")
        return inputs, self.types() if self.at("(") else [self.type()]

    def symbol(self) -> str:
        self.expect("@")
        return self.name()

    def dictionary(self, opener: str = "{") -> dict[str, object]:
        """Read `{name = attribute, ...}`. A name alone is a flag that is set."""
        return dict(self.enclosed(opener, lambda: (self.name(), self.attribute() if self.accept("=") else True)))

    def optional_dictionary(self) -> dict[str, object]:
        return self.dictionary() if self.at("{") else {}

    def _field(self) -> tuple[str, object]:
        name = self.name()
        self.expect("=")
        return name, self.attribute()

    def attribute(self) -> object:
        value = self.bare_attribute()
        if isinstance(value, int | float | str) and self.accept(":"):
            self.type()
        return value

    def bare_attribute(self) -> object:
        """Read an attribute, but not the type that may follow a number or a string."""
        if number := self.match(_FLOAT):
            return float(number[0])
        if self.sees(_NUMBER):
            return self.integer()
        if self.at('"'):
            return self.string()
        if self.at("["):
            return self.enclosed("[", self.attribute)
        if self.at("{"):
            return self.dictionary()
        if self.at("@"):
            return self.symbol()
        if self.at("("):
            return self.signature()
        if self.at("<"):
            return Opaque(self.skip_brackets())
        if self.at("#"):
            return self._dialect_attribute()
        return self.type() if self.sees(_TYPE_NAME) else self._keyword_attribute()

    def _keyword_attribute(self) -> object:
        start, word = self.offset, self.take(WORD, "an attribute")
        if word in ("dense", "dense_resource", "opaque"):
            return self._elements(word, start)
        if word == "affine_map":
            return read_affine_map(self)
        if word == "array":
            self.expect("<")
            self.type()
            with self.nested():
                items = self.separated(self.bare_attribute) if self.accept(":") else []
            self.expect(">")
            return items
        if self.at("<", "("):
            return Opaque(word + self.skip_brackets())
        return {"true": True, "false": False}.get(word, word)

    def _dialect_attribute(self) -> object:
        name = self.take(_ALIAS, "an attribute")
        if not self.at("<"):
            return self._aliases.get(name, Opaque(name))
        if case := self.match(_ENUM):
            return case[1]
        if not _STRUCTURES.fullmatch(name):
            return Opaque(name + self.skip_brackets())
        if not name.endswith("conv"):
            return self.dictionary("<")
        self.expect("<")
        dimensions = self.convolution_dimensions()
        self.expect(">")
        return dimensions

    def convolution_dimensions(self) -> dict[str, object]:
        """Read `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`, or the raw form whose fields are returned."""
        if self.accept_word("raw"):
            with self.nested():
                return dict(self.separated(self._field))
        fields: dict[str, object] = {}
        for (operand, roles), before in zip(_CONVOLUTION_ROLES, ((), ("x",), ("->",))):
            self.expect(*before)
            start, labels = self.offset, self.enclosed("[", lambda: self.take(_LABEL, "an axis"))
            spatial = list(map(str, range(len(labels) - 2)))
            if sorted(labels) != sorted([*roles, *spatial]):
                raise self.error(f"the {operand} needs the axes {', '.join([*roles, *spatial])}, once each", start)
            fields |= {f"{operand}_{role}_dimension": labels.index(letter) for letter, role in roles.items()}
            fields[f"{operand}_spatial_dimensions"] = list(map(labels.index, spatial))
        return fields

    def _elements(self, form: str, start: int) -> Elements | Opaque | list[int]:
        self.expect("<")
        literal = self.take(_LITERAL, "a constant").strip()
        self.expect(">", ":")
        # A vector is how some attributes hold a list of integers.
        vector = self.match(_INTEGER_VECTOR)
        kind = Ranked((int(vector[1]),), vector[2]) if vector else self.type()
        if not isinstance(kind, Ranked) or kind.element not in DTYPES:
            return Opaque(str(kind))
        if form != "dense" and literal.strip('"') not in self._resources:
            raise self.error("the elements of this constant were left out when the file was printed", start)
        try:
            if form != "dense":
                return from_hexadecimal(self._resources[literal.strip('"')], kind)
            dense = from_hexadecimal(literal[3:-1], kind) if literal.startswith('"0x') else from_lists(literal, kind)
            return dense.whole().tolist() if vector else dense
        except TVMError as error:
            raise self.error(str(error), start) from None

    @cached_property
    def _resources(self) -> dict[str, str]:
        """The bytes of each resource at the end of the file, less the four that give its alignment."""
        return dict(_RESOURCE.findall(self.text.partition("{-#")[2]))
