"""Tensor literals: `dense<...>` as nested lists or as bytes in hexadecimal, and `dense_resource<...>`."""

import math
import re
from dataclasses import dataclass

import numpy as np

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.mlir.syntax import DTYPES, Ranked

MAX_CONSTANT_BYTES = 2**31

_FLOAT = re.compile(r"[-+]?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?")
_INTEGER = re.compile(r"[-+]?[0-9]{1,40}")
_HEXADECIMAL = re.compile(r"-?0x[0-9a-fA-F]{1,32}")
_TRUTHS = {"true": 1, "false": 0}


@dataclass(frozen=True, eq=False)
class Elements:
    """A tensor literal. `array` has rank 0 if one value fills the tensor, and holds bfloat16 values as float32."""

    type: Ranked
    array: np.ndarray

    def whole(self) -> np.ndarray:
        return np.broadcast_to(self.array, _static_shape(self.type))


def _bits_dtype(kind: Ranked) -> np.dtype:
    dtype = DTYPES[kind.element]
    return np.dtype(f"<u{2 if dtype == 'bfloat16' else np.dtype(dtype).itemsize}")


def _static_shape(kind: Ranked) -> list[int]:
    shape = [size for size in kind.shape if size is not None]
    if len(shape) < len(kind.shape):
        raise TVMValueError(f"a constant needs a static shape, got {kind}")
    if math.prod(size or 1 for size in shape) * _bits_dtype(kind).itemsize > MAX_CONSTANT_BYTES:
        raise TVMValueError(f"a constant may hold at most {MAX_CONSTANT_BYTES:,} bytes, and {kind} holds more")
    return shape


def _from_bits(bits: np.ndarray, dtype: str) -> np.ndarray:
    if dtype == "bfloat16":
        return (bits.astype("uint32") << np.uint32(16)).view("float32")
    return bits != 0 if dtype == "bool" else bits.astype(bits.dtype.newbyteorder("=")).view(dtype)


def from_hexadecimal(digits: str, kind: Ranked) -> Elements:
    """Return the tensor whose little-endian bytes are `digits`."""
    shape, bits, dtype = _static_shape(kind), _bits_dtype(kind), DTYPES[kind.element]
    try:
        data = bytes.fromhex(digits)
    except ValueError:
        raise TVMValueError("the string of a constant must hold pairs of hexadecimal digits") from None
    count = math.prod(shape)
    if len(data) == count * bits.itemsize:
        return Elements(kind, _from_bits(np.frombuffer(data, bits), dtype).reshape(shape))
    # Older versions of MLIR pack eight bools into a byte.
    if dtype == "bool" and len(data) == (count + 7) // 8:
        flags = np.unpackbits(np.frombuffer(data, bits), count=count, bitorder="little")
        return Elements(kind, flags.reshape(shape) > 0)
    if len(data) == bits.itemsize:
        return Elements(kind, _from_bits(np.frombuffer(data, bits), dtype).reshape(()))
    raise TVMValueError(f"a constant of {kind} needs {count * bits.itemsize:,} bytes, got {len(data):,}")


def from_lists(literal: str, kind: Ranked) -> Elements:
    """Return the tensor that `literal` spells: one number for all elements, or nested lists."""
    shape, text = _static_shape(kind), re.sub(r"//[^\n]*", "", literal).strip()
    items = re.sub(r"[\[\]]", " ", text).split(",")
    if 0 in shape and not "".join(items).strip():
        return Elements(kind, _numbers([], kind).reshape(shape))
    if "[" not in text and "]" not in text and len(items) == 1:
        return Elements(kind, _numbers(items, kind).reshape(()))
    if len(items) != math.prod(shape):
        raise TVMValueError(f"a constant of {kind} needs {math.prod(shape):,} elements, got {len(items):,}")
    skeleton = "0"
    for size in reversed(shape):
        skeleton = f"[{','.join([skeleton] * size)}]"
    if re.sub(r"[^\[\],]+", "0", "".join(text.split())) != skeleton:
        raise TVMValueError(f"the lists of the constant do not nest as {kind} needs")
    return Elements(kind, _numbers(items, kind).reshape(shape))


def _numbers(items: list[str], kind: Ranked) -> np.ndarray:
    dtype = DTYPES[kind.element]
    if "float" not in dtype:
        return _from_bits(np.array([_integer_bits(item.strip(), kind) for item in items], _bits_dtype(kind)), dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array([_float(item.strip(), kind) for item in items], "float32" if dtype == "bfloat16" else dtype)


def _integer_bits(text: str, kind: Ranked) -> int:
    bits = 1 if kind.element == "i1" else 8 * _bits_dtype(kind).itemsize
    if bits == 1 and text in _TRUTHS:
        return _TRUTHS[text]
    # A type with no stated sign takes the literals of both readings.
    least = 0 if kind.element.startswith("u") else -(2 ** (bits - 1))
    base, pattern = (16, _HEXADECIMAL) if "x" in text else (10, _INTEGER)
    if not pattern.fullmatch(text) or not least <= (value := int(text, base)) < 2**bits:
        raise _not_a_value(text, kind)
    return value % 2**bits


def _float(text: str, kind: Ranked) -> float | np.floating:
    if _FLOAT.fullmatch(text):
        return float(text)
    # Infinities and NaNs are written as their bits.
    bits = _bits_dtype(kind)
    if not _HEXADECIMAL.fullmatch(text) or not 0 <= int(text, 16) < 256**bits.itemsize:
        raise _not_a_value(text, kind)
    return _from_bits(np.array([int(text, 16)], bits), DTYPES[kind.element])[0]


def _not_a_value(text: str, kind: Ranked) -> TVMValueError:
    return TVMValueError(f"expected a value of {kind.element} in the constant, got {text[:40]!r}")
