"""Reads the pretty forms of operations into the operands, attributes and regions of their generic forms."""

import re
from collections.abc import Container, Sequence

from tvmlite._frontends.mlir import lowered
from tvmlite._frontends.mlir.elements import Elements
from tvmlite._frontends.mlir.parser import Form, Parser
from tvmlite._frontends.mlir.scanner import STRING, WORD
from tvmlite._frontends.mlir.syntax import Opaque, Operation, Ranked, Region, Type, Value

_DIALECTS = ("stablehlo", "mhlo", "chlo", "func", "builtin")
_RESULTS = r"%[\w$.-]++(?::[0-9]++)?+(?:\s*+,\s*+%[\w$.-]++(?::[0-9]++)?+)*+\s*+="
_UNPREFIXED = r"(?:return|func|call|br|cond_br|switch|assert)\b"
_OPERATION_START = re.compile(rf'{_RESULTS}|[}}^]|[#!][\w$.-]+\s*=|"?(?:[a-z_]\w*\.\w|{_UNPREFIXED})|\Z')
_HEADER_END = re.compile(rf"{_RESULTS}|[:}}]|loc\s*\(|\Z")
_KEY = re.compile(r"(\w+)\s*=")
_TOKEN = re.compile(STRING.pattern + r"|->|[\w$.%#@!^]+|.")
_FORMAT = re.compile(r"e[0-9]{1,9}m[0-9]{1,9}")

# The attributes that a pretty form writes without a name, in order.
_POSITIONAL = {
    "call": ("callee",),
    "compare": ("comparison_direction", "compare_type"),
    "composite": ("name",),
    "custom_call": ("call_target_name",),
}
# The generic names of attributes, where a pretty form shortens them.
_RENAMED = {
    **{f"{prefix}broadcast_in_dim": {"dims": "broadcast_dimensions"} for prefix in ("", "dynamic_")},
    **{f"{prefix}iota": {"dim": "iota_dimension"} for prefix in ("", "dynamic_")},
    **{name: {"dim": "dimension"} for name in ("concatenate", "get_dimension_size")},
    "broadcast": {"sizes": "broadcast_sizes"},
    "dynamic_slice": {"sizes": "slice_sizes"},
    "einsum": {"config": "einsum_config"},
    "pad": {"low": "edge_padding_low", "high": "edge_padding_high", "interior": "interior_padding"},
    "reverse": {"dims": "dimensions"},
    "transpose": {"dims": "permutation"},
}
_WINDOW = {
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}


def read_pretty(parser: Parser, operation: Operation, count: int, wanted: Container[str] = ()) -> Sequence[Type]:
    """Read what follows the name of `operation`, which has `count` results, and return their types.

    Other dialects than StableHLO's have no common syntax, so only their `wanted` operations are read.
    """
    dialect, _, name = operation.name.partition(".")
    if dialect not in _DIALECTS and operation.name not in wanted:
        return _foreign(parser, operation, count)
    form = lowered.FORMS.get(operation.name) or lowered.FORMS.get(dialect) or _FORMS.get(name, _ordinary)
    return form(parser, operation, count)


