"""Reads the pretty forms of the dialects that compilers lower to: arith, math, tensor, linalg, affine, cf and scf."""

import re
from collections.abc import Sequence
from dataclasses import replace

from tvmlite._core.errors import TVMError
from tvmlite._frontends.mlir.elements import Elements, from_lists
from tvmlite._frontends.mlir.parser import Form, Parser
from tvmlite._frontends.mlir.scanner import WORD
from tvmlite._frontends.mlir.syntax import DTYPES, DYNAMIC, Opaque, Operation, Ranked, Scalar, Successor, Type, Value

_INDEX = Scalar((), "index")
_LITERAL = re.compile(r"[-+]?[0-9][\w.+-]*|(?:true|false)\b")
_FLAGS = re.compile(r"(?:overflow|fastmath)\s*<[\w\s,]*>|(?:exact|nneg|nofold|into|to)\b|,")
_ROUNDING = re.compile(r"(?:to_nearest_even|to_nearest_away|downward|upward|toward_zero)\b")
_KEY = re.compile(r"(\w+)\s*=")
_BLOCK_START = re.compile(r"\{(?:\s++|//[^\n]*+)*+\^")
_TESTS = ("arith.cmpf", "arith.cmpi", "math.isfinite", "math.isinf", "math.isnan", "math.isnormal")
# The attributes that the lists in square brackets stand for, in order. Other lists hold only operands.
_SLICE = ("static_offsets", "static_sizes", "static_strides")
_LISTS = {
    "linalg.init_tensor": ("static_sizes",),
    "tensor.collapse_shape": ("reassociation",),
    "tensor.expand_shape": ("reassociation", "static_output_shape"),
    "tensor.extract_slice": _SLICE,
    "tensor.insert_slice": _SLICE,
    "tensor.pad": ("static_low", "static_high"),
}
_LIST_LABEL = re.compile(r"(?:low|high|output_shape)\b")


def _typed_operands(parser: Parser) -> tuple[list[Value], Sequence[Type]]:
    """Read `%a, %b : type, type`, or nothing."""
    if not parser.at("%"):
        return [], ()
    start, operands = parser.offset, parser.separated(parser.operand)
    parser.expect(":")
    kinds = parser.types()
    parser.check_operands(Operation("the list", start, operands), kinds)
    return operands, kinds


def _enclosed_operands(parser: Parser) -> list[Value]:
    parser.expect("(")
    operands, _ = _typed_operands(parser)
    parser.expect(")")
    return operands


def _arrow_types(parser: Parser) -> Sequence[Type]:
    return parser.types() if parser.accept("->") else ()


