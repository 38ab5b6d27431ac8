"""LLVM's values, whose inner parts lie in the core, and small tools for spelling them."""

from tvmlite._core.emit.values import Region, RegionKind, Value, constant, constants, like, machine_type, mangle, spell
from tvmlite._core.ir.dtype import DType, get_dtype

__all__ = ["Region", "RegionKind", "Value", "constant", "constants", "like", "machine_type", "mangle", "spell"]

BFLOAT16 = get_dtype("bfloat16")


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