def _foreign(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    """Pass over an operation of unknown syntax, up to a line that starts another, so that it can be reported."""
    end = operation.offset
    while not (parser.at_end or parser.at("}")):
        start = parser.offset
        if "\n" in parser.text[end:start] and parser.sees(_OPERATION_START):
            break
        end = start + len(parser.skip_brackets() if parser.at(*"([{<") else parser.take(_TOKEN, "a token"))
    return [Opaque("an unknown type")] * count


def _ordinary(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    """Read operands and attributes in any order, and then the types. Nearly every form is an instance of this."""
    name = operation.name.partition(".")[2]
    unnamed = list(_POSITIONAL.get(name, ()))

    def item() -> None:
        if parser.at("%"):
            operation.operands.append(parser.operand())
        elif parser.at("("):
            parser.enclosed("(", item)
        elif parser.at("{"):
            operation.attributes |= parser.dictionary()
        elif key := parser.match(_KEY):
            _named_attribute(parser, operation, _RENAMED.get(name, {}).get(key[1], key[1]))
        elif name == "slice" and parser.at("["):
            ranges = parser.enclosed("[", lambda: _range(parser))
            for position, attribute in enumerate(("start_indices", "limit_indices", "strides")):
                operation.attributes[attribute] = [bounds[position] for bounds in ranges]
        elif name == "get_tuple_element" and parser.accept("["):
            operation.attributes["index"] = parser.integer()
            parser.expect("]")
        elif parser.sees(_OPERATION_START) and not parser.at('"'):
            raise parser.expected(f"':' and the types of {operation.name}")
        else:
            value = parser.name() if parser.sees(WORD) else parser.bare_attribute()
            operation.attributes |= {unnamed.pop(0): value} if unnamed else {}

    while not parser.sees(_HEADER_END):
        # An empty list of operands leaves two commas in a row.
        if not parser.accept(","):
            item()
    return _result_types(parser, operation, count) if count or operation.operands or parser.at(":") else ()


def _named_attribute(parser: Parser, operation: Operation, key: str) -> None:
    attributes = operation.attributes
    if key == "dim_numbers":
        attributes["dimension_numbers"] = parser.convolution_dimensions()
    elif key == "window":
        attributes |= {_WINDOW.get(name, name): value for name, value in parser.dictionary().items()}
    elif key in ("batching_dims", "contracting_dims"):
        role, left = key.removesuffix("_dims"), parser.bare_attribute()
        parser.expect("x")
        pair = {f"lhs_{role}_dimensions": left, f"rhs_{role}_dimensions": parser.bare_attribute()}
        earlier = attributes.get("dot_dimension_numbers")
        attributes["dot_dimension_numbers"] = earlier | pair if isinstance(earlier, dict) else pair
    elif key == "format":
        widths = parser.take(_FORMAT, "a format such as e5m10")
        attributes["exponent_bits"], attributes["mantissa_bits"] = map(int, widths[1:].split("m"))
    else:
        attributes[key] = parser.bare_attribute()


def _range(parser: Parser) -> tuple[int, int, int]:
    start = parser.integer()
    parser.expect(":")
    return start, parser.integer(), parser.integer() if parser.accept(":") else 1


def _result_types(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    parser.expect(":")
    if parser.at("("):
        return parser.signature_of(operation)
    kinds = parser.types()
    if parser.accept("->"):
        return parser.types()
    if not count:
        parser.check_operands(operation, kinds)
    return kinds[max(len(kinds) - count, 0) :]


def _constant(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    if parser.at("{"):
        operation.attributes |= parser.dictionary()
        if parser.at(":"):
            return _result_types(parser, operation, count)
    value = operation.attributes["value"] = parser.attribute()
    if isinstance(value, Elements):
        return [value.type]
    return [value if isinstance(value, Opaque) else Opaque("a scalar")]


def _iree_cast(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    def sized_type() -> Type:
        kind = parser.type()
        if parser.at("{"):
            parser.enclosed("{", parser.operand)  # Its dynamic sizes, which the tensor knows anyway.
        return kind

    operation.operands = [parser.operand()]
    if parser.at('"'):
        parser.string()  # A name for debuggers.
    parser.expect(":")
    parser.check_operands(operation, [sized_type()])
    parser.expect("->")
    result = sized_type()
    _keyword_attributes(parser, operation)
    return [result]


def _keyword_attributes(parser: Parser, operation: Operation) -> None:
    if parser.accept_word("attributes"):
        operation.attributes |= parser.dictionary()


def _module(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    if parser.at("@"):
        parser.symbol()
    _keyword_attributes(parser, operation)
    operation.regions = [parser.region(isolated=True)]
    return ()


def _function(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    visibility = next((word for word in ("private", "nested", "public") if parser.accept_word(word)), "public")
    operation.attributes = {"sym_name": parser.symbol(), "sym_visibility": visibility}
    # A function with no body lists types alone.
    params = parser.enclosed("(", lambda: parser.argument() if parser.at("%") else Value("", parser.annotated_type()))
    if parser.accept("->"):
        if parser.at("("):
            parser.enclosed("(", parser.annotated_type)
        else:
            parser.type()
    _keyword_attributes(parser, operation)
    if parser.at("{"):
        operation.regions = [parser.region(params, isolated=True)]
    return ()


def _while(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    names = parser.bindings(operation)
    kinds = parser.types() if parser.accept(":") else ()
    parser.check_operands(operation, kinds)
    _keyword_attributes(parser, operation)
    for keyword in ("cond", "do"):
        parser.expect(keyword)
        operation.regions.append(parser.region(list(map(Value, names, kinds))))
    return kinds


def _reduce(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    def pair() -> tuple[Value, Value]:
        parser.expect("(")
        operand = parser.operand()
        parser.expect("init", ":")
        start = parser.operand()
        parser.expect(")")
        return operand, start

    operands, starts = zip(*parser.separated(pair))
    operation.operands = [*operands, *starts]
    applied = parser.take(WORD, "an operation") if parser.accept_word("applies") else None
    parser.expect("across", "dimensions", "=")
    operation.attributes["dimensions"] = parser.bare_attribute()
    operation.attributes |= parser.optional_dictionary()
    kinds = _result_types(parser, operation, count)
    operation.regions = [_applying(applied, starts[0].type, operation.offset) if applied else _reducer(parser)]
    return kinds


def _applying(name: str, kind: Type, offset: int) -> Region:
    """Return the region that the short form of a reduction stands for."""
    scalar = Ranked((), kind.element) if isinstance(kind, Ranked) else kind
    a, b, result = (Value(label, scalar) for label in ("%lhs", "%rhs", "%result"))
    steps = [Operation(name, offset, [a, b], results=[result]), Operation("stablehlo.return", offset, [result])]
    return Region([a, b], steps)


def _reducer(parser: Parser) -> Region:
    """Read `reducer(%a0, %b0) (%a1, %b1) {...}`, whose region takes all the a's and then all the b's."""
    parser.expect("reducer")
    sides: tuple[list[Value], list[Value]] = [], []
    while parser.accept("("):
        for side, after in zip(sides, ",)"):
            side.append(parser.argument())
            parser.expect(after)
    return parser.region([*sides[0], *sides[1]])


_FORMS: dict[str, Form] = {
    **dict.fromkeys(("cast.buffer_view_to_tensor", "cast.tensor_to_buffer_view"), _iree_cast),
    **dict.fromkeys(("tensor.cast", "tensor.export", "tensor.import"), _iree_cast),
    "constant": _constant,
    "func": _function,
    "module": _module,
    "reduce": _reduce,
    "while": _while,
}