def _constant(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    operation.attributes |= parser.optional_dictionary()
    literal = parser.match(_LITERAL)
    if literal is None:
        value = operation.attributes["value"] = parser.attribute()
        if isinstance(value, Elements):
            return [value.type]
        return [value if isinstance(value, Opaque) else Opaque("a vector or a list")]
    kind = parser.type() if parser.accept(":") else Scalar((), "i1")
    if isinstance(kind, Scalar) and kind.element in DTYPES:
        try:
            operation.attributes["value"] = from_lists(literal[0], kind)
        except TVMError as error:
            raise parser.error(str(error), literal.start()) from None
    return [kind]


def _arithmetic(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    if operation.name in ("arith.cmpf", "arith.cmpi"):
        operation.attributes["predicate"] = parser.name()
    while not parser.accept(":"):
        if parser.at("%"):
            operation.operands.append(parser.operand())
        elif parser.at("{"):
            operation.attributes |= parser.dictionary()
        elif parser.accept("["):
            operation.operands += parser.separated(parser.operand)
            parser.expect("]")
        elif mode := parser.match(_ROUNDING):
            operation.attributes["roundingmode"] = mode[0]
        elif not parser.match(_FLAGS):
            raise parser.expected(f"':' and the types of {operation.name}")
    kinds = parser.types()
    if len(kinds) == 1 and operation.name != "arith.select":
        parser.check_operands(operation, kinds * len(operation.operands))
    if not kinds or parser.accept_word("to"):
        return [parser.type()]
    if operation.name in _TESTS:
        return [replace(kinds[0], element="i1") if isinstance(kinds[0], Ranked) else kinds[0]]
    if len(kinds) == count:
        return kinds
    return [kinds[-1 if operation.name == "arith.select" else 0]] * max(count, 1)


def _tensor(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    def entry() -> object:
        if not parser.at("%"):
            return parser.enclosed("[", parser.integer) if parser.at("[") else parser.integer()
        operation.operands.append(parser.operand())
        return DYNAMIC

    names = iter(_LISTS.get(operation.name, ()))
    while not parser.accept(":"):
        if parser.at("%"):
            entry()
        elif parser.at("[", "("):
            operation.attributes[next(names, "positions")] = parser.enclosed(parser.text[parser.offset], entry)
        elif parser.sees(_BLOCK_START) or (parser.at("{") and _lacks_body(operation)):
            operation.regions.append(parser.region())
        elif parser.at("{"):
            operation.attributes |= parser.dictionary()
        elif parser.accept_word("dim"):
            parser.expect("(")
            operation.attributes["dim"] = parser.integer()
            parser.expect(")")
        elif not (parser.match(_FLAGS) or parser.match(_LIST_LABEL)):
            raise parser.expected(f"':' and the types of {operation.name}")
    if parser.at("("):
        return parser.signature_of(operation)
    kind = parser.type()
    if parser.accept_word("to") or parser.accept_word("into"):
        return [parser.type()]
    if operation.name == "tensor.extract" and isinstance(kind, Ranked):
        return [Scalar((), kind.element)]
    return [_INDEX if operation.name in ("tensor.dim", "tensor.rank") else kind]


def _lacks_body(operation: Operation) -> bool:
    return operation.name in ("tensor.generate", "tensor.pad") and not operation.regions


def _linalg(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    """Read generic or a named form. A name in place of a body, as in `{ arith.addf }`, is the attribute payload."""
    attributes = operation.attributes
    # The results of these have the types of their outs, and their bodies name the arguments in front.
    is_short = operation.name in ("linalg.broadcast", "linalg.map", "linalg.reduce", "linalg.transpose")
    if is_short and parser.accept("{"):
        attributes["payload"] = parser.take(WORD, "an operation"), parser.optional_dictionary()
        parser.expect("}")
    _linalg_attributes(parser, operation)
    if parser.accept_word("ins"):
        operation.operands = _enclosed_operands(parser)
    parser.expect("outs", "(")
    outs, kinds = _typed_operands(parser)
    parser.expect(")")
    operation.operands += outs
    if operation.name == "linalg.generic":
        if parser.accept_word("attrs"):
            parser.expect("=")
            attributes |= parser.dictionary()
        operation.regions = [parser.region()]
    else:
        _linalg_attributes(parser, operation)
    if is_short and parser.at("("):
        operation.regions = [parser.region(parser.enclosed("(", parser.argument))]
    return [kind for kind in kinds if isinstance(kind, Ranked)] if is_short else _arrow_types(parser)


def _linalg_attributes(parser: Parser, operation: Operation) -> None:
    while parser.at("{", "#") or parser.sees(_KEY):
        key, start, value = parser.match(_KEY), parser.offset, parser.bare_attribute()
        if key is not None:
            operation.attributes[key[1]] = value
        elif isinstance(value, dict):
            operation.attributes |= value
        else:
            raise parser.error(f"expected the attributes of {operation.name}", start)


def _fill(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    if not parser.at("("):
        return _linalg(parser, operation, count)
    operation.operands = parser.enclosed("(", parser.operand)
    operation.attributes |= parser.optional_dictionary()
    parser.expect(":")
    parser.check_operands(operation, parser.types())
    return _arrow_types(parser)


def _loop_index(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    operation.attributes = {"dim": parser.integer()} | parser.optional_dictionary()
    parser.expect(":")
    return [parser.type()]


def _affine(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    operation.attributes["map"] = parser.bare_attribute()
    operation.operands = parser.enclosed("(", parser.operand)
    if parser.at("["):
        operation.operands += parser.enclosed("[", parser.operand)
    operation.attributes |= parser.optional_dictionary()
    return [_INDEX]


def _way(parser: Parser, operation: Operation) -> None:
    block = parser.successor()
    operation.successors.append(Successor(block, _enclosed_operands(parser) if parser.at("(") else []))
    operation.operands += operation.successors[-1].operands


def _branch(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    if operation.name == "cf.cond_br":
        operation.operands = [parser.operand()]
        if parser.accept_word("weights"):
            parser.enclosed("(", parser.attribute)
        parser.expect(",")
    parser.separated(lambda: _way(parser, operation))
    operation.attributes |= parser.optional_dictionary()
    return ()


def _switch(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    operation.operands = [parser.operand()]
    parser.expect(":")
    parser.check_operands(operation, [parser.type()])
    parser.expect(",", "[", "default", ":")
    _way(parser, operation)
    cases = []
    while parser.accept(","):
        cases.append(parser.integer())
        parser.expect(":")
        _way(parser, operation)
    parser.expect("]")
    operation.attributes = {"case_values": cases} | parser.optional_dictionary()
    return ()


def _assert(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    operation.operands = [parser.operand()]
    parser.expect(",")
    operation.attributes = {"msg": parser.string()} | parser.optional_dictionary()
    return ()


def _yield(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    if operation.name == "scf.condition":
        operation.operands = parser.enclosed("(", parser.operand)
    operation.attributes |= parser.optional_dictionary()
    operation.operands += _typed_operands(parser)[0]
    return ()


def _if(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    operation.operands = [parser.operand()]
    kinds = _arrow_types(parser)
    operation.regions = [parser.region()]
    if parser.accept_word("else"):
        operation.regions.append(parser.region())
    operation.attributes |= parser.optional_dictionary()
    return kinds


def _for(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    operation.attributes["unsignedCmp"] = parser.accept_word("unsigned")
    names = [parser.value_name()]
    for word in "=", "to", "step":
        parser.expect(word)
        operation.operands.append(parser.operand())
    if parser.accept_word("iter_args"):
        names += parser.bindings(operation)
    kinds = _arrow_types(parser)
    counter = parser.type() if parser.accept(":") else _INDEX
    parser.check_operands(operation, [counter] * 3 + list(kinds))
    operation.regions = [parser.region(list(map(Value, names, [counter, *kinds])))]
    operation.attributes |= parser.optional_dictionary()
    return kinds


def _while(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    names = parser.bindings(operation) if parser.at("(") else []
    parser.expect(":")
    inputs, kinds = parser.signature()
    parser.check_operands(operation, inputs)
    operation.regions = [parser.region(list(map(Value, names, inputs)))]
    parser.expect("do")
    operation.regions.append(parser.region())
    if parser.accept_word("attributes"):
        operation.attributes |= parser.dictionary()
    return kinds


def _buffer_size(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    parser.expect("<")
    operation.operands, _ = _typed_operands(parser)
    parser.expect(">", "[")
    operation.attributes["index"] = parser.integer()
    parser.expect("]", ":")
    return [parser.type()]


def _poison(parser: Parser, operation: Operation, count: int) -> Sequence[Type]:
    parser.expect(":")
    return [parser.type()]


# By the name of an operation, or of its dialect.
FORMS: dict[str, Form] = {
    **dict.fromkeys(("arith", "math", "builtin.unrealized_conversion_cast"), _arithmetic),
    **dict.fromkeys(("tensor", "linalg.init_tensor"), _tensor),
    **dict.fromkeys(("cf.br", "cf.cond_br"), _branch),
    **dict.fromkeys(("linalg.yield", "scf.condition", "scf.yield", "tensor.yield"), _yield),
    "affine": _affine,
    "arith.constant": _constant,
    "cf.assert": _assert,
    "cf.switch": _switch,
    "hal.buffer_view.dim": _buffer_size,
    "linalg": _linalg,
    "linalg.fill": _fill,
    "linalg.index": _loop_index,
    "scf.for": _for,
    "scf.if": _if,
    "scf.while": _while,
    "ub.poison": _poison,
}
