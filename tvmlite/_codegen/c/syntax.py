"""C's spelling of types, constants, operators and strings."""

import math
import re
from dataclasses import dataclass
from enum import IntEnum

import numpy

from tvmlite._core.ir.dtype import DType, get_dtype
from tvmlite._core.ir.expr import Constant
from tvmlite._core.ir.float_text import float32_text
from tvmlite._core.ir.operators import const
from tvmlite._runtime.abi import c_type_name

IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*", re.ASCII)
KEYWORDS = frozenset(
    IDENTIFIER.findall(
        "auto break case char const continue default do double else enum extern float for goto if inline int long "
        "register restrict return short signed sizeof static struct switch typedef union unsigned void volatile while "
        "_Bool _Complex _Imaginary"
    )
)
_NOT_FINITE = {math.inf: "INFINITY", -math.inf: "-INFINITY"}


class Binding(IntEnum):
    """How loosely the outermost operator of an expression binds. Compilers want more parentheses than C does."""

    NAME = 0  # Or a constant: it costs nothing to repeat.
    POSTFIX = 1
    PREFIX = 2
    PRODUCT = 3
    SUM = 4
    COMPARISON = 5
    LOOSE = 6


_OPERATORS = {
    **dict.fromkeys(("*", "/", "%"), (Binding.PRODUCT, Binding.PRODUCT, Binding.PREFIX)),
    **dict.fromkeys(("+", "-"), (Binding.SUM, Binding.SUM, Binding.PRODUCT)),
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), (Binding.COMPARISON, Binding.SUM, Binding.SUM)),
    **dict.fromkeys(("&&", "||"), (Binding.LOOSE, Binding.COMPARISON, Binding.COMPARISON)),
    **dict.fromkeys(("<<", ">>", "&", "|", "^"), (Binding.LOOSE, Binding.PREFIX, Binding.PREFIX)),
}


@dataclass(frozen=True, slots=True)
class Code:
    """A scalar C expression. An index is int32 or int64, and a 16-bit float is held in a float."""

    text: str
    type: DType
    binding: Binding = Binding.NAME
    constant: float | None = None
    pointee: str = "void"  # Of a pointer, with `const` if it has that.

    def within(self, loosest: Binding) -> str:
        return self.text if self.binding <= loosest else f"({self.text})"

    def declaration(self, name: str, qualifier: str = "") -> str:
        """Declare a variable that can hold this. `qualifier` is "const " or, for a pointer, "restrict "."""
        if self.type.is_handle:
            return f"{self.pointee} *{qualifier}{name}"
        return f"{qualifier}{value_type(self.type)} {name}"


def c_type(dtype: DType | str) -> str:
    """Return the C type of one element of `dtype` in memory."""
    return c_type_name(get_dtype(dtype).element.name)


def value_type(dtype: DType) -> str:
    """Return the C type in which a value of `dtype` is computed."""
    return "float" if is_short_float(dtype) else c_type(dtype)


def is_short_float(dtype: DType) -> bool:
    return dtype.is_float and dtype.bits == 16


def c_literal(value: float, dtype: DType | str) -> str:
    """Return a number as it is stored in an array of `c_type(dtype)`. Infinity and NaN need <math.h>."""
    kind = get_dtype(dtype)
    rounded = const(value, kind)
    assert isinstance(rounded, Constant)
    number = rounded.value
    if kind.name == "float16":
        return str(int(numpy.float16(number).view("uint16")))
    if kind.name == "bfloat16":
        return str(int(numpy.float32(number).view("uint32")) >> 16)
    return literal(number, kind).text


def literal(number: float, dtype: DType) -> Code:
    if dtype.is_float and not math.isfinite(number):
        text = _NOT_FINITE.get(number, "NAN")
    elif dtype.is_float:
        text = repr(float(number)) if dtype.bits == 64 else f"{float32_text(number)}f"
    elif dtype.is_signed and dtype.bits >= 32 and number == dtype.min_value:
        text = f"INT{dtype.bits}_MIN"  # Its magnitude does not fit the type.
    elif dtype.bits == 64 and not dtype.is_handle:
        text = f"{dtype.name.upper()}_C({int(number)})"
    else:
        text = f"{int(number)}{'u' if dtype.name == 'uint32' else ''}"
    return Code(text, dtype, Binding.PREFIX if text.startswith("-") else Binding.NAME, number)


def _at_full_width(code: Code) -> Code:
    """Give a literal its own type. It is otherwise an int, which may have 16 bits, until another operand widens it."""
    may_be_narrower = code.constant is not None and code.type.name in ("uint16", "int32", "uint32")
    return converted(code, code.type) if may_be_narrower else code


def infix(a: Code, operator: str, b: Code, dtype: DType) -> Code:
    binding, left, right = _OPERATORS[operator]
    if b.constant is not None or operator in ("<<", ">>"):
        a = _at_full_width(a)
    return Code(f"{a.within(left)} {operator} {b.within(right)}", dtype, binding)


def conditional(condition: Code, a: Code, b: Code, dtype: DType) -> Code:
    if b.constant is not None:
        a = _at_full_width(a)
    test, yes, no = (code.within(Binding.COMPARISON) for code in (condition, a, b))
    return Code(f"{test} ? {yes} : {no}", dtype, Binding.LOOSE)


def converted(code: Code, dtype: DType) -> Code:
    """Return `code` under a plain C cast."""
    return Code(f"({value_type(dtype)}){code.within(Binding.PREFIX)}", dtype, Binding.PREFIX)


def as_pointer(code: Code, pointee: str) -> Code:
    if code.pointee == pointee:
        return code
    return Code(f"({pointee} *){code.within(Binding.PREFIX)}", code.type, Binding.PREFIX, pointee=pointee)


def call(name: str, arguments: list[Code], dtype: DType) -> Code:
    return Code(f"{name}({', '.join([argument.text for argument in arguments])})", dtype, Binding.POSTFIX)


def string_literal(text: str) -> str:
    """Return any text as a C string. A question mark is escaped because it could begin a trigraph."""
    data = text.encode(errors="surrogatepass")
    return '"' + "".join([chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in data]) + '"'
