"""The element types of arrays: their names, their DLPack codes, how NumPy stores them and what they can hold."""

import numbers
import sys
from typing import TYPE_CHECKING

import numpy as np

from tvmlite._core.errors import TVMTypeError, TVMValueError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_INT, _UINT, _FLOAT, _BFLOAT, _COMPLEX, _BOOL, _FIRST_FLOAT8 = 0, 1, 2, 4, 5, 6, 7
_FLOAT8_FORMATS = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")

_IN_NUMPY = {
    "bool": (_BOOL, 8),
    **{f"int{bits}": (_INT, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (_UINT, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (_FLOAT, bits) for bits in (16, 32, 64)},
    **{f"complex{bits}": (_COMPLEX, bits) for bits in (64, 128)},
}
_BEYOND_NUMPY = {
    "bfloat16": (_BFLOAT, 16),
    "complex32": (_COMPLEX, 32),
    **{f"float8_{layout}": (code, 8) for code, layout in enumerate(_FLOAT8_FORMATS, _FIRST_FLOAT8)},
}

# A key is DLPack's type code in the low byte and the number of bits above it.
KEYS = {name: code | bits << 8 for name, (code, bits) in (_IN_NUMPY | _BEYOND_NUMPY).items()}
# TVM and MXNet describe bool as an unsigned integer of one bit, stored in a byte.
NAMES = {key: name for name, key in KEYS.items()} | {_UINT | 1 << 8: "bool"}
# The types that NumPy lacks are stored as their bits.
STORED_AS = {name: np.dtype(name) for name in _IN_NUMPY} | {
    name: np.dtype(f"uint{bits}") for name, (_, bits) in _BEYOND_NUMPY.items()
}
_NAME_OF_NUMPY = {STORED_AS[name]: name for name in _IN_NUMPY}
_FLOAT64_IS_EXACT_BELOW = 2.0**53


def is_in_numpy(name: str) -> bool:
    """Tell whether NumPy has the type itself."""
    return name in _IN_NUMPY


def name_of(dtype: np.dtype) -> str:
    """Return our name for a NumPy type, which may be one of the ml_dtypes package."""
    name = _NAME_OF_NUMPY.get(dtype) or dtype.name
    if name not in KEYS:
        raise TVMTypeError(f"expected elements of a bool, integer or float type, got {dtype}")
    if not dtype.isnative:
        order = "big" if dtype.byteorder == ">" else "little"
        raise TVMTypeError(f"expected this machine's byte order, got {order}-endian {name} ({dtype.str})")
    return name


def split_lanes(dtype: str) -> tuple[str, int]:
    """Split a name such as "float32x4" into its element type and its lanes."""
    if dtype in KEYS:
        return dtype, 1
    element, _, lanes = dtype.rpartition("x")
    if not (element and lanes.isdecimal() and 0 < int(lanes) < 2**16):
        element, lanes = dtype, "1"
    element = "bool" if element == "uint1" else element
    if element not in KEYS:
        raise TVMTypeError(f"expected an array dtype such as 'float32', 'int8' or 'float32x4', got {dtype!r}")
    return element, int(lanes)


def exact_array(value: object, dtype: "DTypeLike | None", what: str) -> np.ndarray:
    """Return a number, nested lists or a NumPy array as a plain array of `dtype`, or of its own type for None.

    Only a float type may round. The result may share the memory of `value`, which errors call `what`.
    """
    refuse_masked(value, what)
    values = _read_numbers(value, what)
    if dtype is None:
        if values.dtype == object:
            return _cast(values, _common_type(values), what)
        return values
    return _cast(values, np.dtype(dtype), what)


def refuse_masked(value: object, what: str) -> None:
    """Raise if a NumPy mask hides an element of `value`, which may be lists of arrays."""
    # Importing numpy.ma is slow, and without it there are no masks.
    masked = sys.modules.get("numpy.ma")
    if masked is None:
        return
    containers = (list, tuple, masked.MaskedArray)
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if isinstance(item, masked.MaskedArray):
            if item.dtype.names is None and masked.is_masked(item):
                raise TVMValueError(f"{what} has masked elements, which would be read as data: pass its filled(value)")
        elif isinstance(item, list | tuple) and id(item) not in seen:
            seen.add(id(item))
            if any(issubclass(kind, containers) for kind in set(map(type, item))):
                pending.extend(item)


def _read_numbers(value: object, what: str) -> np.ndarray:
    """Return an array of the numbers, which holds them as objects if NumPy's choice of type would round an integer."""
    try:
        values = np.asanyarray(value)
    except (TypeError, ValueError) as error:
        raise TVMValueError(f"{what} must be an array, a number or lists of equal lengths: {error}") from None
    # An object's own conversion may give a masked array.
    refuse_masked(values, what)
    values = np.asarray(values)
    is_inferred_float = values.dtype == np.float64 and isinstance(value, list | tuple)
    if is_inferred_float and (np.abs(values) >= _FLOAT64_IS_EXACT_BELOW).any():
        values = np.asarray(value, object)
    if values.dtype == object:
        items = [item.item() if isinstance(item, np.generic | np.ndarray) else item for item in values.flat]
        if all(isinstance(item, numbers.Real) for item in items):
            return np.array(items, object).reshape(values.shape)
    elif values.dtype.kind in "biufc" or values.dtype.name in KEYS:
        return values
    raise TVMTypeError(f"{what} needs numbers, got {value!r:.80}")


def _common_type(objects: np.ndarray) -> np.dtype:
    if not all(isinstance(item, int) for item in objects.flat):
        return STORED_AS["float64"]
    return STORED_AS["int64" if (objects < 0).any() else "uint64"]


def _cast(values: np.ndarray, dtype: np.dtype, what: str) -> np.ndarray:
    if values.dtype == dtype:
        return values
    if values.dtype.kind == "c" and dtype.kind != "c":
        _refuse_any(values.imag != 0, values, dtype, what)
        values = values.real
    with np.errstate(all="ignore"):
        if dtype.kind in "biu" and not np.can_cast(values.dtype, dtype):
            _check_integers(values, dtype, what)
        try:
            if values.dtype == object and dtype.kind not in "biu":
                values = values.astype("float64")
            return values.astype(dtype)
        except (TypeError, OverflowError) as error:
            raise TVMValueError(f"{what} cannot be cast to {dtype}: {error}") from None


def _check_integers(values: np.ndarray, dtype: np.dtype, what: str) -> None:
    if values.size == 0:
        return
    if values.dtype.kind not in "iu":
        values = values if values.dtype.kind in "fO" else values.astype("float32")
        _refuse_any(values % 1 != 0, values, dtype, what)
    lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # Python's integers compare exactly, where NumPy would first round the limit to the type of the values.
    for extreme in int(values.min()), int(values.max()):
        if not lowest <= extreme <= highest:
            raise TVMValueError(f"{what} cannot hold {extreme}: {dtype} goes from {lowest} to {highest}")


def _refuse_any(is_wrong: np.ndarray, values: np.ndarray, dtype: np.dtype, what: str) -> None:
    if np.any(is_wrong):
        raise TVMValueError(f"{what} cannot hold {values.flat[np.argmax(is_wrong)]}: {dtype} has no such value")
