"""LLVM's spelling of types, constants and names."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import cache

from tvmlite._core.ir.dtype import INT64, DType, get_dtype
from tvmlite._core.ir.expr import Var

BFLOAT16 = get_dtype("bfloat16")
_ELEMENTS = {"handle": "ptr", "float16": "half", "float32": "float", "float64": "double"}


class RegionKind(Enum):
    FUNCTION = 0
    LOOP = 1  # It runs at least once.
    BRANCH = 2
    ARM = 3  # A side of a lazy expression. Arithmetic moves out of it, so that it may become a select.
    FAILURE = 4


@dataclass(eq=False, slots=True)
class Region:
    """The instructions of a function, a loop body or a branch. A region's values may be used while it is open."""

    kind: RegionKind
    depth: int
    label: str
    block: str  # The label of its last block so far.
    lines: list[str] = field(default_factory=list)
    is_open: bool = True
    has_check: bool = False
    writes: dict[Var, None] | None = None  # The storage that a loop writes; None if that may be any.
    initial: list["Value"] = field(default_factory=list)  # Of each value that a loop carries.


EVERYWHERE = Region(RegionKind.FUNCTION, 0, "", "")


class Value:
    """An SSA value or a constant. `constant` is the number in every lane, if that is known."""

    __slots__ = ("constant", "name", "region", "type", "typed")

    def __init__(self, dtype: DType, name: str, region: Region = EVERYWHERE, constant: float | None = None) -> None:
        self.type, self.name, self.region, self.constant = dtype, name, region, constant
        self.typed = f"{spell(dtype)} {name}"


@cache
def spell(dtype: DType) -> str:
    """Return the LLVM type of `dtype`. A bfloat16 is held as its bits."""
    element = _ELEMENTS.get(dtype.element.name, f"i{64 if dtype.is_index else dtype.bits}")
    return element if dtype.lanes == 1 else f"<{dtype.lanes} x {element}>"


@cache
def mangle(dtype: DType) -> str:
    """Return `dtype` as it stands in the name of an overloaded intrinsic."""
    is_ieee = dtype.is_float and dtype.element is not BFLOAT16
    element = "p0" if dtype.is_handle else f"{'f' if is_ieee else 'i'}{dtype.bits}"
    return element if dtype.lanes == 1 else f"v{dtype.lanes}{element}"


@cache
def machine_type(dtype: DType) -> DType:
    """Return the type that a value of `dtype` has at run time: an index has 64 bits."""
    return INT64.with_lanes(dtype.lanes) if dtype.is_index else dtype


def like(name: str, dtype: DType) -> DType:
    """Return the type `name` with the lanes of `dtype`."""
    return get_dtype(name).with_lanes(dtype.lanes)


def constant(dtype: DType, number: float) -> Value:
    """Return `number` in every lane. A number for a 16-bit float must be exact in it."""
    if dtype.is_bool:
        text = "true" if number else "false"
    elif dtype.is_handle:
        text = "null"
    elif not dtype.is_float:
        text = str(number)
    elif dtype.element is BFLOAT16:
        text = str(struct.unpack("<I", struct.pack("<f", number))[0] >> 16)
    else:
        if dtype.bits == 32:
            (number,) = struct.unpack("f", struct.pack("f", number))
        text = f"0x{struct.pack('>d', number).hex().upper()}"
    return Value(dtype, text if dtype.lanes == 1 else f"splat ({spell(dtype.element)} {text})", EVERYWHERE, number)


def constants(dtype: DType, numbers: Iterable[int]) -> Value:
    """Return a vector of integers or bools."""
    lanes = [int(number) for number in numbers]
    if min(lanes) == max(lanes):
        return constant(dtype, lanes[0])
    element = spell(dtype.element)
    return Value(dtype, f"<{', '.join([f'{element} {lane}' for lane in lanes])}>")


def quote(text: str) -> str:
    """Return any text as an LLVM string, which may also serve as a name."""
    data = text.encode(errors="surrogatepass")
    return '"' + "".join([chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data]) + '"'


def sign_letter(dtype: DType) -> str:
    """Return the letter by which an instruction or an intrinsic knows how to read an integer."""
    return "s" if dtype.is_signed else "u"


def padded(lanes: int, width: int, filler: int = -1) -> list[int]:
    """Return the shuffle that widens `lanes` lanes to `width`."""
    return [*range(lanes), *[filler] * (width - lanes)]


def wrapped(number: int) -> int:
    """Return the int64 with the low bits of `number`."""
    return (number + 2**63) % 2**64 - 2**63


def power_of_two(count: int) -> int:
    """Round up to a power of two."""
    return 1 << (count - 1).bit_length()
